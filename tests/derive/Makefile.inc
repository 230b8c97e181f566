SUITES += %D%/suite
%C%_suite_SOURCES = %D%/derive.c
%C%_suite_LDADD = $(SUITE_LIBS)

if HAVE_PYTHON
SCRIPT_TESTS += %D%/test_derive.py
endif
EXTRA_DIST += %D%/conftest.py
