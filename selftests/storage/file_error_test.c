// SPDX-License-Identifier: GPL-2.0
/* A store in which one file cannot be written, removed or read. */
#include <linux/fs.h>

#include "common/disk.h"
#include "common/faulty_disk.h"
#include "common/kernel.h"
#include "common/transactions.h"

FIXTURE(file_error)
{
	struct topic topic;
	struct path dir;
};

FIXTURE_SETUP(file_error)
{
	disk_begin("ext4");
	topic_create(&self->topic, SETTINGS(.partitions = 2, .mode = 0600));
	self->dir = topic_directory(DISK_STORE, topic_status(&self->topic).id);
	add_numbers(&self->topic, 0, 10);
}

FIXTURE_TEARDOWN_PARENT(file_error)
{
	disk_end();
}

static bool refused(int result, const char *reason)
{
	return result == -EPERM && strstr(weir_admin_error(admin()), reason);
}

static uint32_t stored_topics(void)
{
	const struct weir_store_status *status;

	MUST(weir_admin_store(admin(), &status));
	CHECK_EQ(0, status->broken_topics);
	return status->topics;
}

TEST_F(file_error, a_change_that_cannot_be_saved_is_undone)
{
	set_both_copies(self->dir, "topic.?", FS_IMMUTABLE_FL);
	ASSERT_TRUE(refused(weir_admin_alter(admin(), self->topic.name,
					     SETTINGS(.partitions = 3, .mode = 0666)),
			    "cannot write its settings"));
	ASSERT_TRUE(refused(weir_admin_delete(admin(), self->topic.name), "cannot record"));
	ASSERT_EQ(0600, topic_status(&self->topic).settings->mode);
	ASSERT_EQ(2, topic_status(&self->topic).settings->partitions);
	expect_log(&self->topic, 0, 10);

	set_both_copies(self->dir, "topic.?", 0);
	topic_alter(&self->topic, SETTINGS(.partitions = 3));
	add_numbers(&self->topic, 2, 1);
}

TEST_F(file_error, a_topic_that_cannot_be_stored_is_not_made)
{
	const struct path store = path_of(DISK_STORE);
	struct topic other;

	topic_name(&other, 0);
	set_both_copies(store, "store.?", FS_IMMUTABLE_FL);
	ASSERT_TRUE(refused(weir_admin_create(admin(), other.name, NULL), "cannot write"));
	set_both_copies(store, "store.?", 0);
	set_attribute(store, FS_IMMUTABLE_FL);
	ASSERT_TRUE(refused(weir_admin_create(admin(), other.name, NULL), "its directory"));
	set_attribute(store, 0);
	ASSERT_EQ(ENOENT, ERRNO(access(other.path, F_OK)));
	ASSERT_EQ(1, stored_topics());
	ASSERT_EQ(0, weir_admin_create(admin(), other.name, SETTINGS(.budget = MIB)));
}

TEST_F(file_error, an_attach_finishes_a_deletion_and_undoes_half_a_creation)
{
	const struct path unfinished = topic_directory(DISK_STORE, 1);

	set_attribute(self->dir, FS_APPEND_FL);
	topic_delete(&self->topic);
	set_attribute(self->dir, 0);
	ASSERT_GT(count_files(self->dir, "*.log"), 0);
	MUST(mkdir(unfinished.text, 0700));
	disk_restart();
	ASSERT_EQ(0, stored_topics());
	ASSERT_EQ(ENOENT, ERRNO(access(self->dir.text, F_OK)));
	ASSERT_EQ(ENOENT, ERRNO(access(unfinished.text, F_OK)));
}

TEST_F(file_error, lines_go_on_in_a_new_segment_when_one_takes_no_more)
{
	set_attribute(nth_file(self->dir, "0-*.log", 0), FS_IMMUTABLE_FL);
	write_text(topic_open(&self->topic, O_WRONLY), "first\n");
	write_text(topic_open(&self->topic, O_WRONLY), "second\n");
	WAIT_UNTIL(topic_end(&self->topic, 0) == 11);
	ASSERT_EQ(2, partition_status(&self->topic, 0).segments);
	ASSERT_EQ(0, topic_status(&self->topic).dropped);
}

