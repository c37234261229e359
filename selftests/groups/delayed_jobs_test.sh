#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Delayed jobs, as a user of the weir command meets them.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

test_they_are_shown_and_salvaged_but_not_waited_for() {
	weir create later --preset queue --size 1M
	weir produce later --delay 1h <<<hour
	weir produce later --at +2h --json <<<'{"value": "two"}'
	weir produce later <<<now
	refused 0 "2 delayed jobs are not yet due" weir work later -g crew -- cat
	same now "$(<out)"
	has "$(weir groups crew --json)" '"delayed":2'
	has "$(weir describe later)" "Group 'crew' has 2 delayed jobs"
	has "$(weir metrics)" 'weir_group_delayed_jobs{topic="later"'
	has "$(weir doctor)" "2 delayed jobs in 'later', and no worker"
	refused 1 "give up 1 " weir reset crew later --to 1

	weir stop
	weir salvage /var/lib/weir salvaged
	rm -r /var/lib/weir/*
	cp -a salvaged/* /var/lib/weir
	weir start
	refused 0 "2 delayed jobs are not yet due" weir work later -g second -- cat
	has "$(weir jobs later -g crew --state delayed)" "0:0  delayed" "0:1  delayed"
	same "1 job discarded" "$(weir jobs later -g crew --discard 0)"
	weir delete later
}

test_refusals_give_the_reason() {
	weir create fast --preset ipc
	weir create brief --preset queue --size 1M --retain 1h
	refused 1 "direct topic, which takes no delayed job" weir produce fast --delay 1s </dev/null
	refused 1 "would remove it before it is due" weir produce brief --delay 2h <<<job
	refused 2 "either --delay or --at" weir produce brief --delay 1s --at +1s
	refused 0 "due at once" weir produce brief --at yesterday <<<job
	weir delete fast brief
}

run_tests </dev/null
