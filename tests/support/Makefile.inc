check_LTLIBRARIES += %D%/libsupport.la
%C%_libsupport_la_SOURCES = %D%/datasets.c %D%/datasets.h %D%/support.c %D%/support.h

if !HAVE_CRITERION
$(check_LTLIBRARIES): criterion-is-missing
criterion-is-missing:
	@echo 'The tests need Criterion (Debian: libcriterion-dev); install it and configure again.' >&2
	@false
endif
