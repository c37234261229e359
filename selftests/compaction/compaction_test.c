// SPDX-License-Identifier: GPL-2.0
/* A compacted topic keeps each key's latest value, and weir_get() finds it. */
#include "common/kernel.h"

#include <poll.h>

#include "common/cgroup.h"
#include "common/disk.h"
#include "common/members.h"
#include "numbered_keys.h"

#define TOMBSTONES(ms) .set = WEIR_SET_TOMBSTONES, .tombstone_ms = (ms)
#define BUDGET (256 * KIB)

STORAGE_FIXTURE(compaction);
TOPIC_FIXTURE(compaction_on_disk)

struct tally {
	uint64_t values;
	uint64_t tombstones;
	uint64_t versions; /* their sum */
};

/* Read to the end, which must report no loss. */
static struct tally read_rest(struct weir_consumer *consumer)
{
	struct tally tally = {};
	int count;

	while ((count = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) != -ENODATA) {
		for (int i = 0; i < MUST(count); i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			key_in(record);
			tally.tombstones += !record->value;
			tally.values += !!record->value;
			tally.versions += record->value ? version_in(record) : 0;
		}
	}
	MUST(weir_consumer_close(consumer));
	return tally;
}

static struct tally read_all(const struct topic *topic)
{
	return read_rest(CONSUMER(topic, .flags = WEIR_CONSUMER_TO_END));
}

/* Keys 0 to 599 at offsets 0 to 599, of which two in three are then replaced. */
static void replace_most(const struct topic *topic)
{
	MUST(put_keys(topic, 0, 600, 1, 1, 8));
	MUST(put_keys(topic, 1, 600, 3, 2, 8));
	MUST(put_keys(topic, 2, 600, 3, 2, 8));
	compact(topic);
}

TEST_F(compaction, only_latest_values_stay_and_keep_their_offsets)
{
	struct weir_consumer *consumer;

	CREATE(variant->storage, SMALL_RING);
	replace_most(&self->topic);
	EXPECT_EQ(600, topic_status(&self->topic).records);
	EXPECT_EQ(600, partition_status(&self->topic, 0).keys);
	EXPECT_EQ(200 + 2 * 400, read_all(&self->topic).versions);
	EXPECT_EQ(600, read_rest(CONSUMER(&self->topic,
					  .flags = WEIR_CONSUMER_TO_END | WEIR_CONSUMER_COPY))
			       .values);

	/* A reader that names a removed offset goes on from the next, and is told of no loss. */
	consumer = CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET, .from = 1, .max_records = 1);
	for (uint32_t key = 3; key < 600; key += 3) {
		struct weir_record record = next_record(consumer);

		ASSERT_EQ(key, record.offset);
		ASSERT_EQ(key, key_in(&record));
		ASSERT_TRUE(weir_record_sender(weir_consumer_record(consumer, 0))->attested);
	}
	EXPECT_EQ(600, next_record(consumer).offset);
}

TEST_F(compaction, scattered_survivors_never_take_more_than_before)
{
	CREATE(variant->storage, .budget = 16 * MIB);
	MUST(put_keys(&self->topic, 0, 8192, 1, 1, 8));
	MUST(put_keys(&self->topic, 0, 8192, 2, 2, 8));
	compact(&self->topic);
	/* Records take 24 bytes, and each that went leaves 8, where a batch header has over 80. */
	EXPECT_LE(topic_status(&self->topic).bytes, 8192 * 24 + 4096 * 8 + 8 * KIB);
}

TEST_F(compaction, read_gives_no_line_for_a_removed_record)
{
	int node;
	char text[16 * KIB];
	ssize_t total = 0, got;

	CREATE(variant->storage, SMALL_RING);
	replace_most(&self->topic);
	node = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	while ((got = read(node, text, sizeof(text))) > 0)
		total += got;
	EXPECT_EQ(EAGAIN, errno);
	EXPECT_EQ(600 * (8 + 1), total);
}

