lib_libinternal_la_SOURCES += \
	%D%/chunks.c %D%/chunks.h \
	%D%/content.c %D%/content.h \
	%D%/marker.c %D%/marker.h \
	%D%/paged.c %D%/paged.h \
	%D%/pager.c %D%/pager.h \
	%D%/region.c %D%/region.h \
	%D%/view.c
