// SPDX-License-Identifier: GPL-2.0
/* Delayed jobs: kept from workers until their time, at any number and whatever the clock does. */
#include "common/kernel.h"

#include <linux/fs.h>
#include <sys/epoll.h>
#include <time.h>

#include "common/faulty_disk.h"
#include "jobs.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))
#define AFTER(ms) .flags = WEIR_AFTER_DELAY, .delay_ms = (ms)
#define AT(ns) .flags = WEIR_AT_TIME, .due_time = (ns)
#define SEND(topic, ...) send_one(topic, MESSAGE(.value = "job", .value_length = 3, __VA_ARGS__))
#define HEADER(name, value)                                 \
	.header_count = 1, .headers = &(struct weir_header) \
	{                                                   \
		name, strlen(name), value, strlen(value)    \
	}
#define DELAYED JOBS(.states = WEIR_JOB_DELAYED)
#define HOUR_NS ((int64_t)(HOUR_MS * MS))
#define MILLION 1000000

FIXTURE(delay)
{
	struct topic topic;
	int64_t wall_offset;
};

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	MUST(clock_gettime(clock, &now));
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void set_clock(int64_t ns)
{
	require_guest();
	MUST(clock_settime(CLOCK_REALTIME, &(struct timespec){ ns / 1000000000, ns % 1000000000 }));
}

static int64_t in_hours(int hours)
{
	return read_clock(CLOCK_REALTIME) + hours * HOUR_NS;
}

FIXTURE_SETUP(delay)
{
	scratch_begin();
	self->wall_offset = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME);
}

FIXTURE_TEARDOWN_PARENT(delay)
{
	set_clock(read_clock(CLOCK_BOOTTIME) + self->wall_offset);
	scratch_end();
}

/* Returns 0 once it is appended, or the error. */
static int send_one(const struct topic *topic, const struct weir_message *message)
{
	struct weir_producer *producer = PRODUCER(topic);
	int error = weir_producer_send_sync(producer, message, TIMEOUT_MS, NULL, NULL);

	weir_producer_close(producer);
	return error;
}

/* Send @count jobs that are due in one to two hours, but for every @each, which has no delay. */
static void send_many(const struct topic *topic, uint64_t count, uint64_t each, size_t length)
{
	struct weir_producer *producer = PRODUCER(topic);
	static const char value[KIB];

	for (uint64_t i = 1; i <= count; i++)
		MUST(weir_producer_send_message(producer,
						MESSAGE(.value = value, .value_length = length,
							.flags = i % each ? WEIR_AFTER_DELAY : 0,
							.delay_ms = HOUR_MS + i * 7919 % HOUR_MS)));
	MUST(weir_producer_close(producer));
}

static void finish_next(struct weir_consumer *worker, uint64_t offset)
{
	struct weir_record job = next_record(worker);

	CHECK_EQ(offset, job.offset);
	CHECK_EQ(1, job.deliveries);
	MUST(weir_consumer_ack(worker, &job));
}

/* GROUP has no job that is due, and this many that are delayed. */
static void expect_only_delayed(const struct topic *topic, uint64_t count)
{
	struct weir_consumer *worker = WORKER(topic, .flags = WEIR_CONSUMER_TO_END);
	struct weir_group_status place;

	CHECK_EQ(-ENODATA, weir_consumer_poll(worker, 1, TIMEOUT_MS));
	MUST(weir_consumer_close(worker));
	place = group_place(topic, GROUP, 0);
	CHECK_EQ(count, place.delayed);
	CHECK(place.lag == count && !place.retrying && !place.lost && !place.failed);
}

static int keep_due(const struct weir_job *job, void *due)
{
	*(int64_t *)due = job->due;
	return 1;
}

/* The delayed job at @offset is due at @expected, as nearly as the clocks can be compared. */
static void expect_due(const struct topic *topic, uint64_t offset, int64_t expected)
{
	int64_t due;

	CHECK_EQ(1, weir_jobs_list(topic->name,
				   JOBS(.states = WEIR_JOB_DELAYED, .flags = WEIR_JOBS_AT_OFFSET,
					.offset = offset),
				   keep_due, &due));
	CHECK(llabs(due - expected) < HOUR_NS / 60);
}

