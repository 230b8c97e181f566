SUITES += %D%/suite
%C%_suite_SOURCES = %D%/bytes.c %D%/lists.c %D%/settings.c
%C%_suite_LDADD = $(SUITE_LIBS)
