// SPDX-License-Identifier: GPL-2.0
/* The staging ring: when the kernel drains it, and what it makes of a bad one. */
#include <weir/staged.h>

#include "common/kernel.h"

#define LONG_LINGER .linger_us = 60000000

TOPIC_FIXTURE(staged)

TEST_F(staged, the_batch_size_starts_a_drain)
{
	struct weir_producer *producer;

	topic_create(&self->topic, NULL);
	producer = OPEN_PRODUCER(&self->topic, LONG_LINGER, .batch_bytes = 8 * KIB);
	numbered_send(producer, 0, 0, 10);
	sleep_ms(A_WHILE_MS);
	ASSERT_EQ(0, topic_end(&self->topic, 0));
	numbered_send(producer, 0, 10, 90);
	ASSERT_GT(topic_end(&self->topic, 0), 30);
	ASSERT_EQ(0, weir_producer_flush(producer, TIMEOUT_MS));
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 100));
}

TEST_F(staged, the_default_batch_size_grows_with_the_partitions)
{
	/* An entry of 1 KiB. Each partition adds half of that to the default. */
	static const char value[KIB - WEIR_STAGED_MIN];
	struct weir_producer *producer;
	uint64_t total = 0;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_MEMORY, .partitions = 200,
					    .budget = 64 * MIB, .max_record = KIB));
	producer = OPEN_PRODUCER(&self->topic, LONG_LINGER);
	for (int sent = 1; sent <= 100; sent++) {
		MUST(weir_producer_send(producer, value, sizeof(value)));
		if (sent < 99)
			continue;
		for (uint32_t partition = 0; partition < 200; partition++)
			total += topic_end(&self->topic, partition);
		ASSERT_EQ(sent == 99 ? 0 : 100, total);
	}
}

TEST_F(staged, the_linger_time_drains_an_idle_producer)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t seed = 1;

	topic_create(&self->topic, NULL);
	producer = OPEN_PRODUCER(&self->topic, .linger_us = 2000);
	consumer = OPEN_CONSUMER(&self->topic);
	/* The pauses put sends before, at and after the moment when the timer goes off. */
	for (int i = 0; i < 60; i++) {
		numbered_send(producer, 0, i, 1);
		ASSERT_EQ(0, numbered_consume(consumer, i, i + 1));
		usleep(random_below(&seed, 6000));
	}
}

TEST_F(staged, kill_9_loses_nothing)
{
	pid_t pid;

	topic_create(&self->topic, NULL);
	CHILD(pid) {
		numbered_send(OPEN_PRODUCER(&self->topic, LONG_LINGER), 0, 0, 100);
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	ASSERT_EQ(0, topic_end(&self->topic, 0));
	kill_child(pid);
	ASSERT_EQ(100, topic_end(&self->topic, 0));
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 100));
}

TEST_F(staged, kill_9_at_any_moment_loses_nothing)
{
	uint64_t *sent = shared_memory(sizeof(*sent)), seed = 2, end = 0;
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.budget = 64 * MIB));
	for (int round = 0; round < 8; round++) {
		CHILD(pid) {
			struct weir_producer *producer = OPEN_PRODUCER(&self->topic, LONG_LINGER);

			for (uint64_t i = end; i < end + 20000; i++) {
				numbered_send(producer, 0, i, 1);
				__atomic_store_n(sent, i + 1, __ATOMIC_RELEASE);
			}
			pause();
		}
		WAIT_UNTIL(__atomic_load_n(sent, __ATOMIC_ACQUIRE) > end);
		usleep(random_below(&seed, 5000));
		kill_child(pid);
		WAIT_UNTIL(topic_end(&self->topic, 0) >= *sent);
		end = topic_end(&self->topic, 0);
		ASSERT_LE(end, *sent + 1);
	}
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, end));
}

