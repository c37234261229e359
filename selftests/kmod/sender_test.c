// SPDX-License-Identifier: GPL-2.0
/* Who the kernel says a record came from, and whom it charges. */
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/cgroup.h"
#include "common/kernel.h"

TOPIC_FIXTURE(sender)
STORAGE_FIXTURE(charge);

static bool text_is(const char *text, size_t length, const char *expected)
{
	return text && length == strlen(expected) && !memcmp(text, expected, length);
}

static bool is_this_boot(const uint8_t *id)
{
	char text[40], *at = text;

	for (int i = 0; i < 16; i++)
		at += sprintf(at, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", id[i]);
	return !strcmp(text, file_text("/proc/sys/kernel/random/boot_id"));
}

TEST_F(sender, one_that_has_exited_is_still_named_in_full)
{
	char path[WEIR_NAME_MAX + 2];
	struct topic group;
	pid_t pid;
	int fd;

	topic_create(&self->topic, SETTINGS(.mode = 0622));
	cgroup_make(&group);
	fd = topic_open(&self->topic, O_WRONLY);
	CHILD(pid) {
		cgroup_enter(&group);
		become(ALICE);
		MUST(prctl(PR_SET_NAME, "departed"));
		write_text(fd, "a line\nand a half");
		numbered_send(OPEN_PRODUCER(&self->topic, .linger_us = 60000000), 0, 0, 1);
	}
	join_child(pid);
	ASSERT_EQ(0, rmdir(cgroup_file(&group, "")));
	sprintf(path, "/%s", group.name);
	for (int i = 0; i < 3; i++) {
		const struct weir_sender *sender =
			weir_record_sender(topic_record(&self->topic, i));

		EXPECT_TRUE(sender->attested);
		EXPECT_EQ(pid, sender->pid);
		EXPECT_EQ(ALICE, sender->uid);
		EXPECT_EQ(ALICE, sender->gid);
		EXPECT_TRUE(text_is(sender->comm, sender->comm_length, "departed"));
		EXPECT_TRUE(text_is(sender->cgroup, sender->cgroup_length, path));
		EXPECT_TRUE(sender->boot_id && is_this_boot(sender->boot_id));
	}
}

TEST_F(sender, each_write_has_the_real_ids_of_its_moment)
{
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	AS_USER(0) {
		write_text(fd, "root\n");
		MUST(setresgid(BOB, 0, 0));
		MUST(setresuid(ALICE, 0, 0));
		write_text(fd, "alice\n");
	}
	ASSERT_EQ(0, weir_record_sender(topic_record(&self->topic, 0))->uid);
	ASSERT_EQ(ALICE, weir_record_sender(topic_record(&self->topic, 1))->uid);
	ASSERT_EQ(BOB, weir_record_sender(topic_record(&self->topic, 1))->gid);
}

/* Write a line, and check that it has the identity that the caller has now. */
static void write_as_self(const struct topic *topic, int fd, const char *cgroup)
{
	const struct weir_sender *sender;
	char comm[16] = "";

	write_text(fd, "a line\n");
	sender = weir_record_sender(topic_record(topic, topic_end(topic, 0) - 1));
	MUST(prctl(PR_GET_NAME, comm));
	CHECK_EQ(getpid(), sender->pid);
	CHECK_EQ(getuid(), sender->uid);
	CHECK_EQ(getgid(), sender->gid);
	CHECK(text_is(sender->comm, sender->comm_length, comm));
	CHECK(text_is(sender->cgroup, sender->cgroup_length, cgroup));
}

TEST_F(sender, any_one_change_shows_in_the_next_write)
{
	static const char *const names[] = { "fifteen-letters", "fifteen-lettern",
					     "Fifteen-lettern", "Fifteen-l", "Fifteen" };
	char path[WEIR_NAME_MAX + 2];
	struct topic group;
	pid_t pid;
	int fd;

	topic_create(&self->topic, NULL);
	cgroup_make(&group);
	sprintf(path, "/%s", group.name);
	fd = topic_open(&self->topic, O_WRONLY);
	AS_USER(0) {
		write_as_self(&self->topic, fd, "/");
		cgroup_enter(&group);
		write_as_self(&self->topic, fd, path);
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			MUST(prctl(PR_SET_NAME, names[i]));
			write_as_self(&self->topic, fd, path);
		}
		MUST(setresgid(BOB, 0, 0));
		write_as_self(&self->topic, fd, path);
		MUST(setresuid(ALICE, 0, 0));
		write_as_self(&self->topic, fd, path);
		CHILD(pid)
			write_as_self(&self->topic, fd, path);
		join_child(pid);
		write_as_self(&self->topic, fd, path);
	}
	ASSERT_EQ(0, rmdir(cgroup_file(&group, "")));
}

