# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Use each feature that stores something, in the attached store $store. Each release has a function
# at the end, which that release and every later one must be able to run.

readonly small=(--size 128K --max-record 2K)

fill_with_every_kind_of_record() {
	weir create kinds --size 256K --max-record 2K -p 2 --owner 4001:4002 --mode 0640 \
		--allow user:4003:r --allow group:4004:rw --retain 36500d --flush 2s --stall 1s
	weir produce kinds --json <<-'END'
		{"partition": 0, "value": "plain"}
		{"partition": 0, "value": ""}
		{"partition": 0, "value": null, "key": "tombstone"}
		{"partition": 1, "value": "keyed", "key": ""}
		{"partition": 1, "value": "timed", "event_time": "1969-07-20T20:17:40Z"}
		{"partition": 1, "value": "headed", "headers": [["a", "1"], ["a", ""], ["none", null]]}
	END
	printf 'binary \xff\x00\x1b\n%03000d\nno newline' 7 >/dev/weir/kinds
	weir syslog kinds --socket "$scratch/socket" &
	until [[ -S $scratch/socket ]]; do sleep 0.1; done
	logger --socket "$scratch/socket" --tag app relayed
	until weir consume kinds --where relayed | grep -q .; do sleep 0.1; done
	kill $! && wait $!
}

fill_with_every_kind_of_topic() {
	weir create deleted "${small[@]}" && weir delete deleted
	weir create direct "${small[@]}" --direct
	seq 5 | weir produce direct
	weir create memory "${small[@]}" --preset ipc
	weir create retired "${small[@]}" --framing writes
	printf '%0500d\n' {1..400} | weir produce retired
	weir create packed --size 512K --max-record 2K --compress
	printf '%0500d\n' {1..200} | weir produce packed
	until compgen -G "$store/*/*.pack" >/dev/null; do sleep 0.1; done
	weir create rated "${small[@]}" --rate 1/s --burst 3 --rate-by uid --drop
	seq 10 >/dev/weir/rated
	until weir consume rated --json | grep -q weir.dropped; do sleep 0.1; done
}

fill_with_groups() {
	weir create grouped "${small[@]}" --when-full reject --hold-for holders --free-finished \
		--follower followers --min-in-sync 1 --max-lag 5s
	seq 6 | weir produce grouped
	weir consume grouped -g holders --assignor range -c 4
	weir create queued "${small[@]}"
	seq 3 | weir produce queued
	# The second record stays unfinished, with one delivery counted.
	# shellcheck disable=SC2016
	weir work queued -g workers --backoff 20s -- sh -c \
		'case $WEIR_OFFSET in 1) exit 1 ;; 2) kill $PPID ;; esac' || :
	weir create named "${small[@]}"
	seq 3 | weir produce named --name counter
}

# A failed job stays, so the segments around it are rewritten.
fill_with_jobs() {
	weir create jobs "${small[@]}" --preset queue
	weir produce jobs <<<bad
	weir produce jobs --at 2099-01-01 <<<delayed
	for _ in {1..4}; do
		printf '%01900d\n' {1..20} | weir produce jobs
		# shellcheck disable=SC2016
		weir work jobs -g crew -- sh -c '[ "$(head -c 3)" != bad ] || exit 65' || :
	done
}

fill_with_keys() {
	weir create keyed "${small[@]}" --compact --tombstones 36500d
	printf '%s\n' theme:light font:serif size:9 theme:dark | weir produce keyed -K :
	weir produce keyed --delete <<<font
	weir compact keyed
	weir produce keyed -K : <<<size:12
}

fill_with_appends() {
	weir create appended "${small[@]}" --when-full reject --keep --level-prefix --at-end eof
	seq 3 | weir produce appended --atomic
	seq 4 6 | weir produce appended --producer-id 77
	weir trim appended -p 0 --before 2
	weir quota 4001 --prefix mine. --size 1M --topics 2
	setpriv --reuid 4001 --regid 4002 --clear-groups weir create mine.own "${small[@]}"
	seq 2 >"$scratch/followed.log"
	weir create collected "${small[@]}"
	weir collect file collected "$scratch/followed.log"
}

fill_through_the_gateway() {
	weir create served "${small[@]}" --open-transactions 1m
	printf '%s\n' '[Serve]' OffsetsRetention=36500d >"$scratch/serve.conf"
	weir serve --file "$scratch/serve.conf" &
	/usr/bin/python3 - <<-'END'
		from confluent_kafka import Consumer, Producer, TopicPartition
		broker = {"bootstrap.servers": "127.0.0.1"}
		group = Consumer(broker | {"group.id": "a kafka group"}).consumer_group_metadata()
		producer = Producer(broker | {"transactional.id": "teller"})
		producer.init_transactions()
		for value in "first", "aborted", "last":
		    producer.begin_transaction()
		    producer.produce("served", value)
		    producer.flush()
		    producer.send_offsets_to_transaction([TopicPartition("served", 0, 1)], group)
		    producer.abort_transaction() if value == "aborted" else producer.commit_transaction()
	END
	kill $! && wait $!
}

use_release_1() {
	fill_with_every_kind_of_record
	fill_with_every_kind_of_topic
	fill_with_groups
}

use_release_2() {
	use_release_1
	fill_with_jobs
	fill_with_keys
	fill_with_appends
	fill_through_the_gateway
}
