// SPDX-License-Identifier: GPL-2.0
/* Failed and waiting jobs: kept, counted, listed and stored, however many there are. */
#include "common/kernel.h"

#include "common/faulty_disk.h"
#include "jobs.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))
#define MANY 30000
#define BLOCKS_MAX 200000

TOPIC_FIXTURE(jobs)

static void fail_next(struct weir_consumer *worker, uint64_t offset, const char *reason)
{
	struct weir_record job = next_record(worker);

	CHECK_EQ(offset, job.offset);
	MUST(weir_consumer_reject_because(worker, &job, reason));
}

TEST_F(jobs, each_state_is_counted_listed_and_stored)
{
	struct weir_group_status place;
	struct weir_consumer *worker;
	struct weir_record record;
	int64_t due;

	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 5);
	worker = WORKER(&self->topic, .attempts = 2, .lease_ms = LONG_MS);
	for (int attempt = 1; attempt <= 2; attempt++) {
		record = next_record(worker);
		MUST(weir_consumer_retry(worker, &record, "no route"));
	}
	record = next_record(worker);
	MUST(weir_consumer_release(worker, &record, HOUR_MS));
	record = next_record(worker);
	MUST(weir_consumer_ack(worker, &record));
	next_record(worker);

	place = group_place(&self->topic, GROUP, 0);
	CHECK(place.failed == 1 && place.retrying == 1 && place.leased == 1 && place.lag == 3);
	CHECK(place.holds && !place.declared);
	CHECK_EQ(WEIR_JOB_RUNNING, job_at(&self->topic, 3).state);
	due = job_at(&self->topic, 1).due;
	MUST(weir_consumer_close(worker));
	module_reload();

	CHECK_EQ(3, count_jobs(&self->topic, JOBS(.states = ANY_STATE)));
	CHECK_EQ(WEIR_JOB_FAILED, job_at(&self->topic, 0).state);
	CHECK_EQ(2, job_at(&self->topic, 0).attempts);
	ASSERT_STREQ("no route", job_at(&self->topic, 0).reason);
	CHECK(llabs(job_at(&self->topic, 1).due - due) < (int64_t)(10 * MS));
	CHECK_EQ(WEIR_JOB_WAITING, job_at(&self->topic, 3).state);
	CHECK_EQ(1, job_at(&self->topic, 3).attempts);
}

TEST_F(jobs, a_failed_job_can_be_retried_or_discarded)
{
	struct weir_consumer *worker;
	struct weir_record record;
	uint64_t count;

	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 3);
	worker = WORKER(&self->topic);
	for (int i = 0; i < 3; i++)
		fail_next(worker, i, NULL);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
	MUST(weir_jobs_retry(self->topic.name, JOBS(.flags = WEIR_JOBS_AT_OFFSET, .offset = 1),
			     &count));
	CHECK_EQ(1, count);
	record = next_record(worker);
	CHECK(record.offset == 1 && record.deliveries == 1);
	MUST(weir_jobs_discard(self->topic.name, JOBS(), &count));
	CHECK_EQ(2, count);
	MUST(weir_consumer_ack(worker, &record));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).lost);
	WAIT_UNTIL(partition_status(&self->topic, 0).start == 3);
}

static void note_outcome(const struct weir_record *record, uint32_t outcome, const char *reason,
			 void *context)
{
	snprintf(context, 64, "%d: %u %s", (int)record->offset, outcome, reason);
}

TEST_F(jobs, dropping_is_asked_for_by_name)
{
	char told[64] = "";

	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 1);
	fail_next(WORKER(&self->topic, .flags = WEIR_CONSUMER_DROP_FAILED,
			 .on_reject = note_outcome, .context = told),
		  0, "stale");
	ASSERT_STREQ("0: 2 stale", told);
	CHECK_EQ(1, group_place(&self->topic, GROUP, 0).offset);
}

TEST_F(jobs, a_long_reason_is_cut_between_characters)
{
	char reason[WEIR_REASON_MAX + 16];

	memset(reason, 'x', sizeof(reason));
	strcpy(reason + WEIR_REASON_MAX - 1, "\xc3\xa9 and more");
	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 1);
	fail_next(WORKER(&self->topic), 0, reason);
	CHECK_EQ(WEIR_REASON_MAX - 1, strlen(job_at(&self->topic, 0).reason));
}

