// SPDX-License-Identifier: GPL-2.0
/* Users who share a topic without trusting each other. */
#include <linux/capability.h>
#include <sched.h>

#include "common/kernel.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

STORAGE_FIXTURE(isolation);
TOPIC_FIXTURE(permission)

/* Every way to a writable view of @region is closed. */
static void check_read_only(int handle, uint64_t region, size_t size)
{
	char *view = raw_map(handle, region, size, PROT_READ);
	int zero = MUST(open("/dev/zero", O_RDONLY));
	int memory = MUST(open("/proc/self/mem", O_RDWR));

	CHECK_EQ(EACCES, ERRNO(mmap(NULL, size, READ_WRITE, MAP_SHARED, handle, region)));
	CHECK_EQ(EINVAL, ERRNO(mmap(NULL, size, PROT_READ, MAP_PRIVATE, handle, region)));
	CHECK_EQ(EINVAL, ERRNO(mmap(NULL, size, READ_WRITE, MAP_PRIVATE, handle, region)));
	for (int remapped = 0; remapped < 2; remapped++) {
		CHECK(is_readable(view));
		CHECK_EQ(EACCES, ERRNO(mprotect(view, size, READ_WRITE)));
		CHECK_EQ(EFAULT, ERRNO(read(zero, view, 1)));
		CHECK_EQ(EIO, ERRNO(pwrite(memory, "x", 1, (uintptr_t)view)));
		CHECK(ERRNO(madvise(view, size, MADV_REMOVE)));
		/* If it is allowed, this maps the backing file anew, with what that permits. */
		remap_file_pages(view, size, 0, 0, 0);
	}
}

TEST_F(isolation, a_reader_gets_no_writable_mapping_and_still_consumes)
{
	topic_create(&self->topic,
		     SETTINGS(.mode = 0644, .flags = variant->storage | WEIR_TOPIC_DIRECT));
	topic_append(&self->topic, 10);
	AS_USER(ALICE) {
		int handle = raw_consumer(&self->topic);
		struct weir_extent extent = raw_fetch(handle, raw_attach(handle, 0), 0);

		ASSERT_EQ(EACCES, ERRNO(open(self->topic.path, O_WRONLY)));
		check_read_only(handle, WEIR_MAP_SEGMENT(0), extent.size);
		check_read_only(handle, WEIR_MAP_TAIL(0), getpagesize());
		ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 10));
	}
}

TEST_F(isolation, a_writer_reads_nothing_and_still_produces)
{
	topic_create(&self->topic,
		     SETTINGS(.mode = 0622, .flags = variant->storage | WEIR_TOPIC_DIRECT));
	topic_append(&self->topic, 1);
	AS_USER(ALICE) {
		int fd = topic_open(&self->topic, O_WRONLY);
		int handle = raw_producer(&self->topic, O_WRONLY);
		struct weir_producer *producer = OPEN_PRODUCER(&self->topic);
		struct weir_attach attach = {};
		char byte;

		EXPECT_EQ(EACCES, ERRNO(open(self->topic.path, O_RDONLY)));
		EXPECT_EQ(EBADF, ERRNO(read(fd, &byte, 1)));
		EXPECT_EQ(0, poll_events(fd, POLLIN, 0));
		EXPECT_EQ(EACCES, ERRNO(mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0)));
		EXPECT_EQ(EACCES, ERRNO(ioctl(handle, WEIR_IOC_ATTACH, &attach)));
		EXPECT_EQ(MAP_FAILED,
			  mmap(NULL, 1, PROT_READ, MAP_SHARED, handle, WEIR_MAP_SEGMENT(0)));
		EXPECT_EQ(0, weir_producer_is_direct(producer, 0));
		numbered_send(producer, 0, 1, 9);
		ASSERT_EQ(0, weir_producer_close(producer));
	}
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 10));
}

TEST_F(isolation, a_handle_serves_only_its_process)
{
	struct weir_topic_info info = {};
	int handle;

	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	handle = raw_consumer(&self->topic);
	ASSERT_EQ(FD_CLOEXEC, fcntl(handle, F_GETFD));
	AS_USER(0) {
		EXPECT_EQ(EPERM, ERRNO(ioctl(handle, WEIR_IOC_INFO, &info)));
		EXPECT_EQ(EPERM, ERRNO(mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, handle,
					    WEIR_MAP_CONTROL)));
	}
	ASSERT_EQ(0, ioctl(handle, WEIR_IOC_INFO, &info));
}

