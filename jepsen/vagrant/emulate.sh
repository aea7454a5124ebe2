#!/bin/bash
# Runs a command where `vagrant up` works without KVM or a box catalogue. See docs/vagrant.md.
# Usage: emulate.sh COMMAND [ARGUMENT...]
#
# The command gets a libvirtd of its own, inside new network, mount and process namespaces.
# They have no name and no link to the outside, and the kernel ends everything in them when the
# command ends or this script dies. Only files can be left, and the next run deletes those.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
state=$(realpath -m "${HIGHWATER_VM_CACHE:-/var/cache/highwater-vagrant}")
run=$state/highwater-run
PATH=$PATH:/usr/sbin:/sbin

refuse() {
	echo "emulate.sh: $*" >&2
	exit 1
}

check_machine() {
	((EUID == 0)) || refuse "namespaces and libvirtd need root. Run it with sudo, keeping Go on the PATH."
	[[ $(uname -sm) == "Linux x86_64" ]] || refuse "this needs Linux on x86-64."
	command -v apt-get >/dev/null || refuse "the box is built from apt's Debian mirror, so this needs Debian."
	command -v go >/dev/null || refuse "go is not on the PATH. With sudo, try: sudo env PATH=\"\$PATH\" make ..."

	local missing=() need
	for need in vagrant:vagrant libvirtd:libvirt-daemon virsh:libvirt-clients qemu-system-x86_64:qemu-system-x86 \
		qemu-img:qemu-utils dnsmasq:dnsmasq-base iptables:iptables mmdebstrap:mmdebstrap mke2fs:e2fsprogs \
		ip:iproute2 ssh:openssh-client make:make; do
		command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
	done
	for need in vagrant-libvirt libvirt-daemon-driver-qemu; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' $need 2>/dev/null) == installed ]] || missing+=("$need")
	done
	# Recommended packages would bring libvirt-daemon-system, which starts a daemon on the machine.
	((${#missing[@]} == 0)) || refuse "tools are missing. Run: apt-get install --no-install-recommends ${missing[*]}"
	[[ -c /dev/net/tun ]] || refuse "/dev/net/tun is missing. Run: modprobe tun"
	unshare --net --mount --pid --fork true || refuse "namespaces are not allowed here. A container must be privileged."
}

# contained [UNSHARE FLAG...] COMMAND runs a command whose mounts and processes cannot outlive this script.
contained() {
	setpriv --pdeathsig KILL unshare --mount --pid --mount-proc --fork --kill-child "$@"
}

# The box is named after its recipe, so that a change to the recipe builds it again.
ensure_box() {
	box=$state/highwater-$(cat "$here/build-box.sh" "$here/box.rb" | sha256sum | cut -c 1-12).box
	[[ -f $box ]] && return
	rm -rf --one-file-system "$state"/highwater-*.box "$state"/highwater-*.box.work
	contained "$here/build-box.sh" "$box"
}

# Gives libvirt private versions of the paths that are compiled into it.
isolate() {
	ip link set lo up
	# A fresh sysfs shows this namespace's interfaces. An empty /run hides the machine's own libvirtd,
	# and its D-Bus, through which libvirt would reach the machine's firewalld.
	mount -t sysfs sysfs /sys
	mount -t tmpfs tmpfs /run
	[[ ! -e /dev/kvm ]] || mount --bind /dev/null /dev/kvm

	local path
	for path in /etc/libvirt /var/lib/libvirt /var/log/libvirt /var/cache/libvirt; do
		mkdir -p "$path" "$run$path"
		mount --bind "$run$path" "$path"
	done
	mkdir /var/lib/libvirt/images

	# libvirtd looks this user up before it reads the configuration that names another.
	cp /etc/passwd /etc/group "$run/etc/"
	getent passwd libvirt-qemu >/dev/null || echo 'libvirt-qemu:x:64055:64055::/:/usr/sbin/nologin' >>"$run/etc/passwd"
	getent group libvirt-qemu >/dev/null || echo 'libvirt-qemu:x:64055:' >>"$run/etc/group"
	mount --bind "$run/etc/passwd" /etc/passwd
	mount --bind "$run/etc/group" /etc/group
}

start_libvirt() {
	cat >/etc/libvirt/qemu.conf <<-END
		user = "root"
		group = "root"
		security_driver = "none"
		dynamic_ownership = 0
		remember_owner = 0
		cgroup_controllers = []
		namespaces = []
		stdio_handler = "file"
	END
	echo 'auth_unix_rw = "none"' >/etc/libvirt/libvirtd.conf
	export LIBVIRT_DEFAULT_URI=qemu:///system
	# Its own session keeps Ctrl-C from it, so that the command can still clean up.
	setsid libvirtd </dev/null &>"$run/libvirtd.log" &

	local deadline=$((SECONDS + 120))
	until virsh version &>/dev/null; do
		if ((SECONDS > deadline)) || ! kill -0 $! 2>/dev/null; then
			cat "$run/libvirtd.log" >&2
			refuse "libvirtd did not start. Its log is above."
		fi
		sleep 0.5
	done
}

inside() {
	local box=$1
	shift
	trap 'exit 130' INT
	isolate
	start_libvirt

	export VAGRANT_HOME=$run/vagrant VAGRANT_DOTFILE_PATH=$run/machines
	export VAGRANT_DEFAULT_PROVIDER=libvirt VAGRANT_CHECKPOINT_DISABLE=1
	export HIGHWATER_VM_BOX=highwater/emulated HIGHWATER_VM_MEMORY=${HIGHWATER_VM_MEMORY:-512}
	export HIGHWATER_VM_SET="raft.election.timeout.ms=4s broker.session.timeout.ms=12s ${HIGHWATER_VM_SET:-}"
	vagrant box add --name "$HIGHWATER_VM_BOX" "$box" >/dev/null
	"$@"
}

# Only the first process of a new process namespace may take this path.
if [[ ${1:-} == --inside && $$ == 1 ]]; then
	shift
	inside "$@"
	exit
fi

(($# > 0)) || refuse "give a command to run, such as bash."
check_machine
mkdir -p "$state"
exec 9>"$state/highwater.lock"
flock --nonblock 9 || refuse "another run is using $state. Wait for it, or set HIGHWATER_VM_CACHE."

rm -rf --one-file-system "$run"
trap 'rm -rf --one-file-system "$run" "$state"/highwater-*.box.work' EXIT
ensure_box
# Go can download no module once it is inside.
(cd "$here/../.." && go list -deps ./cmd/... ./jepsen/... >/dev/null)
contained --net "$here/emulate.sh" --inside "$box" "$@"
