// SPDX-License-Identifier: GPL-2.0
/* libweir's consumer, by mapping and by copy, and what a steady stream costs. */
#include "common/harness.h"

#include <linux/weir_format.h>
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "common/client.h"

/* Count allocations, the library's too, on their way to glibc's own entry points. */
static unsigned long allocations;

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t nmemb, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *ptr, size_t size) __asm__("__libc_realloc");

void *malloc(size_t size)
{
	allocations++;
	return glibc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	allocations++;
	return glibc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	allocations++;
	return glibc_realloc(ptr, size);
}

static void expect_loss(struct weir_consumer *consumer, int error, uint64_t first, uint64_t count)
{
	const struct weir_loss *loss;

	CHECK_EQ(error, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	loss = weir_consumer_loss(consumer);
	CHECK_EQ(error == -EPIPE ? WEIR_LOSS_OVERRUN : WEIR_LOSS_DAMAGE, loss->cause);
	CHECK_EQ(first, loss->first);
	CHECK_EQ(count, loss->count);
}

TOPIC_FIXTURE(mode)

FIXTURE_VARIANT(mode)
{
	uint32_t topic;
	uint32_t consumer;
};

FIXTURE_VARIANT_ADD(mode, mapped){ 0, 0 };
FIXTURE_VARIANT_ADD(mode, copied){ 0, WEIR_CONSUMER_COPY };
FIXTURE_VARIANT_ADD(mode, ipc){ IPC_FLAGS, 0 };
FIXTURE_VARIANT_ADD(mode, ipc_copied){ IPC_FLAGS, WEIR_CONSUMER_COPY };

#define CREATE(...) topic_create(&self->topic, SETTINGS(.flags = variant->topic, __VA_ARGS__))
#define OPEN(more_flags, ...) \
	CONSUMER(&self->topic, .flags = variant->consumer | (more_flags), __VA_ARGS__)

static void ignore(int signal)
{
	(void)signal;
}

TEST_F(mode, waits_for_its_minimum_or_its_time)
{
	const struct itimerval often = { { .tv_usec = 50000 }, { .tv_usec = 50000 } };
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t start = now_ns();
	pid_t child;

	CREATE();
	producer = PRODUCER(&self->topic);
	consumer = OPEN(0, .max_records = 8);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(consumer, 1, 0));
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 0, 100));
	CHECK(now_ns() - start >= 100 * MS);
	CHECK(!weir_consumer_record(consumer, 0));

	send_numbers(producer, 0, 0, 2, 8);
	start = now_ns();
	CHECK_EQ(2, weir_consumer_poll(consumer, 5, 100));
	CHECK(now_ns() - start >= 100 * MS);

	CHILD(child) {
		producer = PRODUCER(&self->topic);
		for (int i = 2; i < 10; i++) {
			wait_blocked(getppid(), SYS_ppoll);
			send_numbers(producer, 0, i, 1, 8);
		}
	}
	CHECK_EQ(8, weir_consumer_poll(consumer, 100, -1));
	for (int i = 0; i < 8; i++)
		CHECK_EQ(2 + i, number_in(weir_consumer_record(consumer, i)));
	CHECK(!weir_consumer_record(consumer, 8));
	join_child(child);

	CHILD(child) {
		consumer = OPEN(0, .whence = WEIR_SEEK_LATEST);
		CHECK(signal(SIGALRM, ignore) != SIG_ERR);
		MUST(setitimer(ITIMER_REAL, &often, NULL));
		CHECK_EQ(-EINTR, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	}
	join_child(child);
}

TEST_F(mode, follows_a_stream_round_the_ring)
{
	struct weir_consumer *consumer;
	pid_t child;

	topic_create(&self->topic, SETTINGS(.flags = variant->topic | WEIR_TOPIC_HOLD_READERS,
					    .when_full = WEIR_FULL_BLOCK, .budget = MIB));
	consumer = OPEN(0);
	CHILD(child) {
		struct weir_producer *producer = PRODUCER(&self->topic);

		for (int i = 0; i < 30000; i++)
			CHECK_EQ(0, send_numbered(producer, i, i % 1000 ? 8 + i % 200 : 100000));
	}
	expect_numbers(consumer, 0, 30000);
	join_child(child);
	CHECK_EQ(0, weir_consumer_close(consumer));
}

