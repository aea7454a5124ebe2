#!/bin/bash
# The harness's hands inside a Vagrant machine. Usage, as root: guest.sh ACTION [ARGUMENT...]
# Each action succeeds if its effect is in force already.
set -euo pipefail

home=/var/lib/highwater-jepsen
image=$home/disk.img
disk=$home/disk
data=$disk/data
unit=highwater-jepsen.service
clock=/run/highwater-jepsen.clock
timekeepers=(systemd-timesyncd.service chrony.service)

if [[ $HOSTNAME != node[1-5] || $0 != "$home/guest.sh" ]]; then
	echo "guest.sh changes clocks and firewalls, so it runs only inside the project's Vagrant machines." >&2
	exit 1
fi

# Takes the node's binary from standard input.
do_install() {
	local configuration=$1
	# Disabled, so that it does not come back with the power.
	systemctl disable --quiet --now highwater.service
	undo_faults
	rm -f $image $home/node.log

	install -m 755 /dev/stdin $home/highwater-node
	echo "$configuration" >$home/node.conf
	# Synchronous, since the last lines before a power loss are those that matter.
	touch $home/node.log
	chattr +S $home/node.log
	truncate --size 1G $image
	mkfs.ext4 -q -m 0 $image
	mount_disk
	install -d -o highwater $data

	cat >/etc/systemd/system/$unit <<-END
		[Unit]
		Description=Highwater node under the fault harness
		StartLimitIntervalSec=0
		AssertPathIsMountPoint=$disk

		[Service]
		Type=exec
		User=highwater
		ExecStart=$home/highwater-node run --config $home/node.conf --data-dir $data
		StandardOutput=append:$home/node.log
		TimeoutStopSec=infinity
		LimitNOFILE=1048576
	END
	systemctl daemon-reload
	sync
}

# Gives the machine back to the provisioned node.
do_remove() {
	undo_faults
	nft delete table ip highwater_jepsen
	rm -rf $home $clock /etc/systemd/system/$unit
	systemctl reset-failed $unit 2>/dev/null || true
	for keeper in "${timekeepers[@]}"; do
		if systemctl is-enabled --quiet "$keeper" 2>/dev/null; then systemctl start "$keeper"; fi
	done
	systemctl enable --quiet --now highwater.service
	sync
}

undo_faults() {
	do_kill
	unmount_disk
	do_clock 0
	do_filter </dev/null
	do_shape </dev/null
}

do_booted() {
	systemctl is-system-running --wait >/dev/null || true # "degraded" will do
	if [[ -f $image ]]; then do_heal_disk; fi
}

running() { [[ $(systemctl show --value --property MainPID $unit) != 0 ]]; }

# A node may exit by itself at any moment, which is no failure of the signal.
signal() { systemctl kill --signal "$1" $unit 2>/dev/null || ! running; }

do_running() { if running; then echo yes; else echo no; fi; }
do_start() { systemctl start $unit; }
do_stop() { if running; then systemctl stop $unit; fi; }
do_kill() { signal KILL && do_stop; }
do_pause() { signal STOP; }
do_resume() { signal CONT; }
do_log() { cat $home/node.log; }

# Replaces the packet filter with the nftables chains on standard input.
do_filter() {
	nft --file - <<-END
		add table ip highwater_jepsen
		delete table ip highwater_jepsen
		table ip highwater_jepsen {
			$(cat)
		}
	END
}

# Replaces the private network's queues. Each line of standard input is ADDRESS DELAY JITTER.
do_shape() {
	local device band=1 address delay jitter
	address=$(sed -n 's/^listen = \(.*\):.*/\1/p' /etc/highwater/node.conf)
	read -r device _ < <(ip -brief address show to "$address")
	tc qdisc delete dev "$device" root 2>/dev/null || true
	while read -r address delay jitter; do
		if ((band++ == 1)); then
			echo "qdisc add dev $device root handle 1: prio bands 6 priomap 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0"
		fi
		echo "qdisc add dev $device parent 1:$band netem limit 100000 delay $delay $jitter"
		echo "filter add dev $device parent 1: protocol ip u32 match ip dst $address flowid 1:$band"
	done | tc -batch -
}

# The long commit interval keeps unsynced writes in memory, for a power loss to take.
mount_disk() {
	mkdir -p $disk
	mountpoint -q $disk || mount -o loop,commit=300,noauto_da_alloc $image $disk
}

unmount_disk() {
	if mountpoint -q $disk; then umount $disk; fi
	if [[ -f $image ]]; then chattr -i $image; fi
}

do_fill_disk() {
	local leave=$1 excess
	if ((leave > 0)); then
		excess=$(($(stat --file-system --format '%a * %S' $disk) - leave))
		if ((excess > 0)); then fallocate --length $excess $disk/ballast; fi
		return
	fi
	# Both stop when the disk is full. The first is quick, and the second takes the last blocks.
	fallocate --length 1G $disk/ballast 2>/dev/null || true
	cat /dev/zero >>$disk/ballast-rest 2>/dev/null || true
	# The node may have freed its reserve by now, which is at most 64 MiB.
	(($(stat --file-system --format '%a * %S' $disk) < 65 << 20))
}

# The loop device cannot write to an immutable file, so the file system above gets real I/O errors.
do_fail_disk() { chattr +i $image; }

do_heal_disk() {
	if [[ $(lsattr -l $image) == *Immutable* ]]; then
		do_kill
		unmount_disk
	fi
	mount_disk
	rm -f $disk/ballast $disk/ballast-rest
	# ext4 reuses freed blocks only after a journal commit, which this forces.
	sync $disk
}

do_export() { tar -C $data -c .; }

do_wipe() {
	find $data -mindepth 1 -delete
	sync --file-system $disk
}

do_import() {
	do_wipe
	tar -C $data -x
	chown -R highwater: $data
	sync --file-system $disk
}

# Sets the clock to the true time plus an offset in milliseconds. The true time is worked out from
# the uptime, which no jump moves.
do_clock() {
	local offset=$1 now
	if [[ ! -f $clock ]]; then
		if ((offset == 0)); then return; fi
		systemctl stop "${timekeepers[@]}" 2>/dev/null || true # at most one is installed
		echo $((${EPOCHREALTIME/[.,]/} / 1000 - $(uptime_ms))) >$clock
	fi
	now=$(($(<$clock) + $(uptime_ms) + offset))
	date --set "@${now%???}.${now: -3}" >/dev/null
}

uptime_ms() {
	local seconds
	read -r seconds _ </proc/uptime
	echo "$((10#${seconds/./}0))"
}

"do_${1//-/_}" "${@:2}"
