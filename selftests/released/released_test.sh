#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Stores that were released open whole, and can be gone on with.
# shellcheck source=selftests/released/store.sh
. "$(dirname "$0")/store.sh"
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

opens_whole() {
	unpack_stores
	weir stop
	rm -rf "/var/lib/weir/$1"
	cp -a "$1" /var/lib/weir/
	has "$(weir start "/var/lib/weir/$1" --json)" '"broken_topics":0'
	weir consume '*' --json | agrees records
	describe_topics | agrees topics
	weir groups --json | agrees offsets

	seq 4 | weir produce named --name counter
	same $'1\n2\n3\n4' "$(weir consume named)"
	exactly_once named replayed
	same $'1\n2\n3\n4' "$(weir consume replayed)"
	# shellcheck disable=SC2016
	has "$(weir work queued -g workers -- sh -c 'echo "$WEIR_OFFSET:$WEIR_DELIVERIES"')" 1:2
	weir stop
	has "$(weir verify "/var/lib/weir/$1")" sound
	weir start /var/lib/weir
}

test_version_1_after_a_stop() {
	opens_whole stopped
}

test_version_1_after_a_crash() {
	opens_whole crashed
}

run_tests </dev/null
