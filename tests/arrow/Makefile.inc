SUITES += %D%/export
%C%_export_SOURCES = %D%/export.c
%C%_export_LDADD = $(SUITE_LIBS)

SUITES += %D%/import
%C%_import_SOURCES = %D%/import.c
%C%_import_LDADD = $(SUITE_LIBS)
