// SPDX-License-Identifier: GPL-2.0
/* A coordinator is its group's only member, and commits offsets with no cursor. */
#include <weir-filter.h>

#include "common/kernel.h"
#include "common/members.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))

TOPIC_FIXTURE(coordinator)

static int coordinate(const struct topic *topic, const char *group)
{
	int node = topic_open(topic, O_RDONLY), result = weir_coordinator_open(node, group);

	close(node);
	return result;
}

static struct weir_committed committed(const struct topic *topic, uint32_t partition)
{
	int node = topic_open(topic, O_RDONLY);
	struct weir_committed result;

	MUST(weir_group_committed(node, GROUP, partition, &result));
	close(node);
	return result;
}

static int try_member(const struct topic *topic)
{
	struct weir_consumer *member;
	int error = weir_consumer_open(&member, topic->name,
				       &WEIR_INIT(weir_consumer_options, .group = GROUP));

	return error ?: weir_consumer_close(member);
}

TEST_F(coordinator, its_commits_are_the_groups_offsets)
{
	struct weir_consumer *member;
	int fd;

	CREATE(.partitions = 2);
	add_numbers(&self->topic, 0, 10);
	fd = MUST(coordinate(&self->topic, GROUP));
	MUST(weir_coordinator_commit(fd, 0, 10, 0));
	MUST(weir_coordinator_commit(fd, 0, 4, 0));
	CHECK_EQ(-ERANGE, weir_coordinator_commit(fd, 0, 11, 0));
	CHECK_EQ(-ENXIO, weir_coordinator_commit(fd, 2, 0, 0));
	MUST(weir_coordinator_sync(fd, TIMEOUT_MS));
	CHECK_EQ(6, group_place(&self->topic, GROUP, 0).lag);
	CHECK_EQ(10, committed(&self->topic, 0).end);
	CHECK_EQ(WEIR_NO_OFFSET, committed(&self->topic, 1).offset);
	CHECK_EQ(-EBUSY, weir_group_delete(self->topic.name, GROUP, OWN_USER));
	close(fd);

	member = MEMBER(&self->topic);
	expect_numbers(member, 4, 6);
	MUST(weir_consumer_commit(member));
	CHECK_EQ(10, committed(&self->topic, 0).offset);
	CHECK_EQ(0, committed(&self->topic, 0).flags);
}

TEST_F(coordinator, it_keeps_others_out_until_its_process_dies)
{
	pid_t pid;

	CREATE(.partitions = 1);
	CHILD(pid) {
		MUST(weir_coordinator_open(-1, GROUP));
		close(MUST(coordinate(&self->topic, GROUP)));
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	CHECK_EQ(-EBUSY, try_member(&self->topic));
	CHECK_EQ(-EBUSY, coordinate(&self->topic, GROUP));
	AS_USER(ALICE)
		MUST(weir_coordinator_open(-1, GROUP));
	kill_child(pid);
	CHECK_EQ(0, try_member(&self->topic));
}

TEST_F(coordinator, it_cannot_join_members_a_queue_or_a_filter)
{
	struct weir_consumer *member;
	struct weir_filter *filter;

	CREATE(.partitions = 1);
	add_numbers(&self->topic, 0, 1);
	member = MEMBER(&self->topic);
	CHECK_EQ(-EPROTOTYPE, coordinate(&self->topic, GROUP));
	CHECK_EQ(-EPROTOTYPE, weir_coordinator_open(-1, GROUP));
	MUST(weir_consumer_close(member));

	MUST(weir_consumer_close(
		CONSUMER(&self->topic, .group = "jobs", .sharing = WEIR_SHARE_QUEUE)));
	CHECK_EQ(-EPROTOTYPE, coordinate(&self->topic, "jobs"));

	MUST(weir_filter_compile(&filter, "rare", NULL, NULL));
	member = CONSUMER(&self->topic, .group = "some", .filter = filter);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(member, 1, 0));
	MUST(weir_consumer_close(member));
	CHECK_EQ(-ENOMSG, coordinate(&self->topic, "some"));
}

TEST_F(coordinator, only_its_own_group_has_no_offset_in_an_added_partition)
{
	int fd;

	CREATE(.partitions = 1);
	fd = MUST(coordinate(&self->topic, GROUP));
	MUST(weir_coordinator_commit(fd, 0, 0, 0));
	close(fd);
	topic_alter(&self->topic, SETTINGS(.partitions = 2));
	CHECK_EQ(WEIR_NO_OFFSET, committed(&self->topic, 1).offset);
	module_reload();
	CHECK_EQ(0, committed(&self->topic, 0).offset);
	CHECK_EQ(WEIR_NO_OFFSET, committed(&self->topic, 1).offset);
	CHECK_EQ(WEIR_COMMITTED_COORDINATED, committed(&self->topic, 1).flags);

	CHECK_EQ(0, try_member(&self->topic));
	close(MUST(coordinate(&self->topic, GROUP)));
	topic_alter(&self->topic, SETTINGS(.partitions = 3));
	CHECK_EQ(0, committed(&self->topic, 2).offset);
	CHECK_EQ(0, committed(&self->topic, 2).flags);
}

