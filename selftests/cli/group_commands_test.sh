#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2016 # the workers' shells expand these
# Groups, queues and back-pressure, as a user of the weir command meets them.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

# shows GROUP TEXT
shows() {
	[[ $(weir groups "$1" --json) == *"$2"* ]]
}

# fill TOPIC COUNT [SETTING...]
fill() {
	weir create "$1" --size 1M "${@:3}"
	seq "$2" >"/dev/weir/$1"
}

test_usage() {
	refused 2 "do not go together" weir consume t -g g -p 0
	refused 2 "need -g" weir consume t --assignor range
	refused 2 "not 'a/b'" weir consume t -g a/b
	refused 2 "no user 'absent'" weir create t --hold-for absent:g
	refused 2 "after --" weir work t -g g true
	refused 2 "needs --to" weir reset g t
	refused 1 "no such group 'g'" weir groups g
}

test_followers() {
	weir create safe --size 1M --follower copy --hold-for keep --max-lag 1h
	weir produce safe --acks replicated <<<one &
	same one "$(weir consume safe -g copy -f -c 1)"
	wait $!
	echo two >/dev/weir/safe
	same one "$(weir consume safe --replicated)"
	has "$(weir describe safe --json)" '"high_watermark":1,"in_sync":1' \
		'"in_sync":true,"log_end":1' '"followers":[{"group":"copy","uid":0}]'
	has "$(weir metrics)" 'weir_partition_high_watermark{topic="safe",partition="0"} 1'
	weir alter safe --min-in-sync 2
	refused 1 "too few of the topic's followers" weir produce safe --acks replicated <<<three
	has "$(weir describe safe)" "at least 2 in sync" HIGH-WATERMARK root:copy
	weir delete safe
}

test_produce_in_a_transaction() {
	weir create whole --size 1M --max-record 1K -p 2
	refused 1 "nothing was stored" weir produce whole --transaction < <(seq 9; printf %2000s '')
	refused 1 "at most half" weir produce whole --transaction < <(seq 50000)
	same "" "$(weir consume whole)"
	seq 4 | weir produce whole --transaction -p 1 --name loader
	refused 0 "skipped 4 records" weir produce whole -p 1 --name loader < <(seq 6)
	same "$(seq 6)" "$(weir consume whole)"
	weir create fast --preset ipc
	refused 1 "direct topic" weir produce fast --transaction </dev/null
	refused 2 "--name takes" weir produce whole --name a/b
}

test_settings() {
	has "$(weir create set --preset queue --size 1M --hold-for a --hold-for 7:b --owner 9 --json)" \
		'"hold_for":[{"group":"a","uid":9},{"group":"b","uid":7}]' '"free_finished":true'
	refused 1 "'set' declares it" weir groups b --user 7 --delete
	has "$(weir alter set --no-hold-for --no-free-finished --json)" '"hold_for":[]' \
		'"free_finished":false'
	has "$(weir create big --preset ipc --max-record 4M --json)" '"segment_size":16793600'
	weir create biggest --preset ipc --max-record 64M
	weir delete set big biggest
}

test_consume_commits_what_it_wrote() {
	fill count 10
	same $'1\n2\n3' "$(weir consume count -g one -c 3)"
	refused 1 "No space left" sh -c 'weir consume count -g one >/dev/full'
	exec {closed}> >(:)
	wait $!
	weir consume count -g one >&$closed
	has "$(weir groups one --json)" '"offset":3,"end":10,"lag":7'
	same 4 "$(weir consume count -g one -c 1 --from 8)"
	same 9 "$(weir consume count -g two -c 1 --from 8)"
	same '' "$(weir consume count -g late --from latest)"
	echo 11 >/dev/weir/count
	same 11 "$(weir consume count -g late --from latest)"
}

