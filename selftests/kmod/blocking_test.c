// SPDX-License-Identifier: GPL-2.0
/* Full rings that attached readers hold. */
#include <linux/aio_abi.h>
#include <sys/epoll.h>

#include "common/kernel.h"
#include "common/members.h"

#define HELD(policy, more)                          \
	SETTINGS(SMALL_RING, .when_full = (policy), \
		 .flags = variant->storage | WEIR_TOPIC_HOLD_READERS | (more))

STORAGE_FIXTURE(blocking);

static int attach_reader(const struct topic *topic)
{
	int fd = topic_open(topic, O_RDONLY);

	node_seek(fd, WEIR_SEEK_EARLIEST, 0);
	return fd;
}

/* A writer that never waits can queue many rings' worth before the kernel finds the ring full. */
static void let_queue_drain(const struct topic *topic)
{
	topic_end(topic, 0);
}

/* Write records from 0 on until @error comes and room does not. Returns how many fitted. */
static uint64_t fill(const struct topic *topic, int fd, int error)
{
	char line[NUMBERED_MAX];
	uint64_t count = 0;

	for (;;) {
		int result = ERRNO(write(fd, line, numbered_make(line, 0, count) + 1));

		CHECK(count < 8 * LAP);
		if (!result) {
			if (++count % 100 == 0)
				let_queue_drain(topic);
			continue;
		}
		CHECK_EQ(error, result);
		if (error != EAGAIN || (count > LAP / 4 && !poll_events(fd, POLLOUT, A_WHILE_MS)))
			return count;
	}
}

TEST_F(blocking, a_full_ring_gives_eagain_until_the_reader_moves)
{
	int reader, writer;
	uint64_t count;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, 0));
	reader = attach_reader(&self->topic);
	writer = topic_open(&self->topic, O_WRONLY | O_NONBLOCK);
	count = fill(&self->topic, writer, EAGAIN);
	ASSERT_EQ(getpid(), partition_status(&self->topic, 0).holding_pid);
	ASSERT_EQ(0, numbered_read(reader, 0, count));
	ASSERT_EQ(POLLOUT, poll_events(writer, POLLOUT, TIMEOUT_MS));
	numbered_write(writer, 0, count, 1);
	ASSERT_EQ(0, numbered_read(reader, count, count + 1));
}

TEST_F(blocking, so_does_it_to_a_writer_that_wants_acks)
{
	const struct weir_stream_args acks = { .acks = WEIR_ACKS_APPENDED };
	char line[NUMBERED_MAX];
	uint64_t count = 0;
	int reader, writer;

	/* Too short a ring for a spare, so that the appender finds it held only when asked. */
	topic_create(&self->topic, SETTINGS(.budget = 64 * KIB, .max_record = 16 * KIB,
					    .when_full = WEIR_FULL_BLOCK,
					    .flags = variant->storage | WEIR_TOPIC_HOLD_READERS));
	reader = attach_reader(&self->topic);
	writer = topic_open(&self->topic, O_WRONLY | O_NONBLOCK);
	MUST(ioctl(writer, WEIR_IOC_STREAM, &acks));
	while (write(writer, line, numbered_make(line, 0, count) + 1) > 0)
		ASSERT_LT(++count, LAP);
	ASSERT_EQ(EAGAIN, errno);
	ASSERT_GT(count, 100);
	ASSERT_EQ(count, topic_end(&self->topic, 0));
	ASSERT_EQ(0, numbered_read(reader, 0, count));
	ASSERT_EQ(POLLOUT, poll_events(writer, POLLOUT, TIMEOUT_MS));
	numbered_write(writer, 0, count, 1);
}

TEST_F(blocking, reject_refuses_every_way_in_and_loses_nothing)
{
	static char large[2 * KIB];
	struct weir_staged *entry;
	struct raw_ring ring;
	int reader, writer;
	uint64_t count;

	topic_create(&self->topic, HELD(WEIR_FULL_REJECT, WEIR_TOPIC_DIRECT));
	reader = attach_reader(&self->topic);
	writer = topic_open(&self->topic, O_WRONLY);
	count = fill(&self->topic, writer, ENOBUFS);
	ASSERT_GT(count, LAP / 4);
	WAIT_UNTIL(topic_end(&self->topic, 0) == count);

	memset(large, 'x', sizeof(large) - 1);
	ring = raw_ring_open(&self->topic);
	do {
		entry = raw_stage(&ring, large);
		ASSERT_EQ(0, raw_drain(&ring));
		ASSERT_LT(entry->result, (int64_t)count + 128);
	} while (entry->result >= 0);
	ASSERT_EQ(-ENOBUFS, entry->result);
	WAIT_UNTIL(weir_producer_send(OPEN_PRODUCER(&self->topic), large, sizeof(large)) ==
		   -ENOBUFS);

	ASSERT_EQ(0, numbered_read(reader, 0, count));
	WAIT_UNTIL(write(writer, "room\n", 5) == 5);
}

