#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The weir command, as a user types it.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

test_usage() {
	has "$(weir --help)" create alter delete list describe produce consume events bench start stop
	has "$(weir consume --help)" --since
	has "$(weir --version)" "weir "
	refused 2 "did you mean 'consume'" weir cosnume
	refused 2 "did you mean --retain" weir create t --retian 1d
	refused 2 "needs TOPIC" weir describe
	refused 2 "too large" weir create t --size 17179869184G
	refused 2 "not '1,5G'" weir create t --size 1,5G
	refused 2 "not '7'" weir create t --retain 7
	refused 2 "too long" weir create t --flush 18446744073709552s
	refused 2 "not '0888'" weir create t --mode 0888
	refused 2 "not '2025-02-30'" weir consume t --since 2025-02-30
	refused 2 "no token '%z'" weir consume t --format %z
}

test_sizes_as_systemd_takes_them() {
	has "$(weir create sized --size 1.5G --max-record '64 K' --json)" '"size":1610612736' \
		'"max_record":65536'
	has "$(weir alter sized --size '1G 512 MiB 1' --json)" '"size":1610612737'
	refused 2 "not '1 000'" weir alter sized --size '1 000'
	weir delete sized
}

test_settings() {
	has "$(weir create set -p 2 --size 8MiB --retain 1h30m --max-record 4k --mode 640 \
		--owner 65534:1 --framing writes --flush 2s --json)" '"partitions":2' \
		'"size":8388608' '"retain_ms":5400000' '"max_record":4096' '"mode":"0640"' \
		'"uid":65534,"gid":1' '"framing":"writes"' '"flush_ms":2000' '"storage":"disk"'
	has "$(weir alter set -p 3 --retain forever --compress --json)" '"partitions":3' \
		'"retain_ms":0' '"compress":true' '"framing":"writes"'
	refused 1 "cannot alter 'set'" weir alter set -p 1
	refused 1 "cannot create 'set'" weir create set
	has "$(weir list)" "WHEN-FULL" "compress,framing=writes"
	has "$(weir list --json)" '{"name":"set"'
	refused 1 "no such topic 'absent'" weir delete absent set
	[[ ! -e /dev/weir/set ]]
}

test_presets_yield_to_options() {
	has "$(weir create pre1 --storage disk --size 4M --preset ipc --json)" '"storage":"disk"' \
		'"checksum":true' '"direct":true' '"size":4194304' '"when_full":"block"'
	has "$(weir create pre2 --preset log --no-compress --size 4M --json)" '"drop":true' \
		'"compress":false'
	has "$(weir alter pre2 --preset queue --json)" '"drop":false' '"when_full":"block"'
}

test_advice() {
	weir create orders --size 1M --mode 0640
	refused 1 "did you mean 'orders'?" weir consume ordres
	refused 1 "did you mean 'orders'?" weir describe Orders
	refused 1 "root:root with mode 0640" as_nobody weir produce orders
	refused 1 "only root may create" as_nobody weir create mine
	refused 1 "no partition 1" weir consume orders -p 1
	refused 1 "past the end" weir consume orders --from 5
	echo early >/dev/weir/stray
	refused 1 "stray file" weir produce stray
	refused 1 /dev/weir/stray weir create stray
	rm /dev/weir/stray
}

test_keys_headers_and_partitions() {
	weir create keyed -p 3 --size 3M
	printf 'foobar\tone\ttwo\n\tempty\n' | weir produce keyed -K '\t' -H a=b=c --tag t
	same $'0 6:foobar one\ttwo a=b=c,tag=t\n0 0: empty a=b=c,tag=t' \
		"$(weir consume keyed --format '%p %K:%k %s %h\n')"
	printf '%s\n' 1 2 3 | weir produce keyed
	[[ $(weir describe keyed --json) != *'"end":0'* ]]
	printf 'a\nb\0c\0' | weir produce keyed -0 -p 2
	weir consume keyed -p 2 --from -2 -0 >got
	cmp got <(printf 'a\nb\0c\0')
}