TEST_F(delay, a_job_comes_at_its_time_and_holds_up_no_other)
{
	struct weir_consumer *worker;
	int64_t due;

	CREATE(QUEUE);
	worker = WORKER(&self->topic, .attempts = 1);
	MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	MUST(SEND(&self->topic, AT(in_hours(-1))));
	MUST(SEND(&self->topic));
	finish_next(worker, 1);
	finish_next(worker, 2);
	for (int i = 0; i < 2; i++) {
		if (i)
			MUST(SEND(&self->topic, AT(read_clock(CLOCK_REALTIME) + 100 * MS)));
		else
			MUST(SEND(&self->topic, AFTER(100)));
		CHECK_EQ(1, weir_consumer_poll(worker, 1, TIMEOUT_MS));
		CHECK_EQ(1, weir_record_due(weir_consumer_record(worker, 0), &due));
		CHECK(read_clock(CLOCK_REALTIME) >= due);
		/* The wait was no attempt. */
		CHECK_EQ(1, weir_consumer_record(worker, 0)->deliveries);
		MUST(weir_consumer_ack(worker, weir_consumer_record(worker, 0)));
	}
	expect_only_delayed(&self->topic, 1);
}

TEST_F(delay, every_way_of_sending_gives_the_same_header)
{
	const struct weir_message *message = MESSAGE(AFTER(HOUR_MS), HEADER("tag", "x"));
	struct weir_producer *producer;
	struct weir_consumer *reader;
	struct weir_header header;
	void *value;
	int64_t due;

	CREATE(QUEUE);
	producer = PRODUCER(&self->topic);
	CHECK_EQ(1, weir_producer_send_batch(producer, message, 1));
	MUST(weir_producer_reserve(producer, message, 8, &value));
	MUST(weir_producer_commit(producer, 0));
	MUST(weir_transaction_begin(producer));
	MUST(weir_producer_send_message(producer, message));
	MUST(weir_transaction_commit(producer, TIMEOUT_MS));
	MUST(weir_producer_append(producer,
				  &WEIR_INIT(weir_append, .messages = message, .count = 1),
				  TIMEOUT_MS, &(struct weir_append_result){ 0 }));
	MUST(SEND(&self->topic, HEADER(WEIR_HEADER_DELAY, "3600000")));
	MUST(SEND(&self->topic, AFTER(HOUR_MS), HEADER(WEIR_HEADER_AT, "1")));
	expect_only_delayed(&self->topic, 6);

	/* A group that is no queue gets them at once. */
	reader = CONSUMER(&self->topic, .group = "readers", .max_records = 1);
	for (int i = 0; i < 6; i++) {
		const struct weir_record *record;
		size_t place = 0;

		next_record(reader);
		record = weir_consumer_record(reader, 0);
		CHECK_EQ(1, weir_record_due(record, &due));
		CHECK_EQ(record->time + HOUR_NS, due);
		for (uint32_t j = 0; j < record->header_count; j++)
			CHECK_EQ(1, weir_record_header(record, &place, &header));
		CHECK(header.name_length == 10 && !memcmp(header.name, "weir.delay", 10));
		CHECK(header.value_length == 7 && !memcmp(header.value, "3600000", 7));
	}
	/* A program of the first release has no such fields. */
	MUST(send_one(&self->topic,
		      &(struct weir_message){ .size = offsetof(struct weir_message, delay_ms),
					      .delay_ms = 1 }));
	next_record(reader);
	CHECK_EQ(0, weir_record_due(weir_consumer_record(reader, 0), &due));
}

