// SPDX-License-Identifier: GPL-2.0
/* Followers, the in-sync set, the high watermark, and acks=replicated by every way in. */
#include "common/kernel.h"

#include "common/transactions.h"

#define HOUR_MS 3600000
#define FOLLOWERS(count) .follower_count = (count), .followers = followers
#define REPLICATED .acks = WEIR_ACKS_REPLICATED

TOPIC_FIXTURE(follower)

static const struct weir_hold followers[] = { { "a", 0 }, { "b", 0 } };

static struct weir_consumer *follow(const struct topic *topic, int index)
{
	return CONSUMER(topic, .group = followers[index].group, .max_records = 1,
			.flags = WEIR_CONSUMER_MANUAL_COMMIT);
}

static void confirm(struct weir_consumer *follower, uint64_t offset)
{
	CHECK_EQ(offset, next_record(follower).offset);
	CHECK_EQ(0, weir_consumer_commit(follower));
}

static uint64_t watermark(const struct topic *topic)
{
	return partition_status(topic, 0).high_watermark;
}

enum way {
	WRITE,
	STAGED,
	DIRECT,
	TRANSACTION,
	WAYS
};

static int put(const struct topic *topic, enum way way, int timeout_ms)
{
	struct weir_producer *producer;
	int fd;

	if (way == WRITE) {
		fd = MUST(weir_stream_open(topic->name, &WEIR_INIT(weir_stream_options, REPLICATED,
								   .timeout_ms = timeout_ms)));
		return -ERRNO(write(fd, "x\n", 2));
	}
	producer = PRODUCER(topic, REPLICATED);
	CHECK_EQ(way == DIRECT, weir_producer_is_direct(producer, 0));
	if (way != TRANSACTION)
		return weir_producer_send_sync(producer, MESSAGE(.value = ""), timeout_ms, NULL,
					       NULL);
	begin_numbers(producer, 0, 1, 8);
	return weir_transaction_commit(producer, timeout_ms);
}

static uint32_t flags_for(enum way way)
{
	return way == DIRECT ? WEIR_TOPIC_DIRECT : 0;
}

TEST_F(follower, every_way_waits_for_all_that_are_in_sync)
{
	for (int way = 0; way < WAYS; way++) {
		struct weir_consumer *a, *b;
		int *returned = shared_memory(sizeof(int));
		pid_t pid;

		topic_create(&self->topic,
			     SETTINGS(FOLLOWERS(2), .lag_ms = HOUR_MS, .flags = flags_for(way)));
		a = follow(&self->topic, 0);
		b = follow(&self->topic, 1);
		CHILD(pid) {
			CHECK_EQ(0, put(&self->topic, way, TIMEOUT_MS));
			*returned = 1;
		}
		confirm(a, 0);
		sleep_ms(A_WHILE_MS);
		CHECK(!*returned && !watermark(&self->topic));
		confirm(b, 0);
		join_child(pid);
		CHECK_EQ(1, watermark(&self->topic));
		CHECK_EQ(way == TRANSACTION ? -ENOLINK : -ETIMEDOUT,
			 put(&self->topic, way, A_WHILE_MS));
		WAIT_UNTIL(topic_end(&self->topic, 0) == 2);
	}
}

TEST_F(follower, no_way_succeeds_with_too_few)
{
	for (int way = 0; way < WAYS; way++) {
		/* A direct record is in the log before the kernel can object. */
		int refusal = way == DIRECT ? -ENOLINK : -EHOSTDOWN;

		topic_create(&self->topic, SETTINGS(.flags = flags_for(way)));
		CHECK_EQ(refusal, put(&self->topic, way, TIMEOUT_MS));
		CHECK_EQ(way == DIRECT, topic_end(&self->topic, 0));

		topic_create(&self->topic,
			     SETTINGS(FOLLOWERS(1), .lag_ms = 200, .flags = flags_for(way)));
		CHECK_EQ(-ENOLINK, put(&self->topic, way, TIMEOUT_MS));
		CHECK_EQ(1, topic_end(&self->topic, 0));
		CHECK_EQ(refusal, put(&self->topic, way, TIMEOUT_MS));
	}
}

