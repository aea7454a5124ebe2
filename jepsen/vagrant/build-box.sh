#!/bin/bash
# Builds a Debian box for libvirt without KVM, from the mirror that apt uses here.
# Usage: build-box.sh FILE. emulate.sh calls it, as root, after checking for the tools.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
output=${1:?usage: build-box.sh FILE}
work=$output.work

# The guests have no route to a mirror, so the box holds all that provision.sh would install.
packages=(
	linux-image-cloud-amd64 tiny-initramfs kmod systemd-sysv udev dbus
	ifupdown isc-dhcp-client iproute2 netbase openssh-server sudo
	curl e2fsprogs nftables procps
)

# shellcheck disable=SC2016 # apt expands these fields.
read -r mirror suite < <(apt-get indextargets --format '$(REPO_URI) $(CODENAME)' \
	'Label: Debian' 'Identifier: Packages' | grep -v -- '-[a-z]*$') || {
	echo "build-box.sh: apt knows no Debian mirror here. Add one to its sources and run 'apt-get update'." >&2
	exit 1
}

# emulate.sh gives us a mount namespace, so no mount of an interrupted build is left in here.
rm -rf --one-file-system "$work"
trap 'rm -rf --one-file-system "$work"' EXIT
mkdir -p "$work/box"
root=$work/root

echo "Building a box with Debian $suite."
# shellcheck disable=SC2016 # mmdebstrap runs the hooks in a shell.
mmdebstrap --quiet --mode=root --variant=minbase --architectures=amd64 --include="${packages[*]}" \
	--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	--customize-hook='chroot "$1" useradd --create-home --shell /bin/bash --password "*" vagrant' \
	--customize-hook='chroot "$1" sh -c "mktirfs -m no -M no --include-modules=virtio_pci,virtio_blk,ext4 -o /boot/virtio.img \$(ls /lib/modules)"' \
	"$suite" "$root" "$mirror"

ssh-keygen -q -t ed25519 -N '' -C vagrant -f "$work/box/key"
install -D -m 644 "$work/box/key.pub" "$root/home/vagrant/.ssh/authorized_keys"
echo 'vagrant ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/vagrant"
echo '/dev/vda / ext4 defaults 0 0' >"$root/etc/fstab"
echo debian >"$root/etc/hostname"
printf '127.0.0.1 localhost\n127.0.1.1 debian\n' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
printf 'auto lo\niface lo inet loopback\n\nauto eth0\niface eth0 inet dhcp\n' >"$root/etc/network/interfaces"
# Emulation is slow, and a run boots the guests many times.
for unit in apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer \
	e2scrub_reap.service fstrim.timer getty.target; do
	ln -sf /dev/null "$root/etc/systemd/system/$unit"
done

mv "$root"/boot/vmlinuz-* "$work/box/vmlinuz"
mv "$root/boot/virtio.img" "$work/box/initrd.img"
mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$root" "$work/disk.raw" 4G
qemu-img convert -O qcow2 "$work/disk.raw" "$work/box/box.img"
cp "$here/box.rb" "$work/box/Vagrantfile"
echo '{"provider": "libvirt", "format": "qcow2", "virtual_size": 4}' >"$work/box/metadata.json"
tar -C "$work/box" -cf "$work/box.tar" .
mv "$work/box.tar" "$output"