TEST_F(jobs, a_job_from_an_earlier_poll_can_become_a_dead_letter)
{
	struct weir_consumer *worker;
	struct weir_record first;
	struct topic dead;

	CREATE(QUEUE);
	topic_create(&dead, NULL);
	add_numbers(&self->topic, 0, 2);
	worker = WORKER(&self->topic, .dead_letter = dead.name, .lease_ms = LONG_MS);
	first = next_record(worker);
	next_record(worker);
	MUST(weir_consumer_reject(worker, &first));
	CHECK_EQ(0, number_in(topic_record(&dead, 0)));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).failed);
}

/* Of each three jobs one fails, one waits and one is finished. */
static void settle_many(const struct topic *topic, uint64_t total)
{
	struct weir_consumer *worker = WORKER(topic, .max_records = 256, .lease_ms = LONG_MS);
	char reason[32];

	while (total) {
		int count = MUST(weir_consumer_poll(worker, 1, TIMEOUT_MS));

		for (int i = 0; i < count; i++, total--) {
			const struct weir_record *job = weir_consumer_record(worker, i);

			snprintf(reason, sizeof(reason), "because of %d", (int)job->offset);
			if (job->offset % 3 == 0)
				MUST(weir_consumer_reject_because(worker, job, reason));
			else if (job->offset % 3 == 1)
				MUST(weir_consumer_release(worker, job, HOUR_MS));
			else
				MUST(weir_consumer_ack(worker, job));
		}
	}
	MUST(weir_consumer_sync(worker, TIMEOUT_MS));
	MUST(weir_consumer_close(worker));
}

static void finish_many(const struct topic *topic, uint64_t total)
{
	struct weir_consumer *worker = WORKER(topic, .max_records = 256, .lease_ms = LONG_MS);

	while (total) {
		int count = MUST(weir_consumer_poll(worker, 1, TIMEOUT_MS));

		for (int i = 0; i < count; i++, total--) {
			const struct weir_record *job = weir_consumer_record(worker, i);

			CHECK(number_in(job) == job->offset && job->offset % 3 != 2);
			MUST(weir_consumer_ack(worker, job));
		}
	}
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
	MUST(weir_consumer_sync(worker, TIMEOUT_MS));
	MUST(weir_consumer_close(worker));
}

/* In memory these would take 1.1 MiB, which is more than the user may have. */
TEST_F(jobs, any_number_are_kept_in_bounded_memory)
{
	uint64_t count, id;
	pid_t pid;

	CREATE(QUEUE, .budget = 16 * MIB, .mode = 0666);
	id = topic_status(&self->topic).id;
	add_numbers(&self->topic, 0, MANY);
	module_set("user_memory", MIB);
	CHILD(pid) {
		keep_capabilities(0);
		settle_many(&self->topic, MANY);
	}
	join_child(pid);
	module_reload();

	CHECK_EQ(1, topic_files(id, "tasks-*"));
	CHECK_EQ(MANY / 3, group_place(&self->topic, GROUP, 0).failed);
	CHECK_EQ(MANY / 3, group_place(&self->topic, GROUP, 0).retrying);
	CHECK_EQ(MANY / 3, count_jobs(&self->topic, JOBS()));
	ASSERT_STREQ("because of 29997", job_at(&self->topic, 29997).reason);
	MUST(weir_jobs_retry(self->topic.name, JOBS(.states = WEIR_JOB_FAILED | WEIR_JOB_WAITING),
			     &count));
	CHECK_EQ(2 * MANY / 3, count);
	finish_many(&self->topic, count);
	CHECK_EQ(0, topic_files(id, "tasks-*"));
}

TEST_F(jobs, a_users_storage_for_them_is_limited)
{
	unsigned long usual = module_set("user_job_storage", 8 * KIB);
	pid_t pid;

	CREATE(QUEUE, .mode = 0666);
	add_numbers(&self->topic, 0, WEIR_BLOCK_TASKS + 1);
	CHILD(pid) {
		struct weir_consumer *worker = WORKER(&self->topic);

		keep_capabilities(0);
		for (int i = 0; i < WEIR_BLOCK_TASKS; i++)
			fail_next(worker, i, "a reason that there is no room for");
		CHECK_EQ(-EDQUOT, weir_consumer_poll(worker, 1, 0));
	}
	join_child(pid);
	module_set("user_job_storage", usual);
	CHECK_EQ(WEIR_BLOCK_TASKS, group_place(&self->topic, GROUP, 0).failed);
	ASSERT_STREQ("", job_at(&self->topic, 0).reason);
}

