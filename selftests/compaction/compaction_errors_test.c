// SPDX-License-Identifier: GPL-2.0
/* Compaction on a disk that is full, or that has failed a flush. */
#include "common/kernel.h"

#include "common/faulty_disk.h"
#include "common/members.h"
#include "numbered_keys.h"

FIXTURE(compaction_on_bad_disk)
{
	struct topic topic;
};

FIXTURE_SETUP(compaction_on_bad_disk)
{
	disk_begin("ext4");
}

FIXTURE_TEARDOWN_PARENT(compaction_on_bad_disk)
{
	disk_end();
}

TEST_F(compaction_on_bad_disk, no_record_goes_for_one_that_the_disk_may_lack)
{
	CREATE(0, SMALL_RING, .flush_ms = 3600000);
	MUST(put_keys(&self->topic, 0, 10, 1, 1, 8));
	compact(&self->topic);

	disk_fill();
	EXPECT_EQ(-ENOSPC, weir_compact(self->topic.name, TIMEOUT_MS));
	EXPECT_EQ(1, get(&self->topic, 3));
	disk_make_room();

	MUST(put_keys(&self->topic, 0, 10, 1, 2, 8));
	disk_break_file(
		nth_file(topic_directory(DISK_STORE, topic_status(&self->topic).id), "*.log", 1));
	EXPECT_EQ(-EIO, weir_compact(self->topic.name, TIMEOUT_MS));
	disk_fix();
	EXPECT_EQ(-EIO, weir_compact(self->topic.name, TIMEOUT_MS));
	EXPECT_EQ(20, topic_status(&self->topic).records);
}

static void break_second_segment(const struct topic *topic)
{
	disk_break_file(nth_file(topic_directory(DISK_STORE, topic_status(topic).id), "*.log", 1));
}

/* Ten keys are synced. Their replacements get into the cache and the key file, but no further. */
static void lose_replacements(const struct topic *topic)
{
	MUST(put_keys(topic, 0, 10, 1, 1, 8));
	compact(topic);
	MUST(put_keys(topic, 0, 10, 1, 2, 8));
	break_second_segment(topic);
	CHECK_EQ(-EIO, weir_compact(topic->name, TIMEOUT_MS));
	disk_fix();
}

static void restart_with_cache(void)
{
	MUST(weir_admin_detach(admin()));
	MUST(weir_admin_attach(admin(), DISK_STORE));
}

static void expect_synced_values(const struct topic *topic, int compaction_result)
{
	struct weir_consumer *consumer;

	CHECK_EQ(compaction_result, weir_compact(topic->name, TIMEOUT_MS));
	consumer = CONSUMER(topic, .max_records = 1);
	for (uint64_t offset = 0; offset < 10; offset++)
		CHECK_EQ(offset, next_record(consumer).offset);
	MUST(weir_consumer_close(consumer));
}

TEST_F(compaction_on_bad_disk, nor_for_one_that_only_the_key_file_has_after_a_reboot)
{
	CREATE(0, SMALL_RING, .flush_ms = 3600000);
	lose_replacements(&self->topic);
	disk_restart();
	expect_synced_values(&self->topic, -EBADMSG);
}

TEST_F(compaction_on_bad_disk, nor_for_one_that_only_the_cache_has_after_a_restart)
{
	struct weir_consumer *consumer;

	CREATE(0, SMALL_RING, .flush_ms = 3600000);
	lose_replacements(&self->topic);
	/* This reader keeps them in the cache at the first restart. */
	consumer = CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET, .from = 10, .max_records = 1);
	EXPECT_EQ(10, next_record(consumer).offset);
	restart_with_cache();
	expect_synced_values(&self->topic, -EIO);
	weir_consumer_close(consumer);
	restart_with_cache();
	expect_synced_values(&self->topic, -EBADMSG);
}

TEST_F(compaction_on_bad_disk, nor_if_compaction_is_turned_on_after_that_restart)
{
	struct topic *topic = &self->topic;
	int node;

	topic_create(topic, SETTINGS(SMALL_RING, .flush_ms = 3600000));
	MUST(put_keys(topic, 0, 10, 1, 1, 8));
	restart_with_cache();
	MUST(put_keys(topic, 0, 10, 1, 2, 8));
	break_second_segment(topic);
	node = topic_open(topic, O_WRONLY);
	write_text(node, "no key\n");
	EXPECT_EQ(EIO, ERRNO(fsync(node)));
	close(node);
	disk_fix();
	restart_with_cache();
	topic_alter(topic, SETTINGS(.flags = WEIR_TOPIC_COMPACT, .set = WEIR_SET_DISCARD));
	expect_synced_values(topic, -EBADMSG);
}

TEST_F(compaction_on_bad_disk, a_request_fails_at_transactions_that_the_disk_may_lack)
{
	struct weir_producer *producer;

	CREATE(0, SMALL_RING, .flush_ms = 3600000);
	MUST(put_keys(&self->topic, 0, 1, 1, 1, 8));
	disk_break_segment(&self->topic);
	producer = PRODUCER(&self->topic);
	MUST(weir_transaction_begin(producer));
	MUST(put(producer, 0, 2, 8));
	MUST(weir_transaction_commit(producer, TIMEOUT_MS));
	WAIT_UNTIL(topic_end(&self->topic, 0) == 2);
	EXPECT_EQ(-EIO, weir_compact(self->topic.name, TIMEOUT_MS));
	disk_fix();
}

TEST_HARNESS_MAIN
