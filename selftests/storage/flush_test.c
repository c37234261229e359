// SPDX-License-Identifier: GPL-2.0
/* Flushes: when they come, who shares them, what they cost, and what a failed one means. */
#include "common/faulty_disk.h"
#include "common/kernel.h"
#include "common/transactions.h"
#include "writer.h"

#define HOUR_MS 3600000
#define WAITERS 16
#define TRICKLES 20

FIXTURE(flush)
{
	struct topic topic;
};

FIXTURE_SETUP(flush)
{
	disk_begin("ext4");
}

FIXTURE_TEARDOWN_PARENT(flush)
{
	disk_end();
}

static void put_one(const struct topic *topic, enum write_path way, uint64_t number, int result)
{
	struct writer writer = writer_open(topic, way, WEIR_ACKS_SYNCED);

	CHECK_EQ(result, writer_put(&writer, number));
	writer_close(&writer);
}

static void expect_bad_range(const struct topic *topic, uint64_t start, uint64_t end)
{
	struct weir_partition_status status = partition_status(topic, 0);

	CHECK_EQ(start, status.bad_start);
	CHECK_EQ(end, status.bad_end);
}

/* Records 1 and 2 never reached the disk. They must be reported, and those around them read. */
static void expect_loss_reported(const struct topic *topic)
{
	struct weir_consumer *consumer = CONSUMER(topic, .max_records = 1);

	expect_numbers(consumer, 0, 1);
	CHECK_EQ(-EBADMSG, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	CHECK_EQ(1, weir_consumer_loss(consumer)->first);
	CHECK_EQ(2, weir_consumer_loss(consumer)->count);
	expect_numbers(consumer, 3, 1);
	weir_consumer_close(consumer);
}

TEST_F(flush, a_failure_is_eio_by_every_way_and_is_never_vouched_for)
{
	struct topic topics[WRITE_PATHS];

	for (int way = 0; way < WRITE_PATHS; way++) {
		struct topic *topic = &topics[way];
		struct writer late;

		topic_create(topic, SETTINGS(.flush_ms = HOUR_MS,
					     .flags = way == BY_DIRECT ? WEIR_TOPIC_DIRECT : 0));
		put_one(topic, way, 0, 0);
		late = writer_open(topic, BY_WRITE, WEIR_ACKS_SYNCED);
		ASSERT_EQ(0, writer_send(&late, 1));
		ASSERT_EQ(2, topic_end(topic, 0));
		disk_break_segment(topic);
		put_one(topic, way, 2, -EIO);
		disk_fix();

		put_one(topic, way, 3, 0);
		ASSERT_EQ(2, partition_status(topic, 0).segments);
		ASSERT_EQ(-EIO, writer_wait(&late));
		writer_close(&late);
		expect_bad_range(topic, 1, 3);
	}
	disk_restart();
	for (int way = 0; way < WRITE_PATHS; way++) {
		expect_bad_range(&topics[way], 1, 3);
		expect_loss_reported(&topics[way]);
		put_one(&topics[way], way, 4, 0);
	}
}

/* One waiter holds the flusher on a stalled disk, while the rest append and join it. */
static void wait_together(const struct topic *topic, int waiters, int result)
{
	uint64_t end = topic_end(topic, 0);
	pid_t pids[WAITERS];

	disk_stall();
	for (int i = 0; i < waiters; i++) {
		CHILD(pids[i])
			put_one(topic, i % WRITE_PATHS, end, result);
		WAIT_UNTIL(topic_end(topic, 0) > end);
		end++;
	}
	for (int i = 0; i < waiters; i++)
		CHECK_EQ(0, waitpid(pids[i], NULL, WNOHANG));
	disk_resume();
	for (int i = 0; i < waiters; i++)
		join_child(pids[i]);
}

/*
 * With segments so small that each is allocated whole, a direct topic prepares its spare at once.
 * That must not meet the stalled disk.
 */
static void create_settled(struct topic *topic)
{
	topic_create(topic, SETTINGS(.budget = 512 * KIB, .max_record = 2 * KIB,
				     .flush_ms = HOUR_MS, .flags = WEIR_TOPIC_DIRECT));
	put_one(topic, BY_STAGING, 0, 0);
	WAIT_UNTIL(topic_status(topic).bytes == 2ULL * topic_status(topic).segment_size);
}

TEST_F(flush, a_restart_does_not_hide_a_failure_from_an_open_node)
{
	int fd;

	topic_create(&self->topic, SETTINGS(.flush_ms = HOUR_MS));
	fd = topic_open(&self->topic, O_WRONLY);
	write_text(fd, "synced\n");
	MUST(fsync(fd));
	disk_break_segment(&self->topic);
	write_text(fd, "lost\n");
	weir_admin_detach(admin());
	disk_fix();
	MUST(weir_admin_attach(admin(), DISK_STORE));
	ASSERT_EQ(EIO, ERRNO(fsync(fd)));
	MUST(fsync(fd));
}

TEST_F(flush, a_failure_reaches_all_who_wait)
{
	create_settled(&self->topic);
	disk_break_segment(&self->topic);
	wait_together(&self->topic, 2 * WRITE_PATHS, -EIO);
	expect_bad_range(&self->topic, 1, 1 + 2 * WRITE_PATHS);
}

/* Record 0 is synced. Then the disk takes neither record 1 nor the index that would say so. */
static void fail_with_the_index(struct topic *topic)
{
	struct path log;

	topic_create(topic, SETTINGS(.flush_ms = HOUR_MS));
	put_one(topic, BY_WRITE, 0, 0);
	log = disk_first_segment(topic);
	disk_break_files(log, with_suffix(log, "idx"));
	put_one(topic, BY_WRITE, 1, -EIO);
}

TEST_F(flush, an_index_that_failed_at_first_reaches_the_disk_later)
{
	fail_with_the_index(&self->topic);
	disk_fix();
	put_one(&self->topic, BY_WRITE, 2, 0);
	disk_restart();
	expect_bad_range(&self->topic, 1, 2);
	ASSERT_EQ(3, topic_end(&self->topic, 0));
}

TEST_F(flush, an_attach_believes_nothing_that_only_the_cache_has)
{
	fail_with_the_index(&self->topic);
	ASSERT_EQ(-EIO, weir_admin_detach(admin()));
	disk_fix();
	ASSERT_EQ(0, weir_admin_attach(admin(), DISK_STORE));
	ASSERT_EQ(1, partition_status(&self->topic, 0).epoch);
	ASSERT_EQ(1, topic_end(&self->topic, 0));
	put_one(&self->topic, BY_WRITE, 1, 0);
	disk_restart();
	expect_numbers(CONSUMER(&self->topic), 0, 2);
}

TEST_F(flush, nor_does_it_vouch_for_what_a_reader_keeps_there)
{
	fail_with_the_index(&self->topic);
	expect_numbers(CONSUMER(&self->topic), 0, 2);
	ASSERT_EQ(-EIO, weir_admin_detach(admin()));
	disk_fix();
	ASSERT_EQ(0, weir_admin_attach(admin(), DISK_STORE));
	expect_bad_range(&self->topic, 0, 2);
}

TEST_F(flush, waiters_share_one)
{
	uint64_t before;

	create_settled(&self->topic);
	before = partition_status(&self->topic, 0).flushes;
	wait_together(&self->topic, WAITERS, 0);
	ASSERT_LE(partition_status(&self->topic, 0).flushes - before, 2);
	expect_ring(&self->topic, 1 + WAITERS);
}

/* Asking the module could itself start a flush, so this looks at the disk. */
static bool on_disk(uint64_t place, uint8_t number)
{
	char start[16 * KIB], value[WRITER_RECORD / 2];

	memset(value, number, sizeof(value));
	disk_read(place, start, sizeof(start));
	return memmem(start, sizeof(start), value, sizeof(value));
}

TEST_F(flush, one_comes_unasked_after_the_window_and_not_long_before)
{
	static const enum write_path ways[] = { BY_STAGING, BY_WRITE, BY_DIRECT, BY_DIRECT };
	struct topic *quick = &self->topic, slow;
	struct writer writer;
	uint8_t number = 101;
	uint64_t place;

	create_settled(&slow);
	writer = writer_open(&slow, BY_WRITE, WEIR_ACKS_APPENDED);
	ASSERT_EQ(0, writer_put(&writer, 100));

	topic_create(quick, SETTINGS(.flush_ms = 100, .flags = WEIR_TOPIC_DIRECT));
	put_one(quick, BY_STAGING, 0, 0);
	place = disk_segment_place(quick);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		writer = writer_open(quick, ways[i], WEIR_ACKS_NONE);
		for (int again = 0; again < 2; again++, number++) {
			ASSERT_EQ(0, writer_send(&writer, number));
			WAIT_UNTIL(on_disk(place, number));
		}
	}
	place = disk_segment_place(&slow);
	ASSERT_FALSE(on_disk(place, 100));

	/* A shorter interval holds for what is already waiting, too. */
	topic_alter(&slow, SETTINGS(.flush_ms = 100));
	WAIT_UNTIL(on_disk(place, 100));
}

