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
#SBATCH --signal=B:TERM@600
set -u

stopped="" study=""
trap 'stopped=yes; kill -TERM $study 2>/dev/null' TERM
genfair study "$@" &
study=$!
wait $study
status=$?
# A signal cuts a wait short.
while kill -0 $study 2>/dev/null; do wait $study; done
# Slurm does not requeue a task that was cancelled.
if [ -n "$stopped" ]; then scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"; fi
exit $status
