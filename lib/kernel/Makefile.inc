lib_libinternal_la_SOURCES += \
	%D%/avx2.c \
	%D%/avx512.c \
	%D%/fill.c \
	%D%/kernel.c %D%/kernel.h \
	%D%/operand.c %D%/operand.h \
	%D%/pick.c %D%/pick.h \
	%D%/portable.c \
	%D%/prepare.c %D%/prepare.h \
	%D%/range.c \
	%D%/strip.h %D%/strip_integers.h %D%/strip_vector.h \
	%D%/vector.h \
	%D%/walk.h