TEST_F(compaction, a_reader_of_format_1_gets_plain_batches_and_no_loss)
{
	uint64_t buffer[4 * KIB], offset = 0, records = 0;
	uint32_t cursor;
	int handle;

	CREATE(variant->storage, SMALL_RING);
	MUST(put_keys(&self->topic, 0, 600, 1, 1, 8));
	MUST(put_keys(&self->topic, 0, 300, 1, 2, 8));
	MUST(put_keys(&self->topic, 300, 600, 2, 2, 8));
	compact(&self->topic);
	handle = raw_consumer_of_format(&self->topic, 0);
	cursor = raw_attach(handle, 0);
	while (offset < 600) {
		struct weir_fetch fetch = { .cursor = cursor,
					    .offset = offset,
					    .flags = WEIR_FETCH_COPY,
					    .buffer = (uintptr_t)buffer,
					    .buffer_size = sizeof(buffer) };
		struct weir_record_view record;
		struct weir_batch_parts parts;
		struct weir_batch_view batch;

		MUST(ioctl(handle, WEIR_IOC_FETCH, &fetch));
		ASSERT_EQ(0, fetch.gap.count);
		ASSERT_TRUE(weir_batch_parse(buffer, sizeof(buffer), &batch));
		ASSERT_EQ(fetch.extent.batch_offset, batch.offset);
		ASSERT_EQ(batch.crc, weir_batch_crc(buffer, batch.length, fetch.extent.segment_id,
						    fetch.extent.position));
		ASSERT_TRUE(weir_batch_open(buffer, &batch, &parts));
		for (offset = batch.offset; weir_record_next(&parts.records, &record); offset++) {
			ASSERT_EQ(WEIR_RECORD_KEY, record.flags);
			records += offset < 600;
		}
	}
	EXPECT_EQ(150, records);
}

TEST_F(compaction, a_queue_finishes_what_was_removed)
{
	struct weir_consumer *worker;
	int jobs = 0, count;

	CREATE(variant->storage, SMALL_RING);
	replace_most(&self->topic);
	worker = WORKER(&self->topic, .max_records = 50, .lease_ms = LONG_MS,
			.flags = WEIR_CONSUMER_TO_END);
	while ((count = weir_consumer_poll(worker, 1, TIMEOUT_MS)) != -ENODATA)
		for (int i = 0; i < MUST(count); i++, jobs++)
			MUST(weir_consumer_ack(worker, weir_consumer_record(worker, i)));
	EXPECT_EQ(600, jobs);
	EXPECT_EQ(0, group_place(&self->topic, GROUP, 0).lag);
	EXPECT_EQ(0, group_place(&self->topic, GROUP, 0).lost);
}

TEST_F(compaction, ten_budgets_pass_with_no_request_and_no_key_is_lost)
{
	const uint32_t kinds[] = { variant->storage, variant->storage ?: WEIR_TOPIC_COMPRESS };

	for (int kind = 0; kind < 1 + (kinds[0] != kinds[1]); kind++) {
		CREATE(kinds[kind], SMALL_RING);
		MUST(put_keys(&self->topic, 1000, 1001, 1, 7, 8));
		for (int version = 1; version <= 25; version++)
			MUST(put_keys(&self->topic, 0, 100, 1, version, VALUE_MAX));
		EXPECT_LE(topic_status(&self->topic).bytes, BUDGET);
		EXPECT_EQ(7, get(&self->topic, 1000));
		EXPECT_EQ(25, get(&self->topic, 99));
		EXPECT_EQ(0, partition_status(&self->topic, 0).start);
	}
}

TEST_F(compaction, an_emptied_segment_of_the_least_size_is_left_alone)
{
	CREATE(variant->storage, .budget = 64 * KIB, .max_record = 2 * KIB);
	MUST(put_keys(&self->topic, 0, 9, 1, 1, VALUE_MAX));
	for (int version = 2; version <= 8; version++)
		MUST(put_keys(&self->topic, 3, 6, 1, version, VALUE_MAX));
	WAIT_UNTIL(topic_status(&self->topic).records < 30);
	compact(&self->topic);
	EXPECT_EQ(9, topic_status(&self->topic).records);
}

/* Each request seals the open segment, which in memory keeps all of its space. */
TEST_F(compaction, requests_do_not_fill_it_with_unused_space)
{
	CREATE(variant->storage, SMALL_RING);
	for (uint32_t first = 0; first < 120; first += 6) {
		MUST(put_keys(&self->topic, first, first + 6, 1, 1, VALUE_MAX));
		compact(&self->topic);
	}
	EXPECT_EQ(120, topic_status(&self->topic).records);
}