test_positions_and_times() {
	local time

	weir create times --size 1M
	printf '%s\n' 0 1 2 | weir produce times
	printf '%s\n' 3 4 | weir produce times
	same $'1\n2' "$(weir consume times --from 1 -c 2)"
	same "" "$(weir consume times --from latest)"
	time=$(weir consume times --from 3 -c 1 --format %d)
	same $'3\n4' "$(weir consume times --since "$time")"
	same $'3\n4' "$(TZ=UTC weir consume times --since "${time%Z}" --until now)"
	same "" "$(TZ=EST5 weir consume times --since "${time%Z}")"
	time=$(weir consume times --from 2 -c 1 --format %d)
	same $'0\n1\n2' "$(weir consume times -f --since -10m --until "${time%Z}+00:00")"
	same 0 "$(weir consume times --since @1.5 -c 1)"
}

test_long_line_is_named() {
	weir create small --size 1M --max-record 1K
	printf '%1024s\n%1025s\nlater\n' a b >lines
	refused 1 "lines: line 2 is too large" weir produce small lines
	refused 1 "/dev/zero: line 1 is too large" weir produce small /dev/zero
	same 1024, "$(weir consume small --format %S,)"
}

test_rate_drops_are_counted() {
	weir create limited --size 1M --rate 10/s
	seq 1000 >lines
	refused 1 "the --rate of 'limited' dropped" weir produce limited lines
	[[ $(<err) =~ dropped\ ([0-9]+)\ of\ 1000 ]]
	same $((1000 - BASH_REMATCH[1])) "$(weir consume limited --where 'weir.dropped IS NULL' | wc -l)"
	refused 0 "the --rate of 'limited' dropped" weir produce limited lines --acks none
}

test_json_is_lossless() {
	local fields='"key":{"base64":"/wA="},"value":"a\u0000é","headers":{"h":null,"e":""}'
	local pairs='"key":"","value":null,"headers":[["d","1"],["d",{"base64":"gA=="}]]'
	local time='"event_time":"1969-12-31T23:59:59.000000001Z"'

	weir create json1 -p 2 --size 2M
	weir create json2 --size 1M
	printf '\xef\xbb\xbf{"partition":1,%s}\r\n\r\n{"partition":1,%s,"continued":true}' \
		"$time,$fields" "$pairs" | weir produce json1 --json
	weir consume json1 --json >first
	has "$(<first)" '"topic":"json1","partition":1,"offset":0' '"comm":"weir"' '"attested":true'
	weir produce json2 --json first
	has "$(weir consume json2 --json)" "$time,$fields" "$pairs,\"continued\":true"
}

test_json_names_the_bad_line() {
	weir create json3 --size 1M
	printf '{"value":"kept"}\n\n{"value":\n{"value":"not sent"}\n' >bad
	refused 1 "bad: line 3: bad JSON" weir produce json3 --json bad
	refused 1 '"vaule" is no field' weir produce json3 --json <<<'{"vaule":"x"}'
	refused 1 "not valid base64" weir produce json3 --json <<<'{"value":{"base64":"*"}}'
	same kept "$(weir consume json3)"
}

test_terminal_is_not_driven() {
	weir create hostile --size 1M
	printf '\e[2J\x7f\xc2\x9b\xe2\x80\xaeé\n\xff\r\n' >/dev/weir/hostile
	script -qec 'weir consume hostile; weir consume hostile --json' /dev/null >shown
	has "$(<shown)" '\x1b[2J\x7f\u009b\u202eé' '\xff\r' '\u001B[2J\u007f\u009b\u202eé'
	refused 1 "'\\x1b]0;x'" weir consume $'\e]0;x'
}