static void check_epoll(struct weir_producer *producer, struct weir_consumer *consumer,
			uint32_t trigger)
{
	struct epoll_event event = { .events = EPOLLIN | trigger };
	int epoll = MUST(epoll_create1(0));

	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, MUST(weir_consumer_fd(consumer)), &event));
	for (int round = 0; round < 40; round++) {
		CHECK_EQ(-EAGAIN, weir_consumer_poll(consumer, 1, 0));
		CHECK_EQ(0, epoll_wait(epoll, &event, 1, 0));
		send_numbers(producer, round % 2, 0, 2, 10 * KIB);
		CHECK_EQ(1, epoll_wait(epoll, &event, 1, TIMEOUT_MS));
		CHECK_EQ(1, weir_consumer_poll(consumer, 1, 0));
		if (!trigger)
			CHECK_EQ(1, epoll_wait(epoll, &event, 1, 0));
		CHECK_EQ(1, weir_consumer_poll(consumer, 1, 0));
	}
}

TEST_F(mode, level_triggered_epoll)
{
	CREATE(.partitions = 2, .budget = 2 * MIB);
	check_epoll(PRODUCER(&self->topic), OPEN(0, .max_records = 1), 0);
}

TEST_F(mode, edge_triggered_epoll)
{
	CREATE(.partitions = 2, .budget = 2 * MIB);
	check_epoll(PRODUCER(&self->topic), OPEN(0, .max_records = 1), EPOLLET);
}

TEST_F(mode, seeks)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t offset, later;

	CREATE(.partitions = 2);
	producer = PRODUCER(&self->topic);
	send_numbers(producer, 0, 0, 3000, 200);
	sleep_ms(50);
	send_numbers(producer, 0, 3000, 1000, 200);

	consumer = OPEN(0, .whence = WEIR_SEEK_LATEST, .from = 1000);
	MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	CHECK_EQ(3000, number_in(weir_consumer_record(consumer, 0)));
	later = weir_consumer_record(consumer, 0)->time;
	CHECK_EQ(0, weir_consumer_find(consumer, 0, 0, WEIR_SEEK_TIME, later, &offset));
	CHECK_EQ(3000, offset);
	CHECK_EQ(3000, number_in(weir_consumer_record(consumer, 0)));

	CHECK_EQ(0, weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_OFFSET, 1234));
	CHECK(!weir_consumer_record(consumer, 0));
	CHECK_EQ(-ERANGE, weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_OFFSET, 4001));
	CHECK_EQ(-ERANGE,
		 weir_consumer_seek(consumer, 0, WEIR_ALL_PARTITIONS, WEIR_SEEK_OFFSET, 9));
	CHECK_EQ(-ENXIO, weir_consumer_seek(consumer, 0, 2, WEIR_SEEK_EARLIEST, 0));
	CHECK_EQ(-EBADF, weir_consumer_seek(consumer, 1, 0, WEIR_SEEK_EARLIEST, 0));
	CHECK_EQ(-EINVAL, weir_consumer_seek(consumer, 0, 0, 99, 0));
	CHECK_EQ(0, weir_consumer_position(consumer, 0, 0, &offset));
	CHECK_EQ(1234, offset);
	expect_numbers(consumer, 1234, 4000 - 1234);
	MUST(weir_consumer_position(consumer, 0, 0, &offset));
	CHECK_EQ(4000, offset);

	MUST(weir_consumer_seek(consumer, 0, WEIR_ALL_PARTITIONS, WEIR_SEEK_TIME, later - 10 * MS));
	expect_numbers(consumer, 3000, 1000);
	MUST(weir_consumer_seek(consumer, 0, WEIR_ALL_PARTITIONS, WEIR_SEEK_EARLIEST, 0));
	expect_numbers(consumer, 0, 4000);
}

TEST_F(mode, stops_at_the_end_it_found)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;

	CREATE(.partitions = 3);
	CHECK_EQ(-ENODATA, weir_consumer_poll(OPEN(WEIR_CONSUMER_TO_END), 1, -1));
	producer = PRODUCER(&self->topic);
	send_numbers(producer, 1, 0, 10, 8);
	consumer = OPEN(WEIR_CONSUMER_TO_END);
	send_numbers(producer, 1, 10, 10, 8);
	CHECK_EQ(10, weir_consumer_poll(consumer, 100, -1));
	CHECK_EQ(-ENODATA, weir_consumer_poll(consumer, 1, -1));
	MUST(weir_consumer_seek(consumer, 0, 1, WEIR_SEEK_OFFSET, 5));
	expect_numbers(consumer, 5, 5);
}

