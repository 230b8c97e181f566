# shellcheck shell=bash
# The guests are what the other jobs assume: two NUMA nodes, cgroup 2, and a live RDMA link.
[ "$(cat /sys/devices/system/node/has_memory)" = 0-1 ]
grep -w cpuset /sys/fs/cgroup/cgroup.controllers
grep ACTIVE /sys/class/infiniband/rxe0/ports/1/state
echo "$SELF" >"$SHARED/address$NODE"
meet written
[ "$(cat "$SHARED/address$((1 - NODE))")" = "$PEER" ]
busybox ping -c 1 "$PEER"
