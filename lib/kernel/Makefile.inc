lib_libinternal_la_SOURCES += \
	%D%/avx2.c \
	%D%/avx512.c \
	%D%/fill.c \
	%D%/kernel.c %D%/kernel.h \
	%D%/portable.c \
	%D%/vector.h \
	%D%/walk.h
