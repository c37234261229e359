// SPDX-License-Identifier: GPL-2.0
/* write(): how a stream of bytes becomes records. */
#include <sys/uio.h>

#include "common/kernel.h"

#define SEQ_LAST 100000

TOPIC_FIXTURE(stream)

static pid_t start_seq(int fd)
{
	pid_t pid;

	CHILD(pid) {
		MUST(dup2(fd, STDOUT_FILENO));
		MUST(execlp("seq", "seq", "100000", NULL));
	}
	return pid;
}

static void check_two_seqs(const struct topic *topic, int first_fd, int second_fd)
{
	pid_t pids[] = { start_seq(first_fd), start_seq(second_fd) };
	unsigned int last[2] = {};
	struct weir_consumer *consumer;
	char text[16];

	join_child(pids[0]);
	join_child(pids[1]);
	CHECK_EQ(2 * SEQ_LAST, topic_end(topic, 0));
	consumer = OPEN_CONSUMER(topic);
	while (last[0] + last[1] < 2 * SEQ_LAST) {
		int count = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);
			bool second = (pid_t)weir_record_sender(record)->pid == pids[1];

			sprintf(text, "%u", ++last[second]);
			CHECK(value_is(record, text));
		}
	}
	CHECK_EQ(SEQ_LAST, last[0]);
}

TEST_F(stream, two_stdio_writers_give_whole_lines)
{
	topic_create(&self->topic, SETTINGS(.budget = 32 * MIB));
	check_two_seqs(&self->topic, topic_open(&self->topic, O_WRONLY),
		       topic_open(&self->topic, O_WRONLY));
}

TEST_F(stream, two_stdio_writers_on_one_open_file_give_whole_lines)
{
	int fd;

	topic_create(&self->topic, SETTINGS(.budget = 32 * MIB));
	fd = topic_open(&self->topic, O_WRONLY);
	check_two_seqs(&self->topic, fd, fd);
}

TEST_F(stream, lines_survive_any_cut)
{
	static char text[2000 * NUMBERED_MAX];
	size_t length = 0, cut;
	uint64_t seed = 1;
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_RDWR);
	for (int i = 0; i < 2000; i++)
		length += numbered_make(text + length, 0, i) + 1;
	for (size_t at = 0; at < length; at += cut) {
		cut = random_below(&seed, 1 << random_below(&seed, 13));
		cut = cut < length - at ? cut : length - at;
		ASSERT_EQ(cut, write(fd, text + at, cut));
	}
	ASSERT_EQ(2000, topic_end(&self->topic, 0));
	ASSERT_EQ(0, numbered_read(fd, 0, 2000));
}

TEST_F(stream, bytes_are_kept_exactly)
{
	static const char text[] = "dos\r\n\n\nnul\0nul\n\xff\xfe\x1b[2J\n";
	char back[sizeof(text)];
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_RDWR);
	ASSERT_EQ(sizeof(text) - 1, write(fd, text, sizeof(text) - 1));
	ASSERT_EQ(5, topic_end(&self->topic, 0));
	ASSERT_EQ(sizeof(text) - 1, read(fd, back, sizeof(back)));
	ASSERT_EQ(0, memcmp(text, back, sizeof(text) - 1));
}

TEST_F(stream, a_later_reader_sees_what_write_accepted)
{
	char expected[512] = "";
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	for (int i = 0; i < 100; i++) {
		write_text(fd, "x\n");
		strcat(expected, "x\n");
		ASSERT_STREQ(expected, topic_text(&self->topic));
	}
}

TEST_F(stream, the_last_close_ends_a_line_and_others_do_not)
{
	int fd, copy;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	write_text(fd, "one ");
	close(MUST(dup(fd)));
	write_text(fd, "line\nand a ");
	copy = MUST(dup(fd));
	close(fd);
	write_text(copy, "half");
	ASSERT_STREQ("one line\n", topic_text(&self->topic));
	close(copy);
	ASSERT_STREQ("one line\nand a half\n", topic_text(&self->topic));
	ASSERT_EQ(0, topic_record(&self->topic, 0)->flags);
	ASSERT_EQ(WEIR_UNTERMINATED, topic_record(&self->topic, 1)->flags);
}

