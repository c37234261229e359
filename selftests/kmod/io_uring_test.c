// SPDX-License-Identifier: GPL-2.0
/* io_uring on a node. It first tries a request in the caller's thread, which must never sleep. */
#include <liburing.h>
#include <poll.h>

#include "common/kernel.h"

TOPIC_FIXTURE(uring)

static struct io_uring ring;

static struct io_uring_sqe *next_request(void)
{
	if (!ring.ring_fd)
		CHECK_EQ(0, io_uring_queue_init(4, &ring, 0));
	return io_uring_get_sqe(&ring);
}

static int next_result(void)
{
	struct io_uring_cqe *completion;
	int result;

	CHECK_EQ(0, io_uring_wait_cqe(&ring, &completion));
	result = completion->res;
	io_uring_cqe_seen(&ring, completion);
	return result;
}

static char lines[4 * MIB];

/* Returns the reader that holds the ring, which is much smaller than the write. */
static int submit_large_write(struct topic *topic, int flags)
{
	int reader;

	topic_create(topic, SETTINGS(SMALL_RING, .when_full = WEIR_FULL_BLOCK,
				     .flags = WEIR_TOPIC_HOLD_READERS));
	reader = topic_open(topic, O_RDONLY);
	node_seek(reader, WEIR_SEEK_EARLIEST, 0);
	for (size_t i = 0; i < sizeof(lines); i++)
		lines[i] = (i + 1) % KIB ? 'x' : '\n';
	io_uring_prep_write(next_request(), topic_open(topic, O_WRONLY | flags), lines,
			    sizeof(lines), -1);
	CHECK_EQ(1, io_uring_submit(&ring));
	return reader;
}

/* Read until the write has ended and all its lines have come. Returns how much it took. */
static size_t read_lines(int reader)
{
	struct pollfd ready[] = { { reader, POLLIN, 0 }, { ring.ring_fd, POLLIN, 0 } };
	static char copy[sizeof(lines)];
	size_t at = 0, taken;

	while (!io_uring_cq_ready(&ring)) {
		/* io_uring interrupts its caller to finish a request. */
		if (poll(ready, 2, -1) > 0 && ready[0].revents)
			at += MUST(read(reader, copy + at, sizeof(copy) - at));
	}
	taken = MUST(next_result());
	while (at < taken - taken % KIB)
		at += MUST(read(reader, copy + at, sizeof(copy) - at));
	CHECK_EQ(0, memcmp(lines, copy, at));
	return taken;
}

/* It is short under Linux 6.12, while 6.1 leaves all of it to another thread. */
TEST_F(uring, a_write_does_not_hold_up_its_caller)
{
	ASSERT_TRUE(read_lines(submit_large_write(&self->topic, 0)) > 0);
}

TEST_F(uring, a_synced_write_waits_in_another_thread)
{
	ASSERT_EQ(sizeof(lines), read_lines(submit_large_write(&self->topic, O_SYNC)));
}

/* A start of the store makes the node look readable, with or without a record. */
TEST_F(uring, a_read_waits_without_its_caller)
{
	char text[16] = "";
	int reader;

	topic_create(&self->topic, NULL);
	reader = topic_open(&self->topic, O_RDONLY);
	MUST(weir_admin_detach(admin()));
	MUST(weir_admin_attach(admin(), NULL));
	io_uring_prep_read(next_request(), reader, text, sizeof(text) - 1, -1);
	ASSERT_EQ(1, io_uring_submit(&ring));
	write_text(topic_open(&self->topic, O_WRONLY), "late\n");
	ASSERT_EQ(5, next_result());
	ASSERT_STREQ("late\n", text);
}

/* A program that keeps several reads queued must get an answer to each. */
TEST_F(uring, every_read_at_the_end_of_file_is_answered)
{
	char text[3][16];
	int reader, total = 0;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_EOF));
	reader = topic_open(&self->topic, O_RDONLY);
	node_seek(reader, WEIR_SEEK_EARLIEST, 0);
	write_text(topic_open(&self->topic, O_WRONLY), "only\n");
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 3; i++)
			io_uring_prep_read(next_request(), reader, text[i], sizeof(text[i]), -1);
		ASSERT_EQ(3, io_uring_submit(&ring));
		for (int i = 0; i < 3; i++)
			total += MUST(next_result());
		ASSERT_EQ(5, total);
	}
}

TEST_HARNESS_MAIN
