#!/bin/bash
# Installs one node inside its machine, from the files that Vagrant put in /tmp/highwater.
# Usage: provision.sh ID ADDRESS PEERS [KEY=VALUE...]
set -euo pipefail

id=$1 address=$2 peers=$3
shift 3
payload=/tmp/highwater
config=/etc/highwater/node.conf

# A cluster's members are fixed when it forms, so other peers would never join this node.
if [[ -f $config ]] && ! grep -qxF "peers = $peers" $config; then
	echo "This machine belongs to a cluster of another size or subnet. Run 'vagrant destroy' first." >&2
	exit 1
fi

# curl is for the check below, and the rest for the fault harness.
if ! hash curl nft tc mkfs.ext4 2>/dev/null; then
	export DEBIAN_FRONTEND=noninteractive
	apt-get update -qq
	apt-get install -qq --no-install-recommends curl nftables iproute2 e2fsprogs
fi

# A fault run that was killed leaves its faults in force.
harness=/var/lib/highwater-jepsen/guest.sh
if [[ -x $harness ]]; then $harness remove; fi

id highwater &>/dev/null || useradd --system --home-dir /var/lib/highwater --shell /usr/sbin/nologin highwater
install -m 755 $payload/highwater-node $payload/highwater /usr/local/bin/
install -m 644 $payload/highwater.service /etc/systemd/system/
rm -r $payload

mkdir -p /etc/highwater
cat >$config <<END
id = $id
data-dir = /var/lib/highwater
listen = $address:9092
peer-listen = $address:9192
insecure = true
http-listen = $address:9292
peers = $peers
$(printf '%s\n' "$@")
END
echo "export HIGHWATER_BROKERS=$address:9092" >/etc/profile.d/highwater.sh

systemctl daemon-reload
systemctl enable --quiet highwater
systemctl restart highwater
# The machine may lose power at any time from now on.
sync

# Not /readyz: the cluster forms only when its last machine is up, which may wait for this one.
if ! curl --silent --fail --output /dev/null --max-time 5 --retry 30 --retry-delay 1 --retry-connrefused \
	"http://$address:9292/healthz"; then
	journalctl --unit highwater --lines 10 --no-pager >&2
	echo "Node $id did not start. Its log is above." >&2
	exit 1
fi
echo "Node $id is running, for clients at $address:9092."