static void expect_event(uint32_t type, const char *group)
{
	const struct weir_event *event;

	do {
		CHECK_EQ(0, weir_admin_next_event(admin(), TIMEOUT_MS, &event));
	} while (event->type != type || strcmp(event->group, group) != 0);
}

TEST_F(follower, one_that_lags_leaves_and_rejoins_once_it_has_caught_up)
{
	struct weir_consumer *b;

	topic_create(&self->topic, SETTINGS(FOLLOWERS(2), .lag_ms = HOUR_MS));
	MUST(weir_admin_subscribe(admin()));
	CHECK_EQ(2, partition_status(&self->topic, 0).in_sync);
	add_numbers(&self->topic, 0, 1);
	confirm(follow(&self->topic, 0), 0);
	CHECK_EQ(0, watermark(&self->topic));

	topic_alter(&self->topic, SETTINGS(.lag_ms = 50));
	expect_event(WEIR_EVENT_OUT_OF_SYNC, "b");
	CHECK(group_place(&self->topic, "b", 0).follower);
	CHECK(!group_place(&self->topic, "b", 0).in_sync);
	CHECK_EQ(1, watermark(&self->topic));
	topic_alter(&self->topic, SETTINGS(.min_in_sync = 2));
	CHECK_EQ(-EHOSTDOWN, put(&self->topic, STAGED, TIMEOUT_MS));

	b = follow(&self->topic, 1);
	confirm(b, 0);
	expect_event(WEIR_EVENT_IN_SYNC, "b");
	CHECK_EQ(2, partition_status(&self->topic, 0).in_sync);
}

TEST_F(follower, a_record_that_was_overwritten_is_not_confirmed_by_passing_it)
{
	struct weir_producer *producer;
	struct weir_consumer *a, *reader;

	topic_create(&self->topic, SETTINGS(SMALL_RING, FOLLOWERS(1), .lag_ms = HOUR_MS));
	add_numbers(&self->topic, 0, 1);
	a = follow(&self->topic, 0);
	confirm(a, 0);
	reader = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_REPLICATED);
	expect_numbers(reader, 0, 1);
	producer = PRODUCER(&self->topic, REPLICATED);
	CHECK_EQ(0, send_numbered(producer, 0, 8));
	CHECK_EQ(-ETIMEDOUT, weir_producer_flush(producer, A_WHILE_MS));
	send_numbers(PRODUCER(&self->topic), 0, 1, 400, KIB);
	CHECK_EQ(0, weir_consumer_seek(a, 0, 0, WEIR_SEEK_LATEST, 0));
	CHECK_EQ(0, weir_consumer_commit(a));
	CHECK_EQ(-ENOLINK, weir_producer_flush(producer, TIMEOUT_MS));
	/* It still has that record mapped. */
	CHECK_EQ(-EPIPE, weir_consumer_poll(reader, 1, TIMEOUT_MS));
}

TEST_F(follower, a_reset_confirms_nothing)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(FOLLOWERS(1), .lag_ms = HOUR_MS));
	producer = PRODUCER(&self->topic, REPLICATED);
	CHECK_EQ(0, send_numbered(producer, 0, 8));
	WAIT_UNTIL(topic_end(&self->topic, 0));
	CHECK_EQ(0, weir_group_reset(self->topic.name, "a", OWN_USER, 0, WEIR_SEEK_LATEST, 0));
	CHECK_EQ(-ENOLINK, weir_producer_flush(producer, TIMEOUT_MS));
}