TEST_F(stream, each_process_of_an_open_file_has_its_own_line)
{
	pid_t pid;
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	write_text(fd, "par");
	CHILD(pid) {
		write_text(fd, "child\nkilled");
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	ASSERT_STREQ("child\n", topic_text(&self->topic));
	kill_child(pid);
	write_text(fd, "ent\n");
	ASSERT_STREQ("child\nkilled\nparent\n", topic_text(&self->topic));
	ASSERT_EQ(pid, weir_record_sender(topic_record(&self->topic, 1))->pid);
}

TEST_F(stream, whole_writes_stop_at_the_size_limit)
{
	static char bytes[MIB + 1];
	const size_t sizes[] = { 64 * KIB, MIB };
	uint64_t seed = 2;
	int fd;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_WHOLE_WRITES, .max_record = MIB,
					    .budget = 16 * MIB));
	random_fill(&seed, bytes, sizeof(bytes));
	fd = topic_open(&self->topic, O_WRONLY);
	ASSERT_EQ(sizes[0], write(fd, bytes, sizes[0]));
	ASSERT_EQ(sizes[1], write(fd, bytes, sizes[1]));
	ASSERT_EQ(EMSGSIZE, ERRNO(write(fd, bytes, MIB + 1)));
	write_text(fd, "later");
	for (int i = 0; i < 2; i++) {
		const struct weir_record *record = topic_record(&self->topic, i);

		ASSERT_EQ(sizes[i], record->value_length);
		ASSERT_EQ(0, memcmp(bytes, record->value, sizes[i]));
	}
	ASSERT_TRUE(value_is(topic_record(&self->topic, 2), "later"));
}

TEST_F(stream, only_a_line_past_the_size_limit_is_split)
{
	static char line[128 * KIB + 1];
	const size_t written[] = { 64 * KIB, 128 * KIB, 128 * KIB + 1 };
	const size_t stored[] = { 64 * KIB, 128 * KIB, 128 * KIB, 1 };
	int fd;

	topic_create(&self->topic, SETTINGS(.max_record = 128 * KIB));
	memset(line, 'x', sizeof(line));
	fd = topic_open(&self->topic, O_WRONLY);
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(written[i], write(fd, line, written[i]));
		write_text(fd, "\n");
	}
	write_text(fd, "later\n");
	for (int i = 0; i < 4; i++) {
		const struct weir_record *record = topic_record(&self->topic, i);

		ASSERT_EQ(stored[i], record->value_length);
		ASSERT_EQ(0, memcmp(line, record->value, stored[i]));
		ASSERT_EQ(i == 2 ? WEIR_CONTINUED : 0, record->flags);
	}
	ASSERT_TRUE(value_is(topic_record(&self->topic, 4), "later"));
}

TEST_F(stream, one_write_may_be_larger_than_the_ring)
{
	static char text[2 * LAP * NUMBERED_MAX];
	size_t length = 0;
	int fd;

	topic_create(&self->topic, SETTINGS(SMALL_RING));
	fd = topic_open(&self->topic, O_RDWR);
	for (uint64_t i = 0; i < 2 * LAP; i++)
		length += numbered_make(text + length, 0, i) + 1;
	ASSERT_EQ(length, write(fd, text, length));
	ASSERT_EQ(2 * LAP, topic_end(&self->topic, 0));
	ASSERT_LT(numbered_read(fd, node_seek(fd, WEIR_SEEK_EARLIEST, 0), 2 * LAP), LAP);
}

TEST_F(stream, a_descriptor_chooses_its_framing)
{
	struct weir_stream_args args = { .framing = WEIR_FRAMING_WRITES,
					 .partition = WEIR_ALL_PARTITIONS };
	struct iovec parts[] = { { "a\n", 2 }, { "b", 1 } };
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	ASSERT_EQ(0, ioctl(fd, WEIR_IOC_STREAM, &args));
	ASSERT_EQ(3, writev(fd, parts, 2));
	args.framing = WEIR_FRAMING_DEFAULT;
	ASSERT_EQ(0, ioctl(fd, WEIR_IOC_STREAM, &args));
	write_text(fd, "c\nd\n");
	ASSERT_EQ(3, topic_end(&self->topic, 0));
	ASSERT_TRUE(value_is(topic_record(&self->topic, 0), "a\nb"));
}

