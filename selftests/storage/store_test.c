// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading the module, and attaching and detaching its store. */
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "common/kernel.h"

#define OTHER_STORE "/tmp/other-store"
/* From the range that is set aside for local use. */
#define LOCAL_MAJOR 61

FIXTURE(store)
{
	struct topic topic;
};

FIXTURE_SETUP(store)
{
	scratch_begin();
}

FIXTURE_TEARDOWN_PARENT(store)
{
	scratch_end();
	module_reload();
	umount(OTHER_STORE);
	rmdir(OTHER_STORE);
	topics_delete_all();
}

static const struct weir_store_status *store_status(void)
{
	const struct weir_store_status *status;

	MUST(weir_admin_store(admin(), &status));
	return status;
}

static struct stat node_of(const struct topic *topic)
{
	struct stat node;

	MUST(stat(topic->path, &node));
	return node;
}

static void mount_other_store(const char *options)
{
	MUST(mkdir(OTHER_STORE, 0700));
	MUST(mount("store", OTHER_STORE, "tmpfs", 0, options));
}

TEST_F(store, settings_and_identity_come_back)
{
	const struct weir_settings *settings;
	struct weir_topic_status before, after;
	uint64_t store = store_status()->id;

	topic_create(&self->topic,
		     SETTINGS(.partitions = 2, .budget = 6 * MIB, .retain_ms = 3600000,
			      .when_full = WEIR_FULL_REJECT, .max_record = 3000, .flush_ms = 123,
			      .stall_ms = 456, .uid = ALICE, .gid = BOB, .mode = 0664,
			      .flags = WEIR_TOPIC_DIRECT | WEIR_TOPIC_HOLD_READERS));
	topic_alter(&self->topic, SETTINGS(.partitions = 3, .mode = 0640));
	before = topic_status(&self->topic);
	module_unload();
	ASSERT_EQ(ENOENT, ERRNO(access(self->topic.path, F_OK)));
	ASSERT_EQ(0, module_load(""));

	after = topic_status(&self->topic);
	settings = after.settings;
	EXPECT_EQ(store, store_status()->id);
	EXPECT_EQ(before.id, after.id);
	EXPECT_EQ(before.minor, minor(node_of(&self->topic).st_rdev));
	EXPECT_EQ(3, settings->partitions);
	EXPECT_EQ(6 * MIB, settings->budget);
	EXPECT_EQ(3600000, settings->retain_ms);
	EXPECT_EQ(WEIR_FULL_REJECT, settings->when_full);
	EXPECT_EQ(3000, settings->max_record);
	EXPECT_EQ(123, settings->flush_ms);
	EXPECT_EQ(456, settings->stall_ms);
	EXPECT_EQ(WEIR_TOPIC_DIRECT | WEIR_TOPIC_HOLD_READERS, settings->flags);
	EXPECT_EQ(ALICE, node_of(&self->topic).st_uid);
	EXPECT_EQ(BOB, node_of(&self->topic).st_gid);
	EXPECT_EQ(S_IFCHR | 0640, node_of(&self->topic).st_mode);
}

TEST_F(store, chmod_and_chown_on_the_node_are_kept)
{
	topic_create(&self->topic, NULL);
	ASSERT_EQ(0, chown(self->topic.path, BOB, ALICE));
	topic_alter(&self->topic, SETTINGS(.flush_ms = 500));
	ASSERT_EQ(0, chmod(self->topic.path, 0604));
	module_reload();
	EXPECT_EQ(BOB, node_of(&self->topic).st_uid);
	EXPECT_EQ(ALICE, node_of(&self->topic).st_gid);
	EXPECT_EQ(S_IFCHR | 0604, node_of(&self->topic).st_mode);
}

