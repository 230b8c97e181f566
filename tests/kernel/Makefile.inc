SUITES += %D%/suite
%C%_suite_SOURCES = %D%/avx512_emulated.c %D%/kernel.c %D%/kernels.h %D%/strips.c
# The emulation passes vectors wider than the CPU has, but only between inlined functions.
%C%_suite_CFLAGS = $(AM_CFLAGS) -Wno-psabi
%C%_suite_LDADD = $(SUITE_LIBS)
