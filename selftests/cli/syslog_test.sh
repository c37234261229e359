#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# weir syslog, with real loggers.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

# These tests replace /dev/log, so they must not run on a host.
[[ -e /run/vm/session ]] || exit
# A copy starts faster than the host's file, and any user can reach it.
chmod 777 "$scratch"
cp "$(command -v weir)" "$(command -v syslog-peer)" "$scratch/"
PATH=$scratch:$PATH
cd "$scratch" || exit

readonly nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# start COMMAND...: a relay, whose errors go to the file "said".
start() {
	"$@" 2>said &
	relay=$!
	eventually is_polling $relay
}

# Stop the relay, which first stores the messages that are waiting.
finish() {
	kill "$relay"
	wait "$relay"
}

send() {
	printf %b "$1" | syslog-peer send "${2:-/dev/log}"
}

# shows TOPIC TEXT
shows() {
	[[ $(weir consume "$1" --from -1) == *"$2"* ]]
}

# accounted TOPIC TOTAL
accounted() {
	weir consume "$1" --format '%h\n' >"$1.headers"
	adds_up "$1.headers" "$2"
}

# adds_up HEADERS TOTAL: some were dropped, and those and the stored ones make up TOTAL.
adds_up() {
	local headers stored=0 dropped=0

	while read -r headers; do
		if [[ $headers =~ weir.dropped=([0-9]+) ]]; then
			dropped=$((dropped + BASH_REMATCH[1]))
		else
			stored=$((stored + 1))
		fi
	done <"$1"
	echo "$stored stored, $dropped dropped"
	((dropped && stored + dropped == $2))
}

test_forms() {
	local form forms=('<14>app: a\0b' '<999>x' '<11>Mar  1 14:00:00 app[7]: \xff\xc0' ''
		'<10>1 2025-03-01T14:00:00.5+01:00 h app 7 ID [a b="\\]"] text'
		'<11>java: Trace\n\tat a\n\tat b\n')

	weir create forms --size 1M
	start weir syslog forms
	for form in "${forms[@]}"; do send "$form"; done
	finish
	weir consume forms --format '%s|' >got
	cmp got <(printf 'a\0b|<999>x|\xff\xc0||text|Trace\n\tat a\n\tat b|')
	has "$(weir consume forms --where 'severity < 3' --json)" \
		'"event_time":"2025-03-01T13:00:00.500000000Z"' \
		'{"severity":"2","facility":"user","host":"h","application":"app","procid":"7"'
	[[ ! -e /dev/log && ! -s said ]]
}

