// SPDX-License-Identifier: GPL-2.0
/* Groups that share by partition: assignment, commits, offsets, and holding the ring. */
#include "common/kernel.h"

#include <sys/mman.h>

#include "common/members.h"

#define MANUAL WEIR_CONSUMER_MANUAL_COMMIT
#define SHORT_INTERVAL_MS 200
#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))
#define TEAM(...) ((struct weir_consumer *[]){ __VA_ARGS__, NULL })

/* The partitions that callbacks have named, a bit for each. */
struct told {
	uint32_t bits[WEIR_LOST + 1];
};

FIXTURE(group)
{
	struct topic topic;
	unsigned long usual_limit;
};

FIXTURE_SETUP(group)
{
	scratch_begin();
}

FIXTURE_TEARDOWN_PARENT(group)
{
	scratch_end();
	if (self->usual_limit)
		module_set("user_groups", self->usual_limit);
}

static void note(struct weir_consumer *consumer, uint32_t type, uint32_t topic, uint32_t partition,
		 void *context)
{
	struct told *told = context;

	CHECK_EQ(0, topic);
	CHECK_EQ(-EBUSY, weir_consumer_poll(consumer, 1, 0));
	CHECK_EQ(-EBUSY, weir_consumer_close(consumer));
	told->bits[type] |= 1U << partition;
}

static uint32_t owned(struct weir_consumer *member, uint32_t topic)
{
	uint32_t bits = 0;
	uint64_t offset;

	for (uint32_t i = 0; i < 16; i++)
		bits |= !weir_consumer_position(member, topic, i, &offset) << i;
	return bits;
}

/*
 * Poll each member twice: to give up partitions, and to take up new ones. There must be nothing to
 * read.
 */
static bool rebalance(struct weir_consumer **members)
{
	for (int round = 0; round < 2; round++)
		for (int i = 0; members[i]; i++)
			CHECK_EQ(-EAGAIN, weir_consumer_poll(members[i], 1, 0));
	return true;
}

static uint64_t committed(const struct topic *topic)
{
	return group_place(topic, GROUP, 0).offset;
}

static void leave(struct weir_consumer *member)
{
	CHECK_EQ(0, weir_consumer_close(member));
}

/* Where a new member starts. It commits nothing. */
static uint64_t resumes_at(const struct topic *topic)
{
	struct weir_consumer *member = MEMBER(topic, .flags = MANUAL, .max_records = 1);
	uint64_t offset = next_record(member).offset;

	leave(member);
	return offset;
}

TEST_F(group, every_group_gets_every_record)
{
	const char *const names[] = { "one", "two" };

	CREATE(.partitions = 3);
	for (int i = 0; i < 3; i++)
		add_numbers(&self->topic, i, 300);
	for (int g = 0; g < 2; g++) {
		struct weir_consumer *member = CONSUMER(&self->topic, .group = names[g],
							.flags = WEIR_CONSUMER_TO_END);
		uint64_t next[3] = {};
		int count;

		while ((count = weir_consumer_poll(member, 1, TIMEOUT_MS)) > 0) {
			for (int i = 0; i < count; i++) {
				const struct weir_record *record = weir_consumer_record(member, i);

				CHECK_EQ(next[record->partition]++, number_in(record));
			}
		}
		CHECK_EQ(-ENODATA, count);
		leave(member);
		for (int i = 0; i < 3; i++) {
			CHECK_EQ(300, next[i]);
			CHECK_EQ(300, group_place(&self->topic, names[g], i).offset);
		}
	}
}

TEST_F(group, range_of_ten_among_three)
{
	struct weir_consumer *members[4] = {};

	CREATE(.partitions = 10);
	for (int i = 0; i < 3; i++)
		members[i] = MEMBER(&self->topic, .sharing = WEIR_SHARE_RANGE);
	rebalance(members);
	CHECK_EQ(0x00f, owned(members[0], 0));
	CHECK_EQ(0x070, owned(members[1], 0));
	CHECK_EQ(0x380, owned(members[2], 0));
}

