#!/usr/bin/env bash
# Starts a one-node Slurm cluster on loopback, for trying `osabench run --slurm`. It runs as root,
# needs Debian's slurm-wlm and munge, and keeps all of its files in DIR.
#
#   eval "$(scripts/one-node-slurm.sh start DIR)"
#   scripts/one-node-slurm.sh stop DIR
set -euo pipefail
action=${1:?start or stop}
dir=$(realpath -m "${2:?a directory for the cluster}")

if [ "$action" = stop ]; then
  cat "$dir"/*.pid | xargs kill
  exit
fi

mkdir -p "$dir/state" "$dir/spool"
mungekey --create --force --keyfile "$dir/munge.key"
munged --force --socket "$dir/munge.socket" --key-file "$dir/munge.key" \
  --pid-file "$dir/munged.pid" --log-file "$dir/munged.log" --seed-file "$dir/munged.seed" >&2

host=$(hostname -s)
cat >"$dir/slurm.conf" <<CONF
ClusterName=osabench
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
# A requeued job waits for its credential to expire, by default 120 s.
AuthInfo=socket=$dir/munge.socket,cred_expire=20
SlurmUser=root
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ReturnToService=2
KillWait=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=main Nodes=$host Default=YES MaxTime=INFINITE State=UP
CONF
export SLURM_CONF="$dir/slurm.conf"
slurmctld >&2
slurmd >&2
printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"