/* Write two lines in each flush interval, which by default is two lines a second. */
TEST_F(flush, a_trickle_costs_at_most_three_times_a_plain_file)
{
	int plain = MUST(open(DISK_STORE "/plain", O_WRONLY | O_CREAT | O_APPEND, 0600));
	uint64_t start, by_weir, by_file, flushes;
	int fd;

	topic_create(&self->topic, SETTINGS(.budget = 64 * MIB, .flush_ms = 40));
	fd = topic_open(&self->topic, O_WRONLY);
	start = disk_bytes_written();
	for (uint64_t line = 0; line < 2ULL * TRICKLES; line += 2) {
		numbered_write(fd, 0, line, 2);
		WAIT_UNTIL(partition_status(&self->topic, 0).flushed == line + 2);
	}
	by_weir = disk_bytes_written() - start;
	flushes = partition_status(&self->topic, 0).flushes;
	ASSERT_EQ(TRICKLES, flushes);

	start = disk_bytes_written();
	for (uint64_t line = 0; line < 2ULL * TRICKLES; line += 2) {
		numbered_write(plain, 0, line, 2);
		ASSERT_EQ(0, fdatasync(plain));
	}
	by_file = disk_bytes_written() - start;
	TH_LOG("weir wrote %lu KiB, the file %lu KiB", by_weir / KIB, by_file / KIB);
	ASSERT_GT(by_weir, 0);
	ASSERT_LE(by_weir, 3 * by_file);
}

TEST_F(flush, a_job_that_only_the_journal_has_is_no_loss_after_a_power_cut)
{
	struct weir_producer *producer;
	struct weir_consumer *worker;

	topic_create(&self->topic, SETTINGS(.flush_ms = LONG_MS));
	producer = PRODUCER(&self->topic);
	commit_numbers(producer, 0, 1, 8);
	worker = WORKER(&self->topic);
	next_record(worker);
	MUST(weir_consumer_sync(worker, TIMEOUT_MS));
	disk_save();
	weir_consumer_close(worker);
	weir_producer_close(producer);
	module_unload();
	disk_restore();
	CHECK_EQ(0, module_load("dir=" DISK_STORE));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).lost);
	CHECK_EQ(0, next_record(WORKER(&self->topic)).offset);
}

TEST_HARNESS_MAIN
