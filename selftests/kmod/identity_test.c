// SPDX-License-Identifier: GPL-2.0
/* Senders that change who they are, and whose rate each of them spends. */
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include "common/cgroup.h"
#include "common/kernel.h"
#include "common/transactions.h"

#define NEVER_US 60000000
#define BURST 1000
/* One burst, and what a rate of 1 can add to it within a test. */
#define ONE_SHARE (BURST + TEST_SECONDS + 60)

TOPIC_FIXTURE(identity)
TOPIC_FIXTURE(rate)

static void expect_sender(const struct topic *topic, uint64_t offset, uid_t id)
{
	const struct weir_sender *sender = weir_record_sender(topic_record(topic, offset));

	CHECK(sender->attested);
	CHECK_EQ(id, sender->uid);
	CHECK_EQ(id, sender->gid);
}

TEST_F(identity, a_flush_and_a_commit_follow_a_drop_of_privileges)
{
	topic_create(&self->topic, NULL);
	AS_USER(0) {
		struct weir_producer *staged = PRODUCER(&self->topic);
		struct weir_producer *transacting = PRODUCER(&self->topic);

		send_numbers(staged, 0, 0, 1, 8);
		become(ALICE);
		send_numbers(staged, 0, 1, 1, 8);
		commit_numbers(transacting, 2, 1, 8);
	}
	expect_sender(&self->topic, 0, 0);
	expect_sender(&self->topic, 1, ALICE);
	expect_sender(&self->topic, 2, ALICE);
}

/* Writing the ring takes no system call, so the kernel has no sight of its owner then. */
static void stage_as(const struct topic *topic, uid_t id)
{
	struct weir_producer *producer = PRODUCER(topic, .linger_us = NEVER_US);

	CHECK_EQ(0, send_numbered(producer, 0, 8));
	become(id);
	CHECK_EQ(0, send_numbered(producer, 1, 8));
}

