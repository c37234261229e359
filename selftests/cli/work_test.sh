#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2016 # the workers' shells expand these
# Queues and groups with no options, as a user of weir work and weir jobs meets them.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

# queue TOPIC COUNT [SETTING...]
queue() {
	weir create "$1" --preset queue --size 1M "${@:3}"
	seq "$2" >"/dev/weir/$1"
}

# shows GROUP TEXT...
shows() {
	has "$(weir groups "$1" --json)" "${@:2}"
}

is_gone() {
	[[ ! -e /proc/$1/exe ]]
}

test_a_queue_with_no_group_keeps_every_job() {
	weir create early --preset queue --size 64K --when-full reject
	refused 1 "full" weir produce early < <(seq 20000)
	same 1 "$(weir consume early -c 1)"
	has "$(weir doctor)" "no group yet"
	# A group that only reads the jobs does not finish them, so the queue still fills.
	weir consume early -g peek >/dev/null
	refused 1 "full" weir produce early < <(seq 20000)
	weir delete early
}

test_any_topic_that_blocks_is_held_for_its_owners_groups() {
	weir create plain --size 64K --when-full block --owner 65534 --mode 0666
	seq 20000 >numbers
	weir produce plain numbers &
	refused 1 "--hold-for 4321:slow" setpriv --reuid 4321 weir consume plain -g slow
	as_nobody weir consume plain -g slow -f -c 20000 >got
	wait $!
	cmp numbers got
}

test_another_users_queue_group_must_be_declared() {
	queue guarded 1 --mode 0666
	refused 1 "--hold-for nobody:outsiders" as_nobody weir work guarded -g outsiders -- true
	weir alter guarded --hold-for nobody:outsiders
	same 1 "$(as_nobody weir work guarded -g outsiders -- cat)"
}

test_a_failed_job_is_kept_counted_and_listed() {
	queue fails 3
	refused 1 "kept as failed" weir work fails -g crew --attempts 2 --backoff 1ms -- grep -q 2
	shows crew '"lag":0,"lost":0,"failed":2'
	has "$(weir metrics)" 'weir_group_failed_jobs{topic="fails",partition="0",group="crew",uid="0"} 2'
	has "$(weir doctor)" "2 failed jobs"
	has "$(weir jobs fails)" "0:0" "0:2" "attempt 2 ended with status 1"
	has "$(weir jobs fails 2 --json)" '"state":"failed","attempts":2' '"value":"3"'
	refused 1 "2 failed jobs" weir groups crew --delete
	refused 2 "or --all" weir jobs fails --discard
	refused 1 "no failed job 0:1" weir jobs fails --retry 0:1
	weir jobs fails --discard 0:0
	weir jobs fails --retry
	same 3 "$(weir work fails -g crew -- cat)"
	shows crew '"failed":0'
}

test_a_job_that_kills_its_worker_is_kept() {
	local attempt

	queue killer 1
	for attempt in 1 2; do
		weir work killer -g victims --attempts 2 -- sh -c "echo >try$attempt; exec sleep 100" &
		eventually test -e "try$attempt"
		kill -KILL $!
		wait $! || :
	done
	refused 1 "its worker died" weir work killer -g victims --attempts 2 -- true
	has "$(weir jobs killer --json)" '"attempts":2,' "its worker died"
	weir delete killer
}

test_a_job_can_say_not_to_retry_and_can_time_out() {
	queue stubborn 1
	refused 1 "attempt 1 ended with status 65; kept" weir work stubborn -g once -- sh -c 'exit 65'
	weir jobs stubborn --retry
	refused 1 "attempt 1 timed out after 100ms; dropped" weir work stubborn -g once \
		--attempts 1 --timeout 100ms --drop-failed -- sleep 100
	shows once '"failed":0'
}

test_jobs_run_side_by_side() {
	queue wide 3
	weir create aside --size 1M
	# No job ends before all three have begun, so the first is rejected after later ones were
	# taken.
	weir work wide -g trio -j 3 --dead-letter aside -- sh -c ': >wide$WEIR_OFFSET
		until [ -e wide0 ] && [ -e wide1 ] && [ -e wide2 ]; do sleep 0.1; done
		[ $WEIR_OFFSET != 0 ] || exit 65'
	has "$(weir consume aside --json)" '"value":"1"' '"weir.reason":"attempt 1 ended with status 65"'
}

test_a_dead_letter_that_does_not_fit_stops_no_other_job() {
	weir create large --preset queue --size 4M
	weir create tiny --size 1M
	{ printf '%200000s\n' big && echo next; } | weir produce large
	refused 1 "dead-letter topic 'tiny' did not take it" \
		weir work large -g movers --attempts 1 --dead-letter tiny -- grep next
	same next "$(<out)"
	shows movers '"failed":1'
	weir delete large
}

