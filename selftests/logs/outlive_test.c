// SPDX-License-Identifier: GPL-2.0
/* An open node outlives a stop and a start of its store. */
#include <inttypes.h>
#include <poll.h>
#include <sys/prctl.h>

#include "common/faulty_disk.h"
#include "common/kernel.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))
#define LOG .flags = WEIR_TOPIC_DROP | WEIR_TOPIC_EOF
#define OTHER_USER 1234

FIXTURE(outlive)
{
	struct topic topic;
};

FIXTURE_SETUP(outlive)
{
	require_guest();
}

FIXTURE_TEARDOWN_PARENT(outlive)
{
	weir_admin_detach(admin());
	shell("weir start /var/lib/weir >/dev/null");
	topics_delete_all();
}

static void stop(void)
{
	MUST(weir_admin_detach(admin()));
}

static void start(void)
{
	MUST(weir_admin_attach(admin(), "/var/lib/weir"));
}

static void put(int fd, const char *text)
{
	CHECK_EQ(strlen(text), write(fd, text, strlen(text)));
}

static short events_of(int fd, short wanted)
{
	struct pollfd watched = { fd, wanted, 0 };

	MUST(poll(&watched, 1, 0));
	return watched.revents;
}

static void expect_read(int fd, const char *expected)
{
	char text[256] = "";

	for (size_t length = 0, got = 1; got; length += got)
		got = MUST(read(fd, text + length, sizeof(text) - 1 - length));
	CHECK(!strcmp(expected, text));
}

static void expect_all(const struct topic *topic, const char *expected)
{
	int fd = topic_open(topic, O_RDONLY);

	expect_read(fd, expected);
	close(fd);
}

TEST_F(outlive, writes_wait_for_the_start)
{
	pid_t writer;
	int fd;

	CREATE(.flags = WEIR_TOPIC_EOF);
	fd = topic_open(&self->topic, O_WRONLY);
	put(fd, "before\n");
	stop();
	CHECK_EQ(0, events_of(fd, POLLOUT));
	CHECK_EQ(EAGAIN, ERRNO(write(topic_open(&self->topic, O_WRONLY | O_NONBLOCK), "x\n", 2)));
	CHILD(writer)
		put(topic_open(&self->topic, O_WRONLY | O_SYNC), "during\n");
	wait_blocked(writer, SYS_write);
	start();
	join_child(writer);
	CHECK_EQ(POLLOUT, events_of(fd, POLLOUT));
	put(fd, "after\n");
	MUST(fsync(fd));
	expect_all(&self->topic, "before\nduring\nafter\n");
}

TEST_F(outlive, a_topic_that_drops_queues_them_and_no_line_is_torn)
{
	pid_t syncer;
	int fd;

	CREATE(LOG);
	fd = topic_open(&self->topic, O_WRONLY);
	put(fd, "one\ntw");
	stop();
	CHECK_EQ(POLLOUT, events_of(fd, POLLOUT));
	put(fd, "o\nthree\nfo");
	CHILD(syncer)
		MUST(fsync(fd));
	wait_blocked(syncer, SYS_fsync);
	start();
	join_child(syncer);
	put(fd, "ur\n");
	expect_all(&self->topic, "one\ntwo\nthree\nfour\n");
}

TEST_F(outlive, what_does_not_fit_the_queue_is_counted)
{
	static char line[1024];
	const int sent = 12000;
	int fd;

	CREATE(LOG, .budget = 32 * MIB);
	memset(line, 'x', sizeof(line) - 2);
	line[sizeof(line) - 2] = '\n';
	fd = topic_open(&self->topic, O_WRONLY);
	stop();
	for (int i = 0; i < sent; i++)
		put(fd, line);
	start();
	WAIT_UNTIL(topic_status(&self->topic).records + topic_status(&self->topic).dropped ==
		   sent + 1);
	CHECK(topic_status(&self->topic).records > 4000);
	shell("weir consume %s -n 1 | grep -q 'dropped %d records'", self->topic.name,
	      (int)topic_status(&self->topic).dropped);
}

TEST_F(outlive, the_module_stays_for_lines_whose_writer_has_gone)
{
	int fd;

	CREATE(LOG);
	fd = topic_open(&self->topic, O_WRONLY);
	stop();
	put(fd, "last words");
	close(fd);
	shell("! rmmod weir 2>/dev/null");
	start();
	expect_all(&self->topic, "last words\n");
	module_reload();
}

TEST_F(outlive, a_queue_gets_no_half_of_a_job)
{
	int fd;

	CREATE(.flags = WEIR_TOPIC_FREE_FINISHED | WEIR_TOPIC_EOF, .when_full = WEIR_FULL_BLOCK);
	fd = topic_open(&self->topic, O_WRONLY);
	put(fd, "rm -r /tmp");
	stop();
	start();
	put(fd, "/mine\n");
	expect_all(&self->topic, "rm -r /tmp/mine\n");
	CHECK_EQ(1, topic_status(&self->topic).records);
}

TEST_F(outlive, a_reader_goes_on_where_it_was)
{
	int reader, writer;
	char byte;

	CREATE(LOG);
	reader = topic_open(&self->topic, O_RDONLY);
	writer = topic_open(&self->topic, O_WRONLY);
	put(writer, "one\n");
	expect_read(reader, "one\n");
	put(writer, "two\n");
	stop();
	CHECK_EQ(ESHUTDOWN, ERRNO(read(reader, &byte, 1)));
	start();
	stop();
	start();
	CHECK_EQ(POLLIN, events_of(reader, POLLIN));
	expect_read(reader, "two\n");
}

