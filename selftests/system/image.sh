# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# A Debian system with weir's packages, which runs one script of boots/ each time that it boots.
# shellcheck source=selftests/vm/common.sh
. "$(dirname "$0")/../vm/common.sh"
# shellcheck source=selftests/vm/machine.sh
. "$vm/machine.sh"

readonly here=$top/selftests/system boot_timeout=1800 logs=$build/system

# As an image builder would, and much faster than in an emulated guest. Nothing in there can load
# a module into this machine's kernel, start a service, or reach the network.
in_image() {
	unshare --mount --pid --net --fork --kill-child --mount-proc="$root/proc" \
		setpriv --bounding-set -sys_module --inh-caps -sys_module \
		chroot "$root" env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "$@"
}

# install_packages FILE...
install_packages() {
	say "installing the packages; DKMS builds the module"
	cp "$@" "$root/tmp/"
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
	in_image sh -c 'apt-get -y install /tmp/*.deb' >"$logs/install" 2>&1 </dev/null ||
		{ tail -n 30 "$logs/install" >&2 && die "the packages did not install"; }
	rm "$root/usr/sbin/policy-rc.d" "$root"/tmp/*.deb
}

add_tests() {
	local tests=$root/opt/test

	mkdir "$tests"
	cp "$here"/{common.sh,boots/*} "$top"/selftests/common/{tap,cases}.sh "$tests/"
	cc -O2 -Wall -Wextra -Werror -o "$tests/talker" "$here/talker.c"
	cp "$top/selftests/logs/receiver.py" "$tests/"
	cp -r "$("$top/selftests/logs/otlp-packages")" "$tests/otlp"
	cp "$here"/units/* "$root/etc/systemd/system/"
	in_image systemctl --quiet enable billing chatty system-test
	printf '%s\n' '/dev/vda / ext4 defaults 0 0' 'LABEL=weir /var/lib/weir ext4 nofail 0 2' \
		>"$root/etc/fstab"
	echo weir-system >"$root/etc/hostname"
	printf '%s localhost\n' 127.0.0.1 ::1 >"$root/etc/hosts"
}

# make_root PACKAGE_FILE...: a system with those and the tests, in $root.
make_root() {
	local base

	mkdir -p "$logs"
	if ((EUID)); then
		say "making the image needs root"
		as_root env "WEIR_CACHE=$cache" "WEIR_DEBIAN_MIRROR=$(debian_mirror)" \
			"WEIR_ACCEL=${WEIR_ACCEL:-}" "$0"
		exit
	fi
	"$top/selftests/install-packages" vm chroot
	tmp=$(mktemp -d -p /var/tmp weir-system.XXXXXX)
	trap 'rm -rf --one-file-system "$tmp"' EXIT
	root=$tmp/root kernel_dir=$tmp
	base=$("$here/base")
	cp -a --reflink=auto "$base" "$root"
	install_packages "$@"
	add_tests
}

# Turn $root into root.img, beside an empty store.img.
make_disks() {
	cp "$root"/boot/vmlinuz-* "$tmp/vmlinuz"
	cp "$root"/boot/initrd.img-* "$tmp/initrd"
	mkfs.ext4 -q -d "$root" "$tmp/root.img" 3G >/dev/null
	mkfs.ext4 -q -L weir "$tmp/store.img" 2G >/dev/null
	rm -r --one-file-system "$root"
	choose_machine
}

# boot NAME [KERNEL_ARGUMENT...]: the guest runs boots/NAME.sh and reboots, which ends QEMU.
boot() {
	local status=0 console=$logs/$1.console at=${tmp//,/,,}

	echo "#@ begin $1"
	SECONDS=0
	: >"$tmp/tap"
	timeout --foreground $boot_timeout "${qemu[@]}" -smp 2 -m 1G -initrd "$tmp/initrd" \
		-append "$cmdline root=/dev/vda rw loglevel=5 systemd.setenv=BOOT=$*" \
		-drive "file=$at/root.img,format=raw,if=virtio,cache=unsafe" \
		-drive "file=$at/store.img,format=raw,if=virtio,cache=unsafe" \
		-serial "file:$console" -device virtio-serial-pci -device virtio-rng-pci \
		-chardev "file,id=tap,path=$at/tap" -device virtserialport,chardev=tap,name=tap ||
		status=$?
	cat "$tmp/tap"
	printf '\n#@ end %d %d\n' $status $SECONDS
	! grep -aE "$complaint|ordering cycle" "$console" || echo "#@ fail $1: see $console"
}

# A busy mount would still end clean, by systemd's last resort, so the console must agree.
check_unmount() {
	local header

	header=$(dumpe2fs -h "$tmp/store.img" 2>/dev/null)
	[[ $header != *needs_recovery* && $header =~ state:\ +clean ]] &&
		grep -aq 'Unmounted.*/var/lib/weir' "$logs/$1.console" ||
		echo "#@ fail $1: the store's file system was not unmounted cleanly"
}
