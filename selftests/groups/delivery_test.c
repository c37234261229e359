// SPDX-License-Identifier: GPL-2.0
/* What a group or a queue was to get, it gets or is told of, however its members end. */
#include "common/kernel.h"

#include "common/members.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))
#define HOUR_MS 3600000
#define BATCH 100
#define ATTEMPTS 3

TOPIC_FIXTURE(delivery)

struct tally {
	uint32_t runs[BATCH];
	uint32_t deliveries[BATCH]; /* of the run that finished it */
};

enum style {
	ONE_BY_ONE,
	ACK_AT_END,
	COPY_FIRST
};

static void work_in_batches(const struct topic *topic, enum style style, uint64_t poison,
			    struct tally *tally)
{
	struct weir_consumer *worker = WORKER(topic, .flags = WEIR_CONSUMER_TO_END,
					      .max_records = BATCH, .attempts = ATTEMPTS);
	struct weir_record jobs[BATCH];
	int count;

	while ((count = weir_consumer_poll(worker, BATCH, TIMEOUT_MS)) > 0) {
		for (int i = 0; style == COPY_FIRST && i < count; i++)
			weir_consumer_record(worker, i);
		for (int i = 0; i < count; i++) {
			jobs[i] = *weir_consumer_record(worker, i);
			tally->runs[jobs[i].offset]++;
			if (jobs[i].offset == poison)
				raise(SIGKILL);
			tally->deliveries[jobs[i].offset] = jobs[i].deliveries;
			if (style != ACK_AT_END)
				MUST(weir_consumer_ack(worker, &jobs[i]));
		}
		for (int i = 0; style == ACK_AT_END && i < count; i++)
			MUST(weir_consumer_ack(worker, &jobs[i]));
	}
	CHECK_EQ(-ENODATA, count);
}

/* Start workers until one gets through. */
static struct tally *survive(const struct topic *topic, enum style style, uint64_t poison)
{
	struct tally *tally = shared_memory(sizeof(*tally));
	int status;
	pid_t pid;

