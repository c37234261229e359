#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2016 # the guest expands these
# A guest's weir metrics, judged on the host by promtool.
# This suite boots guests.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

promtool=$(dirname "$0")/../helpers/promtool
readonly promtool metrics=$scratch/metrics

# This load provokes duplicate series: two cgroups whose names are escaped alike, and two accounts
# that get the same labels once they count by uid.
readonly load='send() {
	mkdir -p "/sys/fs/cgroup/$1"
	(echo $BASHPID >"/sys/fs/cgroup/$1/cgroup.procs"; cat <<<"$(seq "$3")" >"/dev/weir/$2")
}
weir create svc.web --size 1M --rate 1/s --burst 2
weir create jobs --size 1M -p 2 --preset queue --hold-for 7:crew
weir create users --size 1M --storage memory
send system.slice/web.service svc.web 5
send "a\"b\\c" svc.web 1
send "$(printf "bad\377")" svc.web 1
send "bad\\xff" svc.web 1
send one users 1
send two users 2
weir alter users --rate-by uid
weir consume users -g readers -c 1 >/dev/null
weir serve 2>/tmp/log >&2 &
until grep -q listening /tmp/log; do kill -0 $!; sleep 0.1; done
exec 3<>/dev/tcp/127.0.0.1/9092
printf "\0\0\0\12\0\22\0\0\0\0\0\0\0\0" >&3
head -c 4 <&3 >/dev/null
weir metrics
kill $!
wait'

test_promtool_accepts_them() {
	"$promtool" check metrics <"$metrics"
}

test_promtool_would_notice_a_bad_label() {
	sed 's/\\"/"/' "$metrics" >"$scratch/wrong"
	refused 1 "parsing error" "$promtool" check metrics <"$scratch/wrong"
}

test_no_series_is_repeated() {
	same "" "$(sed '/^#/!s/ [0-9]*$//' "$metrics" | sort | uniq -d)"
	iconv -f UTF-8 -t UTF-8 "$metrics" >/dev/null
}

test_values() {
	local web='{topic="svc.web",sender="/system.slice/web.service",name="web.service"}' line

	for line in 'store_attached 1' 'store_topics 3' 'topic_budget_bytes{topic="jobs"} 1048576' \
		'partition_records_total{topic="users",partition="0"} 3' \
		'partition_dropped_records_total{topic="svc.web",partition="0"} 3' \
		'group_offset{topic="users",partition="0",group="readers",uid="0"} 1' \
		'group_lag_records{topic="users",partition="0",group="readers",uid="0"} 2' \
		'group_members{topic="jobs",group="crew",uid="7"} 0' \
		'gateway_requests_total{listen="127.0.0.1:9092",owner="0",uid="0",api="ApiVersions"} 1' \
		"sender_dropped_records_total$web 3" \
		'sender_records_total{topic="svc.web",sender="/a\"b\\c",name="/a\"b\\c"} 1' \
		'sender_records_total{topic="svc.web",sender="/bad\\xff",name="/bad\\xff"} 2' \
		'sender_records_total{topic="users",sender="uid:0",name="user root"} 3'; do
		has "$(<"$metrics")"$'\n' $'\n'"weir_$line"$'\n'
	done
}

"$(dirname "$0")/../vm/run" --no-build --timeout 600 -- bash -ec "$load" </dev/null >"$metrics" || exit
run_tests </dev/null
