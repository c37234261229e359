// SPDX-License-Identifier: GPL-2.0
/* Open transactions: what each kind of reader is given, and how a transaction ends. */
#include "common/kernel.h"

#include "open.h"
#include "storage/offline.h"

FIXTURE(live)
{
	struct topic topic;
	struct weir_producer *producer;
};

FIXTURE_SETUP(live)
{
	topic_create(&self->topic, SETTINGS(TAKES_OPEN, .partitions = 2, .mode = 0666));
	self->producer = PRODUCER(&self->topic);
}

FIXTURE_TEARDOWN(live)
{
	/* They would outlive the test, as they do any process. */
	for (uint64_t id = ID; id <= OTHER_ID; id++)
		weir_open_transaction_abort(self->producer, id, 0);
	topics_delete_all();
}

/* A plain record, two of ID's, a plain one, and one of OTHER_ID's. Both stay open. */
static void interleave(struct weir_producer *producer)
{
	begin(producer, ID);
	begin(producer, OTHER_ID);
	STORES(0, producer, .count = 1);
	STORES(1, producer, IN_OPEN(.id = ID, .count = 2));
	STORES(3, producer, .count = 1);
	STORES(4, producer, IN_OPEN(.id = OTHER_ID));
}

static int send_key(struct weir_producer *producer, uint64_t id, const char *key, const char *value)
{
	const struct weir_message *message = MESSAGE(.key = key, .key_length = strlen(key),
						     .value = value,
						     .value_length = value ? strlen(value) : 0);
	const struct weir_append append = WEIR_INIT(weir_append, .messages = message, .count = 1,
						    .producer_id = id,
						    .flags = id ? WEIR_APPEND_IN_TRANSACTION : 0);

	return weir_producer_append(producer, &append, TIMEOUT_MS, NULL);
}

TEST_F(live, readers_wait_for_it_and_pass_what_is_aborted)
{
	struct weir_consumer *readers[] = {
		CONSUMER(&self->topic),
		CONSUMER(&self->topic, .flags = WEIR_CONSUMER_COPY),
		MEMBER(&self->topic),
		CONSUMER(&self->topic, .group = "jobs", .sharing = WEIR_SHARE_QUEUE,
			 .max_records = 9, .lease_ms = LONG_MS),
	};

	/* These are at the tail word by the time that the transactions begin. */
	STORES(0, self->producer, .partition = 1);
	for (int i = 0; i < 4; i++)
		GIVES("0", readers[i]);
	interleave(self->producer);
	for (int i = 0; i < 4; i++)
		GIVES("0", readers[i]);
	CHECK_EQ(0, commit(self->producer, OTHER_ID));
	for (int i = 0; i < 4; i++)
		GIVES("", readers[i]);
	abort_open(self->producer, ID);
	for (int i = 0; i < 4; i++)
		GIVES("3 4", readers[i]);
	CHECK_EQ(0, group_place(&self->topic, "jobs", 0).lost);
	CHECK_EQ(0, partition_status(&self->topic, 0).damaged);
}

TEST_F(live, it_lasts_up_to_an_hour)
{
	ASSERT_EQ(-EINVAL, weir_open_transaction_begin(self->producer, ID, 0, 3600001, NULL));
	ASSERT_EQ(0, weir_open_transaction_begin(self->producer, ID, 0, 3600000, NULL));
}

TEST_F(live, a_commit_wakes_a_sleeping_reader)
{
	struct weir_consumer *consumer = CONSUMER(&self->topic);
	int fd = weir_consumer_fd(consumer);

	interleave(self->producer);
	GIVES("0", consumer);
	CHECK_EQ(0, poll_events(fd, POLLIN, 0));
	CHECK_EQ(0, commit(self->producer, ID));
	CHECK_EQ(POLLIN, poll_events(fd, POLLIN, TIMEOUT_MS));
	GIVES("1 2 3", consumer);
}

TEST_F(live, the_end_of_file_waits_for_it_but_not_for_a_later_one)
{
	int fd = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	char byte;

	topic_alter(&self->topic, SETTINGS(.flags = WEIR_TOPIC_EOF));
	begin(self->producer, ID);
	CHECK_EQ(0, send_key(self->producer, 0, "k", "before"));
	CHECK_EQ(0, send_key(self->producer, ID, "k", "aborted"));
	CHECK_EQ(0, send_key(self->producer, 0, "k", "after"));
	CHECK(!strcmp("before\n", read_text(fd)));
	CHECK_EQ(EAGAIN, ERRNO(read(fd, &byte, 1)));
	CHECK_EQ(0, poll_events(fd, POLLIN, 0));
	begin(self->producer, OTHER_ID);
	CHECK_EQ(0, send_key(self->producer, OTHER_ID, "k", "later"));
	abort_open(self->producer, ID);
	CHECK_EQ(6, read(fd, (char[16]){}, 16));
	CHECK_EQ(0, read(fd, &byte, 1));
}

