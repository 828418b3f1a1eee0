#!/bin/bash
# Runs a command beside a real Slurm of one node, which has a network of its own with only loopback:
#
#   sudo --preserve-env=PATH eval/slurm/cluster.sh python -m eval.slurm.check
#
# It needs Debian's slurm-wlm, munge and iproute2. It changes nothing outside its namespaces, and the daemons end
# with the command. The node's two "GPUs" are ordinary device files, so jobs that ask for them run on the CPU.
set -euo pipefail
if [ $$ -ne 1 ]; then exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc bash "$0" "$@"; fi

ip link set lo up
# With 127.0.0.1 alone, the C library takes IPv4 for absent, and Slurm cannot listen.
ip address add 127.0.0.2/8 dev lo
hostname localhost
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/munge /run/slurm /run/slurm/state /run/slurm/spool
cd /run/slurm
mungekey --create --keyfile munge.key
munged --force --key-file "$PWD/munge.key" --log-file "$PWD/munge.log" --seed-file "$PWD/munge.seed"

echo 'Name=gpu File=/dev/null
Name=gpu File=/dev/zero' > gres.conf
cat > slurm.conf <<CONF
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldLogFile=$PWD/controller.log
SlurmdLogFile=$PWD/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
# A requeued job may start again after this many seconds.
AuthInfo=cred_expire=10
SchedulerParameters=sched_interval=2,batch_sched_delay=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=100000 Gres=gpu:2
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1 GraceTime=60
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
CONF
export SLURM_CONF=$PWD/slurm.conf
slurmctld
slurmd
until [ "$(sinfo --noheader --partition usual --format %t 2>/dev/null)" = idle ]; do
  if [ $SECONDS -gt 60 ]; then tail controller.log node.log >&2; exit 1; fi
  sleep 1
done
cd "$OLDPWD"
"$@"