TEST_F(delay, jobs_among_delayed_ones_keep_their_order_across_a_reload)
{
	struct weir_consumer *worker;

	CREATE(QUEUE);
	send_many(&self->topic, 1200, 3, 8);
	worker = WORKER(&self->topic);
	for (int i = 0; i < 100; i++)
		finish_next(worker, 3 * i + 2);
	MUST(weir_consumer_close(worker));
	MUST(SEND(&self->topic, AT(in_hours(5))));
	MUST(SEND(&self->topic));
	module_reload();

	worker = WORKER(&self->topic);
	for (int i = 100; i < 400; i++)
		finish_next(worker, 3 * i + 2);
	finish_next(worker, 1201);
	expect_only_delayed(&self->topic, 801);
	expect_due(&self->topic, 0, in_hours(1));
	expect_due(&self->topic, 1200, in_hours(5));
}

TEST_F(delay, setting_the_clock_back_expires_no_job_before_its_time)
{
	struct topic plain;

	CREATE(QUEUE, .retain_ms = 1000);
	topic_create(&plain, SETTINGS(.retain_ms = 1200));
	MUST(SEND(&self->topic, AT(in_hours(0) + 900 * MS)));
	set_clock(in_hours(-1));
	/* A later record with a longer limit shows that the job's has passed. */
	MUST(SEND(&plain));
	WAIT_UNTIL(partition_status(&plain, 0).start == 1);
	expect_only_delayed(&self->topic, 1);
}

TEST_F(delay, a_time_follows_the_clock_and_a_delay_does_not)
{
	struct weir_consumer *worker;
	pid_t pid;

	CREATE(QUEUE);
	/* Enough for the job file, so that the step finds only summaries in memory. */
	send_many(&self->topic, 600, UINT64_MAX, 8);
	MUST(SEND(&self->topic, AT(in_hours(24))));
	send_many(&self->topic, 600, UINT64_MAX, 8);
	/* The queue first meets these after a step. */
	set_clock(in_hours(5));
	expect_only_delayed(&self->topic, 1201);
	module_reload();

	set_clock(in_hours(-1000));
	expect_only_delayed(&self->topic, 1201);
	expect_due(&self->topic, 0, in_hours(1));
	expect_due(&self->topic, 600, in_hours(1019));
	module_reload();
	CHILD(pid) {
		worker = WORKER(&self->topic);
		finish_next(worker, 600);
	}
	wait_blocked(pid, SYS_ppoll);
	set_clock(in_hours(1020));
	join_child(pid);
	expect_only_delayed(&self->topic, 1200);
	expect_due(&self->topic, 0, in_hours(1));
}

TEST_F(delay, one_sent_under_a_clock_far_ahead_waits_no_longer_than_its_delay)
{
	CREATE(QUEUE);
	set_clock(in_hours(100000));
	MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	module_unload();
	set_clock(in_hours(-100000));
	CHECK_EQ(0, module_load(""));
	expect_only_delayed(&self->topic, 1);
	expect_due(&self->topic, 0, in_hours(1));
}

/* Load the module as after a boot that is @hours later by the wall clock. */
static void reboot(const struct topic *topic, int hours)
{
	struct path dir = topic_directory(STORE, topic_status(topic).id);

	module_unload();
	for (int i = 0; i < 2; i++) {
		struct path file = nth_file(dir, "group-*", i);
		struct file_image image = image_load(file);
		struct weir_span payload = { image.bytes, image.size };
		struct weir_disk_group_state *state;

		weir_take(&payload, sizeof(struct weir_meta_header));
		state = (void *)weir_section_take(&payload, WEIR_SECTION_GROUP_STATE,
						  sizeof(*state));
		state->boot_id[0] ^= 1;
		image_save_valid(file, image);
	}
	set_clock(in_hours(hours));
	CHECK_EQ(0, module_load(""));
}

