lib_libinternal_la_SOURCES += \
	%D%/column.c %D%/column.h \
	%D%/dataset.c %D%/dataset.h \
	%D%/nearby.h \
	%D%/open.c \
	%D%/view.c %D%/view.h
