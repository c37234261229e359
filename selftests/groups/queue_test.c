// SPDX-License-Identifier: GPL-2.0
/* Work queues: leases, verdicts, dead letters, and what is kept of them. */
#include "common/kernel.h"

#include <glob.h>

#include "common/disk.h"
#include "common/faulty_disk.h"
#include "jobs.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))

TOPIC_FIXTURE(queue)

static struct weir_record expect_job(struct weir_consumer *worker, uint64_t offset,
				     uint32_t deliveries)
{
	struct weir_record record = next_record(worker);

	CHECK_EQ(offset, record.offset);
	CHECK_EQ(offset, number_in(&record));
	CHECK_EQ(deliveries, record.deliveries);
	return record;
}

static void finish_job(struct weir_consumer *worker, uint64_t offset, uint32_t deliveries)
{
	struct weir_record record = expect_job(worker, offset, deliveries);

	CHECK_EQ(0, weir_consumer_ack(worker, &record));
}

static void expect_nothing(struct weir_consumer *worker)
{
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
}

static uint64_t lag(const struct topic *topic)
{
	return group_place(topic, GROUP, 0).lag;
}

TEST_F(queue, a_partition_runs_up_to_4096_jobs_at_once)
{
	struct weir_consumer *worker;
	int running = 0;

	CREATE();
	add_numbers(&self->topic, 0, 4097);
	worker = WORKER(&self->topic, .max_records = 256, .lease_ms = LONG_MS);
	while (running < 4096)
		running += MUST(weir_consumer_poll(worker, 1, 0));
	ASSERT_EQ(4096, running);
	expect_nothing(worker);
}

TEST_F(queue, a_record_goes_to_one_worker_at_a_time)
{
	struct weir_consumer *a, *b;
	struct weir_record first;

	CREATE();
	add_numbers(&self->topic, 0, 3);
	a = WORKER(&self->topic, .lease_ms = LONG_MS);
	b = WORKER(&self->topic, .lease_ms = LONG_MS);
	first = expect_job(a, 0, 1);
	finish_job(b, 1, 1);
	finish_job(a, 2, 1);
	expect_nothing(b);
	CHECK_EQ(1, group_place(&self->topic, GROUP, 0).leased);
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).offset);
	CHECK_EQ(1, lag(&self->topic));
	CHECK_EQ(-ESTALE, weir_consumer_ack(b, &first));
	CHECK_EQ(0, weir_consumer_ack(a, &first));
	CHECK_EQ(-ESTALE, weir_consumer_ack(a, &first));
	CHECK_EQ(3, group_place(&self->topic, GROUP, 0).offset);
}

#define SHARED_RECORDS 400

static void work_to_end(const struct topic *topic, uint32_t flags, uint32_t batch,
			uint32_t (*done)[SHARED_RECORDS])
{
	struct weir_consumer *worker = WORKER(topic, .flags = flags | WEIR_CONSUMER_TO_END,
					      .max_records = batch, .lease_ms = LONG_MS);
	int count;

	while ((count = weir_consumer_poll(worker, 1, TIMEOUT_MS)) > 0) {
		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(worker, i);

			CHECK_EQ(record->offset, number_in(record));
			CHECK_EQ(1, record->deliveries);
			__atomic_add_fetch(&done[record->partition][record->offset], 1,
					   __ATOMIC_RELAXED);
			CHECK_EQ(0, weir_consumer_ack(worker, record));
		}
	}
	CHECK_EQ(-ENODATA, count);
}

TEST_F(queue, workers_share_partitions_across_segments)
{
	uint32_t(*done)[SHARED_RECORDS] = shared_memory(2 * sizeof(*done));
	pid_t pids[3];

	CREATE(.partitions = 2, .budget = 2 * MIB, .max_record = 2 * KIB);
	for (int i = 0; i < 2; i++)
		send_numbers(PRODUCER(&self->topic), i, 0, SHARED_RECORDS, KIB);
	for (int i = 0; i < 3; i++)
		CHILD(pids[i])
			work_to_end(&self->topic, i == 2 ? WEIR_CONSUMER_COPY : 0, 1 + 20 * i,
				    done);
	for (int i = 0; i < 3; i++)
		join_child(pids[i]);
	for (int i = 0; i < 2 * SHARED_RECORDS; i++)
		CHECK_EQ(1, done[i % 2][i / 2]);
}

