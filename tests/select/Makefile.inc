SUITES += %D%/suite
%C%_suite_SOURCES = %D%/columns.c tests/rows/shorthand.c
%C%_suite_LDADD = $(SUITE_LIBS)
