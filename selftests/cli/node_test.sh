#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Nodes that are renamed, replaced or missing: what the commands say, and the repair.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

test_a_rotated_node_is_named_and_restored_in_use() {
	weir create app --size 1M --mode 0644
	exec {writer}>/dev/weir/app
	mv /dev/weir/app /dev/weir/app.1
	refused 1 "'app' exists, but /dev/weir/app is missing" weir consume app
	refused 1 "--restore-node" as_nobody weir describe app
	echo astray >/dev/weir/app
	refused 1 "'app' exists, but /dev/weir/app is a stray file" weir consume app
	refused 1 "weir alter app --restore-node" weir create app
	refused 0 "weir alter app --restore-node" weir list

	refused 0 "the stray file is now /dev/weir/stray~" weir alter app --restore-node
	[[ ! -e /dev/weir/app.1 ]]
	echo unbroken >&$writer
	weir produce app /dev/weir/stray~*
	rm /dev/weir/stray~*
	same $'unbroken\nastray' "$(as_nobody weir consume app)"
}

test_a_removed_node_is_made_again() {
	weir create gone --size 1M --mode 0640
	echo kept >/dev/weir/gone
	rm /dev/weir/gone
	weir alter gone --restore-node
	same "640 kept" "$(stat -c %a /dev/weir/gone) $(weir consume gone)"
}

test_a_missing_control_node_is_named() {
	refused 1 "/dev/weir-control is missing" \
		unshare --mount sh -c 'mount -t tmpfs none /dev && exec frames'
}

test_a_glob_names_the_topics_that_it_cannot_reach() {
	local name id

	for name in sound rotated removed; do
		weir create svc.$name --size 1M
		echo $name >/dev/weir/svc.$name
	done
	rm /dev/weir/svc.{rotated,removed}
	: >/dev/weir/svc.rotated
	refused 0 "/dev/weir/svc.rotated is a stray file" weir consume 'svc.*'
	has "$(<err)" "/dev/weir/svc.removed is missing"
	refused 1 "--restore-node" weir consume 'svc.*' -g archive
	same sound "$(<out)"
	rm /dev/weir/svc.rotated
	weir delete svc.rotated svc.removed

	id=$(weir create svc.broken --size 1M --json)
	id=${id#*'"id":"'}
	weir consume svc.broken -g archive
	weir stop
	for name in "/var/lib/weir/${id:0:16}"/group-*; do
		echo junk >"$name"
	done
	weir start
	refused 1 "'svc.broken' is broken" weir consume 'svc.*' -g archive
	weir delete svc.broken
}

run_tests </dev/null
