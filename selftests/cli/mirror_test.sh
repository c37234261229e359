#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The mirror against librdkafka's mock cluster. The mock shows readers aborted records too, so
# what an abort hides is left to "make test-kafka".
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"
# shellcheck source=selftests/cli/kafka.sh
. "$(dirname "$0")/kafka.sh"

readonly too_large=10 not_authorized=29 bad_timestamp=32 fenced=47

# fill TOPIC FIRST LAST
fill() {
	bb seq "$2" "$3" >"/dev/weir/$1"
}

# kafka_has TOPIC VALUE
kafka_has() {
	[[ $'\n'$(in_kafka "$1" %s)$'\n' == *$'\n'"$2"$'\n'* ]]
}

# has_position TOPIC
has_position() {
	[[ $(in_kafka weir-positions %k) == */0/$1* ]]
}

test_1_bad_settings_are_named_and_never_shown() {
	refused 2 'acks must be all' mirror push any -X acks=1
	printf '# a comment\nsasl.password = hunter2\nhunter2\n' >"$scratch/bad"
	refused 2 'bad:3: expected NAME=VALUE' mirror push any -F "$scratch/bad"
	[[ $(<"$scratch/err") != *hunter2* ]]
	printf '# a comment\rsecurity.protocol=ssl\r' >"$scratch/bad"
	refused 2 'bad:1: a line ends in CR alone' mirror push any -F "$scratch/bad"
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

	# Kafka stores a record, and the mirror dies before it has the answer.
	fill early 51 51
	mock 'stall produce'
	start_mirror push early
	eventually kafka_has early 51
	kill -KILL $!
	refused 0 'pushed 1,' mirror push early
	in_kafka early '%s %h' >"$scratch/pushed"
	same "$(bb seq 51)"$'\n51' "$(bb cut -d ' ' -f 1 "$scratch/pushed")"
	# The origin headers identify the repeated record, and match no other.
	bb sed -E 's/.*(host=[^,]*).*(topic_id=.*offset=[0-9]+).*/\1 \2/' "$scratch/pushed" |
		bb sort | bb uniq -d >"$scratch/repeats"
	[[ $(<"$scratch/repeats") == host=*offset=50 && $(<"$scratch/repeats") != *$'\n'* ]]
}

test_4_what_kafka_refuses_is_not_replaced() {
	mock 'topic poison 1'
	weir create poison --size 64M --max-record 4M
	weir create dead --size 64M --max-record 4M
	printf '1\n%1010000s\n2\n' big | weir produce poison
	refused 0 'pushed 3, skipped 0, set aside 0' mirror push poison
	# The broker refuses first a batch, and then its first record alone.
	printf '3\nbad\n4\n5\n' | weir produce poison
	mock 'produce 0' "produce $too_large" "produce $too_large"
	refused 0 'pushed 3, skipped 0, set aside 1' mirror push poison --dead-letter dead \
		-X linger.ms=200
	has "$(weir consume dead --format '%s|%h')" 'bad|' weir.origin.offset=4
	printf 'worse\n6\n' | weir produce poison
	mock "produce $too_large"
	refused 1 'pushed 1, skipped 0, set aside 1' mirror push poison
	has "$(<"$scratch/err")" 'offset 7 ' 'is not in Kafka'
	same '1 1010000 1 1 1 1 1 ' "$(in_kafka poison %S | bb tr '\n' ' ')"
}

test_5_only_what_the_mirror_copied_is_skipped() {
	local header headers=()

	mock 'topic both 1'
	weir create both --size 4M --max-record 4K
	echo local >/dev/weir/both
	echo remote | kcat -P -b "$brokers" -t both
	mirror push both
	refused 0 'pulled 1, skipped 1' mirror pull both
	weir consume both --json --from 1 | weir produce both --json
	refused 0 'pushed 1, skipped 1' mirror push both

	# A stream processor's result, with the headers of its input.
	for header in $(in_kafka both %h | bb sed -n '2s/,/ /gp'); do
		[[ $header != weir.origin.* ]] || headers+=(-H "$header")
	done
	echo derived | kcat -P -b "$brokers" -t both "${headers[@]}"
	refused 0 'pulled 1, skipped 1' mirror pull both
	same $'local\nremote\nremote\nderived' "$(weir consume both)"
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
	mock 'topic once 1'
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
	# Fill over half of the ring, but not nearly all of it.
	printf '%4000s\n' {1..160} >/dev/weir/safe
	eventually holds "$scratch/mirror" 'of the ring is waiting for Kafka'
	kill -0 $producer
	printf '%4000s\n' {1..220} >/dev/weir/safe
	mock up
	eventually holds "$scratch/mirror" overrun
	# The ring overwrote the producer's record first, so it must not count as replicated, though
	# the mirror had a copy.
	wait $producer && return 1
	kill -TERM $pusher
	wait $pusher && return 1
	has "$(<"$scratch/mirror")" 'set aside 0, lost '
}