/* Commit @count records, of which the follower could not store those that @skipped has bits for. */
static void follow_but_for(const struct topic *topic, int count, unsigned int skipped)
{
	struct weir_consumer *follower = follow(topic, 0);

	for (int i = 0; i < count; i++) {
		struct weir_record record = next_record(follower);

		if (skipped & 1U << i)
			CHECK_EQ(0, weir_consumer_skip(follower, &record));
	}
	/* Have a new member of the group make the commit. */
	weir_consumer_close(follower);
	follower = follow(topic, 0);
	for (int i = 0; i < count; i++)
		next_record(follower);
	CHECK_EQ(0, weir_consumer_commit(follower));
	weir_consumer_close(follower);
}

TEST_F(follower, skipped_records_fail_their_own_producers_by_every_way)
{
	for (int way = 0; way < WAYS; way++) {
		pid_t pids[5];

		topic_create(&self->topic,
			     SETTINGS(FOLLOWERS(1), .lag_ms = HOUR_MS, .flags = flags_for(way)));
		for (uint64_t i = 0; i < ARRAY_SIZE(pids); i++) {
			CHILD(pids[i]) {
				CHECK_EQ(i % 2 ? -ENOLINK : 0, put(&self->topic, way, TIMEOUT_MS));
			}
			WAIT_UNTIL(topic_end(&self->topic, 0) == i + 1);
		}
		follow_but_for(&self->topic, ARRAY_SIZE(pids), 0x0a);
		for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
			join_child(pids[i]);
	}
}

static void note_failure(const struct weir_receipt *receipt, void *failed)
{
	CHECK(!receipt->error || receipt->error == -ENOLINK);
	if (receipt->error)
		*(unsigned int *)failed |= 1U << (uintptr_t)receipt->cookie;
}

TEST_F(follower, records_of_one_batch_get_receipts_of_their_own)
{
	for (int way = STAGED; way <= DIRECT; way++) {
		struct weir_producer *producer, *other;
		unsigned int failed = 0;

		topic_create(&self->topic,
			     SETTINGS(FOLLOWERS(1), .lag_ms = HOUR_MS, .flags = flags_for(way)));
		producer = PRODUCER(&self->topic, REPLICATED, .linger_us = 60000000,
				    .on_receipt = note_failure, .context = &failed);
		other = PRODUCER(&self->topic, REPLICATED);
		CHECK_EQ(0, send_numbered(other, 0, 8));
		CHECK_EQ(-ETIMEDOUT, weir_producer_flush(other, A_WHILE_MS));
		WAIT_UNTIL(topic_end(&self->topic, 0) == 1);
		for (uintptr_t i = 1; i <= 6; i++)
			CHECK_EQ(0, weir_producer_send_message(
					    producer, MESSAGE(.value = "", .cookie = (void *)i)));
		CHECK_EQ(-ETIMEDOUT, weir_producer_flush(producer, A_WHILE_MS));
		WAIT_UNTIL(topic_end(&self->topic, 0) == 7);
		CHECK_EQ(0, send_numbered(other, 1, 8));

		follow_but_for(&self->topic, 8, 0x34);
		CHECK_EQ(-ENOLINK, weir_producer_flush(producer, TIMEOUT_MS));
		CHECK_EQ(0x34, failed);
		CHECK_EQ(0, weir_producer_flush(other, TIMEOUT_MS));
	}
}

TEST_F(follower, a_seek_forward_confirms_nothing)
{
	struct weir_producer *producer;
	struct weir_consumer *a;

	topic_create(&self->topic, SETTINGS(FOLLOWERS(1), .lag_ms = HOUR_MS));
	producer = PRODUCER(&self->topic, REPLICATED);
	CHECK_EQ(0, send_numbered(producer, 0, 8));
	CHECK_EQ(0, send_numbered(producer, 1, 8));
	WAIT_UNTIL(topic_end(&self->topic, 0) == 2);
	a = CONSUMER(&self->topic, .group = "a", .max_records = 1);
	next_record(a);
	CHECK_EQ(0, weir_consumer_seek(a, 0, 0, WEIR_SEEK_LATEST, 0));
	CHECK_EQ(-EAGAIN, weir_consumer_poll(a, 1, 0));
	CHECK_EQ(-ENOLINK, weir_producer_flush(producer, TIMEOUT_MS));
}

