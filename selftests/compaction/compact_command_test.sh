#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Compacted topics from the command line.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

test_1_the_guides_example_and_every_report() {
	weir create settings --compact --tombstones 2h --size 1M
	printf 'theme=light\nfont=mono\ntheme=dark\n' | weir produce settings -K =
	same dark "$(weir get settings theme)"
	printf '\r\nfont\r\n' | weir produce settings --delete
	refused 1 "no value for the key 'font'" weir get settings font
	weir compact settings
	same $'2 theme\n3 font' "$(weir consume settings --format '%o %k\n')"
	has "$(weir get settings theme --json)" '"offset":2' '"value":"dark"' '"attested":true'
	has "$(weir describe settings)" 'kept for 2h' 'When full:   reject' 'had 1 key '
	has "$(weir metrics)" 'partition_keys{topic="settings",partition="0"} 1'
}

test_2_mistakes_are_named() {
	weir create plain --size 1M
	refused 1 'has no key' weir produce settings <<<value
	refused 1 'not a compacted topic' weir get plain key
	refused 1 'does not see its records' weir create fast --compact --direct
	refused 1 '--discard allows that' weir alter settings --no-compact
	refused 1 'not a compacted topic' weir produce plain --delete <<<key
	refused 1 'needs a key' weir run settings -- touch ran
	refused 1 'needs a key' weir syslog settings --socket "$PWD/log"
	[[ ! -e ran ]]
	printf '[topic settings]\nSize=1M\n' >plain.conf
	refused 1 'turning compaction on or off' weir apply -n plain.conf
	for preset in log ipc queue; do
		weir create "$preset" --preset "$preset" --compact --size 1M
	done
}

test_3_a_full_topic_says_what_to_do() {
	printf '[topic full]\nCompact=yes\nTombstones=1h\nSize=64K\n' >full.conf
	weir apply full.conf >/dev/null
	seq -f '%g=0123456789012345678901234567890123456789' 2000 >pairs
	refused 1 'full of live keys' weir produce full -K = pairs
	has "$(weir doctor)" "'weir produce full --delete'"
	printf '{"key":"new","value":"%01000d"}\n{"key":"1"}\n' 0 >mixed
	refused 1 'up to line 2; in all, 1 of' weir produce full --json mixed
}

test_4_dump_and_salvage_step_over_placeholders() {
	weir create state --compact --size 1M
	printf '%s\n' a=1 b=old c=1 b=new | weir produce state -K =
	weir compact state
	weir stop
	same $'1\n1\nnew' "$(weir dump /var/lib/weir state)"
	weir salvage /var/lib/weir saved >/dev/null
	same '' "$(find saved -name 'keys-*')"
	weir start "$PWD/saved"
	same $'1\nnew' "$(weir consume state --from 1 2>&1)"
	same new "$(weir get state b)"
	weir stop
	weir start /var/lib/weir
}

test_5_a_key_is_the_same_key_from_any_input() {
	weir create copy --compact -p 3 --tombstones 0 --size 3M
	printf '{"partition":0,"key":"%s","value":"1"}\n' a b c d | weir produce copy --json
	printf '\xef\xbb\xbfe=1\n' | weir produce copy -K =
	same 1 "$(weir get copy e)"
	printf '\xef\xbb\xbfa\nb\nc\nd\ne\n' | weir produce copy --delete
	weir compact copy
	same 0 "$(weir consume copy --json | grep -c '"value":"1"' || true)"
}

has_one_record() {
	[[ $(weir consume "$1" --format '%o\n' | wc -l) == 1 ]]
}

test_6_a_replaced_value_stays_for_compact_after_and_goes_by_compact_within() {
	weir create lagged --compact --compact-after 1h --size 1G
	printf '%s\n' a=1 a=2 | weir produce lagged -K =
	refused 1 '--compact-after spares' weir compact lagged
	same $'1\n2' "$(weir consume lagged)"
	weir alter lagged --compact-after 1ms --compact-within 100ms
	has "$(weir describe lagged)" 'after 1ms' 'within 100ms'
	eventually has_one_record lagged
	echo a=3 | weir produce lagged -K =
	eventually has_one_record lagged
	same 3 "$(weir consume lagged)"
}

run_tests </dev/null