TEST_F(store, records_and_offsets_come_back_whichever_way_they_went_in)
{
	struct weir_partition_status before, after;
	uint64_t end = LAP;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_DIRECT));
	topic_append(&self->topic, end);
	before = partition_status(&self->topic, 0);
	for (int way = 0; way < 3; way++) {
		/* Nobody waits for these records: unloading has to. */
		AS_USER(0) {
			if (way == 0)
				numbered_write(topic_open(&self->topic, O_WRONLY), 0, end, 100);
			else
				numbered_send(
					OPEN_PRODUCER(&self->topic, .linger_us = 60000000,
						      .flags = way == 1 ? WEIR_PRODUCER_STAGED : 0),
					0, end, 100);
		}
		end += 100;
		module_reload();
		after = partition_status(&self->topic, 0);
		ASSERT_EQ(end, after.end);
		ASSERT_EQ(end, after.flushed);
		ASSERT_EQ(before.epoch, after.epoch);
		ASSERT_GE(after.start, before.start);
		AS_USER(0) {
			int fd = topic_open(&self->topic, O_RDONLY);

			ASSERT_EQ(end - 150, node_seek(fd, WEIR_SEEK_OFFSET, end - 150));
			ASSERT_EQ(0, numbered_read(fd, end - 150, end));
			ASSERT_LT(numbered_consume(OPEN_CONSUMER(&self->topic,
								 .whence = WEIR_SEEK_OFFSET),
						   0, end),
				  end - 500);
		}
	}
}

TEST_F(store, offsets_go_on_where_no_record_is_left)
{
	struct topic topics[2];

	topic_create(&topics[0], SETTINGS(.flags = WEIR_TOPIC_MEMORY));
	topic_create(&topics[1], SETTINGS(.retain_ms = 50));
	for (int i = 0; i < 2; i++)
		topic_append(&topics[i], 10);
	WAIT_UNTIL(partition_status(&topics[1], 0).start == 10);
	topic_alter(&topics[1], SETTINGS(.set = WEIR_SET_RETAIN));
	module_reload();
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(10, partition_status(&topics[i], 0).start);
		ASSERT_STREQ("", topic_text(&topics[i]));
		topic_append(&topics[i], 1);
		ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&topics[i]), 10, 11));
	}
}

TEST_F(store, a_stray_file_at_load_is_kept_and_reported)
{
	topic_create(&self->topic, NULL);
	topic_append(&self->topic, 1);
	module_unload();
	mkdir("/dev/weir", 0755);
	file_set(self->topic.path, "early words");
	ASSERT_EQ(0, module_load(""));
	EXPECT_TRUE(topic_status(&self->topic).no_node);
	module_unload();
	EXPECT_STREQ("early words", file_text(self->topic.path));
	ASSERT_EQ(0, unlink(self->topic.path));
	ASSERT_EQ(0, module_load(""));
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 1));
}

TEST_F(store, the_major_number_can_be_fixed)
{
	char parameter[16];

	topic_create(&self->topic, NULL);
	module_unload();
	/* Major 1 is taken by /dev/null. */
	ASSERT_EQ(EBUSY, module_load("major=1"));
	sprintf(parameter, "major=%d", LOCAL_MAJOR);
	ASSERT_EQ(0, module_load(parameter));
	ASSERT_EQ(LOCAL_MAJOR, major(node_of(&self->topic).st_rdev));
	topic_append(&self->topic, 1);
}

TEST_F(store, the_module_depends_on_no_other)
{
	int fd = MUST(open(getenv("WEIR_KO"), O_RDONLY));
	size_t size = MUST(lseek(fd, 0, SEEK_END));
	const char *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

	ASSERT_NE(MAP_FAILED, image);
	ASSERT_TRUE(memmem(image, size, "\0depends=", sizeof("\0depends=")));
}

TEST_F(store, an_open_file_keeps_the_module)
{
	int handle;

	topic_create(&self->topic, NULL);
	handle = raw_consumer(&self->topic);
	topic_delete(&self->topic);
	ASSERT_EQ(EWOULDBLOCK, ERRNO(syscall(SYS_delete_module, "weir", O_NONBLOCK)));
	close(handle);
	module_unload();
}

