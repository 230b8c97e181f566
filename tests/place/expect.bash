# Shared by the NUMA jobs in tests/cluster/vm.

probe=$BUILD/tests/place/probe

# expect PATTERN COMMAND...: its whole output, errors included, matches the extended expression.
expect() {
  local pattern=$1 output
  shift
  output=$("$@" 2>&1) || output="failed: $output"
  echo "${*/#$BUILD\//}: $output"
  [[ $output =~ ^($pattern)$ ]] || { echo "expected: $pattern"; return 1; }
}

# inspected [WRAPPER...]: the bytes on each NUMA node, as shmds-inspect shows them: "0:MIB 1:MIB".
inspected() {
  "$@" "$BUILD/tools/shmds-inspect" --json placed | grep -o '"numa": {[^}]*}' | grep -oE '"[0-9]+": [0-9]+' |
    tr -d '":' | awk '$2 >= 2^20 { printf "%s%d:%d", gap, $1, $2 / 2^20; gap = " " }'
}
