#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What weir consume commits for a group, wherever its output goes, and what it says of losses.
guide=$(realpath "$(dirname "$0")/../../docs/guide/operating.md")
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

weir create numbers --size 4M
seq 20000 >all
weir produce numbers all

# next_of GROUP: the record at which it resumes.
next_of() {
	weir consume numbers -g "$1" -c 1
}

# shows GROUP TEXT
shows() {
	[[ $(weir groups "$1" --json) == *"$2"* ]]
}

test_head_loses_nothing() {
	same 1 "$(weir consume numbers -g head | head -1)"
	(($(next_of head) <= 2))
}

test_a_script_gets_the_line_that_it_died_of_again() {
	weir consume numbers -g script | { read -r && read -r && read -r; }
	same 3 "$(next_of script)"
}

test_a_reader_that_reads_nothing_is_waited_for() {
	mkfifo unread
	weir consume numbers -g idle -c 5 >unread &
	exec {reader}<unread
	eventually read -t 0 -u $reader
	exec {reader}<&-
	wait $!
	same 1 "$(next_of idle)"
}

test_all_that_a_pipe_delivers_is_committed() {
	weir consume numbers -g whole | cmp all
	shows whole '"lag":0'
	weir consume numbers -g following -f > >(cat >followed) &
	eventually shows following '"lag":0'
}

test_a_socket_commits_only_what_was_read() {
	same $'1\n2\n3' "$(socket-reader 6 weir consume numbers -g socket)"
	(($(next_of socket) <= 4))
	same "$(seq 100)" "$(socket-reader 1000 weir consume numbers -g patient -c 100)"
	same 101 "$(next_of patient)"
}

test_a_full_disk_commits_only_whole_records() {
	mkdir small
	mount -t tmpfs -o size=4k none small
	refused 1 "No space left" sh -c 'weir consume numbers -g full >small/out'
	same $(($(wc -l <small/out) + 1)) "$(next_of full)"
	umount small
}

test_a_group_that_lost_records_fails_once() {
	weir create ring --size 64K
	echo first >/dev/weir/ring
	weir consume ring -g archive >/dev/null
	cat all >/dev/weir/ring
	refused 1 "overrun" weir consume ring -g archive
	has "$(<out)" 20000
	weir consume ring -g archive
}

test_so_does_one_whose_glob_meets_a_topic_that_has_wrapped() {
	weir create svc.old --size 64K
	weir consume 'svc.*' -g archive
	weir create svc.new --size 64K
	cat all >/dev/weir/svc.new
	refused 1 "first came to it" weir consume 'svc.*' -g archive
	has "$(<err)" "lost $((20000 - $(wc -l <out))) records"
	weir consume 'svc.*' -g archive
}

test_the_example_step_goes_on_after_a_loss() {
	weir create input --size 64K
	weir create copies --size 1M
	echo first >/dev/weir/input
	exactly_once input copies
	cat all >/dev/weir/input
	refused 1 "records were lost unread" exactly_once input copies
	same 20000 "$(weir consume copies --from -1)"
}

test_the_guides_archive_is_private() {
	local fence='```' recipe

	recipe=$(sed -n "/^archive=/,/^$fence/p" "$guide" | grep -v "^$fence")
	mkdir backups
	weir create svc.secret --size 1M --mode 0640
	echo password >/dev/weir/svc.secret
	(umask 022 && eval "${recipe//\/var\/backups/backups}")
	same 600 "$(stat -c %a backups/*)"
	has "$(zstdcat backups/*)" password

	weir create svc.nginx --size 1M --max-record 1K
	printf '%3000s\nbad \xff\n' long >/dev/weir/svc.nginx
	eval "${recipe//\/var\/backups/backups}"
	recipe=$(sed -n "/^zstdcat/,/^$fence/p" "$guide" | grep -v "^$fence")
	cmp <(eval "$recipe") <(printf '%3000s\nbad \xff\n' long)
}

test_drops_that_a_filter_hides_are_counted() {
	weir create log --size 1M --rate 1/s --burst 1
	printf 'a\nb\nc\nd\n' >four
	cat four >/dev/weir/log
	weir consume log -f -c 1 --where 'weir.dropped IS NOT NULL' 2>err >/dev/null
	same '' "$(<err)"
	refused 0 "'log' dropped 3 records" weir consume log --where "value = 'a'"
	same a "$(<out)"
	weir consume log -f --tag absent 2>following &
	eventually holds following "dropped 3 records"
}

test_a_hidden_notice_with_no_count_is_reported() {
	weir create rotated --size 1M
	echo 'weir: a file went unseen' | weir produce rotated --header weir.dropped=0
	refused 0 "'rotated' may have lost an unknown number" weir consume rotated --tag absent
	same '' "$(<out)"
}

test_format_takes_json_and_no_other_word() {
	same "$(weir consume numbers -c 2 --json)" "$(weir consume numbers -c 2 --format json)"
	refused 2 "takes json, log, or tokens" weir consume numbers -g csv --format csv
}

run_tests </dev/null
