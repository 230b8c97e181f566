SUITES += %D%/suite
%C%_suite_SOURCES = %D%/bytes.c %D%/fixture.c %D%/fixture.h %D%/processes.c
%C%_suite_LDADD = $(SUITE_LIBS)

TEST_TOOLS += %D%/forbid %D%/fork-under-lock %D%/probe
%C%_fork_under_lock_SOURCES = %D%/fork_under_lock.c
%C%_fork_under_lock_LDADD = lib/libshmds.la

SCRIPT_TESTS += %D%/test_flat.py %D%/test_flat_shard.py
EXTRA_DIST += %D%/conftest.py