TEST_F(stream, open_files_take_partitions_in_turn_and_keep_them)
{
	struct weir_stream_args args = { .partition = 2 };
	int fds[3];

	topic_create(&self->topic, SETTINGS(.partitions = 3));
	for (int i = 0; i < 3; i++)
		fds[i] = topic_open(&self->topic, O_WRONLY);
	for (int i = 0; i < 12; i++)
		write_text(fds[i % 3], "x\n");
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(4, topic_end(&self->topic, i));
	for (int i = 0; i < 3; i++) {
		fds[i] = topic_open(&self->topic, O_WRONLY);
		ASSERT_EQ(0, ioctl(fds[i], WEIR_IOC_STREAM, &args));
		write_text(fds[i], "x\n");
	}
	ASSERT_EQ(7, topic_end(&self->topic, 2));
}

TEST_F(stream, fsync_and_o_sync_flush)
{
	int fd;

	topic_create(&self->topic, SETTINGS(.flush_ms = 600000));
	fd = topic_open(&self->topic, O_WRONLY);
	write_text(fd, "a\nb\n");
	ASSERT_EQ(0, fsync(fd));
	ASSERT_EQ(2, partition_status(&self->topic, 0).flushed);
	write_text(topic_open(&self->topic, O_WRONLY | O_SYNC), "c\n");
	ASSERT_EQ(3, partition_status(&self->topic, 0).flushed);
}

TEST_F(stream, a_disk_topic_is_flushed_unasked)
{
	topic_create(&self->topic, SETTINGS(.flush_ms = 20));
	for (int round = 1; round <= 3; round++) {
		topic_append(&self->topic, 1);
		WAIT_UNTIL(partition_status(&self->topic, 0).flushed == (uint64_t)round);
	}
}

TEST_F(stream, a_memory_topic_refuses_fsync)
{
	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_MEMORY));
	ASSERT_EQ(EINVAL, ERRNO(fsync(topic_open(&self->topic, O_WRONLY))));
}

TEST_F(stream, a_bad_buffer_adds_nothing)
{
	void *hole = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	write_text(fd, "whole ");
	ASSERT_EQ(EFAULT, ERRNO(write(fd, hole, 100)));
	write_text(fd, "line\n");
	ASSERT_STREQ("whole line\n", topic_text(&self->topic));
}

/* Both calls fault on a mapping that weir itself made, which must not deadlock. */
TEST_F(stream, buffers_may_lie_in_the_topics_own_mappings)
{
	struct weir_extent extent;
	struct raw_ring ring;
	int fd, consumer;
	void *segment;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_WHOLE_WRITES));
	fd = topic_open(&self->topic, O_RDWR);
	write_text(fd, "first");
	ASSERT_EQ(1, topic_end(&self->topic, 0));
	consumer = raw_consumer(&self->topic);
	extent = raw_fetch(consumer, raw_attach(consumer, 0), 0);
	segment = raw_map(consumer, WEIR_MAP_SEGMENT(0), extent.size, PROT_READ);
	ASSERT_EQ(extent.length, write(fd, segment, extent.length));
	ASSERT_EQ(0, memcmp(segment, topic_record(&self->topic, 1)->value, extent.length));
	ring = raw_ring_open(&self->topic);
	ASSERT_EQ(6, read(fd, ring.bytes, 6));
	ASSERT_STREQ("first\n", ring.bytes);
}

TEST_F(stream, a_write_that_asks_for_appended_returns_only_then)
{
	struct weir_stream_args args = { .acks = WEIR_ACKS_APPENDED };
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	MUST(ioctl(fd, WEIR_IOC_STREAM, &args));
	/* Unlike a partition's status, a topic's does not wait for the queue. */
	for (uint64_t i = 0; i < 200; i++) {
		numbered_write(fd, 0, i, 1);
		ASSERT_EQ(i + 1, topic_status(&self->topic).records);
	}
}

TEST_HARNESS_MAIN
