// SPDX-License-Identifier: GPL-2.0
/* How segments leave the ring, and what becomes of them. */
#include <time.h>

#include "common/disk.h"
#include "common/kernel.h"

#define HOUR_MS (3600 * 1000ULL)
#define DAY (24 * 3600L)

STORAGE_FIXTURE(retention);
TOPIC_FIXTURE(segments)

static void step_clock(time_t seconds)
{
	struct timespec now;

	require_guest();
	MUST(clock_gettime(CLOCK_REALTIME, &now));
	now.tv_sec += seconds;
	MUST(clock_settime(CLOCK_REALTIME, &now));
}

TEST_F(retention, the_budget_holds_lap_after_lap)
{
	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	for (int i = 1; i <= 12; i++) {
		struct weir_partition_status status;

		topic_append(&self->topic, LAP / 4);
		status = partition_status(&self->topic, 0);
		ASSERT_LE(status.bytes, 256 * KIB);
		ASSERT_GE(status.end - status.start, i < 2 ? LAP / 4 : LAP / 2);
	}
	ASSERT_GT(numbered_consume(OPEN_CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET), 0,
				   3 * LAP),
		  2 * LAP);
}

TEST_F(retention, a_smaller_budget_takes_effect_on_an_idle_topic)
{
	topic_create(&self->topic,
		     SETTINGS(.budget = MIB, .max_record = 2 * KIB, .flags = variant->storage));
	topic_append(&self->topic, 2 * LAP);
	ASSERT_EQ(0, partition_status(&self->topic, 0).start);
	topic_alter(&self->topic, SETTINGS(.budget = 256 * KIB));
	WAIT_UNTIL(partition_status(&self->topic, 0).bytes <= 256 * KIB);
	ASSERT_GT(partition_status(&self->topic, 0).start, LAP);
}

static void check_expiry(const struct topic *topic, uint64_t since, uint64_t end)
{
	WAIT_UNTIL(partition_status(topic, 0).start == end);
	CHECK(now_ns() - since >= 200 * MS);
	CHECK(!*topic_text(topic));
}

TEST_F(retention, old_records_retire_from_an_idle_topic)
{
	uint64_t since;

	topic_create(&self->topic,
		     SETTINGS(SMALL_RING, .retain_ms = 200, .flags = variant->storage));
	for (int round = 1; round <= 2; round++) {
		since = now_ns();
		topic_append(&self->topic, 300);
		check_expiry(&self->topic, since, round * 300);
	}
}

TEST_F(retention, so_do_records_that_the_kernel_never_saw_written)
{
	struct weir_producer *producer;
	uint64_t since;

	topic_create(&self->topic,
		     SETTINGS(.retain_ms = 200, .flags = variant->storage | WEIR_TOPIC_DIRECT));
	producer = OPEN_PRODUCER(&self->topic);
	for (int round = 1; round <= 2; round++) {
		since = now_ns();
		numbered_send(producer, 0, round - 1, 1);
		check_expiry(&self->topic, since, round);
	}
}

TEST_F(retention, a_clock_set_forward_retires_nothing)
{
	uint64_t start;

	topic_create(&self->topic,
		     SETTINGS(SMALL_RING, .retain_ms = HOUR_MS, .flags = variant->storage));
	topic_append(&self->topic, 300);
	step_clock(DAY);
	topic_append(&self->topic, 300);
	topic_alter(&self->topic, SETTINGS(.retain_ms = 2 * HOUR_MS));
	sleep_ms(A_WHILE_MS);
	start = partition_status(&self->topic, 0).start;
	step_clock(-DAY);
	ASSERT_EQ(0, start);
}

TEST_F(retention, a_clock_set_back_keeps_nothing)
{
	uint64_t since = now_ns();

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	step_clock(DAY);
	topic_append(&self->topic, 300);
	step_clock(-DAY);
	topic_alter(&self->topic, SETTINGS(.retain_ms = 200));
	check_expiry(&self->topic, since, 300);
}

