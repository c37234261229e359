#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# --at-end: the usual file tools on a node, and what sets and changes the option.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

readonly busybox=/run/vm/busybox

at_end_of() {
	[[ $(weir describe "$1" --json) =~ \"at_end\":\"([a-z]*)\" ]]
	echo "${BASH_REMATCH[1]}"
}

test_file_tools_finish() {
	local node=/dev/weir/app tool

	weir create app --preset log --size 4M
	printf 'line %s\n' {1..9000} >file
	$busybox cat file >$node
	for tool in cat 'grep 77' 'wc -l' 'wc -c' 'tail -n 3' 'tail -c 20' 'tail -c +88000' \
		"$busybox cat" "$busybox tail -n 3" "$busybox tail -c 20"; do
		# shellcheck disable=SC2086
		same "$($tool file)" "$($tool $node | $busybox sed "s,$node,file,")"
	done
	cp $node by-cp
	less -f $node >by-less
	less <$node >by-less-input
	$busybox cat $node >by-sendfile
	for tool in by-*; do
		$busybox cmp file "$tool"
	done
}

test_tail_follows() {
	local node=/dev/weir/followed output

	weir create followed --at-end eof --size 1M
	echo one >$node
	: >other
	tail -s 0.05 -f $node >one.out &
	tail -s 0.05 -F $node >name.out &
	tail -s 0.05 -q -f $node other >several.out &
	$busybox tail -f $node >busybox.out &
	for output in {one,name,several,busybox}.out; do
		eventually holds "$output" one
	done
	echo two >$node
	eventually holds several.out $'one\ntwo'
	echo three >$node
	for output in *.out; do
		eventually holds "$output" $'one\ntwo\nthree'
		same $'one\ntwo\nthree' "$(<"$output")"
	done
	kill_jobs
}

test_alter_changes_it_only_by_name() {
	weir create old --preset log --at-end wait --size 1M
	has "$(weir alter old --preset log --json)" '"at_end":"wait"'
	has "$(weir doctor || true)" "weir alter old --at-end eof"
	weir alter old --at-end eof
	has "$(weir alter old --preset queue --discard --json)" '"at_end":"eof"'
	has "$(weir describe old)" at-end=eof
	has "$(weir metrics)" 'weir_topic_at_end_eof{topic="old"} 1'
}

test_so_does_apply() {
	printf '[Topic %s]\nPreset=log\nSize=1M\n' made kept >a.conf
	printf '[Topic plain]\nSize=2M\n' >>a.conf
	has "$(weir apply --check --json a.conf)" '"AtEnd":"eof"' '"AtEnd":"wait"'
	weir create kept --preset log --at-end wait --size 1M
	weir create plain --at-end eof --size 1M
	[[ $(weir apply a.conf) != *AtEnd* ]]
	same "eof wait eof" "$(at_end_of made) $(at_end_of kept) $(at_end_of plain)"

	echo AtEnd=wait >>a.conf
	has "$(weir apply a.conf)" "alter topic plain (AtEnd eof -> wait)"
	same wait "$(at_end_of plain)"
}

run_tests
