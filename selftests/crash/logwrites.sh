# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For suites that record a load with dm-log-writes. They work in a scratch directory, where the file
# "image" is the disk $disk, "log" is its log, and "store" is where it is mounted.

# shellcheck source=selftests/common/cases.sh
. "${BASH_SOURCE[0]%/*}/../common/cases.sh"
export DM_DISABLE_UDEV=1

readonly device=weir-logged
disk='' log=''

# make_disk FILESYSTEM: an empty one, in the file "base".
make_disk() {
	rm -f base
	truncate -s 320M base
	case $1 in
	ext4) mkfs.ext4 -q -b 4096 -N 2048 -J size=4 -E nodiscard,lazy_journal_init=1 base 32M ;;
	xfs) mkfs.xfs -q base && fallocate -d base ;;
	esac && cp base image && disk=$(losetup -f --show image)
}

# From here to stop_log, writes to /dev/mapper/$device go to the disk and to a new log.
start_log() {
	truncate -s 0 log && truncate -s 1G log && log=$(losetup -f --show log) &&
		dmsetup create $device --table "0 $((320 * 2048)) log-writes $disk $log"
}

stop_log() {
	dmsetup remove --retry $device && losetup -d "$log" && log=''
}

clean_up() {
	weir stop
	umount store
	dmsetup remove $device
	losetup -d "$disk" ${log:+"$log"}
} >/dev/null 2>&1

# on_filesystems WHAT FUNCTION [FILESYSTEM...]: one test for each, by default for ext4 alone.
on_filesystems() {
	local what=$1 function=$2 work filesystem verdict cases count=0 failed=0

	shift 2
	select_cases "${@:-ext4}"
	[[ -e /run/vm/session ]] || { echo "Bail out! the suites only run in a guest" && exit 1; }
	work=$(mktemp -d)
	cd "$work" || exit
	echo "TAP version 13"
	echo "1..${#cases[@]}"
	mkdir store
	modprobe -a loop dm-log-writes
	weir stop
	for filesystem in "${cases[@]}"; do
		verdict=ok
		{ make_disk "$filesystem" && "$function" "$filesystem"; } >notes 2>&1 ||
			verdict='not ok' failed=1
		echo "$verdict $((++count)) $what on $filesystem"
		sed 's/^#* */# /' notes
		clean_up
	done
	cd / && rm -rf "$work"
	weir start /var/lib/weir
	return $failed
}