TEST_F(group, two_topics_of_three_between_two)
{
	const struct {
		uint32_t sharing, first[2];
	} cases[] = { { WEIR_SHARE_RANGE, { 3, 3 } }, { WEIR_SHARE_ROUND_ROBIN, { 5, 2 } } };
	struct topic other;

	CREATE(.partitions = 3);
	topic_create(&other, SETTINGS(.partitions = 3));
	for (int c = 0; c < 2; c++) {
		struct weir_consumer *members[3] = {};

		for (int i = 0; i < 2; i++) {
			members[i] = MEMBER(&self->topic, .sharing = cases[c].sharing);
			CHECK_EQ(1, weir_consumer_join(members[i], other.name));
		}
		rebalance(members);
		for (int topic = 0; topic < 2; topic++) {
			CHECK_EQ(cases[c].first[topic], owned(members[0], topic));
			CHECK_EQ(7 & ~cases[c].first[topic], owned(members[1], topic));
		}
		leave(members[0]);
		leave(members[1]);
	}
}

TEST_F(group, sticky_moves_the_fewest_on_join_and_leave)
{
	struct weir_consumer *a, *b, *c;
	struct told told[3] = {};

	CREATE(.partitions = 12);
	a = MEMBER(&self->topic, .on_assignment = note, .context = &told[0]);
	rebalance(TEAM(a));
	CHECK_EQ(0xfff, told[0].bits[WEIR_GAINED]);
	b = MEMBER(&self->topic, .on_assignment = note, .context = &told[1]);
	/* Nothing moves until its owner lets go. */
	rebalance(TEAM(b));
	CHECK_EQ(0, owned(b, 0));
	rebalance(TEAM(a, b));
	CHECK_EQ(6, __builtin_popcount(owned(b, 0)));
	CHECK_EQ(owned(b, 0), told[0].bits[WEIR_REVOKED]);

	memset(told, 0, sizeof(told));
	c = MEMBER(&self->topic, .on_assignment = note, .context = &told[2]);
	rebalance(TEAM(a, b, c));
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(2, __builtin_popcount(told[i].bits[WEIR_REVOKED]));
		CHECK_EQ(0, told[i].bits[WEIR_GAINED]);
	}
	CHECK_EQ(told[0].bits[WEIR_REVOKED] | told[1].bits[WEIR_REVOKED], owned(c, 0));

	memset(told, 0, sizeof(told));
	leave(a);
	rebalance(TEAM(b, c));
	for (int i = 1; i < 3; i++) {
		CHECK_EQ(2, __builtin_popcount(told[i].bits[WEIR_GAINED]));
		CHECK_EQ(0, told[i].bits[WEIR_REVOKED] | told[i].bits[WEIR_LOST]);
	}
	CHECK_EQ(told[1].bits[WEIR_GAINED] | told[2].bits[WEIR_GAINED], told[0].bits[WEIR_REVOKED]);
}

TEST_F(group, what_does_not_move_does_not_pause)
{
	struct weir_consumer *a, *stuck, *c;

	CREATE(.partitions = 6);
	a = MEMBER(&self->topic, .sharing = WEIR_SHARE_RANGE);
	stuck = MEMBER(&self->topic);
	rebalance(TEAM(a, stuck));
	c = MEMBER(&self->topic);
	rebalance(TEAM(a, c));
	CHECK_EQ(0, owned(c, 0));
	add_numbers(&self->topic, 0, 5);
	expect_numbers(a, 0, 5);
}

TEST_F(group, added_partitions_are_shared_and_a_deleted_topic_is_lost)
{
	struct weir_consumer *a, *b;
	struct told told = {};

	CREATE(.budget = 8 * MIB, .max_record = KIB);
	a = MEMBER(&self->topic);
	b = MEMBER(&self->topic, .on_assignment = note, .context = &told);
	rebalance(TEAM(a, b));
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(b, 1, 10));
	topic_alter(&self->topic, SETTINGS(.partitions = 2));
	add_numbers(&self->topic, 1, 3);
	expect_numbers(b, 0, 3);
	CHECK_EQ(1, owned(a, 0));
	CHECK_EQ(2, owned(b, 0));
	topic_delete(&self->topic);
	for (int i = 0; i < 2; i++)
		CHECK_EQ(-ENODEV, weir_consumer_poll(b, 1, TIMEOUT_MS));
	CHECK_EQ(2, told.bits[WEIR_LOST]);
}

