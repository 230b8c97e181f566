lib_libinternal_la_SOURCES += \
	%D%/ahead.c \
	%D%/batch.c %D%/batch.h \
	%D%/batches.c \
	%D%/buffer.c %D%/buffer.h \
	%D%/deliver.c \
	%D%/gather.c %D%/gather.h \
	%D%/pending.c \
	%D%/prefault.c \
	%D%/ragged.c \
	%D%/read.c %D%/read.h \
	%D%/steps.c \
	%D%/windows.c