TEST_F(queue, partitions_take_turns_and_can_be_paused)
{
	struct weir_consumer *worker;

	CREATE(.partitions = 2);
	worker = WORKER(&self->topic, .lease_ms = LONG_MS);
	MUST(weir_consumer_fd(worker));
	expect_nothing(worker);
	CHECK_EQ(0, poll_events(weir_consumer_fd(worker), POLLIN, 0));
	add_numbers(&self->topic, 0, 3);
	add_numbers(&self->topic, 1, 3);
	CHECK_EQ(POLLIN, poll_events(weir_consumer_fd(worker), POLLIN, TIMEOUT_MS));
	for (int i = 0; i < 4; i++)
		expect_job(worker, i / 2, 1);
	MUST(weir_consumer_pause(worker, 0, 0));
	CHECK_EQ(1, expect_job(worker, 2, 1).partition);
	expect_nothing(worker);
	CHECK_EQ(0, poll_events(weir_consumer_fd(worker), POLLIN, 0));
	MUST(weir_consumer_resume(worker, 0, 0));
	CHECK_EQ(0, expect_job(worker, 2, 1).partition);
}

TEST_F(queue, a_release_comes_back_after_its_delay)
{
	struct weir_consumer *worker;
	struct weir_record record;
	uint64_t since;

	CREATE();
	add_numbers(&self->topic, 0, 2);
	worker = WORKER(&self->topic, .flags = WEIR_CONSUMER_TO_END);
	record = expect_job(worker, 0, 1);
	MUST(weir_consumer_release(worker, &record, 0));
	record = expect_job(worker, 0, 2);
	finish_job(worker, 1, 1);
	since = now_ns();
	MUST(weir_consumer_release(worker, &record, 150));
	CHECK_EQ(-ESTALE, weir_consumer_ack(worker, &record));
	finish_job(worker, 0, 3);
	CHECK(now_ns() - since >= 150 * MS);
	CHECK_EQ(-ENODATA, weir_consumer_poll(worker, 1, TIMEOUT_MS));
}

TEST_F(queue, a_lease_runs_out_unless_extended)
{
	struct weir_consumer *slow, *other;
	struct weir_record kept, dropped;

	CREATE();
	add_numbers(&self->topic, 0, 2);
	slow = WORKER(&self->topic, .lease_ms = 50, .max_records = 2);
	other = WORKER(&self->topic);
	CHECK_EQ(2, weir_consumer_poll(slow, 2, TIMEOUT_MS));
	kept = *weir_consumer_record(slow, 0);
	dropped = *weir_consumer_record(slow, 1);
	MUST(weir_consumer_extend(slow, &kept, LONG_MS));
	expect_job(other, 1, 2);
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(other, 1, A_WHILE_MS));
	CHECK_EQ(-ESTALE, weir_consumer_extend(slow, &dropped, LONG_MS));
	CHECK_EQ(-ESTALE, weir_consumer_ack(slow, &dropped));
	CHECK_EQ(0, weir_consumer_ack(slow, &kept));
}

TEST_F(queue, retries_back_off_until_the_attempts_are_spent)
{
	struct weir_consumer *worker;
	struct weir_record record;

	CREATE();
	add_numbers(&self->topic, 0, 1);
	worker = WORKER(&self->topic, .flags = WEIR_CONSUMER_TO_END, .attempts = 4,
			.backoff_ms = 50);
	record = expect_job(worker, 0, 1);
	for (int retry = 0; retry < 3; retry++) {
		uint64_t since = now_ns();

		MUST(weir_consumer_release(worker, &record, -1));
		record = expect_job(worker, 0, retry + 2);
		CHECK(now_ns() - since >= (50 * MS << retry));
	}
	MUST(weir_consumer_release(worker, &record, -1));
	CHECK_EQ(0, lag(&self->topic));
	CHECK_EQ(-ENODATA, weir_consumer_poll(worker, 1, TIMEOUT_MS));
}

/* As NAME=VALUE, each with a space after it. */
static const char *headers_of(const struct weir_record *record)
{
	static char text[1024];
	struct weir_header header;
	size_t place = 0;
	int used = 0;

	text[0] = '\0';
	while (MUST(weir_record_header(record, &place, &header)))
		used += snprintf(text + used, sizeof(text) - used, "%.*s=%.*s ",
				 (int)header.name_length, header.name, (int)header.value_length,
				 (const char *)header.value);
	return text;
}

