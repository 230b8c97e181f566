lib_libinternal_la_SOURCES += \
	%D%/lanes.c %D%/lanes.h \
	%D%/moments.c %D%/moments.h \
	%D%/summary.c \
	%D%/tile.h \
	%D%/tile_avx2.c \
	%D%/tile_loop.h \
	%D%/tile_portable.c