TEST_F(compaction_on_disk, a_round_keeps_a_compressed_topic_within_its_budget)
{
	CREATE(WEIR_TOPIC_COMPRESS, .budget = MIB, .max_record = 2 * KIB);
	MUST(put_keys(&self->topic, 0, 2000, 1, 1, VALUE_MAX));
	MUST(put_keys(&self->topic, 0, 2000, 40, 2, 8));
	compact(&self->topic);
	EXPECT_LE(topic_status(&self->topic).bytes, MIB);
	EXPECT_EQ(2000 + 50, read_all(&self->topic).versions);
}

TEST_F(compaction_on_disk, no_record_goes_before_a_follower_has_its_replacement)
{
	const struct weir_hold followers[] = { { GROUP, 0 } };
	struct weir_consumer *follower;

	CREATE(0, SMALL_RING, .follower_count = 1, .followers = followers, .lag_ms = LONG_MS);
	follower = MEMBER(&self->topic, .max_records = 1);
	WAIT_UNTIL(partition_status(&self->topic, 0).in_sync == 1);
	MUST(put_keys(&self->topic, 0, 1, 1, 1, 8));
	MUST(put_keys(&self->topic, 0, 1, 1, 2, 8));
	EXPECT_EQ(0, next_record(follower).offset);
	MUST(weir_consumer_commit(follower));
	EXPECT_EQ(-ETIMEDOUT, weir_compact(self->topic.name, 200));
	EXPECT_EQ(2, topic_status(&self->topic).records);
	EXPECT_EQ(1, next_record(follower).offset);
	MUST(weir_consumer_commit(follower));
	WAIT_UNTIL(topic_status(&self->topic).records == 1);
}

TEST_F(compaction, it_runs_before_the_budget_is_reached)
{
	CREATE(variant->storage, .budget = 2 * MIB, .max_record = 2 * KIB);
	MUST(put_keys(&self->topic, 0, 100, 1, 1, VALUE_MAX));
	for (int version = 2; version <= 8; version++)
		MUST(put_keys(&self->topic, 0, 100, 1, version, VALUE_MAX));
	WAIT_UNTIL(topic_status(&self->topic).records <= 400);
}

TEST_F(compaction, a_record_with_no_key_is_refused_by_every_way_in)
{
	struct weir_message messages[] = { *MESSAGE(.key = "k", .key_length = 1),
					   *MESSAGE(.value = "v", .value_length = 1) };
	struct weir_producer *producer, *earlier;
	struct weir_staged *staged;
	struct raw_ring ring;

	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	earlier = PRODUCER(&self->topic);
	MUST(weir_transaction_begin(earlier));
	MUST(weir_producer_send(earlier, "v", 1));
	topic_alter(&self->topic, SETTINGS(.flags = WEIR_TOPIC_COMPACT));
	EXPECT_EQ(-ENOKEY, weir_transaction_commit(earlier, TIMEOUT_MS));

	EXPECT_EQ(ENOKEY, ERRNO(write(topic_open(&self->topic, O_WRONLY), "line\n", 5)));
	EXPECT_EQ(ENOKEY, ERRNO(write(topic_open(&self->topic, O_WRONLY), "part", 4)));
	producer = PRODUCER(&self->topic);
	EXPECT_EQ(-ENOKEY, weir_producer_send(producer, "v", 1));
	EXPECT_EQ(-ENOKEY,
		  weir_producer_append(producer,
				       &WEIR_INIT(weir_append, .messages = messages, .count = 2),
				       TIMEOUT_MS, NULL));
	ring = raw_ring_open(&self->topic);
	staged = raw_stage(&ring, "v");
	EXPECT_EQ(0, raw_drain(&ring));
	EXPECT_EQ(-ENOKEY, staged->result);
	EXPECT_EQ(0, topic_end(&self->topic, 0));
}

TEST_F(compaction, no_producer_can_send_a_placeholder)
{
	struct weir_staged *staged;
	struct raw_ring ring;

	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	ring = raw_ring_open(&self->topic);
	staged = raw_stage(&ring, "");
	((struct weir_record_header *)(staged + 1))->info = htole32(WEIR_PLACEHOLDER_INFO);
	EXPECT_EQ(0, raw_drain(&ring));
	EXPECT_EQ(-EBADMSG, staged->result);
}

