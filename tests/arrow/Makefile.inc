SUITES += %D%/export
%C%_export_SOURCES = %D%/export.c
%C%_export_LDADD = $(SUITE_LIBS)