TEST_F(file_error, the_journal_stays_until_a_groups_offsets_are_saved)
{
	struct weir_consumer *consumer = STEPPER(&self->topic, .max_records = 1);
	struct weir_producer *producer;
	struct topic output;

	topic_create(&output, NULL);
	producer = PRODUCER(&output);
	set_attribute(self->dir, FS_IMMUTABLE_FL);
	ASSERT_EQ(0, begin_step(producer, consumer));
	ASSERT_EQ(0, weir_transaction_commit(producer, TIMEOUT_MS));
	weir_consumer_close(consumer);
	weir_producer_close(producer);
	ASSERT_EQ(-EIO, weir_admin_detach(admin()));
	ASSERT_EQ(1, count_files(path_of(DISK_STORE), "journal-*"));

	set_attribute(self->dir, 0);
	MUST(weir_admin_attach(admin(), DISK_STORE));
	ASSERT_EQ(1, group_place(&self->topic, GROUP, 0).offset);
	expect_log(&output, 0, 1);
	ASSERT_EQ(0, count_files(path_of(DISK_STORE), "journal-*"));
}

static uint64_t saved_floor(struct path dir)
{
	struct file_image image = image_load(nth_file(dir, "topic.?", 0));
	const struct weir_disk_partition *partition;
	const struct weir_disk_epoch *epochs;
	struct weir_span payload = {};
	uint64_t floor;

	MUST(weir_meta_parse(image.bytes, image.size, WEIR_META_TOPIC, &payload));
	CHECK(weir_topic_parse(&payload));
	partition = weir_partition_parse(&payload, &epochs);
	CHECK(partition);
	floor = weir_le64(partition->floor);
	free(image.bytes);
	return floor;
}

/*
 * With a stale floor, recovery could take the leftover segment for a torn write, and drop what
 * follows it.
 */
TEST_F(file_error, a_segment_that_cannot_be_removed_keeps_the_saved_floor_exact)
{
	struct topic ring;
	struct path dir;
	uint64_t start;

	topic_create(&ring, SETTINGS(SMALL_RING, .flush_ms = LONG_MS));
	dir = topic_directory(DISK_STORE, topic_status(&ring).id);
	set_attribute(dir, FS_APPEND_FL);
	while (!partition_status(&ring, 0).start)
		add_numbers(&ring, 0, 100);
	/* The appender tries to remove the files before it appends again. */
	add_numbers(&ring, 0, 1);
	set_attribute(dir, 0);
	ASSERT_EQ(1, count_files(dir, "0-0000000000000000-*.log"));
	start = partition_status(&ring, 0).start;
	while (partition_status(&ring, 0).start == start)
		add_numbers(&ring, 0, 100);
	WAIT_UNTIL(saved_floor(dir) == partition_status(&ring, 0).start);
}

static void expect_topic_to_wait_for_its_group(const struct topic *topic, uint64_t offset)
{
	const struct weir_store_status *status;

	disk_restart();
	MUST(weir_admin_store(admin(), &status));
	CHECK_EQ(1, status->broken_topics);
	disk_fix();
	disk_restart();
	CHECK_EQ(offset, group_place(topic, GROUP, 0).offset);
	expect_log(topic, 0, 10);
}

TEST_F(file_error, a_group_that_cannot_be_read_keeps_its_topic_out_and_comes_back)
{
	struct path copies[2];

	for (int copy = 0; copy < 2; copy++)
		MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_OFFSET, 7));
	for (int copy = 0; copy < 2; copy++)
		copies[copy] = nth_file(self->dir, "group-*", copy);
	disk_lose_files(copies[0], copies[1]);
	expect_topic_to_wait_for_its_group(&self->topic, 7);

	/*
	 * If one copy is damaged and the other unreadable, the unreadable one must still be kept.
	 */
	for (int copy = 0; copy < 2; copy++) {
		struct file_image sound = image_load(copies[copy]);

		file_set(copies[copy].text, "damaged");
		disk_lose_files(copies[!copy], copies[!copy]);
		expect_topic_to_wait_for_its_group(&self->topic, 7);
		image_save(copies[copy], sound);
	}
}

TEST_F(file_error, a_partition_that_cannot_be_read_is_set_aside_and_comes_back)
{
	disk_restart();
	/* Without its index, the segment must be read at the load. */
	MUST(unlink(nth_file(self->dir, "0-*.idx", 0).text));
	disk_lose_segment(&self->topic);
	disk_restart();
	ASSERT_EQ(EIO, partition_status(&self->topic, 0).error);
	add_numbers(&self->topic, 1, 5);

	disk_fix();
	disk_restart();
	expect_log(&self->topic, 0, 10);
	ASSERT_EQ(5, topic_end(&self->topic, 1));
}

TEST_HARNESS_MAIN