test_glibc_and_logger() {
	local time

	weir create real --size 1M
	TZ=EST5 start weir syslog real
	TZ=EST5 syslog-peer glibc 1 3
	"${nobody[@]}" logger -t one -p auth.err plain
	logger --rfc3164 -t two old
	logger --rfc5424 -t three --msgid M new
	finish
	has "$(weir consume real --format '%u %h %s\n')" \
		'0 severity=4,facility=local3,application=daemon,procid=' $' 001\n' \
		'65534 severity=3,facility=auth,application=one plain' \
		'host=weir-vm,application=two old' 'three,msgid=M,structured-data=[timeQ' '] new'
	time=$(weir consume real -c 1 --json)
	time=${time#*event_time\":\"}
	time=$(date -d "${time%%\"*}" +%s)
	((EPOCHSECONDS - time >= 0 && EPOCHSECONDS - time < 600))
}

test_python_and_go() {
	weir create bare --size 1M
	start weir syslog bare
	send '<11>{"level": "error", "msg": "x"}\0'
	send '<11>disk full\0'
	send '<11>Mar  1 14:00:00 app[7]: disk full\n'
	send '<189>83: *Feb 28 00:20:10.663: %SYS-5-CONFIG_I: saved'
	finish
	same $'{"level": "error", "msg": "x"}\ndisk full\n83: *Feb 28 00:20:10.663: %SYS-5-CONFIG_I: saved' \
		"$(weir consume bare --where 'application IS NULL')"
	same $'1\n2' "$(weir consume bare --where "value = 'disk full'" --format '%o\n')"
}

test_a_stamp_is_checked_against_its_arrival() {
	local before=$EPOCHSECONDS stamp time

	weir create zones --size 1M
	TZ=EET-2 start weir syslog zones
	TZ=UTC printf -v stamp '%(%b %e %T)T' "$before"
	send "<14>$stamp musl: a\n"
	TZ=EST5 printf -v stamp '%(%b %e %T)T' "$before"
	send "<14>$stamp abroad: b"
	finish
	TZ=UTC printf -v time '%(%FT%T)T' "$before"
	has "$(weir consume zones -c 1 --json)" "\"event_time\":\"$time."
	[[ $(weir consume zones --from 1 --json) != *event_time* ]]
}

# journald gives its own pid for a process that has gone, with that process's ids.
test_what_journald_forwards_for_the_departed() {
	local unit=/sys/fs/cgroup/system.slice/systemd-journald.service journald uid

	weir create departed --size 1M --rate 1/s --burst 1
	mkdir -p $unit
	sleep 600 &
	journald=$!
	echo $journald >$unit/cgroup.procs
	start weir syslog departed
	# The relay is stopped meanwhile, so that it handles the three messages together.
	kill -STOP $relay
	for uid in 7 8 0; do
		syslog-peer forward /dev/log $journald $uid <<<'<14>job: done'
	done
	kill -CONT $relay
	finish
	same '0 7 <><>|0 8 <><>|0 0 <><>|' "$(weir consume departed --format '%P %u <%c><%U>|')"
}

test_long_messages_stay_text_and_whole() {
	local text

	printf -v text '世%.0s' {1..1000}
	weir create wide --size 1M --max-record 1K --rate 1/s --burst 1
	start weir syslog wide
	send "<11>app: $text\n"
	finish
	[[ $(weir consume wide --json) != *base64* ]]
	same "$text" "$(weir consume wide)"
}

# Root's exited loggers share the relay's rate, and have just spent it.
test_a_drop_notice_is_never_dropped() {
	weir create costly --size 1M --rate 1/s --burst 1
	start weir syslog costly
	weir delete costly
	syslog-peer glibc 20 1
	eventually holds said "dropping records"
	eventually is_polling $relay
	kill -STOP $relay
	weir create costly --size 1M --rate 1/s --burst 1
	syslog-peer overdraw costly
	kill -CONT $relay
	finish
	has "$(weir consume costly --format '%h\n')" 'weir.dropped=20,weir.cause=unavailable'
}

test_identity() {
	local unit=/sys/fs/cgroup/system.slice/db.service daemon gone

	weir create who --size 1M
	mkdir -p $unit
	sleep 600 &
	daemon=$!
	echo $daemon >$unit/cgroup.procs
	start weir syslog who
	eventually holds /proc/$daemon/comm sleep
	echo -n '<30>Mar  1 14:00:00 db[1]: up' | syslog-peer forward /dev/log $daemon 7
	eventually shows who up
	same "$daemon 7 7 sleep /system.slice/db.service db.service false true" \
		"$(weir consume who --where "unit = 'db.service' AND relayed" \
			--format '%P %u %g %c %C %U %a %r')"
	has "$(weir consume who --format log)" " db.service db[$daemon] info: up"

	# The sender has gone, and another has its pid, by the time that the relay looks.
	kill -STOP $relay
	syslog-peer send /dev/log <<<late &
	gone=$!
	wait $gone
	syslog-peer occupy $gone &
	eventually test -e /proc/$gone
	kill -CONT $relay
	finish
	same "$gone 0 <> <>" "$(weir consume who --from 1 --format '%P %u <%c> <%C>')"
}

test_unprivileged() {
	weir create humble --size 1M --mode 0622
	start "${nobody[@]}" weir syslog humble --socket humble
	send '<11>app: one' humble
	send '<11>app: two' humble
	finish
	same "$relay 65534 true false severity=3,facility=user,application=app one" \
		"$(weir consume humble -c 1 --format '%P %u %a %r %h %s')"
	same $'one\ntwo' "$(weir consume humble)"
	same "weir: without CAP_SYS_ADMIN, records carry this relay's identity, not their senders'" \
		"$(<said)"
}

test_an_ending_relay_waits_for_a_slow_disk() {
	weir create slow --size 1M --mode 0622
	start "${nobody[@]}" weir syslog slow --socket slow
	fsfreeze -f /var/lib/weir
	send last slow
	kill $relay
	read -r -t 0.5 -u "$silence" || :
	fsfreeze -u /var/lib/weir
	wait $relay
	same last "$(weir consume slow)"
}

test_routes() {
	weir create rest --size 1M
	weir create auth --size 1M
	weir create grave --size 1M
	start weir syslog rest --route "facility = 'auth' AND uid = 0=auth" --route 'severity<=3=grave'
	send '<34>su: both'
	send '<11>app: bad'
	send '<14>app: fine'
	finish
	same $'auth both\ngrave bad\nrest fine' "$(weir consume rest auth grave --format '%t %s\n')"
	refused 2 "takes SQL=TOPIC" weir syslog rest --route "facility = 'auth'"
	refused 2 "before its last '=', column 11" weir syslog rest --route 'severity <= 3'
	refused 1 "no such topic 'graev'" weir syslog rest --route 'sevrity = 0=graev'
	has "$(<err)" "no syslog message has the header 'sevrity'"
	[[ ! -e /dev/log ]]
}

test_activation_and_readiness() {
	weir create manager --size 1M
	start weir syslog manager --socket notify
	NOTIFY_SOCKET=$PWD/notify start syslog-peer activate passed weir syslog late
	eventually shows manager READY=1
	has "$(<said)" "no such topic 'late'"
	weir create late --size 1M
	send '<14>app: hello' passed
	eventually shows late hello
	[[ ! -e /dev/log ]]
	finish
	[[ -S passed ]]
	refused 1 "descriptor 3 is no Unix datagram socket" \
		bash -c 'LISTEN_PID=$$ LISTEN_FDS=1 exec weir syslog late 3</dev/null'
}

test_only_a_dead_socket_is_replaced() {
	weir create taken --size 1M
	start weir syslog taken --socket live
	ln -s live link
	refused 1 "another process serves live" weir syslog taken --socket live
	refused 1 "another process serves link" weir syslog taken --socket link
	refused 1 "said is a file" weir syslog taken --socket said
	kill -KILL $relay
	wait $relay || :
	refused 1 "link is a symbolic link" weir syslog taken --socket link
	start weir syslog taken --socket live
	send again link
	finish
	same again "$(weir consume taken)"
}

has_descriptors() {
	local now=(/proc/"$relay"/fd/*)

	[[ ${now[*]} == "$1" ]]
}

test_large_datagrams_and_descriptors() {
	local before

	weir create large --size 8M --max-record 64K
	start weir syslog large
	before=(/proc/"$relay"/fd/*)
	seq 80000 >long
	{ printf '<11>app: ' && cat long; } | syslog-peer send /dev/log
	printf '<12>1 - - - - - [a b="%70000s"] text' '' >wide
	syslog-peer send /dev/log <wide
	# A recent kernel lets the relay refuse descriptors outright.
	syslog-peer pass /dev/log <<<'<14>gift' 2>refusal || has "$(<refusal)" "not permitted"
	syslog-peer send /dev/log <<<'<14>later'
	eventually shows large later
	eventually has_descriptors "${before[*]}"
	finish
	weir consume large --raw --where 'severity = 3' | cmp - long
	weir consume large --raw --where 'severity = 4' | cmp - <(cat wide && echo)
}

test_a_frozen_disk_hangs_no_logger() {
	local status=0

	weir create frozen --size 16M --preset log --no-compress
	start weir syslog frozen
	fsfreeze -f /var/lib/weir
	syslog-peer glibc 300 50000 || status=$?
	eventually is_polling $relay || status=$?
	fsfreeze -u /var/lib/weir
	same 0 $status
	finish
	eventually accounted frozen 300
}

# fill TOPIC [PREFIX...]: a reader stops, as a mirror might, while a relay runs under PREFIX.
fill() {
	local reader

	weir create "$1" --size 256K --storage memory --when-full block --hold-readers --mode 0666
	weir consume "$1" -f --format '%h\n' >"$1.read" &
	reader=$!
	eventually is_polling $reader
	kill -STOP $reader
	start "${@:2}" weir syslog "$1" --socket "$1.socket"
	ln -sf "$PWD/$1.socket" /dev/log
	syslog-peer glibc 400 8000
	rm /dev/log
	eventually holds said "dropping records for '$1'"
	kill -CONT $reader
	eventually holds said "records while '$1' was full"
	# Check the reader's output, since the ring no longer holds all the records.
	eventually adds_up "$1.read" 400
	finish
}

test_a_full_topic_hangs_no_logger() {
	fill full
}

test_a_full_topic_hangs_no_logger_unprivileged() {
	fill crowded "${nobody[@]}"
}

# The topic fills first, so the relay's notices meet a ring that is held and a disk that is frozen.
test_a_full_topic_on_a_frozen_disk_hangs_no_logger() {
	local reader status=0

	weir create both --size 1M --when-full block --hold-readers
	weir consume both -f --format '%h\n' >both.read &
	reader=$!
	eventually is_polling $reader
	kill -STOP $reader
	start weir syslog both
	syslog-peer glibc 400 8000
	eventually holds said "dropping records for 'both'"
	fsfreeze -f /var/lib/weir
	syslog-peer glibc 100 8000 || status=$?
	# Now the reader lets go, but nothing can be written yet.
	kill -CONT $reader
	syslog-peer glibc 300 8000 || status=$?
	eventually is_polling $relay || status=$?
	fsfreeze -u /var/lib/weir
	same 0 $status
	eventually adds_up both.read 800
	finish
}

test_topics_that_go_and_come_back() {
	weir create fickle --size 1M
	start weir syslog fickle
	weir delete fickle
	syslog-peer glibc 20 1
	eventually is_polling $relay
	weir create fickle --size 1M
	eventually accounted fickle 20

	weir stop
	syslog-peer glibc 30 1
	eventually is_polling $relay
	weir start
	send back
	eventually accounted fickle 51
	has "$(<said)" "dropped 20 records while 'fickle' was unavailable" "dropped 30 records"

	weir delete fickle
	send lost
	refused 1 "" finish
	has "$(<said)" "dropped 1 records that 'fickle' could not take"
}

test_a_queue_gets_no_pieces() {
	weir create jobs --preset queue --size 1M --max-record 1K
	start weir syslog jobs
	send "<14>$(printf %3000s long)"
	send '<14>short'
	finish
	same short "$(weir consume jobs --where 'severity = 6')"
	has "$(weir consume jobs --format '%h\n')" weir.dropped=1,weir.cause=size
	has "$(<said)" "dropped 1 records" --max-record
}

# Unprivileged, since the module keeps far more room for the later pieces of a relayed message.
test_nothing_is_joined_to_a_message_that_was_cut_off() {
	weir create cut --size 64K --max-record 4K --when-full block --hold-for slow --mode 0622
	start "${nobody[@]}" weir syslog cut --socket cut
	printf '<14>app: %2000000s' '' | syslog-peer send cut
	eventually holds said "dropping records"
	weir alter cut --size 8M
	eventually holds said "dropped 1 records"
	send '<14>app: next' cut
	finish
	same next "$(weir consume cut --where "value ENDSWITH 'next'")"
}

run_tests </dev/null
