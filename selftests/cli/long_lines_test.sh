#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Lines too long for a record: where they are cut, and how readers join them.
# shellcheck disable=SC2016
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

export LC_ALL=C
printf -v a 'a%.0s' {1..1500}
printf -v b 'b%.0s' {1..1500}

# read_node TOPIC: print what read() gives before it fails with EAGAIN.
read_node() {
	dd if="/dev/weir/$1" iflag=nonblock bs=64K status=none 2>/dev/null || :
}

# write_to DESCRIPTOR TEXT
write_to() {
	printf %s "$2" >&"$1"
}

# interleave TOPIC: two processes, each with a line between the other's pieces.
interleave() {
	weir create "$1" --size 1M --max-record 1K
	{
		printf %s "$a"
		(echo "$b" && echo short)
		echo END
		echo last
	} >"/dev/weir/$1"
}

test_a_long_line_comes_back_whole() {
	local line

	printf -v line '{"text": "%19988s"}' ''
	weir create long --size 1M --max-record 8K
	weir run long -- sh -c 'echo "$0"; echo next' "$line"
	same "$line"$'\nnext' "$(weir consume long)"
	same "$line"$'\nnext' "$(read_node long)"
	same '0 20000|3 4|' "$(weir consume long --format '%o %S|')"
	same "$line" "$(weir consume long -c 1)"
	has "$(weir consume long --format log)" ": $line"$'\n'
	same "$line"$'\nnext' "$(weir dump /var/lib/weir long 2>/dev/null)"
}

test_no_character_is_cut() {
	local text bytes

	printf -v text 'é世😀%.0s' {1..700}
	weir create text --size 1M --max-record 1K
	echo "$text" >line
	# With large writes the line is cut inside one write(), and with small ones inside bytes
	# that earlier writes left.
	for bytes in 64K 1; do
		/run/vm/busybox dd if=line of=/dev/weir/text bs=$bytes 2>/dev/null
	done
	weir consume text --json >pieces
	has "$(<pieces)" '"continued":true'
	[[ $(<pieces) != *base64* ]]
	same "$text"$'\n'"$text" "$(weir consume text)"
}

test_other_records_between_the_pieces() {
	local lines="$b"$'\nshort\n'"${a}END"$'\nlast'

	interleave woven
	same "$lines" "$(weir consume woven)"
	weir create copy --size 1M --max-record 1K
	weir consume woven --json | weir produce copy --json
	same "$lines" "$(read_node copy)"
	# read() keeps nothing back, but never joins two senders' text.
	same "${a:0:1024}"$'\n'"$b"$'\nshort\n'"${a:1024}END"$'\nlast' "$(read_node woven)"

	weir create streams --size 1M --max-record 1K
	weir run streams -- sh -c 'printf $0; echo $1 >&2; echo' "$a" "$b"
	same "$b"$'\n'"$a" "$(weir consume streams)"
}

test_a_copy_keeps_the_pieces_in_one_partition() {
	weir create fewer -p 2 --size 1M
	weir produce fewer --json <<'END'
{"value": "a", "partition": 5, "continued": true}
{"value": "b", "partition": 5}
END
	same ab "$(weir consume fewer)"
}

test_a_filter_sees_the_whole_line() {
	interleave sifted
	same "${a}END" "$(weir consume sifted --where "value STARTSWITH 'a' AND value ENDSWITH 'D'")"
	same $'short\nlast' "$(weir consume sifted -g small --where 'size < 1000 AND attested')"
	same '' "$(weir consume sifted -g small --where 'size < 1000 AND attested')"
}

test_a_group_gets_each_line_once_and_whole() {
	interleave shared
	same "$b"$'\nshort\n'"${a}END" "$(weir consume shared -g g -c 1)"
	same last "$(weir consume shared -g g)"

	# A follower that is killed has not committed the piece that it held.
	exec 3>/dev/weir/shared
	printf %s "$a" >&3
	(echo between >&3)
	weir consume shared -g g -f >followed &
	eventually holds followed between
	eventually is_polling $!
	kill -KILL $!
	wait $! || :
	echo >&3
	same "between"$'\n'"$a" "$(weir consume shared -g g)"
}

test_a_piece_with_no_end_is_still_printed() {
	weir create open --size 1M --max-record 1K
	exec 3>/dev/weir/open
	printf %s "$a" >&3
	has "$(weir consume open --format log)" "${a:0:1024} [continued]"
}

test_nothing_is_joined_across_a_drop() {
	weir create limited --size 1M --max-record 1K --rate 1/s --burst 1
	exec 3>/dev/weir/limited
	printf '%60000s\n' '' | tr ' ' a >line
	/run/vm/busybox sh -c 'read -r a <line; echo $a; weir alter limited --rate 1000/s; echo next' >&3
	weir consume limited --where 'weir.dropped IS NULL' >got 2>/dev/null
	[[ $(<got) == a*$'a\nnext' ]]
	(($(stat -c %s got) < 60000))
	[[ $(read_node limited) != *anext* ]]
}

test_a_queue_takes_no_piece_for_a_job() {
	weir create jobs --preset queue --size 4M --max-record 1K
	exec 3>/dev/weir/jobs
	echo one >&3
	refused 1 "too long" write_to 3 "$a"$'\n'
	echo two >&3
	write_to 3 "${a:0:1000}"
	refused 1 "too long" write_to 3 "${a:0:1000}"
	refused 1 "too long" write_to 3 $'its end\n'
	echo three >&3
	write_to 3 "${a:0:1000}"
	refused 1 "too long" write_to 3 "${a:0:1000}"
	exec 3>&-
	same $'one\ntwo\nthree' "$(weir consume jobs)"
}

test_a_queue_takes_no_piece_from_json() {
	weir create objects --preset queue --size 1M
	refused 1 "line 1 is a piece" weir produce objects --json <<<'{"value": "a", "continued": true}'
	same '' "$(weir consume objects)"
}

test_a_worker_runs_no_piece() {
	interleave mixed
	refused 1 "is a piece of a line" weir work mixed -g crew -- cat
	same shortlast "$(<out)"
	# The worker gets a line's last piece, and never gets the piece before it.
	weir jobs mixed --retry 0:4
	refused 1 "offset 4: it is a piece" weir work mixed -g crew -- cat
	same '' "$(<out)"
}

test_a_copy_joins_nothing_to_a_line_with_no_end() {
	weir create cut --size 1M --max-record 1K
	weir create cut.copy --size 1M --max-record 1K
	exec 3>/dev/weir/cut
	printf %s "$a" >&3
	{ weir consume cut --json && echo '{"value": "next"}'; } | weir produce cut.copy --json
	same "${a:0:1024}"$'\nnext' "$(weir consume cut.copy)"
}

run_tests </dev/null
