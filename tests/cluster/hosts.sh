#!/bin/bash
# hosts.sh FOLDER COMMAND...
# Runs COMMAND on a host 10.77.0.1 that is linked to three others: `store`, `one` and `two` (10.77.0.2 to .4).
# `store` serves S3 on port 8333 with SeaweedFS, whose files go in FOLDER. All four are network namespaces with no
# way out, and nothing outlives COMMAND. Needs root, iproute2, and `weed` from conda-forge's seaweedfs.
set -euo pipefail
if [ $$ != 1 ]; then
    exec unshare --net --mount --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi
state=$1
shift
mkdir -p /run/netns
mount -t tmpfs none /run/netns
ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.1/24 dev switch
ip link set switch up
number=2
for host in store one two; do
    ip netns add $host
    ip link add $host type veth peer name eth0 netns $host
    ip link set $host master switch up
    ip -n $host address add 10.77.0.$((number++))/24 dev eth0
    ip -n $host link set eth0 up
    ip -n $host link set lo up
done

cat >"$state/s3.json" <<END
{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
END
mkdir "$state/volumes"
(cd "$state" && exec ip netns exec store weed server -dir=volumes -ip=127.0.0.1 -ip.bind=127.0.0.1 \
    -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=32 \
    -s3 -s3.ip.bind=10.77.0.2 -s3.config=s3.json >weed.log 2>&1) &
timeout 90 bash -c 'until (: </dev/tcp/10.77.0.2/8333) 2>/dev/null; do sleep 0.3; done'
"$@"