TEST_F(mode, partitions_take_turns_and_pause)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint32_t seen = 0;

	CREATE(.partitions = 3);
	producer = PRODUCER(&self->topic);
	for (int i = 0; i < 3; i++)
		send_numbers(producer, i, 0, 100, 8);
	consumer = OPEN(0, .max_records = 10);
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(10, weir_consumer_poll(consumer, 10, TIMEOUT_MS));
		seen |= 1U << weir_consumer_record(consumer, 0)->partition;
	}
	CHECK_EQ(7, seen);

	CHECK_EQ(0, weir_consumer_pause(consumer, 0, WEIR_ALL_PARTITIONS));
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, 20));
	CHECK_EQ(0, poll(&(struct pollfd){ weir_consumer_fd(consumer), POLLIN, 0 }, 1, 0));
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(0, weir_consumer_resume(consumer, 0, i));
		expect_numbers(consumer, 10, 90);
		CHECK_EQ(-EAGAIN, weir_consumer_poll(consumer, 1, 0));
	}
	CHECK_EQ(-ENXIO, weir_consumer_pause(consumer, 0, 3));
}

TEST_F(mode, new_partitions_are_read_from_their_start)
{
	struct weir_consumer *all, *one;
	uint64_t offset;
	pid_t child;

	CREATE(.partitions = 2);
	all = OPEN(0, .whence = WEIR_SEEK_LATEST);
	one = OPEN(WEIR_CONSUMER_ONE_PARTITION, .partition = 1);
	CHILD(child) {
		wait_blocked(getppid(), SYS_ppoll);
		topic_alter(&self->topic, SETTINGS(.partitions = 4));
		send_numbers(PRODUCER(&self->topic), 3, 0, 50, 8);
	}
	expect_numbers(all, 0, 50);
	join_child(child);
	CHECK_EQ(4, weir_consumer_topic(one, 0)->partitions);
	CHECK_EQ(-ENXIO, weir_consumer_position(one, 0, 3, &offset));
	send_numbers(PRODUCER(&self->topic), 1, 70, 5, 8);
	expect_numbers(one, 70, 5);
}

TEST_F(mode, overrun_is_exact_and_spares_lent_records)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t next, start;

	CREATE(.budget = 256 * KIB);
	producer = PRODUCER(&self->topic);
	consumer = OPEN(0, .max_records = 1);
	send_numbers(producer, 0, 0, 5, KIB);
	CHECK_EQ(1, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	send_numbers(producer, 0, 5, 1000, KIB);
	CHECK_EQ(0, number_in(weir_consumer_record(consumer, 0)));

	for (next = 1; weir_consumer_poll(consumer, 1, TIMEOUT_MS) == 1; next++)
		CHECK_EQ(next, number_in(weir_consumer_record(consumer, 0)));
	CHECK_EQ(WEIR_LOSS_OVERRUN, weir_consumer_loss(consumer)->cause);
	CHECK_EQ(next, weir_consumer_loss(consumer)->first);
	start = next + weir_consumer_loss(consumer)->count;
	CHECK(start > 700 && start <= partition_status(&self->topic, 0).start);
	/* Preparing a spare segment may have retired one more since. */
	MUST(weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_OFFSET, 900));
	expect_numbers(consumer, 900, 105);
	start = partition_status(&self->topic, 0).start;
	MUST(weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_OFFSET, 3));
	CHECK_EQ(-EPIPE, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	CHECK_EQ(3, weir_consumer_loss(consumer)->first);
	next = 3 + weir_consumer_loss(consumer)->count;
	CHECK(next >= start && next <= partition_status(&self->topic, 0).start);
}

TEST_F(mode, each_deletion_is_told_once)
{
	struct weir_consumer *consumer;
	struct topic other;
	pid_t child;

	CREATE();
	topic_create(&other, NULL);
	consumer = OPEN(0);
	CHECK_EQ(1, weir_consumer_join(consumer, other.name));
	CHECK_EQ(-EEXIST, weir_consumer_join_fd(consumer, topic_open(&other, O_RDONLY)));
	send_numbers(PRODUCER(&self->topic), 0, 0, 1, 8);
	expect_numbers(consumer, 0, 1);
	topic_delete(&self->topic);
	CHECK_EQ(0, number_in(weir_consumer_record(consumer, 0)));
	CHECK_EQ(-ENODEV, weir_consumer_poll(consumer, 1, 0));
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, 20));
	CHECK_EQ(-ENODEV, weir_consumer_pause(consumer, 0, 0));
	send_numbers(PRODUCER(&other), 0, 7, 1, 8);
	expect_numbers(consumer, 7, 1);
	CHECK_EQ(1, weir_consumer_record(consumer, 0)->topic);

	CHILD(child) {
		wait_blocked(getppid(), SYS_ppoll);
		topic_delete(&other);
	}
	CHECK_EQ(-ENODEV, weir_consumer_poll(consumer, 1, -1));
	CHECK_EQ(-ENODEV, weir_consumer_poll(consumer, 1, -1));
	join_child(child);
}

