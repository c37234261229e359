#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# No change of settings costs records unless --discard allows it.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

seq -f '%0100g' 6000 >lines

# fill TOPIC [SETTING...]: with about 700K.
fill() {
	weir create "$1" --size 1M --max-record 4K "${@:2}"
	weir produce "$1" lines
}

# has_records TOPIC COUNT
has_records() {
	[[ $(weir describe "$1" --json) == *"\"records\":$2,"* ]]
}

test_a_smaller_size_is_refused_with_the_count() {
	local count

	fill big
	refused 1 "--discard allows that" weir alter big --size 256K --mode 0600
	[[ $(<err) =~ would\ discard\ ([0-9]+)\ of\ its\ records(,\ and\ soon\ ([0-9]+))? ]]
	count=$((BASH_REMATCH[1] + BASH_REMATCH[3]))
	has "$(weir describe big --json)" '"records":6000,' '"size":1048576' '"mode":"0660"'
	weir alter big --size 256K --discard
	eventually has_records big $((6000 - count))
}

test_every_setting_that_leaves_too_little_room() {
	fill tight
	refused 1 "would discard" weir alter tight -p 4
	refused 1 "discard" weir alter tight --max-record 500K
	weir alter tight -p 4 --size 4M
	has_records tight 6000
	printf '[Topic tight]\nSize=4M\nPartitions=4\nMaxRecord=500K\n' >tight.conf
	refused 1 "--discard allows that" weir apply tight.conf
	weir apply tight.conf --discard
}

test_records_in_the_open_segment_count_too() {
	fill open --size 64M
	refused 1 "would soon discard 6000 of" weir alter open --size 128K
	weir alter open --size 2M
}

test_a_full_ring_may_grow_and_change_otherwise() {
	fill wrapped --size 256K 2>/dev/null
	weir alter wrapped --flush 2s --retain 1h
	weir alter wrapped --size 320K
}

test_a_short_retention() {
	fill aged
	refused 1 "discard" weir alter aged --retain 1ms
	refused 1 "would soon discard 6000 of" weir alter aged --retain 59s
	refused 2 "'forever'" weir alter aged --retain 0
	refused 2 "'forever'" weir create other --retain 0s
	weir alter aged --retain 7d
	has_records aged 6000
}

test_ending_a_hold() {
	local change

	fill held --when-full block --hold-for crew
	weir consume held -g crew -c 1000 >/dev/null
	for change in '--when-full overwrite' '--hold-for other' '--preset log'; do
		# shellcheck disable=SC2086 # an option and its value
		refused 1 "the hold on 5000 of" weir alter held $change
	done
	refused 1 "discard 1000 of" weir alter held --preset queue
	weir alter held --when-full reject --hold-for crew --hold-for other
	weir alter held --preset log --discard
}

run_tests </dev/null
