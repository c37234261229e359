// SPDX-License-Identifier: GPL-2.0
/* Memory topics in a memory cgroup that cannot hold them. */
#include <sys/mman.h>

#include "common/cgroup.h"
#include "common/drive.h"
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
