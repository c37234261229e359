#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The mirror against librdkafka's mock cluster. The mock shows readers aborted records too, so
# what an abort hides is left to "make test-kafka".
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/common/tap.sh"

export LC_ALL=C
readonly too_large=10 not_authorized=29 fenced=47

bb() {
	/run/vm/busybox "$@"
}

mock() {
	local line answer

	for line; do
		echo "$line" >&"$to_mock"
		read -r answer <&"$from_mock"
		same ok "$answer"
	done
}

mirror() {
	weir-mirror -F "$scratch/settings" "$@"
}

# In the background, with its pid in $! and its messages in $scratch/mirror.
start_mirror() {
	weir-mirror -F "$scratch/settings" -f "$@" 2>"$scratch/mirror" &
}

# in_kafka TOPIC FORMAT
in_kafka() {
	kcat -C -b "$brokers" -t "$1" -e -q -Z -X fetch.wait.max.ms=10 -f "$2\n"
}

# fill TOPIC FIRST LAST
fill() {
	bb seq "$2" "$3" >"/dev/weir/$1"
}

test_1_bad_settings_are_named_and_never_shown() {
	refused 2 'acks must be all' mirror push any -X acks=1
	printf '# a comment\nsasl.password = hunter2\nhunter2\n' >"$scratch/bad"
	refused 2 'bad:3: expected NAME=VALUE' mirror push any -F "$scratch/bad"
	[[ $(<"$scratch/err") != *hunter2* ]]
	refused 2 'value for security.protocol' mirror push any -X security.protocol=hunter2
	[[ $(<"$scratch/err") != *hunter2* ]]
}

test_2_keys_are_placed_as_java_would_and_all_comes_back() {
	local i record format='%p %K:%k %S:%s'

	mock 'topic keys 7' 'topic java 7'
	weir create keys -p 7 --size 16M
	for ((i = 0; i < 1000; i++)); do
		echo "key$i:$i"
	done >"$scratch/keyed"
	weir produce keys -K : "$scratch/keyed"
	weir produce keys --json <<-'END'
		{"partition": 5, "value": "no key"}
		{"key": "", "value": "empty key"}
		{"partition": 6, "value": null}
		{"partition": 6, "value": ""}
		{"partition": 4, "value": "rich", "event_time": "2001-09-09T01:46:40.123456789Z", "headers": [["none", null], ["empty", ""], ["weir.origin.host", "forged"]]}
	END
	refused 0 'pushed 1005, skipped 0' mirror push 'ke*'
	in_kafka keys "$format|%T|%h" >"$scratch/pushed"
	# The oracle is librdkafka's copy of Java's partitioner, which the mirror does not use.
	kcat -P -b "$brokers" -t java -K : -X partitioner=murmur2_random -l "$scratch/keyed"
	same "$(in_kafka java "$format" | bb sort)" \
		"$(bb grep :key "$scratch/pushed" | bb cut -d '|' -f 1 | bb sort)"
	record=$(bb grep -v :key "$scratch/pushed")
	has "$record" '5 -1:NULL 6:no key|' "$((0x106e08d9 % 7)) 0:NULL 9:empty key|" \
		'6 -1:NULL -1:NULL|' '6 -1:NULL 0:NULL|'
	has "$record" '|1000000000123|none=NULL,empty=,weir.own.weir.origin.host=forged,' \
		",weir.origin.host=$HOSTNAME,weir.origin.topic=keys," 'weir.origin.partition=4,' \
		'weir.sender.trust=attested' 'weir.sender.uid=0' 'weir.sender.comm=weir'

	format='%p %o %K:%k %S:%s\n'
	weir consume keys --format "$format" | bb sort >"$scratch/before"
	weir delete keys
	weir create keys -p 7 --size 16M
	refused 0 'pulled 1005, skipped 0' mirror pull keys
	weir consume keys --format "$format" | bb sort | bb cmp "$scratch/before"
	has "$(weir consume keys --json --where "value = 'rich'")" \
		'"2001-09-09T01:46:40.123456789Z"' '"none"' '"empty"'
}

