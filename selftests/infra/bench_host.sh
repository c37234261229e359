#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The benchmark's own honesty. Nothing here asserts a speed.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

bench=$(dirname "$0")/../../build/bench

# lap COUNT END [OPTION...]
lap() {
	timeout 120 "$bench/end-$2" "${@:3}" <<<"$1"
}

# send COUNT [OPTION...]: into a file, a line each.
send() {
	lap "$1" descriptor to=3 newline=1 "${@:2}" 3>"$scratch/sent" >/dev/null
}

receive() {
	lap "$1" descriptor from=3 newline=1 "${@:2}" 3<"$scratch/sent"
}

test_a_receiver_accepts_what_was_sent() {
	send 100
	same $((100 * 129)) "$(stat -c %s "$scratch/sent")"
	receive 100 | jq -es '.[1].ended >= .[1].began'
}

test_a_lost_repeated_or_changed_record_fails_the_lap() {
	local edit

	for edit in 50d 50p '50s/.$/!/' '50s/j/J/' '50s/^./!/'; do
		send 100
		sed -i "$edit" "$scratch/sent"
		refused 1 'a wrong record' receive 99
	done
}

test_lines_come_from_the_file_in_turn() {
	printf 'one\r\n\nthree 3\n' >"$scratch/lines"
	send 4 "lines=$scratch/lines"
	same $'one\n\nthree 3\none' "$(cut -c 10- "$scratch/sent")"
	receive 4 "lines=$scratch/lines"
	refused 1 'has no lines' send 1 lines=/dev/null
}

# The records were due when the clock began, however late they were sent.
test_a_delay_counts_from_when_the_record_was_due() {
	send '100 1 1000'
	receive '100 1 1000' | jq -es '.[1] | .p50 >= .began - 100000 and .p100 > .p50'
}

# both COUNT END [OPTION...]
both() {
	: >"$scratch/there"
	lap "$@" "from=$scratch/there" &
	lap "$@" "to=$scratch/there"
	wait $!
}

test_shared_rings_go_round_with_nothing_lost() {
	both 1000000 stand-in
	both 700000 stand-in checksums=1
	both 100 stand-in size=4194304 max-record=4194304
	both 200000 limit backoff=100
}

test_round_trips_are_answered() {
	local end

	for end in stand-in limit; do
		: >"$scratch/there"
		: >"$scratch/back"
		lap 200 $end "from=$scratch/there" "to=$scratch/back" echo=1 &
		lap 200 $end "to=$scratch/there" "from=$scratch/back"
		wait $!
	done
}

run_tests </dev/null
