lib_libinternal_la_SOURCES += \
	%D%/appended.c %D%/appended.h \
	%D%/codes.c %D%/codes.h \
	%D%/columns.c %D%/columns.h \
	%D%/draft.c %D%/draft.h \
	%D%/key.c %D%/key.h \
	%D%/label_set.c %D%/label_set.h
