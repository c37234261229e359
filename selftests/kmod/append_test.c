// SPDX-License-Identifier: GPL-2.0
/* Atomic appends while the module runs. storage/append_recovery_test.c has what a load does. */
#include "common/kernel.h"

#include "common/members.h"
#include "storage/appends.h"

#define BLOCKING SMALL_RING, .when_full = WEIR_FULL_BLOCK, DECLARED
#define REJECTING SMALL_RING, .when_full = WEIR_FULL_REJECT, DECLARED

TOPIC_FIXTURE(append)

static struct weir_producer *create(struct topic *topic, const struct weir_settings *settings)
{
	topic_create(topic, settings);
	return PRODUCER(topic);
}

TEST_F(append, more_records_than_a_batch_holds_are_contiguous_and_attested)
{
	static const uint32_t kinds[] = { 0, WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT };

	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
		struct weir_producer *producer = create(&self->topic, SETTINGS(.flags = kinds[i]));
		struct weir_append_result result = STORES(0, producer, .count = 70000);
		const struct weir_record *last = topic_record(&self->topic, 69999);

		CHECK_EQ(result.time, last->time);
		CHECK_EQ(!kinds[i], weir_record_sender(last)->attested);
		CHECK_EQ(getpid(), weir_record_sender(last)->pid);
		expect_sequences(&self->topic, 70000);
	}
}

TEST_F(append, no_reader_sees_a_part_and_no_writer_comes_between)
{
	const int rounds = 10, count = 3000;
	struct weir_producer *producer = create(&self->topic, NULL);
	struct weir_consumer *consumer = CONSUMER(&self->topic);
	uint64_t due = 0, seen = 0;
	pid_t rival;

	CHILD(rival) {
		for (int i = 0; i < rounds; i++)
			CHECK_EQ(0, APPENDED(PRODUCER(&self->topic), .count = count).error);
	}
	for (int i = 0; i < rounds; i++)
		CHECK_EQ(0, START(producer, .count = count));
	while (seen < 2ULL * rounds * count) {
		int nr = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

		if (!(seen % 7))
			CHECK_EQ(0, partition_status(&self->topic, 0).end % count);
		for (int i = 0; i < nr; i++, seen++, due = (due + 1) % count)
			CHECK_EQ(due, *(const uint64_t *)weir_consumer_record(consumer, i)->value);
	}
	join_child(rival);
}

TEST_F(append, it_follows_earlier_sends_and_syncs_only_when_asked)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.flush_ms = 3600000));
	producer = PRODUCER(&self->topic, .linger_us = 60000000);
	CHECK_EQ(0, send_numbered(producer, 0, 8));
	STORES(1, producer, .id = ID, .count = 5000);
	CHECK_EQ(0, partition_status(&self->topic, 0).flushes);
	CHECK_EQ(0, topic_files(topic_status(&self->topic).id, "../journal-*"));
	STORES(5001, producer, .acks = WEIR_ACKS_SYNCED);
	CHECK_EQ(5002, partition_status(&self->topic, 0).flushed);
}

TEST_F(append, records_that_are_laid_out_already_are_checked_and_stored)
{
	struct weir_producer *producer = create(&self->topic, NULL);
	struct {
		struct weir_record_header header;
		uint64_t value;
	} raw[] = { { { weir_to_le32(8), 0 }, 0 }, { { weir_to_le32(8), 0 }, 1 } };
	struct weir_append append = WEIR_INIT(weir_append, .records = raw, .length = sizeof(raw),
					      .count = 2);
	struct weir_seek seek = { .flags = WEIR_SEEK_QUERY | WEIR_SEEK_NO_WAIT };
	int node = MUST(weir_stream_open(self->topic.name, NULL));

	CHECK_EQ(0, weir_producer_append(producer, &append, -1, NULL));
	raw[1].header.info = weir_to_le32(WEIR_RECORD_NO_VALUE | WEIR_RECORD_REMOVED);
	CHECK_EQ(-EBADMSG, weir_producer_append(producer, &append, -1, NULL));
	append.length = (size_t)WEIR_APPEND_MAX + 8;
	CHECK_EQ(-EFBIG, weir_producer_append(producer, &append, -1, NULL));
	append.messages = MESSAGE(.value = "");
	CHECK_EQ(-EINVAL, weir_producer_append(producer, &append, -1, NULL));
	expect_sequences(&self->topic, 2);
	CHECK_EQ(0, ioctl(node, WEIR_IOC_SEEK, &seek));
	CHECK_EQ(2, seek.end);
	close(node);
}

