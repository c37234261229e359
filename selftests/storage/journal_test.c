// SPDX-License-Identifier: GPL-2.0
/*
 * Replaying the journal. An append-only store directory keeps checkpoints from removing
 * its files, which can then be put beside any earlier state of the store.
 */
#include "common/disk.h"
#include "common/faulty_disk.h"
#include "common/kernel.h"
#include "common/transactions.h"

#define BEFORE DISK_STORE "/before"
#define JOURNAL "journal-*"

FIXTURE(journal)
{
	struct topic topic;
	struct topic input;
};

FIXTURE_SETUP(journal)
{
	disk_begin("ext4");
}

FIXTURE_TEARDOWN_PARENT(journal)
{
	disk_end();
}

static void stop(void)
{
	CHECK_EQ(0, weir_admin_detach(admin()));
}

static void start(const char *store)
{
	CHECK_EQ(0, weir_admin_attach(admin(), store));
}

/* Copy the store to BEFORE, and keep every journal file from now on. */
static void begin_keeping(void)
{
	stop();
	shell("cd %s && mkdir before && cp -a store.* ???????????????? before && chattr +a .",
	      DISK_STORE);
	start(DISK_STORE);
}

/* BEFORE is now what a power cut leaves if nothing but the journal had reached the disk. */
static void end_keeping(void)
{
	stop();
	shell("cd %s && chattr -a . && cp %s before", DISK_STORE, JOURNAL);
}

static int journal_files(const char *store)
{
	return count_files(path_of("%s", store), JOURNAL);
}

static void step(struct weir_producer *producer, struct weir_consumer *consumer, uint64_t offset)
{
	CHECK_EQ(offset, begin_step(producer, consumer));
	CHECK_EQ(0, weir_transaction_commit(producer, TIMEOUT_MS));
}

static uint64_t transactions_of(const struct topic *topic)
{
	struct weir_producer *producer = PRODUCER(topic, .name = "step");
	uint64_t transactions = weir_producer_progress(producer)->transactions;

	weir_producer_close(producer);
	return transactions;
}

static void run_steps(struct topic *output, struct topic *input)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;

	topic_create(output, NULL);
	topic_create(input, NULL);
	add_numbers(input, 0, 9);
	begin_keeping();
	consumer = STEPPER(input, .max_records = 1);
	producer = PRODUCER(output, .name = "step");
	for (int i = 0; i < 3; i++)
		step(producer, consumer, i);
	/* A plain commit after them, which no replay may take back. */
	next_record(consumer);
	CHECK_EQ(0, weir_consumer_commit(consumer));
	weir_consumer_close(consumer);
	weir_producer_close(producer);
	end_keeping();
}

static void expect_steps(const struct topic *output, const struct topic *input, uint64_t steps)
{
	expect_log(output, 0, steps);
	CHECK_EQ(steps, transactions_of(output));
	CHECK_EQ(steps, group_place(input, GROUP, 0).offset);
}

TEST_F(journal, what_is_missing_is_applied_and_nothing_else)
{
	run_steps(&self->topic, &self->input);
	shell("cd %s && mkdir again && cp %s again", DISK_STORE, JOURNAL);
	start(DISK_STORE);
	expect_log(&self->topic, 0, 3);
	CHECK_EQ(4, group_place(&self->input, GROUP, 0).offset);
	CHECK_EQ(0, journal_files(DISK_STORE));
	stop();

	for (int replays = 0; replays < 2; replays++) {
		start(BEFORE);
		expect_steps(&self->topic, &self->input, 3);
		CHECK_EQ(0, journal_files(BEFORE));
		stop();
		shell("cd %s && cp again/* before", DISK_STORE);
	}
}

TEST_F(journal, a_torn_transaction_is_dropped_whole)
{
	struct file_image image;
	struct path last;

	run_steps(&self->topic, &self->input);
	last = nth_file(path_of(BEFORE), JOURNAL, -1);
	image = image_load(last);
	image.bytes[image.size - 1] ^= 1;
	image_save(last, image);
	start(BEFORE);
	expect_steps(&self->topic, &self->input, 2);
}

TEST_F(journal, it_is_kept_for_a_topic_that_does_not_load)
{
	struct path dir;

	run_steps(&self->topic, &self->input);
	start(DISK_STORE);
	dir = topic_directory(BEFORE, topic_status(&self->topic).id);
	stop();
	shell("cd %s && mkdir aside && mv topic.? aside && echo x | tee topic.0 >topic.1",
	      dir.text);
	start(BEFORE);
	CHECK_EQ(3, group_place(&self->input, GROUP, 0).offset);
	CHECK(journal_files(BEFORE));
	CHECK_EQ(3, weir_producer_progress(PRODUCER(&self->input, .name = "step"))->transactions);
	CHECK_EQ(0, weir_producer_forget(PRODUCER(&self->input, .name = "step")));
	stop();
	shell("cd %s && mv aside/* . && rmdir aside", dir.text);
	start(BEFORE);
	expect_log(&self->topic, 0, 3);
	CHECK_EQ(0, transactions_of(&self->topic));
	CHECK_EQ(0, journal_files(BEFORE));
}

