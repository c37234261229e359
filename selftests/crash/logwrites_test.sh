#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Crashes that also lose the disk's own cache: record a load with dm-log-writes, replay it to
# points spread over the run, and judge what the module finds at each.
#
# logwrites_test.sh [FILESYSTEM...]. WEIR_REPLAYS is the points on each, and WEIR_SEED picks them.
set -u
# shellcheck source=selftests/common/cases.sh
. "$(dirname "$0")/../common/cases.sh"
export DM_DISABLE_UDEV=1

readonly replays=${WEIR_REPLAYS:-6} seed=${WEIR_SEED:-1} device=weir-logged
filesystems=("$@")
(($#)) || filesystems=(ext4)
select_cases "${filesystems[@]}"
filesystems=("${cases[@]}")
[[ -e /run/vm/session ]] || { echo "Bail out! the suites only run in a guest" && exit 1; }
work=$(mktemp -d)
cd "$work" || exit

make_disks() {
	rm -f blank
	truncate -s 320M blank
	case $1 in
	ext4) mkfs.ext4 -q -b 4096 -N 2048 -J size=4 -E nodiscard,lazy_journal_init=1 blank 32M ;;
	xfs) mkfs.xfs -q blank && fallocate -d blank ;;
	esac && cp blank image && truncate -s 0 log && truncate -s 1G log
}

record() {
	make_disks "$1" || return
	disk=$(losetup -f --show image) && log=$(losetup -f --show log) &&
		dmsetup create $device --table "0 $((320 * 2048)) log-writes $disk $log" &&
		mount -t "$1" /dev/mapper/$device store &&
		crash-step record "$work/store" $device "$seed" $((10 + replays / 4)) &&
		umount store && dmsetup remove --retry $device && losetup -d "$log"
}

# replay_to FILESYSTEM POINT SEED
replay_to() {
	cp blank image && log-replay log "$2" "$3" image >history &&
		crash-step survey "$disk" "$1" "$work/store" >>history && crash-judge <history >verdict
}

replay_all() {
	local points point turn

	points=$(log-replay log) || return
	RANDOM=$seed
	for ((turn = 0; turn < replays; turn++)); do
		point=$(((turn * points + RANDOM % points) / replays))
		: >verdict
		replay_to "$1" $point $((turn % 2 ? seed + turn : 0)) && continue
		echo "crash point $point of $points fails. $(<verdict)"
		return 1
	done
	echo "of $points crash points; at the last: $(<verdict)"
	[[ $(<verdict) != '0 synced'* ]]
}

clean_up() {
	weir stop
	umount store
	dmsetup remove $device
	losetup -d "$disk" "$log"
} >/dev/null 2>&1

echo "TAP version 13"
echo "1..${#filesystems[@]}"
mkdir store
modprobe -a loop dm-log-writes
weir stop
count=0 failed=0 disk='' log=''
for filesystem in "${filesystems[@]}"; do
	verdict=ok
	{ record "$filesystem" && replay_all "$filesystem"; } >notes 2>&1 || verdict='not ok' failed=1
	echo "$verdict $((++count)) $replays replays on $filesystem"
	sed 's/^#* */# /' notes
	clean_up
done
cd / && rm -rf "$work"
weir start /var/lib/weir
exit $failed
