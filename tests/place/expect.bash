# Shared by the NUMA jobs in tests/cluster/vm.

PATH=$BUILD/tests/place:$BUILD/tools:$PATH

# expect PATTERN COMMAND...: its whole output, errors included, matches the extended expression.
# A boot is slow, so a job carries on after a miss, and ends with `exit "$misses"`.
misses=0
expect() {
  local pattern=$1 output
  shift
  output=$("$@" 2>&1) || output="failed: $output"
  echo "$*: $output"
  [[ $output =~ ^($pattern)$ ]] || { echo "MISSED: $pattern"; misses=$((misses + 1)); }
}

# inspected [WRAPPER...]: the bytes on each NUMA node, as shmds-inspect shows them: "0:MIB 1:MIB".
inspected() {
  "$@" shmds-inspect --json placed | grep -o '"numa": {[^}]*}' | grep -oE '"[0-9]+": [0-9]+' |
    tr -d '":' | awk '$2 >= 2^20 { printf "%s%d:%d", gap, $1, $2 / 2^20; gap = " " }'
}