TEST_F(group, a_paused_partition_is_kept_and_not_read)
{
	struct weir_consumer *member;

	CREATE(.partitions = 2);
	member = MEMBER(&self->topic, .poll_interval_ms = TIMEOUT_MS);
	MUST(weir_consumer_pause(member, 0, WEIR_ALL_PARTITIONS));
	add_numbers(&self->topic, 0, 2);
	add_numbers(&self->topic, 1, 3);
	rebalance(TEAM(member));
	MUST(weir_consumer_resume(member, 0, 1));
	expect_numbers(member, 0, 3);
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(member, 1, 20));
	CHECK_EQ(2, group_place(&self->topic, GROUP, 0).lag);
	MUST(weir_consumer_resume(member, 0, 0));
	expect_numbers(member, 0, 2);
}

static void steer(struct weir_consumer *member, uint32_t type, uint32_t topic, uint32_t partition,
		  void *context)
{
	(void)context;
	if (type == WEIR_GAINED)
		MUST(weir_consumer_seek(member, topic, partition, WEIR_SEEK_OFFSET, 4));
	else
		MUST(weir_consumer_commit(member));
}

TEST_F(group, a_callback_may_seek_and_commit)
{
	struct weir_consumer *member;

	CREATE();
	add_numbers(&self->topic, 0, 10);
	member = MEMBER(&self->topic, .flags = MANUAL | WEIR_CONSUMER_NEED_OFFSET, .max_records = 3,
			.on_assignment = steer);
	expect_numbers(member, 4, 3);
	leave(member);
	CHECK_EQ(7, committed(&self->topic));
}

TEST_F(group, a_revoke_commits_what_was_given)
{
	struct weir_consumer *a, *b;

	CREATE(.partitions = 2);
	add_numbers(&self->topic, 1, 10);
	a = MEMBER(&self->topic, .sharing = WEIR_SHARE_RANGE, .max_records = 4);
	expect_numbers(a, 0, 4);
	b = MEMBER(&self->topic);
	rebalance(TEAM(a));
	expect_numbers(b, 4, 6);
}

TEST_F(group, a_stale_commit_is_refused)
{
	struct weir_consumer *a, *b;
	struct weir_record old;
	struct told told = {};

	CREATE();
	add_numbers(&self->topic, 0, 500);
	a = MEMBER(&self->topic, .flags = MANUAL, .max_records = 100,
		   .poll_interval_ms = SHORT_INTERVAL_MS, .on_assignment = note, .context = &told);
	expect_numbers(a, 0, 100);
	old = *weir_consumer_record(a, 99);
	b = MEMBER(&self->topic);
	expect_numbers(b, 0, 500);
	CHECK_EQ(-ESTALE, weir_consumer_commit_record(a, &old));
	CHECK_EQ(-ESTALE, weir_consumer_commit(a));
	leave(b);

	rebalance(TEAM(a));
	CHECK_EQ(1, told.bits[WEIR_LOST]);
	CHECK_EQ(1, owned(a, 0));
	CHECK_EQ(-ESTALE, weir_consumer_commit_record(a, &old));
	CHECK_EQ(500, committed(&self->topic));
}

/* Returns the handle, or -1. */
static int raw_member(const struct topic *topic, struct weir_consumer_args args)
{
	int node = topic_open(topic, O_RDONLY);
	int handle = ioctl(node, WEIR_IOC_CONSUMER, &args), error = errno;

	close(node);
	errno = error;
	return handle;
}

#define RAW_MEMBER(topic, ...) raw_member(topic, (struct weir_consumer_args){ __VA_ARGS__ })

static struct weir_assignment raw_news(int handle, uint32_t type)
{
	struct weir_assignment news;

	MUST(ioctl(handle, WEIR_IOC_ASSIGNMENT, &news));
	CHECK_EQ(type, news.type);
	return news;
}

static struct weir_position *raw_positions(int handle)
{
	return raw_map(handle, WEIR_MAP_POSITIONS(0), getpagesize(), PROT_READ | PROT_WRITE);
}