TEST_F(retention, a_leased_segment_is_kept_whole_then_truncated)
{
	static char before[16 * KIB];
	struct weir_extent extent;
	void *segment;
	int handle;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	topic_append(&self->topic, 300);
	handle = raw_consumer(&self->topic);
	extent = raw_fetch(handle, raw_attach(handle, 0), 0);
	ASSERT_EQ(WEIR_EXTENT_LEASED, extent.flags);
	ASSERT_LE(extent.length, sizeof(before));
	segment = raw_map(handle, WEIR_MAP_SEGMENT(0), extent.size, PROT_READ);
	memcpy(before, segment, extent.length);

	topic_append(&self->topic, 2 * LAP);
	ASSERT_EQ(0, memcmp(before, segment, extent.length));
	raw_fetch(handle, 0, 2 * LAP);
	WAIT_UNTIL(!is_readable(segment));
}

TEST_F(segments, memory_is_reused_and_shows_no_earlier_lap)
{
	uint64_t files[64], end = 0;
	unsigned int distinct = 0;
	int handle, fd;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_MEMORY));
	handle = raw_consumer(&self->topic);
	raw_attach(handle, 0);
	fd = topic_open(&self->topic, O_RDONLY);
	for (size_t round = 0; round < ARRAY_SIZE(files); round++, end += 130) {
		unsigned int i = 0;

		topic_append(&self->topic, 130);
		ASSERT_EQ(0, numbered_read(fd, end, end + 130));
		ASSERT_STREQ("", read_text(fd));
		files[distinct] = raw_fetch(handle, 0, end + 129).file_id;
		while (files[i] != files[distinct])
			i++;
		distinct += i == distinct;
	}
	ASSERT_LE(distinct, 20);
}

TEST_F(segments, retired_files_leave_the_store)
{
	topic_create(&self->topic, SETTINGS(SMALL_RING));
	topic_append(&self->topic, 3 * LAP);
	WAIT_UNTIL(topic_files(topic_status(&self->topic).id, "*.log") <= 16);
	WAIT_UNTIL(topic_files(topic_status(&self->topic).id, "*.idx") <= 16);
	ASSERT_GT(topic_files(topic_status(&self->topic).id, "*.log"), 8);
}

/*
 * Until the topic's file has the new floor, only the last synced segment shows that its offsets
 * were used.
 */
TEST_F(segments, all_from_the_last_synced_one_stay_until_the_floor_is_saved)
{
	struct path dir, first, second;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flush_ms = HOUR_MS));
	numbered_write(topic_open(&self->topic, O_WRONLY | O_SYNC), 0, 0, 1);
	dir = topic_directory(STORE, topic_status(&self->topic).id);
	first = nth_file(dir, "*.log", 0);
	for (int copy = 0; copy < 2; copy++) {
		MUST(unlink(path_of("%s/topic.%d", dir.text, copy).text));
		MUST(mkdir(path_of("%s/topic.%d", dir.text, copy).text, 0700));
	}
	topic_append(&self->topic, LAP / 4);
	second = nth_file(dir, "*.log", 1);
	topic_append(&self->topic, 2 * LAP);
	ASSERT_GT(partition_status(&self->topic, 0).start, LAP);
	ASSERT_EQ(0, access(first.text, F_OK));
	ASSERT_EQ(0, access(second.text, F_OK));

	for (int copy = 0; copy < 2; copy++)
		MUST(rmdir(path_of("%s/topic.%d", dir.text, copy).text));
	topic_append(&self->topic, LAP / 4);
	WAIT_UNTIL(count_files(dir, "*.log") <= 16);
}

TEST_F(segments, age_does_not_follow_the_clock_across_a_reload)
{
	uint64_t start;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .retain_ms = HOUR_MS));
	topic_append(&self->topic, 300);
	module_unload();
	step_clock(DAY);
	ASSERT_EQ(0, module_load(""));
	sleep_ms(A_WHILE_MS);
	start = partition_status(&self->topic, 0).start;
	step_clock(-DAY);
	ASSERT_EQ(0, start);
	topic_alter(&self->topic, SETTINGS(.retain_ms = 100));
	WAIT_UNTIL(partition_status(&self->topic, 0).start == 300);
}

TEST_HARNESS_MAIN
