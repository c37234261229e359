// SPDX-License-Identifier: GPL-2.0
/* A user's requests that are stuck, endless or abandoned hold up nobody else's. */
#include <sys/wait.h>

#include "common/cgroup.h"
#include "common/client.h"
#include "common/disk.h"
#include "quotas.h"

#define REQUESTS_MAX 256

QUOTA_FIXTURE(stuck)

static void use_a_new_topic(void)
{
	struct topic topic;

	topic_name(&topic, 0);
	MUST(CREATE(&topic, .budget = MIB));
	fill(&topic, KIB);
	MUST(chmod(topic.path, 0640));
	MUST(ALTER(&topic, .partitions = 2));
	MUST(TRIM(&topic));
	MUST(DELETE(&topic));
}

static void create_in_cgroup(const struct topic *topic, struct topic *group, uid_t creator,
			     uint32_t flags)
{
	cgroup_make(group);
	GRANT(creator, .budget = 128 * MIB);
	AS_USER(0) {
		cgroup_enter(group);
		become(creator);
		MUST(CREATE(topic, .budget = 128 * MIB, .max_record = 32 * MIB, .flags = flags));
	}
}

/* Far over its memory.high, a cgroup would keep the appender minutes at making its segment. */
TEST_F(stuck, a_throttled_appender_holds_up_no_report_trim_or_delete)
{
	struct topic group;

	create_in_cgroup(&self->topic, &group, self->alice, WEIR_TOPIC_MEMORY);
	file_set(cgroup_file(&group, "memory.high"), "0");
	CHECK_EQ(2, write(topic_open(&self->topic, O_WRONLY | O_NONBLOCK), "x\n", 2));
	WAIT_UNTIL(strstr(file_text(cgroup_file(&group, "memory.stat")), "\nfile ") &&
		   !strstr(file_text(cgroup_file(&group, "memory.stat")), "\nfile 0\n"));
	ASSERT_EQ(0, partition_status(&self->topic, 0).end);
	REFUSED(EBUSY, "throttled", TRIM(&self->topic));
	MUST(DELETE(&self->topic));
}

/* The journal keeps a transaction until it is appended, and takes no more once it is full. */
TEST_F(stuck, a_cgroup_with_no_memory_keeps_no_transaction_in_the_journal)
{
	static char value[MIB];
	struct weir_producer *producer;
	struct topic group;

	create_in_cgroup(&self->topic, &group, self->alice, 0);
	fill(&self->topic, KIB);
	producer = PRODUCER(&self->topic);
	file_set(cgroup_file(&group, "memory.max"), "0");
	MUST(weir_transaction_begin(producer));
	MUST(weir_producer_send(producer, value, sizeof(value)));
	MUST(weir_transaction_commit(producer, TIMEOUT_MS));
	WAIT_UNTIL(partition_status(&self->topic, 0).end == 17);
	weir_producer_close(producer);
}

/* A lease on a topic's own file stops the worker that opens it, until the lease ends. */
static int hold_changes(const struct topic *topic)
{
	int fd = MUST(
		open(nth_file(topic_directory(STORE, topic_status(topic).id), "topic.0", 0).text,
		     O_RDONLY));

	signal(SIGIO, SIG_IGN);
	WAIT_UNTIL(!fcntl(fd, F_SETLEASE, F_RDLCK));
	return fd;
}

