// SPDX-License-Identifier: GPL-2.0
/* A store whose file system is frozen must hang nobody who did not ask to wait. */
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>

#include "common/kernel.h"

#define FLOOD 100000

/* What libc's recv() calls, in which a request waits for its answer. */
#ifdef __i386__
#define RECV_CALL SYS_socketcall
#else
#define RECV_CALL SYS_recvfrom
#endif

TOPIC_FIXTURE(frozen)

TEST_F(frozen, a_non_blocking_logger_returns_and_loses_nothing)
{
	char line[NUMBERED_MAX];
	uint64_t count = 0;
	int fd, error;

	topic_create(&self->topic, SETTINGS(.budget = 64 * MIB));
	store_freeze();
	fd = topic_open(&self->topic, O_WRONLY | O_NONBLOCK);
	while (!(error = ERRNO(write(fd, line, numbered_make(line, 0, count) + 1))))
		CHECK(++count < FLOOD);
	ASSERT_EQ(EAGAIN, error);
	close(fd);
	store_thaw();
	WAIT_UNTIL(topic_end(&self->topic, 0) == count);
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, count));
}

TEST_F(frozen, a_dropping_logger_returns_and_every_drop_is_counted)
{
	int fd;

	topic_create(&self->topic, SETTINGS(.budget = 64 * MIB, .flags = WEIR_TOPIC_DROP));
	store_freeze();
	fd = topic_open(&self->topic, O_WRONLY);
	numbered_write(fd, 0, 0, FLOOD);
	close(fd);
	ASSERT_GT(topic_status(&self->topic).dropped, 0);
	store_thaw();
	WAIT_UNTIL(topic_stored(&self->topic) + topic_status(&self->topic).dropped == FLOOD);
}

TEST_F(frozen, so_does_a_dropping_staged_producer)
{
	struct weir_producer *producer;
	char line[NUMBERED_MAX];
	uint64_t refused = 0;

	topic_create(&self->topic, SETTINGS(.budget = 64 * MIB, .flags = WEIR_TOPIC_DROP));
	producer = OPEN_PRODUCER(&self->topic);
	store_freeze();
	for (int i = 0; i < FLOOD; i++) {
		int result = weir_producer_send(producer, line, numbered_make(line, 0, i));

		ASSERT_TRUE(!result || result == -ENOBUFS);
		refused += !!result;
	}
	store_thaw();
	weir_producer_close(producer);
	WAIT_UNTIL(topic_stored(&self->topic) + topic_status(&self->topic).dropped == FLOOD);
	ASSERT_GE(topic_status(&self->topic).dropped, refused);
	ASSERT_LT(topic_end(&self->topic, 0), FLOOD);
}

TEST_F(frozen, staged_records_leave_a_logger_its_share_of_the_queue)
{
	static char large[48 * KIB];
	const int rings = 32;

	topic_create(&self->topic, SETTINGS(.budget = 64 * MIB));
	topic_append(&self->topic, 1);
	memset(large, 'x', sizeof(large) - 1);
	store_freeze();
	for (int i = 0; i < rings; i++) {
		struct raw_ring ring = raw_ring_open(&self->topic);

		raw_stage(&ring, large);
		MUST(ioctl(ring.fd, WEIR_IOC_DRAIN, &(struct weir_drain){}));
	}
	write_text(topic_open(&self->topic, O_WRONLY | O_NONBLOCK), "line\n");
	store_thaw();
	WAIT_UNTIL(topic_end(&self->topic, 0) == 2 + rings);
}