TEST_F(queue, a_dead_letter_keeps_its_origin)
{
	const struct weir_header own[] = { { "weir.uid", 8, "0", 1 }, { "colour", 6, "red", 3 } };
	const struct weir_record *letter;
	struct weir_consumer *worker;
	struct weir_record record;
	char expected[1024];
	struct topic dead;
	pid_t sender;

	CREATE(.partitions = 2, .mode = 0666);
	topic_create(&dead, SETTINGS(.flush_ms = TIMEOUT_MS));
	add_numbers(&self->topic, 1, 1);
	CHILD(sender) {
		become(ALICE);
		MUST(weir_producer_send_sync(
			PRODUCER(&self->topic),
			MESSAGE(.value = "job", .value_length = 3, .key = "k", .key_length = 1,
				.headers = own, .header_count = 2, .event_time = 77, .partition = 1,
				.flags = WEIR_TO_PARTITION | WEIR_HAS_EVENT_TIME),
			TIMEOUT_MS, NULL, NULL));
	}
	join_child(sender);
	worker = WORKER(&self->topic, .dead_letter = dead.name);
	finish_job(worker, 0, 1);
	record = next_record(worker);
	MUST(weir_consumer_reject(worker, weir_consumer_record(worker, 0)));
	CHECK_EQ(1, partition_status(&dead, 0).flushed);
	CHECK_EQ(-ESTALE, weir_consumer_reject(worker, weir_consumer_record(worker, 0)));
	CHECK_EQ(1, topic_end(&dead, 0));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 1).lag);

	letter = topic_record(&dead, 0);
	CHECK(value_is(letter, "job") && letter->key_length == 1 && letter->event_time == 77);
	snprintf(expected, sizeof(expected),
		 "weir.topic=%s weir.partition=1 weir.offset=1 weir.epoch=%u weir.group=" GROUP
		 " weir.deliveries=1 weir.pid=%d weir.uid=%d colour=red ",
		 self->topic.name, record.epoch, sender, ALICE);
	ASSERT_STREQ(expected, headers_of(letter));
}

TEST_F(queue, a_job_that_the_dead_letter_topic_refuses_is_kept)
{
	struct weir_consumer *worker;
	struct topic dead;

	CREATE();
	topic_create(&dead, SETTINGS(SMALL_RING));
	send_numbers(PRODUCER(&self->topic), 0, 0, 1, 4 * KIB);
	worker = WORKER(&self->topic, .dead_letter = dead.name, .attempts = 1);
	expect_job(worker, 0, 1);
	MUST(weir_consumer_reject(worker, weir_consumer_record(worker, 0)));
	expect_nothing(worker);
	CHECK_EQ(WEIR_JOB_FAILED, job_at(&self->topic, 0).state);
	CHECK(strstr(job_at(&self->topic, 0).reason, dead.name));
}

