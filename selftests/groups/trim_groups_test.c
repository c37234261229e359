// SPDX-License-Identifier: GPL-2.0
/* Groups, queues and followers are told of a trim, and cannot hold it back. */
#include "common/kernel.h"

#include "jobs.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(SMALL_RING, __VA_ARGS__))

TOPIC_FIXTURE(trim_groups)

static void trim(const struct topic *topic, uint32_t whence, uint64_t value)
{
	CHECK_EQ(0, weir_admin_trim(admin(), topic->name, 0, whence, value));
}

static void expect_trimmed(struct weir_consumer *consumer, uint64_t first, uint64_t count)
{
	expect_gap(consumer, -EPIPE, first, count);
	CHECK_EQ(WEIR_LOSS_TRIMMED, weir_consumer_loss(consumer)->cause);
}

static void expect_place(const struct topic *topic, uint64_t lag, uint64_t trimmed)
{
	struct weir_group_status place = group_place(topic, GROUP, 0);

	CHECK_EQ(lag, place.lag);
	CHECK_EQ(trimmed, place.trimmed);
	CHECK_EQ(trimmed, place.lost);
}

TEST_F(trim_groups, a_group_is_told_once_and_counts_it_once)
{
	struct weir_consumer *member;

	CREATE();
	add_numbers(&self->topic, 0, 30);
	member = MEMBER(&self->topic, .max_records = 5);
	expect_numbers(member, 0, 5);
	trim(&self->topic, WEIR_SEEK_OFFSET, 12);
	expect_place(&self->topic, 18, 7);
	expect_trimmed(member, 5, 7);
	expect_place(&self->topic, 18, 7);
	MUST(weir_consumer_close(member));

	trim(&self->topic, WEIR_SEEK_OFFSET, 20);
	module_reload();
	expect_place(&self->topic, 10, 15);
	member = MEMBER(&self->topic);
	expect_trimmed(member, 12, 8);
	MUST(weir_consumer_close(member));
	expect_numbers(MEMBER(&self->topic), 20, 10);
	CHECK_EQ(15, group_place(&self->topic, GROUP, 0).trimmed);
}

TEST_F(trim_groups, a_reset_keeps_the_count_and_cannot_go_below_the_point)
{
	CREATE(DECLARED);
	add_numbers(&self->topic, 0, 10);
	trim(&self->topic, WEIR_SEEK_OFFSET, 4);
	MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_OFFSET, 1));
	expect_place(&self->topic, 6, 4);
	expect_numbers(MEMBER(&self->topic), 4, 6);
}

TEST_F(trim_groups, a_group_that_comes_later_has_lost_nothing)
{
	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 600);
	trim(&self->topic, WEIR_SEEK_OFFSET, 599);
	CHECK_EQ(0, partition_status(&self->topic, 0).unclaimed);
	CHECK_EQ(599, next_record(WORKER(&self->topic)).offset);
	expect_place(&self->topic, 1, 0);
}

TEST_F(trim_groups, it_frees_a_producer_whoever_holds_the_ring)
{
	for (int holder = 0; holder < 3; holder++) {
		struct weir_consumer *reader = NULL;
		pid_t producer;

		if (holder == 0)
			CREATE(.when_full = WEIR_FULL_BLOCK, DECLARED);
		else
			CREATE(.when_full = WEIR_FULL_BLOCK,
			       .flags = holder == 1 ? 0 : IPC_FLAGS | WEIR_TOPIC_HOLD_READERS);
		if (holder == 2)
			reader = CONSUMER(&self->topic);
		CHILD(producer)
			send_numbers(PRODUCER(&self->topic), 0, 0, 300, KIB);
		WAIT_UNTIL(partition_status(&self->topic, 0).error == EAGAIN);
		trim(&self->topic, WEIR_SEEK_OFFSET, 150);
		join_child(producer);
		if (reader)
			expect_trimmed(reader, 0, 150);
		expect_numbers(reader ?: CONSUMER(&self->topic), 150, 150);
	}
}

TEST_F(trim_groups, a_queue_gives_up_all_but_its_running_jobs)
{
	struct weir_record running, released, job;
	struct weir_consumer *worker;

	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 10);
	worker = WORKER(&self->topic, .lease_ms = LONG_MS);
	job = next_record(worker);
	MUST(weir_consumer_reject(worker, &job));
	job = next_record(worker);
	MUST(weir_consumer_release(worker, &job, HOUR_MS));
	running = next_record(worker);
	released = next_record(worker);
	trim(&self->topic, WEIR_SEEK_OFFSET, 7);
	CHECK_EQ(0, count_jobs(&self->topic, JOBS(.states = WEIR_JOB_WAITING | WEIR_JOB_FAILED)));
	expect_place(&self->topic, 5, 5);

	MUST(weir_consumer_ack(worker, &running));
	MUST(weir_consumer_release(worker, &released, 0));
	MUST(weir_consumer_close(worker));
	module_reload();
	worker = WORKER(&self->topic);
	expect_trimmed(worker, 0, 6);
	CHECK_EQ(7, next_record(worker).offset);
	expect_place(&self->topic, 3, 6);
}