TEST_F(append, one_bad_record_or_argument_stores_nothing)
{
	static char large[4 * KIB];
	struct weir_producer *producer = create(&self->topic,
						SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_MEMORY));
	struct {
		struct weir_record_header first, second;
		char value[4 * KIB];
	} raw = { .second.value_length = weir_to_le32(sizeof(raw.value)) };
	struct weir_message messages[] = {
		*MESSAGE(.value = ""), *MESSAGE(.value = large, .value_length = sizeof(large))
	};
	int fd = weir_producer_fd(producer);
	uintptr_t at = (uintptr_t)&raw;

	CHECK_EQ(-EMSGSIZE,
		 weir_producer_append(producer,
				      &WEIR_INIT(weir_append, .messages = messages, .count = 2), -1,
				      NULL));
	CHECK_EQ(-EINVAL, weir_producer_append(producer, &WEIR_INIT(weir_append), -1, NULL));
	FAILS(EFBIG, producer, .count = 200, .length = KIB);
	FAILS(ENXIO, producer, .partition = 1);
	FAILS(EOPNOTSUPP, producer, .acks = WEIR_ACKS_SYNCED);
	FAILS(EINVAL, producer, .id = ID, .epoch = WEIR_PRODUCER_EPOCH_MAX + 1);
	FAILS(EINVAL, producer, .id = ID, .sequence = WEIR_SEQUENCE_MAX + 1);
	FAILS(EINVAL, producer, .epoch = 1);
	REFUSED(EMSGSIZE, fd, WEIR_IOC_APPEND, weir_append_args, .records = at,
		.length = sizeof(raw), .count = 2, .producer_id = ID);
	REFUSED(EBADMSG, fd, WEIR_IOC_APPEND, weir_append_args, .records = at, .length = 12,
		.count = 1);
	REFUSED(EBADMSG, fd, WEIR_IOC_APPEND, weir_append_args, .records = at, .length = 8,
		.count = 2);
	REFUSED(EFAULT, fd, WEIR_IOC_APPEND, weir_append_args, .length = 8, .count = 1);
	CHECK_EQ(0, weir_transaction_begin(producer));
	FAILS(EBUSY, producer, .count = 1);
	CHECK_EQ(0, weir_transaction_abort(producer));

	CHECK_EQ(0, weir_producer_append_results(producer, &(struct weir_append_result){}, 1, -1));
	CHECK_EQ(0, topic_end(&self->topic, 0));
	CHECK_EQ(0, partition_status(&self->topic, 0).producer_ids);
}

TEST_F(append, a_direct_topic_refuses_a_producer_id_and_says_why)
{
	struct weir_producer *producer = create(&self->topic, SETTINGS(.flags = IPC_FLAGS));

	FAILS(EMEDIUMTYPE, producer, .id = ID);
	CHECK(strstr(weir_strerror(-EMEDIUMTYPE), "direct"));
}

TEST_F(append, the_last_five_are_answered_again)
{
	struct weir_producer *producer = create(&self->topic, SETTINGS(.partitions = 2));
	struct weir_append_result first[6];

	for (int i = 0; i < 6; i++)
		first[i] = STORES(3 * i, producer, .id = ID, .sequence = 3 * i, .count = 3);
	for (int i = 1; i < 6; i++)
		REPEATS(first[i], producer, .id = ID, .sequence = 3 * i, .count = 3);
	FAILS(EALREADY, producer, .id = ID, .count = 3);
	FAILS(EALREADY, producer, .id = ID, .sequence = 15, .count = 2);
	FAILS(EILSEQ, producer, .id = ID, .sequence = 15, .count = 4);
	FAILS(EILSEQ, producer, .id = ID, .sequence = 19);
	FAILS(EILSEQ, producer, .id = ID, .sequence = WEIR_SEQUENCE_MAX - 1);
	STORES(0, producer, .id = ID, .partition = 1, .count = 3);
	expect_sequences(&self->topic, 18);
	CHECK_EQ(1, partition_status(&self->topic, 0).producer_ids);
	CHECK_EQ(5, partition_status(&self->topic, 0).duplicates);
}

TEST_F(append, a_later_epoch_starts_at_zero_and_fences_the_earlier)
{
	struct weir_producer *producer = create(&self->topic, NULL);

	STORES(0, producer, .id = ID, .epoch = 1);
	FAILS(EILSEQ, producer, .id = ID, .epoch = 2, .sequence = 1);
	STORES(1, producer, .id = ID, .epoch = 1, .sequence = 1);
	STORES(2, producer, .id = ID, .epoch = 2);
	FAILS(EKEYREVOKED, producer, .id = ID, .epoch = 1, .sequence = 2);
	FAILS(EKEYREVOKED, producer, .id = ID, .epoch = 1, .sequence = 1);
}

