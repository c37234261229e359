#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Times as they are typed. consume reads them before it needs the module.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

export TZ=Europe/Berlin
weir=${WEIR_BUILD:-$(dirname "$0")/../../build}/bin/weir

# in_order SINCE UNTIL: both are understood, so the complaint is of the missing topic.
in_order() {
	refused 1 "" "$weir" consume "$scratch/absent" --since "$1" --until "$2"
}

means() {
	in_order "$1" "$2" && in_order "$2" "$1" && return
	echo "'$1' is not '$2': $(<"$scratch/err")"
	return 1
}

test_dates() {
	local form

	for form in '2012-11-23 11:12:13' 'Fri 2012-11-23 11:12:13' 'friday 12-11-23 11:12:13' \
		'2012-11-23 10:12:13 UTC' '2012-11-23 11:12:13 CET' '2012-11-23 12:12:13 CEST' \
		'2012-11-23 18:12:13 Asia/Shanghai' 2012-11-23T10:12:13Z '2012-11-23 05:12:13 -05:00'; do
		means "$form" @1353665533
	done
	means '2012-11-23 11:12:13.25' @1353665533.25
	means '2012-11-23 UTC' @1353628800
}

# In a zone where it is about noon, so that the day cannot change meanwhile.
test_days_and_times_of_day() {
	local -x TZ

	TZ=NOON$((EPOCHSECONDS / 3600 % 24 - 12))
	means today "$(date +%F)"
	means yesterday "$(date -d yesterday +%F)"
	means tomorrow "$(date -d tomorrow +%F)"
	means 10:00 "$(date +%F) 10:00:00"
	means 'yesterday 23:59:59' "$(date -d yesterday +%F) 23:59:59"
	means 'today UTC' '00:00 UTC'
}

test_spans() {
	means '1 hour ago' -3600s
	means -10min -600s
	means -10m -600s
	means '2 months 5 days ago' -5691600s
	means '3h30min left' +12600
	means '@1y 12month' @63115200
	means '@300ms20s 5day' @432020.3
	means '@1.5 h 7us' @5400.000007
}

test_mistakes() {
	local form

	for form in '' 10 '1 fortnight ago' 'Mon 2012-11-23' '2012-11-23 Mars/Olympus' 25:00 \
		'-1h ago' 2025-02-30 '1.2.3s ago' +300y; do
		refused 2 "not '$form'" "$weir" consume t --since "$form"
	done
	refused 2 "such as -10m" "$weir" consume t --since 10m
	refused 2 "with units" "$weir" create t --retain 1h30
	refused 2 "too long" "$weir" create t --flush 1000y
}

test_a_time_with_two_meanings_gives_the_wider_range() {
	in_order '2025-10-26 02:30' 2025-10-26T00:30:00Z
	has "$(<"$scratch/err")" ambiguous '2025-10-26T00:30:00Z and 2025-10-26T01:30:00Z'
	in_order 2025-10-26T01:30:00Z '2025-10-26 02:30'
	means '2025-10-26 02:30 CET' 2025-10-26T01:30:00Z
	[[ $(<"$scratch/err") != *ambiguous* ]]
	means '2025-03-30 02:30' 2025-03-30T01:00:00Z
	has "$(<"$scratch/err")" skipped
}

run_tests </dev/null
