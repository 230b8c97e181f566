# shellcheck shell=bash
# Each policy puts pages where it says, by the kernel's account. CPU n is on NUMA node n.
# `probe pages` prints three percentages: on NUMA node 0, on NUMA node 1, and in huge pages.
# timeout: 300
# shellcheck source=/dev/null
. "$SOURCE/tests/place/expect.bash"
half='(4[5-9]|5[0-5])'
huge='(9[0-9]|100)'

if [ "$NODE" = 0 ]; then
  # auto spreads huge pages evenly, even from a builder that is pinned
  taskset -c 1 probe create auto 64
  expect "$half $half $huge" probe pages
  expect "0:3[0-4] 1:3[0-4]" inspected
  expect ".*huge pages +ok .*NUMA +ok .*RDMA devices +ok +rxe0:1 active.*" shmds-inspect --doctor
  # and small ones
  probe create auto 1
  expect "$half $half 0" probe pages
  # and where the folder hands out huge pages by itself
  mount -t tmpfs -o huge=always huge "$TMPDIR"
  SHMDS_DIR=$TMPDIR probe create auto 64
  SHMDS_DIR=$TMPDIR expect "$half $half $huge" probe pages
  umount -l "$TMPDIR"

  taskset -c 1 probe create local 16
  expect "0 100 $huge" taskset -c 0 probe pages
  taskset -c 0 probe create local 16
  expect "100 0 $huge" taskset -c 1 probe pages
  taskset -c 0 probe create 1 16
  expect "0 100 $huge" taskset -c 0 probe pages
  expect "1:16" inspected

  # Reading threads go to the data, unless their process is bound elsewhere.
  expect 1 probe threads
  expect 0 taskset -c 0 probe threads
else
  # A pinned reader gets only local pages of a mirror.
  probe create mirror 32
  expect "100 0 $huge" taskset -c 0 probe pages
  expect "0 100 $huge" taskset -c 1 probe pages
  expect "0:32 1:32" inspected
  expect "placed" sh -c "ls '$SHMDS_DIR' | sed 's/.*@//'"
  # Even small mirrors share no huge page: each of these takes one, which is twice its size.
  probe create mirror 1
  expect "100 0 200" taskset -c 0 probe pages
  expect "0 100 200" taskset -c 1 probe pages

  # All mirrors count against the folder, and each against its NUMA node.
  mount -t tmpfs -o size=48m small "$TMPDIR"
  SHMDS_DIR=$TMPDIR expect "failed: .*needs 64 MiB but .* has 4[78].* MiB free.*" probe create mirror 32
  SHMDS_DIR=$TMPDIR probe create auto 32
  umount -l "$TMPDIR"
  expect "failed: .*on NUMA node 1, which has .* available.*" probe create 1 1200
  expect "failed: .*node 2 does not exist; use auto, mirror, local or one of the NUMA nodes 0-1" \
    probe create 2 1
fi
exit "${misses:?}"
