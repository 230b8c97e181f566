SUITES += %D%/suite
%C%_suite_SOURCES = %D%/building.c %D%/views.c
%C%_suite_LDADD = $(SUITE_LIBS)
