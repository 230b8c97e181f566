# shellcheck shell=bash
# The drill passes over verbs, where rows can be read while their server is stopped.
# timeout: 600
# shellcheck source=tests/cluster/rdma-job.sh
. "$SOURCE/tests/cluster/rdma-job.sh"
SHMDS_TIMEOUT=8 "$BUILD/tests/cluster/drill" 2>&1 | tee output
if grep -v -e '^ok  ' -e '^    ' output; then exit 1; fi
[ "$NODE" = 1 ] || grep -q 'read the right bytes while their server was stopped' output
expect_nothing_left