TEST_F(identity, so_does_what_a_dead_producer_left)
{
	pid_t pid;

	topic_create(&self->topic, NULL);
	CHILD(pid) {
		stage_as(&self->topic, ALICE);
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	kill_child(pid);
	expect_sender(&self->topic, 1, ALICE);
}

/* Keep the producer, which has the lowest free descriptors, open across an exec. */
static void keep_descriptors(void)
{
	for (int fd = 3; fd < 64; fd++)
		fcntl(fd, F_SETFD, 0);
}

TEST_F(identity, and_what_an_exec_left)
{
	topic_create(&self->topic, NULL);
	for (int keep = 0; keep < 2; keep++) {
		AS_USER(0) {
			stage_as(&self->topic, ALICE);
			if (keep)
				keep_descriptors();
			MUST(execlp("true", "true", NULL));
		}
		expect_sender(&self->topic, 2 * keep + 1, ALICE);
	}
}

TEST_F(identity, a_set_user_id_program_lends_staged_records_no_ids)
{
	topic_create(&self->topic, SETTINGS(.mode = 0666));
	CHECK_EQ(0, system("cp /usr/bin/setpriv /tmp/become-root && chmod 4755 /tmp/become-root"));
	AS_USER(ALICE) {
		CHECK_EQ(0, send_numbered(PRODUCER(&self->topic, .linger_us = NEVER_US), 0, 8));
		keep_descriptors();
		MUST(execl("/tmp/become-root", "setpriv", "--reuid=0", "true", NULL));
	}
	MUST(unlink("/tmp/become-root"));
	expect_sender(&self->topic, 0, ALICE);
}

TEST_F(identity, nor_does_it_bring_back_the_ids_that_a_daemon_dropped)
{
	struct weir_consumer *consumer;

	topic_create(&self->topic, NULL);
	CHECK_EQ(0, system("cp /usr/bin/setpriv /tmp/become-root && chmod 4755 /tmp/become-root"));
	AS_USER(0) {
		struct weir_producer *producer = PRODUCER(&self->topic, .linger_us = NEVER_US);

		CHECK_EQ(0, send_numbered(producer, 0, 8));
		become(ALICE);
		CHECK_EQ(0, send_numbered(producer, 1, 8));
		keep_descriptors();
		MUST(execl("/tmp/become-root", "setpriv", "--reuid=0", "true", NULL));
	}
	MUST(unlink("/tmp/become-root"));
	consumer = CONSUMER(&self->topic, .whence = WEIR_SEEK_EARLIEST);
	CHECK_EQ(2, weir_consumer_poll(consumer, 2, TIMEOUT_MS));
	CHECK(!weir_record_sender(weir_consumer_record(consumer, 1))->attested);
}

static void *send_as_alice(void *producer)
{
	WAIT_UNTIL(strstr(file_text("/proc/self/status"), "zombie"));
	become(ALICE);
	CHECK_EQ(0, send_numbered(producer, 0, 8));
	pause();
	return NULL;
}

TEST_F(identity, the_linger_timer_goes_by_a_thread_that_lives)
{
	pthread_t thread;
	pid_t pid;

	topic_create(&self->topic, NULL);
	CHILD(pid) {
		CHECK_EQ(0, pthread_create(&thread, NULL, send_as_alice, PRODUCER(&self->topic)));
		pthread_exit(NULL);
	}
	expect_sender(&self->topic, 0, ALICE);
	kill_child(pid);
}

TEST_F(identity, nobody_is_attested_if_the_producer_outlives_its_process)
{
	pid_t pid;

	topic_create(&self->topic, NULL);
	AS_USER(0) {
		/* The two share their descriptors, so the exit of the owner closes nothing. */
		pid = MUST(syscall(SYS_clone3,
				   &(struct clone_args){ .flags = CLONE_FILES,
							 .exit_signal = SIGCHLD },
				   sizeof(struct clone_args)));
		if (!pid) {
			stage_as(&self->topic, ALICE);
			_exit(0);
		}
		join_child(pid);
	}
	CHECK(!weir_record_sender(topic_record(&self->topic, 1))->attested);
}

static void create_limited(struct topic *topic)
{
	topic_create(topic,
		     SETTINGS(.rate = 1, .burst = BURST, .mode = 0666, .flags = WEIR_TOPIC_MEMORY));
}

static void send_burst(const struct topic *topic)
{
	char lines[BURST + 1] = "";
	int fd = topic_open(topic, O_WRONLY);

	memset(lines, '\n', BURST);
	write_text(fd, lines);
	close(fd);
}

/* Make the cgroup @name in the directory @parent, and move there. */
static void enter_new(const char *parent, const char *name)
{
	char path[KIB];

	snprintf(path, sizeof(path), "%s/%s", parent, name);
	MUST(mkdir(path, 0755));
	snprintf(path, sizeof(path), "%s/%s/cgroup.procs", parent, name);
	file_set(path, "0");
}

static void delegate(struct topic *group)
{
	cgroup_make(group);
	MUST(chown(cgroup_file(group, ""), ALICE, ALICE));
	MUST(chown(cgroup_file(group, "cgroup.procs"), ALICE, ALICE));
}

TEST_F(rate, a_user_gets_no_more_by_making_cgroups)
{
	struct topic group;

	create_limited(&self->topic);
	delegate(&group);
	AS_USER(0) {
		cgroup_enter(&group);
		become(ALICE);
		for (char name[] = "a"; *name < 'd'; ++*name) {
			enter_new(cgroup_file(&group, ""), name);
			send_burst(&self->topic);
		}
	}
	EXPECT_GE(topic_stored(&self->topic), BURST);
	EXPECT_LT(topic_stored(&self->topic), ONE_SHARE);
}

TEST_F(rate, nor_through_a_relay_after_removing_them)
{
	struct weir_sender sender = { .uid = ALICE };
	struct topic group;
	char path[KIB];
	int fd;

	create_limited(&self->topic);
	delegate(&group);
	fd = MUST(weir_stream_open(self->topic.name, NULL));
	sender.cgroup = path;
	for (int i = 0; i < 2 * BURST; i++) {
		sender.cgroup_length = sprintf(path, "/%s/%d", group.name, i % 4);
		CHECK_EQ(0,
			 weir_stream_relay(fd, MESSAGE(.value = "", .value_length = 0), &sender));
	}
	EXPECT_LT(topic_stored(&self->topic), ONE_SHARE);
}

TEST_F(rate, each_service_that_root_started_has_its_own)
{
	struct topic group;

	create_limited(&self->topic);
	for (int i = 0; i < 2; i++) {
		cgroup_make(&group);
		AS_USER(0) {
			cgroup_enter(&group);
			become(ALICE);
			/* Anyone can make kernfs allocate the attributes of root's file. */
			MUST(listxattr(cgroup_file(&group, "cgroup.controllers"), NULL, 0));
			send_burst(&self->topic);
		}
	}
	EXPECT_EQ(2 * BURST, topic_stored(&self->topic));
}

TEST_F(rate, so_has_each_user_and_service_on_cgroup_v1)
{
	create_limited(&self->topic);
	AS_USER(0) {
		MUST(unshare(CLONE_NEWNS));
		MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
		MUST(mount("cgroup", CGROUPS, "cgroup", 0, "none,name=services"));
		for (char name[] = "a"; *name < 'c'; ++*name) {
			enter_new(CGROUPS, name);
			send_burst(&self->topic);
		}
		AS_USER(ALICE)
			send_burst(&self->topic);
		AS_USER(BOB)
			send_burst(&self->topic);
		file_set(CGROUPS "/cgroup.procs", "0");
		MUST(rmdir(CGROUPS "/a"));
		MUST(rmdir(CGROUPS "/b"));
	}
	EXPECT_EQ(4 * BURST, topic_stored(&self->topic));
}

TEST_F(rate, drops_are_counted_where_they_were_meant_to_go)
{
	const struct weir_settings *full = SETTINGS(SMALL_RING, DECLARED, .flags = WEIR_TOPIC_DROP,
						    .when_full = WEIR_FULL_BLOCK, .partitions = 2);
	uint64_t dropped[2][2] = {};
	struct topic topics[2];
	pid_t pid;

	topic_create(&topics[0], full);
	topic_create(&topics[1], full);
	CHILD(pid) {
		struct weir_producer *producer = PRODUCER(&topics[0], .staging_bytes = 16 * KIB);
		static const char value[KIB];

		CHECK_EQ(1, weir_producer_join(producer, topics[1].name));
		for (int i = 0; i < 3000; i++) {
			uint32_t topic = i % 3 > 0, partition = i % 5 > 0;

			dropped[topic][partition] +=
				-ENOBUFS ==
				weir_producer_send_message(
					producer, MESSAGE(.value = value, .value_length = KIB,
							  .topic = topic, .partition = partition,
							  .flags = WEIR_TO_PARTITION));
		}
		CHECK(dropped[1][1]);
		for (int i = 3; i >= 0; i--) {
			WAIT_UNTIL(topic_status(&topics[0]).dropped +
					   topic_status(&topics[1]).dropped ==
				   dropped[0][0] + dropped[0][1] + dropped[1][0] + dropped[1][1]);
			CHECK_EQ(dropped[i / 2][i % 2],
				 partition_status(&topics[i / 2], i % 2).dropped);
		}
	}
	join_child(pid);
}

TEST_HARNESS_MAIN
