// SPDX-License-Identifier: GPL-2.0
/* Limits per user: each stops one user, spares the others, and is given back. */
#include "common/kernel.h"

#define WRITE_LEASES 32
#define PARTITION_CURSORS 2048

static uid_t alice;

FIXTURE(limits)
{
	struct topic topic;
	const char *parameter;
	unsigned long usual;
};

FIXTURE_SETUP(limits)
{
	alice = FRESH_USER;
	scratch_begin();
	topic_create(&self->topic, SETTINGS(SMALL_RING, .mode = 0666,
					    .flags = WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT));
}

FIXTURE_TEARDOWN_PARENT(limits)
{
	scratch_end();
	if (self->parameter)
		module_set(self->parameter, self->usual);
}

static void set_limit(FIXTURE_DATA(limits) * self, const char *parameter, unsigned long value)
{
	self->usual = module_set(parameter, value);
	self->parameter = parameter;
}

TEST_F(limits, nodes_and_handles)
{
	struct weir_consumer_args args = {};
	pid_t pid;

	set_limit(self, "user_handles", 3);
	CHILD(pid) {
		int fd, handle;

		become(alice);
		fd = topic_open(&self->topic, O_RDONLY);
		handle = MUST(ioctl(fd, WEIR_IOC_CONSUMER, &args));
		topic_open(&self->topic, O_RDONLY);
		ASSERT_EQ(EDQUOT, ERRNO(ioctl(fd, WEIR_IOC_CONSUMER, &args)));
		ASSERT_EQ(EDQUOT, ERRNO(open(self->topic.path, O_RDONLY)));
		close(handle);
		WAIT_UNTIL(open(self->topic.path, O_RDONLY) >= 0);
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	AS_USER(alice)
		ASSERT_EQ(EDQUOT, ERRNO(open(self->topic.path, O_RDONLY)));
	AS_USER(BOB)
		topic_open(&self->topic, O_RDONLY);
	for (int i = 0; i < 4; i++)
		topic_open(&self->topic, O_RDONLY);
	kill_child(pid);
	AS_USER(alice)
		WAIT_UNTIL(open(self->topic.path, O_RDONLY) >= 0);
}

TEST_F(limits, cursors)
{
	struct weir_attach attach = {};

	set_limit(self, "user_cursors", 2);
	AS_USER(alice) {
		int first = raw_consumer(&self->topic), second = raw_consumer(&self->topic);

		raw_attach(first, 0);
		raw_attach(second, 0);
		ASSERT_EQ(EDQUOT, ERRNO(ioctl(second, WEIR_IOC_ATTACH, &attach)));
		ASSERT_EQ(0, ioctl(first, WEIR_IOC_DETACH, &attach));
		ASSERT_EQ(1, raw_attach(second, 0));
	}
}

TEST_F(limits, staging_memory)
{
	struct weir_stage stage = { .size = MIB };

	/* A ring counts three times, for the copies that a drain makes. */
	set_limit(self, "user_memory", 4 * MIB);
	AS_USER(alice) {
		int first = raw_producer(&self->topic, O_WRONLY);
		int second = raw_producer(&self->topic, O_WRONLY);

		ASSERT_EQ(0, ioctl(first, WEIR_IOC_STAGE, &stage));
		ASSERT_EQ(EDQUOT, ERRNO(ioctl(second, WEIR_IOC_STAGE, &stage)));
		close(first);
		WAIT_UNTIL(!ioctl(second, WEIR_IOC_STAGE, &stage));
	}
}

TEST_F(limits, a_replaced_ring_stays_charged)
{
	struct weir_stage stage = { .size = MIB };

	/*
	 * A mapping can keep a replaced staging ring alive. The limit fits two rings, and one that
	 * was replaced.
	 */
	set_limit(self, "user_memory", 7 * MIB);
	AS_USER(alice) {
		int handle = raw_producer(&self->topic, O_WRONLY);

		for (int i = 0; i < 3; i++)
			ASSERT_EQ(0, ioctl(handle, WEIR_IOC_STAGE, &stage));
		ASSERT_EQ(EDQUOT, ERRNO(ioctl(handle, WEIR_IOC_STAGE, &stage)));
	}
}

TEST_F(limits, cursors_in_one_partition)
{
	int handle = raw_consumer(&self->topic);
	struct weir_attach attach = {};

	for (int i = 0; i < PARTITION_CURSORS; i++)
		raw_attach(handle, 0);
	ASSERT_EQ(EDQUOT, ERRNO(ioctl(handle, WEIR_IOC_ATTACH, &attach)));
	AS_USER(alice)
		raw_attach(raw_consumer(&self->topic), 0);
}

TEST_F(limits, partial_lines)
{
	set_limit(self, "user_lines", 2);
	AS_USER(alice) {
		int fds[3];

		for (int i = 0; i < 3; i++)
			fds[i] = topic_open(&self->topic, O_WRONLY);
		write_text(fds[0], "a");
		write_text(fds[1], "b");
		write_text(fds[2], "not held");
		write_text(fds[2], "whole\n");
		write_text(fds[0], "\n");
		write_text(fds[2], "c");
		close(fds[1]);
		close(fds[2]);
	}
	ASSERT_STREQ("not heldwhole\na\nb\nc\n", topic_text(&self->topic));
	ASSERT_EQ(WEIR_CONTINUED, topic_record(&self->topic, 0)->flags);
}

TEST_F(limits, leases_for_writing)
{
	struct weir_roll roll = { .length = 256, .count = 1, .deadline = WEIR_FOREVER };

	AS_USER(alice) {
		int handle = raw_producer(&self->topic, O_RDWR);

		for (int i = 0; i < WRITE_LEASES; i++) {
			raw_roll(handle, raw_attach(handle, 0));
			/* More than a segment holds. */
			topic_append(&self->topic, 300);
		}
		roll.cursor = raw_attach(handle, 0);
		ASSERT_EQ(EDQUOT, ERRNO(ioctl(handle, WEIR_IOC_ROLL, &roll)));
		ASSERT_TRUE(raw_roll(handle, 0).flags & WEIR_EXTENT_LEASED);
	}
}

TEST_HARNESS_MAIN
