// SPDX-License-Identifier: GPL-2.0
/* Segments are rewritten, so that unfinished jobs keep no finished one's space. */
#include "common/kernel.h"

#include "common/faulty_disk.h"
#include "jobs.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))
#define BUDGET (256 * KIB)
#define JOB_BYTES KIB
#define JOBS_IN_BUDGET (BUDGET / JOB_BYTES)
#define FAILED 3
#define WAITING 40

TOPIC_FIXTURE(rewrite)

/* One job fails, one waits for an hour, and so does every @each after those. */
static void work(struct weir_consumer *worker, uint64_t total, uint64_t each)
{
	while (total) {
		int count = MUST(weir_consumer_poll(worker, 1, TIMEOUT_MS));

		for (int i = 0; i < count; i++, total--) {
			const struct weir_record *job = weir_consumer_record(worker, i);

			CHECK_EQ(job->offset, number_in(job));
			if (job->offset % each == FAILED)
				MUST(weir_consumer_reject(worker, job));
			else if (job->offset == WAITING)
				MUST(weir_consumer_release(worker, job, HOUR_MS));
			else
				MUST(weir_consumer_ack(worker, job));
		}
	}
}

static struct weir_consumer *pass_through(const struct topic *topic, uint64_t total, size_t length,
					  uint64_t each)
{
	struct weir_consumer *worker = WORKER(topic, .max_records = 16, .lease_ms = LONG_MS);
	pid_t producer;

	CHILD(producer)
		send_numbers(PRODUCER(topic), 0, 0, total, length);
	work(worker, total, each);
	join_child(producer);
	return worker;
}

static void finish_kept(const struct topic *topic, struct weir_consumer *worker, uint64_t kept)
{
	uint64_t count;

	MUST(weir_jobs_retry(topic->name, JOBS(.states = WEIR_JOB_FAILED | WEIR_JOB_WAITING),
			     &count));
	CHECK_EQ(kept, count);
	while (kept)
		for (int i = 0, got = MUST(weir_consumer_poll(worker, 1, TIMEOUT_MS)); i < got;
		     i++, kept--) {
			const struct weir_record *job = weir_consumer_record(worker, i);

			CHECK_EQ(job->offset, number_in(job));
			CHECK_EQ(0, weir_record_sender(job)->uid);
			MUST(weir_consumer_ack(worker, job));
		}
	CHECK_EQ(0, group_place(topic, GROUP, 0).lost);
	CHECK_EQ(0, group_place(topic, GROUP, 0).lag);
}

TEST_F(rewrite, ten_budgets_pass_a_failed_and_a_waiting_job)
{
	CREATE(QUEUE, SMALL_RING);
	MUST(weir_consumer_close(pass_through(&self->topic, 10 * JOBS_IN_BUDGET, JOB_BYTES, ~0U)));
	/* The space comes back by itself, and not just when the ring is full. */
	WAIT_UNTIL(topic_status(&self->topic).bytes <= BUDGET / 4);
	CHECK(topic_status(&self->topic).records < JOBS_IN_BUDGET / 4);
	module_reload();
	finish_kept(&self->topic, WORKER(&self->topic), 2);
	WAIT_UNTIL(partition_status(&self->topic, 0).start == 10 * JOBS_IN_BUDGET);
}

TEST_F(rewrite, so_they_do_on_every_kind_of_topic_that_blocks)
{
	static const uint32_t kinds[] = {
		0,
		WEIR_TOPIC_FREE_FINISHED | WEIR_TOPIC_COMPRESS,
		WEIR_TOPIC_FREE_FINISHED | WEIR_TOPIC_MEMORY,
		WEIR_TOPIC_HOLD_READERS | WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT |
			WEIR_TOPIC_NO_CHECKSUM,
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		CREATE(SMALL_RING, .flags = kinds[i], .when_full = WEIR_FULL_BLOCK);
		finish_kept(&self->topic,
			    pass_through(&self->topic, 3 * JOBS_IN_BUDGET, JOB_BYTES, ~0U), 2);
	}
}