TEST_F(group, a_stale_store_to_the_page_does_not_count)
{
	struct weir_commit commit = {};
	struct weir_assignment news;
	struct weir_position *page;
	struct weir_consumer *b;
	int a;

	CREATE();
	add_numbers(&self->topic, 0, 500);
	a = MUST(RAW_MEMBER(&self->topic, .group = GROUP, .poll_interval_ms = SHORT_INTERVAL_MS));
	news = raw_news(a, WEIR_GAINED);
	page = raw_positions(a);
	b = MEMBER(&self->topic);
	expect_numbers(b, 0, 500);
	leave(b);
	page[news.cursor].commit = 100;
	CHECK_EQ(ESTALE, ERRNO(ioctl(a, WEIR_IOC_COMMIT, &commit)));
	CHECK_EQ(news.cursor, raw_news(a, WEIR_LOST).cursor);
	MUST(ioctl(a, WEIR_IOC_DETACH, &(struct weir_attach){ .cursor = news.cursor }));

	news = raw_news(a, WEIR_GAINED);
	CHECK_EQ(500, news.offset);
	CHECK_EQ(WEIR_NO_OFFSET, page[news.cursor].commit);
	munmap(page, getpagesize());
	close(a);
	CHECK_EQ(500, committed(&self->topic));
}

TEST_F(group, a_member_that_waits_is_not_expelled)
{
	struct weir_consumer *member;
	struct told told = {};

	CREATE();
	member = MEMBER(&self->topic, .poll_interval_ms = 500, .on_assignment = note,
			.context = &told);
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(member, 1, 1200));
	CHECK_EQ(getpid(), group_place(&self->topic, GROUP, 0).pid);
	CHECK_EQ(0, told.bits[WEIR_LOST]);
}