TEST_F(live, a_reader_of_format_1_is_taken_past_aborted_batches)
{
	int handle = raw_consumer_of_format(&self->topic, 0);
	uint32_t cursor = raw_attach(handle, 0);

	interleave(self->producer);
	CHECK_EQ(0, raw_fetch(handle, cursor, 1).flags);
	abort_open(self->producer, ID);
	CHECK_EQ(3, raw_fetch(handle, cursor, 1).batch_offset);
}

TEST_F(live, a_reader_of_format_1_waits_at_an_aborted_end_and_is_told_of_no_loss)
{
	int handle = raw_consumer_of_format(&self->topic, 0);
	struct weir_fetch fetch = { .cursor = raw_attach(handle, 0) };

	begin(self->producer, ID);
	STORES(0, self->producer, IN_OPEN(.id = ID));
	abort_open(self->producer, ID);
	MUST(ioctl(handle, WEIR_IOC_FETCH, &fetch));
	CHECK(!fetch.gap.count && fetch.extent.position == fetch.extent.length);
	CHECK_EQ(0, poll_events(handle, POLLIN, 0));
	STORES(1, self->producer, .count = 1);
	CHECK_EQ(POLLIN, poll_events(handle, POLLIN, TIMEOUT_MS));
	CHECK_EQ(1, raw_fetch(handle, fetch.cursor, 0).batch_offset);
}

static void abort_one(struct weir_producer *producer, uint64_t id, uint64_t offset)
{
	begin(producer, id);
	STORES(offset, producer, IN_OPEN(.id = id));
	abort_open(producer, id);
}

TEST_F(live, aborted_records_at_the_end_leave_a_group_no_lag)
{
	struct weir_consumer *member = MEMBER(&self->topic, .flags = WEIR_CONSUMER_MANUAL_COMMIT);
	struct weir_record first;

	STORES(0, self->producer, .count = 1);
	abort_one(self->producer, ID, 1);
	abort_one(self->producer, ID + 1, 2);
	first = next_record(member);
	GIVES("", member);
	CHECK_EQ(3, group_place(&self->topic, GROUP, 0).lag);
	CHECK_EQ(0, weir_consumer_commit_record(member, &first));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).lag);

	/* A later run is not passed while the record before it is uncommitted. */
	STORES(3, self->producer, .count = 1);
	abort_one(self->producer, ID + 2, 4);
	GIVES("3", member);
	CHECK_EQ(2, group_place(&self->topic, GROUP, 0).lag);
}

TEST_F(live, it_outlives_its_process_and_times_out_without_one)
{
	struct weir_consumer *consumer = CONSUMER(&self->topic);
	struct weir_partition_status status;
	struct topic hasty;

	interleave(self->producer);
	weir_producer_close(self->producer);
	status = partition_status(&self->topic, 0);
	CHECK(status.stable == 1 && !strcmp(status.transaction, "payments"));

	self->producer = PRODUCER(&self->topic);
	CHECK_EQ(0, commit(self->producer, ID));
	/* The topic's limit counts from a transaction's first append to a partition. */
	topic_create(&hasty, SETTINGS(.transaction_ms = 1));
	STORES(0, PRODUCER(&hasty), IN_OPEN(.id = OTHER_ID));
	WAIT_UNTIL(partition_status(&self->topic, 0).stable == 5 &&
		   partition_status(&hasty, 0).stable == 1);
	GIVES("0 1 2 3", consumer);
	CHECK_EQ(-ECANCELED, commit(self->producer, OTHER_ID));
	FAILS(ECANCELED, self->producer, IN_OPEN(.id = OTHER_ID, .sequence = 1));
}

