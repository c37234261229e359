// SPDX-License-Identifier: GPL-2.0
/* Nothing is acknowledged as synced into files that the next attach would not find. */
#include "common/drive.h"
#include "common/inlet.h"
#include "common/kernel.h"
#include "common/offline.h"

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
static struct inlet begin(struct topic *topic, struct path *dir, enum inlet_way way)
{
	struct inlet inlet;

	topic_create(topic, SETTINGS(.flush_ms = HOUR_MS,
				     .flags = way == BY_DIRECT ? WEIR_TOPIC_DIRECT : 0));
	*dir = topic_directory(DISK_STORE, topic_status(topic).id);
	inlet = inlet_open(topic, way, WEIR_ACKS_SYNCED);
	CHECK_EQ(0, inlet_put(&inlet, 0));
	return inlet;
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
	struct topic topics[INLET_WAYS];
	uint64_t next[INLET_WAYS];

	for (int way = 0; way < INLET_WAYS; way++) {
		struct inlet inlet = begin(&topics[way], &self->dir, way);

		remove_files(self->dir, "*.log");
		next[way] = 1;
		/* The kernel hears of a direct producer's record only once it is in the file. */
		if (way == BY_DIRECT)
			ASSERT_EQ(-EIO, inlet_put(&inlet, next[way]++));
		ASSERT_EQ(0, inlet_put(&inlet, next[way]));
		inlet_close(&inlet);
		ASSERT_GT(count_files(self->dir, "*.log"), 0);
		WAIT_UNTIL(way != BY_DIRECT || count_files(self->dir, "*.log") == 2);
	}
	crash();
	for (int way = 0; way < INLET_WAYS; way++)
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
	struct inlet inlet = begin(&self->topic, &self->dir, BY_WRITE);
	struct path log = nth_file(self->dir, "*.log", 0);

	ASSERT_EQ(0, inlet_send(&inlet, 1));
	ASSERT_EQ(2, topic_end(&self->topic, 0));
	MUST(rename(log.text, with_suffix(log, "log.1").text));
	ASSERT_EQ(-EIO, inlet_wait(&inlet));
}

TEST_F(removed, a_record_after_the_hole_survives_a_power_cut)
{
	struct inlet inlet = begin(&self->topic, &self->dir, BY_STAGING);
	struct path newest;
	uint64_t end = 1;

	for (; partition_status(&self->topic, 0).segments < 2; end++)
		send_numbers(inlet.producer, 0, end, 1, 100 * KIB);
	newest = nth_file(self->dir, "*.log", 1);
	MUST(unlink(newest.text));
	MUST(unlink(with_suffix(newest, "idx").text));
	remove_files(self->dir, "topic.*");
	ASSERT_EQ(0, inlet_put(&inlet, end));
	crash();
	ASSERT_EQ(end + 1, topic_end(&self->topic, 0));
	ASSERT_EQ(end, number_in(topic_record(&self->topic, end)));
}

TEST_F(removed, a_directory_that_is_removed_or_moved_is_an_error)
{
	struct inlet inlet = begin(&self->topic, &self->dir, BY_STAGING);
	struct topic moved;

	remove_tree(self->dir.text);
	ASSERT_EQ(-EIO, inlet_put(&inlet, 1));
	ASSERT_TRUE(doctor_finds("missing-files"));
	topic_delete(&self->topic);

	inlet = begin(&moved, &self->dir, BY_STAGING);
	MUST(rename(self->dir.text, DISK_STORE "/moved"));
	ASSERT_EQ(-EIO, inlet_put(&inlet, 1));
	MUST(rename(DISK_STORE "/moved", self->dir.text));
	ASSERT_EQ(0, inlet_put(&inlet, 1));
}

TEST_HARNESS_MAIN
