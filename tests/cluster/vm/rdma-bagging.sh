# shellcheck shell=bash
# Bagging learns from a shard over verbs, and predicts what it does on one host.
# timeout: 300
# shellcheck source=tests/cluster/rdma-job.sh
. "$SOURCE/tests/cluster/rdma-job.sh"

# IDX files of 200 rows: four noisy bytes, of which the one at the label's index is large.
features='\0\0\x08\x02\0\0\0\xc8\0\0\0\x04' labels='\0\0\x08\x01\0\0\0\xc8'
for ((row = 0; row < 200; row++)); do
  labels+="\\x0$((row % 3))"
  for column in 0 1 2 3; do
    features+="\\x$((column == row % 3 ? 9 : 1))$((row * (column + 3) % 10))"
  done
done
if [ "$NODE" = 0 ]; then
  printf %b "$features" >"$SHARED/x"
  printf %b "$labels" >"$SHARED/y"
fi
meet written

"$BUILD/examples/bagging" --shard "$SHARED/x" "$SHARED/y" | tee sharded
expect_nothing_left
if [ "$NODE" = 0 ]; then
  grep -E 'remote rows: [1-9]' sharded
  env -u SHMDS_RANK -u SHMDS_SIZE "$BUILD/examples/bagging" "$SHARED/x" "$SHARED/y" >whole
  checksum=$(grep -o 'checksum of predictions .*' whole)
  grep -F "$checksum" sharded
fi
