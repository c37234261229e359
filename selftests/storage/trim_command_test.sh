#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# weir trim, and what the other commands say after one.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

test_1_a_group_is_told_once_and_every_report_agrees() {
	weir create orders --size 1M
	seq 0 9 | weir produce orders
	weir consume orders -g billing -c 2 >/dev/null
	has "$(weir trim orders --before 7 --json)" '"start":7,"end":10'
	same $'7\n8\n9' "$(weir consume orders)"
	has "$(weir describe orders)" 'was trimmed before offset 7'
	has "$(weir metrics)" 'partition_trimmed_offset{topic="orders",partition="0"} 7' \
		'group="billing",uid="0"} 5' 'topic_records{topic="orders"} 3'
	has "$(weir doctor)" "had not finished 5 records of 'orders' when they were trimmed"
	weir trim orders --before end
	refused 1 'lost 8 records, offsets 2 to 9: trimmed' weir consume orders -g billing
	same '' "$(weir consume orders -g billing 2>&1)"
	has "$(weir groups billing --json)" '"lag":0' '"trimmed":8'
}

test_2_a_worker_is_told() {
	weir create jobs --size 1M --preset queue --hold-for crew
	seq 0 4 | weir produce jobs
	weir trim jobs --before -1
	refused 1 'lost 4 jobs, from offset 0 on: trimmed' weir work jobs -g crew -- true
}

test_3_mistakes_are_named() {
	refused 2 'needs --before' weir trim orders
	refused 2 'if not end or an offset' weir trim orders --before soon
	refused 1 'offset 11 is past the end of partition 0, at 10' weir trim orders --before 11
	refused 1 'no partition 1' weir trim orders -p 1 --before end
	refused 1 'root' as_nobody weir trim orders --before end
}

test_4_dump_and_salvage_leave_trimmed_records_out() {
	weir create mail --size 1M
	printf '%s\n' secret secret public | weir produce mail
	weir trim mail --before -1h
	weir trim mail --before 2
	weir stop
	same public "$(weir dump /var/lib/weir mail orders)"
	has "$(weir dump /var/lib/weir mail --list --json)" '"start":2,"end":3'
	has "$(weir verify /var/lib/weir)" sound
	weir salvage /var/lib/weir saved >/dev/null
	refused 1 '' grep -r secret saved
	weir start "$PWD/saved"
	has "$(weir consume mail --json)" '"offset":2' public
	has "$(weir describe orders --json)" '"start":10,"end":10' '"trimmed_before":10'
	weir stop
	weir start /var/lib/weir
}

run_tests </dev/null