TEST_F(frozen, every_wait_is_killable)
{
	const long calls[] = { SYS_write, SYS_fsync, SYS_ioctl };
	pid_t pids[ARRAY_SIZE(calls)];
	int fd;

	topic_create(&self->topic, NULL);
	topic_append(&self->topic, 1);
	fd = topic_open(&self->topic, O_WRONLY);
	store_freeze();
	write_text(fd, "queued\n");
	CHILD(pids[0])
		numbered_write(fd, 0, 0, UINT64_MAX);
	CHILD(pids[1])
		fsync(fd);
	CHILD(pids[2])
		numbered_send(OPEN_PRODUCER(&self->topic), 0, 0, UINT64_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		wait_blocked(pids[i], calls[i]);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		kill_child(pids[i]);
}

TEST_F(frozen, deadlines_are_kept)
{
	struct weir_roll roll = { .length = 2 * KIB, .count = 1 };
	struct weir_sync sync = {};
	struct weir_drain drain = {};
	struct raw_ring ring;
	int handle;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_DIRECT));
	ring = raw_ring_open(&self->topic);
	handle = raw_producer(&self->topic, O_RDWR);
	raw_attach(handle, 0);
	topic_append(&self->topic, 1);
	store_freeze();
	raw_stage(&ring, "late");
	drain.position = ring.control->head;
	EXPECT_EQ(EAGAIN, ERRNO(ioctl(ring.fd, WEIR_IOC_DRAIN, &drain)));
	drain.deadline = deadline_in(A_WHILE_MS);
	EXPECT_EQ(ETIMEDOUT, ERRNO(ioctl(ring.fd, WEIR_IOC_DRAIN, &drain)));
	/* The sync and the roll may succeed without the disk, but must not hang. */
	sync.deadline = deadline_in(A_WHILE_MS);
	EXPECT_TRUE(!ioctl(handle, WEIR_IOC_SYNC, &sync) || errno == ETIMEDOUT);
	roll.deadline = deadline_in(A_WHILE_MS);
	EXPECT_TRUE(!ioctl(handle, WEIR_IOC_ROLL, &roll) || errno == ETIMEDOUT);
	store_thaw();
	ASSERT_TRUE(value_is(topic_record(&self->topic, 1), "late"));
}

TEST_F(frozen, a_dying_producer_exits_and_its_records_follow_the_thaw)
{
	pid_t pid;

	topic_create(&self->topic, NULL);
	store_freeze();
	CHILD(pid) {
		numbered_send(OPEN_PRODUCER(&self->topic, .linger_us = 60000000), 0, 0, 100);
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	kill_child(pid);
	CHILD(pid)
		write_text(topic_open(&self->topic, O_WRONLY), "last words");
	join_child(pid);
	store_thaw();
	WAIT_UNTIL(topic_end(&self->topic, 0) == 101);
	ASSERT_TRUE(strstr(topic_text(&self->topic), "last words\n"));
}

TEST_F(frozen, readers_and_memory_topics_go_on)
{
	struct topic memory;

	topic_create(&self->topic, SETTINGS(SMALL_RING));
	topic_create(&memory, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_MEMORY));
	topic_append(&self->topic, 500);
	store_freeze();
	write_text(topic_open(&self->topic, O_WRONLY | O_NONBLOCK), "queued\n");
	ASSERT_EQ(0, numbered_read(topic_open(&self->topic, O_RDONLY), 0, 500));
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 500));
	topic_append(&memory, 2 * LAP);
	ASSERT_GT(partition_status(&memory, 0).start, 0);
}

static int count_topic(const struct weir_topic_status *status, void *count)
{
	*(int *)count += !!status->name;
	return 0;
}

TEST_F(frozen, a_waiting_request_blocks_no_dump_and_no_other_family)
{
	struct nl_sock *socket = nl_socket_alloc();
	const struct weir_store_status *store;
	struct topic late;
	pid_t first, second;
	int count = 0;

	topic_create(&self->topic, NULL);
	topic_name(&late, 0);
	store_freeze();
	CHILD(first)
		MUST(weir_admin_create(admin(), late.name, NULL));
	wait_blocked(first, RECV_CALL);
	CHILD(second)
		topic_alter(&self->topic, SETTINGS(.mode = 0600));
	wait_blocked(second, RECV_CALL);

	ASSERT_EQ(0, genl_connect(socket));
	ASSERT_EQ(GENL_ID_CTRL, genl_ctrl_resolve(socket, "nlctrl"));
	ASSERT_EQ(0, weir_admin_store(admin(), &store));
	ASSERT_EQ(0, weir_admin_topics(admin(), NULL, count_topic, &count));
	ASSERT_EQ(1, count);
	ASSERT_EQ(0, partition_status(&self->topic, 0).end);
	close(topic_open(&self->topic, O_RDWR));

	kill_child(second);
	store_thaw();
	join_child(first);
	topic_append(&late, 1);
}

TEST_F(frozen, a_waiting_request_is_killable)
{
	pid_t pid;

	store_freeze();
	CHILD(pid)
		topic_create(&self->topic, NULL);
	wait_blocked(pid, RECV_CALL);
	kill_child(pid);
	store_thaw();
	topic_create(&self->topic, NULL);
}

TEST_HARNESS_MAIN