static void take_and_die(const struct topic *topic, uint32_t deliveries)
{
	pid_t pid;

	CHILD(pid) {
		expect_job(WORKER(topic, .lease_ms = LONG_MS), 0, deliveries);
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	kill_child(pid);
}

TEST_F(queue, a_death_wakes_another_worker)
{
	pid_t holder, waiter;

	CREATE();
	add_numbers(&self->topic, 0, 1);
	CHILD(holder) {
		expect_job(WORKER(&self->topic, .lease_ms = LONG_MS), 0, 1);
		raise(SIGSTOP);
	}
	wait_stopped(holder);
	CHILD(waiter)
		finish_job(WORKER(&self->topic), 0, 2);
	wait_blocked(waiter, SYS_ppoll);
	kill_child(holder);
	join_child(waiter);
}

TEST_F(queue, a_record_that_kills_its_workers_is_set_aside)
{
	struct topic dead;

	CREATE();
	topic_create(&dead, NULL);
	add_numbers(&self->topic, 0, 2);
	take_and_die(&self->topic, 1);
	take_and_die(&self->topic, 2);
	finish_job(WORKER(&self->topic, .attempts = 2, .dead_letter = dead.name), 1, 1);
	CHECK_EQ(0, lag(&self->topic));
	CHECK_EQ(0, number_in(topic_record(&dead, 0)));
	CHECK(strstr(headers_of(topic_record(&dead, 0)), "weir.deliveries=3 "));
}

TEST_F(queue, finished_stays_finished_across_a_reload)
{
	struct weir_consumer *worker;

	CREATE();
	add_numbers(&self->topic, 0, 6);
	worker = WORKER(&self->topic, .lease_ms = LONG_MS);
	for (int i = 0; i < 5; i++) {
		if (i % 2)
			expect_job(worker, i, 1);
		else
			finish_job(worker, i, 1);
	}
	MUST(weir_consumer_sync(worker, TIMEOUT_MS));
	MUST(weir_consumer_close(worker));
	module_reload();
	worker = WORKER(&self->topic);
	finish_job(worker, 1, 2);
	finish_job(worker, 3, 2);
	finish_job(worker, 5, 1);
	MUST(weir_consumer_close(worker));
	module_reload();
	expect_nothing(WORKER(&self->topic));
}

/*
 * Take a record for each letter of @states, and finish those with an f. Then leave the store as
 * a power cut may: the group's file is up to date, but only the first @kept records are there.
 */
static void work_until_a_cut(const struct topic *topic, const char *states, uint64_t kept)
{
	struct path dir = topic_directory(STORE, topic_status(topic).id);
	struct weir_consumer *worker;

	add_numbers(topic, 0, kept);
	module_unload();
	shell("cp -a %s /tmp/synced", dir.text);
	CHECK_EQ(0, module_load(""));
	add_numbers(topic, 0, strlen(states) - kept);
	worker = WORKER(topic, .lease_ms = LONG_MS);
	for (int i = 0; states[i]; i++) {
		if (states[i] == 'f')
			finish_job(worker, i, 1);
		else
			expect_job(worker, i, 1);
	}
	MUST(weir_consumer_close(worker));
	module_unload();
	shell("cp %1$s/group-* /tmp/synced && rm -r %1$s && mv /tmp/synced %1$s", dir.text);
	CHECK_EQ(0, module_load(""));
	CHECK_EQ(kept, topic_end(topic, 0));
	add_numbers(topic, 0, 1);
}

TEST_F(queue, a_cut_that_takes_only_unfinished_jobs_is_a_loss_and_no_rewind)
{
	struct weir_consumer *worker;

	CREATE();
	work_until_a_cut(&self->topic, "f-f---", 3);
	worker = WORKER(&self->topic);
	expect_gap(worker, -EPIPE, 3, 3);
	finish_job(worker, 1, 2);
	finish_job(worker, 3, 1);
	expect_nothing(worker);
}

TEST_F(queue, a_rewind_counts_the_finished_records_from_where_the_log_ends)
{
	struct weir_consumer *worker;

	CREATE();
	work_until_a_cut(&self->topic, "f-f-ff--", 3);
	worker = WORKER(&self->topic);
	expect_gap(worker, -ESTALE, 3, 2);
	expect_gap(worker, -EPIPE, 3, 3);
	finish_job(worker, 1, 2);
	finish_job(worker, 3, 1);
	expect_nothing(worker);
}

TEST_F(queue, a_member_that_takes_over_is_told_of_the_same_rewind)
{
	struct weir_consumer *member;

	CREATE();
	work_until_a_cut(&self->topic, "f-f-ff--", 3);
	member = MEMBER(&self->topic, .flags = WEIR_CONSUMER_CHANGE_GROUP);
	expect_gap(member, -ESTALE, 3, 2);
	expect_numbers(member, 1, 3);
}

TEST_F(queue, finished_work_frees_its_space)
{
	struct weir_settings settings = WEIR_INIT(weir_settings, SMALL_RING, DECLARED);
	struct weir_consumer *worker;
	struct weir_record first;
	uint64_t full;

	MUST(weir_settings_preset(&settings, "queue"));
	topic_create(&self->topic, &settings);
	send_numbers(PRODUCER(&self->topic), 0, 0, 100, KIB);
	full = topic_status(&self->topic).bytes;
	worker = WORKER(&self->topic, .lease_ms = LONG_MS);
	first = expect_job(worker, 0, 1);
	for (int i = 1; i < 100; i++)
		finish_job(worker, i, 1);
	CHECK_EQ(0, partition_status(&self->topic, 0).start);
	MUST(weir_consumer_ack(worker, &first));
	WAIT_UNTIL(partition_status(&self->topic, 0).start == 100);
	CHECK(topic_status(&self->topic).bytes < full / 2);
}

TEST_F(queue, an_overrun_is_told_once)
{
	struct weir_consumer *worker;
	uint64_t start;

	CREATE(STEADY_RING);
	worker = WORKER(&self->topic);
	add_numbers(&self->topic, 0, 1);
	finish_job(worker, 0, 1);
	add_numbers(&self->topic, 0, 2 * LAP);
	start = partition_status(&self->topic, 0).start;
	expect_gap(worker, -EPIPE, 1, start - 1);
	finish_job(WORKER(&self->topic), start, 1);
	finish_job(worker, start + 1, 1);
	CHECK_EQ(start - 1, group_place(&self->topic, GROUP, 0).lost);
}

TEST_F(queue, a_pair_hangs_up_once_every_partition_is_done)
{
	struct weir_consumer_options options[] = {
		WEIR_INIT(weir_consumer_options, .max_records = 1),
		WEIR_INIT(weir_consumer_options, .group = GROUP),
		WEIR_INIT(weir_consumer_options, .group = GROUP, .sharing = WEIR_SHARE_QUEUE),
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		struct weir_producer *producer;
		struct weir_consumer *consumer;
		int fds[2];

		MUST(weir_pair(fds, &WEIR_INIT(weir_pair_options, .partitions = 3)));
		MUST(weir_consumer_open_fd(&consumer, fds[0], &options[i]));
		MUST(weir_producer_open_fd(&producer, fds[1], NULL));
		send_numbers(producer, 1, 0, 1, 64);
		MUST(weir_producer_close(producer));
		close(fds[1]);
		CHECK_EQ(0, next_record(consumer).offset);
		if (options[i].sharing == WEIR_SHARE_QUEUE) {
			MUST(weir_consumer_release(consumer, weir_consumer_record(consumer, 0),
						   50));
			finish_job(consumer, 0, 2);
		}
		for (int again = 0; again < 2; again++)
			CHECK_EQ(-ENOTCONN, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
		MUST(weir_consumer_close(consumer));
	}
}

/* Flip a byte in the value that is numbered 1. */
static void corrupt_second_record(uint64_t id)
{
	char pattern[64], bytes[4 * KIB], *value = NULL;
	glob_t found;

	snprintf(pattern, sizeof(pattern), STORE "/%016llx/0-*.log", (unsigned long long)id);
	CHECK_EQ(0, glob(pattern, 0, NULL, &found));
	for (size_t i = 0; !value && i < found.gl_pathc; i++) {
		int fd = MUST(open(found.gl_pathv[i], O_RDWR));

		value = memmem(bytes, MUST(read(fd, bytes, sizeof(bytes))), "\1\1\1\1\1\1\1\1", 8);
		if (value)
			CHECK_EQ(1, pwrite(fd, "x", 1, value - bytes));
		close(fd);
	}
	CHECK(value);
	globfree(&found);
}

TEST_F(queue, damage_is_reported_and_counted_as_lost)
{
	struct weir_consumer *worker;
	uint64_t id;

	CREATE();
	id = topic_status(&self->topic).id;
	for (int i = 0; i < 3; i++)
		add_numbers(&self->topic, 0, 1);
	module_unload();
	corrupt_second_record(id);
	CHECK_EQ(0, module_load(""));
	worker = WORKER(&self->topic, .max_records = 8);
	finish_job(worker, 0, 1);
	expect_gap(worker, -EBADMSG, 1, 1);
	finish_job(worker, 2, 1);
	CHECK_EQ(0, lag(&self->topic));
	CHECK_EQ(1, group_place(&self->topic, GROUP, 0).lost);
}

TEST_F(queue, refusals)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options, .group = GROUP,
							 .sharing = WEIR_SHARE_QUEUE);
	struct weir_consumer *worker, *refused;
	int fd;

	CREATE();
	add_numbers(&self->topic, 0, 2);
	options.dead_letter = self->topic.name;
	CHECK_EQ(-EINVAL, weir_consumer_open(&refused, self->topic.name, &options));
	options.dead_letter = "missing";
	CHECK_EQ(-ENOENT, weir_consumer_open(&refused, self->topic.name, &options));
	worker = WORKER(&self->topic);
	options = WEIR_INIT(weir_consumer_options, .group = GROUP);
	CHECK_EQ(-EPROTOTYPE, weir_consumer_open(&refused, self->topic.name, &options));
	CHECK_EQ(-EINVAL, weir_consumer_seek(worker, 0, 0, WEIR_SEEK_LATEST, 0));
	CHECK_EQ(-EINVAL, weir_consumer_commit(worker));

	expect_job(worker, 0, 1);
	fd = weir_consumer_fd(worker);
	REFUSED(EINVAL, fd, WEIR_IOC_TAKE, weir_take, .lease_ms = 1);
	REFUSED(EINVAL, fd, WEIR_IOC_TAKE, weir_take, .count = 1);
	REFUSED(EBADF, fd, WEIR_IOC_TAKE, weir_take, .cursor = 9, .count = 1, .lease_ms = 1);
	REFUSED(EINVAL, fd, WEIR_IOC_SETTLE, weir_settle, .count = 0);
	REFUSED(EINVAL, fd, WEIR_IOC_SETTLE, weir_settle, .count = 1, .verdict = WEIR_LOSE + 1);
	REFUSED(EINVAL, fd, WEIR_IOC_SETTLE, weir_settle, .count = 1, .ms = 1);
	REFUSED(ESTALE, fd, WEIR_IOC_SETTLE, weir_settle, .count = 2);
	CHECK_EQ(1, group_place(&self->topic, GROUP, 0).leased);
}

TEST_HARNESS_MAIN