TEST_F(jobs, those_that_expire_are_lost_by_count)
{
	struct weir_group_status place;

	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 1500);
	settle_many(&self->topic, 1500);
	add_numbers(&self->topic, 0, 10);
	topic_alter(&self->topic, SETTINGS(.retain_ms = 1));
	WAIT_UNTIL(partition_status(&self->topic, 0).start == 1510);
	place = group_place(&self->topic, GROUP, 0);
	CHECK(place.lost == 1010 && !place.failed && !place.lag);
	module_reload();
	expect_gap(WORKER(&self->topic), -EPIPE, 0, 1010);
	CHECK_EQ(1010, group_place(&self->topic, GROUP, 0).lost);
}

static void flip_first_byte(struct path file)
{
	struct file_image image = image_load(file);

	image.bytes[0] ^= 1;
	image_save(file, image);
}

TEST_F(jobs, a_block_that_cannot_be_read_harms_no_other)
{
	struct weir_job unreadable;
	uint64_t count, failed;
	struct path file;

	CREATE(QUEUE);
	add_numbers(&self->topic, 0, 1500);
	settle_many(&self->topic, 1500);
	file = nth_file(topic_directory(STORE, topic_status(&self->topic).id), "tasks-*", 0);
	module_unload();
	flip_first_byte(file);
	CHECK_EQ(0, module_load(""));

	unreadable = job_at(&self->topic, 0);
	CHECK(unreadable.unreadable);
	failed = group_place(&self->topic, GROUP, 0).failed;
	CHECK(failed > 500 && group_place(&self->topic, GROUP, 0).lag == 1000 - failed);
	CHECK_EQ(-EIO, weir_jobs_retry(self->topic.name, JOBS(), &count));
	CHECK_EQ(failed - unreadable.unreadable, count);
	CHECK_EQ(unreadable.unreadable, group_place(&self->topic, GROUP, 0).failed);

	flip_first_byte(file);
	ASSERT_STREQ("because of 0", job_at(&self->topic, 0).reason);
	flip_first_byte(file);
	MUST(weir_jobs_discard(self->topic.name, JOBS(), &count));
	CHECK_EQ(unreadable.unreadable, count);
	CHECK_EQ(count, group_place(&self->topic, GROUP, 0).lost);
}

static void fail_all(const struct topic *topic, uint64_t total, const char *reason)
{
	struct weir_consumer *worker = WORKER(topic, .lease_ms = LONG_MS);

	add_numbers(topic, 0, total);
	for (uint64_t i = 0; i < total; i++)
		fail_next(worker, i, reason);
	MUST(weir_consumer_sync(worker, TIMEOUT_MS));
	MUST(weir_consumer_close(worker));
}

static struct path tasks_file(const struct topic *topic)
{
	return nth_file(topic_directory(STORE, topic_status(topic).id), "tasks-*", 0);
}

TEST_F(jobs, nor_does_one_that_goes_bad_while_it_is_loaded)
{
	CREATE(QUEUE);
	fail_all(&self->topic, 100, NULL);
	MUST(truncate(tasks_file(&self->topic).text, 0));
	add_numbers(&self->topic, 0, 1);
	CHECK_EQ(100, next_record(WORKER(&self->topic)).offset);
}

static void consume_and_crash(const struct topic *topic, struct weir_consumer *worker,
			      const struct weir_record *job)
{
	struct weir_producer *producer = PRODUCER(topic);

	MUST(weir_transaction_begin(producer));
	MUST(weir_transaction_consume(producer, worker, job));
	commit_and_crash(topic, producer, worker);
}

