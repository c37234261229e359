#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# weir produce loses none of its input in silence: when it resumes, overwrites, or copies.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

test_a_name_refuses_other_input() {
	weir create app --size 1M
	weir create other --size 1M
	printf 'one\ntwo\n' >app.log
	weir produce app --name app app.log
	refused 1 "or to another topic" weir produce other --name app app.log
	refused 1 "has committed other input" weir produce app --name app <<<short
	printf 'ONE\nTWO\nNEW\n' >rotated
	refused 1 "has committed other input" weir produce app --name app rotated
	echo three >>app.log
	refused 0 "skipped 2 records" weir produce app --name app app.log
	weir produce app --name app --start-over rotated
	same "$(cat app.log rotated)" "$(weir consume app)"
}

test_a_half_written_line_loses_no_bytes() {
	local piece

	weir create half --size 1M
	for piece in $'one\ntw' 'o and' $' more\nthree' $'\nfour\n'; do
		printf %s "$piece" >>half.log
		weir produce half --name half half.log
	done
	weir consume half --raw | cmp half.log
}

test_a_name_resumes_json() {
	weir create objects --size 1M
	printf '{"value":"a"}\n\n{"value":"b"}' >objects
	weir produce objects --json --name objects objects
	printf '\n{"value":"c"}\n' >>objects
	refused 0 "skipped 2 records" weir produce objects --json --name objects objects
	same $'a\nb\nc' "$(weir consume objects)"
}

test_overwriting_its_own_input_is_counted() {
	local later

	weir create ring --size 256K -p 2 --mode 0622
	seq 100 | weir produce ring 2>err
	same '' "$(<err)"
	refused 0 "has already overwritten" as_nobody weir produce ring < <(seq 30000)
	[[ $(<err) =~ \ ([0-9]+)\ of\ these\ 30000\ records ]]
	# Each partition may since have retired a segment for its spare: a quarter of the ring at most.
	later=$((30000 - $(weir consume ring | wc -l) - BASH_REMATCH[1]))
	((later >= 0 && later <= 256 * 1024 / 4 / 16))
}

test_a_key_is_no_abbreviation_of_the_delimiter() {
	weir create keyed --size 1M
	weir produce keyed --key k <<<'take this'
	same 'k=take this' "$(weir consume keyed --format %k=%s)"
}

test_a_copy_keeps_the_original_times() {
	weir create original --size 1M
	weir create copy --size 1M
	printf '{"value":"a"}\n{"event_time":"2001-02-03T04:05:06Z"}' | weir produce original --json
	weir consume original --json | weir produce copy --json
	has "$(weir consume copy --json)" '"event_time":"2001-02-03T04:05:06.000000000Z"' \
		"\"event_time\":\"$(weir consume original -c 1 --format %d)\""
	refused 0 '"timestamp" is left out' weir produce copy --json <<<'{"timestamp":1}'
}

test_a_half_written_job_is_held_back() {
	weir create jobs --preset queue --size 1M
	printf 'one\ntw' >jobs.log
	refused 0 "line 2 has no end yet" weir produce jobs --name jobs jobs.log
	printf 'o\nthree' >>jobs.log
	weir produce jobs --name jobs jobs.log
	printf '\nfour\n' >>jobs.log
	weir produce jobs --name jobs jobs.log
	same $'one\ntwo\nthree\nfour' "$(weir consume jobs)"
}

test_a_time_that_does_not_fit_is_counted() {
	weir create full --size 1M --max-record 1K
	weir create full.copy --size 1M --max-record 1K
	printf '%1024s\n' a b | weir produce full
	weir consume full --json >full.json
	refused 0 "2 records had no room for the original time" weir produce full.copy --json full.json
}

test_unconfirmed_lines_count_as_stored() {
	weir create lonely --size 1M --follower copy --max-lag 3s
	refused 1 "3 of the records that it sent were stored, and 0 of those confirmed" \
		weir produce lonely --acks replicated <<<$'a\nb\nc'
	same $'a\nb\nc' "$(weir consume lonely)"
}

test_a_failed_flush_leaves_lines_in_doubt() {
	local directory

	weir create moved --size 1M
	weir produce moved --acks synced <<<first
	[[ $(weir describe moved) =~ \(id\ ([0-9a-f]+) ]]
	directory=/var/lib/weir/${BASH_REMATCH[1]}
	mv "$directory" "$directory.away"
	refused 1 "line 1 may or may not be in" weir produce moved --acks synced <<<$'a\nb'
	has "$(<err)" "at least 0 of the records"
	mv "$directory.away" "$directory"
	weir delete moved
}

test_a_failed_journal_leaves_a_transaction_in_doubt() {
	weir create doubtful --size 1M
	weir produce doubtful --transaction <<<first
	chattr +i /var/lib/weir/journal*
	refused 1 "may or may not be in 'doubtful'" weir produce doubtful --transaction <<<second
	chattr -i /var/lib/weir/journal*
	weir delete doubtful
}

test_a_refused_producer_id_names_its_own_options() {
	weir create numbered --size 1M -p 2
	refused 1 "--producer-id appends to one" weir produce numbered --producer-id 1 <<<a
	weir produce numbered -p 0 --producer-id 1 <<<a
	refused 1 "give --sequence" weir produce numbered -p 0 --producer-id 1 <<<$'b\nc'
	weir produce numbered -p 0 --producer-id 1 --sequence 1 <<<$'b\nc'
	same $'a\nb\nc' "$(weir consume numbered)"
}

run_tests </dev/null