TEST_F(compaction, a_tombstone_stays_for_its_time_and_then_goes)
{
	CREATE(variant->storage, SMALL_RING);
	MUST(put_keys(&self->topic, 0, 10, 1, 1, 8));
	MUST(put_keys(&self->topic, 0, 10, 2, 0, 0));
	EXPECT_EQ(NONE, get(&self->topic, 4));
	compact(&self->topic);
	EXPECT_EQ(5, read_all(&self->topic).tombstones);
	EXPECT_EQ(5, read_all(&self->topic).values);

	/* With no request, and no further record. */
	topic_alter(&self->topic, SETTINGS(TOMBSTONES(1)));
	WAIT_UNTIL(topic_status(&self->topic).records == 5);
	EXPECT_EQ(0, read_all(&self->topic).tombstones);
	EXPECT_EQ(NONE, get(&self->topic, 4));
	EXPECT_EQ(1, get(&self->topic, 5));
	EXPECT_EQ(15, topic_end(&self->topic, 0));
}

TEST_F(compaction_on_disk, a_reader_that_saw_the_value_sees_its_tombstone)
{
	struct weir_consumer *consumer;

	CREATE(0, SMALL_RING, TOMBSTONES(1000));
	MUST(put_keys(&self->topic, 0, 1, 1, 1, 8));
	consumer = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_COPY);
	EXPECT_EQ(0, next_record(consumer).offset);
	MUST(put_keys(&self->topic, 0, 1, 1, 0, 0));
	/* The value goes only once the tombstone is due, and the tombstone is then spared. */
	WAIT_UNTIL(topic_status(&self->topic).records < 2);
	compact(&self->topic);
	EXPECT_EQ(1, topic_status(&self->topic).records);
	/* But not for ever. */
	WAIT_UNTIL(topic_status(&self->topic).records == 0);
}

struct results {
	int stored;
	int refused;
};

static void count_result(const struct weir_receipt *receipt, void *context)
{
	struct results *results = context;

	CHECK(!receipt->error || receipt->error == -ENOBUFS);
	results->stored += !receipt->error;
	results->refused += !!receipt->error;
}

/* Returns how many keys it took. */
static uint32_t fill(const struct topic *topic)
{
	CHECK_EQ(-ENOBUFS, put_keys(topic, 0, BUDGET / VALUE_MAX, 1, 1, VALUE_MAX));
	return topic_end(topic, 0);
}

TEST_F(compaction, a_full_topic_refuses_values_and_takes_tombstones)
{
	struct weir_producer *producer;
	struct results results = {};
	uint32_t keys;

	CREATE(variant->storage, SMALL_RING, .when_full = WEIR_FULL_BLOCK);
	keys = fill(&self->topic);
	EXPECT_GT(keys * VALUE_MAX, BUDGET / 2);
	EXPECT_LE(topic_status(&self->topic).bytes, BUDGET);
	EXPECT_EQ(ENOBUFS, partition_status(&self->topic, 0).compaction_error);
	EXPECT_EQ(keys, read_all(&self->topic).values);

	/* Among values that are refused, and in a transaction. These keys free nothing. */
	producer = PRODUCER(&self->topic, .on_receipt = count_result, .context = &results);
	for (uint32_t key = 5000; key < 5010; key++)
		MUST(put(producer, key, 1, key % 2 ? 8 : 0));
	EXPECT_EQ(-ENOBUFS, weir_producer_flush(producer, TIMEOUT_MS));
	EXPECT_EQ(5, results.stored);
	EXPECT_EQ(5, results.refused);
	producer = PRODUCER(&self->topic);
	MUST(weir_transaction_begin(producer));
	MUST(put(producer, 6000, 1, 8));
	EXPECT_EQ(-ENOBUFS, weir_transaction_commit(producer, TIMEOUT_MS));
	MUST(weir_transaction_abort(producer));
	MUST(weir_transaction_begin(producer));
	MUST(put(producer, 6000, 0, 0));
	MUST(weir_transaction_commit(producer, TIMEOUT_MS));
	EXPECT_EQ(6, read_all(&self->topic).tombstones);

	MUST(put_keys(&self->topic, 0, keys, 2, 0, 0));
	compact(&self->topic);
	WAIT_UNTIL(!partition_status(&self->topic, 0).compaction_error);
	EXPECT_EQ(0, put_keys(&self->topic, keys, keys + keys / 4, 1, 2, VALUE_MAX));
	EXPECT_EQ(1, get(&self->topic, 1));
	EXPECT_EQ(0, partition_status(&self->topic, 0).compaction_error);
}

