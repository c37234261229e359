#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# weir run, and the log format in which its records are read.
# shellcheck disable=SC2016
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

on_terminal() {
	TERM=xterm script -qec "$1" /dev/null
}

test_streams_keep_their_order_and_sender() {
	local pid

	weir create both -p 4 --size 4M
	weir run both -- sh -c 'echo 1; echo 2 >&2; read -r line; printf $line; exit 7' <<<3 &
	pid=$!
	refused 7 "" wait $pid
	same "$pid sh true stream=stdout 1|$pid sh true stream=stderr 2|$pid sh true stream=stdout 3|" \
		"$(weir consume both -p $((pid % 4)) --format '%P %c %a %h %s|')"
}

test_signals_and_descriptors_are_the_commands() {
	local show=(grep '^Sig[IB]' /proc/self/status) expected

	weir create own --size 1M
	refused 143 "" weir run own -- sh -c 'kill $$'
	expected=$(env --default-signal=PIPE "${show[@]}" && env --ignore-signal=PIPE "${show[@]}")
	env --default-signal=PIPE weir run own -- "${show[@]}"
	env --ignore-signal=PIPE weir run own -- "${show[@]}"
	same "$expected" "$(weir consume own)"

	weir create closed --size 1M
	weir run closed -- ls /proc/self/fd <&- >&- 2>&-
	same "$(ls /proc/self/fd <&-)" "$(weir consume closed)"
}

test_failures_reach_the_caller() {
	weir create quiet --size 1M
	refused 127 "cannot run 'absent': No such file" weir run quiet -- absent
	refused 126 "Permission denied" weir run quiet -- /etc/passwd
	refused 1 "did you mean 'quiet'" weir run queit -- touch ran
	refused 2 "needs TOPIC -- COMMAND" weir run quiet
	[[ ! -e ran && ! $(weir consume quiet) ]]
}

test_log_format() {
	local unit=/sys/fs/cgroup/system.slice/web.service/sshd.service pid stamp shown

	mkdir -p $unit
	weir create svc.web --size 1M
	weir create svc.db --size 1M --direct
	(echo $BASHPID >$unit/cgroup.procs && exec weir run svc.web -- sh -c 'echo oops >&2') &
	pid=$!
	wait $pid
	weir produce svc.db --json <<'END'
{"value": "a\r\n\u001b[2Jb\n", "headers": {"severity": "3", "application": "x[1] y\u001b"}}
{"value": "chatter", "headers": {"severity": "7"}}
END
	stamp=$(weir consume svc.web --format %d)
	stamp=${stamp:0:23}
	same "${stamp/T/ } web.service sh[$pid] stderr: oops" \
		"$(TZ=UTC weir consume svc.web --format log)"
	has "$(weir consume svc.web --json)" '"unit":"web.service","attested":true,"relayed":false'
	shown=$(weir consume 'svc.*' --since -10m --where 'severity <= 3' --format log)
	has "$shown" ' svc.db (claimed) - x\x5b1\x5d\x20y\x1b[' $'] err: a\n    \\x1b[2Jb'
	[[ $shown != *chatter* && $shown != *oops* && $shown != *$'\e'* ]]
}

test_a_terminal_gets_the_log_format_and_colour() {
	weir create shown --size 1M
	weir produce shown --json <<'END'
{"value": "bad", "headers": {"severity": "3"}}
{"value": "plain"}
{"value": "gap", "headers": {"weir.dropped": "5"}}
END
	same $'bad\nplain\ngap' "$(weir consume shown --color always)"
	has "$(on_terminal 'weir consume shown')" $'\e[31merr: bad\e[0m\r\nplain\r\n' \
		$'\e[1;7;35mDROPPED: gap\e[0m'
	on_terminal 'NO_COLOR=1 weir consume shown; weir consume shown --color never' >plain
	has "$(<plain)" '] err: bad'
	[[ $(<plain) != *$'\e'* ]]
	same $'bad\r' "$(on_terminal 'weir consume shown --raw -c 1')"
	has "$(NO_COLOR=1 weir consume shown --format log --color always)" $'\e[31merr'
	refused 2 "not 'red'" weir consume shown --color red
}

run_tests </dev/null
