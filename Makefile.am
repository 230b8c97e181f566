ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(srcdir)/include -I$(srcdir)/lib \
	-I$(srcdir)/tests $(DEPS_CFLAGS) $(JANSSON_CFLAGS) $(CRITERION_CFLAGS)
# Conversions promise a rounding after each step, which a fused multiply-add would skip.
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -ffp-contract=off $(WARNINGS)

include_HEADERS = include/shmds.h
pkgconfig_DATA = shmds.pc
EXTRA_DIST = LICENSE lib/shmds.map run scripts
# As a prerequisite, `check` would mean the target, and run the tests.
dist-hook:
	cp -p $(srcdir)/check $(distdir)/

CLEANFILES =
bin_PROGRAMS =
noinst_PROGRAMS =
dist_doc_DATA =
dist_man1_MANS =

# Commands and tests link the archive, to reach internals; users get only the exports.
noinst_LTLIBRARIES = lib/libinternal.la
lib_libinternal_la_SOURCES =
lib_libinternal_la_LIBADD = $(DEPS_LIBS)

lib_LTLIBRARIES = lib/libshmds.la
lib_libshmds_la_SOURCES =
lib_libshmds_la_LIBADD = lib/libinternal.la
# nodelete: fork handlers and thread-exit destructors must outlive a dlclose. now: binding each
# symbol on first use would slow a worker's first open.
lib_libshmds_la_LDFLAGS = -version-info 1:0:0 -no-undefined -Wl,-z,nodelete,-z,now \
	-Wl,--version-script=$(srcdir)/lib/shmds.map
EXTRA_lib_libshmds_la_DEPENDENCIES = lib/shmds.map

# Tests. SUITES are Criterion programs, SCRIPT_TESTS pytest files, TEST_TOOLS what they start.
SUITES =
SCRIPT_TESTS =
TEST_TOOLS =
SUITE_LIBS = tests/support/libsupport.la lib/libinternal.la $(CRITERION_LIBS)
check_LTLIBRARIES = tests/support/libsupport.la
check_PROGRAMS = $(SUITES) $(TEST_TOOLS)
TESTS = $(SUITES) $(SCRIPT_TESTS)
TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(TEST_PYTHON) -B -m pytest -q -rs -p no:cacheprovider
LOG_COMPILER = timeout 600
AM_TESTS_ENVIRONMENT = export SHMDS_BUILD_DIR='$(abs_builddir)' \
	SHMDS_SOURCE_DIR='$(abs_srcdir)' CRITERION_JOBS=2 CRITERION_VERBOSITY_LEVEL=1;
EXTRA_DIST += $(SCRIPT_TESTS) tests/conftest.py

if !HAVE_CRITERION
$(check_LTLIBRARIES): criterion-is-missing
criterion-is-missing:
	@echo 'The tests need Criterion (Debian: libcriterion-dev); install it and configure again.' >&2
	@false
endif

# Benchmarks. `make bench CASES=gather` runs one.
BENCH_TOOLS =
EXTRA_PROGRAMS = $(BENCH_TOOLS)
CLEANFILES += $(BENCH_TOOLS) performance.svg
EXTRA_DIST += bench/run bench/bench.h bench/chart.py bench/harness.py

.PHONY: bench bench-tools
# One after the other: `all` runs a make of its own, which would build the library a second time.
bench-tools: all
	$(MAKE) $(AM_MAKEFLAGS) $(BENCH_TOOLS)
bench: bench-tools
	SHMDS_BUILD_DIR='$(abs_builddir)' $(TEST_PYTHON) -B $(srcdir)/bench/run \
		--chart performance.svg $(CASES)

# Each capability lists its sources, tests, benchmarks, examples and pages.
include mk/store.am
include mk/sources.am
include mk/selections.am
include mk/reading.am
include mk/placement.am
include mk/groups.am
include mk/remote.am
include mk/audit.am
include mk/python.am
include mk/learners.am
include mk/faults.am
include mk/packages.am
