#!/bin/bash
# [RANKS_PER_HOST=4] torchrun.sh PROGRAM [ARGUMENT...]
# For several hosts, run it on each, from a folder that all see, with HOSTS (how many), HOST_INDEX
# (from 0) and MASTER_ADDR (the address of host 0).
set -eu

export SHMDS_RENDEZVOUS=${SHMDS_RENDEZVOUS:-$PWD}
export CUDA_DEVICE_ORDER=PCI_BUS_ID

# torchrun binds nothing, so shmds_placement() does. Leave out --no_python for a Python script.
# --tee labels the output by rank; on Python 3.11, PyTorch 1.13 fails unless it and --redirects are set.
torchrun --nnodes "${HOSTS:-1}" --node_rank "${HOST_INDEX:-0}" \
  --master_addr "${MASTER_ADDR:-127.0.0.1}" --master_port "${MASTER_PORT:-29500}" \
  --nproc_per_node "${RANKS_PER_HOST:-4}" --redirects 1 --tee 1 --no_python "$@"
