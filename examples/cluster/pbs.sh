#!/bin/bash
# Tunes on two nodes with four GPUs each. Submit it again to resume.
#   qsub -v CONFIG=layers.toml,OUT=runs/layers examples/cluster/pbs.sh
# The resources are in the terms of PBS Pro and OpenPBS. Torque has -l nodes=2:ppn=32:gpus=4 instead,
# and then mpirun needs --map-by ppr:4:node.
#PBS -N tilesmith
#PBS -l select=2:ncpus=32:ngpus=4:mpiprocs=4
#PBS -l walltime=01:00:00
#PBS -j oe
set -euo pipefail
cd "$PBS_O_WORKDIR"

# Load your site's CUDA, and the MPI that tilesmith was built with, here.
# Unbound, the ranks of a node share all of its cores for compiling.
mpirun --hostfile "$PBS_NODEFILE" --bind-to none \
  "${TILESMITH:-tilesmith}" tune "${CONFIG:?give it with qsub -v}" --out "${OUT:?give it with qsub -v}"