static int open_error(const struct topic *topic, int flags)
{
	return ERRNO(open(topic->path, flags));
}

TEST_F(permission, the_node_follows_create_and_alter)
{
	struct stat node;

	topic_create(&self->topic, SETTINGS(.uid = ALICE, .gid = BOB, .mode = 0640));
	AS_USER(ALICE)
		ASSERT_EQ(0, open_error(&self->topic, O_RDWR));
	AS_USER(BOB) {
		ASSERT_EQ(0, open_error(&self->topic, O_RDONLY));
		ASSERT_EQ(EACCES, open_error(&self->topic, O_WRONLY));
	}
	topic_alter(&self->topic, SETTINGS(.uid = BOB, .mode = 0600));
	ASSERT_EQ(0, stat(self->topic.path, &node));
	ASSERT_EQ(S_IFCHR | 0600, node.st_mode);
	ASSERT_EQ(BOB, node.st_uid);
	ASSERT_EQ(BOB, node.st_gid);
	AS_USER(ALICE)
		ASSERT_EQ(EACCES, open_error(&self->topic, O_RDONLY));
}

TEST_F(permission, the_stores_files_are_closed_to_users)
{
	uint64_t id;

	topic_create(&self->topic, SETTINGS(.uid = ALICE, .mode = 0666));
	topic_append(&self->topic, 1);
	id = topic_status(&self->topic).id;
	ASSERT_GT(topic_files(id, "*.log"), 0);
	AS_USER(ALICE)
		ASSERT_EQ(0, topic_files(id, "*"));
}

static int collect_name(const struct weir_topic_status *status, void *names)
{
	strcat(names, status->name);
	return 0;
}

static int accept_partition(const struct weir_partition_status *status, void *context)
{
	return status && context;
}

TEST_F(permission, dumps_hide_what_a_user_may_not_read)
{
	struct topic hidden, write_only;
	char names[KIB] = "";

	topic_create(&self->topic, SETTINGS(.gid = ALICE, .mode = 0640));
	topic_create(&hidden, SETTINGS(.mode = 0644));
	topic_create(&write_only, SETTINGS(.mode = 0622));
	ASSERT_EQ(0, chmod(hidden.path, 0600));
	AS_USER(ALICE) {
		ASSERT_EQ(0, weir_admin_topics(admin(), NULL, collect_name, names));
		ASSERT_STREQ(self->topic.name, names);
		ASSERT_EQ(0, partition_status(&self->topic, 0).end);
		ASSERT_EQ(-EACCES, weir_admin_topics(admin(), hidden.name, collect_name, names));
		ASSERT_EQ(-EACCES,
			  weir_admin_partitions(admin(), write_only.name, accept_partition, NULL));
	}
}

TEST_F(permission, a_privileged_program_lends_no_rights_to_anothers_socket)
{
	char names[KIB] = "";

	topic_create(&self->topic, SETTINGS(.mode = 0600));
	AS_USER(0) {
		MUST(seteuid(ALICE));
		admin_forget();
		admin();
		MUST(seteuid(0));
		ASSERT_EQ(0, weir_admin_topics(admin(), NULL, collect_name, names));
		ASSERT_STREQ("", names);
		ASSERT_EQ(-EACCES,
			  weir_admin_topics(admin(), self->topic.name, collect_name, names));
		ASSERT_EQ(-EACCES,
			  weir_admin_partitions(admin(), self->topic.name, accept_partition, NULL));
	}
}

TEST_F(permission, a_user_who_is_kept_out_never_finds_the_node_open)
{
	const struct weir_grant keep_out = { ALICE, 0, WEIR_ACCESS_NONE };
	pid_t pid;

	topic_name(&self->topic, 0);
	CHILD(pid) {
		become(ALICE);
		while (open(self->topic.path, O_RDONLY) < 0)
			continue;
	}
	for (int i = 0; i < 30; i++) {
		MUST(weir_admin_create(admin(), self->topic.name,
				       SETTINGS(.mode = 0666, .grants = &keep_out, .grant_count = 1,
						.set = WEIR_SET_GRANTS)));
		AS_USER(BOB)
			ASSERT_EQ(0, open_error(&self->topic, O_RDWR));
		topic_delete(&self->topic);
	}
	kill_child(pid);
}