TEST_F(append, an_unknown_id_starts_at_zero_unless_told_and_sequences_wrap)
{
	const uint32_t start = WEIR_SEQUENCE_MAX - 1;
	struct weir_producer *producer = create(&self->topic, NULL);
	struct weir_append_result first;
	uint64_t id, other;

	CHECK_EQ(0, weir_producer_id_new(&id) | weir_producer_id_new(&other));
	CHECK(id != other && id && id <= INT64_MAX);
	FAILS(EIDRM, producer, .id = id, .sequence = start);
	first = STORES(0, producer, .id = id, .sequence = start, .count = 5,
		       .flags = WEIR_APPEND_ANY_START);
	FAILS(EILSEQ, producer, .id = id, .sequence = 9, .flags = WEIR_APPEND_ANY_START);
	STORES(5, producer, .id = id, .sequence = 3);
	REPEATS(first, producer, .id = id, .sequence = start, .count = 5);
	FAILS(EALREADY, producer, .id = id, .sequence = WEIR_SEQUENCE_MAX);
}

TEST_F(append, many_in_flight_come_back_through_the_descriptor)
{
	enum {
		IDS = 20,
		ROUNDS = 5,
		ALL = 2 * IDS * ROUNDS
	};
	struct weir_producer *producer = create(&self->topic, NULL);
	struct weir_append_result results[ALL];
	uint64_t offsets[IDS * ROUNDS] = {};
	int fd = weir_producer_fd(producer), duplicates = 0;

	CHECK(!(poll_events(fd, POLLIN, 0) & POLLIN));
	for (int i = 0; i < ALL; i++)
		CHECK_EQ(0, START(producer, .id = 1 + i / 2 % IDS, .sequence = i / 2 / IDS,
				  .acks = 1 + i % 3 / 2, .cookie = i / 2));
	for (int nr = 0; nr < ALL;) {
		CHECK(poll_events(fd, POLLIN, TIMEOUT_MS) & POLLIN);
		nr += MUST(weir_producer_append_results(producer, results + nr, ALL - nr, 0));
	}
	for (int i = 0; i < ALL; i++) {
		CHECK_EQ(0, results[i].error);
		CHECK_EQ(results[i].cookie, results[i].offset);
		offsets[results[i].cookie]++;
		duplicates += results[i].flags == WEIR_APPENDED_DUPLICATE;
	}
	for (int i = 0; i < IDS * ROUNDS; i++)
		CHECK_EQ(2, offsets[i]);
	CHECK_EQ(ALL / 2, duplicates);
	CHECK(!(poll_events(fd, POLLIN, 0) & POLLIN));
}

TEST_F(append, a_repeat_of_one_that_waits_for_room_is_stored_once)
{
	struct weir_producer *producer = create(&self->topic, SETTINGS(BLOCKING));
	struct weir_append_result result;

	STORES(0, producer, .id = ID, .count = 100, .length = KIB);
	STORES(100, producer, .id = ID, .sequence = 100, .count = 100, .length = KIB);
	for (int i = 0; i < 2; i++)
		CHECK_EQ(0,
			 START(producer, .id = ID, .sequence = 200, .count = 100, .length = KIB));
	WAIT_UNTIL(partition_status(&self->topic, 0).error);
	CHECK_EQ(-EAGAIN, weir_producer_append_results(producer, &result, 1, 0));
	/* A repeat of what is stored needs no room, and does not wait behind them. */
	CHECK_EQ(0, APPENDED(producer, .id = ID, .count = 100, .length = KIB).offset);

	CHECK_EQ(0, weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_LATEST, 0));
	result = expect_stored(200, next_result(producer));
	expect_repeat(result, next_result(producer));
	CHECK_EQ(300, topic_end(&self->topic, 0));
}

TEST_F(append, none_overtakes_one_that_failed)
{
	struct weir_producer *producer = create(&self->topic, SETTINGS(REJECTING));

	STORES(0, producer, .id = ID, .count = 100, .length = KIB);
	STORES(100, producer, .id = ID, .sequence = 100, .count = 100, .length = KIB);
	FAILS(ENOBUFS, producer, .id = ID, .sequence = 200, .count = 100, .length = KIB);
	FAILS(ENOBUFS, producer, .id = ID + 1, .count = 100, .length = KIB);
	CHECK_EQ(0, weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_LATEST, 0));
	FAILS(EILSEQ, producer, .id = ID, .sequence = 300);
	FAILS(EIDRM, producer, .id = ID + 1, .sequence = 100);
	STORES(200, producer, .id = ID, .sequence = 200, .count = 100, .length = KIB);
}