TEST_F(delay, the_time_between_boots_counts_and_a_clock_that_is_behind_adds_none)
{
	struct weir_consumer *worker;

	CREATE(QUEUE);
	MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	MUST(SEND(&self->topic, AFTER(3 * HOUR_MS)));
	MUST(SEND(&self->topic, AT(in_hours(4))));
	expect_only_delayed(&self->topic, 3);
	reboot(&self->topic, 2);
	worker = WORKER(&self->topic);
	finish_next(worker, 0);
	MUST(weir_consumer_close(worker));

	reboot(&self->topic, -1000);
	expect_only_delayed(&self->topic, 2);
	expect_due(&self->topic, 1, in_hours(1));
	set_clock(in_hours(1003));
	finish_next(WORKER(&self->topic), 2);
}

TEST_F(delay, a_replay_neither_drops_a_delay_nor_ends_one)
{
	struct weir_producer *producer;
	struct weir_consumer *worker;
	struct weir_record job;

	CREATE(QUEUE, .flush_ms = HOUR_MS);
	worker = WORKER(&self->topic);
	MUST(weir_consumer_sync(worker, TIMEOUT_MS));
	keep_group_files(&self->topic);
	MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	MUST(SEND(&self->topic));
	job = next_record(worker);
	producer = PRODUCER(&self->topic);
	MUST(weir_transaction_begin(producer));
	MUST(weir_transaction_consume(producer, worker, &job));
	MUST(weir_producer_send_message(producer, MESSAGE(AFTER(HOUR_MS))));
	commit_and_crash(&self->topic, producer, worker);
	MUST(weir_admin_attach(admin(), NULL));
	expect_only_delayed(&self->topic, 2);
}

TEST_F(delay, a_later_group_finds_it_after_a_rewrite_and_compression)
{
	const uint64_t total = 600;
	struct weir_consumer *worker;
	uint64_t id;

	CREATE(QUEUE, .budget = 2 * MIB, .max_record = 2 * KIB, .flush_ms = 10);
	id = topic_status(&self->topic).id;
	worker = WORKER(&self->topic);
	send_many(&self->topic, 20, UINT64_MAX, KIB);
	send_many(&self->topic, total, 1, KIB);
	MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	for (uint64_t i = 0; i < total; i++)
		finish_next(worker, 20 + i);
	WAIT_UNTIL(topic_status(&self->topic).records < total / 2);
	/* Only now, since a segment that is compressed first is too small to be worth a rewrite. */
	topic_alter(&self->topic, SETTINGS(.flags = WEIR_TOPIC_COMPRESS));
	WAIT_UNTIL(topic_files(id, "*.pack"));
	MUST(weir_consumer_close(worker));
	module_reload();

	MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_EARLIEST, 0));
	worker = WORKER(&self->topic, .flags = WEIR_CONSUMER_TO_END);
	/* Finished jobs that no rewrite has removed come again, as after any reset. */
	while (weir_consumer_poll(worker, 1, TIMEOUT_MS) == 1) {
		CHECK_EQ(0, weir_consumer_record(worker, 0)->header_count);
		MUST(weir_consumer_ack(worker, weir_consumer_record(worker, 0)));
	}
	expect_only_delayed(&self->topic, 21);
	expect_due(&self->topic, 0, in_hours(1));
}

TEST_F(delay, compaction_leaves_only_the_latest_job_of_a_key)
{
	CREATE(.flags = WEIR_TOPIC_COMPACT, .when_full = WEIR_FULL_REJECT);
	for (int i = 0; i < 3; i++)
		MUST(SEND(&self->topic, AFTER(HOUR_MS), .key = "k", .key_length = 1));
	shell("weir compact %s", self->topic.name);
	expect_only_delayed(&self->topic, 1);
	expect_due(&self->topic, 2, in_hours(1));
}

TEST_F(delay, a_damaged_one_is_reported_and_its_neighbours_still_wait)
{
	struct weir_consumer *worker;
	struct file_image image;
	struct path file;

	CREATE(QUEUE);
	for (int i = 0; i < 3; i++)
		MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	file = nth_file(topic_directory(STORE, topic_status(&self->topic).id), "*.log", 0);
	module_unload();
	image = image_load(file);
	image_batch(image, 1)->crc ^= 1;
	image_save(file, image);
	CHECK_EQ(0, module_load(""));
	worker = WORKER(&self->topic);
	expect_gap(worker, -EBADMSG, 1, 1);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
	CHECK_EQ(2, count_jobs(&self->topic, DELAYED));
}

