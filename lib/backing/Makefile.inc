lib_libinternal_la_SOURCES += \
	%D%/announce.c %D%/announce.h \
	%D%/backing.c %D%/backing.h \
	%D%/reserve.c %D%/reserve.h