TEST_F(staged, death_is_seen_though_a_forked_child_holds_the_handle)
{
	pid_t pid, heir;

	topic_create(&self->topic, NULL);
	CHILD(pid) {
		numbered_send(OPEN_PRODUCER(&self->topic, LONG_LINGER), 0, 0, 10);
		CHILD(heir)
			pause();
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	kill_child(pid);
	ASSERT_EQ(10, topic_end(&self->topic, 0));
}

TEST_F(staged, only_the_owners_last_close_ends_a_handle)
{
	struct raw_ring ring;
	pid_t pid;

	topic_create(&self->topic, NULL);
	ring = raw_ring_open(&self->topic);
	close(MUST(dup(ring.fd)));
	CHILD(pid)
		close(ring.fd);
	join_child(pid);
	raw_stage(&ring, "drained");
	ASSERT_EQ(0, raw_drain(&ring));
	raw_stage(&ring, "closed");
	close(ring.fd);
	ASSERT_STREQ("drained\nclosed\n", topic_text(&self->topic));
}

TEST_F(staged, results_come_back_as_the_ring_wraps_and_is_replaced)
{
	struct weir_stage stage = { .size = 128 * KIB };
	struct weir_staged *entries[100];
	struct raw_ring ring;

	topic_create(&self->topic, NULL);
	ring = raw_ring_open(&self->topic);
	for (int round = 0; round < 40; round++) {
		if (round == 20) {
			ASSERT_EQ(0, ioctl(ring.fd, WEIR_IOC_STAGE, &stage));
			ring.size = stage.size;
			ring.bytes = raw_map(ring.fd, WEIR_MAP_STAGING, 2 * ring.size,
					     PROT_READ | PROT_WRITE);
		}
		for (int i = 0; i < 100; i++)
			entries[i] = raw_stage(&ring, "an entry that straddles the ring's end");
		ASSERT_EQ(0, raw_drain(&ring));
		ASSERT_EQ(ring.control->head, ring.control->done);
		for (int i = 0; i < 100; i++)
			ASSERT_EQ(round * 100 + i, entries[i]->result);
	}
	ASSERT_EQ(0, ring.control->failed);
}

TEST_F(staged, a_synced_record_is_flushed_before_it_is_done)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flush_ms = 600000));
	producer = OPEN_PRODUCER(&self->topic, .acks = WEIR_ACKS_SYNCED);
	for (int round = 0; round < 3; round++) {
		numbered_send(producer, 0, round * 200, 200);
		ASSERT_EQ(0, weir_producer_flush(producer, TIMEOUT_MS));
		ASSERT_EQ((round + 1) * 200, partition_status(&self->topic, 0).flushed);
	}
}

TEST_F(staged, a_bad_entry_fails_alone)
{
	static char large[2 * KIB + 2];
	struct weir_staged *topic, *partition, *size, *record, *last;
	struct raw_ring ring;

	topic_create(&self->topic, SETTINGS(SMALL_RING));
	ring = raw_ring_open(&self->topic);
	memset(large, 'x', sizeof(large) - 1);
	raw_stage(&ring, "first");
	topic = raw_stage(&ring, "bad topic");
	topic->topic = 1;
	partition = raw_stage(&ring, "bad partition");
	partition->partition = 1;
	size = raw_stage(&ring, large);
	record = raw_stage(&ring, "bad record");
	((struct weir_record_header *)(record + 1))->value_length = weir_to_le32(1000);
	last = raw_stage(&ring, "last");

	ASSERT_EQ(0, raw_drain(&ring));
	EXPECT_EQ(-EBADF, topic->result);
	EXPECT_EQ(-ENXIO, partition->result);
	EXPECT_EQ(-EMSGSIZE, size->result);
	EXPECT_EQ(-EBADMSG, record->result);
	EXPECT_EQ(1, last->result);
	EXPECT_EQ(4, ring.control->failed);
	EXPECT_EQ(-EBADMSG, ring.control->error);
	ASSERT_STREQ("first\nlast\n", topic_text(&self->topic));
}

TEST_F(staged, a_bare_value_must_fill_its_entry_and_fit_its_topic)
{
	const struct {
		uint32_t value_length;
		int64_t result;
	} cases[] = { { 8, -EBADMSG },	 { 9, 0 },	   { 12, 1 },
		      { 13, -EMSGSIZE }, { 17, -EBADMSG }, { UINT32_MAX, -EBADMSG } };
	struct weir_staged *entries[ARRAY_SIZE(cases)];
	struct raw_ring ring;

	topic_create(&self->topic, SETTINGS(.max_record = 12));
	ring = raw_ring_open(&self->topic);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		entries[i] = raw_stage(&ring, "sixteen bytes...");
		((struct weir_record_header *)(entries[i] + 1))->value_length =
			weir_to_le32(cases[i].value_length);
	}
	ASSERT_EQ(0, raw_drain(&ring));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		EXPECT_EQ(cases[i].result, entries[i]->result);
}

