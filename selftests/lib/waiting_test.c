// SPDX-License-Identifier: GPL-2.0
/* Waiting for records: over many idle partitions, and as one of many readers. */
#include "common/kernel.h"

#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <time.h>

#include "common/client.h"

#define PARTITIONS 150
#define CROWD 24
#define BURST 100

#ifdef SYS_clock_nanosleep_time64
#define SYS_NAP SYS_clock_nanosleep_time64
#else
#define SYS_NAP SYS_clock_nanosleep
#endif

/* Count the library's fetches and naps on their way to the kernel. */
static unsigned int fetches, naps;
static int nap_error;

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	void *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	fetches += request == WEIR_IOC_FETCH;
	return (int)syscall(SYS_ioctl, fd, request, argument);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
	naps++;
	return nap_error ?: ERRNO(syscall(SYS_NAP, clock, flags, time, left));
}

TOPIC_FIXTURE(idle)

FIXTURE_VARIANT(idle)
{
	uint32_t topic;
	uint32_t consumer;
};

FIXTURE_VARIANT_ADD(idle, disk){ 0, 0 };
FIXTURE_VARIANT_ADD(idle, merged){ WEIR_TOPIC_MEMORY, WEIR_CONSUMER_MERGE };
FIXTURE_VARIANT_ADD(idle, ipc){ IPC_FLAGS, 0 };
FIXTURE_VARIANT_ADD(idle, ipc_copied){ IPC_FLAGS, WEIR_CONSUMER_COPY };

static void create_many(struct topic *topic, uint32_t flags)
{
	topic_create(topic, SETTINGS(.flags = flags, .partitions = PARTITIONS, .max_record = KIB,
				     .budget = PARTITIONS * 64 * KIB));
}

/* This visits each partition that it visits at all twice: once empty, and once idle. */
static uint32_t partition_at(uint64_t step)
{
	return step % 20 * 37 % PARTITIONS;
}

TEST_F(idle, partitions_are_not_fetched_and_not_forgotten)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;

	create_many(&self->topic, variant->topic);
	producer = PRODUCER(&self->topic);
	consumer = CONSUMER(&self->topic, .flags = variant->consumer);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(consumer, 1, 0));
	fetches = 0;
	for (uint64_t i = 0; i < 40; i++) {
		send_numbers(producer, partition_at(i), i, 1, 8);
		CHECK_EQ(1, weir_consumer_poll(consumer, 1, 0));
		CHECK_EQ(i, number_in(weir_consumer_record(consumer, 0)));
		CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, 1));
	}
	TH_LOG("%u fetches", fetches);
	CHECK(fetches >= 20 && fetches < 40 * 10);

	MUST(weir_consumer_seek(consumer, 0, partition_at(1), WEIR_SEEK_OFFSET, 1));
	expect_numbers(consumer, 21, 1);
	topic_delete(&self->topic);
	CHECK_EQ(-ENODEV, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
}

static int readable(int fd, int timeout_ms)
{
	return MUST(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms));
}

TEST_F(idle, partitions_are_not_forgotten_by_read)
{
	struct weir_producer *producer;
	int node, writer;
	char line[16];

	create_many(&self->topic, variant->topic);
	producer = PRODUCER(&self->topic);
	node = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	writer = topic_open(&self->topic, O_WRONLY);
	for (uint64_t i = 0; i < 40; i++) {
		CHECK_EQ(EAGAIN, ERRNO(read(node, line, sizeof(line))));
		send_numbers(producer, partition_at(i), i, 1, 8);
		CHECK(i % 2 || readable(node, 0));
		CHECK_EQ(9, read(node, line, sizeof(line)));

		/* A write() counts as soon as it returns, though it may not have been appended. */
		CHECK(!readable(node, 0));
		CHECK_EQ(2, write(writer, "a\n", 2));
		CHECK_EQ(2, read(node, line, sizeof(line)));
	}
}

TOPIC_FIXTURE(position)

TEST_F(position, armed_holds_for_one_offset_until_a_change)
{
	struct weir_producer *producer;
	struct weir_position *position;
	uint32_t cursor;
	int handle;

	topic_create(&self->topic, SETTINGS(.flags = IPC_FLAGS));
	producer = PRODUCER(&self->topic);
	handle = raw_consumer(&self->topic);
	cursor = raw_attach(handle, 0);
	position = raw_map(handle, WEIR_MAP_POSITIONS(0), getpagesize(), PROT_READ | PROT_WRITE);
	CHECK_EQ(0, position->armed);
	raw_fetch(handle, cursor, 0);
	CHECK_EQ(1, position->armed);
	send_numbers(producer, 0, 0, 3, 8);
	CHECK_EQ(0, position->armed);

	position->next = 3;
	WAIT_UNTIL(!readable(handle, 0) && position->armed == 4);
	position->next = 2;
	CHECK(readable(handle, 0));
	raw_fetch(handle, cursor, 2);
	CHECK_EQ(0, position->armed);
}