TEST_F(stuck, a_delete_that_cannot_end_holds_up_only_its_own_user)
{
	struct nl_sock *roots;
	struct topic later;
	int family, lease;
	pid_t deleter;

	topic_name(&later, 0);
	GRANT(self->alice, .budget = 4 * MIB);
	GRANT(self->bob, .budget = 4 * MIB);
	AS_USER(self->alice) {
		MUST(CREATE(&self->other, .budget = MIB));
		MUST(CREATE(&self->topic, .budget = MIB));
	}
	lease = hold_changes(&self->topic);
	CHILD(deleter) {
		become(self->alice);
		MUST(DELETE(&self->topic));
	}
	WAIT_UNTIL(fcntl(lease, F_GETLEASE) == F_UNLCK);

	/* Each send returns, so none holds generic netlink's lock, and the queue has an end. */
	roots = open_socket(&family);
	send_request(roots, family, WEIR_CMD_TOPIC_DEL, &self->topic);
	AS_USER(self->alice) {
		struct nl_sock *socket = open_socket(&family);

		for (int i = 1; i < REQUESTS_MAX; i++)
			send_request(socket, family, WEIR_CMD_TOPIC_NEW, &later);
		CHECK_EQ(0, next_refusal(socket));
		REFUSED(EAGAIN, "waiting", CREATE(&later, .budget = MIB));
	}
	use_a_new_topic();
	AS_USER(self->bob)
		use_a_new_topic();
	MUST(ALTER(&self->other, .partitions = 2));
	MUST(DELETE(&self->other));
	GRANT(self->alice, .topics = 5);
	REFUSED(EBUSY, "already", weir_admin_attach(admin(), NULL));
	ASSERT_EQ(0, waitpid(deleter, NULL, WNOHANG));
	ASSERT_EQ(ENOENT, ERRNO(access(later.path, F_OK)));

	/* Those who asked are gone, and their requests go on, in order. */
	kill_child(deleter);
	ASSERT_EQ(0, next_refusal(roots));
	close(lease);
	WAIT_UNTIL(next_refusal(roots) == ENOENT);
	WAIT_UNTIL(!access(later.path, F_OK));
	AS_USER(self->alice)
		WAIT_UNTIL(!DELETE(&later));
	ASSERT_EQ(0, quota_of(self->alice).used_budget);
	ASSERT_EQ(3, quota_of(self->alice).used_creations);
}

/* A send holds a lock of generic netlink's, for which every new family waits, and all behind it. */
TEST_F(stuck, a_frozen_store_keeps_no_send_of_roots_from_returning)
{
	struct nl_sock *socket;
	pid_t sender;
	int family;

	socket = open_socket(&family);
	store_freeze();
	CHILD(sender) {
		send_request(socket, family, WEIR_CMD_TOPIC_NEW, &self->topic);
		send_request(socket, family, WEIR_CMD_TOPIC_NEW, &self->topic);
	}
	join_child(sender);
	ASSERT_EQ(0, next_refusal(socket));
	store_thaw();
	WAIT_UNTIL(next_refusal(socket) == EEXIST);
	ASSERT_EQ(0, access(self->topic.path, F_OK));
}

TEST_F(stuck, a_flood_leaves_room_for_others_and_for_a_detach)
{
	pid_t flooder;

	GRANT(self->alice, .budget = 4 * MIB);
	GRANT(self->bob, .budget = 4 * MIB);
	CHILD(flooder) {
		struct nl_sock *socket;
		int family;

		become(self->alice);
		socket = open_socket(&family);
		for (;;) {
			send_request(socket, family, WEIR_CMD_TOPIC_NEW, &self->topic);
			send_request(socket, family, WEIR_CMD_TOPIC_DEL, &self->topic);
		}
	}
	WAIT_UNTIL(quota_of(self->alice).used_creations);
	use_a_new_topic();
	AS_USER(self->bob)
		use_a_new_topic();
	MUST(weir_admin_detach(admin()));
	kill_child(flooder);
	MUST(weir_admin_attach(admin(), NULL));
	AS_USER(self->alice)
		WAIT_UNTIL(DELETE(&self->topic) == -ENOENT);
	ASSERT_EQ(0, quota_of(self->alice).used_topics);
}

TEST_F(stuck, of_those_who_race_for_a_name_one_gets_it)
{
	const uid_t users[] = { 0, self->alice, self->bob };
	int *results = shared_memory(3 * sizeof(int));
	pid_t pids[3];

	GRANT(self->alice, .budget = 4 * MIB);
	GRANT(self->bob, .budget = 4 * MIB);
	/* The first to come cannot finish until the others have been refused. */
	store_freeze();
	for (int i = 0; i < 3; i++) {
		CHILD(pids[i]) {
			become(users[i]);
			results[i] = CREATE(&self->topic, .budget = MIB);
		}
	}
	WAIT_UNTIL(results[0] + results[1] + results[2] == -2 * EEXIST);
	store_thaw();
	for (int i = 0; i < 3; i++)
		join_child(pids[i]);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(topic_status(&self->topic).creator == users[i] ? 0 : -EEXIST, results[i]);
}

TEST_HARNESS_MAIN
