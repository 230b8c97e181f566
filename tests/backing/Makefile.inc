SUITES += %D%/suite
%C%_suite_SOURCES = %D%/space.c
%C%_suite_LDADD = $(SUITE_LIBS)
