#!/bin/bash
# sge.sh FOLDER COMMAND...
# Runs COMMAND beside a real Grid Engine of one node, whose queue's shell is csh, as it is by default. All of it
# lives in namespaces of its own: nothing can reach it, and nothing outlives COMMAND.
# Needs root, and Debian's gridengine-master, gridengine-exec, gridengine-client, tcsh and iproute2.
set -euo pipefail
if [ $$ != 1 ]; then
    exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi
state=$1
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname node
printf '127.0.0.1 node\n' >"$state/hosts"
mount --bind "$state/hosts" /etc/hosts
for folder in /var/lib/gridengine /var/spool/gridengine; do  # work on copies
    copy=$(mktemp -d -p "$state")
    cp -a $folder/. "$copy"
    mount --bind "$copy" $folder
done
export SGE_ROOT=/var/lib/gridengine SGE_CELL=default
echo node >$SGE_ROOT/default/common/act_qmaster
sed -i 's/^admin_user.*/admin_user none/' $SGE_ROOT/default/common/bootstrap
/usr/sbin/sge_qmaster
timeout 60 sh -c 'until qconf -sh >/dev/null 2>&1; do sleep 0.3; done'
qconf -as node
cd "$state"
qconf -sconf | sed -E '/^#/d; s/^(min_[ug]id).*/\1 0/' >global && qconf -Mconf global
qconf -ssconf | sed -E 's/^(schedule_interval).*/\1 0:0:1/' >scheduler && qconf -Msconf scheduler
qconf -sq | sed -E 's/^(qname).*/\1 main/; s/^(hostlist).*/\1 node/; s/^(slots).*/\1 4/; s/^(pe_list).*/\1 NONE/;
    s/^(load_thresholds).*/\1 NONE/; s|^(shell) .*|\1 /bin/csh|; s/^(shell_start_mode).*/\1 posix_compliant/' >queue
qconf -Aq queue
/usr/sbin/sge_execd
cd "$OLDPWD"
"$@"
