lib_libinternal_la_SOURCES += \
	%D%/copies.c %D%/copies.h \
	%D%/duplicate.c \
	%D%/form.c %D%/form.h \
	%D%/holders.c %D%/holders.h \
	%D%/index.c %D%/index.h \
	%D%/number.c %D%/number.h \
	%D%/pages.c %D%/pages.h \
	%D%/report.c \
	%D%/run.c %D%/run.h \
	%D%/scan.c %D%/scan.h \
	%D%/search.c %D%/search.h \
	%D%/watch.c
