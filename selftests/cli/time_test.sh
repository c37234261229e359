#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# --since and --until when the clock has been set back.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

# These tests set the clock, so they must not run on a host.
[[ -e /run/vm/session ]] || exit

step_clock() {
	/run/vm/busybox date -s "@$((EPOCHSECONDS + $1))" >/dev/null
}

# One record is stamped an hour ahead.
make_topic() {
	weir create "$1" --size 1M
	echo one | weir produce "$1"
	step_clock 3600
	echo ahead | weir produce "$1"
	step_clock -3590
	printf 'two\nthree\n' | weir produce "$1"
}

test_every_record_in_the_range() {
	make_topic stepped
	same $'one\ntwo\nthree' "$(weir consume stepped --until now)"
	same $'one\ntwo\nthree' "$(weir consume stepped -f --since '1 hour ago' --until now)"
	same ahead "$(weir consume stepped --since +30min)"
	same three "$(weir consume stepped --until now --where "value = 'three'")"
}

test_a_group_still_gets_what_was_too_late() {
	make_topic grouped
	same $'one\ntwo\nthree' "$(weir consume grouped -g g --until now)"
	same $'ahead\ntwo\nthree' "$(weir consume grouped -g g)"
}

test_one_partition_does_not_end_another() {
	weir create pair -p 2 --size 1M
	step_clock 3600
	echo ahead | weir produce pair -p 0
	step_clock -3590
	echo behind | weir produce pair -p 0
	echo other | weir produce pair -p 1
	same $'other\nbehind' "$(weir consume pair --until now)"
}

# A producer writes in place, so the kernel first sees its record under the corrected clock.
test_a_direct_record_from_before_the_correction() {
	weir create direct --size 1M --direct --storage memory
	mkfifo input
	weir produce direct <input &
	exec 3>input
	echo first >&3
	eventually has_read_all $!
	step_clock 3600
	echo ahead >&3
	eventually has_read_all $!
	step_clock -3590
	# Write enough to seal the segment that holds that record.
	seq 15000 >&3
	exec 3>&-
	wait $!
	same ahead "$(weir consume direct --since @$((EPOCHSECONDS + 1800)))"
	weir reset g direct --to @$((EPOCHSECONDS + 1800))
	same ahead "$(weir consume direct -g g -c 1)"
}

has_read_all() {
	[[ $(<"/proc/$1/wchan") == *pipe_read* ]]
}

test_durations() {
	weir create kept --size 1M --retain '1 week 1.5d'
	has "$(weir describe kept)" 204h
}

run_tests </dev/null
