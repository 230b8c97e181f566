# shellcheck shell=bash
# A dataset too large for a cgroup of version 2 is refused before the OOM killer acts.
# shellcheck source=/dev/null
. "$SOURCE/tests/place/expect.bash"

limited="/sys/fs/cgroup/limited job"
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p "$limited/step"
echo 128M >"$limited/memory.max"
refusal="failed: .*needs 160 MiB but this job's cgroup has .* of its limit of 128 MiB.*"

# The limit is on the parent, as a scheduler sets it.
limit() (
  echo "$BASHPID" >"$limited/step/cgroup.procs"
  exec "$@"
)

if [ "$NODE" = 0 ]; then
  expect "$refusal" limit probe create auto 160
  limit probe create auto 64
  # Shared memory does not give way.
  SHMDS_NAMESPACE=second expect "failed: .*needs 80 MiB but this job's cgroup.*" \
    limit probe create auto 80

  # As in a container, only a subtree is mounted. mountinfo escapes the space in its root.
  # shellcheck disable=SC2016
  expect "$refusal" limit unshare --mount sh -ec \
    'mount --bind "$0" "$TMPDIR"; umount -l /sys/fs/cgroup; exec probe create auto 160' "$limited"
fi
expect "oom_kill 0" grep '^oom_kill ' "$limited/memory.events"
rmdir "$limited/step" "$limited"
