// SPDX-License-Identifier: GPL-2.0
/* Memory topics in a memory cgroup that cannot hold them. */
#include <sys/mman.h>

#include "common/cgroup.h"
#include "common/client.h"
#include "common/faulty_disk.h"
#include "common/kernel.h"

TOPIC_FIXTURE(memcg)

#define IN_MEMORY(size) SETTINGS(.flags = WEIR_TOPIC_MEMORY, .budget = (size))

static void make_limited(struct topic *group, const char *limit)
{
	cgroup_make(group);
	file_set(cgroup_file(group, "memory.max"), limit);
}

static void create_from(const struct topic *group, struct topic *topic, uint64_t size)
{
	topic_name(topic, 0);
	AS_USER(0) {
		cgroup_enter(group);
		CHECK_EQ(0, weir_admin_create(admin(), topic->name, IN_MEMORY(size)));
	}
}

/* Write up to @size bytes. Returns the errno that ends it sooner, or 0. */
static int fill(const struct topic *topic, size_t size)
{
	static char line[64 * KIB];
	int fd = topic_open(topic, O_WRONLY), error = 0;

	line[sizeof(line) - 1] = '\n';
	for (size_t done = 0; done < size && !error; done += sizeof(line))
		error = ERRNO(write(fd, line, sizeof(line)));
	close(fd);
	return error;
}

static void use_memory(size_t size)
{
	CHECK_EQ(0, ERRNO(mmap(NULL, size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0)));
}

TEST_F(memcg, a_size_that_cannot_fit_is_refused)
{
	struct topic group, large;

	make_limited(&group, "32M");
	topic_name(&large, 0);
	AS_USER(0) {
		cgroup_enter(&group);
		ASSERT_EQ(-EINVAL, weir_admin_create(admin(), large.name, IN_MEMORY(64 * MIB)));
		ASSERT_TRUE(strstr(weir_admin_error(admin()), "cgroup"));
	}
	create_from(&group, &self->topic, 16 * MIB);
	ASSERT_EQ(-EINVAL, weir_admin_alter(admin(), self->topic.name, IN_MEMORY(64 * MIB)));
}

TEST_F(memcg, a_producer_gets_an_error_and_a_bystander_keeps_room_to_grow)
{
	struct topic group;
	pid_t pid;

	make_limited(&group, "32M");
	create_from(&group, &self->topic, 24 * MIB);
	CHILD(pid) {
		cgroup_enter(&group);
		use_memory(16 * MIB);
		raise(SIGSTOP);
		use_memory(2 * MIB);
	}
	wait_stopped(pid);
	EXPECT_EQ(ENOMEM, fill(&self->topic, 24 * MIB));
	kill(pid, SIGCONT);
	join_child(pid);
	WAIT_UNTIL(!fill(&self->topic, 4 * MIB));
}

/* Send until the pair refuses, with its reader keeping up. Returns the error, or 0. */
static int pass_through(struct weir_producer *producer, struct weir_consumer *consumer, int count)
{
	int error = 0;

	while (!error && count--) {
		error = send_numbered(producer, 0, 256 * KIB) ?: weir_producer_flush(producer, -1);
		while (weir_consumer_poll(consumer, 1, 0) > 0)
			;
	}
	return error;
}

TEST_F(memcg, a_pair_goes_on_once_there_is_memory_again)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	struct topic group;
	int fds[2];

	make_limited(&group, "64M");
	AS_USER(0) {
		cgroup_enter(&group);
		MUST(weir_pair(fds, &WEIR_INIT(weir_pair_options, .budget = 16 * MIB)));
		MUST(weir_producer_open_fd(&producer, fds[1], NULL));
		MUST(weir_consumer_open_fd(&consumer, fds[0], NULL));
		use_memory(46 * MIB);
		CHECK_EQ(-ENOMEM, pass_through(producer, consumer, 64));
		file_set(cgroup_file(&group, "memory.max"), "max");
		WAIT_UNTIL(!pass_through(producer, consumer, 1));
		CHECK_EQ(0, pass_through(producer, consumer, 128));
	}
}

TEST_F(memcg, readers_pin_little_of_the_creators_memory)
{
	struct weir_producer *producer;
	struct topic group;
	uint64_t next = 0;

	make_limited(&group, "16M");
	topic_name(&self->topic, 0);
	AS_USER(0) {
		cgroup_enter(&group);
		MUST(weir_admin_create(admin(), self->topic.name, SETTINGS(.budget = 128 * MIB)));
	}
	producer = PRODUCER(&self->topic, .acks = WEIR_ACKS_SYNCED);
	/* Each reader would pin a megabyte of its own. */
	for (int i = 0; i < 12; i++, next += 16) {
		send_numbers(producer, 0, next, 16, 64 * KIB);
		expect_numbers(CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET, .from = next,
					.max_records = 1),
			       next, 1);
	}
	file_set("/proc/sys/vm/drop_caches", "1");
	EXPECT_LT(cgroup_memory(&group), 6 * MIB);
}

TEST_F(memcg, the_page_cache_makes_way)
{
	struct topic group;

	make_limited(&group, "16M");
	create_from(&group, &self->topic, 8 * MIB);
	AS_USER(0) {
		cgroup_enter(&group);
		shell("fallocate -l 20M %1$s/cached && cat %1$s/cached >/dev/null", STORE);
	}
	EXPECT_GT(cgroup_memory(&group), 12 * MIB);
	EXPECT_EQ(0, fill(&self->topic, 10 * MIB));
	MUST(unlink(STORE "/cached"));
}

TEST_HARNESS_MAIN
