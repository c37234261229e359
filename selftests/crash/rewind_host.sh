#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2016 # the guests expand these
# A power cut takes records that a group has committed, and spares a commit that was synced.
# What a group has committed into a file is in that file.
# This suite boots guests.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

guest=("$(dirname "$0")/../vm/run" --no-build --timeout 600 --disk "$scratch/disk" --disk-size 256M)

# With no timed flush and no write-back, only what was synced reaches the disk.
before='echo 0 >/proc/sys/vm/dirty_writeback_centisecs
weir create kept --size 1M --flush 1h
seq 10 | weir produce kept --acks synced
weir create reused --size 16M --flush 1h
seq 900 | weir produce reused --acks synced
seq 901 1000 | weir produce reused
weir consume reused -g readers | tail -n 1
weir consume kept -g steady -c 7 | tail -n 1
weir consume kept -g archive >/var/lib/weir/archive
echo ready
exec sleep 600'

# The reload shows that the rewind is remembered until a member has been told.
after='echo "survived $(weir consume reused | wc -l)."
seq -f new%g 200 | weir produce reused
weir stop
weir start
weir consume reused -g readers 2>/tmp/first >/tmp/got
seq -f new%g 200 | cmp - /tmp/got && echo "all 200 arrived"
echo "first: $(cat /tmp/first)"
echo "second: <$(weir consume reused -g readers 2>&1)>"
echo "archive: <$(weir consume kept -g archive | cat /var/lib/weir/archive - | tr "\n" " ")>"
echo "steady: <$(weir consume kept -g steady 2>&1 | tr "\n" " ")>"'

test_1_the_power_is_cut_after_the_commits() {
	"${guest[@]}" --pidfile "$scratch/pid" -- sh -ec "$before" >"$scratch/before" &
	until holds "$scratch/before" ready; do
		kill -0 $!
		sleep 0.1
	done
	kill -KILL "$(<"$scratch/pid")"
	refused 255 "" wait $!
	same $'1000\n7\nready' "$(<"$scratch/before")"
	"${guest[@]}" -- sh -ec "$after" >"$scratch/after"
}

test_2_reused_offsets_reach_the_group_with_one_notice() {
	has "$(<"$scratch/after")" "survived 900." "all 200 arrived" "second: <>" \
		"rewound to offset 900: a crash took 100 records"
}

test_3_a_synced_commit_survives() {
	has "$(<"$scratch/after")" "steady: <8 9 10 >"
}

test_4_an_archive_holds_what_its_group_committed() {
	has "$(<"$scratch/after")" "archive: <1 2 3 4 5 6 7 8 9 10 >"
}

run_tests </dev/null