TEST_F(compaction, an_index_as_large_as_its_records_leaves_room_for_tombstones)
{
	for (uint32_t budget = 64 * KIB; budget <= MIB; budget *= 4) {
		CREATE(variant->storage, .budget = budget, .max_record = 2 * KIB);
		EXPECT_EQ(-ENOBUFS, put_keys(&self->topic, 0, budget / 16, 1, 1, 8));
		EXPECT_EQ(0, put_keys(&self->topic, 0, 100, 1, 0, 0));
		MUST(weir_admin_delete(admin(), self->topic.name));
	}
}

TEST_F(compaction, tombstones_cannot_take_it_far_over_its_budget)
{
	CREATE(variant->storage, SMALL_RING);
	EXPECT_EQ(-ENOBUFS, put_keys(&self->topic, 0, 30000, 1, 0, 0));
	EXPECT_LE(topic_status(&self->topic).bytes, BUDGET * 3 / 2);
}

TEST_F(compaction, lent_bytes_do_not_change)
{
	struct weir_consumer *consumer;
	const struct weir_record *record;

	CREATE(variant->storage, SMALL_RING);
	MUST(put_keys(&self->topic, 0, 10, 1, 1, VALUE_MAX));
	consumer = CONSUMER(&self->topic);
	MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	record = weir_consumer_record(consumer, 0);
	for (int version = 2; version < 50; version++)
		MUST(put_keys(&self->topic, 0, 10, 1, version, VALUE_MAX));
	compact(&self->topic);
	EXPECT_EQ(10, topic_status(&self->topic).records);
	EXPECT_EQ(1, version_in(record));
	EXPECT_EQ(0, key_in(record));
}

TEST_F(compaction, a_declared_group_gets_every_record_of_a_topic_that_blocks)
{
	struct weir_consumer *member;
	uint64_t seen = 0, rounds;
	pid_t producer;

	CREATE(variant->storage, SMALL_RING, DECLARED, .when_full = WEIR_FULL_BLOCK);
	MUST(put_keys(&self->topic, 0, 10, 1, 1, 8));
	MUST(put_keys(&self->topic, 0, 10, 1, 2, 8));
	EXPECT_EQ(-EBUSY, weir_compact(self->topic.name, TIMEOUT_MS));
	CHILD(producer)
		for (int version = 3; version < 43; version++)
			MUST(put_keys(&self->topic, 0, 10, 1, version, VALUE_MAX));
	WAIT_UNTIL(partition_status(&self->topic, 0).error == EAGAIN);
	/* Each round writes the whole key index, so none may run until the group has moved. */
	rounds = partition_status(&self->topic, 0).compactions;
	EXPECT_EQ(0, poll(NULL, 0, 400));
	EXPECT_EQ(rounds, partition_status(&self->topic, 0).compactions);
	member = MEMBER(&self->topic);
	while (seen < 420)
		for (int i = 0, count = MUST(weir_consumer_poll(member, 1, TIMEOUT_MS)); i < count;
		     i++)
			ASSERT_EQ(seen++, weir_consumer_record(member, i)->offset);
	join_child(producer);
	MUST(weir_consumer_close(member));
	compact(&self->topic);
	EXPECT_EQ(10, topic_status(&self->topic).records);
}

TEST_F(compaction, more_keys_than_its_table_holds)
{
	/* The table gets a 32nd of the budget, which is about 4,000 keys. */
	CREATE(variant->storage, .budget = 4 * MIB, .max_record = 2 * KIB);
	MUST(put_keys(&self->topic, 0, 20000, 1, 1, 8));
	MUST(put_keys(&self->topic, 0, 20000, 2, 2, 8));
	compact(&self->topic);
	EXPECT_EQ(20000, partition_status(&self->topic, 0).keys);
	EXPECT_EQ(30000, read_all(&self->topic).versions);
	for (uint32_t key = 0; key < 20100; key += 201)
		ASSERT_EQ(2 - key % 2, get(&self->topic, key));
	EXPECT_EQ(NONE, get(&self->topic, 20000));
}

