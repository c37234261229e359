// SPDX-License-Identifier: GPL-2.0
/* Reading: read(), poll(), seeks, overruns and leases. */
#include <sys/epoll.h>

#include "common/kernel.h"

#define READ_LEASES 8

STORAGE_FIXTURE(reader);

TEST_F(reader, buffers_of_any_size_get_the_same_bytes)
{
	static char expected[300 * NUMBERED_MAX], seen[sizeof(expected) + 64 * KIB];
	const size_t sizes[] = { 1, 7, 129, 64 * KIB };
	size_t length = 0;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	topic_append(&self->topic, 300);
	for (int i = 0; i < 300; i++)
		length += numbered_make(expected + length, 0, i) + 1;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		int fd = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);

		ASSERT_EQ(0, read(fd, seen, 0));
		for (size_t used = 0; used < length;)
			used += MUST(read(fd, seen + used, sizes[i]));
		ASSERT_EQ(0, memcmp(expected, seen, length));
		ASSERT_EQ(EAGAIN, ERRNO(read(fd, seen, 1)));
		ASSERT_EQ(ESPIPE, ERRNO(lseek(fd, 0, SEEK_SET)));
	}
}

static void ignore_signal(int number)
{
	(void)number;
}

TEST_F(reader, read_waits_for_a_record_or_a_signal)
{
	struct sigaction action = { .sa_handler = ignore_signal };
	int *interrupted = shared_memory(sizeof(*interrupted));
	char byte;
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	CHILD(pid) {
		int fd = topic_open(&self->topic, O_RDONLY);

		MUST(sigaction(SIGUSR1, &action, NULL));
		*interrupted = ERRNO(read(fd, &byte, 1));
		ASSERT_EQ(0, numbered_read(fd, 0, 1));
	}
	wait_blocked(pid, SYS_read);
	ASSERT_EQ(0, kill(pid, SIGUSR1));
	WAIT_UNTIL(*interrupted == EINTR);
	wait_blocked(pid, SYS_read);
	topic_append(&self->topic, 1);
	join_child(pid);
}

TEST_F(reader, poll_follows_what_is_unread_in_any_partition)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int fd, epoll = MUST(epoll_create1(0));

	topic_create(&self->topic, SETTINGS(.partitions = 3, .flags = variant->storage));
	fd = topic_open(&self->topic, O_RDONLY);
	ASSERT_EQ(0, epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	for (int i = 0; i < 6; i++) {
		char byte;

		WAIT_UNTIL(!poll_events(fd, POLLIN, 0));
		write_text(topic_open(&self->topic, O_WRONLY), "ab\n");
		ASSERT_EQ(1, epoll_wait(epoll, &event, 1, TIMEOUT_MS));
		ASSERT_EQ(1, read(fd, &byte, 1));
		ASSERT_EQ(POLLIN, poll_events(fd, POLLIN, 0));
		ASSERT_STREQ("b\n", read_text(fd));
	}
}

TEST_F(reader, a_bad_buffer_loses_no_record)
{
	void *hole = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd;

	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	topic_append(&self->topic, 3);
	fd = topic_open(&self->topic, O_RDONLY);
	ASSERT_EQ(EFAULT, ERRNO(read(fd, hole, 1000)));
	ASSERT_EQ(0, numbered_read(fd, 0, 3));
}

TEST_F(reader, seeks_reach_any_offset_in_many_segments)
{
	struct weir_seek query = { .flags = WEIR_SEEK_QUERY };
	struct weir_consumer *consumer;
	uint64_t seed = 1;
	int fd;

	topic_create(&self->topic,
		     SETTINGS(.budget = 2 * MIB, .max_record = 2 * KIB, .flags = variant->storage));
	topic_append(&self->topic, 10000);
	ASSERT_GT(partition_status(&self->topic, 0).segments, 8);
	fd = topic_open(&self->topic, O_RDONLY);
	consumer = OPEN_CONSUMER(&self->topic, .max_records = 1);
	for (int i = 0; i < 100; i++) {
		uint64_t offset = random_below(&seed, 9999);

		ASSERT_EQ(offset, node_seek(fd, WEIR_SEEK_OFFSET, offset));
		ASSERT_EQ(0, numbered_read(fd, offset, offset + 2));
		ASSERT_EQ(0, weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_OFFSET, offset));
		ASSERT_EQ(0, numbered_consume(consumer, offset, offset + 2));
	}
	ASSERT_EQ(0, node_seek(fd, WEIR_SEEK_LATEST, 20000));
	ASSERT_EQ(10000, node_seek(fd, WEIR_SEEK_LATEST, 0));
	ASSERT_STREQ("", read_text(fd));
	ASSERT_EQ(0, node_seek(fd, WEIR_SEEK_EARLIEST, 0));
	ASSERT_EQ(9997, node_seek(fd, WEIR_SEEK_LATEST, 3));
	ASSERT_EQ(0, ioctl(fd, WEIR_IOC_SEEK, &query));
	ASSERT_EQ(0, query.offset);
	ASSERT_EQ(0, numbered_read(fd, 9997, 10000));
}

static void check_seeks_by_time(const struct topic *topic, struct weir_producer *producer)
{
	static int64_t times[6000];
	struct weir_consumer *consumer = OPEN_CONSUMER(topic, .max_records = 1);
	int fd = topic_open(topic, O_RDONLY);
	uint64_t seed = 2;

	for (int i = 0; i < 6000; i += 100) {
		numbered_send(producer, 0, i, 100);
		MUST(weir_producer_flush(producer, TIMEOUT_MS));
		sleep_ms(2);
	}
	for (int i = 0; i < 6000; i++) {
		MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
		times[i] = weir_consumer_record(consumer, 0)->time;
	}
	for (int i = 0; i < 100; i++) {
		int64_t time = times[random_below(&seed, 6000)] + i % 2;
		uint64_t first = 0;

		while (first < 6000 && times[first] < time)
			first++;
		CHECK_EQ(first, node_seek(fd, WEIR_SEEK_TIME, time));
	}
	CHECK_EQ(0, node_seek(fd, WEIR_SEEK_TIME, 0));
	CHECK_EQ(6000, node_seek(fd, WEIR_SEEK_TIME, INT64_MAX));
}

