// SPDX-License-Identifier: GPL-2.0
/* A user takes all that each default limit allows, under caps on memory and CPU time. */
#include <glob.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/cgroup.h"
#include "common/kernel.h"

#define PARTITIONS 256
#define WORKERS 32

static uid_t alice;

FIXTURE(exhaustion)
{
	struct topic topic;
	struct topic cgroup;
};

FIXTURE_SETUP(exhaustion)
{
	alice = FRESH_USER;
	scratch_begin();
	topic_create(&self->topic, SETTINGS(.partitions = PARTITIONS, .budget = 64 * MIB,
					    .mode = 0666, .flags = WEIR_TOPIC_MEMORY));
	cgroup_make(&self->cgroup);
	file_set(cgroup_file(&self->cgroup, "memory.max"), "512M");
}

FIXTURE_TEARDOWN_PARENT(exhaustion)
{
	file_set(cgroup_file(&self->cgroup, "memory.high"), "max");
	scratch_end();
	WAIT_UNTIL(!rmdir(cgroup_file(&self->cgroup, "")));
}

static void become_capped(const struct topic *cgroup)
{
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 20000, 20000 }));
	MUST(setrlimit(RLIMIT_CPU, &(struct rlimit){ TEST_SECONDS / 2, TEST_SECONDS / 2 }));
	cgroup_enter(cgroup);
	become(alice);
}

/* Each take_*() acquires the @nth unit of some resource, and returns 0 or an errno. */

static int take_node(const struct topic *topic, __attribute__((unused)) int nth)
{
	return ERRNO(open(topic->path, O_RDONLY));
}

static int take_cursor(const struct topic *topic, int nth)
{
	struct weir_attach attach = { .partition = nth % PARTITIONS };
	static int handle;

	if (nth % WEIR_HANDLE_CURSORS_MAX == 0)
		handle = raw_consumer(topic);
	return ERRNO(ioctl(handle, WEIR_IOC_ATTACH, &attach));
}

static int take_ring(const struct topic *topic, __attribute__((unused)) int nth)
{
	struct weir_stage stage = { .size = 64 * MIB };

	return ERRNO(ioctl(raw_producer(topic, O_WRONLY), WEIR_IOC_STAGE, &stage));
}

/* Past the limit a piece is not refused, but appended at once. */
static int take_line(const struct topic *topic, __attribute__((unused)) int nth)
{
	struct weir_stream_args args = { .acks = WEIR_ACKS_APPENDED };
	int fd = topic_open(topic, O_RDWR);
	struct weir_seek seek = { .whence = WEIR_SEEK_LATEST, .flags = WEIR_SEEK_QUERY };
	uint64_t end;

	MUST(ioctl(fd, WEIR_IOC_SEEK, &seek));
	end = seek.end;
	MUST(ioctl(fd, WEIR_IOC_STREAM, &args));
	write_text(fd, "x");
	MUST(ioctl(fd, WEIR_IOC_SEEK, &seek));
	return seek.end > end ? EDQUOT : 0;
}

static int take_group(const struct topic *topic, int nth)
{
	struct weir_consumer_args args = {};

	snprintf(args.group, sizeof(args.group), "group-%d", nth);
	return ERRNO(ioctl(topic_open(topic, O_RDONLY), WEIR_IOC_CONSUMER, &args));
}

static int take_name(const struct topic *topic, int nth)
{
	struct weir_name_args args = {};

	snprintf(args.name, sizeof(args.name), "name-%d", nth);
	return ERRNO(ioctl(raw_producer(topic, O_WRONLY), WEIR_IOC_NAME, &args));
}

static int make_anonymous(uint64_t size, uint32_t partitions, int fds[2])
{
	struct weir_anonymous args = { .size = size,
				       .partitions = partitions,
				       .fds = (uintptr_t)fds };
	int control = MUST(open("/dev/weir-control", O_RDWR));
	int error = ERRNO(ioctl(control, WEIR_IOC_ANONYMOUS, &args));

	close(control);
	return error;
}

static int take_topic(__attribute__((unused)) const struct topic *topic,
		      __attribute__((unused)) int nth)
{
	return make_anonymous(64 * KIB, 1, (int[2]){});
}

static int take_budget(__attribute__((unused)) const struct topic *topic,
		       __attribute__((unused)) int nth)
{
	return make_anonymous(100 * MIB, 1, (int[2]){});
}

static void check_bob_is_served(const struct topic *topic)
{
	AS_USER(BOB) {
		uint64_t end = topic_end(topic, 0);
		struct raw_ring ring = raw_ring_open(topic);

		raw_stage(&ring, "bob");
		CHECK_EQ(0, raw_drain(&ring));
		CHECK(value_is(topic_record(topic, end), "bob"));
	}
}

