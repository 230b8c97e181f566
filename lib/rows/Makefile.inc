lib_libinternal_la_SOURCES += \
	%D%/bag.c \
	%D%/bits.c %D%/bits.h \
	%D%/counts.c \
	%D%/feed.h \
	%D%/filter.c \
	%D%/fold.c %D%/fold.h \
	%D%/groups.c \
	%D%/index.c %D%/index.h \
	%D%/labels.c %D%/labels.h \
	%D%/numbers.c %D%/numbers.h \
	%D%/permutation.c %D%/permutation.h \
	%D%/random.h \
	%D%/recipe.h \
	%D%/restore.c \
	%D%/rows.c %D%/rows.h \
	%D%/save.c \
	%D%/slice.c \
	%D%/step.h \
	%D%/tally.c %D%/tally.h