test_reset_and_delete() {
	fill moved 5 --mode 0644
	weir reset mover moved --to 3 -p 0
	same $'4\n5' "$(weir consume moved -g mover)"
	weir reset mover moved --to -1h
	same 1 "$(weir consume moved -g mover -c 1)"
	refused 1 "past the end" weir reset mover moved --to 6
	weir reset mover moved --to 4 --user 65534
	same 5 "$(as_nobody weir consume moved -g mover)"
	refused 1 "only root" as_nobody weir reset mover moved --to latest --user 0
	weir groups mover --delete
	refused 1 "--user" weir groups mover --delete
	weir groups mover --delete --user 65534
	refused 1 "no such group" weir groups mover
}

test_members_and_their_events() {
	local first second

	weir create shared -p 3 --size 1M
	weir events shared >heard &
	eventually is_polling $!
	weir consume shared -f -g team --assignor range &
	first=$!
	eventually holds heard "rebalanced group=team uid=0 count=1"
	weir consume shared -f -g team >second &
	second=$!
	eventually shows team "\"pid\":$second,\"comm\":\"weir\",\"assignments\":{\"shared\":[2]}"
	has "$(weir groups team)" "Members:  2" "Sharing:  range" " $first "
	refused 1 "it has members" weir reset team shared --to latest
	refused 1 "in another way" weir work shared -g team -- true
	kill -KILL $first
	weir produce shared -p 0 <<<inherited
	eventually holds second inherited
	kill $second
	wait $second
	has "$(weir groups)" team range shared
	shows team '"lag":0,"lost":0,"failed":0,"members":[]'
}

test_a_declared_group_holds_the_ring() {
	local producer

	weir create held --size 64K --when-full block --hold-for slow
	seq 20000 >numbers
	weir produce held numbers &
	producer=$!
	weir consume held -g slow -f -c 1 >got
	has "$(weir describe held)" "Held for:    root:slow" "group 'slow' holds the ring"
	kill -0 $producer
	weir consume held -g slow -f -c 19999 >>got
	wait $producer
	cmp numbers got
}

test_work_retries_then_dead_letters() {
	weir create jobs --preset queue --size 1M --hold-for crew
	weir create dead --size 1M
	printf 'k:good\nbad\n' | weir produce jobs -K :
	refused 0 "moved to dead" weir work jobs -g crew --attempts 2 --backoff 300ms \
		--dead-letter dead -- sh -c 'read -r value
		echo $value $WEIR_TOPIC $WEIR_PARTITION $WEIR_OFFSET $WEIR_DELIVERIES ${WEIR_KEY-none}
		[ $value = good ]'
	same $'good jobs 0 0 1 k\nbad jobs 0 1 1 none\nbad jobs 0 1 2 none' "$(<out)"
	has "$(weir consume dead --json)" '"value":"bad"' '"weir.topic":"jobs"' '"weir.offset":"1"'
	shows crew '"sharing":"queue","lag":0'
}

test_work_spends_no_attempt_on_its_own_faults() {
	fill spared 1
	printf '#!/absent\n' >broken
	chmod +x broken
	refused 1 "cannot run 'absent'" weir work spared -g careful -- absent
	refused 1 "cannot run './broken'" weir work spared -g careful -- ./broken
	refused 1 "no such topic 'gone'" weir work spared -g careful --dead-letter gone -- true
	weir work spared -g careful -- sh -c 'echo started; exec sleep 100' >started 2>said &
	eventually holds started started
	kill $!
	eventually holds said "waiting for"
	sleep 0.1
	kill $!
	refused 143 "" wait $!
	refused 1 "attempt 1 ended with status 1; kept" \
		weir work spared -g careful --attempts 1 -- false
}

test_work_keeps_its_lease_until_it_dies() {
	local first command

	fill slow 1
	weir work slow -g pair --lease 4s -- sh -c 'echo "$$ runs"; exec sleep 100' >first &
	first=$!
	eventually holds first runs
	weir work slow -g pair -- sh -c 'echo $WEIR_DELIVERIES' >second &
	sleep 5
	same '' "$(<second)"
	kill -KILL $first
	wait $!
	same 2 "$(<second)"
	read -r command _ <first
	eventually test ! -e "/proc/$command/exe"
}

run_tests </dev/null