TEST_F(delay, it_can_be_run_early_or_cancelled_and_its_delay_is_not_repeated)
{
	struct weir_consumer *worker;
	struct weir_record job;
	struct topic dead;
	uint64_t count;

	CREATE(QUEUE);
	topic_create(&dead, SETTINGS(QUEUE));
	worker = WORKER(&self->topic, .attempts = 2, .backoff_ms = 1, .dead_letter = dead.name);
	MUST(SEND(&self->topic));
	send_many(&self->topic, 2, UINT64_MAX, 8);
	/* No worker has come to them yet. */
	CHECK_EQ(2, count_jobs(&self->topic, DELAYED));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).retrying);
	MUST(weir_jobs_discard(self->topic.name,
			       JOBS(.states = WEIR_JOB_DELAYED, .flags = WEIR_JOBS_AT_OFFSET,
				    .offset = 1),
			       &count));
	CHECK_EQ(1, count);
	finish_next(worker, 0);
	MUST(weir_jobs_retry(self->topic.name, DELAYED, &count));
	CHECK_EQ(1, count);
	for (uint32_t attempt = 1; attempt <= 2; attempt++) {
		job = next_record(worker);
		CHECK(job.offset == 2 && job.deliveries == attempt);
		MUST(weir_consumer_retry(worker, &job, NULL));
	}
	expect_only_delayed(&self->topic, 0);
	finish_next(WORKER(&dead), 0);
}

TEST_F(delay, many_that_come_due_together_leave_new_jobs_their_turn)
{
	struct weir_producer *producer;
	struct weir_consumer *worker;
	int before = 0;

	CREATE(QUEUE);
	producer = PRODUCER(&self->topic);
	for (int i = 0; i < 100; i++)
		MUST(weir_producer_send_message(producer, MESSAGE(AT(in_hours(1)))));
	MUST(weir_producer_flush(producer, TIMEOUT_MS));
	expect_only_delayed(&self->topic, 100);
	set_clock(in_hours(2));
	MUST(SEND(&self->topic));
	worker = WORKER(&self->topic, .lease_ms = LONG_MS);
	while (next_record(worker).offset != 100)
		before++;
	CHECK_EQ(16, before);
}

/* A take of a handle with this @format, on a topic whose first job that is due lies far in. */
static int take_once(const struct topic *topic, uint32_t format, uint64_t *first)
{
	struct weir_consumer_args args = { .sharing = WEIR_SHARE_QUEUE, .format = format };
	struct weir_take take = { .count = 1, .lease_ms = LONG_MS };
	int handle, error;

	snprintf(args.group, sizeof(args.group), "format-%u", format);
	handle = MUST(ioctl(topic_open(topic, O_RDONLY), WEIR_IOC_CONSUMER, &args));
	take.cursor = raw_attach(handle, 0);
	error = ERRNO(ioctl(handle, WEIR_IOC_TAKE, &take));
	*first = take.first;
	return error;
}

TEST_F(delay, one_call_passes_only_so_many_unless_its_library_is_old)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = MUST(epoll_create1(0)), result;
	struct weir_consumer *worker;
	uint64_t first;

	/* With so long a flush interval, no checkpoint scans ahead meanwhile. */
	CREATE(QUEUE, .flush_ms = HOUR_MS);
	send_many(&self->topic, 10000, 10000, 8);
	CHECK_EQ(EINPROGRESS, take_once(&self->topic, WEIR_FORMAT_VERSION, &first));
	CHECK_EQ(0, take_once(&self->topic, 1, &first));
	CHECK_EQ(9999, first);

	worker = WORKER(&self->topic, .flags = WEIR_CONSUMER_TO_END);
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, weir_consumer_fd(worker), &event));
	do {
		CHECK_EQ(1, epoll_wait(epoll, &event, 1, TIMEOUT_MS));
	} while ((result = weir_consumer_poll(worker, 1, 0)) == -EAGAIN);
	CHECK_EQ(1, result);
}

