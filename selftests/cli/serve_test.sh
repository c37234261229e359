#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kcat with default settings through weir serve, on the log that echo, cat and weir use.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

kafka() {
	timeout 60 kcat -b 127.0.0.1:9092 -q "$@"
}

# consume COUNT
consume() {
	kafka -X auto.offset.reset=earliest -c "$1" -f '%o %k %s %h\n' -G billing orders
}

# One case, since each start of the gateway or of kcat takes a second or two under emulation.
test_kcat_echo_cat_and_weir_share_a_log_and_a_group() {
	weir serve &
	eventually grep -q ':2384 0*:0000 0A' /proc/net/tcp
	kafka -P -t orders -K : -H trace=abc <<<o-17:paid
	has "$(kafka -L)" 'broker 1 at 127.0.0.1:9092' 'topic "orders" with 1 partitions'
	printf '%s\n' packed sent delivered >/dev/weir/orders
	same $'paid\npacked\nsent\ndelivered' "$(head -n 4 /dev/weir/orders)"

	same $'0 o-17 paid trace=abc\n1  packed ' "$(consume 2)"
	has "$(weir groups billing --json)" '"lag":2'
	same sent "$(weir consume orders -g billing -c 1)"
	same '3  delivered ' "$(consume 1)"
	has "$(weir groups billing --json)" '"lag":0'
	kill $!
	wait $!
}

run_tests
