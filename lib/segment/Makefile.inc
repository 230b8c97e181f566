lib_libinternal_la_SOURCES += \
	%D%/catalog.c %D%/catalog.h \
	%D%/lock.c %D%/lock.h \
	%D%/name.c %D%/name.h \
	%D%/open.c \
	%D%/publish.c \
	%D%/reap.c %D%/reap.h \
	%D%/registry.c %D%/registry.h \
	%D%/reserve.c \
	%D%/segment.h