/* A member is killed as it holds its third batch of ten. */
static void read_and_die(const struct topic *topic, uint32_t flags, uint64_t first, bool sync)
{
	pid_t pid;

	CHILD(pid) {
		struct weir_consumer *member = MEMBER(topic, .flags = flags, .max_records = 10);

		expect_numbers(member, first, 10);
		if (flags & MANUAL)
			MUST(weir_consumer_commit_record(member, weir_consumer_record(member, 4)));
		expect_numbers(member, first + 10, 20);
		if (sync) {
			MUST(weir_consumer_commit(member));
			MUST(weir_consumer_sync(member, TIMEOUT_MS));
		}
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	kill_child(pid);
}

TEST_F(group, commits_survive_a_kill_and_a_reload)
{
	CREATE();
	add_numbers(&self->topic, 0, 100);
	read_and_die(&self->topic, 0, 0, false);
	CHECK_EQ(20, resumes_at(&self->topic));
	module_reload();
	read_and_die(&self->topic, MANUAL, 20, false);
	CHECK_EQ(25, resumes_at(&self->topic));
	module_reload();
	read_and_die(&self->topic, MANUAL, 25, true);
	module_reload();
	CHECK_EQ(45, group_place(&self->topic, GROUP, 0).lag);
	CHECK_EQ(55, resumes_at(&self->topic));
}

TEST_F(group, a_death_wakes_the_next_owner)
{
	struct weir_consumer *heir;
	pid_t pid;

	CREATE();
	add_numbers(&self->topic, 0, 10);
	CHILD(pid) {
		expect_numbers(MEMBER(&self->topic, .max_records = 2), 0, 6);
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	heir = MEMBER(&self->topic);
	MUST(weir_consumer_fd(heir));
	rebalance(TEAM(heir));
	CHECK_EQ(0, poll_events(weir_consumer_fd(heir), POLLIN, 0));
	kill_child(pid);
	CHECK_EQ(POLLIN, poll_events(weir_consumer_fd(heir), POLLIN, TIMEOUT_MS));
	expect_numbers(heir, 4, 6);
}

TEST_F(group, with_no_offset)
{
	struct weir_consumer *member;

	CREATE();
	add_numbers(&self->topic, 0, 10);
	member = MEMBER(&self->topic, .flags = WEIR_CONSUMER_NEED_OFFSET);
	for (int i = 0; i < 2; i++)
		CHECK_EQ(-ERANGE, weir_consumer_poll(member, 1, TIMEOUT_MS));
	leave(member);
	CHECK_EQ(WEIR_NO_OFFSET, committed(&self->topic));
	CHECK_EQ(0, resumes_at(&self->topic));
	MUST(weir_group_delete(self->topic.name, GROUP, OWN_USER));

	/* What comes between two members that start at the latest is not skipped. */
	member = MEMBER(&self->topic, .flags = MANUAL, .whence = WEIR_SEEK_LATEST);
	rebalance(TEAM(member));
	leave(member);
	add_numbers(&self->topic, 0, 5);
	expect_numbers(MEMBER(&self->topic, .whence = WEIR_SEEK_LATEST), 10, 5);
}

TEST_F(group, with_an_offset_that_has_retired)
{
	const char *const names[] = { "earliest", "latest", "needy" };
	struct weir_consumer *member;
	uint64_t start;

	CREATE(STEADY_RING);
	for (int i = 0; i < 3; i++)
		MUST(weir_group_reset(self->topic.name, names[i], OWN_USER, 0, WEIR_SEEK_OFFSET,
				      0));
	add_numbers(&self->topic, 0, 2 * LAP);
	start = partition_status(&self->topic, 0).start;

	member = CONSUMER(&self->topic, .group = names[0]);
	expect_gap(member, -EPIPE, 0, start);
	leave(member);
	CHECK_EQ(start, group_place(&self->topic, names[0], 0).lost);
	expect_numbers(CONSUMER(&self->topic, .group = names[0]), start, 2 * LAP - start);

	member = CONSUMER(&self->topic, .group = names[1], .whence = WEIR_SEEK_LATEST);
	expect_gap(member, -EPIPE, 0, start);
	expect_numbers(member, start, 2 * LAP - start);

	member = CONSUMER(&self->topic, .group = names[2], .flags = WEIR_CONSUMER_NEED_OFFSET);
	expect_gap(member, -EPIPE, 0, start);
	CHECK_EQ(-ERANGE, weir_consumer_poll(member, 1, TIMEOUT_MS));
	MUST(weir_consumer_seek(member, 0, 0, WEIR_SEEK_LATEST, 3));
	expect_numbers(member, 2 * LAP - 3, 3);
}

TEST_F(group, reset_and_delete)
{
	const char *name = self->topic.name;
	struct weir_consumer *member;

	CREATE(.partitions = 2);
	add_numbers(&self->topic, 0, 10);
	CHECK_EQ(-ENOENT, weir_group_delete(name, GROUP, OWN_USER));
	member = MEMBER(&self->topic);
	expect_numbers(member, 0, 10);
	CHECK_EQ(-EBUSY, weir_group_reset(name, GROUP, OWN_USER, 0, WEIR_SEEK_EARLIEST, 0));
	CHECK_EQ(-EBUSY, weir_group_delete(name, GROUP, OWN_USER));
	leave(member);

	CHECK_EQ(-ENXIO, weir_group_reset(name, GROUP, OWN_USER, 2, WEIR_SEEK_EARLIEST, 0));
	CHECK_EQ(-ERANGE,
		 weir_group_reset(name, GROUP, OWN_USER, WEIR_ALL_PARTITIONS, WEIR_SEEK_OFFSET, 5));
	CHECK_EQ(10, committed(&self->topic));
	MUST(weir_group_reset(name, GROUP, OWN_USER, WEIR_ALL_PARTITIONS, WEIR_SEEK_LATEST, 3));
	module_reload();
	CHECK_EQ(7, resumes_at(&self->topic));
	MUST(weir_group_delete(name, GROUP, OWN_USER));
	module_reload();
	CHECK(!group_place(&self->topic, GROUP, 0).name);
	CHECK_EQ(0, resumes_at(&self->topic));

	topic_alter(&self->topic, SETTINGS(DECLARED));
	CHECK_EQ(-EBUSY, weir_group_delete(name, GROUP, OWN_USER));
}

TEST_F(group, each_user_has_their_own)
{
	struct weir_consumer *member;

	CREATE(.mode = 0644);
	add_numbers(&self->topic, 0, 10);
	expect_numbers(MEMBER(&self->topic, .sharing = WEIR_SHARE_RANGE, .max_records = 2), 0, 4);
	AS_USER(ALICE) {
		member = MEMBER(&self->topic, .sharing = WEIR_SHARE_ROUND_ROBIN);
		expect_numbers(member, 0, 10);
		leave(member);
	}
	CHECK_EQ(2, committed(&self->topic));
	AS_USER(BOB) {
		CHECK_EQ(-EPERM, weir_group_delete(self->topic.name, GROUP, ALICE));
		CHECK_EQ(-EPERM, weir_group_reset(self->topic.name, GROUP, ALICE, 0,
						  WEIR_SEEK_EARLIEST, 0));
		CHECK_EQ(0, resumes_at(&self->topic));
	}
	MUST(weir_group_reset(self->topic.name, GROUP, ALICE, 0, WEIR_SEEK_OFFSET, 6));
	AS_USER(ALICE)
		CHECK_EQ(6, resumes_at(&self->topic));
}

TEST_F(group, a_user_has_only_so_many)
{
	const char *name = self->topic.name;

	CREATE(.mode = 0644);
	self->usual_limit = module_set("user_groups", 2);
	AS_USER(FRESH_USER) {
		MUST(weir_group_reset(name, "a", OWN_USER, 0, WEIR_SEEK_EARLIEST, 0));
		MUST(RAW_MEMBER(&self->topic, .group = "b"));
		MUST(RAW_MEMBER(&self->topic, .group = "b"));
		CHECK_EQ(EDQUOT, ERRNO(RAW_MEMBER(&self->topic, .group = "c")));
		CHECK_EQ(-EDQUOT, weir_group_reset(name, "c", OWN_USER, 0, WEIR_SEEK_EARLIEST, 0));
		MUST(weir_group_delete(name, "a", OWN_USER));
		WAIT_UNTIL(RAW_MEMBER(&self->topic, .group = "c") >= 0);
	}
	AS_USER(BOB)
		MUST(RAW_MEMBER(&self->topic, .group = "d"));
}

TEST_F(group, the_module_refuses)
{
	struct weir_consumer_args endless = {};
	const struct topic *topic = &self->topic;
	int member, alone, node;
	uint32_t cursor;

	CREATE();
	memset(endless.group, 'x', sizeof(endless.group));
	CHECK_EQ(EINVAL, ERRNO(raw_member(topic, endless)));
	CHECK_EQ(EINVAL, ERRNO(RAW_MEMBER(topic, .group = "a/b")));
	CHECK_EQ(EINVAL, ERRNO(RAW_MEMBER(topic, .sharing = WEIR_SHARE_RANGE)));
	CHECK_EQ(EINVAL, ERRNO(RAW_MEMBER(topic, .poll_interval_ms = 1)));
	CHECK_EQ(EINVAL, ERRNO(RAW_MEMBER(topic, .group = GROUP, .sharing = WEIR_SHARE_QUEUE + 1)));
	member = MUST(RAW_MEMBER(topic, .group = GROUP));
	CHECK_EQ(EPROTOTYPE, ERRNO(RAW_MEMBER(topic, .group = GROUP, .sharing = WEIR_SHARE_RANGE)));
	CHECK_EQ(EPROTOTYPE, ERRNO(RAW_MEMBER(topic, .group = GROUP, .sharing = WEIR_SHARE_QUEUE)));

	cursor = raw_news(member, WEIR_GAINED).cursor;
	REFUSED(EAGAIN, member, WEIR_IOC_ASSIGNMENT, weir_assignment);
	REFUSED(EINVAL, member, WEIR_IOC_ATTACH, weir_attach);
	REFUSED(EINVAL, member, WEIR_IOC_COMMIT, weir_commit, .flags = 2);
	REFUSED(EINVAL, member, WEIR_IOC_COMMIT, weir_commit, .reserved = 1);
	REFUSED(EINVAL, member, WEIR_IOC_TAKE, weir_take, .cursor = cursor, .count = 1,
		.lease_ms = 1);
	raw_positions(member)[cursor].commit = 1;
	REFUSED(ERANGE, member, WEIR_IOC_COMMIT, weir_commit);
	CHECK_EQ(WEIR_NO_OFFSET, committed(topic));

	alone = raw_consumer(topic);
	REFUSED(EINVAL, alone, WEIR_IOC_ASSIGNMENT, weir_assignment);
	REFUSED(EINVAL, alone, WEIR_IOC_COMMIT, weir_commit);
	node = topic_open(topic, O_RDONLY);
	REFUSED(EINVAL, node, WEIR_IOC_RESET, weir_reset, .group = "");
	REFUSED(EINVAL, node, WEIR_IOC_RESET, weir_reset, .group = "a", .flags = 2);
	REFUSED(EINVAL, node, WEIR_IOC_RESET, weir_reset, .group = "a",
		.whence = WEIR_SEEK_TIME + 1);
	REFUSED(EBADF, topic_open(topic, O_WRONLY), WEIR_IOC_RESET, weir_reset, .group = "a");
}

TEST_F(group, the_library_refuses)
{
	const struct weir_consumer_options bad[] = {
		WEIR_INIT(weir_consumer_options, .group = ""),
		WEIR_INIT(weir_consumer_options, .flags = MANUAL),
		WEIR_INIT(weir_consumer_options, .group = GROUP,
			  .flags = WEIR_CONSUMER_ONE_PARTITION),
		WEIR_INIT(weir_consumer_options, .group = GROUP, .attempts = 1),
		WEIR_INIT(weir_consumer_options, .group = GROUP, .sharing = WEIR_SHARE_QUEUE,
			  .flags = MANUAL),
	};
	struct weir_consumer *consumer;
	struct weir_record record;

	CREATE();
	add_numbers(&self->topic, 0, 1);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK_EQ(-EINVAL, weir_consumer_open(&consumer, self->topic.name, &bad[i]));
	consumer = CONSUMER(&self->topic);
	CHECK_EQ(-EINVAL, weir_consumer_commit(consumer));
	CHECK_EQ(-EINVAL, weir_consumer_sync(consumer, 0));
	consumer = MEMBER(&self->topic);
	record = next_record(consumer);
	CHECK_EQ(-EINVAL, weir_consumer_ack(consumer, &record));
	CHECK_EQ(-EINVAL, weir_consumer_commit_record(consumer, NULL));
	AS_USER(0)
		CHECK_EQ(-EPERM, weir_consumer_commit_record(consumer, &record));
}

/* Returns the result, once the record is appended or refused. */
static int send_one(struct weir_producer *producer, uint64_t number)
{
	int error = send_numbered(producer, number, KIB);

	return error ?: weir_producer_flush(producer, TIMEOUT_MS);
}

TEST_F(group, a_declared_group_makes_reject_refuse)
{
	struct weir_producer *producer;
	struct weir_consumer *member;
	uint64_t count = 0;
	int error;

	CREATE(SMALL_RING, .when_full = WEIR_FULL_REJECT, DECLARED);
	producer = PRODUCER(&self->topic);
	while (!(error = send_one(producer, count)))
		CHECK(++count < 256);
	CHECK_EQ(-ENOBUFS, error);
	CHECK(!strcmp(GROUP, partition_status(&self->topic, 0).holding_group ?: ""));
	MUST(weir_producer_close(producer));

	module_reload();
	producer = PRODUCER(&self->topic);
	member = MEMBER(&self->topic, .flags = MANUAL);
	expect_numbers(member, 0, count);
	/* Reading the records frees no room. Only the commit does. */
	CHECK_EQ(-ENOBUFS, send_one(producer, count));
	MUST(weir_consumer_commit(member));
	WAIT_UNTIL(!send_one(producer, count));
}

TEST_F(group, a_commit_frees_a_blocked_producer)
{
	struct weir_consumer *member;
	pid_t pid;

	CREATE(SMALL_RING, .when_full = WEIR_FULL_BLOCK, DECLARED);
	/* An undeclared group that never moves must not count. */
	MUST(weir_group_reset(self->topic.name, "idle", OWN_USER, 0, WEIR_SEEK_EARLIEST, 0));
	CHILD(pid)
		send_numbers(PRODUCER(&self->topic), 0, 0, 1000, KIB);
	WAIT_UNTIL(partition_status(&self->topic, 0).end > 150);
	sleep_ms(A_WHILE_MS);
	CHECK(partition_status(&self->topic, 0).end < 256);
	CHECK_EQ(0, partition_status(&self->topic, 0).start);
	member = MEMBER(&self->topic);
	expect_numbers(member, 0, 1000);
	join_child(pid);
}

TEST_F(group, a_deletion_that_names_a_partition_or_a_place_is_refused)
{
	struct weir_reset reset = { .flags = WEIR_RESET_DELETE, .uid = ~0U, .group = "g" };
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_RDONLY);
	ASSERT_EQ(EINVAL, ERRNO(ioctl(fd, WEIR_IOC_RESET, &reset)));
	reset.partition = WEIR_ALL_PARTITIONS;
	ASSERT_EQ(ENOENT, ERRNO(ioctl(fd, WEIR_IOC_RESET, &reset)));
	reset.value = 1;
	ASSERT_EQ(EINVAL, ERRNO(ioctl(fd, WEIR_IOC_RESET, &reset)));
}

TEST_HARNESS_MAIN