TEST_F(rewrite, so_they_do_when_they_are_short_batches)
{
	for (int checksums = 0; checksums < 2; checksums++) {
		CREATE(SMALL_RING, .when_full = WEIR_FULL_BLOCK,
		       .flags = (WEIR_TOPIC_HOLD_READERS | IPC_FLAGS) &
				~(checksums ? WEIR_TOPIC_NO_CHECKSUM : 0));
		finish_kept(&self->topic, pass_through(&self->topic, 3000, 128, 5), 601);
	}
}

TEST_F(rewrite, short_batches_never_make_a_ring_grow)
{
	struct weir_consumer *worker;
	struct weir_producer *producer;
	uint64_t sent = 0;

	CREATE(SMALL_RING, .when_full = WEIR_FULL_BLOCK,
	       .flags = (WEIR_TOPIC_HOLD_READERS | IPC_FLAGS) & ~WEIR_TOPIC_NO_CHECKSUM);
	worker = WORKER(&self->topic, .max_records = 256, .lease_ms = LONG_MS);
	producer = PRODUCER(&self->topic, .flags = WEIR_PRODUCER_NONBLOCK);
	WAIT_UNTIL(({
		while (!send_numbered(producer, sent, 8))
			sent++;
		partition_status(&self->topic, 0).bytes >= BUDGET * 3 / 4;
	}));
	/* As full batches, a quarter of these jobs would take more than all of them do now. */
	work(worker, sent, 4);
	for (int i = 0; i < 15; i++) {
		sent += !send_numbered(producer, sent, 8);
		sleep_ms(A_WHILE_MS);
		ASSERT_LE(partition_status(&self->topic, 0).bytes, BUDGET);
	}
	ASSERT_EQ(0, group_place(&self->topic, GROUP, 0).lost);
}

TEST_F(rewrite, a_failure_in_every_segment_does_not_fill_the_ring)
{
	CREATE(QUEUE, SMALL_RING);
	finish_kept(&self->topic, pass_through(&self->topic, 1500, JOB_BYTES, 12), 126);
}

TEST_F(rewrite, a_ring_of_two_segments_is_enough)
{
	CREATE(QUEUE, .budget = BUDGET, .max_record = 120 * KIB);
	finish_kept(&self->topic, pass_through(&self->topic, 100, 10 * KIB, ~0U), 2);
}

TEST_F(rewrite, a_ring_that_fills_after_its_worker_has_caught_up_makes_room)
{
	struct weir_consumer *worker;

	CREATE(QUEUE, .budget = BUDGET, .max_record = 120 * KIB, .flush_ms = 10);
	worker = WORKER(&self->topic);
	for (uint64_t next = 0; next < 12; next++) {
		send_numbers(PRODUCER(&self->topic), 0, next, 1, 60 * KIB);
		work(worker, 1, ~0U);
		/* Wait for the end of the search for finished jobs that the worker set off. */
		sleep_ms(2 * A_WHILE_MS);
	}
	finish_kept(&self->topic, worker, 1);
}

TEST_F(rewrite, a_topic_that_rejects_makes_room_first)
{
	struct weir_consumer *worker;

	CREATE(SMALL_RING, .when_full = WEIR_FULL_REJECT);
	worker = WORKER(&self->topic, .max_records = 16);
	for (uint64_t next = 0; next < 500; next += 100) {
		send_numbers(PRODUCER(&self->topic), 0, next, 100, JOB_BYTES);
		work(worker, 100, ~0U);
	}
	finish_kept(&self->topic, worker, 2);
}

TEST_F(rewrite, a_topic_that_has_just_rejected_takes_jobs_as_soon_as_others_are_finished)
{
	struct weir_consumer *worker;
	uint64_t sent = 0;

	CREATE(SMALL_RING, .when_full = WEIR_FULL_REJECT);
	worker = WORKER(&self->topic, .max_records = 256, .lease_ms = LONG_MS);
	send_numbers(PRODUCER(&self->topic), 0, sent, 50, JOB_BYTES);
	work(worker, sent = 50, ~0U);
	for (int round = 0; round < 5; round++) {
		struct weir_producer *producer = PRODUCER(&self->topic);
		uint64_t first = sent;
		int error;

		while (!(error = send_numbered(producer, sent, JOB_BYTES) ?:
					 weir_producer_flush(producer, TIMEOUT_MS)))
			sent++;
		CHECK_EQ(-ENOBUFS, error);
		CHECK(sent - first > JOBS_IN_BUDGET / 4);
		work(worker, sent - first, ~0U);
		CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
	}
}

