lib_libinternal_la_SOURCES += \
	%D%/dictionary.c %D%/dictionary.h \
	%D%/select.c \
	%D%/uses.c \
	%D%/values.c %D%/values.h
