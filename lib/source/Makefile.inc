lib_libinternal_la_SOURCES += \
	%D%/archive.c %D%/archive.h \
	%D%/array.c %D%/array.h \
	%D%/bulk.c \
	%D%/columns.c %D%/columns.h \
	%D%/copy.c \
	%D%/detect.c \
	%D%/file.c %D%/file.h \
	%D%/gzip.c \
	%D%/idx.c \
	%D%/key.c \
	%D%/literal.c %D%/literal.h \
	%D%/normalise.c \
	%D%/npy.c \
	%D%/raw.c \
	%D%/reader.c \
	%D%/source.h \
	%D%/spelling.c \
	%D%/stream.c %D%/stream.h \
	%D%/walk.c %D%/walk.h
