lib_libinternal_la_SOURCES += \
	%D%/checked.h \
	%D%/dtype.c %D%/dtype.h \
	%D%/error.c %D%/error.h \
	%D%/fork.c %D%/fork.h \
	%D%/half.h \
	%D%/hash.h \
	%D%/list.h \
	%D%/maps.c %D%/maps.h \
	%D%/memory.c %D%/memory.h \
	%D%/options.c %D%/options.h \
	%D%/outcome.c %D%/outcome.h \
	%D%/parallel.c %D%/parallel.h \
	%D%/periodic.c %D%/periodic.h \
	%D%/process.c %D%/process.h \
	%D%/strings.c %D%/strings.h \
	%D%/system.c %D%/system.h \
	%D%/text.c %D%/text.h \
	%D%/thread.c %D%/thread.h \
	%D%/timeout.c %D%/timeout.h \
	%D%/wait.c %D%/wait.h