/* With a batch for each record, and exact times, the order of sending is the only right one. */
static void send_scattered(const struct topic *topic, uint32_t partitions, int count, size_t length)
{
	struct weir_producer *producer = PRODUCER(topic);
	uint64_t seed = 5;

	for (int i = 0; i < count; i++)
		send_numbers(producer, random_below(&seed, partitions), i, 1, length);
	CHECK_EQ(0, weir_producer_close(producer));
}

TOPIC_FIXTURE(merge)

FIXTURE_VARIANT(merge)
{
	uint32_t consumer;
};

FIXTURE_VARIANT_ADD(merge, mapped){ WEIR_CONSUMER_MERGE };
FIXTURE_VARIANT_ADD(merge, copied){ WEIR_CONSUMER_MERGE | WEIR_CONSUMER_COPY };

TEST_F(merge, orders_a_backlog_and_a_live_stream)
{
	struct weir_consumer *live;
	pid_t child;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT,
					    .partitions = 7, .budget = 7 * MIB));
	live = OPEN(0, .max_records = 50);
	CHILD(child)
		send_scattered(&self->topic, 7, 10000, 200);
	expect_numbers(live, 0, 10000);
	join_child(child);
	expect_numbers(OPEN(0), 0, 10000);
}

TEST_F(merge, stays_small_with_many_partitions)
{
	struct mallinfo2 before = mallinfo2();
	struct weir_consumer *consumer;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_MEMORY, .partitions = 600,
					    .budget = 1200 * MIB, .max_record = 128 * KIB));
	send_scattered(&self->topic, 600, 900, 100 * KIB);
	consumer = OPEN(0, .max_records = 1);
	for (int i = 0; i < 900; i++) {
		expect_numbers(consumer, i, 1);
		if (i % 50 == 0) {
			struct mallinfo2 now = mallinfo2();

			CHECK(now.uordblks + now.hblkhd <
			      before.uordblks + before.hblkhd + 36 * MIB);
		}
	}
}

TOPIC_FIXTURE(consumer)

TEST_F(consumer, open_says_what_is_wrong)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options, .partition = 1);
	struct weir_consumer *consumer;

	topic_create(&self->topic, NULL);
	CHECK_EQ(-ENOENT, weir_consumer_open(&consumer, "no-such-topic", NULL));
	CHECK_EQ(-EBADF,
		 weir_consumer_open_fd(&consumer, topic_open(&self->topic, O_WRONLY), NULL));
	options.flags = WEIR_CONSUMER_ONE_PARTITION;
	CHECK_EQ(-ENXIO, weir_consumer_open(&consumer, self->topic.name, &options));
	options.flags = 1U << 30;
	CHECK_EQ(-EINVAL, weir_consumer_open(&consumer, self->topic.name, &options));
	options = WEIR_INIT(weir_consumer_options, .whence = WEIR_SEEK_OFFSET, .from = 1);
	CHECK_EQ(-ERANGE, weir_consumer_open(&consumer, self->topic.name, &options));
	CHECK(!consumer);
	CHECK_EQ(-EINVAL, weir_consumer_poll(NULL, 1, 0));
	CHECK_EQ(0, weir_consumer_close(NULL));
}

TEST_F(consumer, child_is_refused_and_harms_nothing)
{
	struct weir_consumer *consumer;
	pid_t child;

	topic_create(&self->topic, NULL);
	send_numbers(PRODUCER(&self->topic), 0, 0, 10, 8);
	consumer = CONSUMER(&self->topic, .max_records = 5);
	expect_numbers(consumer, 0, 5);
	CHILD(child) {
		CHECK_EQ(-EPERM, weir_consumer_poll(consumer, 1, 0));
		CHECK_EQ(-EPERM, weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_EARLIEST, 0));
		CHECK(!weir_consumer_record(consumer, 0));
		CHECK_EQ(0, weir_consumer_close(consumer));
	}
	join_child(child);
	expect_numbers(consumer, 5, 5);
}

TEST_F(consumer, copies_once_its_leases_are_spent)
{
	struct weir_consumer *consumers[12];

	topic_create(&self->topic, SETTINGS(.mode = 0666, .budget = MIB));
	send_numbers(PRODUCER(&self->topic), 0, 0, 12, 100 * KIB / 2);
	become(ALICE);
	for (int i = 0; i < 12; i++) {
		consumers[i] = CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET, .from = i,
					.max_records = 1);
		expect_numbers(consumers[i], i, 1);
	}
	for (int i = 0; i < 12; i++)
		expect_numbers(consumers[i], i + 1, 11 - i);
}

