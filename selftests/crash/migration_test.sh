#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The first attach of a store of format 1 marks it as today's. Record that with dm-log-writes, for a
# stopped and a crashed store, and find each whole after a crash at points spread over the attach.
#
# migration_test.sh [FILESYSTEM...]. WEIR_REPLAYS is the most points for each store.
set -u
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"
# shellcheck source=selftests/released/store.sh
. "$(dirname "$0")/../released/store.sh"
# shellcheck source=selftests/crash/logwrites.sh
. "$(dirname "$0")/logwrites.sh"

readonly replays=${WEIR_REPLAYS:-1} seed=${WEIR_SEED:-1}

# record FILESYSTEM STORE: "before" is the disk with that store, and "log" has its attach.
record() {
	cp base image && mount -t "$1" "$disk" store && cp -a "$scratch/$2" store/weir &&
		umount store && cp image before &&
		start_log && mount -t "$1" /dev/mapper/$device store &&
		weir start "$PWD/store/weir" >/dev/null && weir stop >/dev/null &&
		dmsetup message $device 0 mark cut && umount store && stop_log
}

# replay_to FILESYSTEM POINT SEED
replay_to() {
	cp before image && log-replay log "$2" "$3" image >/dev/null && blockdev --flushbufs "$disk" &&
		mount -t "$1" "$disk" store && weir start "$PWD/store/weir" >/dev/null && is_whole &&
		weir stop >/dev/null && has "$(weir verify store/weir)" sound && umount store
}

record_and_replay() {
	local name points count point turn

	RANDOM=$seed
	for name in stopped crashed; do
		record "$1" $name && points=$(log-replay log) && ((points)) || return
		count=$((replays < points ? replays : points))
		for ((turn = 0; turn < count; turn++)); do
			point=$(((turn * points + RANDOM % points) / count))
			replay_to "$1" $point $((turn % 2 ? seed + turn : 0)) && continue
			echo "the $name store: crash point $point of $points fails"
			return 1
		done
		echo "the $name store: $count of $points crash points"
	done
}

set -o pipefail
unpack_stores 1
on_filesystems 'crashes during a migration' record_and_replay "$@"