TEST_F(coordinator, it_forgets_a_partition_unless_the_group_is_declared)
{
	int fd;

	CREATE(.partitions = 2);
	fd = MUST(coordinate(&self->topic, GROUP));
	MUST(weir_coordinator_commit(fd, 0, 0, 0));
	MUST(weir_coordinator_commit(fd, 1, 0, 0));
	MUST(weir_coordinator_commit(fd, 0, WEIR_NO_OFFSET, 0));
	close(fd);
	module_reload();
	CHECK_EQ(WEIR_NO_OFFSET, committed(&self->topic, 0).offset);
	CHECK_EQ(0, committed(&self->topic, 1).offset);
	topic_alter(&self->topic, SETTINGS(DECLARED));
	fd = MUST(coordinate(&self->topic, GROUP));
	CHECK_EQ(-EBUSY, weir_coordinator_commit(fd, 1, WEIR_NO_OFFSET, 0));
}

TEST_F(coordinator, a_tag_lasts_until_another_moves_the_offset)
{
	struct weir_consumer *member;
	int fd;

	CREATE(.partitions = 2);
	add_numbers(&self->topic, 0, 3);
	fd = MUST(coordinate(&self->topic, GROUP));
	MUST(weir_coordinator_commit(fd, 0, 1, 7));
	MUST(weir_coordinator_commit(fd, 1, 0, 7));
	MUST(weir_coordinator_sync(fd, TIMEOUT_MS));
	MUST(weir_coordinator_commit(fd, 0, 1, UINT64_MAX));
	CHECK_EQ(-EINVAL, weir_coordinator_commit(fd, 0, WEIR_NO_OFFSET, 1));
	close(fd);
	module_reload();
	CHECK_EQ(UINT64_MAX, committed(&self->topic, 0).tag);
	CHECK_EQ(7, committed(&self->topic, 1).tag);

	MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 1, WEIR_SEEK_OFFSET, 0));
	CHECK_EQ(0, committed(&self->topic, 1).tag);
	member = MEMBER(&self->topic);
	expect_numbers(member, 1, 2);
	MUST(weir_consumer_commit(member));
	CHECK_EQ(0, committed(&self->topic, 0).tag);
}

TEST_F(coordinator, what_went_before_its_commit_is_lost_once)
{
	int fd;

	CREATE(.when_full = WEIR_FULL_REJECT);
	add_numbers(&self->topic, 0, 20);
	fd = MUST(coordinate(&self->topic, GROUP));
	MUST(weir_coordinator_commit(fd, 0, 5, 0));
	CHECK(group_place(&self->topic, GROUP, 0).holds);
	MUST(weir_admin_trim(admin(), self->topic.name, 0, WEIR_SEEK_OFFSET, 12));
	for (int i = 0; i < 2; i++) {
		MUST(weir_coordinator_commit(fd, 0, 5, 0));
		MUST(weir_coordinator_commit(fd, 0, 15, 0));
		CHECK_EQ(7, group_place(&self->topic, GROUP, 0).lost);
	}
}

TEST_F(coordinator, wrong_calls_are_refused)
{
	int control = MUST(open("/dev/weir-control", O_RDWR)), node, fd;

	CREATE(.partitions = 1);
	node = topic_open(&self->topic, O_RDONLY);
	REFUSED(EINVAL, control, WEIR_IOC_CONSUMER, weir_consumer_args, .group = GROUP);
	REFUSED(EINVAL, node, WEIR_IOC_CONSUMER, weir_consumer_args, .flags = WEIR_READ_COORDINATE);
	REFUSED(EINVAL, node, WEIR_IOC_CONSUMER, weir_consumer_args, .group = GROUP,
		.flags = WEIR_READ_COORDINATE | WEIR_READ_CHANGE_GROUP);
	REFUSED(EINVAL, node, WEIR_IOC_CONSUMER, weir_consumer_args, .group = GROUP,
		.flags = WEIR_READ_COORDINATE, .sharing = WEIR_SHARE_QUEUE);
	REFUSED(EINVAL, node, WEIR_IOC_COMMITTED, weir_committed, .group = "a b");
	REFUSED(ENXIO, node, WEIR_IOC_COMMITTED, weir_committed, .group = GROUP, .partition = 1);
	REFUSED(EBADF, topic_open(&self->topic, O_WRONLY), WEIR_IOC_COMMITTED, weir_committed,
		.group = GROUP);

	fd = MUST(ioctl(node, WEIR_IOC_CONSUMER, &(struct weir_consumer_args){ .group = "own" }));
	CHECK_EQ(-EINVAL, weir_coordinator_commit(fd, 0, 0, 0));
	CHECK_EQ(-EINVAL, weir_coordinator_commit(raw_consumer(&self->topic), 0, 0, 0));
	CHECK_EQ(-EBADF, weir_coordinator_commit(MUST(weir_coordinator_open(-1, GROUP)), 0, 0, 0));
	fd = MUST(coordinate(&self->topic, GROUP));
	REFUSED(EINVAL, fd, WEIR_IOC_ASSIGNMENT, weir_assignment, .type = 0);
	REFUSED(EINVAL, fd, WEIR_IOC_ATTACH, weir_attach, .topic = 0);
	topic_delete(&self->topic);
	CHECK_EQ(-ENODEV, weir_coordinator_commit(fd, 0, 0, 0));
}

TEST_HARNESS_MAIN
