SUITES += %D%/suite
%C%_suite_SOURCES = %D%/forbid.h %D%/gpus.c %D%/group.c %D%/machine.c %D%/machine.h %D%/map.c \
	%D%/policy.c
%C%_suite_LDADD = $(SUITE_LIBS)

TEST_TOOLS += %D%/probe
%C%_probe_SOURCES = %D%/forbid.h %D%/probe.c
%C%_probe_LDADD = lib/libinternal.la

# Without -rpath, libtool would make only a static archive.
check_LTLIBRARIES += %D%/other_hwloc.la
%C%_other_hwloc_la_SOURCES = %D%/other_hwloc.c
%C%_other_hwloc_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere

SCRIPT_TESTS += %D%/test_hwloc_version.py %D%/test_topology.py
EXTRA_DIST += %D%/expect.bash %D%/two-sockets.xml