TEST_F(position, readers_are_counted_as_they_come_and_go)
{
	struct weir_position *position;
	struct weir_consumer *other;
	uint32_t cursor;
	int handle;

	topic_create(&self->topic, SETTINGS(.flags = IPC_FLAGS));
	send_numbers(PRODUCER(&self->topic), 0, 0, 1, 8);
	other = CONSUMER(&self->topic);
	handle = raw_consumer(&self->topic);
	cursor = raw_attach(handle, 0);
	position = raw_map(handle, WEIR_MAP_POSITIONS(0), getpagesize(), PROT_READ);
	raw_fetch(handle, cursor, 0);
	CHECK_EQ(2, position->readers);
	weir_consumer_close(other);
	raw_fetch(handle, cursor, 0);
	CHECK_EQ(1, position->readers);
}

TOPIC_FIXTURE(crowd)

/* Make the topic, with @others readers that do nothing, and keep this process to one CPU. */
static struct weir_producer *gather(struct topic *topic, int others)
{
	cpu_set_t cpus;

	topic_create(topic, SETTINGS(.flags = IPC_FLAGS, .budget = 64 * MIB));
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	MUST(sched_setaffinity(0, sizeof(cpus), &cpus));
	while (others--)
		CONSUMER(topic);
	return PRODUCER(topic);
}

/* Read @count new records in one poll, and return the next poll's result. */
static int poll_after(struct weir_producer *producer, struct weir_consumer *consumer, int count,
		      int timeout_ms)
{
	send_numbers(producer, 0, 0, count, 8);
	CHECK_EQ(count, weir_consumer_poll(consumer, 1, 0));
	naps = 0;
	return weir_consumer_poll(consumer, 1, timeout_ms);
}

/* A stall between the two polls counts as the nap, so this and the next test may need some tries. */
TEST_F(crowd, naps_after_a_stream_and_then_sleeps)
{
	struct weir_producer *producer = gather(&self->topic, CROWD);
	struct weir_consumer *consumer = CONSUMER(&self->topic);

	WAIT_UNTIL(poll_after(producer, consumer, BURST, 100) == -ETIMEDOUT && naps);
	CHECK(naps <= 3);
	naps = 0;
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, 100));
	CHECK_EQ(0, naps);
	CHECK_EQ(-EAGAIN, poll_after(producer, consumer, BURST, 0));
	CHECK_EQ(0, naps);
}

TEST_F(crowd, a_signal_ends_a_nap_and_its_poll)
{
	struct weir_producer *producer = gather(&self->topic, CROWD);
	struct weir_consumer *consumer = CONSUMER(&self->topic);

	nap_error = EINTR;
	WAIT_UNTIL(poll_after(producer, consumer, BURST, 100) == -EINTR);
	nap_error = 0;
	send_numbers(producer, 0, 7, 1, 8);
	expect_numbers(consumer, 7, 1);
}

static void expect_no_naps(struct weir_producer *producer, struct weir_consumer *consumer,
			   int count)
{
	for (int i = 0; i < 40; i++) {
		CHECK_EQ(-ETIMEDOUT, poll_after(producer, consumer, count, 2));
		CHECK_EQ(0, naps);
	}
}

TEST_F(crowd, no_nap_after_a_short_request)
{
	struct weir_producer *producer = gather(&self->topic, CROWD);

	expect_no_naps(producer, CONSUMER(&self->topic), 3);
}

TEST_F(crowd, no_nap_for_a_lone_reader)
{
	struct weir_producer *producer = gather(&self->topic, 0);

	expect_no_naps(producer, CONSUMER(&self->topic), BURST);
}

TEST_F(crowd, no_nap_with_a_spin_time)
{
	struct weir_producer *producer = gather(&self->topic, CROWD);

	expect_no_naps(producer, CONSUMER(&self->topic, .spin_us = 10), BURST);
}

TEST_F(crowd, all_are_woken_though_the_producer_dies)
{
	int count = get_nprocs() + 3;
	pid_t readers[count], producer;

	topic_create(&self->topic, SETTINGS(.flags = IPC_FLAGS));
	send_numbers(PRODUCER(&self->topic), 0, 0, 1, 8);
	for (int i = 0; i < count; i++) {
		CHILD(readers[i]) {
			struct weir_consumer *consumer = CONSUMER(&self->topic);

			expect_numbers(consumer, 0, 1);
			CHECK_EQ(1, weir_consumer_poll(consumer, 1, -1));
			CHECK_EQ(1, number_in(weir_consumer_record(consumer, 0)));
		}
		wait_blocked(readers[i], SYS_ppoll);
	}
	CHILD(producer) {
		CHECK_EQ(0, send_numbered(PRODUCER(&self->topic), 1, 8));
		raise(SIGKILL);
	}
	for (int i = 0; i < count; i++)
		join_child(readers[i]);
	kill_child(producer);
}

TEST_HARNESS_MAIN