TEST_F(outlive, a_reader_that_is_behind_still_holds_the_ring)
{
	char line[1000], got[sizeof(line)];
	const int lines = 3000;
	pid_t writer;
	int reader;

	CREATE(SMALL_RING, .when_full = WEIR_FULL_BLOCK, .flags = WEIR_TOPIC_HOLD_READERS);
	reader = topic_open(&self->topic, O_RDONLY);
	node_seek(reader, WEIR_SEEK_EARLIEST, 0);
	CHILD(writer) {
		int fd = topic_open(&self->topic, O_WRONLY);

		for (int i = 0; i < lines; i++)
			CHECK_EQ(sizeof(line), dprintf(fd, "%0999d\n", i));
	}
	for (int i = 0; i < lines; i++) {
		if (i < lines / 2 && i % 200 == 1) {
			WAIT_UNTIL(partition_status(&self->topic, 0).holding_pid);
			stop();
			start();
			WAIT_UNTIL(partition_status(&self->topic, 0).holding_pid);
		}
		for (size_t length = 0; length < sizeof(got);)
			length += MUST(read(reader, got + length, sizeof(got) - length));
		snprintf(line, sizeof(line), "%0999d", i);
		CHECK(!memcmp(line, got, sizeof(line) - 1));
	}
	join_child(writer);
}

TEST_F(outlive, a_chmod_during_the_stop_is_kept)
{
	int fd;

	CREATE(LOG);
	fd = topic_open(&self->topic, O_WRONLY);
	MUST(fchmod(fd, 0666));
	stop();
	MUST(fchmod(fd, 0640));
	start();
	shell("[ $(stat -c %%a %s) = 640 ]", self->topic.path);
	close(fd);
	stop();
	start();
	shell("[ $(stat -c %%a %s) = 640 ]", self->topic.path);
}

TEST_F(outlive, its_user_can_open_dev_stderr_again)
{
	pid_t service;
	int fd;

	CREATE(LOG, .uid = OTHER_USER);
	fd = topic_open(&self->topic, O_WRONLY);
	for (int turn = 0; turn < 2; turn++) {
		(turn ? start : stop)();
		CHILD(service) {
			char path[32];

			become(OTHER_USER);
			MUST(prctl(PR_SET_DUMPABLE, 1));
			snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
			put(MUST(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600)),
			    turn ? "b\n" : "a\n");
		}
		join_child(service);
	}
	expect_all(&self->topic, "a\nb\n");
}

TEST_F(outlive, another_store_ends_the_wait)
{
	pid_t writer;
	int fd;

	CREATE();
	fd = topic_open(&self->topic, O_WRONLY);
	stop();
	CHILD(writer)
		CHECK_EQ(ESHUTDOWN, ERRNO(write(fd, "x\n", 2)));
	wait_blocked(writer, SYS_write);
	shell("mkdir -p /tmp/other && weir start /tmp/other >/dev/null && weir create %s",
	      self->topic.name);
	join_child(writer);
	CHECK(events_of(fd, POLLOUT) & POLLHUP);
	CHECK_EQ(ESHUTDOWN, ERRNO(write(fd, "x\n", 2)));
	CHECK_EQ(0, topic_status(&self->topic).records);
	shell("weir stop && rm -r /tmp/other");
}

#define WRITERS 4
#define RESTARTS 12

/* Each line is a writer's number and its count. Some writers open the node for each line. */
static void write_until(const struct topic *topic, int writer, const bool *done, uint64_t *sent)
{
	int kept = topic_open(topic, O_WRONLY | (writer == 3 ? O_DSYNC : 0));
	char line[400];

	for (; !__atomic_load_n(done, __ATOMIC_RELAXED); ++*sent) {
		int fd = writer == 2 ? topic_open(topic, O_WRONLY) : kept;
		int length = snprintf(line, sizeof(line), "%d %" PRIu64 " %*s\n", writer, *sent,
				      writer * 100, "");

		CHECK_EQ(length, write(fd, line, length));
		if (fd != kept)
			close(fd);
		usleep(200);
	}
}

static void race_restarts(const struct topic *topic)
{
	uint64_t *sent = shared_memory(WRITERS * sizeof(*sent)), seen[WRITERS] = { 0 };
	int anchor = topic_open(topic, O_WRONLY);
	bool *done = shared_memory(sizeof(*done));
	pid_t writers[WRITERS];
	char line[400], *count;
	FILE *reader;

	for (int i = 0; i < WRITERS; i++) {
		CHILD(writers[i])
			write_until(topic, i, done, &sent[i]);
	}
	for (int i = 0; i < RESTARTS; i++) {
		sleep_ms(20);
		stop();
		sleep_ms(i);
		start();
	}
	*done = true;
	for (int i = 0; i < WRITERS; i++)
		join_child(writers[i]);
	for (reader = fdopen(topic_open(topic, O_RDONLY), "r");
	     fgets(line, sizeof(line), reader);) {
		unsigned long writer = strtoul(line, &count, 10);

		CHECK(writer < WRITERS);
		CHECK_EQ(seen[writer]++, strtoull(count, NULL, 10));
	}
	for (int i = 0; i < WRITERS; i++)
		CHECK_EQ(sent[i], seen[i]);
	close(anchor);
}

TEST_F(outlive, no_line_is_lost_repeated_or_reordered_by_restarts)
{
	CREATE(LOG);
	race_restarts(&self->topic);
	CREATE(.flags = WEIR_TOPIC_EOF);
	race_restarts(&self->topic);
}

TEST_HARNESS_MAIN
