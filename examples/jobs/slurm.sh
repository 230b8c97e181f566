#!/bin/bash
# sbatch slurm.sh PROGRAM [ARGUMENT...], from a folder that all hosts see.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --exclusive
#SBATCH --time=10
set -eu

export SHMDS_RENDEZVOUS=${SHMDS_RENDEZVOUS:-$PWD}
export CUDA_DEVICE_ORDER=PCI_BUS_ID

# Every rank sees all of its host's cores and GPUs, and shmds_placement() pairs them up.
srun --cpu-bind=none --kill-on-bad-exit "$@"
