SUITES += %D%/suite
%C%_suite_SOURCES = %D%/exchange.c %D%/launcher.c %D%/making.c %D%/ranks.c %D%/ranks.h \
	%D%/rendezvous.c %D%/sample.c %D%/sample.h
%C%_suite_LDADD = $(SUITE_LIBS)
