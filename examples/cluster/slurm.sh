#!/bin/bash
# Tunes on two nodes with four GPUs each. Submit it again to resume.
#   sbatch examples/cluster/slurm.sh layers.toml runs/layers
#SBATCH --job-name=tilesmith
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --signal=TERM@60
set -euo pipefail

config=${1:?give the config and the output folder}
out=${2:?give the output folder too}

# Load your site's CUDA, and the MPI that tilesmith was built with, here.
# `srun --mpi=list` shows what may replace pmix. Without --kill-on-bad-exit, the others would wait for a rank that died.
srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  "${TILESMITH:-tilesmith}" tune "$config" --out "$out"
