#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# weir apply, and the options that share its table. conf_host.sh has the files' form.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

conf() {
	printf '%s\n' "$@" >t.conf
}

# changes [OPTION...]: apply t.conf and print its changes, without the notes on topics that other
# tests left.
changes() {
	local line

	weir apply "$@" t.conf >changes
	while IFS= read -r line; do
		[[ $line == leave* ]] || echo "$line"
	done <changes
}

test_rate_and_allow() {
	has "$(weir create lim --size 1M --rate 1/s --burst 3 --rate-by uid --allow user:65534:r \
		--allow group:4242:w --json)" '"rate":1,"burst":3,"rate_by":"uid"' \
		'{"uid":65534,"access":"r"}' '{"gid":4242,"access":"w"}'
	printf '%s\n' {1..10} >ten
	cat ten >/dev/weir/lim
	has "$(as_nobody weir describe lim)" "1/s for each uid, in bursts of up to 3" \
		"Allowed:     user:nobody:r group:4242:w" "user root"
	[[ $(weir describe lim --json) =~ '"sender":"uid:0"'.*'"dropped":'[1-7]\} ]]
	has "$(weir alter lim --rate none --no-allow --json)" '"rate":0' '"allow":[]'
	refused 1 "permission denied" as_nobody weir describe lim
}

test_defaults_are_the_modules() {
	weir create d1 --storage memory
	weir create d2 --size 1M -p 2
	weir create d3 --storage memory --max-record 40M -p 2
	weir create d4 --preset ipc
	conf '[Topic d1]' Storage=memory '[Topic d2]' Size=1M Partitions=2 '[Topic d3]' Storage=memory \
		MaxRecord=40M Partitions=2 '[Topic d4]' Preset=ipc
	same "" "$(changes --dry-run)"
	weir delete d1 d2 d3 d4
}

test_two_runs_at_once_both_succeed() {
	printf '[Topic racing%d]\nSize=1M\n' {1..20} >t.conf
	weir apply t.conf >first &
	weir apply t.conf >second
	wait $!
	same 20 "$(cat first second | grep -c '^create topic')"
	weir delete racing{1..20}
}

test_create_alter_and_return_to_defaults() {
	weir create other --size 1M
	conf '[Topic web]' Preset=log Size=1M Rate=9/s Owner=7:8 Mode=0640 'Allow=group:9:rw user:5:r' \
		HoldFor=z HoldFor=3:a
	same "would create topic web" "$(changes -n)"
	[[ ! -e /dev/weir/web ]]
	same "create topic web" "$(changes)"
	holds changes "leave topic other"
	has "$(weir apply --json t.conf)" '"changes":[]' '"other"'
	echo kept >/dev/weir/web
	conf '[Topic web]' Size=2M
	has "$(changes)" "alter topic web (Size 1M -> 2M, HoldFor" "Drop yes -> no, Rate 9/s -> none" \
		"-> root:root, Mode 0640 -> 0660" ":rw -> (none))"
	same "" "$(changes)"
	same kept "$(weir consume web)"
}

test_records_are_never_discarded_unasked() {
	local name

	for name in small short split fixed; do
		weir create $name --size 1M
		echo kept >/dev/weir/$name
	done
	conf '[Topic small]' Size=512K '[Topic short]' Size=1M Retain=1d '[Topic split]' Size=1M \
		Partitions=2 '[Topic fixed]' Size=1M Storage=memory '[Topic fresh]' Size=1M
	refused 1 "t.conf:1: cannot alter topic small (Size 1M -> 512K" weir apply t.conf
	has "$(<err)" "a smaller size" "a shorter retention" "among more partitions" "--recreate deletes"
	has "$(<out)" "create topic fresh"
	refused 1 "cannot alter topic fixed" weir apply --discard t.conf
	has "$(<out)" "alter topic small" "alter topic short" "alter topic split"
	has "$(changes --recreate -n)" "would recreate topic fixed"
	same kept "$(weir consume fixed)"
	same "recreate topic fixed (Storage disk -> memory)" "$(changes --recreate)"
	has "$(weir describe fixed --json)" '"storage":"memory"' '"records":0'
}

test_one_bad_topic_stops_no_other() {
	weir create old --size 1M
	echo early >/dev/weir/blocked
	conf '[Topic blocked]' '[Topic typo]' Szie=1M '[Topic old]' Size=2M '[Topic good]' Size=1M
	refused 1 "t.conf:3: unknown key Szie=" weir apply t.conf
	has "$(<err)" "t.conf:1: cannot create topic blocked: the stray file"
	same "create topic good" "$(<out)"
	[[ -c /dev/weir/good && ! -e /dev/weir/typo ]]
	same early "$(</dev/weir/blocked)"
	rm /dev/weir/blocked
}

test_groups_start_once() {
	weir create feed --size 1M
	echo before >/dev/weir/feed
	conf '[Topic jobs]' Preset=queue Size=1M '[Group crew]' Topics=jobs User=65534 Hold=yes \
		'[Group tail]' Topics=feed Start=latest
	same $'create topic jobs\nstart group root:tail in feed at latest' "$(changes)"
	has "$(weir describe jobs --json)" '"hold_for":[{"group":"crew","uid":65534}]'
	echo after >/dev/weir/feed
	same "" "$(changes)"
	same after "$(weir consume feed -g tail)"
	echo job >/dev/weir/jobs
	conf '[Topic jobs]' Preset=queue Size=1M
	refused 1 "ending a group's hold" weir apply t.conf
	conf '[Group tail]' Topics=absent
	refused 1 "t.conf:2: topic 'absent' is in no file" weir apply t.conf
}

test_the_default_directory() {
	mkdir -p etc/weir
	printf '[Topic booted]\nSize=1M\n' >etc/weir/a.conf
	has "$(unshare -m sh -c 'mount --bind etc /etc && weir apply')" "create topic booted"
	rm -r etc/weir
	unshare -m sh -c 'mount --bind etc /etc && weir apply' >out 2>&1
	same "" "$(<out)"
}

run_tests </dev/null
