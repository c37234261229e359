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

test_the_gateways_units_are_valid_and_hardened() {
	local prefix=$scratch/prefix units=$scratch/prefix/lib/systemd/system

	# With a DESTDIR, root's install leaves the host's ldconfig alone.
	make -s -C "$(dirname "$0")/../.." -o user install-user PREFIX="$prefix" DESTDIR=/
	same '' "$(systemd-analyze verify --man=no "$units"/weir-serve.{socket,service} 2>&1)"
	systemd-analyze security --offline=yes --threshold=40 "$units/weir-serve.service"
}

run_tests </dev/null