static void exhaust(const struct topic *topic, const struct topic *cgroup,
		    int (*take)(const struct topic *topic, int nth), int allowed)
{
	pid_t pid;

	CHILD(pid) {
		become_capped(cgroup);
		for (int i = 0; i < allowed; i++)
			CHECK_EQ(0, take(topic, i));
		CHECK_EQ(EDQUOT, take(topic, allowed));
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	AS_USER(BOB)
		CHECK_EQ(0, take(topic, 0));
	check_bob_is_served(topic);
	kill_child(pid);
	AS_USER(alice)
		WAIT_UNTIL(!take(topic, 0));
}

TEST_F(exhaustion, handles)
{
	exhaust(&self->topic, &self->cgroup, take_node, 8192);
}

TEST_F(exhaustion, cursors)
{
	exhaust(&self->topic, &self->cgroup, take_cursor, 65536);
}

TEST_F(exhaustion, cursors_in_a_handle)
{
	pid_t pid;

	CHILD(pid) {
		become_capped(&self->cgroup);
		for (int i = 0; i < 16384; i++)
			CHECK_EQ(0, take_cursor(&self->topic, i));
		CHECK_EQ(EMFILE, take_cursor(&self->topic, 1));
	}
	join_child(pid);
}

TEST_F(exhaustion, topics_in_a_handle)
{
	pid_t pid;

	CHILD(pid) {
		int handle, fds[2];

		become_capped(&self->cgroup);
		handle = raw_consumer(&self->topic);
		for (int count = 1; count <= 1024; count++) {
			CHECK_EQ(0, make_anonymous(64 * KIB, 1, fds));
			CHECK_EQ(count < 1024 ? 0 : EMFILE,
				 ERRNO(ioctl(handle, WEIR_IOC_JOIN,
					     &(struct weir_join){ .fd = fds[0] })));
		}
	}
	join_child(pid);
}

TEST_F(exhaustion, memory)
{
	exhaust(&self->topic, &self->cgroup, take_ring, 1024 / (3 * 64));
}

TEST_F(exhaustion, lines)
{
	struct topic narrow;

	topic_create(&narrow, SETTINGS(.mode = 0666, .flags = WEIR_TOPIC_MEMORY));
	exhaust(&narrow, &self->cgroup, take_line, 4096);
}

TEST_F(exhaustion, groups)
{
	struct topic narrow;

	topic_create(&narrow, SETTINGS(.mode = 0666));
	exhaust(&narrow, &self->cgroup, take_group, 1024);
}

TEST_F(exhaustion, names)
{
	exhaust(&self->topic, &self->cgroup, take_name, 1024);
}

TEST_F(exhaustion, topics)
{
	exhaust(&self->topic, &self->cgroup, take_topic, 1024);
}

TEST_F(exhaustion, topic_memory)
{
	exhaust(&self->topic, &self->cgroup, take_budget, 1024 / 100);
}

TEST_F(exhaustion, a_cgroup_that_is_smaller_than_the_limit_ends_it_sooner)
{
	int status;
	pid_t pid;

	file_set(cgroup_file(&self->cgroup, "memory.max"), "32M");
	CHILD(pid) {
		become_capped(&self->cgroup);
		CHECK_EQ(ENOMEM, take_ring(&self->topic, 0));
	}
	/* The cgroup's own killer may come first. */
	ASSERT_EQ(pid, waitpid(pid, &status, 0));
	ASSERT_TRUE(!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
	check_bob_is_served(&self->topic);
}

static bool is_throttled(const char *wchan)
{
	int fd = open(wchan, O_RDONLY);
	char where[80] = "";
	bool throttled = read(fd, where, sizeof(where) - 1) > 0 && strstr(where, "over_high");

	close(fd);
	return throttled;
}

/* How many tasks other than @client are being throttled for exceeding a memory cgroup's limit. */
static int throttled_workers(pid_t client)
{
	glob_t found;
	int count = 0;

	CHECK_EQ(0, glob("/proc/[0-9]*/wchan", 0, NULL, &found));
	/* One pass alone could count a worker and the one that took its place. */
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10) == client ||
		    !is_throttled(found.gl_pathv[i]))
			found.gl_pathv[i][0] = '\0';
	for (size_t i = 0; i < found.gl_pathc; i++)
		count += found.gl_pathv[i][0] && is_throttled(found.gl_pathv[i]);
	globfree(&found);
	return count;
}

TEST_F(exhaustion, a_throttled_cgroup_holds_only_its_share_of_the_workers)
{
	const uint32_t partitions = 3 * WORKERS;
	char high[24];
	pid_t pid;

	CHILD(pid) {
		struct raw_ring ring;
		int fds[2];

		become_capped(&self->cgroup);
		CHECK_EQ(0, make_anonymous(partitions * 8 * MIB, partitions, fds));
		ring = raw_ring_on(fds[1]);
		for (uint32_t i = 0; i < partitions; i++)
			raw_stage(&ring, "x")->partition = i;
		raise(SIGSTOP);
		CHECK_EQ(0, raw_drain(&ring));
		CHECK_EQ(0, ring.control->failed);
	}
	wait_stopped(pid);
	snprintf(high, sizeof(high), "%llu",
		 (unsigned long long)cgroup_memory(&self->cgroup) + MIB);
	file_set(cgroup_file(&self->cgroup, "memory.high"), high);
	kill(pid, SIGCONT);
	WAIT_UNTIL(throttled_workers(pid) >= WORKERS / 2);
	check_bob_is_served(&self->topic);
	for (int i = 0; i < 5; i++, sleep_ms(A_WHILE_MS))
		ASSERT_LE(throttled_workers(pid), WORKERS);
	file_set(cgroup_file(&self->cgroup, "memory.high"), "max");
	join_child(pid);
}

TEST_HARNESS_MAIN
