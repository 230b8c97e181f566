lib_libinternal_la_SOURCES += \
	%D%/export.c \
	%D%/export_array.c %D%/export_array.h \
	%D%/export_schema.c %D%/export_schema.h \
	%D%/export_type.c %D%/export_type.h
