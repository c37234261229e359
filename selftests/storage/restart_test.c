// SPDX-License-Identifier: GPL-2.0
/* Stopping a store that is in use, and starting one that is locked or holds leftovers. */
#include <sys/file.h>
#include <sys/mount.h>

#include "common/faulty_disk.h"
#include "common/kernel.h"
#include "writer.h"

#define COPY DISK_STORE "/copy"

FIXTURE(restart)
{
	struct topic topic;
};

FIXTURE_SETUP(restart)
{
	disk_begin("ext4");
}

FIXTURE_TEARDOWN_PARENT(restart)
{
	disk_end();
}

/* Each record is a batch of its own, so all segments have their batches at the same places. */
static void put_numbers(const struct topic *topic, enum write_path way, uint64_t first,
			uint64_t end)
{
	struct writer writer = writer_open(topic, way, WEIR_ACKS_APPENDED);

	for (uint64_t number = first; number < end; number++)
		CHECK_EQ(0, writer_put(&writer, number));
	writer_close(&writer);
}

static pid_t block_a_writer(void)
{
	struct topic full;
	pid_t pid;

	topic_create(&full, SETTINGS(SMALL_RING, .when_full = WEIR_FULL_BLOCK,
				     .flags = WEIR_TOPIC_HOLD_READERS));
	CHILD(pid) {
		struct writer writer = writer_open(&full, BY_WRITE, WEIR_ACKS_APPENDED);
		int error;

		node_seek(topic_open(&full, O_RDONLY), WEIR_SEEK_EARLIEST, 0);
		while (!(error = writer_send(&writer, 0)))
			;
		CHECK_EQ(0, error);
	}
	WAIT_UNTIL(partition_status(&full, 0).holding_pid);
	wait_blocked(pid, SYS_write);
	return pid;
}

TEST_F(restart, stop_flushes_wakes_and_names_who_still_maps)
{
	struct weir_producer *lingering;
	pid_t holder, reader, blocked;
	struct topic idle;
	char byte;

	topic_create(&idle, NULL);
	topic_create(&self->topic, SETTINGS(.flush_ms = 3600000, .flags = WEIR_TOPIC_DIRECT));
	CHILD(holder) {
		struct writer writer = writer_open(&self->topic, BY_DIRECT, WEIR_ACKS_NONE);
		struct weir_consumer *consumer = client_consumer(&self->topic, NULL);

		CHECK_EQ(0, writer_send(&writer, 0));
		expect_numbers(consumer, 0, 1);
		raise(SIGSTOP);
		CHECK_EQ(0, number_in(weir_consumer_record(consumer, 0)));
		CHECK_EQ(-ESHUTDOWN, writer_put(&writer, 99));
	}
	wait_stopped(holder);
	CHILD(reader)
		CHECK_EQ(ESHUTDOWN, ERRNO(read(topic_open(&idle, O_RDONLY), &byte, 1)));
	wait_blocked(reader, SYS_read);
	blocked = block_a_writer();
	lingering = PRODUCER(&self->topic, .flags = WEIR_PRODUCER_STAGED, .linger_us = 60000000);
	ASSERT_EQ(0, send_numbered(lingering, 1, WRITER_RECORD));

	shell("if said=$(weir stop 2>&1); then exit 1; fi; echo \"$said\" | grep -q 'pid %d '",
	      holder);
	join_child(reader);
	/* A write() waits for the next start, and holds nothing of the file system meanwhile. */
	wait_blocked(blocked, SYS_write);
	kill_child(blocked);
	ASSERT_EQ(EBUSY, ERRNO(umount(DISK_STORE)));
	ASSERT_EQ(0, kill(holder, SIGCONT));
	join_child(holder);

	/* This process still has its producer, which must not hold the file system. */
	shell("weir stop");
	disk_unmount();
	disk_mount();
	shell("weir start " DISK_STORE);
	ASSERT_EQ(0, partition_status(&self->topic, 0).epoch);
	put_numbers(&self->topic, BY_DIRECT, 2, 3);
	expect_ring(&self->topic, 3);
}

TEST_F(restart, a_locked_store_is_refused)
{
	int fd = MUST(open(DISK_STORE "/lock", O_RDWR));

	ASSERT_EQ(EWOULDBLOCK, ERRNO(flock(fd, LOCK_SH | LOCK_NB)));
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(0, flock(fd, LOCK_EX | LOCK_NB));
	ASSERT_EQ(-EBUSY, weir_admin_attach(admin(), DISK_STORE));
	ASSERT_TRUE(strstr(weir_admin_error(admin()), "has the store locked"));
	close(fd);
	ASSERT_EQ(0, weir_admin_attach(admin(), DISK_STORE));
}

/* A copy of an attached store is what a crash would leave. */
TEST_F(restart, leftovers_past_the_end_stay_dead)
{
	struct topic donor, lapped;
	unsigned long long ids[3];

	/* The donor's batches have the very offsets that are due. Only their checksums differ. */
	topic_create(&donor, SETTINGS(SMALL_RING));
	topic_create(&self->topic, SETTINGS(SMALL_RING));
	topic_create(&lapped, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_DIRECT));
	put_numbers(&donor, BY_STAGING, 0, 6);
	put_numbers(&self->topic, BY_STAGING, 0, 3);
	put_numbers(&lapped, BY_DIRECT, 0, 20);
	ids[0] = topic_status(&donor).id;
	ids[1] = topic_status(&self->topic).id;
	ids[2] = topic_status(&lapped).id;
	shell("cd " DISK_STORE "; set -- %016llx/*.log; cp $1 first-lap", ids[2]);
	put_numbers(&lapped, BY_DIRECT, 20, 400);
	ASSERT_GT(partition_status(&lapped, 0).start, 20);
	WAIT_UNTIL(partition_status(&lapped, 0).flushed == 400);

	shell("cd " DISK_STORE "; mkdir copy; cp -r store.? %016llx %016llx copy/;"
	      "set -- %016llx/*.log copy/%016llx/*.log; batch=$(od -An -j4 -N4 -tu4 $1);"
	      "dd if=$1 of=$2 bs=$((3 * batch)) skip=1 seek=1 conv=notrunc status=none;"
	      "cp first-lap copy/%016llx/0-00000000000000ff-0123456789abcdef.log",
	      ids[1], ids[2], ids[0], ids[1], ids[2]);
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(0, weir_admin_attach(admin(), COPY));
	ASSERT_LT(0, partition_status(&self->topic, 0).epoch);
	expect_ring(&self->topic, 3);
	expect_ring(&lapped, 400);
}

TEST_F(restart, leftovers_in_a_reused_segment_stay_dead)
{
	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = IPC_FLAGS));
	for (uint64_t end = 0; end < 800; end += 100) {
		put_numbers(&self->topic, end % 200 ? BY_STAGING : BY_DIRECT, end, end + 100);
		expect_ring(&self->topic, end + 100);
	}
}

TEST_HARNESS_MAIN
