#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Slips at the command line that must cost no records, and must not pass for success.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

test_a_topic_is_not_its_own_input() {
	weir create looped --size 1M
	echo once >/dev/weir/looped
	refused 1 "cannot be its own input" timeout 20 weir produce looped /dev/weir/looped
	same once "$(weir consume looped)"
}

test_bench_spares_a_topic_that_has_records() {
	weir create orders --size 1M
	echo paid >/dev/weir/orders
	refused 1 "--discard allows that" weir bench orders --way staged -c 10 --rounds 1
	same paid "$(weir consume orders)"
}

test_numbers_past_their_limits_are_refused() {
	weir create limited
	refused 2 "64 routes" weir syslog limited --route=severity={1..65}=limited
	refused 2 512 weir work limited -g crew -j 513 true
	refused 2 --size weir bench limited --size 1048584
	refused 1 "64 MiB" weir produce limited --atomic < <(yes "$(printf %999s '')")
	same '' "$(weir consume limited)"
}

test_a_wrong_operand_is_explained() {
	refused 2 "weir: there is no user 'absent'" weir quota absent --size 1M
	refused 1 "name its directory first" weir dump svc.web
}

test_run_leaves_options_to_its_command() {
	weir create ran --size 1M
	weir run ran echo a -h
	same "a -h" "$(weir consume ran)"
}

test_apply_mentions_a_directory_with_nothing_to_read() {
	mkdir saved
	echo '[Topic web]' >saved/web.conf.txt
	refused 0 "no file whose name ends in .conf" weir apply saved
}

test_start_makes_no_store_among_other_files() {
	mkdir -p work/0123456789abcdef
	echo precious >work/0123456789abcdef/notes
	weir stop
	refused 1 "not a store and not empty" weir start work
	weir start
	same precious "$(<work/0123456789abcdef/notes)"
}

test_start_says_why_it_cannot_lock_a_store() {
	mkdir -p held odd/lock
	weir stop
	trap 'weir start /var/lib/weir' EXIT
	refused 1 "another host or program has the store locked" flock held/lock weir start held
	refused 1 "cannot open the store for writing" weir start odd
}

run_tests </dev/null
