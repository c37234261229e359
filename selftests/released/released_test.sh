#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Stores that were released open whole, and can be gone on with.
# shellcheck source=selftests/released/store.sh
. "$(dirname "$0")/store.sh"
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

goes_on_with_format_2() {
	has "$(weir jobs jobs --state failed)" bad
	has "$(weir jobs jobs --state delayed)" '0:1  delayed'
	same $'dark\n12' "$(weir get keyed theme && weir get keyed size)"
	refused 1 '' weir get keyed font
	seq 4 6 | weir produce appended --producer-id 77
	same "$(seq 3 6)" "$(weir consume appended)"
	has "$(weir quota 4001)" mine. 1/2
	weir serve &
	eventually grep -q ':2384 0*:0000 0A' /proc/net/tcp
	same last "$(timeout 60 kcat -b 127.0.0.1 -q -c 1 -G 'a kafka group' served)"
	kill $! && wait $!
}

# opens_whole FORMAT STORE
opens_whole() {
	unpack_stores "$1"
	weir stop
	rm -rf "/var/lib/weir/$2"
	cp -a "$2" /var/lib/weir/
	has "$(weir start "/var/lib/weir/$2" --json)" '"broken_topics":0'
	is_whole
	goes_on
	(($1 < 2)) || goes_on_with_format_2
	weir stop
	has "$(weir verify "/var/lib/weir/$2")" sound
	weir start /var/lib/weir
}

test_format_1_after_a_stop() {
	opens_whole 1 stopped
}

test_format_1_after_a_crash() {
	opens_whole 1 crashed
}

test_format_2_after_a_stop() {
	opens_whole 2 stopped
}

test_format_2_after_a_crash() {
	opens_whole 2 crashed
}

run_tests </dev/null