test_follow_a_glob() {
	local follower

	weir create svc.a --size 1M
	weir create svc.b --size 1M
	weir produce svc.b <<<1
	weir produce svc.a <<<2
	weir produce svc.b <<<3
	same $'1\n2\n3' "$(weir consume 'svc.*')"
	weir consume 'svc.*' -f --from latest --format '%t %s\n' >followed 2>warned &
	follower=$!
	eventually is_polling $follower
	weir create svc.c --size 1M
	# The producer's input stays open, so this also shows that it holds nothing back.
	exec 3> >(exec weir produce svc.c)
	echo new >&3
	eventually holds followed "svc.c new"
	exec 3>&-
	weir delete svc.b
	eventually holds warned "'svc.b' was deleted"
	echo last >/dev/weir/svc.a
	eventually holds followed last
	kill -INT $follower
	wait $follower
	same $'svc.c new\nsvc.a last' "$(<followed)"
}

test_output_that_ends() {
	weir create piped --size 1M
	echo line >/dev/weir/piped
	weir consume piped -f | read -r
	refused 1 "No space left" bash -c 'weir consume piped >/dev/full'
}

test_overrun_is_counted() {
	local reader got

	weir create lapped --size 64K
	weir consume lapped -f >got 2>warned &
	reader=$!
	eventually is_polling $reader
	kill -STOP $reader
	seq 20000 | weir produce lapped
	kill -CONT $reader
	eventually holds got 20000
	kill $reader
	wait $reader
	mapfile got <got
	[[ $(<warned) =~ lost\ ([0-9]+)\ records ]]
	same 20000 $((${#got[@]} + BASH_REMATCH[1]))
}

test_holder_is_named() {
	local reader

	weir create held --size 64K --storage memory --when-full reject --hold-readers
	weir consume held -f >/dev/null &
	reader=$!
	eventually is_polling $reader
	kill -STOP $reader
	seq 20000 >lines
	refused 1 "'held' is full" weir produce held lines
	has "$(weir describe held)" "pid $reader (weir) is the reader that holds the ring"
}

test_events() {
	local watcher

	weir events -c 2 --json 'seen*' >got &
	watcher=$!
	eventually is_polling $watcher
	weir create unseen --size 1M
	weir create seen --size 1M
	weir delete unseen seen
	wait $watcher
	has "$(<got)" '"type":"created","topic":"seen"' '"type":"deleted","topic":"seen"'
}

test_bench() {
	local way

	for way in direct staged write; do
		has "$(weir bench --way $way -c 500 --rounds 2 --json)" "\"way\":\"$way\"" \
			'"ratio":{"median":'
	done
	[[ $(weir list) != *weir-bench* ]]
}

test_stop_names_who_maps_the_store() {
	local reader

	weir create mapped --size 1M
	echo kept >/dev/weir/mapped
	weir consume mapped -f >got &
	reader=$!
	eventually holds got kept
	kill -STOP $reader
	refused 1 "pid $reader (weir) still maps" weir stop
	kill -CONT $reader
	refused 1 "" wait $reader
	weir stop
	refused 1 "weir start" weir create other
	weir start
	has "$(weir start /var/lib/weir --json)" '"attached":true' '"broken_topics":0'
	refused 1 "run 'weir stop' first" weir start /tmp
	same kept "$(weir consume mapped)"
}

test_store_damage_is_named() {
	local id segment

	[[ $(weir create damaged --size 1M --json) =~ \"id\":\"([0-9a-f]+) ]]
	id=${BASH_REMATCH[1]}
	weir produce damaged --acks synced <<<broken
	weir stop
	segment=$(grep -l broken "/var/lib/weir/$id"/*.log)
	LC_ALL=C sed -i s/broken/BROKEN/ "$segment"
	weir start
	weir produce damaged <<<sound
	refused 1 "offsets 0 to 0: damaged" weir consume damaged
	same sound "$(<out)"
}

test_without_module_or_store() {
	eventually rmmod weir
	refused 1 "module is not loaded" weir list
	refused 1 "module is not loaded" weir consume orders
	insmod "$WEIR_KO" dir="$scratch/store"
	refused 0 "made a new store" weir create first --size 1M
	same 700 "$(stat -c %a store)"
	rmmod weir
	insmod "$WEIR_KO"
}

run_tests </dev/null
