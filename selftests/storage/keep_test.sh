#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A topic with --keep gives up records only to its age limit and to trims.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

seq -f '%0100g' 1000 >lines
seq -f '%0100g' 3000 >too_many

create() {
	weir create "$1" --keep --when-full reject --size 256K --max-record 4K "${@:2}"
}

is_empty() {
	[[ $(weir describe "$1" --json) == *'"records":0,'* ]]
}

test_what_every_group_has_read_stays() {
	create kept --mode 0666
	weir produce kept lines
	weir consume kept -g ours >/dev/null
	same 1000 "$(as_nobody weir consume kept -g theirs | wc -l)"
	weir alter kept --hold-for ours
	weir stop
	weir start
	refused 1 'full' weir produce kept too_many
	same "$(<lines)" "$(weir consume kept | sed -n 1,1000p)"
	has "$(weir describe kept)" keep
	weir trim kept --before end >/dev/null
	weir produce kept lines
}

test_the_age_limit_makes_room() {
	create aging
	refused 1 'full' weir produce aging too_many
	weir alter aging --retain 50ms --discard
	eventually is_empty aging
	weir produce aging lines
}

test_it_ends_only_with_discard() {
	refused 1 'must be block or reject' weir create wrong --keep
	refused 1 'cannot free finished' create wrong --free-finished
	printf '[Topic filed]\nKeep=yes\nWhenFull=reject\n' >kept.conf
	weir apply kept.conf >/dev/null
	has "$(weir describe filed --json)" '"keep":true'
	weir produce filed lines
	refused 1 '--discard allows that' weir alter filed --no-keep
	printf '[Topic filed]\nWhenFull=reject\n' >kept.conf
	refused 1 'turning keep off' weir apply -n kept.conf
	weir alter filed --no-keep --discard
}

run_tests </dev/null