TEST_F(compaction, get_gives_a_whole_record_from_any_partition)
{
	static char large[64 * KIB] = "large";
	const struct weir_header header = { "trace", 5, "abc", 3 };
	struct weir_producer *producer;
	struct weir_record *record;
	struct weir_header found;
	size_t place = 0;

	CREATE(variant->storage, .partitions = 3);
	producer = PRODUCER(&self->topic);
	for (uint32_t partition = 0; partition < 3; partition++)
		MUST(weir_producer_send_sync(producer,
					     MESSAGE(.key = "", .value = large,
						     .value_length = sizeof(large) - partition,
						     .headers = &header, .header_count = 1,
						     .flags = WEIR_TO_PARTITION,
						     .partition = partition),
					     TIMEOUT_MS, NULL, NULL));
	ASSERT_EQ(1, weir_get(self->topic.name, WEIR_ALL_PARTITIONS, "", 0, &record));
	EXPECT_EQ(2, record->partition);
	EXPECT_EQ(sizeof(large) - 2, record->value_length);
	EXPECT_STREQ("large", record->value);
	EXPECT_EQ(1, weir_record_header(record, &place, &found));
	EXPECT_EQ(0, memcmp(found.value, "abc", 3));
	EXPECT_EQ(getpid(), weir_record_sender(record)->pid);
	EXPECT_TRUE(weir_record_sender(record)->attested);
	weir_record_free(record);
	ASSERT_EQ(1, weir_get(self->topic.name, 1, "", 0, &record));
	EXPECT_EQ(1, record->partition);
	weir_record_free(record);
	EXPECT_EQ(-ENXIO, weir_get(self->topic.name, 3, "", 0, &record));
	EXPECT_EQ(-EBADF, weir_get_fd(topic_open(&self->topic, O_WRONLY), 0, "", 0, &record));
	REFUSED(EBADF, topic_open(&self->topic, O_RDONLY), WEIR_IOC_COMPACT, weir_compact, 0);
}

TEST_F(compaction, get_never_goes_back_while_segments_are_rewritten)
{
	int64_t last = 1;
	pid_t producer;

	CREATE(variant->storage, SMALL_RING);
	MUST(put_keys(&self->topic, 0, 20, 1, 1, VALUE_MAX));
	CHILD(producer)
		for (int version = 2; version <= 60; version++)
			MUST(put_keys(&self->topic, 0, 20, 1, version, VALUE_MAX));
	while (last < 60) {
		int64_t version = get(&self->topic, 7);

		ASSERT_GE(version, last);
		last = version;
	}
	join_child(producer);
}

TEST_F(compaction, a_trim_takes_keys_and_is_reported_by_its_offsets)
{
	struct weir_consumer *consumer;

	CREATE(variant->storage, SMALL_RING);
	replace_most(&self->topic);
	consumer = CONSUMER(&self->topic);
	MUST(weir_admin_trim(admin(), self->topic.name, 0, WEIR_SEEK_OFFSET, 100));
	EXPECT_EQ(NONE, get(&self->topic, 99));
	EXPECT_EQ(1, get(&self->topic, 102));
	expect_gap(consumer, -EPIPE, 0, 100);
	MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	EXPECT_EQ(102, weir_consumer_record(consumer, 0)->offset);
	compact(&self->topic);
	EXPECT_EQ(600 - 34, partition_status(&self->topic, 0).keys);
}

TEST_F(compaction, changes_that_cost_keys_need_discard)
{
	struct weir_settings *on = SETTINGS(.flags = WEIR_TOPIC_COMPACT);
	struct weir_settings *smaller = SETTINGS(.budget = 64 * KIB);
	const char *name = self->topic.name;

	topic_create(&self->topic, SETTINGS(.flags = variant->storage, SMALL_RING));
	write_text(topic_open(&self->topic, O_WRONLY), "no key\n");
	MUST(put_keys(&self->topic, 0, 100, 1, 1, VALUE_MAX));
	EXPECT_EQ(-EOPNOTSUPP, get(&self->topic, 1));
	EXPECT_EQ(-EOPNOTSUPP, weir_compact(name, TIMEOUT_MS));
	EXPECT_EQ(-ENOTEMPTY, weir_admin_alter(admin(), name, on));
	on->set |= WEIR_SET_DISCARD;
	topic_alter(&self->topic, on);
	EXPECT_EQ(-ENOTEMPTY, weir_admin_alter(admin(), name, SETTINGS(.partitions = 2)));
	EXPECT_EQ(-ENOTEMPTY,
		  weir_admin_alter(admin(), name, SETTINGS(.clear_flags = WEIR_TOPIC_COMPACT)));

	/* The budget cannot shrink below the keys. Records from before that have no key stay. */
	smaller->set |= WEIR_SET_DISCARD;
	EXPECT_EQ(-ERANGE, weir_admin_alter(admin(), name, smaller));
	compact(&self->topic);
	EXPECT_EQ(101, topic_status(&self->topic).records);
	MUST(put_keys(&self->topic, 0, 100, 1, 0, 0));
	compact(&self->topic);
	topic_alter(&self->topic, SETTINGS(.budget = 64 * KIB));
	EXPECT_TRUE(value_is(topic_record(&self->topic, 0), "no key"));
}

