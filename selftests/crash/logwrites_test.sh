#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Crashes that also lose the disk's own cache: record a load with dm-log-writes, replay it to
# points spread over the run, and judge what the module finds at each.
#
# logwrites_test.sh [FILESYSTEM...]. WEIR_REPLAYS is the points on each, and WEIR_SEED picks them.
set -u
# shellcheck source=selftests/crash/logwrites.sh
. "$(dirname "$0")/logwrites.sh"

readonly replays=${WEIR_REPLAYS:-6} seed=${WEIR_SEED:-1}

record() {
	start_log && mount -t "$1" /dev/mapper/$device store &&
		crash-step record "$PWD/store" $device "$seed" $((10 + replays / 4)) &&
		umount store && stop_log
}

# replay_to FILESYSTEM POINT SEED
replay_to() {
	cp base image && log-replay log "$2" "$3" image >history &&
		crash-step survey "$disk" "$1" "$PWD/store" >>history && crash-judge <history >verdict
}

record_and_replay() {
	local points point turn

	record "$1" && points=$(log-replay log) || return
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

on_filesystems "$replays replays" record_and_replay "$@"
