lib_libinternal_la_SOURCES += \
	%D%/export.c \
	%D%/export_array.c %D%/export_array.h \
	%D%/export_schema.c %D%/export_schema.h \
	%D%/export_type.c %D%/export_type.h \
	%D%/import.c %D%/import.h \
	%D%/import_path.c %D%/import_path.h \
	%D%/import_schema.c %D%/import_schema.h \
	%D%/import_values.c %D%/import_values.h
