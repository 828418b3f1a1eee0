#!/bin/bash
# A study over a Slurm array, on one GPU a task. A task saves and requeues itself when pre-empted or out of time:
#
#   sbatch --array 0-2 launch/slurm_study.sh STUDY --out DIR
#
# Activate GenFair's environment first. DIR must be on a disk that all nodes share, and that can lock files.
# For several GPUs a task: sbatch --array 0-2 --nodes 1 launch/slurm.sh launch/ddp.yaml study STUDY --out DIR
#SBATCH --job-name=genfair-study
#SBATCH --array=0-2
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@600
set -u
# Until Python takes over, which can only be far too early for a warning.
trap '' USR1

# As a step of the job, since pre-emption gives its notice to steps alone.
exec python -m genfair.distributed.slurm --ntasks 1 --cpus-per-task "$SLURM_CPUS_PER_TASK" genfair study "$@"