TEST_F(live, describe_and_doctor_name_who_holds_a_partition)
{
	const char *shown = "readers wait at offset 1 for root's transaction 'pay\\x1b'";
	json_t *first;

	CHECK_EQ(0, weir_open_transaction_begin(self->producer, ID, 0, LONG_MS, "pay\033"));
	STORES(0, self->producer, .count = 1);
	STORES(1, self->producer, IN_OPEN(.id = ID));
	CHECK(strstr(WEIR("describe", self->topic.name).out, shown));
	CHECK(strstr(WEIR("doctor").out, shown));
	first = json_array_get(
		json_object_get(outcome_json(WEIR("describe", "--json", self->topic.name), 0),
				"partition_status"),
		0);
	CHECK_EQ(1, json_number(first, "stable"));
	CHECK(!strcmp("pay\\x1b", json_text(json_object_get(first, "transaction"), "label")));
}

TEST_F(live, alter_lets_them_in_and_shuts_them_out)
{
	struct weir_producer *producer;
	struct topic topic;

	topic_create(&topic, SETTINGS(.flags = WEIR_TOPIC_COMPACT));
	producer = PRODUCER(&topic);
	begin(producer, ID);
	CHECK_EQ(0, send_key(producer, 0, "k", "old"));
	CHECK_EQ(-ENOPROTOOPT, send_key(producer, ID, "k", "new"));
	CHECK(WEIR("alter", topic.name, "--open-transactions", "2h").status);
	CHECK_EQ(0, WEIR("alter", topic.name, "--open-transactions", "1h").status);
	CHECK_EQ(0, send_key(producer, ID, "k", "new"));
	CHECK(!strcmp("old\n", WEIR("get", topic.name, "k").out));

	CHECK_EQ(0, commit(producer, ID));
	CHECK_EQ(0, WEIR("alter", topic.name, "--open-transactions", "0").status);
	begin(producer, ID);
	CHECK_EQ(-ENOPROTOOPT, send_key(producer, ID, "k", "newer"));
	CHECK(!strcmp("new\n", WEIR("get", topic.name, "k").out));
}

TEST_F(live, a_lower_limit_ends_those_that_hold_the_topic_and_no_other)
{
	struct weir_producer *producer, *elsewhere;
	struct weir_consumer *reader;
	struct topic limited, other;

	topic_create(&limited, SETTINGS(TAKES_OPEN));
	topic_create(&other, SETTINGS(TAKES_OPEN));
	producer = PRODUCER(&limited);
	elsewhere = PRODUCER(&other);
	for (uint64_t i = 0; i < 5; i++) {
		begin(producer, ID + i);
		CHECK_EQ(0, send_key(i == 2 ? elsewhere : producer, ID + i, "k", "open"));
	}
	CHECK_EQ(0, send_key(producer, 0, "k", "plain"));
	reader = CONSUMER(&limited);
	GIVES("", reader);
	CHECK_EQ(0, WEIR("alter", limited.name, "--open-transactions", "0").status);
	CHECK_EQ(4, next_record(reader).offset);
	CHECK_EQ(-ECANCELED, commit(producer, ID));
	CHECK_EQ(0, commit(elsewhere, ID + 2));
}

TEST_F(live, only_its_user_and_epoch_reach_it)
{
	struct topic closed;

	begin(self->producer, ID);
	CHECK_EQ(-EEXIST, weir_open_transaction_begin(self->producer, ID, 1, 1000, NULL));
	CHECK_EQ(-EKEYREVOKED, weir_open_transaction_abort(self->producer, ID, 1));
	FAILS(EKEYREVOKED, self->producer, IN_OPEN(.id = ID, .epoch = 1));
	FAILS(EINVAL, self->producer, IN_OPEN(.id = ID, .acks = WEIR_ACKS_REPLICATED));
	AS_USER(ALICE) {
		struct weir_producer *producer = PRODUCER(&self->topic);

		CHECK_EQ(-ECANCELED, weir_open_transaction_abort(producer, ID, 0));
		CHECK_EQ(-ECANCELED, commit(producer, ID));
		FAILS(ECANCELED, producer, IN_OPEN(.id = ID));
	}
	topic_create(&closed, NULL);
	FAILS(ENOPROTOOPT, PRODUCER(&closed), IN_OPEN(.id = ID));
	CHECK_EQ(0, weir_open_transaction_query(self->producer, ID, 0));
	abort_open(self->producer, ID);
	CHECK_EQ(-ECANCELED, weir_open_transaction_query(self->producer, ID, 0));

	topic_name(&closed, 0);
	CHECK_EQ(-EINVAL, weir_admin_create(admin(), closed.name,
					    SETTINGS(TAKES_OPEN, .flags = WEIR_TOPIC_MEMORY)));
}