/* Record 0 is synced. Record 1 is committed, but only the cache and the journal have it. */
static void fail_a_flush(struct topic *topic)
{
	struct weir_producer *producer;

	topic_create(topic, NULL);
	producer = PRODUCER(topic, .acks = WEIR_ACKS_SYNCED, .batch_bytes = 1);
	send_numbers(producer, 0, 0, 1, 8);
	disk_break_segment(topic);
	commit_numbers(producer, 1, 1, 8);
	WAIT_UNTIL(partition_status(topic, 0).bad_end);
	disk_fix();
	weir_producer_close(producer);
}

static void expect_restored(const struct topic *topic)
{
	struct weir_consumer *consumer = CONSUMER(topic, .max_records = 1);

	expect_numbers(consumer, 0, 1);
	expect_gap(consumer, -EBADMSG, 1, 1);
	CHECK_EQ(2, next_record(consumer).offset);
	CHECK_EQ(1, number_in(weir_consumer_record(consumer, 0)));
	CHECK_EQ(3, topic_end(topic, 0));
	CHECK_EQ(0, journal_files(DISK_STORE));
	weir_consumer_close(consumer);
}

TEST_F(journal, it_restores_what_a_failed_flush_lost)
{
	fail_a_flush(&self->topic);
	disk_restart();
	expect_restored(&self->topic);
}

TEST_F(journal, it_does_so_though_the_cache_still_has_it)
{
	fail_a_flush(&self->topic);
	stop();
	start(DISK_STORE);
	expect_restored(&self->topic);
	disk_restart();
	expect_restored(&self->topic);
}

TEST_F(journal, it_is_kept_while_a_reader_maps_what_a_failed_flush_lost)
{
	struct weir_consumer *consumer;
	struct weir_record lent;

	fail_a_flush(&self->topic);
	consumer = CONSUMER(&self->topic, .max_records = 1);
	next_record(consumer);
	lent = next_record(consumer);
	stop();
	start(DISK_STORE);
	CHECK_EQ(1, number_in(&lent));
	CHECK_EQ(1, journal_files(DISK_STORE));
	weir_consumer_close(consumer);
	disk_restart();
	expect_restored(&self->topic);
}

static void step_over_a_failed_flush(struct topic *output, struct topic *input, bool queue)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;

	topic_create(output, NULL);
	fail_a_flush(input);
	producer = PRODUCER(output);
	consumer = queue ? WORKER(input) : STEPPER(input, .max_records = 1);
	step(producer, consumer, 0);
	CHECK_EQ(1, begin_step(producer, consumer));
	CHECK_EQ(-EIO, weir_transaction_commit(producer, TIMEOUT_MS));
	weir_consumer_close(consumer);
	weir_producer_close(producer);
	stop();
	start(DISK_STORE);

	producer = PRODUCER(output);
	consumer = queue ? WORKER(input) : STEPPER(input, .max_records = 1);
	expect_gap(consumer, -EBADMSG, 1, 1);
	step(producer, consumer, 2);
	CHECK_EQ(2, topic_end(output, 0));
}

TEST_F(journal, a_member_cannot_finish_input_that_a_replay_may_append_again)
{
	step_over_a_failed_flush(&self->topic, &self->input, false);
}

TEST_F(journal, nor_can_a_worker)
{
	step_over_a_failed_flush(&self->topic, &self->input, true);
}

/* Of a metadata file's two copies, the one that the next save overwrites. */
static struct path older_copy(struct path dir, const char *pattern)
{
	uint64_t generations[2];

	for (int copy = 0; copy < 2; copy++) {
		struct file_image image = image_load(nth_file(dir, pattern, copy));

		generations[copy] = weir_le64(((struct weir_meta_header *)image.bytes)->generation);
		free(image.bytes);
	}
	return nth_file(dir, pattern, generations[1] < generations[0]);
}

TEST_F(journal, it_outlasts_offsets_that_only_the_cache_has)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	struct path dir;

	topic_create(&self->topic, NULL);
	topic_create(&self->input, SETTINGS(.flush_ms = LONG_MS));
	dir = topic_directory(DISK_STORE, topic_status(&self->input).id);
	add_numbers(&self->input, 0, 3);
	consumer = STEPPER(&self->input, .max_records = 1);
	producer = PRODUCER(&self->topic);
	for (int i = 0; i < 2; i++) {
		step(producer, consumer, i);
		WAIT_UNTIL(!journal_files(DISK_STORE));
	}
	disk_break_file(older_copy(dir, "group-*"));
	step(producer, consumer, 2);
	weir_consumer_close(consumer);
	weir_producer_close(producer);
	CHECK_EQ(-EIO, weir_admin_detach(admin()));
	disk_fix();
	start(DISK_STORE);
	WAIT_UNTIL(!journal_files(DISK_STORE));

	/* What a power cut would leave now. */
	file_set("/proc/sys/vm/drop_caches", "1");
	shell("cd %s && mkdir before && cp -a store.* ???????????????? before", DISK_STORE);
	stop();
	start(BEFORE);
	CHECK_EQ(3, group_place(&self->input, GROUP, 0).offset);
}

