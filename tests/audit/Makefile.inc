SUITES += %D%/suite
%C%_suite_SOURCES = %D%/quiet.c %D%/report.c %D%/samples.c %D%/samples.h %D%/watch.c \
	tests/group/ranks.c
%C%_suite_LDADD = $(SUITE_LIBS)

SUITES += %D%/found
%C%_found_SOURCES = %D%/found.c %D%/samples.c
%C%_found_LDADD = $(SUITE_LIBS)
