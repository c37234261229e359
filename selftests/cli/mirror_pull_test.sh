#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What a pull must not miss in silence, against librdkafka's mock cluster.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"
# shellcheck source=selftests/cli/kafka.sh
. "$(dirname "$0")/kafka.sh"

# to_kafka TOPIC [OPTION...]: the lines of the input.
to_kafka() {
	kcat -P -b "$brokers" -X message.max.bytes=4000000 -t "$@"
}

# big_endian BYTES NUMBER
big_endian() {
	local shift escapes=''

	for ((shift = 8 * ($1 - 1); shift >= 0; shift -= 8)); do
		printf -v escapes '%s\\x%02x' "$escapes" $(($2 >> shift & 255))
	done
	printf %b "$escapes"
}

# append_batch TOPIC ATTRIBUTES CRC: the input is its one record. No client would send these, and
# the mock stores them unchecked. It is a ProduceRequest of version 3.
append_batch() {
	local socket length

	bb cat >"$scratch/record"
	length=$((61 + $(bb stat -c %s "$scratch/record")))
	exec {socket}<>"/dev/tcp/${brokers/://}"
	{
		big_endian 4 $((36 + ${#1} + length))
		printf '\0\0\0\3\0\0\0\1\0\0\xff\xff\0\1\0\0\x75\x30\0\0\0\1'
		big_endian 2 ${#1}
		printf '%s\0\0\0\1\0\0\0\0' "$1"
		big_endian 4 $length
		big_endian 8 0 && big_endian 4 $((length - 12)) && printf '\0\0\0\0\2'
		big_endian 4 "$3" && big_endian 2 "$2"
		printf '\0%.0s' {1..34}
		big_endian 4 1
		bb cat "$scratch/record"
	} >&"$socket"
	bb head -c 4 <&"$socket" >/dev/null
	exec {socket}>&-
}

test_1_a_recreated_topic_is_refused_until_told_to_start_over() {
	mock 'topic again 1'
	weir create again --size 1M
	bb seq 10 | to_kafka again
	refused 0 'pulled 10,' mirror pull again
	mock anew 'topic again 1'
	bb seq 101 115 | to_kafka again
	refused 1 'created again' mirror pull again
	refused 1 'created again' mirror pull again
	refused 0 'pulled 15,' mirror pull again --start-over
	same "$(bb seq 10 && bb seq 101 115)" "$(weir consume again)"
}

test_2_so_is_one_that_is_recreated_under_a_running_pull() {
	mock 'topic live 1'
	weir create live --size 1M
	bb seq 10 | to_kafka live
	start_mirror pull live
	weir consume live -f -c 10 >/dev/null
	kill -STOP $!
	mock anew 'topic live 1'
	bb seq 101 115 | to_kafka live
	bb sleep 0.5
	kill -CONT $!
	eventually holds "$scratch/mirror" 'created again'
	wait $! && return 1
	same "$(bb seq 10)" "$(weir consume live)"
}

test_3_it_stops_at_a_record_that_is_too_large() {
	mock 'topic large 1'
	weir create large --size 4M --max-record 4K
	printf '1\n%5000s\n2\n%9000s\n3\n' a b | to_kafka large
	refused 1 "offset 1, of 5000 bytes, is refused by 'large'" mirror pull large
	same 1 "$(weir consume large)"
	weir alter large --max-record 8K
	refused 1 'pulled 3, skipped 0, refused 1' mirror pull large --skip-refused
	same $'1\n5000\n1\n1' "$(weir consume large --format '%S\n')"
}

test_3_it_stops_at_a_job_that_the_age_limit_would_remove() {
	local day=86400000

	mock 'topic aged 1'
	weir create aged --size 1M --retain 2d
	echo 1 | to_kafka aged -H weir.delay=$day
	echo 2 | to_kafka aged -H weir.delay=$((2 * day))
	echo 3 | to_kafka aged -H weir.at=$((EPOCHSECONDS * 1000 + 9 * day))
	echo 4 | to_kafka aged -H weir.delay=$((9 * day)) -H weir.at=$((EPOCHSECONDS * 1000))
	refused 1 "offset 1, of 20 bytes, is refused by 'aged': the topic's age limit" mirror pull aged
	same 1 "$(weir consume aged)"
	weir alter aged --retain 3d
	refused 1 'pulled 2, skipped 0, refused 1' mirror pull aged --skip-refused
	same $'1\n2\n4' "$(weir consume aged)"
	weir create aged_too --size 1M --retain 3d --mode 0602
	chmod a+rx "$scratch"
	chmod a+r "$scratch/settings"
	refused 1 'pulled 3, skipped 0, refused 1' \
		setpriv --reuid 65534 --regid 65534 --clear-groups \
		weir-mirror -F "$scratch/settings" pull aged --to aged_too --skip-refused
}

test_3_it_stops_at_a_record_that_lacks_a_key() {
	mock 'topic keyless 1'
	weir create keyless --size 4M --compact
	echo 1 | to_kafka keyless -k a
	echo 2 | to_kafka keyless
	echo 3 | to_kafka keyless -k b
	refused 1 "offset 1, of 1 bytes, is refused by 'keyless'" mirror pull keyless
	same 1 "$(weir consume keyless)"
	refused 1 'pulled 1, skipped 0, refused 1' mirror pull keyless --skip-refused
	same $'1\n3' "$(weir consume keyless)"
}

test_3_it_stops_at_a_record_with_too_many_headers() {
	mock 'topic headed 1'
	weir create headed --size 4M
	/usr/bin/python3 - "$brokers" <<-'EOF'
		import sys
		from confluent_kafka import Producer
		producer = Producer({"bootstrap.servers": sys.argv[1]})
		for value, count in ("1", 0), ("2", 100_001), ("3", 0):
		    producer.produce("headed", value, headers=[("h", None)] * count)
		sys.exit(producer.flush(60))
	EOF
	refused 1 'offset 1: cannot read its headers' mirror pull headed
	refused 1 'pulled 1, skipped 0, refused 1' mirror pull headed --skip-refused
	same $'1\n3' "$(weir consume headed)"
}

test_3_a_bad_delay_is_stored_under_another_name() {
	mock 'topic delays 1'
	weir create delays --size 1M
	echo bad | to_kafka delays -H weir.at=true -H weir.delay=
	echo good | to_kafka delays -H weir.delay=5
	mirror pull delays
	has "$(weir consume delays -c 1 --json)" '"weir_at":"true"' '"weir_delay":""'
	same good "$(weir consume delays --where 'weir.delay IS NOT NULL')"
}

test_4_what_a_power_cut_took_comes_back() {
	local directories

	mock 'topic gone 1'
	weir create gone --size 1M --max-record 4K
	weir create gone.in-memory --size 1M --storage memory
	echo 1 | weir produce gone --acks synced
	mapfile -t directories < <(cd /var/lib/weir && bb grep -l gone ./*/topic.0)
	bb tar -cf "$scratch/cut" -C /var/lib/weir "${directories[@]%/*}"
	printf '2\n3\n4\n' >/dev/weir/gone
	mirror push gone
	refused 0 'pulled 4,' mirror pull gone --to gone.in-memory

	# The topics' files go back to what a power cut could have left, but the positions stay.
	weir stop
	(cd /var/lib/weir && bb rm -r "${directories[@]%/*}" && bb tar -xf "$scratch/cut")
	weir start
	echo 5 >/dev/weir/gone
	mirror push gone
	refused 0 "'gone' had lost 3 of its own records" mirror pull gone
	same '1 5 2 3 4 ' "$(weir consume gone | bb tr '\n' ' ')"
	# The cut took the push's group too, so Kafka has the first record twice.
	refused 0 'pulled 6,' mirror pull gone --to gone.in-memory
}

test_5_checksums_are_checked() {
	mock 'topic damaged 1'
	weir create damaged --size 1M
	echo before | to_kafka damaged
	printf '\x12\0\0\0\1\6bad\0' | append_batch damaged 0 0x12345678
	echo after | to_kafka damaged
	refused 1 'failed CRC32C check' mirror pull damaged
	same before "$(weir consume damaged)"
}

# The mock keeps 5 MiB of a partition, so a marker of 3 MB can be pushed out by itself.
test_6_a_marker_that_retention_removed_is_no_loss() {
	mock 'topic marked 1'
	weir create marked --size 64M --max-record 4M
	echo first | to_kafka marked
	printf '\x9a\x9b\xee\2\0\0\0\x08\0\0\0\1\x80\x9b\xee\2%3000000s\0' '' |
		append_batch marked 0x30 0xb79b0811
	refused 0 'pulled 1,' mirror pull marked
	echo second | to_kafka marked
	printf '%3000000s' '' >"$scratch/filler"
	to_kafka marked "$scratch/filler"
	refused 0 'pulled 2, skipped 0, refused 0, lost 0' mirror pull marked
}

test_7_a_loss_is_told_once_even_if_nothing_was_pulled_before() {
	mock 'topic late 1'
	weir create late --size 1M
	refused 0 'pulled 0,' mirror pull late
	printf '%2700000s' '' >"$scratch/filler"
	to_kafka late -X batch.num.messages=1 "$scratch/filler" "$scratch/filler"
	refused 1 'offsets 0 to 1 were removed' mirror pull late
	refused 0 'lost 0' mirror pull late
}

# This test goes on from the one before, whose partition is empty at offset 2.
test_8_a_partition_that_gave_no_record_is_known_from_a_new_one() {
	mock anew 'topic late 1'
	bb seq 5 | to_kafka late
	refused 1 'created again' mirror pull late
	refused 0 'pulled 5,' mirror pull late --start-over
}

test_9_overwriting_what_it_pulled_is_counted() {
	mock 'topic much 1'
	weir create much --size 256K
	printf '%1000s\n' {1..400} | to_kafka much
	refused 0 'has already overwritten' mirror pull much
	has "$(<"$scratch/err")" " $((400 - $(weir consume much | bb wc -l))) of these 400 records"
}

return_to_usual_store() {
	weir stop
	bb rm -rf /var/lib/weir/{small,salvaged}
	weir start /var/lib/weir
}

test_a_what_a_salvage_left_out_comes_back() {
	local value logs place

	mock 'topic holed 1'
	weir stop
	trap return_to_usual_store EXIT
	weir start /var/lib/weir/small
	weir create holed --size 1M
	for value in first spoilt last; do
		echo $value | weir produce holed --acks synced
	done
	mirror push holed
	weir stop
	mapfile -t logs < <(grep -l spoilt /var/lib/weir/small/*/*.log)
	place=$(grep -abo spoilt "${logs[0]}")
	printf X | bb dd of="${logs[0]}" bs=1 seek="${place%:*}" conv=notrunc
	weir salvage /var/lib/weir/{small,salvaged} || same 1 $?
	weir start /var/lib/weir/salvaged
	refused 0 "'holed' had lost 1 of its own records" mirror pull holed
	same $'first\nlast\nspoilt' "$(weir consume holed)"
}

test_b_what_compaction_removed_does_not_come_back() {
	mock 'topic keyed 1'
	weir create keyed --size 8M --compact --when-full overwrite
	printf 'a=kept\nk=old\nk=new\n' | weir produce keyed -K =
	mirror push keyed
	weir compact keyed
	same $'0\n2' "$(weir consume keyed --format '%o\n')"
	refused 0 'pulled 0, skipped 3,' mirror pull keyed
	same new "$(weir get keyed k)"
}

run_tests </dev/null