TEST_F(store, a_mapping_that_outlives_its_handle_is_safe_to_unload_under)
{
	struct weir_extent extent;
	void *segment, *tail;
	int handle;

	topic_create(&self->topic, NULL);
	topic_append(&self->topic, 1);
	handle = raw_consumer(&self->topic);
	extent = raw_fetch(handle, raw_attach(handle, 0), 0);
	segment = raw_map(handle, WEIR_MAP_SEGMENT(0), extent.size, PROT_READ);
	tail = raw_map(handle, WEIR_MAP_TAIL(0), getpagesize(), PROT_READ);
	close(handle);
	if (!syscall(SYS_delete_module, "weir", O_NONBLOCK))
		ASSERT_EQ(0, module_load(""));
	ASSERT_TRUE(is_readable(segment));
	is_readable(tail);
	munmap(segment, extent.size);
	munmap(tail, getpagesize());
	module_reload();
}

TEST_F(store, without_one_no_topic_can_be_made)
{
	topic_create(&self->topic, NULL);
	module_unload();
	ASSERT_EQ(0, module_load("dir=\"\""));
	ASSERT_FALSE(store_status()->attached);
	ASSERT_EQ(-ENOMEDIUM, weir_admin_create(admin(), self->topic.name,
						SETTINGS(.flags = WEIR_TOPIC_MEMORY)));
	ASSERT_EQ(-ENOENT, weir_admin_attach(admin(), OTHER_STORE));
	ASSERT_EQ(0, weir_admin_attach(admin(), STORE));
	ASSERT_EQ(-EBUSY, weir_admin_attach(admin(), STORE));
	ASSERT_EQ(1, store_status()->topics);
	topic_append(&self->topic, 1);
}

TEST_F(store, detaching_wakes_waiters_and_frees_the_file_system)
{
	struct weir_topic_info info = {};
	int fd, handle;
	char byte;
	pid_t pid;

	mount_other_store("");
	module_unload();
	ASSERT_EQ(0, module_load("dir=" OTHER_STORE));
	ASSERT_STREQ(OTHER_STORE, store_status()->path);
	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_RDWR);
	handle = raw_producer(&self->topic, O_WRONLY);
	write_text(fd, "kept\n");
	ASSERT_STREQ("kept\n", read_text(fd));
	CHILD(pid)
		ASSERT_EQ(ESHUTDOWN, ERRNO(read(fd, &byte, 1)));
	wait_blocked(pid, SYS_read);
	ASSERT_EQ(EBUSY, ERRNO(umount(OTHER_STORE)));

	ASSERT_EQ(0, weir_admin_detach(admin()));
	join_child(pid);
	MUST(fcntl(fd, F_SETFL, O_NONBLOCK));
	ASSERT_EQ(EAGAIN, ERRNO(write(fd, "x\n", 2)));
	ASSERT_EQ(ESHUTDOWN, ERRNO(ioctl(handle, WEIR_IOC_INFO, &info)));
	ASSERT_EQ(0, weir_admin_attach(admin(), NULL));
	ASSERT_STREQ("kept\n", topic_text(&self->topic));
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(0, umount(OTHER_STORE));
}

TEST_F(store, a_full_disk_gives_enospc_and_resumes_with_room)
{
	struct weir_producer *producer;
	char line[NUMBERED_MAX];
	uint64_t count = 0;
	int error, fd;

	mount_other_store("size=1m");
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(0, weir_admin_attach(admin(), OTHER_STORE));
	topic_create(&self->topic,
		     SETTINGS(.budget = 2 * MIB, .max_record = KIB, .flags = WEIR_TOPIC_DIRECT));
	producer = OPEN_PRODUCER(&self->topic);
	fd = topic_open(&self->topic, O_WRONLY);
	while (!(error = weir_producer_send(producer, line, numbered_make(line, 0, count))))
		CHECK(++count < 2 * MIB / 128);
	ASSERT_EQ(-ENOSPC, error);
	while (!(error = ERRNO(write(fd, line, numbered_make(line, 0, count) + 1))))
		CHECK(++count < 2 * MIB / 128);
	ASSERT_EQ(ENOSPC, error);

	ASSERT_EQ(0, mount(NULL, OTHER_STORE, NULL, MS_REMOUNT, "size=8m"));
	WAIT_UNTIL(write(fd, line, numbered_make(line, 0, count) + 1) > 0);
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, count + 1));
}

TEST_HARNESS_MAIN
