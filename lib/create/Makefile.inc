lib_libinternal_la_SOURCES += \
	%D%/create.c \
	%D%/fill.c \
	%D%/load.c \
	%D%/once.c %D%/once.h