/* Leaves 200 jobs, of which the first 150 or so are rewritten. */
static void make_gaps(const struct topic *topic)
{
	MUST(weir_consumer_close(pass_through(topic, 200, JOB_BYTES, ~0U)));
	WAIT_UNTIL(topic_status(topic).records < 40);
}

/* Read to the end. Returns how many records were reported lost; *@got is how many came. */
static uint64_t read_all(struct weir_consumer *reader, uint64_t *got)
{
	uint64_t lost = 0, kept = 0;
	int count;

	for (*got = 0; (count = weir_consumer_poll(reader, 1, TIMEOUT_MS)) != -ENODATA;) {
		lost += count == -EPIPE ? weir_consumer_loss(reader)->count : !MUST(count);
		for (int i = 0; i < count; i++, ++*got) {
			const struct weir_record *record = weir_consumer_record(reader, i);

			CHECK_EQ(record->offset, number_in(record));
			kept += record->offset == FAILED || record->offset == WAITING;
		}
	}
	CHECK_EQ(2, kept);
	MUST(weir_consumer_close(reader));
	return lost;
}

TEST_F(rewrite, gaps_are_a_loss_only_to_those_who_were_due_the_records)
{
	uint64_t got, lost, lines = 0;
	const char *text;

	CREATE(QUEUE, SMALL_RING);
	MUST(weir_group_reset(self->topic.name, "audit", OWN_USER, 0, WEIR_SEEK_EARLIEST, 0));
	make_gaps(&self->topic);
	module_reload();

	CHECK_EQ(0, read_all(CONSUMER(&self->topic, .flags = WEIR_CONSUMER_TO_END), &got));
	lost = read_all(CONSUMER(&self->topic, .flags = WEIR_CONSUMER_TO_END, .group = "audit"),
			&got);
	CHECK(got < 40);
	CHECK_EQ(200 - got, lost);
	CHECK_EQ(lost, group_place(&self->topic, "audit", 0).lost);

	/* The offset is in a value's first byte, and fills the rest. */
	for (int fd = topic_open(&self->topic, O_RDONLY | O_NONBLOCK); lines < 2; lines++) {
		static char value[JOB_BYTES + 1];

		CHECK_EQ(sizeof(value), read(fd, value, sizeof(value)));
		text = value;
		CHECK_EQ(lines ? WAITING : FAILED, text[0]);
	}
}

TEST_F(rewrite, a_queue_that_is_reset_gets_what_is_left_and_loses_nothing)
{
	uint64_t got;

	CREATE(QUEUE, SMALL_RING);
	make_gaps(&self->topic);
	MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_EARLIEST, 0));
	module_reload();
	CHECK_EQ(topic_status(&self->topic).records, group_place(&self->topic, GROUP, 0).lag);
	CHECK_EQ(0, read_all(WORKER(&self->topic, .flags = WEIR_CONSUMER_TO_END, .max_records = 8,
				    .lease_ms = LONG_MS),
			     &got));
	CHECK_EQ(topic_status(&self->topic).records, got);
}

TEST_F(rewrite, a_reset_during_a_rewrite_keeps_the_unfinished_jobs)
{
	for (int delay_ms = 0; delay_ms < 24; delay_ms += 4) {
		uint64_t got;

		CREATE(QUEUE, SMALL_RING, .flush_ms = 10);
		MUST(weir_consumer_close(pass_through(&self->topic, 200, JOB_BYTES, ~0U)));
		sleep_ms(delay_ms);
		MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_EARLIEST, 0));
		read_all(WORKER(&self->topic, .flags = WEIR_CONSUMER_TO_END, .max_records = 64,
				.lease_ms = LONG_MS),
			 &got);
	}
}