TEST_F(permission, a_user_is_kept_out_though_the_group_has_no_rights)
{
	const struct weir_grant keep_out = { ALICE, 0, WEIR_ACCESS_NONE };

	topic_create(&self->topic, SETTINGS(.mode = 0606, .grants = &keep_out, .grant_count = 1,
					    .set = WEIR_SET_GRANTS));
	ASSERT_EQ(0606, topic_status(&self->topic).settings->mode);
	AS_USER(ALICE)
		ASSERT_EQ(EACCES, open_error(&self->topic, O_RDONLY));
	AS_USER(BOB)
		ASSERT_EQ(0, open_error(&self->topic, O_RDWR));
}

TEST_F(permission, nor_is_one_let_in_while_the_other_grants_change)
{
	const struct weir_grant grants[] = { { ALICE, 0, WEIR_ACCESS_NONE },
					     { BOB, 0, WEIR_ACCESS_WRITE } };
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.mode = 0606, .grants = grants, .grant_count = 1,
					    .set = WEIR_SET_GRANTS));
	CHILD(pid) {
		become(ALICE);
		while (open(self->topic.path, O_RDONLY) < 0)
			continue;
	}
	for (int i = 1; i <= 30; i++)
		topic_alter(&self->topic, SETTINGS(.grants = grants, .grant_count = 1 + i % 2,
						   .set = WEIR_SET_GRANTS));
	kill_child(pid);
}

TEST_F(permission, a_new_group_never_has_the_old_groups_rights)
{
	const struct weir_grant grant = { BOB, 0, WEIR_ACCESS_READ };
	pid_t pid;

	topic_create(&self->topic,
		     SETTINGS(.grants = &grant, .grant_count = 1, .set = WEIR_SET_GRANTS));
	CHILD(pid) {
		become(ALICE);
		while (open(self->topic.path, O_RDONLY) < 0)
			continue;
	}
	for (int i = 0; i < 30; i++) {
		topic_alter(&self->topic, SETTINGS(.gid = ALICE, .mode = 0600));
		topic_alter(&self->topic, SETTINGS(.gid = BOB, .mode = 0660));
	}
	kill_child(pid);
}

static void check_changes_refused(const struct topic *topic)
{
	struct topic other;

	topic_name(&other, 0);
	CHECK_EQ(-EPERM, weir_admin_create(admin(), other.name, NULL));
	CHECK(strstr(weir_admin_error(admin()), "CAP_SYS_ADMIN"));
	CHECK_EQ(-EPERM, weir_admin_alter(admin(), topic->name, SETTINGS(.mode = 0666)));
	CHECK_EQ(-EPERM, weir_admin_delete(admin(), topic->name));
	CHECK_EQ(-EPERM, weir_admin_detach(admin()));
	CHECK_EQ(-EPERM, weir_admin_attach(admin(), NULL));
}

TEST_F(permission, a_topics_owner_may_change_nothing_and_gets_no_events)
{
	topic_create(&self->topic, SETTINGS(.uid = ALICE));
	AS_USER(ALICE) {
		check_changes_refused(&self->topic);
		ASSERT_EQ(-EPERM, weir_admin_subscribe(admin()));
	}
}

TEST_F(permission, cap_net_admin_alone_is_refused)
{
	topic_create(&self->topic, NULL);
	AS_USER(0) {
		keep_capabilities(1ULL << CAP_NET_ADMIN);
		check_changes_refused(&self->topic);
	}
}

TEST_F(permission, cap_sys_admin_alone_is_enough)
{
	AS_USER(0) {
		keep_capabilities(1ULL << CAP_SYS_ADMIN);
		topic_create(&self->topic, SETTINGS(.uid = ALICE));
		topic_alter(&self->topic, SETTINGS(.uid = BOB, .mode = 0600));
		topic_delete(&self->topic);
	}
}

TEST_F(permission, root_of_a_user_namespace_is_refused)
{
	topic_create(&self->topic, NULL);
	AS_USER(0) {
		ASSERT_EQ(0, unshare(CLONE_NEWUSER));
		check_changes_refused(&self->topic);
	}
}

TEST_F(permission, a_container_needs_only_the_node)
{
	topic_create(&self->topic, NULL);
	AS_USER(0) {
		struct weir_producer *producer;

		ASSERT_EQ(0, unshare(CLONE_NEWUSER | CLONE_NEWNET));
		producer = OPEN_PRODUCER(&self->topic);
		numbered_send(producer, 0, 0, 5);
		ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 5));
	}
}

TEST_HARNESS_MAIN
