lib_libinternal_la_SOURCES += \
	%D%/archive.c %D%/archive.h \
	%D%/array.c %D%/array.h \
	%D%/array_columns.c %D%/array_columns.h \
	%D%/array_file.c \
	%D%/bulk.c \
	%D%/copy.c %D%/copy.h \
	%D%/expand.c \
	%D%/file.c %D%/file.h \
	%D%/files.c \
	%D%/format.h \
	%D%/formats.c \
	%D%/gzip.c \
	%D%/header.c %D%/header.h \
	%D%/idx.c %D%/idx.h \
	%D%/join.c %D%/join.h \
	%D%/key.c \
	%D%/list.c \
	%D%/literal.c %D%/literal.h \
	%D%/normalise.c %D%/normalise.h \
	%D%/npy.c %D%/npy.h \
	%D%/npz.c \
	%D%/pattern.c %D%/pattern.h \
	%D%/progress.c %D%/progress.h \
	%D%/raw.c \
	%D%/reader.c \
	%D%/schema.c %D%/schema.h \
	%D%/source.h \
	%D%/spelling.c \
	%D%/stream.c %D%/stream.h
