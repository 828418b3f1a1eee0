#!/bin/bash
# A run over several nodes, which saves and requeues itself when pre-empted or out of time:
#
#   sbatch --nodes 8 launch/slurm.sh launch/zero3.yaml train RECIPE --out DIR
#
# Activate GenFair's environment first. DIR must be on a disk that all nodes share. If the nodes' names do not
# lead to the network that joins them, export GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME too.
#SBATCH --job-name=genfair
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@600
set -u
# Until Python takes over, which can only be far too early for a warning.
trap '' USR1

# After a signal, the ranks have this many seconds to end their step and save. The launcher's own is 30.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=570
FIRST_NODE=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export FIRST_NODE PORT=${PORT:-$((20000 + SLURM_JOB_ID % 10000))}

on_node() {
  # Offloading runs the optimizer on these.
  export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((SLURM_CPUS_PER_TASK / SLURM_GPUS_ON_NODE))}
  # The launcher takes this shell's place, so that Slurm's signals reach it.
  exec accelerate launch --config_file "$1" --main_process_ip "$FIRST_NODE" --main_process_port "$PORT" \
    --num_machines "$SLURM_NNODES" --machine_rank "$SLURM_NODEID" \
    --num_processes $((SLURM_NNODES * SLURM_GPUS_ON_NODE)) -m genfair "${@:2}"
}
export -f on_node

exec python -m genfair.distributed.slurm --kill-on-bad-exit=1 --cpus-per-task "$SLURM_CPUS_PER_TASK" \
  bash -c 'on_node "$@"' on_node "$@"