TEST_F(follower, a_skip_is_checked)
{
	struct weir_consumer *a;
	struct weir_record record;

	topic_create(&self->topic, SETTINGS(FOLLOWERS(1), .lag_ms = HOUR_MS));
	add_numbers(&self->topic, 0, 1);
	a = follow(&self->topic, 0);
	record = next_record(a);
	CHECK_EQ(-EINVAL, weir_consumer_skip(CONSUMER(&self->topic), &record));
	record.offset = 1;
	CHECK_EQ(-ERANGE, weir_consumer_skip(a, &record));
	record.offset = UINT64_MAX;
	CHECK_EQ(-ERANGE, weir_consumer_skip(a, &record));
	record.generation++;
	CHECK_EQ(-ESTALE, weir_consumer_skip(a, &record));
}

TEST_F(follower, a_consumer_can_stay_below_the_watermark)
{
	struct weir_consumer *a, *readers[3];
	struct weir_record record;

	topic_create(&self->topic, SETTINGS(FOLLOWERS(1), .lag_ms = HOUR_MS));
	add_numbers(&self->topic, 0, 5);
	a = follow(&self->topic, 0);
	readers[0] = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_REPLICATED);
	readers[1] = MEMBER(&self->topic, .flags = WEIR_CONSUMER_REPLICATED | WEIR_CONSUMER_COPY |
						   WEIR_CONSUMER_MERGE);
	readers[2] = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_REPLICATED, .group = "queue",
			      .sharing = WEIR_SHARE_QUEUE, .max_records = 9, .lease_ms = LONG_MS);
	for (uint64_t offset = 0; offset < 4; offset++) {
		for (int i = 0; i < 3; i++) {
			int fd = weir_consumer_fd(readers[i]);

			CHECK_EQ(-EAGAIN, weir_consumer_poll(readers[i], 1, 0));
			CHECK_EQ(0, poll_events(fd, POLLIN, 0));
		}
		confirm(a, offset);
		for (int i = 0; i < 3; i++) {
			CHECK(poll_events(weir_consumer_fd(readers[i]), POLLIN, TIMEOUT_MS));
			record = next_record(readers[i]);
			CHECK_EQ(offset, number_in(&record));
		}
	}
	weir_consumer_close(a);
	for (int i = 0; i < 3; i++)
		weir_consumer_close(readers[i]);

	module_reload();
	a = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_REPLICATED | WEIR_CONSUMER_TO_END);
	expect_numbers(a, 0, 4);
	CHECK_EQ(-ENODATA, weir_consumer_poll(a, 1, TIMEOUT_MS));
	CHECK_EQ(0, partition_status(&self->topic, 0).in_sync);
}

TEST_F(follower, followers_and_holds_are_two_lists_and_a_deletion_ends_the_wait)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(DECLARED, .lag_ms = HOUR_MS));
	topic_alter(&self->topic, SETTINGS(FOLLOWERS(2)));
	module_reload();
	topic_alter(&self->topic, SETTINGS(FOLLOWERS(1), .partitions = 2));
	CHECK_EQ(1, topic_status(&self->topic).settings->hold_count);
	CHECK_EQ(1, topic_status(&self->topic).settings->follower_count);
	CHECK_EQ(1, partition_status(&self->topic, 1).in_sync);
	CHECK_EQ(-EINVAL, weir_admin_alter(admin(), self->topic.name, SETTINGS(.min_in_sync = 17)));

	producer = PRODUCER(&self->topic, REPLICATED);
	CHECK_EQ(0, send_numbered(producer, 0, 8));
	CHECK_EQ(-ETIMEDOUT, weir_producer_flush(producer, A_WHILE_MS));
	WAIT_UNTIL(topic_status(&self->topic).records);
	topic_delete(&self->topic);
	CHECK_EQ(-ENOLINK, weir_producer_close(producer));
}

TEST_HARNESS_MAIN
