# shellcheck shell=bash
# Two guests read a dataset 1.5 times the memory that either may use, with all overheads counted.
# timeout: 300
# shellcheck source=tests/cluster/rdma-job.sh
. "$SOURCE/tests/cluster/rdma-job.sh"
actor=$BUILD/tests/cluster/actor
cgroup=/sys/fs/cgroup$(cut -d : -f 3 /proc/self/cgroup)
limit=$((320 << 20))
rows=$((limit * 3 / 2 / 4096))

echo +memory >/sys/fs/cgroup/cgroup.subtree_control
echo "$limit" >"$cgroup/memory.max"
"$actor" <<<"build-alone $rows" | grep NO_MEMORY
"$actor" <<<"build $rows"$'\nread 4096\nread-local 4096\nstats' | tee output
[ "$(cut -d ' ' -f 1-3 output)" = $'ok\nok\nok\nrdma 4096 4096' ]
echo "peak: $(($(cat "$cgroup/memory.peak") >> 20)) MiB for a shard of $((rows >> 9)) MiB"
grep 'oom_kill 0' "$cgroup/memory.events"
expect_nothing_left