test_a_jobs_children_end_with_it() {
	local child

	queue family 1
	weir work family -g parents -- sh -c 'setsid sleep 100 & echo $! >child; wait' &
	eventually test -s child
	child=$(<child)
	kill -KILL $!
	# The next run starts only once all of the last one has gone.
	weir work family -g parents -- sh -c "[ ! -e /proc/$child/exe ] && { sleep 100 & echo \$! >child; }"
	is_gone "$(<child)"
	shows parents '"lag":0,"lost":0,"failed":0'
}

test_a_stalled_workers_job_ends_before_its_retry() {
	local stalled

	queue stall 1
	weir work stall -g sleepers --lease 2s -- sh -c 'echo $$ >run; exec sleep 100' &
	stalled=$!
	eventually test -s run
	kill -STOP $stalled
	weir work stall -g sleepers --attempts 2 -- sh -c "[ ! -e /proc/$(<run)/exe ]"
}

test_the_first_term_lets_a_job_finish_and_the_second_ends_it() {
	queue term 2
	mkfifo go
	weir work term -g enders -f -- sh -c ': >began; cat go' >result 2>said &
	eventually test -e began
	kill $!
	eventually holds said "waiting for 1 running job"
	echo finished >go
	wait $!
	same finished "$(<result)"
	shows enders '"offset":1,"end":2'

	weir work term -g enders -f -- sh -c 'trap "" TERM; echo $$ >deaf; exec sleep 100' 2>said2 &
	eventually test -s deaf
	kill $!
	eventually holds said2 "waiting for"
	sleep 0.1
	kill $!
	wait $!
	is_gone "$(<deaf)"
	same 1 "$(weir work term -g enders -- sh -c 'echo $WEIR_DELIVERIES')"
}

test_slips_that_would_cost_failed_jobs_are_named() {
	queue slips 1 --hold-for meant
	refused 1 "is not held for 'maent'" weir work slips -g maent -- sh -c 'exit 65'
	has "$(<err)" "'maent' is a new group in 'slips', beside 'meant'"
	refused 1 "has failed jobs" weir consume slips -g maent --change-group
	weir alter slips --retain 1ms --discard
	eventually shows maent '"lost":1'
	refused 0 "has lost 1 jobs" weir jobs slips -g maent
}

test_doctor_says_when_failed_jobs_fill_a_queue() {
	weir create stuffed --preset queue --size 64K --max-record 16K --when-full reject
	for _ in {1..8}; do
		printf '%15000s\n' job | weir produce stuffed || break
		weir work stuffed -g failers -- sh -c 'exit 65' || :
	done 2>/dev/null
	has "$(weir doctor)" "is full of the failed jobs of group 'failers'"
}

test_a_new_partition_starts_at_its_first_record() {
	weir create grown --size 4M --max-record 8K
	weir consume grown -g late --from latest
	weir alter grown -p 4
	for partition in 0 1 2 3; do seq 10 | weir produce grown -p $partition; done
	shows late '"lag":40'
	weir stop && weir start
	same 40 "$(weir consume grown -g late --from latest | wc -l)"
}

test_a_groups_kind_does_not_change_by_accident() {
	queue kinds 3 --hold-for mixed
	weir work kinds -g mixed --attempts 1 -- grep -qv 1 2>/dev/null || :
	refused 1 "--change-group" weir consume kinds -g mixed -c 1
	same '' "$(weir work kinds -g mixed -- cat)"
	refused 1 "has failed jobs" weir consume kinds -g mixed -c 1 --change-group
	weir jobs kinds --retry
	same 1 "$(weir consume kinds -g mixed -c 1 --change-group)"
	refused 1 "in another way" weir work kinds -g mixed -- true
}

test_a_group_has_one_filter() {
	queue tagged 0
	weir produce tagged --tag sms <<<text
	weir produce tagged --tag mail <<<letter
	same text "$(weir work tagged -g senders --tag sms -- cat)"
	weir stop && weir start
	refused 1 "another filter" weir work tagged -g senders --tag mail -- cat
	refused 1 "another filter" weir work tagged -g senders -- cat
	has "$(weir groups senders)" "tag sms"
	same letter "$(weir work tagged -g mailers --tag mail -- cat)"

	weir consume tagged -g halves --tag sms -f >half &
	eventually holds half text
	refused 1 "another filter" weir consume tagged -g halves --tag mail
	refused 1 "stop its members" weir consume tagged -g halves --tag mail --change-group
	kill $!
	wait $!
	weir consume tagged -g halves --tag mail --change-group
}

test_root_is_told_of_a_services_group() {
	queue service 2 --owner 65534
	as_nobody weir work service -g billing -- true
	refused 1 "belongs to nobody: add '--user nobody'" weir reset billing service --to earliest
	refused 1 "belongs to nobody" weir work service -g billing -- true
	refused 1 "belongs to nobody" weir consume service -g billing
	echo 3 >/dev/weir/service
	same 65534 "$(weir work service -g billing --user nobody -- id -u)"
	weir work service -g billing --user root -- true
}

