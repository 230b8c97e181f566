lib_libinternal_la_SOURCES += \
	%D%/columns.c %D%/columns.h \
	%D%/draft.c %D%/draft.h \
	%D%/key.c %D%/key.h