TEST_F(reader, a_seek_by_time_finds_the_first_record_since)
{
	for (int direct = 0; direct < 2; direct++) {
		topic_create(&self->topic,
			     SETTINGS(.budget = 2 * MIB, .max_record = 2 * KIB,
				      .flags = variant->storage | direct * WEIR_TOPIC_DIRECT));
		check_seeks_by_time(&self->topic, OPEN_PRODUCER(&self->topic));
	}
}

/* A reader at @first lost exactly what retired, and the topic counted it. */
static void check_loss(const struct topic *topic, uint64_t first, uint64_t start_before,
		       uint64_t lost)
{
	struct weir_partition_status status = partition_status(topic, 0);

	CHECK(lost && first + lost >= start_before && first + lost <= status.start);
	CHECK_EQ(lost, status.overrun);
}

TEST_F(reader, read_reports_an_overrun_exactly)
{
	uint64_t start;
	int fd;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	fd = topic_open(&self->topic, O_RDONLY);
	topic_append(&self->topic, 10);
	ASSERT_EQ(0, numbered_read(fd, 0, 10));
	topic_append(&self->topic, 2 * LAP);
	start = partition_status(&self->topic, 0).start;
	check_loss(&self->topic, 10, start, numbered_read(fd, 10, 10 + 2 * LAP));
}

TEST_F(reader, an_overrun_does_not_tear_a_half_read_record)
{
	char line[NUMBERED_MAX];
	size_t length = numbered_make(line, 0, 0);
	int fd;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	fd = topic_open(&self->topic, O_RDONLY);
	topic_append(&self->topic, 10);
	ASSERT_EQ(20, read(fd, line, 20));
	topic_append(&self->topic, 2 * LAP);
	ASSERT_EQ(length - 19, read(fd, line + 20, length - 19));
	ASSERT_TRUE(numbered_is(line, length, 0, 0));
	ASSERT_GT(numbered_read(fd, 1, 10 + 2 * LAP), LAP);
}

TEST_F(reader, a_consumer_is_told_of_an_overrun_exactly)
{
	struct weir_consumer *consumer;
	uint64_t start;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	consumer = OPEN_CONSUMER(&self->topic);
	topic_append(&self->topic, 2 * LAP);
	start = partition_status(&self->topic, 0).start;
	check_loss(&self->topic, 0, start, numbered_consume(consumer, 0, 2 * LAP));
}

TEST_F(reader, borrowed_records_outlast_a_lap)
{
	struct weir_consumer *consumer;
	struct order order = {};

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	topic_append(&self->topic, 20);
	consumer = OPEN_CONSUMER(&self->topic);
	ASSERT_EQ(20, weir_consumer_poll(consumer, 20, TIMEOUT_MS));
	topic_append(&self->topic, 2 * LAP);
	for (int i = 0; i < 20; i++)
		order_accept(&order, weir_consumer_record(consumer, i));
	ASSERT_GT(numbered_consume(consumer, 20, 20 + 2 * LAP), LAP);
}

TEST_F(reader, readers_that_race_a_writer_account_for_every_record)
{
	struct weir_consumer *consumer;
	pid_t writer, reader;
	int fd;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->storage));
	consumer = OPEN_CONSUMER(&self->topic, .max_records = 1);
	fd = topic_open(&self->topic, O_RDONLY);
	node_seek(fd, WEIR_SEEK_EARLIEST, 0);
	CHILD(writer)
		topic_append(&self->topic, 6 * LAP);
	CHILD(reader)
		ASSERT_LT(numbered_read(fd, 0, 6 * LAP), 6 * LAP);
	ASSERT_LT(numbered_consume(consumer, 0, 6 * LAP), 6 * LAP);
	join_child(reader);
	join_child(writer);
}

TEST_F(reader, past_the_lease_cap_a_user_is_served_by_copy)
{
	/* More than a segment holds. */
	const uint64_t stride = 560;

	topic_create(&self->topic, SETTINGS(.budget = MIB, .max_record = 2 * KIB, .mode = 0644,
					    .flags = variant->storage));
	topic_append(&self->topic, (READ_LEASES + 1) * stride);
	AS_USER(ALICE) {
		uint64_t beyond = READ_LEASES * stride;
		int handle = raw_consumer(&self->topic);
		uint32_t last;

		for (int i = 0; i < READ_LEASES; i++)
			ASSERT_EQ(WEIR_EXTENT_LEASED,
				  raw_fetch(handle, raw_attach(handle, 0), i * stride).flags);
		last = raw_attach(handle, 0);
		ASSERT_EQ(WEIR_EXTENT_COPIED,
			  raw_fetch(handle, last, beyond).flags & ~WEIR_EXTENT_OPEN);
		ASSERT_EQ(0,
			  numbered_consume(OPEN_CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET,
							 .from = beyond),
					   beyond, beyond + stride));
		/* A segment that the user has leased costs no more, and a move frees one. */
		ASSERT_EQ(WEIR_EXTENT_LEASED, raw_fetch(handle, last, 0).flags);
		ASSERT_TRUE(raw_fetch(handle, 1, beyond).flags & WEIR_EXTENT_LEASED);
	}
}

TEST_HARNESS_MAIN