TEST_F(trim_groups, a_delayed_job_is_trimmed_like_any_other)
{
	struct weir_producer *producer;
	struct weir_consumer *worker;

	CREATE(QUEUE);
	producer = PRODUCER(&self->topic);
	worker = WORKER(&self->topic);
	for (int i = 0; i < 3; i++)
		MUST(weir_producer_send_message(producer, MESSAGE(.value = "", .delay_ms = HOUR_MS,
								  .flags = WEIR_AFTER_DELAY)));
	MUST(weir_producer_flush(producer, TIMEOUT_MS));
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
	trim(&self->topic, WEIR_SEEK_OFFSET, 2);
	expect_trimmed(worker, 0, 2);
	/* The one that is left still waits, though its batch is cut. */
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
	CHECK_EQ(2, group_place(&self->topic, GROUP, 0).offset);
}

TEST_F(trim_groups, a_job_whose_lease_runs_out_is_not_given_again)
{
	struct weir_consumer *slow, *worker;

	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 1);
	slow = WORKER(&self->topic, .lease_ms = 1);
	CHECK_EQ(0, next_record(slow).offset);
	trim(&self->topic, WEIR_SEEK_LATEST, 0);
	worker = WORKER(&self->topic);
	expect_trimmed(worker, 0, 1);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(slow, 1, 0));
	expect_place(&self->topic, 0, 1);
}

TEST_F(trim_groups, a_rewritten_segment_is_counted_exactly)
{
	struct weir_producer *producer;
	struct weir_consumer *worker;

	CREATE(QUEUE);
	worker = WORKER(&self->topic, .max_records = 50, .lease_ms = LONG_MS);
	producer = PRODUCER(&self->topic);
	send_numbers(producer, 0, 0, 100, KIB);
	MUST(weir_producer_close(producer));
	for (int left = 100; left;) {
		for (int i = 0, got = MUST(weir_consumer_poll(worker, 1, TIMEOUT_MS)); i < got;
		     i++) {
			const struct weir_record *job = weir_consumer_record(worker, i);

			MUST(job->offset % 10 ? weir_consumer_ack(worker, job) :
						weir_consumer_reject(worker, job));
			left--;
		}
	}
	WAIT_UNTIL(partition_status(&self->topic, 0).records < 30);
	MUST(weir_consumer_close(worker));
	/* So that no further rewrite changes the count. */
	topic_alter(&self->topic, SETTINGS(.clear_flags = WEIR_TOPIC_FREE_FINISHED));
	module_reload();
	for (uint64_t point = 15; point <= 40; point += 25) {
		struct weir_consumer *reader;
		uint64_t records = 0;
		int got;

		trim(&self->topic, WEIR_SEEK_OFFSET, point);
		reader = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_TO_END, .max_records = 1);
		while ((got = weir_consumer_poll(reader, 1, TIMEOUT_MS)) != -ENODATA) {
			CHECK_EQ(1, got);
			CHECK(number_in(weir_consumer_record(reader, 0)) >= point);
			records++;
		}
		CHECK_EQ(records, partition_status(&self->topic, 0).records);
		CHECK_EQ(10 - (point + 9) / 10, group_place(&self->topic, GROUP, 0).failed);
	}
}

TEST_F(trim_groups, trimmed_records_are_not_replicated_and_leave_no_follower_behind)
{
	struct weir_consumer *follower, *reader;
	pid_t producer;

	CREATE(.follower_count = 1, .followers = &(struct weir_hold){ GROUP, 0 });
	follower = MEMBER(&self->topic, .flags = WEIR_CONSUMER_MANUAL_COMMIT);
	reader = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_REPLICATED);
	CHILD(producer)
		CHECK_EQ(-ENOLINK, weir_producer_send_sync(
					   PRODUCER(&self->topic, .acks = WEIR_ACKS_REPLICATED),
					   MESSAGE(.value = ""), TIMEOUT_MS, NULL, NULL));
	WAIT_UNTIL(topic_end(&self->topic, 0) == 1);
	trim(&self->topic, WEIR_SEEK_LATEST, 0);
	join_child(producer);
	CHECK_EQ(1, partition_status(&self->topic, 0).high_watermark);
	CHECK(group_place(&self->topic, GROUP, 0).in_sync);
	expect_trimmed(follower, 0, 1);
	expect_trimmed(reader, 0, 1);
}

TEST_HARNESS_MAIN