TEST_F(blocking, slow_readers_of_both_kinds_lose_nothing)
{
	struct weir_consumer *consumer;
	pid_t writer, reader;
	int fd;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, 0));
	consumer = OPEN_CONSUMER(&self->topic);
	fd = attach_reader(&self->topic);
	CHILD(writer)
		numbered_write(topic_open(&self->topic, O_WRONLY), 0, 0, 3 * LAP);
	wait_blocked(writer, SYS_write);
	CHILD(reader)
		ASSERT_EQ(0, numbered_read(fd, 0, 3 * LAP));
	ASSERT_EQ(0, numbered_consume(consumer, 0, 3 * LAP));
	join_child(reader);
	join_child(writer);
}

TEST_F(blocking, a_readers_death_frees_every_kind_of_producer)
{
	pid_t reader, heir, writers[3];

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, WEIR_TOPIC_DIRECT));
	CHILD(reader) {
		OPEN_CONSUMER(&self->topic);
		CHILD(heir)
			pause();
		raise(SIGSTOP);
	}
	wait_stopped(reader);
	CHILD(writers[0])
		numbered_write(topic_open(&self->topic, O_WRONLY), 0, 0, 2 * LAP);
	for (int i = 1; i < 3; i++) {
		CHILD(writers[i]) {
			struct weir_producer *producer = OPEN_PRODUCER(
				&self->topic, .flags = i == 1 ? WEIR_PRODUCER_STAGED : 0);

			numbered_send(producer, i, 0, LAP);
			ASSERT_EQ(0, weir_producer_close(producer));
		}
	}
	for (int i = 0; i < 3; i++)
		wait_blocked(writers[i], i ? SYS_ioctl : SYS_write);
	ASSERT_EQ(reader, partition_status(&self->topic, 0).holding_pid);
	kill_child(reader);
	for (int i = 0; i < 3; i++)
		join_child(writers[i]);
	ASSERT_EQ(4 * LAP, topic_end(&self->topic, 0));
}

TEST_F(blocking, a_producer_killed_at_a_full_ring_loses_nothing)
{
	bool *sent = shared_memory(sizeof(*sent));
	pid_t pid;
	int reader;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, 0));
	reader = attach_reader(&self->topic);
	CHILD(pid) {
		struct weir_producer *producer = OPEN_PRODUCER(&self->topic);

		numbered_send(producer, 0, 0, LAP);
		*sent = true;
		weir_producer_flush(producer, -1);
	}
	WAIT_UNTIL(*sent);
	wait_blocked(pid, SYS_ioctl);
	kill_child(pid);
	ASSERT_EQ(0, numbered_read(reader, 0, LAP));
}

TEST_F(blocking, a_dropping_topic_counts_what_does_not_fit)
{
	uint64_t written = 0;
	int reader, writer;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, WEIR_TOPIC_DROP));
	reader = attach_reader(&self->topic);
	writer = topic_open(&self->topic, O_WRONLY);
	for (; topic_status(&self->topic).dropped < LAP; written += 500) {
		numbered_write(writer, 0, written, 500);
		let_queue_drain(&self->topic);
	}
	ASSERT_EQ(0, numbered_read(reader, 0, LAP / 4));
	close(reader);
	WAIT_UNTIL(topic_stored(&self->topic) + topic_status(&self->topic).dropped == written);
}

TEST_F(blocking, a_node_that_was_only_opened_holds_nothing)
{
	topic_create(&self->topic, HELD(WEIR_FULL_REJECT, 0));
	numbered_write(topic_open(&self->topic, O_RDWR), 0, 0, 2 * LAP);
	ASSERT_EQ(2 * LAP, topic_end(&self->topic, 0));
}

TEST_F(blocking, readers_hold_nothing_unless_the_owner_said_so)
{
	topic_create(&self->topic, SETTINGS(SMALL_RING, DECLARED, .flags = variant->storage,
					    .when_full = WEIR_FULL_BLOCK));
	attach_reader(&self->topic);
	for (int i = 0; i < 8; i++) {
		topic_append(&self->topic, LAP / 4);
		MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 0, WEIR_SEEK_LATEST, 0));
	}
	ASSERT_GT(partition_status(&self->topic, 0).start, 0);
}

