#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Power cuts during compaction, trims and idempotent appends. Record a load with dm-log-writes, and
# judge the store at points spread over the run. The next load goes on from the last of those cuts,
# so a store has been through several, and its recovery is recorded and cut too.
#
# keycuts_test.sh [FILESYSTEM...]. WEIR_CUTS is the cuts in all, and WEIR_SEED picks them.
set -u
# shellcheck source=selftests/crash/logwrites.sh
. "$(dirname "$0")/logwrites.sh"

readonly seed=${WEIR_SEED:-1} cuts_per_load=10
[[ ${WEIR_CUTS:-1} =~ ^[1-9][0-9]*$ && $seed =~ ^[0-9]+$ ]] ||
	{ echo "Bail out! WEIR_CUTS and WEIR_SEED are numbers" && exit 1; }
readonly cuts=$(((${WEIR_CUTS:-3} - 1) / ($# ? $# : 1) + 1))
# How many cuts met each of the things that keycut-step has a word for.
declare -A met

# record FILESYSTEM ROUNDS
record() {
	cp base image && start_log &&
		keycut-step record /dev/mapper/$device "$1" "$PWD/store" "$RANDOM" "$2" <past &&
		stop_log
}

# replay_to POINT SEED IMAGE
replay_to() {
	cp base "$3" && { cat past && log-replay log "$1" "$2" "$3"; } >history
}

# cut_load FILESYSTEM CUTS
cut_load() {
	local points point tearing turn words word

	record "$1" $((2 + $2 / 2)) && points=$(log-replay log) || return
	for ((turn = 0; turn < $2; turn++)); do
		point=$(((turn * points + RANDOM % points) / $2))
		# After an earlier cut, the first crash points are in the recovery.
		[[ ! -s past ]] || ((turn)) || point=$((RANDOM % 24))
		tearing=$((turn % 2 ? 1 + RANDOM : 0))
		if ! replay_to $point $tearing image ||
			! words=$(keycut-step judge "$disk" "$1" "$PWD/store" <history); then
			echo "crash point $point of $points fails, after ${met[cut]} cuts"
			return 1
		fi
		[[ $(tail -n 2 history) != recovering* ]] || words+=' recovery'
		for word in cut $words; do
			((++met[$word]))
		done
	done
	replay_to $point $tearing next && mv next base && mv history past
}

cut_store() {
	local left

	met=([cut]=0 [rewrite]=0 [trim]=0 [append]=0 [recovery]=0 [lost]=0 [expired]=0)
	: >past
	# Have XFS write its metadata back each second, or replaying its log takes most of the time.
	[[ $1 != xfs ]] || { modprobe xfs && echo 100 >/proc/sys/fs/xfs/xfssyncd_centisecs; } || return
	for ((left = cuts; left > 0; left -= cuts_per_load)); do
		cut_load "$1" $((left < cuts_per_load ? left : cuts_per_load)) || return
	done
	echo "of ${met[cut]} cuts, ${met[rewrite]} left a rewrite unfinished, ${met[trim]} met a trim," \
		"${met[append]} an append and ${met[recovery]} a recovery;" \
		"${met[lost]} took appends, and ${met[expired]} had expired tombstones"
	# A run of some length that missed any of these has not tested it.
	((cuts < 40 || met[rewrite] * met[trim] * met[append] * met[lost] * met[expired]))
}

RANDOM=$seed
on_filesystems "$cuts cuts" cut_store "$@"