/* What the module counts as the caller's memory, and a few pages more: the least limit with room. */
static unsigned long counted_memory(const struct topic *topic)
{
	unsigned long low = 0, high = 64 * MIB, usual = module_set("user_memory", high);

	while (high - low > 4 * KIB) {
		struct weir_stage stage = { .size = getpagesize() };
		int handle = raw_producer(topic, O_WRONLY);

		module_set("user_memory", (low + high) / 2);
		*(ERRNO(ioctl(handle, WEIR_IOC_STAGE, &stage)) ? &low : &high) = (low + high) / 2;
		module_set("user_memory", usual);
		close(handle);
	}
	return high;
}

/* Did a worker go to sleep, and a while pass, with no work of the module's run or timer set? */
static bool is_idle(struct weir_consumer *worker)
{
	bool idle = true;
	char line[512];
	FILE *trace;

	file_set(TRACING "/trace", "");
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(worker, 1, 3 * A_WHILE_MS));
	trace = fopen(TRACING "/trace", "re");
	CHECK(trace);
	while (fgets(line, sizeof(line), trace))
		idle &= !strstr(line, "[weir]");
	fclose(trace);
	return idle;
}

static void trace_work(bool on)
{
	trace_events("workqueue/workqueue_execute_start", on);
	trace_events("timer/timer_start", on);
	trace_events("timer/hrtimer_expire_entry", on);
}

/* WEIR_DELAYED_JOBS=1000000 runs it at full size. */
TEST_F(delay, a_million_pin_under_8_mib_and_cost_no_cpu)
{
	uint64_t count = strtoull(getenv("WEIR_DELAYED_JOBS") ?: "100000", NULL, 10);
	struct weir_consumer *worker;
	unsigned long memory;

	CREATE(QUEUE, .budget = 128 * MIB, .flush_ms = 50);
	MUST(weir_consumer_close(WORKER(&self->topic)));
	send_many(&self->topic, count + 1, count + 1, 8);
	/* The kernel sets them aside before anybody asks. */
	WAIT_UNTIL(topic_files(topic_status(&self->topic).id, "tasks-*"));
	WAIT_UNTIL(group_place(&self->topic, GROUP, 0).delayed == count);
	worker = WORKER(&self->topic);
	CHECK_EQ(1, weir_consumer_poll(worker, 1, 0));
	CHECK_EQ(count, weir_consumer_record(worker, 0)->offset);
	MUST(weir_consumer_ack(worker, weir_consumer_record(worker, 0)));
	MUST(weir_consumer_sync(worker, TIMEOUT_MS));

	trace_work(true);
	/* This shows that the trace sees the module's work. */
	file_set(TRACING "/trace", "");
	MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	shell("grep -q '\\[weir]' " TRACING "/trace");
	WAIT_UNTIL(is_idle(worker));
	trace_work(false);

	keep_capabilities(0);
	memory = counted_memory(&self->topic);
	TH_LOG("%llu jobs: %lu KiB", (unsigned long long)count, memory / KIB);
	CHECK(memory < 8 * MIB * count / MILLION);
}

/* Stage a record with one header, which the library would not let through. Returns its result. */
static int64_t stage_header(const struct topic *topic, const char *name, const char *value)
{
	struct raw_ring ring = raw_ring_open(topic);
	const uint32_t lengths[] = { 1, strlen(name), strlen(value) };
	size_t extras = weir_pad(sizeof(lengths) + strlen(name) + strlen(value));
	char filler[64] = { 0 };
	struct weir_staged *entry = raw_stage(&ring, memset(filler, 'x', extras));
	struct weir_record_header *header = (void *)(entry + 1);

	memset(header + 1, 0, extras);
	*header = (struct weir_record_header){
		.info = weir_to_le32(WEIR_RECORD_HEADERS | extras / 8 << WEIR_RECORD_EXTRAS_SHIFT)
	};
	memcpy(mempcpy(mempcpy(header + 1, lengths, sizeof(lengths)), name, strlen(name)), value,
	       strlen(value));
	CHECK_EQ(0, raw_drain(&ring));
	return entry->result;
}