/* Send a record in place, and return where its header is. */
static struct weir_record_header *send_exposed(struct weir_producer *producer, uint64_t number)
{
	void *value;

	MUST(weir_producer_reserve(producer, NULL, sizeof(number), &value));
	memcpy(value, &number, sizeof(number));
	MUST(weir_producer_commit(producer, sizeof(number)));
	return (struct weir_record_header *)value - 1;
}

TEST_F(mode, malformed_record_costs_only_its_batch)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;

	topic_create(&self->topic, SETTINGS(.flags = (variant->topic | WEIR_TOPIC_DIRECT)));
	producer = PRODUCER(&self->topic);
	send_numbers(producer, 0, 0, 3, 8);
	send_exposed(producer, 3)->value_length = htole32(1U << 30);
	send_numbers(producer, 0, 4, 3, 8);
	consumer = OPEN(WEIR_CONSUMER_TO_END);
	expect_numbers(consumer, 0, 3);
	expect_loss(consumer, -EBADMSG, 3, 1);
	expect_numbers(consumer, 4, 3);
}

TEST_F(mode, scribbles_never_crash_or_hang_it)
{
	uint64_t seed = 9;

	topic_create(&self->topic, SETTINGS(.flags = (variant->topic | WEIR_TOPIC_DIRECT)));
	for (uint64_t first = 0; first < 1000; first += 10) {
		struct weir_consumer *consumer;
		struct weir_producer *producer = PRODUCER(&self->topic);
		uint8_t *start = (uint8_t *)send_exposed(producer, first), *end = NULL;
		uint8_t *victim, before;
		int result, polls = 0;

		for (int i = 1; i < 10; i++)
			end = (uint8_t *)send_exposed(producer, first + i);
		consumer = OPEN(WEIR_CONSUMER_TO_END, .whence = WEIR_SEEK_OFFSET, .from = first);
		victim = start + random_below(&seed, end - start);
		before = *victim;
		*victim ^= 1 << random_below(&seed, 8);
		while ((result = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) != -ENODATA)
			CHECK((result > 0 || result == -EBADMSG) && polls++ < 20);
		*victim = before;
		MUST(weir_consumer_close(consumer));
		MUST(weir_producer_close(producer));
	}
}

#define STEADY_RECORDS 500000

/* One process plays both parts, so that the count owes nothing to the scheduler. */
static void stream(struct weir_producer *producer, struct weir_consumer *consumer)
{
	for (uint64_t sent = 0; sent < STEADY_RECORDS; sent += 200) {
		for (int i = 0; i < 200; i++)
			CHECK_EQ(0, send_numbered(producer, sent + i, 128));
		expect_numbers(consumer, sent, 200);
	}
}

/* The system calls of @child between its next two SIGSTOPs. */
static int count_system_calls(pid_t child)
{
	int status, stops = 0;

	CHECK(MUST(waitpid(child, &status, 0)) && WIFSTOPPED(status));
	for (;; stops++) {
		MUST(ptrace(PTRACE_SYSCALL, child, NULL, NULL));
		CHECK(MUST(waitpid(child, &status, 0)) && WIFSTOPPED(status));
		if (WSTOPSIG(status) != SIGTRAP)
			break;
	}
	CHECK_EQ(SIGSTOP, WSTOPSIG(status));
	MUST(ptrace(PTRACE_DETACH, child, NULL, NULL));
	return stops / 2;
}

TEST_F(consumer, steady_stream_needs_no_kernel_and_no_heap)
{
	struct weir_settings settings = WEIR_INIT(weir_settings);
	pid_t child;
	int calls;

	MUST(weir_settings_preset(&settings, "ipc"));
	topic_create(&self->topic, &settings);
	CHILD(child) {
		struct weir_consumer *consumer;
		struct weir_producer *producer;

		allocations = 0;
		consumer = CONSUMER(&self->topic);
		producer = PRODUCER(&self->topic);
		CHECK(allocations);
		stream(producer, consumer);
		allocations = 0;
		MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		MUST(kill(getpid(), SIGSTOP));
		stream(producer, consumer);
		MUST(kill(getpid(), SIGSTOP));
		CHECK_EQ(0, allocations);
	}
	calls = count_system_calls(child);
	join_child(child);
	TH_LOG("%d system calls for %d records", calls, STEADY_RECORDS);
	CHECK(calls > 0 && calls < STEADY_RECORDS / 10000);
}

TEST_HARNESS_MAIN