TEST_F(journal, what_was_compressed_and_then_retired_is_not_appended_again)
{
	struct weir_producer *producer;
	uint64_t end;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_COMPRESS));
	begin_keeping();
	producer = PRODUCER(&self->topic);
	CHECK_EQ(0, weir_transaction_begin(producer));
	numbered_send(producer, 0, 0, 300);
	CHECK_EQ(0, weir_transaction_commit(producer, TIMEOUT_MS));
	weir_producer_close(producer);
	WAIT_UNTIL(
		count_files(topic_directory(DISK_STORE, topic_status(&self->topic).id), "*.pack"));
	topic_alter(&self->topic, SETTINGS(.retain_ms = 1));
	WAIT_UNTIL(partition_status(&self->topic, 0).start);
	end = topic_end(&self->topic, 0);
	end_keeping();
	start(DISK_STORE);
	CHECK_EQ(end, topic_end(&self->topic, 0));
}

TEST_F(journal, what_has_retired_is_not_appended_again)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(SMALL_RING));
	begin_keeping();
	producer = PRODUCER(&self->topic);
	for (int i = 0; i < 10; i++)
		commit_numbers(producer, 50ULL * i, 50, KIB);
	weir_producer_close(producer);
	CHECK(partition_status(&self->topic, 0).start > 100);
	end_keeping();
	start(DISK_STORE);
	expect_log(&self->topic, 400, 500);
	stop();
	start(BEFORE);
	expect_log(&self->topic, 400, 500);
}

TEST_F(journal, acks_out_of_order_are_replayed_around_unfinished_work)
{
	struct weir_producer *producer;
	struct weir_consumer *worker;

	topic_create(&self->topic, NULL);
	topic_create(&self->input, NULL);
	add_numbers(&self->input, 0, 5);
	begin_keeping();
	worker = WORKER(&self->input, .lease_ms = LONG_MS);
	producer = PRODUCER(&self->topic);
	step(producer, worker, 0);
	next_record(worker);
	step(producer, worker, 2);
	step(producer, worker, 3);
	weir_consumer_close(worker);
	weir_producer_close(producer);
	end_keeping();

	start(BEFORE);
	CHECK_EQ(3, topic_end(&self->topic, 0));
	worker = WORKER(&self->input, .lease_ms = LONG_MS);
	CHECK_EQ(1, next_record(worker).offset);
	CHECK_EQ(4, next_record(worker).offset);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
}

TEST_F(journal, a_full_disk_fails_the_commit_and_no_later_one)
{
	struct weir_producer *producer;

	topic_create(&self->topic, NULL);
	producer = PRODUCER(&self->topic, .name = "step");
	commit_numbers(producer, 0, 1, 8);
	WAIT_UNTIL(!journal_files(DISK_STORE));
	disk_fill();
	begin_numbers(producer, 900, 1, 64 * KIB);
	CHECK_EQ(-ENOSPC, weir_transaction_commit(producer, TIMEOUT_MS));
	disk_make_room();
	commit_numbers(producer, 1, 1, 8);
	weir_producer_close(producer);
	disk_restart();
	expect_log(&self->topic, 0, 2);
	CHECK_EQ(2, transactions_of(&self->topic));
}

TEST_F(journal, a_stop_or_a_deletion_ends_commits)
{
	struct weir_producer *producer;

	topic_create(&self->topic, NULL);
	topic_create(&self->input, NULL);
	producer = PRODUCER(&self->input);
	commit_numbers(producer, 0, 1, 8);
	begin_numbers(producer, 1, 1, 8);
	topic_delete(&self->input);
	CHECK_EQ(-ENODEV, weir_transaction_commit(producer, TIMEOUT_MS));

	producer = PRODUCER(&self->topic, .name = "step");
	commit_numbers(producer, 0, 1, 8);
	begin_numbers(producer, 1, 1, 8);
	stop();
	CHECK_EQ(0, journal_files(DISK_STORE));
	start(DISK_STORE);
	CHECK_EQ(-ESHUTDOWN, weir_transaction_commit(producer, TIMEOUT_MS));
	CHECK_EQ(1, transactions_of(&self->topic));
}

TEST_HARNESS_MAIN
