#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# --tag, --where and --rate, as a user of the weir command meets them.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

weir create mixed --size 1M
weir produce mixed --json <<'END'
{"value": "one", "headers": {"tag": "A", "severity": "2"}}
{"value": "two", "headers": {"tag": "B", "severity": "10"}, "key": "k"}
{"value": "three", "headers": {"tag": "C", "severity": "3", "uid": "7"}}
{"value": "four"}
END

# lasts MS COMMAND...: it takes at least that long. Its output goes to the file "out".
lasts() {
	local start=${EPOCHREALTIME/./}

	"${@:2}" >out
	((${EPOCHREALTIME/./} - start >= $1 * 1000))
}

test_tags_and_sql() {
	same $'one\ntwo' "$(weir consume mixed --tag 'A || B')"
	same $'one\nthree' "$(weir consume mixed --where 'severity <= 3')"
	same three "$(weir consume mixed --tag 'B||C' --where 'key IS NULL AND uid = 0')"
	same four "$(weir consume mixed --tag '*' --where "value ENDSWITH 'r' AND comm = 'weir'")"
	same '' "$(weir consume mixed --where 'uid = 7')"
}

test_a_group_passes_what_is_filtered() {
	same two "$(weir consume mixed -g readers --tag B)"
	same '' "$(weir consume mixed -g readers)"
	same one "$(weir work mixed -g workers --tag A -- cat)"
	has "$(weir groups workers --json)" '"lag":0'
}

test_severity_names() {
	same $'one\nthree' "$(weir consume mixed --where "severity <= 'err'" 2>err)"
	same '' "$(<err)"
	same three "$(weir consume mixed --where "severity = 'err'")"
}

test_a_name_that_no_record_had_is_mentioned() {
	refused 0 "had a header 'sevrity'; did you mean 'severity'?" \
		weir consume mixed --where 'sevrity <= 3'
	refused 0 "had the severity 'eror'" weir consume mixed --where "severity = 'eror'"
	weir consume mixed -f --where "vaule = 'one'" 2>said &
	eventually holds said "did you mean 'value'?"
}

test_a_level_prefix_counts_as_a_severity() {
	weir create prefixed --size 1M --preset log
	weir create plain --size 1M
	weir produce prefixed <<<'<3>failed'
	weir produce plain <<<'<3>failed'
	same '<3>failed' "$(weir consume prefixed --where "severity <= 'err'" 2>&1)"
	same '<3>failed' "$(weir work prefixed -g crew --where "severity <= 'err'" -- cat 2>&1)"
	refused 0 "had a header 'severity'" weir consume plain --where "severity <= 'err'"
}

test_a_mistake_gets_a_caret() {
	refused 2 "column 12" weir consume mixed --where 'a = 1 AND b'
	same $'weir: --where, column 12: expected an operator, such as =, <, IN, IS or CONTAINS
  a = 1 AND b
             ^' "$(<err)"
	refused 2 $'--tag, column 3: tags are parted by ||\n  A | B\n    ^' \
		weir work mixed -g g --tag 'A | B' -- true
	refused 2 $'  a = \'\\x1b[2J世\' ?\n                  ^' \
		weir consume mixed --where $'a\t= \'\e[2J世\'\n?'
	refused 2 "longer than 16384 bytes" weir consume mixed --where "$(printf %20000s '')"
	(($(wc -c <err) < 300))
}

test_usage() {
	refused 2 "only once" weir consume mixed --tag A --tag B
	refused 2 "not '0/s'" weir consume mixed --rate 0/s
	refused 2 "not '0.0M/s'" weir consume mixed --rate 0.0M/s
	weir consume mixed --rate 1.5M/s --rate '10 M/s' --rate 0.5G/s
	refused 2 "not '5/m'" weir consume mixed --rate 5/m
	refused 2 "not '1.5/s'" weir work mixed -g g --rate 1.5/s -- true
	refused 2 "not '5X'" weir consume mixed --rate 5X/s
}

test_rate() {
	lasts 750 weir consume mixed --rate 4/s
	same $'one\ntwo\nthree\nfour' "$(<out)"
	lasts 600 weir consume mixed --rate 20B/s --rate 1000/s
	lasts 750 weir work mixed -g slow --rate 4/s -- cat
	same onetwothreefour "$(<out)"
}

test_following_until_a_time_reads_the_backlog() {
	local last

	same $'one\ntwo\nthree\nfour' "$(weir consume mixed -f --until now --rate 20/s)"
	weir create long --size 4M --storage memory
	seq 20000 >/dev/weir/long
	last=$(weir consume long --from -1 --format %d)
	same 20000 "$(weir consume long -f --until "$last" --where 'value > 19999')"
}

test_following_wakes_for_what_passes() {
	weir create live --size 1M --storage memory
	weir consume live -f -c 1 --where "value = 'wanted'" >followed &
	eventually is_polling $!
	echo other >/dev/weir/live
	echo wanted >/dev/weir/live
	wait $!
	same wanted "$(<followed)"
}

run_tests
