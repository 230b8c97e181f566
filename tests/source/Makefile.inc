SUITES += %D%/suite
%C%_suite_SOURCES = %D%/reader.c
%C%_suite_LDADD = $(SUITE_LIBS)