test_3_nothing_is_committed_early() {
	mock 'topic early 1'
	weir create early --size 4M
	fill early 1 50
	mock down
	start_mirror push early -X message.timeout.ms=100 --buffer 16K --poll-interval 1s
	eventually holds "$scratch/mirror" 'kafka: '
	bb sleep 1
	kill -KILL $!
	mock up "produce $not_authorized"
	refused 0 'pushed 50,' mirror push early --buffer 16K
	has "$(<"$scratch/err")" 'starting over'
	same "$(bb seq 50)" "$(in_kafka early %s)"
}

test_4_poison_is_set_aside() {
	mock 'topic poison 1'
	weir create poison --size 64M --max-record 4M
	weir create dead --size 64M --max-record 4M
	printf '1\n%2097152s\n2\n' big | weir produce poison
	refused 1 'pushed 2, skipped 0, set aside 1' mirror push poison
	# This time it is the broker that refuses: first a batch, and then its first record alone.
	printf '3\nbad\n4\n5\n' | weir produce poison
	mock 'produce 0' "produce $too_large" "produce $too_large"
	refused 0 'pushed 3, skipped 0, set aside 1' mirror push poison --dead-letter dead \
		-X linger.ms=200
	in_kafka poison '%s|%h' >"$scratch/pushed"
	same '1 weir-mirror set this record aside 2 3 4 5 ' \
		"$(bb cut -d '|' -f 1 "$scratch/pushed" | bb tr '\n' ' ')"
	has "$(bb grep aside "$scratch/pushed")" weir.origin.offset=1, 'too large'
	has "$(weir consume dead --format '%s|%h')" 'bad|' weir.origin.offset=4
}

test_5_pushing_and_pulling_does_not_loop() {
	mock 'topic both 1'
	weir create both --size 4M --max-record 4K
	echo local >/dev/weir/both
	printf '%5000s\nremote\n' large | kcat -P -b "$brokers" -t both
	mirror push both
	refused 1 'pulled 1, skipped 1, too large 1' mirror pull both
	refused 0 'pushed 0, skipped 1' mirror push both
	same $'local\nremote' "$(weir consume both)"
}

test_6_pull_is_exactly_once_across_kills() {
	local round

	mock 'topic many 1'
	weir create many --size 8M --max-record 1K
	bb seq 1500 | kcat -P -b "$brokers" -t many
	for round in 1 2; do
		start_mirror pull many
		weir consume many -f -c $((round * 300)) >/dev/null
		kill -KILL $!
	done
	mirror pull many
	same "$(bb seq 1500)" "$(weir consume many)"
}

test_7_exactly_once_resumes_from_kafka() {
	mock 'topic once 1' 'topic weir-positions 1'
	weir create once --size 4M
	fill once 1 20
	mirror push once --exactly-once
	# As if the mirror had died between Kafka's commit and weir's.
	weir reset mirror once --to 5
	fill once 21 30
	mock "commit $fenced"
	refused 0 'pushed 10, skipped 15' mirror push once --exactly-once
	has "$(<"$scratch/err")" 'starting over'
	same "$(bb seq 30)" "$(in_kafka once %s)"
}

test_8_replicated_means_in_kafka() {
	local pusher producer

	mock 'topic safe 1'
	weir create safe --size 1M --max-record 8K --follower mirror --max-lag 10m
	start_mirror push safe --buffer 16K
	pusher=$!
	echo first | weir produce safe --acks replicated
	same first "$(in_kafka safe %s)"

	mock down
	echo second | weir produce safe --acks replicated &
	producer=$!
	weir consume safe -f -c 2 >/dev/null
	# Over half of the ring, and well short of all.
	printf '%4000s\n' {1..160} >/dev/weir/safe
	eventually holds "$scratch/mirror" 'of the ring is waiting for Kafka'
	kill -0 $producer
	printf '%4000s\n' {1..220} >/dev/weir/safe
	mock up
	eventually holds "$scratch/mirror" overrun
	# The ring took it first, so it may not count as replicated, though the mirror had a copy.
	wait $producer && return 1
	kill -TERM $pusher
	wait $pusher && return 1
	has "$(<"$scratch/mirror")" 'set aside 0, lost '
}

mkfifo "$scratch"/{to,from}
mock-kafka <"$scratch/to" >"$scratch/from" &
exec {to_mock}>"$scratch/to" {from_mock}<"$scratch/from"
read -r brokers <&"$from_mock"
printf '%s\n' "bootstrap.servers=$brokers" fetch.wait.max.ms=10 reconnect.backoff.max.ms=200 \
	>"$scratch/settings"
run_tests </dev/null
