// SPDX-License-Identifier: GPL-2.0
/* A node that ends: read(), poll() and the node's mtime, and the log preset. */
#include "common/client.h"
#include "common/kernel.h"

TOPIC_FIXTURE(eof)

static void expect_text(int fd, const char *text)
{
	char buffer[256];
	size_t length = 0;
	ssize_t got;

	while ((got = MUST(read(fd, buffer + length, sizeof(buffer) - 1 - length))))
		length += got;
	buffer[length] = 0;
	if (strcmp(text, buffer) != 0)
		FAIL("read '%s', not '%s'", buffer, text);
}

static uint64_t count_lines(int fd)
{
	static char buffer[64 * KIB];
	uint64_t lines = 0;

	for (ssize_t got; (got = MUST(read(fd, buffer, sizeof(buffer))));)
		while (got--)
			lines += buffer[got] == '\n';
	return lines;
}

static uint64_t mtime_of(int fd)
{
	struct stat status;

	MUST(fstat(fd, &status));
	return status.st_mtim.tv_sec * 1000 * MS + status.st_mtim.tv_nsec;
}

TEST_F(eof, comes_after_every_write_that_has_returned_in_any_partition)
{
	int readers[2], writers[3];

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_EOF, .partitions = 3));
	readers[0] = topic_open(&self->topic, O_RDONLY);
	readers[1] = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	expect_text(readers[0], "");
	for (int i = 0; i < 3; i++)
		writers[i] = topic_open(&self->topic, O_WRONLY);
	for (int round = 0; round < 40; round++) {
		for (int i = 0; i < 3; i++)
			numbered_write(writers[i], i, 0, round);
		ASSERT_EQ(3 * round, count_lines(readers[round % 2]));
		ASSERT_EQ(3 * round, count_lines(readers[!(round % 2)]));
	}
}

TEST_F(eof, comes_though_a_writer_never_pauses)
{
	pid_t pid;
	int fd;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_EOF, .budget = 256 * MIB));
	fd = topic_open(&self->topic, O_WRONLY);
	numbered_write(fd, 0, 0, 100);
	CHILD(pid)
		for (;;)
			write_text(fd, "x\n");
	WAIT_UNTIL(topic_end(&self->topic, 0) > 200);
	ASSERT_GT(count_lines(topic_open(&self->topic, O_RDONLY)), 200);
	kill_child(pid);
}

TEST_F(eof, is_readable_until_it_is_read_and_then_poll_waits)
{
	int reader, writer;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_EOF));
	reader = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	writer = topic_open(&self->topic, O_WRONLY);
	ASSERT_EQ(POLLIN, poll_events(reader, POLLIN, 0));
	expect_text(reader, "");
	ASSERT_EQ(0, poll_events(reader, POLLIN, 0));

	write_text(writer, "one\n");
	ASSERT_EQ(POLLIN, poll_events(reader, POLLIN, TIMEOUT_MS));
	ASSERT_EQ(4, read(reader, (char[8]){}, 8));
	ASSERT_EQ(POLLIN, poll_events(reader, POLLIN, 0));
	expect_text(reader, "");
	ASSERT_EQ(0, poll_events(reader, POLLIN, 0));

	node_seek(reader, WEIR_SEEK_EARLIEST, 0);
	expect_text(reader, "one\n");
}

TEST_F(eof, news_changes_the_mtime_until_the_reader_has_it)
{
	uint64_t seen;
	int reader;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_EOF | WEIR_TOPIC_DIRECT));
	reader = topic_open(&self->topic, O_RDONLY);
	expect_text(reader, "");
	seen = mtime_of(reader);
	MUST(weir_producer_send(PRODUCER(&self->topic), "one", 3));
	for (int changes = 0; changes < 2; changes++) {
		WAIT_UNTIL(mtime_of(reader) != seen);
		seen = mtime_of(reader);
	}
	expect_text(reader, "one\n");
}

TEST_F(eof, an_alter_ends_a_read_that_waits_and_can_be_undone)
{
	pid_t pid;
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	CHILD(pid)
		expect_text(topic_open(&self->topic, O_RDONLY), "");
	wait_blocked(pid, SYS_read);
	topic_alter(&self->topic, SETTINGS(.flags = WEIR_TOPIC_EOF));
	join_child(pid);
	expect_text(fd, "");
	topic_alter(&self->topic, SETTINGS(.clear_flags = WEIR_TOPIC_EOF));
	ASSERT_EQ(EAGAIN, ERRNO(read(fd, (char[8]){}, 8)));
}

TEST_F(eof, is_nothing_to_a_consumer_or_an_anonymous_topic)
{
	int control = MUST(open("/dev/weir-control", O_RDWR)), fds[2];
	struct weir_anonymous anonymous = { .flags = WEIR_TOPIC_EOF, .fds = (uintptr_t)fds };
	struct weir_consumer *consumer;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_EOF));
	consumer = CONSUMER(&self->topic);
	ASSERT_EQ(-EAGAIN, weir_consumer_poll(consumer, 1, 0));
	ASSERT_EQ(0, poll_events(weir_consumer_fd(consumer), POLLIN, 0));
	ASSERT_EQ(EINVAL, ERRNO(ioctl(control, WEIR_IOC_ANONYMOUS, &anonymous)));
	anonymous.flags = 0;
	ASSERT_EQ(0, ERRNO(ioctl(control, WEIR_IOC_ANONYMOUS, &anonymous)));
}

static bool ends(const struct topic *topic)
{
	return !ERRNO(read(topic_open(topic, O_RDONLY | O_NONBLOCK), (char[8]){}, 8));
}

TEST_F(eof, the_log_preset_sets_it_at_creation_only)
{
	struct weir_settings log = WEIR_INIT(weir_settings);

	MUST(weir_settings_preset(&log, "log"));
	topic_create(&self->topic, NULL);
	topic_alter(&self->topic, &log);
	ASSERT_FALSE(ends(&self->topic));
	topic_create(&self->topic, &log);
	ASSERT_TRUE(ends(&self->topic));
	log.clear_flags |= WEIR_TOPIC_EOF;
	topic_create(&self->topic, &log);
	ASSERT_FALSE(ends(&self->topic));
}

TEST_HARNESS_MAIN