TEST_F(rewrite, lent_bytes_stay_as_they_are)
{
	struct weir_consumer *reader;
	int count;

	CREATE(QUEUE, SMALL_RING);
	send_numbers(PRODUCER(&self->topic), 0, 0, 200, JOB_BYTES);
	reader = CONSUMER(&self->topic);
	count = MUST(weir_consumer_poll(reader, 8, TIMEOUT_MS));
	work(WORKER(&self->topic), 200, ~0U);
	WAIT_UNTIL(topic_status(&self->topic).records < 40);
	for (int i = 0; i < count; i++)
		CHECK_EQ(i, number_in(weir_consumer_record(reader, i)));
}

/* Leaves the store detached, and the topic's files from before the rewrite in /tmp/before. */
static struct path rewrite_once(const struct topic *topic)
{
	struct path dir = topic_directory(STORE, topic_status(topic).id);
	struct weir_consumer *worker;

	send_numbers(PRODUCER(topic), 0, 0, 200, JOB_BYTES);
	MUST(weir_admin_detach(admin()));
	shell("rm -rf /tmp/before && cp -a %s /tmp/before", dir.text);
	MUST(weir_admin_attach(admin(), STORE));
	worker = WORKER(topic);
	work(worker, 200, ~0U);
	MUST(weir_consumer_close(worker));
	WAIT_UNTIL(topic_status(topic).records < 40);
	MUST(weir_admin_detach(admin()));
	return dir;
}

static void expect_sound(const struct topic *topic, uint64_t least, uint64_t most)
{
	uint64_t got;

	shell("weir verify " STORE " >/dev/null");
	shell("n=$(weir dump " STORE " %s --json | wc -l) && [ $n -ge %d ] && [ $n -le %d ]",
	      topic->name, (int)least, (int)most);
	MUST(weir_admin_attach(admin(), STORE));
	CHECK_EQ(0, read_all(CONSUMER(topic, .flags = WEIR_CONSUMER_TO_END), &got));
	CHECK(got <= most);
	finish_kept(topic, WORKER(topic), 2);
}

TEST_F(rewrite, a_cut_after_the_commit_leaves_the_new_segment)
{
	CREATE(QUEUE, SMALL_RING);
	shell("cp -n /tmp/before/0-* %s", rewrite_once(&self->topic).text);
	expect_sound(&self->topic, 2, 40);
}

TEST_F(rewrite, a_cut_before_the_commit_leaves_the_old_ones)
{
	CREATE(QUEUE, SMALL_RING);
	shell("cd %s && for index in *.idx; do [ -e /tmp/before/$index ] || : >$index; done && %s",
	      rewrite_once(&self->topic).text, "cp -n /tmp/before/0-* .");
	expect_sound(&self->topic, 200, 200);
}

TEST_F(rewrite, so_does_a_cut_while_a_failed_one_is_removed)
{
	CREATE(QUEUE, SMALL_RING);
	shell("cd %s && for log in *.log; do [ -e /tmp/before/$log ] || rm $log; done && %s",
	      rewrite_once(&self->topic).text, "cp -n /tmp/before/0-* .");
	expect_sound(&self->topic, 200, 200);
}

TEST_F(rewrite, a_lost_index_costs_no_job)
{
	struct weir_consumer *worker;

	CREATE(QUEUE, SMALL_RING);
	shell(": >%s", nth_file(rewrite_once(&self->topic), "*.idx", 0).text);
	MUST(weir_admin_attach(admin(), STORE));
	worker = WORKER(&self->topic);
	/* If it was the last segment, nothing says where the finished jobs ended. */
	if (topic_end(&self->topic, 0) < 200) {
		CHECK_EQ(1, partition_status(&self->topic, 0).epoch);
		CHECK_EQ(-ESTALE, weir_consumer_poll(worker, 1, 0));
	}
	finish_kept(&self->topic, worker, 2);
}

TEST_F(rewrite, a_salvage_keeps_the_gaps_and_the_jobs)
{
	CREATE(QUEUE, SMALL_RING);
	shell("weir salvage " STORE " /tmp/salvaged >/dev/null && d=%s && rm -r $d && %s",
	      rewrite_once(&self->topic).text,
	      "mv /tmp/salvaged/${d##*/} $d && rm -r /tmp/salvaged");
	expect_sound(&self->topic, 2, 40);
}

TEST_HARNESS_MAIN
