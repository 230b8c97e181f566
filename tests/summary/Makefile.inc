SUITES += %D%/suite
%C%_suite_SOURCES = %D%/summary.c
%C%_suite_LDADD = $(SUITE_LIBS)

if HAVE_PYTHON
SCRIPT_TESTS += %D%/test_summary.py
endif
EXTRA_DIST += %D%/conftest.py
