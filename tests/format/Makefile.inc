SUITES += %D%/suite
%C%_suite_SOURCES = %D%/damage.c %D%/stored.c %D%/tables.c
%C%_suite_LDADD = $(SUITE_LIBS)

EXTRA_DIST += %D%/format-1.segment %D%/format-2.segment
