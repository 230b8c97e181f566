# shellcheck shell=bash
# The same build passes the drill over verbs with the UCX in SHMDS_OTHER_UCX.
# timeout: 600
if [ -z "${SHMDS_OTHER_UCX:-}" ]; then
  echo "SHMDS_OTHER_UCX does not give a second UCX"
  exit 77
fi
export LD_LIBRARY_PATH=$SHMDS_OTHER_UCX/lib
# shellcheck source=tests/cluster/vm/rdma-drill.sh
. "$SOURCE/tests/cluster/vm/rdma-drill.sh"
version=$("$SHMDS_OTHER_UCX/bin/ucx_info" -v | sed -n '1s/.* //p')
[ "$NODE" = 1 ] || grep -q "UCX $version" output
