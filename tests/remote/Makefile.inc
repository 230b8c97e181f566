SUITES += %D%/suite
%C%_suite_SOURCES = %D%/bytes.c %D%/lists.c %D%/settings.c
%C%_suite_LDADD = $(SUITE_LIBS)

TEST_TOOLS += %D%/load-ucx
%C%_load_ucx_SOURCES = %D%/load_ucx.c
%C%_load_ucx_LDFLAGS = -export-dynamic
%C%_load_ucx_LDADD = lib/libinternal.la

SCRIPT_TESTS += %D%/test_load_ucx.py
