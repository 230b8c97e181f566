SUITES += %D%/suite
%C%_suite_SOURCES = %D%/changing.c %D%/counts.c %D%/failures.c %D%/recipes.c %D%/shorthand.c \
	%D%/shorthand.h %D%/statistics.c %D%/steps.c
%C%_suite_LDFLAGS = -Wl,--wrap=malloc -Wl,--wrap=calloc
%C%_suite_LDADD = $(SUITE_LIBS)

TEST_TOOLS += %D%/driver
%C%_driver_LDADD = lib/libinternal.la

SCRIPT_TESTS += %D%/test_cross_validation.py %D%/test_sampling.py
EXTRA_DIST += %D%/reference.py
