// SPDX-License-Identifier: GPL-2.0
/* splice() and sendfile(), from a node and into one. */
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "common/kernel.h"

#define LINES 2000
#define TEXT_MAX (LINES * NUMBERED_MAX + 8 * KIB)

#ifdef SYS_sendfile64
#define SENDFILE_CALL SYS_sendfile64
#else
#define SENDFILE_CALL SYS_sendfile
#endif

TOPIC_FIXTURE(splice)

FIXTURE_VARIANT(splice)
{
	uint32_t at_end;
};

FIXTURE_VARIANT_ADD(splice, wait){ 0 };
FIXTURE_VARIANT_ADD(splice, eof){ WEIR_TOPIC_EOF };

TOPIC_FIXTURE(waiting)

static char text[TEXT_MAX], copy[TEXT_MAX];

/* A file of numbered lines, and among them one that a topic with small records stores in pieces. */
static int make_file(size_t *length)
{
	int fd = MUST(memfd_create("text", 0));

	*length = 0;
	for (int i = 0; i < LINES; i++) {
		if (i == 10) {
			memset(text + *length, 'x', 7 * KIB);
			*length += 7 * KIB;
		}
		*length += numbered_make(text + *length, 0, i) + 1;
	}
	CHECK_EQ(*length, pwrite(fd, text, *length, 0));
	return fd;
}

static size_t create_filled(struct topic *topic, uint32_t flags)
{
	size_t length;
	int file = make_file(&length), node;

	topic_create(topic, SETTINGS(.flags = flags, .max_record = 2 * KIB));
	node = topic_open(topic, O_WRONLY);
	CHECK_EQ(length, sendfile(node, file, NULL, TEXT_MAX));
	close(node);
	return length;
}

TEST_F(splice, sendfile_copies_a_file_in_and_out)
{
	size_t length = create_filled(&self->topic, variant->at_end);
	int node = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	int file = MUST(memfd_create("copy", 0));

	ASSERT_EQ(length, sendfile(file, node, NULL, TEXT_MAX));
	ASSERT_EQ(length, pread(file, copy, TEXT_MAX, 0));
	ASSERT_EQ(0, memcmp(text, copy, length));
	ASSERT_EQ(variant->at_end ? POLLIN : 0, poll_events(node, POLLIN, 0));
	ASSERT_EQ(variant->at_end ? 0 : EAGAIN, ERRNO(sendfile(file, node, NULL, 1)));
	ASSERT_EQ(length, lseek(file, 0, SEEK_END));
	ASSERT_EQ(ESPIPE, ERRNO(sendfile(file, node, &(off_t){ 0 }, 1)));
	ASSERT_EQ(ESPIPE, ERRNO(lseek(node, 0, SEEK_CUR)));
}

TEST_F(splice, a_pipe_carries_one_topic_to_another)
{
	size_t length = create_filled(&self->topic, variant->at_end), done = 0;
	int from = topic_open(&self->topic, O_RDONLY), to, ends[2];
	struct topic other;

	topic_create(&other, SETTINGS(.flags = variant->at_end));
	to = topic_open(&other, O_WRONLY);
	MUST(pipe(ends));
	for (size_t step = 1; done < length; step = 3 * step % 100003) {
		ssize_t got = MUST(splice(from, NULL, ends[1], NULL, step, 0));

		ASSERT_GT(got, 0);
		ASSERT_EQ(got, splice(ends[0], NULL, to, NULL, got, 0));
		done += got;
	}
	ASSERT_EQ(variant->at_end ? 0 : EAGAIN,
		  ERRNO(splice(from, NULL, ends[1], NULL, 1, SPLICE_F_NONBLOCK)));
	from = topic_open(&other, O_RDONLY);
	for (done = 0; done < length;)
		done += MUST(read(from, copy + done, length - done));
	ASSERT_EQ(0, memcmp(text, copy, length));
}