TEST_F(append, a_repeat_waits_for_its_acks)
{
	static const struct weir_hold followers[] = { { "a", 0 } };
	struct weir_producer *producer =
		create(&self->topic, SETTINGS(.follower_count = 1, .followers = followers,
					      .lag_ms = 3600000, .flush_ms = 3600000));
	struct weir_consumer *follower = CONSUMER(&self->topic, .group = "a",
						  .flags = WEIR_CONSUMER_MANUAL_COMMIT);
	struct weir_append_result first, result;

	WAIT_UNTIL(partition_status(&self->topic, 0).in_sync);
	first = STORES(0, producer, .id = ID);
	CHECK_EQ(0, partition_status(&self->topic, 0).flushed);
	REPEATS(first, producer, .id = ID, .acks = WEIR_ACKS_SYNCED);
	CHECK_EQ(1, partition_status(&self->topic, 0).flushed);

	CHECK_EQ(0, START(producer, .id = ID, .acks = WEIR_ACKS_REPLICATED));
	CHECK_EQ(-ETIMEDOUT, weir_producer_append_results(producer, &result, 1, A_WHILE_MS));
	next_record(follower);
	CHECK_EQ(0, weir_consumer_commit(follower));
	expect_repeat(first, next_result(producer));
}

TEST_F(append, the_rate_refuses_it_whole_and_never_a_repeat)
{
	struct weir_producer *producer = create(&self->topic,
						SETTINGS(.rate = 1, .flags = WEIR_TOPIC_DROP));
	struct weir_append_result first = STORES(0, producer, .id = ID, .count = 1000);

	FAILS(ENOSR, producer, .id = ID, .sequence = 1000, .count = 2);
	REPEATS(first, producer, .id = ID, .count = 1000);
	CHECK_EQ(0, partition_status(&self->topic, 0).dropped);
}

TEST_F(append, one_that_has_started_outlives_its_process)
{
	pid_t pid;

	topic_create(&self->topic, NULL);
	CHILD(pid) {
		CHECK_EQ(0, START(PRODUCER(&self->topic), .id = ID, .count = 5000,
				  .acks = WEIR_ACKS_SYNCED));
	}
	join_child(pid);
	CHECK_EQ(WEIR_APPENDED_DUPLICATE,
		 APPENDED(PRODUCER(&self->topic), .id = ID, .count = 5000).flags);
	expect_sequences(&self->topic, 5000);
}

TEST_F(append, a_deletion_answers_all_that_wait)
{
	struct weir_producer *producer = create(&self->topic, SETTINGS(BLOCKING));
	int started = 0, error;
	struct weir_append_result results[256];

	STORES(0, producer, .count = 100, .length = KIB);
	STORES(100, producer, .count = 100, .length = KIB);
	CHECK_EQ(0, START(producer, .id = ID, .count = 100, .length = KIB));
	while (!(error = START(producer, .count = 1)))
		started++;
	CHECK_EQ(-EAGAIN, error);
	CHECK_EQ(WEIR_APPENDS_OWED_MAX - 1, started);
	topic_delete(&self->topic);
	/* A pass of the appender that meets the deletion may still store some. */
	for (int nr = 0; nr < WEIR_APPENDS_OWED_MAX;) {
		int taken = MUST(weir_producer_append_results(producer, results, 256, TIMEOUT_MS));

		CHECK(taken);
		for (int i = 0; i < taken; i++, nr++)
			CHECK_EQ(results[i].offset == WEIR_NO_OFFSET ? -ENODEV : 0,
				 results[i].error);
	}
}

TEST_F(append, ids_belong_to_a_user_and_count_until_they_expire)
{
	struct weir_producer *producer = create(&self->topic, SETTINGS(.mode = 0666));
	unsigned long limit = module_set("user_producer_ids", 2), expiry;
	const uid_t user = FRESH_USER;

	STORES(0, producer, .id = ID, .epoch = 5);
	AS_USER(user) {
		producer = PRODUCER(&self->topic);
		STORES(1, producer, .id = ID);
		STORES(2, producer, .id = ID + 1);
		FAILS(EUSERS, producer, .id = ID + 2);
		STORES(3, producer, .id = ID, .sequence = 1);
	}
	CHECK_EQ(3, partition_status(&self->topic, 0).producer_ids);

	expiry = module_set("producer_id_expiry", 0);
	CHECK_EQ(24 * 60 * 60, expiry);
	STORES(4, producer, .count = 1);
	WAIT_UNTIL(!partition_status(&self->topic, 0).producer_ids);
	module_set("producer_id_expiry", expiry);
	AS_USER(user) {
		STORES(5, PRODUCER(&self->topic), .id = ID + 2);
	}
	module_set("user_producer_ids", limit);
}

TEST_HARNESS_MAIN