TEST_F(jobs, an_unreadable_block_stops_a_replay_only_until_the_loss_is_accepted)
{
	struct weir_consumer *worker;
	struct weir_record job;
	struct path file;
	uint64_t count;

	CREATE(QUEUE);
	fail_all(&self->topic, 100, NULL);
	MUST(weir_jobs_retry(self->topic.name, JOBS(), &count));
	file = tasks_file(&self->topic);
	keep_group_files(&self->topic);
	worker = WORKER(&self->topic);
	job = next_record(worker);
	consume_and_crash(&self->topic, worker, &job);
	MUST(truncate(file.text, 0));
	MUST(weir_admin_attach(admin(), NULL));
	CHECK_EQ(ENOENT, ERRNO(access(self->topic.path, F_OK)));

	shell("weir stop && weir start --accept-loss");
	CHECK_EQ(100, job_at(&self->topic, 0).unreadable);
	add_numbers(&self->topic, 0, 1);
	CHECK_EQ(100, next_record(WORKER(&self->topic)).offset);
}

/* List one failed job in each of the most blocks. Filling those in earnest takes 25 million. */
static void forge_most_blocks(struct path file)
{
	struct {
		struct weir_section section;
		struct weir_disk_block block;
	} entry = { { htole32(WEIR_SECTION_TASKS), htole32(sizeof(entry.block)) },
		    { .count = htole16(1),
		      .failed = htole16(1),
		      .place = htole32(1),
		      .length = htole32(sizeof(struct weir_disk_job)) } };
	struct file_image image = image_load(file);
	struct weir_meta_header *header = (void *)image.bytes;
	struct weir_span payload = { image_payload(image), le32toh(header->length) };
	size_t end = sizeof(*header) + payload.left;
	struct weir_disk_share *share;

	share = (void *)weir_section_take(&payload, WEIR_SECTION_SHARE, sizeof(*share));
	share->next = htole64(BLOCKS_MAX);
	image.size = end + BLOCKS_MAX * sizeof(entry);
	header->length = htole32(image.size - sizeof(*header));
	image.bytes = realloc(image.bytes, image.size);
	CHECK(image.bytes);
	for (uint64_t i = 0; i < BLOCKS_MAX; i++) {
		entry.block.first = htole64(i);
		entry.block.last = htole64(i);
		memcpy(image.bytes + end + i * sizeof(entry), &entry, sizeof(entry));
	}
	image_save_valid(file, image);
}

TEST_F(jobs, the_most_blocks_refuse_a_new_job_but_not_a_replay)
{
	const uint32_t count = BLOCKS_MAX + 2, size = sizeof(struct weir_record_header);
	struct weir_append append = WEIR_INIT(weir_append, .records = calloc(count, size),
					      .length = count * size, .count = count);
	struct weir_producer *producer;
	struct weir_consumer *worker;
	struct weir_record job;
	uint64_t discarded;
	struct path dir;

	CREATE(.budget = 16 * MIB, .flush_ms = HOUR_MS);
	producer = PRODUCER(&self->topic);
	MUST(weir_producer_append(producer, &append, TIMEOUT_MS, NULL));
	MUST(weir_producer_close(producer));
	MUST(weir_consumer_close(WORKER(&self->topic)));
	dir = topic_directory(STORE, topic_status(&self->topic).id);
	MUST(weir_admin_detach(admin()));
	for (int i = 0; i < 2; i++)
		forge_most_blocks(nth_file(dir, "group-*", i));
	MUST(weir_admin_attach(admin(), NULL));
	worker = WORKER(&self->topic, .lease_ms = LONG_MS);
	CHECK_EQ(-EDQUOT, weir_consumer_poll(worker, 1, 0));

	/* The replay lacks this discard, and still needs a block for the job that was left running. */
	keep_group_files(&self->topic);
	MUST(weir_jobs_discard(self->topic.name,
			       JOBS(.flags = WEIR_JOBS_IN_PARTITION | WEIR_JOBS_AT_OFFSET,
				    .offset = 1),
			       &discarded));
	job = next_record(worker);
	MUST(weir_consumer_release(worker, &job, HOUR_MS));
	job = next_record(worker);
	CHECK_EQ(BLOCKS_MAX + 1, job.offset);
	consume_and_crash(&self->topic, worker, &job);
	MUST(weir_admin_attach(admin(), NULL));
	CHECK_EQ(1, group_place(&self->topic, GROUP, 0).lag);
	CHECK_EQ(BLOCKS_MAX, next_record(WORKER(&self->topic)).offset);
}