test_9_only_the_refused_records_producer_is_told() {
	local mode name flags producers

	for mode in plain exact; do
		flags=(-X message.max.bytes=2000) producers=()
		[[ $mode == plain ]] || flags+=(--exactly-once)
		mock "topic $mode 1"
		weir create $mode --size 1M --max-record 8K --follower mirror --max-lag 10m
		for name in "$(printf %3000s a)" b "$(printf %3000s c)" d; do
			weir produce $mode --acks replicated <<<"$name" 2>/dev/null &
			producers+=($!)
			weir consume $mode -f -c ${#producers[@]} >/dev/null
		done
		if [[ $mode == exact ]]; then
			# Kafka stores the position, and the mirror dies before it commits in weir.
			mock 'commit 0' 'stall commit'
			start_mirror push $mode "${flags[@]}"
			eventually has_position $mode
			kill -KILL $!
			refused 0 'pushed 0, skipped 4' mirror push $mode "${flags[@]}"
		else
			refused 1 'pushed 2, skipped 0, set aside 2' mirror push $mode "${flags[@]}"
		fi
		wait "${producers[0]}" && return 1
		wait "${producers[1]}"
		wait "${producers[2]}" && return 1
		wait "${producers[3]}"
		same $'b\nd' "$(in_kafka $mode %s)"
	done
}

test_a_no_record_is_left_out_for_its_time() {
	local stamps

	mock 'topic times 1'
	weir create times --size 1M
	echo '{"value": "ahead", "event_time": "2200-01-01T00:00:00Z"}' | weir produce times --json
	refused 0 'pushed 1,' mirror push times
	# Kafka refuses its own time, and then the present, as if this host's clock were wrong.
	echo '{"value": "old", "event_time": "2001-01-01T00:00:00Z"}' | weir produce times --json
	mock "produce $bad_timestamp" "produce $bad_timestamp"
	refused 0 'pushed 1, skipped 0, set aside 0' mirror push times
	mapfile -t stamps < <(in_kafka times '%T %s %h')
	has "${stamps[0]}" ' ahead ' weir.origin.event_time=7258118400000000000
	((${stamps[0]%% *} / 1000 <= EPOCHSECONDS))
	has "${stamps[1]}" '-1 old ' weir.origin.event_time=978307200000000000
}

test_b_push_goes_on_when_a_topic_comes_back_with_fewer_partitions() {
	mock 'topic fewer 4'
	weir create fewer -p 4 --size 4M --follower mirror --max-lag 10m
	start_mirror push fewer
	echo before | weir produce fewer -p 3 --acks replicated
	mock anew 'topic fewer 2'
	echo after | weir produce fewer -p 3
	eventually kafka_has fewer after
	same '1 after' "$(in_kafka fewer '%p %s')"
}

mock 'topic weir-positions 1'
test_c_root_is_told_of_another_users_follower() {
	mock 'topic owned 1'
	weir create owned --size 1M --owner 65534 --follower mirror
	refused 1 "--follower root:mirror" mirror push owned
	weir alter owned --follower root:mirror
	refused 0 'pushed 0,' mirror push owned
}

test_d_a_trim_is_reported_once() {
	weir create purged --size 1M --follower mirror
	fill purged 1 3
	weir trim purged --before end
	refused 1 'offsets 0 to 2: trimmed' mirror push purged
	refused 0 'lost 0' mirror push purged
}

run_tests </dev/null