static struct path directory_of(const struct topic *topic)
{
	return topic_directory(STORE, topic_status(topic).id);
}

static void flip_byte(struct path file, size_t at)
{
	struct file_image image = image_load(file);

	image.bytes[at] ^= 1;
	image_save(file, image);
}

static void detach(void)
{
	MUST(weir_admin_detach(admin()));
}

static void attach(void)
{
	MUST(weir_admin_attach(admin(), STORE));
}

TEST_F(compaction_on_disk, the_key_file_outlasts_a_stop_and_is_made_again_if_damaged)
{
	struct path keys;

	CREATE(0, SMALL_RING);
	replace_most(&self->topic);
	keys = nth_file(directory_of(&self->topic), "keys-0", 0);
	detach();
	attach();
	WAIT_UNTIL(partition_status(&self->topic, 0).keys == 600);
	EXPECT_EQ(0, partition_status(&self->topic, 0).compactions);
	EXPECT_EQ(600, read_all(&self->topic).values);

	detach();
	for (size_t block = 1; block < 6; block++)
		flip_byte(keys, block * 4096 + 40);
	attach();
	compact(&self->topic);
	EXPECT_EQ(600, read_all(&self->topic).values);

	detach();
	for (size_t block = 1; block < 6; block++)
		flip_byte(keys, block * 4096 + 40);
	attach();
	WAIT_UNTIL(partition_status(&self->topic, 0).keys == 600);
	EXPECT_EQ(2, get(&self->topic, 1));
	EXPECT_EQ(1, get(&self->topic, 3));
}

TEST_F(compaction_on_disk, damage_is_never_taken_for_a_gap_or_hidden_by_an_older_value)
{
	struct weir_consumer *consumer;
	struct path dir;

	CREATE(0, SMALL_RING, TOMBSTONES(0));
	MUST(put_keys(&self->topic, 0, 2, 1, 1, 8));
	compact(&self->topic);
	MUST(put_keys(&self->topic, 0, 1, 1, 2, 8));
	MUST(put_keys(&self->topic, 2, 3, 1, 1, 8));
	MUST(put_keys(&self->topic, 2, 3, 1, 2, 8));
	dir = directory_of(&self->topic);
	detach();
	flip_byte(nth_file(dir, "*.log", 1), sizeof(struct weir_batch_header) + 1);
	attach();

	EXPECT_EQ(-EBADMSG, get(&self->topic, 0));
	EXPECT_EQ(-EBADMSG, weir_compact(self->topic.name, TIMEOUT_MS));
	EXPECT_EQ(EBADMSG, partition_status(&self->topic, 0).compaction_error);
	EXPECT_EQ(-EBADMSG, get(&self->topic, 0));
	EXPECT_EQ(2, get(&self->topic, 2));
	consumer = CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET, .from = 2);
	expect_gap(consumer, -EBADMSG, 2, 1);

	/* The damaged segment keeps a value of key 2, so its tombstone must stay too. */
	MUST(weir_consumer_close(consumer));
	MUST(put_keys(&self->topic, 2, 3, 1, 0, 0));
	EXPECT_EQ(-EBADMSG, weir_compact(self->topic.name, TIMEOUT_MS));
	EXPECT_EQ(NULL, topic_record(&self->topic, 5)->value);
	EXPECT_EQ(5, topic_record(&self->topic, 5)->offset);
}

TEST_F(compaction_on_disk, its_memory_is_the_creators)
{
	struct topic group;
	uint64_t before;
	pid_t creator;

	cgroup_make(&group);
	topic_name(&self->topic, 0);
	CHILD(creator) {
		cgroup_enter(&group);
		admin_forget();
		MUST(weir_admin_create(admin(), self->topic.name,
				       SETTINGS(.flags = WEIR_TOPIC_COMPACT)));
	}
	join_child(creator);
	before = cgroup_memory(&group);
	/* These take 470 KiB in the log, and a table of 1 MiB. */
	MUST(put_keys(&self->topic, 0, 20000, 1, 1, 8));
	WAIT_UNTIL(cgroup_memory(&group) >= before + MIB + 400 * KIB);
}

TEST_HARNESS_MAIN