TEST_F(jobs, those_that_are_discarded_give_their_space_back)
{
	static char reason[WEIR_REASON_MAX + 1];
	struct stat before, after;
	int fd;

	CREATE(QUEUE);
	fail_all(&self->topic, 1200, memset(reason, 'x', WEIR_REASON_MAX));
	MUST(stat(tasks_file(&self->topic).text, &before));
	fd = topic_open(&self->topic, O_RDONLY);
	MUST(ioctl(fd, WEIR_IOC_JOBS,
		   &(struct weir_jobs){ .action = WEIR_JOBS_DISCARD,
					.states = WEIR_JOB_FAILED,
					.uid = OWN_USER,
					.end = 1160,
					.group = GROUP }));
	close(fd);
	MUST(stat(tasks_file(&self->topic).text, &after));
	CHECK(after.st_blocks < before.st_blocks / 4);
	module_reload();
	ASSERT_STREQ(reason, job_at(&self->topic, 1199).reason);
}

TEST_F(jobs, those_in_memory_are_counted_as_lost_after_a_crash)
{
	CREATE(.flags = WEIR_TOPIC_FREE_FINISHED | WEIR_TOPIC_MEMORY, .when_full = WEIR_FULL_BLOCK);
	fail_all(&self->topic, 5, NULL);
	/* A copy of a store that is attached is what a crash leaves. */
	shell("cp -a %s /tmp/crashed", topic_directory(STORE, topic_status(&self->topic).id).text);
	shell("d=%s && weir stop && cp /tmp/crashed/* $d && rm -r /tmp/crashed && weir start",
	      topic_directory(STORE, topic_status(&self->topic).id).text);
	CHECK_EQ(5, group_place(&self->topic, GROUP, 0).lost);
	expect_gap(WORKER(&self->topic), -EPIPE, 0, 5);
}

TEST_F(jobs, a_reset_does_not_hide_those_that_expired)
{
	CREATE(QUEUE);
	fail_all(&self->topic, 5, NULL);
	topic_alter(&self->topic, SETTINGS(.retain_ms = 1, .set = WEIR_SET_DISCARD));
	WAIT_UNTIL(partition_status(&self->topic, 0).start == 5);
	MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_LATEST, 0));
	CHECK_EQ(5, group_place(&self->topic, GROUP, 0).lost);
}

TEST_F(jobs, refusals)
{
	char buffer[4096];
	int fd;

	CREATE(QUEUE, .mode = 0666);
	CHECK_EQ(-ESRCH, weir_jobs_retry(self->topic.name, JOBS(), NULL));
	add_numbers(&self->topic, 0, 1);
	fail_next(WORKER(&self->topic), 0, NULL);
	CHECK_EQ(-EINVAL,
		 weir_jobs_retry(self->topic.name, JOBS(.states = WEIR_JOB_RUNNING), NULL));
	CHECK_EQ(-ENXIO,
		 weir_jobs_retry(self->topic.name,
				 JOBS(.flags = WEIR_JOBS_IN_PARTITION, .partition = 1), NULL));
	AS_USER(ALICE) {
		CHECK_EQ(-ESRCH, weir_jobs_discard(self->topic.name, JOBS(), NULL));
		CHECK_EQ(-EPERM, weir_jobs_discard(self->topic.name,
						   JOBS(.flags = WEIR_JOBS_OF_USER), NULL));
	}
	fd = topic_open(&self->topic, O_RDONLY);
	REFUSED(EINVAL, fd, WEIR_IOC_JOBS, weir_jobs, .states = ANY_STATE, .end = 1,
		.buffer = (uintptr_t)buffer, .buffer_size = 64, .group = GROUP);
	REFUSED(EFAULT, fd, WEIR_IOC_JOBS, weir_jobs, .states = ANY_STATE, .end = 1, .buffer = 8,
		.buffer_size = sizeof(buffer), .group = GROUP);
	REFUSED(EBADF, topic_open(&self->topic, O_WRONLY), WEIR_IOC_JOBS, weir_jobs, .end = 1);
	CHECK_EQ(1, group_place(&self->topic, GROUP, 0).failed);
}

TEST_HARNESS_MAIN
