# shellcheck shell=bash
# Policies and the map of ranks work on what a cpuset, numactl, seccomp or a device cgroup allows.
# timeout: 300
# shellcheck source=/dev/null
. "$SOURCE/tests/place/expect.bash"

# inside CGROUP COMMAND...
inside() (
  echo "$BASHPID" >"$1/cgroup.procs"
  exec "${@:2}"
)

if [ "$NODE" = 0 ]; then
  cpuset=/sys/fs/cgroup/only-node-1
  echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
  mkdir "$cpuset"
  echo 1 >"$cpuset/cpuset.mems"
  echo 0 >"$cpuset/cpuset.cpus"
  for policy in auto mirror local; do
    inside "$cpuset" probe create "$policy" 8
    expect "0 100 [0-9]+" probe pages
  done
  expect 0 inside "$cpuset" probe threads
  expect "failed: .*node 0 is outside this process's cpuset.*" inside "$cpuset" probe create 0 8
  rmdir "$cpuset"

  numactl --membind=1 probe create auto 8
  expect "0 100 [0-9]+" probe pages

  probe create mirror 8
  expect "0:8 1:8" inspected probe forbid
  expect "failed: .*mbind is forbidden.*" probe forbid probe create mirror 8
  taskset -c 1 probe forbid probe create auto 8
  expect "0 100 [0-9]+" probe pages
else
  # Two GPUs, as NVIDIA's driver would list them. Their device files are /dev/null and /dev/zero.
  mount -t tmpfs driver /proc/driver
  for minor in 0 1; do
    mkdir -p "/proc/driver/nvidia/gpus/0000:1$minor:00.0"
    printf 'GPU UUID: \t GPU-%d\nDevice Minor: \t %d\n' "$minor" "$minor" \
      >"/proc/driver/nvidia/gpus/0000:1$minor:00.0/information"
    mknod "/dev/nvidia$minor" c 1 $((3 + 2 * minor))
  done
  devices=$TMPDIR/devices
  mkdir "$devices"
  mount -t cgroup -o devices devices "$devices"
  mkdir "$devices/second-gpu"
  echo 'c 1:3 rw' >"$devices/second-gpu/devices.deny"
  trap 'rmdir "$devices/second-gpu"; umount "$devices" /proc/driver; rm /dev/nvidia[01]' EXIT

  topology=(shmds-inspect --topology --ranks 2)
  expect ".*socket 1.*NUMA node 1: .* CPUs 1.*RDMA rxe0:1.*" "${topology[@]}"
  expect ".*GPU 0: NVIDIA 0000:10.*GPU 1: NVIDIA 0000:11.* 0 +0 +0 +1 .* 1 +1 +1 +1 .* 1" "${topology[@]}"
  expect ".*GPU 0: NVIDIA 0000:11:00.0 GPU-1.*2 of 2 ranks share a GPU.*" \
    inside "$devices/second-gpu" "${topology[@]}"
fi
exit "${misses:?}"