TEST_F(splice, what_a_socket_does_not_take_comes_next_by_either_call)
{
	size_t length = create_filled(&self->topic, variant->at_end), done = 0;
	int node = topic_open(&self->topic, O_RDONLY), ends[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	MUST(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ 3000 }, sizeof(int)));
	for (int round = 0; done < length; round++) {
		ssize_t sent = MUST(sendfile(ends[0], node, NULL, TEXT_MAX));

		if (done + sent < length) {
			ASSERT_EQ(EAGAIN, ERRNO(sendfile(ends[0], node, NULL, TEXT_MAX)));
			ASSERT_EQ(POLLIN, poll_events(node, POLLIN, 0));
		}
		ASSERT_EQ(sent, read(ends[1], copy + done, TEXT_MAX - done));
		done += sent;
		if (round % 2 && done < length)
			done += MUST(read(node, copy + done, 77));
	}
	ASSERT_EQ(length, done);
	ASSERT_EQ(0, memcmp(text, copy, length));
}

TEST_F(splice, a_loss_is_told_even_to_a_program_that_falls_back_to_read)
{
	int node, file = MUST(memfd_create("copy", 0));
	ssize_t sent;

	topic_create(&self->topic, SETTINGS(STEADY_RING, .flags = variant->at_end));
	topic_append(&self->topic, 10);
	node = topic_open(&self->topic, O_RDONLY);
	ASSERT_EQ(1, read(node, copy, 1));
	topic_append(&self->topic, 2 * LAP);
	sent = MUST(sendfile(file, node, NULL, TEXT_MAX));
	ASSERT_LT(sent, 10 * NUMBERED_MAX);
	ASSERT_EQ(EPIPE, ERRNO(sendfile(file, node, NULL, TEXT_MAX)));
	ASSERT_EQ(EPIPE, ERRNO(read(node, copy, 1)));
	ASSERT_EQ(0, numbered_read(node, partition_status(&self->topic, 0).start, 10 + 2 * LAP));
}

TEST_F(splice, what_was_not_sent_before_a_trim_is_never_sent)
{
	int node, full = MUST(memfd_create("full", MFD_ALLOW_SEALING));

	create_filled(&self->topic, variant->at_end);
	node = topic_open(&self->topic, O_RDONLY);
	MUST(fcntl(full, F_ADD_SEALS, F_SEAL_GROW));
	ASSERT_EQ(EPERM, ERRNO(sendfile(full, node, NULL, TEXT_MAX)));
	MUST(weir_admin_trim(admin(), self->topic.name, 0, WEIR_SEEK_OFFSET, 5));
	ASSERT_EQ(EPIPE, ERRNO(read(node, copy, 1)));
	ASSERT_EQ(0, numbered_read(node, 5, 6));
}

TEST_F(waiting, splice_leaves_the_pipe_to_its_reader)
{
	int node, ends[2];
	pid_t pid;

	topic_create(&self->topic, NULL);
	node = topic_open(&self->topic, O_RDWR);
	MUST(pipe(ends));
	write_text(ends[1], "early\n");
	CHILD(pid)
		CHECK_EQ(5, splice(node, NULL, ends[1], NULL, KIB, 0));
	wait_blocked(pid, SYS_splice);
	ASSERT_EQ(6, read(ends[0], copy, KIB));
	write_text(node, "late\n");
	ASSERT_EQ(5, read(ends[0], copy, KIB));
	join_child(pid);
}

TEST_F(waiting, sendfile_lets_its_output_be_frozen)
{
	int file = MUST(open(STORE, O_TMPFILE | O_RDWR, 0600)), node;
	pid_t pid;

	topic_create(&self->topic, NULL);
	node = topic_open(&self->topic, O_RDWR);
	CHILD(pid)
		CHECK_EQ(5, sendfile(file, node, NULL, KIB));
	wait_blocked(pid, SENDFILE_CALL);
	store_freeze();
	store_thaw();
	write_text(node, "late\n");
	join_child(pid);
}

TEST_HARNESS_MAIN
