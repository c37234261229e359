#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What installing weir changes for the rest of a host.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

test_journald_is_left_as_it_is() {
	make -s -C "$(dirname "$0")/../.." -o user install-user PREFIX=/usr DESTDIR="$scratch/root"
	same "$scratch/root/usr/share/weir/journald.conf" \
		"$(grep -rl '^ForwardToSyslog' "$scratch/root")"
}

run_tests </dev/null