TEST_F(staged, a_drain_gives_each_partition_one_batch_in_the_order_of_the_ring)
{
	/* Some differ only in their low byte, and some only in their high one. */
	static const uint16_t partitions[] = { 257, 0, 256, 1, 255 };
	struct weir_staged *entries[500], *last;
	struct weir_consumer *consumer;
	int64_t next[258] = {}, times[258] = {};
	struct raw_ring ring;
	uint64_t seed = 5;

	topic_create(&self->topic, SETTINGS(.partitions = 258, .max_record = KIB));
	ring = raw_ring_open(&self->topic);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		char value[8];

		sprintf(value, "%zu", i);
		entries[i] = raw_stage(&ring, value);
		entries[i]->partition = partitions[random_below(&seed, ARRAY_SIZE(partitions))];
	}
	raw_stage(&ring, "bad topic")->topic = 256;
	last = raw_stage(&ring, "bad partition");
	last->partition = 258;
	ASSERT_EQ(0, raw_drain(&ring));
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		ASSERT_EQ(next[entries[i]->partition]++, entries[i]->result);
	ASSERT_EQ(2, ring.control->failed);
	ASSERT_EQ(-ENXIO, ring.control->error);

	consumer = OPEN_CONSUMER(&self->topic, .max_records = 1);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		const struct weir_record *record;
		char value[8] = "";
		size_t sent;

		MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
		record = weir_consumer_record(consumer, 0);
		memcpy(value, record->value, record->value_length);
		sent = strtoul(value, NULL, 10);
		ASSERT_EQ(entries[sent]->partition, record->partition);
		ASSERT_EQ(entries[sent]->result, record->offset);
		/* The records of a batch share its time. */
		if (!record->offset)
			times[record->partition] = record->time;
		ASSERT_EQ(times[record->partition], record->time);
	}
}

TEST_F(staged, a_bad_length_breaks_the_ring_for_good)
{
	const uint32_t lengths[] = { 0, 8, 36, 48, 128 * KIB, UINT32_MAX - 7 };

	topic_create(&self->topic, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct raw_ring ring = raw_ring_open(&self->topic);
		struct weir_staged *entry = raw_stage(&ring, "spoilt");

		entry->length = lengths[i];
		ASSERT_EQ(EPROTO, raw_drain(&ring));
		entry->length = ring.control->head;
		ASSERT_EQ(EPROTO, raw_drain(&ring));
		close(ring.fd);
	}
	ASSERT_EQ(0, topic_end(&self->topic, 0));
}

TEST_F(staged, a_bad_head_breaks_the_ring)
{
	const uint64_t heads[] = { 0, 43, 128 * KIB, UINT64_MAX - 7 };

	topic_create(&self->topic, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
		struct raw_ring ring = raw_ring_open(&self->topic);

		raw_stage(&ring, "good");
		ASSERT_EQ(0, raw_drain(&ring));
		ring.control->head = heads[i];
		ASSERT_EQ(EPROTO, raw_drain(&ring));
		close(ring.fd);
	}
	ASSERT_STREQ("good\ngood\ngood\ngood\n", topic_text(&self->topic));
}

TEST_F(staged, the_kernel_does_not_believe_its_half_of_the_control_page)
{
	struct raw_ring ring;
	uint64_t seed = 3;

	topic_create(&self->topic, NULL);
	ring = raw_ring_open(&self->topic);
	for (int i = 0; i < 3; i++) {
		random_fill(&seed, ring.control, offsetof(struct weir_control, head));
		raw_stage(&ring, "once");
		ASSERT_EQ(0, raw_drain(&ring));
	}
	ASSERT_STREQ("once\nonce\nonce\n", topic_text(&self->topic));
}

/* Drain rings whose entries change while the kernel reads them. */
static void drain_while_scribbling(const struct topic *topic, uint64_t *seed)
{
	struct weir_drain start = {};
	struct raw_ring ring = raw_ring_open(topic);
	int error;

	for (int i = 0; i < 500; i++)
		raw_stage(&ring, "a value of some length");
	ioctl(ring.fd, WEIR_IOC_DRAIN, &start);
	for (int i = 0; i < 300; i++) {
		/* Each entry has 56 bytes. Sparing the first word keeps the ring in use. */
		size_t at = random_below(seed, 500) * 56 + 4 + random_below(seed, 52);

		__atomic_store_n(&ring.bytes[at], random_next(seed), __ATOMIC_RELAXED);
	}
	CHECK_EQ(0, raw_drain(&ring));
	random_fill(seed, ring.bytes, ring.size);
	ring.control->head += 8 * random_below(seed, ring.size / 8);
	error = raw_drain(&ring);
	CHECK(!error || error == EPROTO);
	close(ring.fd);
}

TEST_F(staged, whatever_a_ring_holds_the_log_stays_valid)
{
	struct weir_consumer *consumer;
	uint64_t seed = 4, seen = 0;
	int count;

	topic_create(&self->topic, NULL);
	for (int round = 0; round < 20; round++)
		drain_while_scribbling(&self->topic, &seed);
	consumer = OPEN_CONSUMER(&self->topic, .flags = WEIR_CONSUMER_TO_END);
	while ((count = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) > 0)
		seen += count;
	ASSERT_EQ(-ENODATA, count);
	ASSERT_EQ(topic_end(&self->topic, 0), seen);
	ASSERT_GE(seen, 20 * 200);
}

TEST_HARNESS_MAIN
