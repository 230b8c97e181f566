lib_libinternal_la_SOURCES += \
	%D%/keys.c %D%/keys.h \
	%D%/select.c \
	%D%/uses.c \
	%D%/values.c %D%/values.h
