#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Hostile clients beside honest ones, and that the stress program can fail. See docs/internals/stress.md.
#
# WEIR_STRESS_SECONDS is how long each of the two runs lasts, and WEIR_SEED picks the moves. With
# WEIR_STRESS_GATEWAY=1 the run on disk also has Kafka's clients, who need minutes to get anywhere.
# shellcheck disable=SC2317 # the tests are called by name
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

readonly seconds=${WEIR_STRESS_SECONDS:-20} seed=${WEIR_SEED:-1}
readonly disk_store=/var/lib/weir/stress memory_store=$scratch/store
readonly honest=/dev/weir/honest-staged
here=$(realpath "$(dirname "$0")")

# stress STORE [OPTION...]
stress() {
	rm -rf "$1"
	stress-run --seed "$seed" --seconds "$seconds" "${@:2}" "$1" 2>&1
}

# caught FINDING SABOTAGE...: run SABOTAGE once the honest topics are there.
caught() {
	local run status=0

	stress "$memory_store" --seconds 600 >"$scratch/out" &
	run=$!
	eventually test -e "$honest"
	"${@:2}"
	wait "$run" || status=$?
	has "$(<"$scratch/out")" "$1" FAILED
	same 1 "$status"
	eventually rmmod weir
}

forge_record() {
	echo forged >"$honest"
}

# SIGUSR1 shortens the hang timeout. It comes last, or a slow guest would seem to hang by itself.
stop_honest_clients() {
	eventually pkill -STOP --uid 4000 --exact stress-run
	pkill -USR1 --oldest --exact stress-run
}

test_1_on_disk() {
	local run

	stress "$disk_store" ${WEIR_STRESS_GATEWAY:+--gateway} | tee -a "$scratch/tallies" &
	run=$!
	if [[ ${WEIR_STRESS_GATEWAY:-} ]]; then
		eventually test -e "$honest"
		"$here/kafka_clients.py" "$run" >>"$scratch/tallies" 2>"$scratch/kafka.log" ||
			{ tail -n 30 "$scratch/kafka.log" && false; }
	fi
	wait "$run"
}

# Not on ext4, which may answer a failed allocation by aborting its journal.
test_2_on_tmpfs_with_failing_allocations_if_the_kernel_can() {
	local options=()

	[[ ! -d /sys/kernel/debug/failslab ]] || options=(--faults)
	stress "$memory_store" "${options[@]}" | tee -a "$scratch/tallies"
}

test_3_a_forged_record_is_caught() {
	caught "a record is wrong" forge_record
}

test_4_a_hang_is_caught() {
	caught "made no progress" stop_honest_clients
}

test_5_a_run_that_does_too_little_fails() {
	refused 1 "" stress "$memory_store" --seconds 0 --overtime 0
	has "$(<"$scratch/out")" "never succeeded"
}

run_tests
status=$?
[[ ! -f $scratch/tallies ]] || sed 's/^/# /' "$scratch/tallies"
exit $status
