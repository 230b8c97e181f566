#!/bin/bash
# PROGRAM=./train bsub < jsrun.sh, from a folder that the compute hosts may write to.
# For hosts of 42 cores and 6 GPUs. Four ranks share each GPU, so gpumps starts MPS.
#BSUB -nnodes 1
#BSUB -W 10
#BSUB -alloc_flags gpumps
set -eu

export SHMDS_RENDEZVOUS=${SHMDS_RENDEZVOUS:-$PWD}

# Six resource sets, each of four ranks, four cores and one GPU, which its ranks see as device 0.
jsrun -n 6 -a 4 -c 4 -g 1 "$PROGRAM"