TEST_F(blocking, a_change_to_overwrite_frees_a_producer)
{
	pid_t pid;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, 0));
	attach_reader(&self->topic);
	CHILD(pid)
		numbered_write(topic_open(&self->topic, O_WRONLY), 0, 0, 2 * LAP);
	wait_blocked(pid, SYS_write);
	topic_alter(&self->topic,
		    SETTINGS(.set = WEIR_SET_WHEN_FULL, .clear_flags = WEIR_TOPIC_HOLD_READERS));
	join_child(pid);
	ASSERT_EQ(2 * LAP, topic_end(&self->topic, 0));
}

TEST_F(blocking, eagain_arms_an_edge_triggered_writer)
{
	struct epoll_event event = { .events = EPOLLOUT | EPOLLET };
	int epoll = MUST(epoll_create1(0)), reader, writer;
	char line[NUMBERED_MAX];
	uint64_t count = 0;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, 0));
	reader = attach_reader(&self->topic);
	writer = topic_open(&self->topic, O_WRONLY | O_NONBLOCK);
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, writer, &event));
	ASSERT_EQ(1, epoll_wait(epoll, &event, 1, TIMEOUT_MS));
	while (write(writer, line, numbered_make(line, 0, count) + 1) > 0)
		count++;
	ASSERT_EQ(EAGAIN, errno);
	ASSERT_EQ(0, numbered_read(reader, 0, count));
	ASSERT_EQ(1, epoll_wait(epoll, &event, 1, TIMEOUT_MS));
}

TEST_F(blocking, a_line_that_fits_passes_a_writer_that_waits)
{
	static char large[2 * KIB];
	uint64_t end;
	pid_t pid;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, 0));
	attach_reader(&self->topic);
	memset(large, 'x', sizeof(large) - 1);
	large[sizeof(large) - 1] = '\n';
	CHILD(pid) {
		int fd = topic_open(&self->topic, O_WRONLY);

		for (;;) {
			MUST(write(fd, large, sizeof(large)));
			let_queue_drain(&self->topic);
		}
	}
	WAIT_UNTIL(partition_status(&self->topic, 0).error == EAGAIN);
	end = topic_end(&self->topic, 0);
	write_text(topic_open(&self->topic, O_WRONLY), "short\n");
	ASSERT_EQ(end + 1, topic_end(&self->topic, 0));
}

/* Leaves a staged record in the queue, behind a ring that the result holds. */
static int jam(const struct topic *topic, int writer)
{
	int reader = attach_reader(topic);
	struct raw_ring ring = raw_ring_open(topic);
	char line[KIB] = "";

	fill(topic, writer, EAGAIN);
	memset(line, 'x', sizeof(line) - 1);
	raw_stage(&ring, line);
	MUST(ioctl(ring.fd, WEIR_IOC_DRAIN, &(struct weir_drain){}));
	return reader;
}

TEST_F(blocking, an_fsync_that_nobody_could_kill_is_refused)
{
	struct iocb request = { .aio_lio_opcode = IOCB_CMD_FSYNC }, *requests = &request;
	aio_context_t context = 0;
	struct io_event event;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, 0));
	request.aio_fildes = topic_open(&self->topic, O_WRONLY | O_NONBLOCK);
	jam(&self->topic, request.aio_fildes);
	MUST(syscall(SYS_io_setup, 1, &context));
	ASSERT_EQ(1, syscall(SYS_io_submit, context, 1, &requests));
	ASSERT_EQ(1, syscall(SYS_io_getevents, context, 1, 1, &event, NULL));
	ASSERT_EQ(-EINVAL, event.res);
}

TEST_F(blocking, a_stop_keeps_what_waited_for_room)
{
	char byte;
	int reader;

	topic_create(&self->topic, HELD(WEIR_FULL_BLOCK, 0));
	reader = attach_reader(&self->topic);
	numbered_send(OPEN_PRODUCER(&self->topic), 0, 0, LAP);
	WAIT_UNTIL(partition_status(&self->topic, 0).error == EAGAIN);
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(ESHUTDOWN, ERRNO(read(reader, &byte, 1)));
	ASSERT_EQ(0, weir_admin_attach(admin(), NULL));
	ASSERT_EQ(LAP, topic_end(&self->topic, 0));
}

TEST_HARNESS_MAIN
