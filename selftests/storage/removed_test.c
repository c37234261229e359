// SPDX-License-Identifier: GPL-2.0
/* Nothing is acknowledged as synced into files that the next attach would not find. */
#include "common/faulty_disk.h"
#include "common/kernel.h"
#include "offline.h"
#include "writer.h"

#define HOUR_MS 3600000
#define CRASHED WORK "/crashed"

FIXTURE(removed)
{
	struct topic topic;
	struct path dir;
};

FIXTURE_SETUP(removed)
{
	disk_begin("ext4");
	MUST(mkdir(WORK, 0700));
}

FIXTURE_TEARDOWN_PARENT(removed)
{
	disk_end();
	remove_tree(WORK);
}

/* Start a test with record 0 synced, by a writer that stays open. */
static struct writer begin(struct topic *topic, struct path *dir, enum write_path way)
{
	struct writer writer;

	/* Segments this small are allocated whole, so a direct topic has a spare from the start. */
	if (way == BY_DIRECT)
		topic_create(topic, SETTINGS(.budget = 512 * KIB, .max_record = 2 * KIB,
					     .flush_ms = HOUR_MS, .flags = WEIR_TOPIC_DIRECT));
	else
		topic_create(topic, SETTINGS(.flush_ms = HOUR_MS));
	*dir = topic_directory(DISK_STORE, topic_status(topic).id);
	writer = writer_open(topic, way, WEIR_ACKS_SYNCED);
	CHECK_EQ(0, writer_put(&writer, 0));
	return writer;
}

static void remove_files(struct path dir, const char *pattern)
{
	while (count_files(dir, pattern))
		MUST(unlink(nth_file(dir, pattern, 0).text));
}

/* Attach the store as a power cut would leave it now. */
static void crash(void)
{
	copy_tree(DISK_STORE, CRASHED);
	weir_admin_detach(admin());
	CHECK_EQ(0, store_start(CRASHED));
}

TEST_F(removed, logs_make_new_records_go_to_a_new_segment)
{
	struct topic topics[WRITE_PATHS];
	uint64_t next[WRITE_PATHS];

	for (int way = 0; way < WRITE_PATHS; way++) {
		struct writer writer = begin(&topics[way], &self->dir, way);

		remove_files(self->dir, "*.log");
		next[way] = 1;
		/* The kernel hears of a direct producer's record only once it is in the file. */
		if (way == BY_DIRECT)
			ASSERT_EQ(-EIO, writer_put(&writer, next[way]++));
		ASSERT_EQ(0, writer_put(&writer, next[way]));
		writer_close(&writer);
		ASSERT_GT(count_files(self->dir, "*.log"), 0);
		WAIT_UNTIL(way != BY_DIRECT || count_files(self->dir, "*.log") == 2);
	}
	crash();
	for (int way = 0; way < WRITE_PATHS; way++)
		ASSERT_EQ(next[way], number_in(topic_record(&topics[way], next[way])));
}

TEST_F(removed, doctor_says_so_with_no_produce_or_read)
{
	begin(&self->topic, &self->dir, BY_WRITE);
	ASSERT_FALSE(doctor_finds("missing-files"));
	remove_files(self->dir, "*.log");
	ASSERT_TRUE(doctor_finds("missing-files"));
	ASSERT_EQ(0, number_in(topic_record(&self->topic, 0)));
}

TEST_F(removed, a_log_that_is_renamed_or_goes_before_the_flush_counts_too)
{
	struct writer writer = begin(&self->topic, &self->dir, BY_WRITE);
	struct path log = nth_file(self->dir, "*.log", 0);

	ASSERT_EQ(0, writer_send(&writer, 1));
	ASSERT_EQ(2, topic_end(&self->topic, 0));
	MUST(rename(log.text, with_suffix(log, "log.1").text));
	ASSERT_EQ(-EIO, writer_wait(&writer));
}

TEST_F(removed, a_record_after_the_hole_survives_a_power_cut)
{
	struct writer writer = begin(&self->topic, &self->dir, BY_STAGING);
	struct path newest;
	uint64_t end = 1;

	for (; partition_status(&self->topic, 0).segments < 2; end++)
		send_numbers(writer.producer, 0, end, 1, 100 * KIB);
	newest = nth_file(self->dir, "*.log", 1);
	MUST(unlink(newest.text));
	MUST(unlink(with_suffix(newest, "idx").text));
	remove_files(self->dir, "topic.*");
	ASSERT_EQ(0, writer_put(&writer, end));
	crash();
	ASSERT_EQ(end + 1, topic_end(&self->topic, 0));
	ASSERT_EQ(end, number_in(topic_record(&self->topic, end)));
}

TEST_F(removed, a_directory_that_is_removed_or_moved_is_an_error)
{
	struct writer writer = begin(&self->topic, &self->dir, BY_STAGING);
	struct topic moved;

	remove_tree(self->dir.text);
	ASSERT_EQ(-EIO, writer_put(&writer, 1));
	ASSERT_TRUE(doctor_finds("missing-files"));
	topic_delete(&self->topic);

	writer = begin(&moved, &self->dir, BY_STAGING);
	MUST(rename(self->dir.text, DISK_STORE "/moved"));
	ASSERT_EQ(-EIO, writer_put(&writer, 1));
	MUST(rename(DISK_STORE "/moved", self->dir.text));
	ASSERT_EQ(0, writer_put(&writer, 1));
}

TEST_HARNESS_MAIN