test_work_fails_after_a_loss() {
	queue perishable 5 --retain 100ms
	eventually sh -c 'weir describe perishable --json | grep -q "\"start\":5"'
	refused 1 "lost 5 jobs" weir work perishable -g slowpokes -- true
	weir delete perishable
}

test_a_worker_that_stalled_goes_on_with_its_job() {
	queue paused 1
	mkfifo resume
	weir work paused -g nappers -j 2 --lease 200ms --attempts 1 -- \
		sh -c 'echo $WEIR_DELIVERIES >>runs; cat resume' &
	eventually test -s runs
	kill -STOP $!
	sleep 0.4
	kill -CONT $!
	sleep 0.3
	same 1 "$(<runs)"
	: >resume
	wait $!
	shows nappers '"lag":0,"lost":0,"failed":0'
}

test_a_full_dead_letter_topic_costs_no_lease() {
	local first

	queue blocked 2
	weir create morgue --size 64K --max-record 4K --when-full block --hold-for coroner
	seq 50000 >filler
	# Pending writes can be refused while the ring has room, and a report waits for them.
	while dd if=filler of=/dev/weir/morgue bs=8 count=1 oflag=nonblock 2>/dev/null; do
		refused 1 "" dd if=filler of=/dev/weir/morgue bs=8 oflag=nonblock
		weir describe morgue >/dev/null
	done
	mkfifo release
	weir work blocked -g bearers -j 2 --lease 1s --dead-letter morgue -- sh -c '
		[ $WEIR_OFFSET = 0 ] && exec cat release
		: >rejecting; exit 65' &
	first=$!
	eventually test -e rejecting
	weir work blocked -g bearers -- touch stolen &
	sleep 2
	[[ ! -e stolen ]]
	shows bearers '"leased":2'
	weir alter morgue --size 1M
	: >release
	wait $first
	wait $!
	same 2 "$(weir consume morgue --where 'weir.offset = 1')"
}

test_a_dead_letter_topic_is_as_durable_as_its_queue() {
	queue lasting 1
	queue fleeting 1 --storage memory
	weir create volatile --size 1M --storage memory
	refused 1 "'volatile' is in memory" weir work lasting -g keepers --dead-letter volatile -- true
	weir work fleeting -g keepers --dead-letter volatile -- sh -c 'exit 65'
	same 1 "$(weir consume volatile)"
}

test_an_unreadable_block_stops_no_other_partition() {
	local id

	id=$(weir create torn --preset queue --size 2M -p 2 --json)
	id=${id#*'"id":"'}
	# The states of more than 32 jobs lie in a file of their own.
	seq 33 | weir produce torn -p 0
	weir produce torn -p 1 <<<spared
	refused 1 "kept as failed" weir work torn -g menders -j 4 --attempts 1 -- false
	weir stop
	truncate -c -s 0 "/var/lib/weir/${id:0:16}"/tasks-*
	weir start
	refused 1 "does not give back the states" weir jobs torn --retry
	same "1 job will be tried again" "$(<out)"
	weir delete torn
}

test_jobs_that_a_filter_passes_over_are_counted() {
	queue typo 2
	weir produce typo --tag sms <<<text
	refused 1 "passed over 3 jobs that the filter left out; none matched" \
		weir work typo -g texters --tag smss -- cat
	weir reset texters typo --to earliest
	refused 0 "passed over 2 jobs" weir work typo -g texters --tag sms --change-group -- cat
	same text "$(<out)"
	weir work typo -g waiters --tag smss -f -- cat 2>waiting &
	eventually holds waiting "none matched"
}

test_drops_that_a_workers_filter_hides_are_counted() {
	weir create hasty --size 1M --rate 1/s --burst 1
	seq 4 >/dev/weir/hasty
	weir consume hasty -f -c 1 --where 'weir.dropped IS NOT NULL'
	refused 0 "'hasty' dropped 3 records" weir work hasty -g sifters --where 'value = 1' -- cat
}

test_a_reset_or_a_delete_gives_up_no_job_unasked() {
	queue backlog 3
	refused 1 "give up 3 waiting or failed jobs" weir reset skippers backlog --to latest
	refused 1 "kept as failed" weir work backlog -g skippers --attempts 1 -- grep -qv 2
	seq 4 >/dev/weir/backlog
	refused 1 "give up 5 waiting or failed jobs" weir reset skippers backlog --to latest
	refused 1 "give up 5 waiting or failed jobs" weir reset skippers backlog --to now
	refused 1 "give up 3 waiting or failed jobs" weir reset skippers backlog --to 5
	weir reset skippers backlog --to 1
	weir reset skippers backlog --to 5 --discard
	refused 1 "end the hold on 2 unfinished records" weir groups skippers --delete
	weir groups skippers --delete --discard
}

run_tests </dev/null
