bin_PROGRAMS += tools/shmds-load
tools_shmds_load_SOURCES = %D%/arguments.c %D%/arguments.h %D%/console.c %D%/console.h %D%/main.c \
	%D%/python_line.c %D%/python_line.h \
	%D%/signals.c %D%/signals.h tools/common/line.c tools/common/line.h
tools_shmds_load_LDADD = lib/libinternal.la
