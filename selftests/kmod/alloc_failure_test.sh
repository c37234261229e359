#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What must work with no memory to spare. Allocations fail only on a kernel that has failslab.
# shellcheck disable=SC2317 # the tests are called by name
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

readonly failslab=/sys/kernel/debug/failslab

# mark_workers 1|0
mark_workers() {
	local task name

	for task in /proc/[0-9]*; do
		# An idle worker may exit at any moment.
		read -r name <"$task/comm" || continue
		[[ $name != kworker/u* ]] || echo "$1" >"$task/make-it-fail" || :
	done
}

# starved BYTES TIMES COMMAND...: past their first BYTES, so many of the workers' allocations fail.
starved() {
	local status=0

	if [[ ! -d $failslab ]]; then
		"${@:3}"
		return
	fi
	mark_workers 1
	echo "$1" >"$failslab/space"
	echo "$2" >"$failslab/times"
	echo 100 >"$failslab/probability"
	"${@:3}" || status=$?
	echo 0 >"$failslab/probability"
	mark_workers 0
	return $status
}

# On tmpfs, since ext4 may answer a failed allocation by aborting its journal.
load_with_new_store() {
	store=$(mktemp -d -p "$scratch")
	[[ ! -d /sys/module/weir ]] || rmmod weir
	insmod "$WEIR_KO" dir="$store"
}

test_1_an_attach_loads_every_topic_or_fails() {
	local bytes

	load_with_new_store
	weir create orders
	weir stop
	for bytes in 2000 4000 8000 16000 32000; do
		starved "$bytes" 1 weir start || weir start
		has "$(weir list)" orders
		weir stop
	done
}

test_2_a_creation_that_fails_leaves_no_topic_in_the_store() {
	local bytes

	load_with_new_store
	for ((bytes = 16000; bytes <= 40000; bytes += 3000)); do
		! starved "$bytes" 4 weir create orders || weir delete orders
		same "" "$(compgen -G "$store/*/topic.*")"
	done
}

test_3_an_unload_leaves_no_node_in_the_way_of_the_next_load() {
	load_with_new_store
	weir create orders
	starved 0 -1 rmmod weir
	test ! -e /dev/weir/orders
	insmod "$WEIR_KO" dir="$store"
	echo line >/dev/weir/orders
	rmmod weir
}

if [[ -d $failslab ]]; then
	echo 0 >"$failslab/verbose"
	echo 1 >"$failslab/task-filter"
	echo 0 >"$failslab/ignore-gfp-wait"
fi
run_tests
