#!/bin/bash
# [RANKS_PER_HOST=4] openmpi.sh HOSTFILE PROGRAM [ARGUMENT...], from a folder that all hosts see.
set -eu

export SHMDS_RENDEZVOUS=${SHMDS_RENDEZVOUS:-$PWD}
export CUDA_DEVICE_ORDER=PCI_BUS_ID

# mpirun passes on only the variables that it is told to.
passed=()
for name in "${!SHMDS_@}" CUDA_DEVICE_ORDER; do
  passed+=(-x "$name")
done

# Its own binding takes no account of GPUs, so that is left to shmds_placement().
mpirun --hostfile "$1" --map-by "ppr:${RANKS_PER_HOST:-4}:node" --bind-to none "${passed[@]}" "${@:2}"
