SUITES += %D%/suite
%C%_suite_SOURCES = %D%/arguments.c %D%/forks.c %D%/formats.c %D%/parts.c %D%/reader.c
%C%_suite_LDADD = $(SUITE_LIBS)
%C%_suite_LDFLAGS = -Wl,--wrap=zip_open_from_source -Wl,--wrap=pthread_cond_wait
