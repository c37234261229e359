#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kcat with default settings through weir serve, on the log that echo, cat and weir use.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

kafka() {
	timeout 60 kcat -b 127.0.0.1:9092 -q "$@"
}

# consume GROUP TOPIC COUNT
consume() {
	kafka -X auto.offset.reset=earliest -c "$3" -f '%o %s\n' -G "$1" "$2"
}

test_a_topic_is_made_on_demand_and_keeps_keys_and_headers() {
	kafka -P -t made -K : -H trace=abc <<<o-17:paid
	has "$(kafka -L)" 'broker 1 at 127.0.0.1:9092' 'topic "made" with 1 partitions'
	same 'o-17 paid trace=abc' "$(kafka -C -t made -c 1 -f '%k %s %h')"
	has "$(weir consume made --json)" '"o-17"' '"paid"' '"trace"' '"abc"'
}

test_kcat_echo_and_cat_share_one_log() {
	weir create shared --at-end eof
	echo echoed >/dev/weir/shared
	kafka -P -t shared <<<produced
	same $'echoed\nproduced' "$(cat /dev/weir/shared)"
	same $'0 echoed\n1 produced' "$(kafka -C -t shared -c 2 -f '%o %s\n')"
}

test_kcat_and_weir_share_a_group() {
	weir create orders
	printf '%s\n' a b c d e >/dev/weir/orders
	same $'0 a\n1 b' "$(consume billing orders 2)"
	has "$(weir groups billing --json)" '"lag":3'
	same c "$(weir consume orders -g billing -c 1)"
	same $'3 d\n4 e' "$(consume billing orders 2)"
	has "$(weir groups billing --json)" '"lag":0'
}

weir serve &
gateway=$!
eventually grep -q ':2384 0*:0000 0A' /proc/net/tcp
disown $gateway
run_tests
status=$?
kill $gateway
eventually test ! -e /proc/$gateway
exit $status
