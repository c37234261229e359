#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# dump, verify and salvage as a user meets them, and the commands in docs/guide/backup.md as printed.
# shellcheck disable=SC2317 # the tests are called by name
top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=selftests/common/tap.sh
. "$top/selftests/common/tap.sh"

STORE=/var/lib/weir

# follow HEADING: run the shell commands under that heading of the manual.
follow() {
	local line heading='' inside='' commands=''

	while IFS= read -r line; do
		case $line in
		'## '*) heading=${line#'## '} ;;
		'```sh') inside=1 ;;
		'```') inside='' ;;
		*) [[ ! $inside || $heading != "$1" ]] || commands+=$line$'\n' ;;
		esac
	done <"$top/docs/guide/backup.md"
	[[ $commands ]]
	eval "$commands"
}

# epoch_of TOPIC: its first partition's.
epoch_of() {
	[[ $(weir describe "$1" --json) =~ \"epoch\":([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
}

test_a_stopped_backup_is_dumped_salvaged_and_restored() {
	local BACKUP=$scratch/stopped records groups epoch

	weir create orders -p 3 --size 3M --mode 0604 --hold-for billing
	weir produce orders -K = -H a=b <<<$'k=one\nl=\xff\e\nthree\n\nm=five'
	records=$(weir consume orders --json)
	weir consume orders -g billing -c 2 >/dev/null
	groups=$(weir groups --json)
	follow Stopped
	epoch=$(epoch_of orders)
	weir delete orders

	rmmod weir
	mount --bind -o ro "$BACKUP" "$BACKUP"
	has "$(follow Verify)" 'sound: topics 1' 'good records 5'
	same "$records" "$(weir dump "$BACKUP" 'ord*' --json)"
	has "$(follow Salvage)" "saved: 'orders', records 5"
	umount "$BACKUP"
	insmod "$WEIR_KO"

	for BACKUP in "$BACKUP" "$BACKUP.salvaged"; do
		follow Restore
		same "$records" "$(weir consume orders --json)"
		same "$groups" "$(weir groups --json)"
		(($(epoch_of orders) > epoch))
	done
	same 604 "$(stat -c %a /dev/weir/orders)"
	weir delete orders
}

# count_on FROM SLOW_FROM
count_on() {
	local number=$1

	while echo $((++number)); do
		((number < $2 && number % 200)) || read -rt 0.02 <>"$scratch/idle" || :
	done
}

test_backups_of_a_store_in_use_hold_an_unbroken_run() {
	local BACKUP method writer last

	# The ring has room for every line, even if each is a batch of its own.
	weir create busy --size 16M --max-record 1K
	seq 20000 | weir produce busy --acks synced
	# The states of more than 32 jobs lie in a file of their own.
	weir create jobs --preset queue --size 1M
	seq 33 | weir produce jobs --acks synced
	refused 1 'kept as failed' weir work jobs -g crew -j 4 --attempts 1 -- false
	mkfifo "$scratch/idle"
	count_on 20000 100000 >/dev/weir/busy &
	writer=$!
	for method in Snapshot 'Live copy'; do
		BACKUP=$scratch/$method
		follow "$method"
	done
	kill $writer

	for method in Snapshot 'Live copy'; do
		BACKUP=$scratch/$method
		has "$(follow Verify)" 'was not stopped cleanly'
		follow Restore
		weir consume busy >"$scratch/restored"
		last=$(wc -l <"$scratch/restored")
		((last >= 20000))
		seq "$last" | cmp - "$scratch/restored"
		same '33 jobs will be tried again' "$(weir jobs jobs --retry)"
	done
	weir delete busy jobs
}

test_a_backup_never_goes_inside_an_older_one() {
	local BACKUP=$scratch/older method

	mkdir "$BACKUP"
	for method in Stopped Snapshot; do
		has "$(follow $method 2>&1)" 'File exists'
	done
	rmdir "$BACKUP"
}

test_either_step_for_damaged_states_makes_the_store_sound() {
	local queue

	for queue in rerun forsaken; do
		weir create $queue --preset queue --size 1M
		seq 33 | weir produce $queue
		refused 1 'kept as failed' weir work $queue -g crew -j 4 --attempts 1 -- false
	done
	weir stop
	truncate -c -s 0 $STORE/*/tasks-*
	refused 1 '' weir verify $STORE
	weir start
	weir reset crew rerun --to earliest --discard
	same "$(seq -s '' 33)" "$(weir work rerun -g crew -- cat)"
	same '33 jobs discarded' "$(weir jobs forsaken --discard --all)"
	weir stop
	has "$(weir verify $STORE)" 'sound: topics 2'
	weir start
	weir delete rerun forsaken
}

test_a_restore_from_no_backup_destroys_nothing() {
	local BACKUP

	weir create precious --size 1M
	echo kept >/dev/weir/precious
	mkdir "$scratch/empty"
	for BACKUP in '' "$scratch/mistyped" "$scratch/empty" $STORE; do
		(follow Restore) && return 1
		same kept "$(weir consume precious)"
	done
	weir delete precious
}

test_options_and_refusals() {
	weir create notes -p 2 --size 1M
	printf 'one\ntwo' | weir produce notes -p 1
	weir stop
	same $'one\ntwo.' "$(weir dump $STORE --raw -p 1 && echo .)"
	same '' "$(weir dump $STORE notes -p 0)"
	has "$(weir dump $STORE --list)" 'TOPIC' 'notes' 'sealed'
	has "$(weir dump $STORE --list --json)" '"name":"notes"' '"start":0,"end":2'
	refused 1 "no topic 'nodes'" weir dump $STORE nodes
	refused 1 'is not a store' weir verify "$top/docs"
	refused 1 'lies within' weir salvage $STORE $STORE/new/
	refused 1 'is not empty' weir salvage $STORE "$scratch"
	weir start
	weir delete notes
}

run_tests