TEST_F(sender, a_line_that_one_user_began_is_never_anothers)
{
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	AS_USER(0) {
		MUST(setresuid(ALICE, 0, 0));
		write_text(fd, "planted:");
		MUST(setresuid(0, 0, 0));
		write_text(fd, "root\n");
	}
	ASSERT_STREQ("planted:\nroot\n", topic_text(&self->topic));
	ASSERT_EQ(ALICE, weir_record_sender(topic_record(&self->topic, 0))->uid);
	ASSERT_EQ(0, weir_record_sender(topic_record(&self->topic, 1))->uid);
}

TEST_F(sender, ids_are_those_of_the_initial_namespaces)
{
	pid_t *outer = shared_memory(sizeof(*outer));
	const struct weir_sender *sender;
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	AS_USER(0) {
		pid_t pid;

		ASSERT_EQ(0, unshare(CLONE_NEWPID));
		become(ALICE);
		CHILD(pid) {
			ASSERT_EQ(1, getpid());
			write_text(fd, "inside\n");
		}
		*outer = pid;
		join_child(pid);
	}
	sender = weir_record_sender(topic_record(&self->topic, 0));
	ASSERT_EQ(*outer, sender->pid);
	ASSERT_EQ(ALICE, sender->uid);
}

TEST_F(sender, a_direct_topic_attests_nobody)
{
	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_DIRECT));
	topic_append(&self->topic, 1);
	numbered_send(OPEN_PRODUCER(&self->topic), 0, 1, 1);
	for (int i = 0; i < 2; i++) {
		const struct weir_sender *sender =
			weir_record_sender(topic_record(&self->topic, i));

		ASSERT_FALSE(sender->attested);
		ASSERT_EQ(getpid(), sender->pid);
	}
}

TEST_F(charge, a_callers_file_size_limit_does_not_apply)
{
	AS_USER(0) {
		struct weir_producer *staged;

		MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, 0 }));
		topic_create(&self->topic,
			     SETTINGS(SMALL_RING, .flags = variant->storage | WEIR_TOPIC_DIRECT));
		topic_append(&self->topic, 400);
		staged = OPEN_PRODUCER(&self->topic, .flags = WEIR_PRODUCER_STAGED);
		numbered_send(staged, 0, 400, 400);
		ASSERT_EQ(0, weir_producer_close(staged));
		numbered_send(OPEN_PRODUCER(&self->topic), 0, 800, 200);
		ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 1000));
		topic_alter(&self->topic, SETTINGS(.mode = 0600));
	}
}

TEST_F(charge, a_ring_goes_to_its_creators_cgroup)
{
	struct topic creator, writer;

	cgroup_make(&creator);
	cgroup_make(&writer);
	topic_name(&self->topic, 0);
	AS_USER(0) {
		cgroup_enter(&creator);
		MUST(weir_admin_create(admin(), self->topic.name,
				       SETTINGS(.budget = 32 * MIB, .flags = variant->storage)));
	}
	AS_USER(0) {
		cgroup_enter(&writer);
		topic_append(&self->topic, 8 * MIB / 128);
	}
	EXPECT_GE(cgroup_memory(&creator), 8 * MIB);
	EXPECT_LT(cgroup_memory(&writer), 4 * MIB);
	ASSERT_EQ(0, rmdir(cgroup_file(&creator, "")));
	ASSERT_EQ(0, rmdir(cgroup_file(&writer, "")));
	/* The topic goes on working after the cgroup has gone. */
	topic_append(&self->topic, 2 * MIB / 128);
}

TEST_F(sender, staging_is_charged_to_its_owners_cgroup)
{
	struct weir_stage stage = { .size = 8 * MIB };
	struct topic owner;

	topic_create(&self->topic, NULL);
	cgroup_make(&owner);
	AS_USER(0) {
		int handle;

		cgroup_enter(&owner);
		handle = raw_producer(&self->topic, O_WRONLY);
		ASSERT_EQ(0, ioctl(handle, WEIR_IOC_STAGE, &stage));
		memset(raw_map(handle, WEIR_MAP_STAGING, stage.size, PROT_READ | PROT_WRITE), 1,
		       stage.size);
		ASSERT_GE(cgroup_memory(&owner), stage.size);
	}
	WAIT_UNTIL(cgroup_memory(&owner) < 4 * MIB);
	ASSERT_EQ(0, rmdir(cgroup_file(&owner, "")));
}

TEST_F(sender, an_idle_producer_is_charged_for_little_but_its_ring)
{
	struct topic owner;

	topic_create(&self->topic, NULL);
	cgroup_make(&owner);
	AS_USER(0) {
		struct weir_producer *producer;

		cgroup_enter(&owner);
		producer = OPEN_PRODUCER(&self->topic, .staging_bytes = 16 * MIB,
					 .batch_bytes = 8 * MIB, .linger_us = 500000);
		numbered_send(producer, 0, 0, 8 * MIB / 128);
		ASSERT_EQ(0, weir_producer_flush(producer, TIMEOUT_MS));
		WAIT_UNTIL(cgroup_memory(&owner) < 19 * MIB);
	}
	ASSERT_EQ(0, rmdir(cgroup_file(&owner, "")));
}

TEST_HARNESS_MAIN
