#!/bin/bash
# slurm.sh FOLDER COMMAND...
# Runs COMMAND beside a real SLURM of one node, whose files go in FOLDER. All of it lives in network,
# host-name and process namespaces of its own: nothing can reach it, and nothing outlives COMMAND.
# Needs root, and Debian's slurm-wlm, munge and iproute2.
set -euo pipefail
if [ $$ != 1 ]; then
    exec unshare --net --uts --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi
state=$1
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # getaddrinfo answers only if there is an address besides 127.0.0.1
hostname localhost
mkdir -p "$state/controller" "$state/node"

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost CPUs=4 RealMemory=32000
PartitionName=main Nodes=localhost Default=YES State=UP
PartitionName=hidden Nodes=localhost Hidden=YES State=DOWN
END
(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/munge.seed" 2>/dev/null
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader --format %t 2>/dev/null | grep -qx idle; do sleep 0.3; done'
"$@"