TEST_F(live, a_coordinators_offset_commits_with_it_or_not_at_all)
{
	int node = topic_open(&self->topic, O_RDONLY);
	int coordinator = MUST(weir_coordinator_open(node, GROUP));
	struct weir_committed committed;

	STORES(0, self->producer, .partition = 1, .count = 3);
	for (int is_open = 0; is_open < 2; is_open++) {
		if (is_open)
			interleave(self->producer);
		MUST(weir_transaction_begin(self->producer));
		MUST(weir_transaction_include(self->producer, ID, 0));
		MUST(weir_transaction_coordinate(self->producer, coordinator, 1, 2, 1ULL << 40));
		CHECK_EQ(is_open ? 0 : -ECANCELED,
			 weir_transaction_commit(self->producer, TIMEOUT_MS));
		MUST(weir_group_committed(node, GROUP, 1, &committed));
		CHECK_EQ(is_open ? 2 : WEIR_NO_OFFSET, committed.offset);
		CHECK_EQ(is_open ? 1ULL << 40 : 0, committed.tag);
	}
	abort_open(self->producer, OTHER_ID);
}

static bool has_value(const struct topic *topic, const char *key, const char *value)
{
	struct weir_record *record;

	return MUST(weir_get(topic->name, 0, key, strlen(key), &record)) && value_is(record, value);
}

TEST_F(live, compaction_and_get_take_only_what_is_committed)
{
	struct weir_producer *producer;
	struct topic topic;

	topic_create(&topic, SETTINGS(TAKES_OPEN, .flags = WEIR_TOPIC_COMPACT));
	producer = PRODUCER(&topic);
	for (uint64_t id = ID; id < ID + 3; id++)
		begin(producer, id);
	CHECK_EQ(0, send_key(producer, 0, "a", "old"));
	CHECK_EQ(0, send_key(producer, 0, "b", "old"));
	CHECK_EQ(0, send_key(producer, ID, "a", "aborted"));
	CHECK_EQ(0, send_key(producer, ID + 1, "b", "new"));
	CHECK_EQ(0, send_key(producer, ID + 2, "a", NULL));
	CHECK_EQ(0, weir_compact(topic.name, TIMEOUT_MS));
	CHECK(has_value(&topic, "a", "old") && has_value(&topic, "b", "old"));

	abort_open(producer, ID);
	abort_open(producer, ID + 2);
	CHECK_EQ(0, commit(producer, ID + 1));
	CHECK(has_value(&topic, "a", "old") && has_value(&topic, "b", "new"));
	CHECK_EQ(0, weir_compact(topic.name, TIMEOUT_MS));
	CHECK(has_value(&topic, "a", "old") && has_value(&topic, "b", "new"));
	CHECK_EQ(2, partition_status(&topic, 0).records);
	GIVES("0 3", CONSUMER(&topic));
}

TEST_F(live, a_segment_is_compressed_only_once_it_has_its_commit)
{
	struct weir_producer *producer;
	struct topic topic;
	uint64_t id;

	topic_create(&topic, SETTINGS(TAKES_OPEN, .flags = WEIR_TOPIC_COMPRESS, .max_record = KIB));
	id = topic_status(&topic).id;
	producer = PRODUCER(&topic);
	begin(producer, ID);
	for (int i = 0; i < 1000; i += 100)
		STORES(i, producer,
		       IN_OPEN(.id = ID, .sequence = i, .count = 100, .length = KIB,
			       .acks = WEIR_ACKS_SYNCED));
	CHECK_EQ(0, topic_files(id, "*.pack"));
	CHECK_EQ(0, commit(producer, ID));
	WAIT_UNTIL(topic_files(id, "*.pack"));
	expect_sequences(&topic, 1000);
}

TEST_F(live, a_topic_may_be_deleted_or_trimmed_under_it)
{
	struct topic other;

	topic_create(&other, SETTINGS(TAKES_OPEN));
	interleave(self->producer);
	STORES(0, PRODUCER(&other), IN_OPEN(.id = ID));
	topic_delete(&other);
	MUST(weir_admin_trim(admin(), self->topic.name, 0, WEIR_SEEK_OFFSET, 2));
	CHECK_EQ(0, commit(self->producer, ID));
	abort_open(self->producer, OTHER_ID);
	GIVES("2 3", CONSUMER(&self->topic));
}

TEST_HARNESS_MAIN