	add_numbers(topic, 0, BATCH);
	do {
		CHECK(tally->runs[poison] <= ATTEMPTS + 1);
		CHILD(pid)
			work_in_batches(topic, style, poison, tally);
		CHECK_EQ(pid, waitpid(pid, &status, 0));
	} while (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	CHECK_EQ(0, status);
	CHECK_EQ(0, group_place(topic, GROUP, 0).lag);
	return tally;
}

TEST_F(delivery, a_crash_costs_only_the_running_job_an_attempt)
{
	for (uint64_t poison = 0; poison < BATCH; poison += 50) {
		struct tally *tally;

		CREATE();
		tally = survive(&self->topic, ONE_BY_ONE, poison);
		for (uint64_t i = 0; i < BATCH; i++) {
			CHECK_EQ(i == poison ? ATTEMPTS : 1, tally->runs[i]);
			CHECK_EQ(i != poison, tally->deliveries[i]);
		}
	}
}

TEST_F(delivery, jobs_that_may_have_been_running_are_excused_and_run_alone)
{
	for (enum style style = ACK_AT_END; style <= COPY_FIRST; style++) {
		struct tally *tally;

		CREATE();
		tally = survive(&self->topic, style, 50);
		CHECK_EQ(ATTEMPTS + 1, tally->runs[50]);
		for (uint64_t i = 0; i < BATCH; i++)
			CHECK(i == 50 || (tally->deliveries[i] && tally->runs[i] <= 2));
	}
}

TEST_F(delivery, a_stall_costs_only_the_running_job_an_attempt)
{
	struct weir_consumer *stalled, *other;

	CREATE();
	add_numbers(&self->topic, 0, 3);
	stalled = WORKER(&self->topic, .lease_ms = 1, .max_records = 3);
	CHECK_EQ(3, weir_consumer_poll(stalled, 3, TIMEOUT_MS));
	weir_consumer_record(stalled, 0);
	other = WORKER(&self->topic, .lease_ms = LONG_MS);
	for (int i = 0; i < 3; i++) {
		struct weir_record job = next_record(other);

		CHECK_EQ(job.offset ? 1 : 2, job.deliveries);
	}
}

TEST_F(delivery, a_delay_holds_across_a_reload)
{
	struct weir_consumer *worker;
	struct weir_record job;

	CREATE();
	add_numbers(&self->topic, 0, 2);
	worker = WORKER(&self->topic);
	job = next_record(worker);
	MUST(weir_consumer_release(worker, &job, HOUR_MS));
	job = next_record(worker);
	MUST(weir_consumer_release(worker, &job, 500));
	MUST(weir_consumer_close(worker));
	module_reload();
	worker = WORKER(&self->topic, .lease_ms = LONG_MS);
	job = next_record(worker);
	CHECK_EQ(1, job.offset);
	CHECK_EQ(2, job.deliveries);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
}

TEST_F(delivery, waiting_jobs_do_not_keep_new_ones_out)
{
	const uint64_t waiting = WEIR_TASKS_MAX + 100;
	struct weir_consumer *worker;
	struct weir_record job;
	uint64_t next = 0;

	CREATE();
	add_numbers(&self->topic, 0, waiting);
	worker = WORKER(&self->topic, .max_records = 256, .lease_ms = LONG_MS);
	while (next < waiting)
		for (int i = 0, count = MUST(weir_consumer_poll(worker, 1, 0)); i < count;
		     i++, next++)
			MUST(weir_consumer_release(worker, weir_consumer_record(worker, i),
						   HOUR_MS));

	/*
	 * A job that is released with no delay, and so is always due, must not starve the others
	 * either.
	 */
	add_numbers(&self->topic, 0, 2);
	worker = WORKER(&self->topic);
	for (int tries = 0; (job = next_record(worker)).offset == waiting; tries++) {
		CHECK(tries < 100);
		MUST(weir_consumer_release(worker, &job, 0));
	}
	CHECK_EQ(waiting + 1, job.offset);
}

TEST_F(delivery, a_close_commits_only_what_was_reached)
{
	struct weir_consumer *member;

	CREATE();
	add_numbers(&self->topic, 0, 10);
	member = MEMBER(&self->topic);
	CHECK_EQ(10, weir_consumer_poll(member, 10, TIMEOUT_MS));
	weir_consumer_record(member, 0);
	weir_consumer_record(member, 9);
	MUST(weir_consumer_close(member));

	member = MEMBER(&self->topic);
	CHECK_EQ(9, weir_consumer_poll(member, 9, 1000));
	CHECK_EQ(1, weir_consumer_record(member, 0)->offset);
	MUST(weir_consumer_commit(member));
	MUST(weir_consumer_close(member));
	CHECK_EQ(10, group_place(&self->topic, GROUP, 0).offset);
}

TEST_F(delivery, an_outrun_group_goes_on_from_the_oldest_record)
{
	struct weir_consumer *member;
	uint64_t start;

	CREATE(STEADY_RING);
	member = MEMBER(&self->topic, .whence = WEIR_SEEK_LATEST);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(member, 1, 0));
	MUST(weir_consumer_close(member));
	add_numbers(&self->topic, 0, 2 * LAP);
	start = partition_status(&self->topic, 0).start;
	CHECK_EQ(start, group_place(&self->topic, GROUP, 0).lost);

	member = MEMBER(&self->topic, .whence = WEIR_SEEK_LATEST, .max_records = 1);
	expect_gap(member, -EPIPE, 0, start);
	CHECK_EQ(start, next_record(member).offset);
	CHECK_EQ(start, group_place(&self->topic, GROUP, 0).lost);
}

TEST_F(delivery, a_group_that_has_never_run_is_told_of_its_loss)
{
	uint64_t start;

	CREATE(STEADY_RING, DECLARED);
	add_numbers(&self->topic, 0, 2 * LAP);
	module_reload();
	start = partition_status(&self->topic, 0).start;
	CHECK_EQ(start, group_place(&self->topic, GROUP, 0).lost);
	expect_gap(WORKER(&self->topic), -EPIPE, 0, start);
}

TEST_F(delivery, a_queues_first_group_is_told_of_jobs_that_expired_before_it)
{
	CREATE(.flags = WEIR_TOPIC_FREE_FINISHED, .when_full = WEIR_FULL_BLOCK, .retain_ms = 50);
	add_numbers(&self->topic, 0, 7);
	WAIT_UNTIL(partition_status(&self->topic, 0).start == 7);
	module_reload();
	expect_gap(WORKER(&self->topic), -EPIPE, 0, 7);
	CHECK_EQ(7, group_place(&self->topic, GROUP, 0).lost);
}

TEST_F(delivery, jobs_in_memory_are_reported_lost_after_a_reload)
{
	CREATE(.flags = WEIR_TOPIC_FREE_FINISHED | WEIR_TOPIC_MEMORY, .when_full = WEIR_FULL_BLOCK);
	add_numbers(&self->topic, 0, 7);
	module_reload();
	expect_gap(WORKER(&self->topic), -EPIPE, 0, 7);
}

TEST_HARNESS_MAIN