TEST_F(delay, refusals)
{
	static const char *const bad[] = { "", "-1", "1h", "315576000001", "99999999999999999999" };
	const struct weir_header header = { WEIR_HEADER_DELAY, strlen(WEIR_HEADER_DELAY), "1", 1 };
	struct weir_producer *producer;
	struct topic direct;

	CREATE(QUEUE, .retain_ms = 2 * HOUR_MS);
	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++) {
		CHECK_EQ(-EDOM, SEND(&self->topic, HEADER(WEIR_HEADER_DELAY, bad[i])));
		CHECK_EQ(-EDOM, stage_header(&self->topic, WEIR_HEADER_DELAY, bad[i]));
	}
	CHECK_EQ(-EDOM, SEND(&self->topic, AFTER(WEIR_DELAY_MS_MAX + 1)));
	CHECK_EQ(-EDOM, SEND(&self->topic, AT(INT64_MAX)));
	CHECK_EQ(-EINVAL, SEND(&self->topic, .flags = WEIR_AFTER_DELAY | WEIR_AT_TIME));
	CHECK_EQ(-ETIME, SEND(&self->topic, AFTER(2 * HOUR_MS)));
	CHECK_EQ(-ETIME, SEND(&self->topic, AT(in_hours(3))));
	producer = PRODUCER(&self->topic);
	MUST(weir_transaction_begin(producer));
	MUST(weir_producer_send_message(producer, MESSAGE(AT(in_hours(3)))));
	CHECK_EQ(-ETIME, weir_transaction_commit(producer, TIMEOUT_MS));
	CHECK_EQ(-EOPNOTSUPP, weir_stream_open(self->topic.name,
					       &WEIR_INIT(weir_stream_options, .headers = &header,
							  .header_count = 1)));
	CHECK_EQ(0, topic_end(&self->topic, 0));

	MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	CHECK_EQ(-ENOTEMPTY,
		 weir_admin_alter(admin(), self->topic.name, SETTINGS(.retain_ms = HOUR_MS / 2)));
	topic_alter(&self->topic, SETTINGS(.retain_ms = 3 * HOUR_MS));

	topic_create(&direct, SETTINGS(.flags = IPC_FLAGS));
	CHECK_EQ(-EOPNOTSUPP, SEND(&direct, AFTER(1)));
	CHECK_EQ(-EOPNOTSUPP, SEND(&direct, HEADER(WEIR_HEADER_AT, "1")));
	CHECK_EQ(-EOPNOTSUPP, stage_header(&direct, WEIR_HEADER_AT, "1"));
}

FIXTURE(bad_disk)
{
	struct topic topic;
};

FIXTURE_SETUP(bad_disk)
{
	disk_begin("ext4");
}

FIXTURE_TEARDOWN_PARENT(bad_disk)
{
	disk_end();
}

TEST_F(bad_disk, a_fault_that_passes_runs_no_job_early)
{
	struct weir_consumer *worker;
	int64_t due;

	CREATE(QUEUE);
	MUST(SEND(&self->topic, AFTER(HOUR_MS)));
	disk_restart();
	disk_lose_segment(&self->topic);
	worker = WORKER(&self->topic);
	/* A listing changes nothing. */
	CHECK_EQ(-EIO, weir_jobs_list(self->topic.name, DELAYED, keep_due, &due));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).failed);
	/* A worker must get past it, for the sake of the jobs behind. */
	CHECK_EQ(-EAGAIN, weir_consumer_poll(worker, 1, 0));
	disk_fix();
	MUST(SEND(&self->topic));
	finish_next(worker, 1);
	CHECK_EQ(WEIR_JOB_FAILED, job_at(&self->topic, 0).state);
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).lost);
}

TEST_HARNESS_MAIN
