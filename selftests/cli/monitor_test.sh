#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# weir top, and what weir doctor says of a live store. doctor_host.sh has the rest.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"
printf '%01000d\n' {1..200} >lines

delete_topics() {
	local nodes=(/dev/weir/*)

	[[ ! -e ${nodes[0]} ]] || weir delete "${nodes[@]##*/}"
}

# finds STATUS TEXT...
finds() {
	refused "$1" "" weir doctor
	has "$(<out)" "${@:2}"
}

test_doctor_and_clients() {
	weir create noisy --size 1M --rate 1/s --mode 0644
	weir create held --size 64K --when-full reject --hold-for slow
	weir create lapped --size 64K
	weir reset late lapped --to earliest
	echo "$(<lines)" >/dev/weir/noisy
	weir produce held <lines 2>/dev/null || :
	weir produce lapped <lines
	exec 5>/dev/weir/noisy
	finds 0 "is attached, with 3 topics" "'noisy' has dropped" "raise --rate" \
		"partition 0 of 'held' is full, and held by group 'slow'" "group 'slow' of root lags" \
		"group 'late' of root has lost" "weir is open in pid $BASHPID"
	has "$(as_nobody weir doctor --json)" '"healthy":true' '"check":"drops"' "go unchecked: 2"
}

return_to_usual_store() {
	[[ -c /dev/weir/big ]] || rm -f /dev/weir/big
	weir stop
	umount small
	weir start /var/lib/weir
}

test_doctor_and_the_store() {
	local id

	mkdir small
	mount -t tmpfs -o size=20M small small
	trap return_to_usual_store EXIT
	weir stop
	finds 1 "is not attached" "sudo weir start"
	weir start small
	weir create broken --size 1M --json >made
	weir create big --size 32M
	fallocate -l $((($(stat -f -c %a small) - 400) * 4096)) small/ballast
	finds 0 "on tmpfs" "is nearly full" "topics on disk may grow by"
	weir stop
	id=$(<made) id=${id#*'"id":"'}
	for file in "small/${id:0:16}"/topic*; do
		echo junk >"$file"
	done
	mkdir -p /dev/weir
	echo early >/dev/weir/big
	weir start small
	fallocate -l $((($(stat -f -c %a small) - 10) * 4096)) small/more
	finds 1 "is broken, and was not loaded" "'big' has no node" "/dev/weir/big is a stray file" \
		"is full"
}

test_top_counts_each_record_once() {
	delete_topics
	weir create busy --size 1M --rate 1/s --burst 50
	weir reset readers busy --to earliest
	weir top --json -i 500ms >frames &
	eventually holds frames busy
	mkdir -p /sys/fs/cgroup/system.slice/web.service
	(
		echo $BASHPID >/sys/fs/cgroup/system.slice/web.service/cgroup.procs
		printf '%s\n' {1..40} >/dev/weir/busy
	)
	eventually holds frames '"records":40'
	eventually holds frames '"lag":40,"lost"'
	eventually holds frames '"appended":40'
	kill -TERM $!
	wait $! || same 143 $?
	same '[40,40]' "$(jq -sc '[map(.topics[0].records_per_second * .seconds),
		map((.senders[0].records_per_second // 0) * .seconds)] | map(add | round)' frames)"
	weir top -c 2 -i 10ms >plain
	has "$(<plain)" "1 topic" "root:readers < busy" "web.service > busy"
	[[ $(<plain) != *$'\e'* ]]
	refused 2 "at least 10ms" weir top -i 0
}

# Leaves top running on a terminal of 6 by 60, with its keys on descriptor 6.
start_top() {
	rm -f keys screen ended
	mkfifo keys
	exec 6<>keys
	# shellcheck disable=SC2016
	TERM=xterm SHELL=/bin/sh script -qfc 'stty rows 6 cols 60; stty -g >before
		sh -c "echo \$\$ >pid; exec weir top -i 1h"; status=$?
		stty -g >after; echo "status $status." >ended' /dev/null <keys >screen &
	eventually holds screen $'\e[6H'
}

# ends_with STATUS
ends_with() {
	eventually holds ended .
	wait $!
	same "status $1." "$(<ended)"
	same "$(<before)" "$(<after)"
	holds screen $'\e[?25h\e[?1049l'
}

test_top_fits_and_restores_the_terminal() {
	local name

	delete_topics
	for name in a b c "d$(printf %0100d 0)z"; do
		weir create "$name" --size 64K --storage memory
	done
	start_top
	holds screen "TOPIC 3/4"
	[[ $(<screen) != *$'\e[7H'* ]]
	stty -F "/proc/$(<pid)/fd/0" rows 9
	eventually holds screen $'\e[9H'
	holds screen 'd00000~0000z'
	printf q >&6
	ends_with 0
	start_top
	kill -TERM "$(<pid)"
	ends_with 143
	start_top
	kill -USR1 "$(<pid)"
	ends_with 138
}

run_tests </dev/null
