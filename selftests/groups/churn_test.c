// SPDX-License-Identifier: GPL-2.0
/*
 * Members are killed, stopped, added and removed under load. All write to one journal, which a
 * checker then replays. WEIR_SEED chooses the moves.
 */
#include "common/harness.h"

#include "common/members.h"

#define PARTITIONS 8
#define LIVE_MAX 5
#define MOVES 24
#define MEMBERS_MAX (2 * MOVES + LIVE_MAX)
#define ENTRIES_MAX (1U << 20)
#define INTERVAL_MS 400
#define NOBODY (-1)

enum move {
	KILL,
	STOP_UNTIL_EXPELLED,
	STOP_BRIEFLY,
	ADD,
	REMOVE,
	MOVE_KINDS
};

/* A process that dies as it writes an entry leaves it UNWRITTEN. */
enum kind {
	UNWRITTEN,
	POLLED,
	GAINED,
	PROCESSED,
	COMMITTED,
	REVOKED,
	LOST,
	KILLED
};

struct entry {
	uint64_t time;
	uint64_t offset;
	uint8_t member;
	uint8_t partition;
	uint8_t kind;
	bool confirmed; /* a gain or a commit: later on, the member still had the partition */
};

struct journal {
	uint32_t count;
	bool load_ends;
	bool leaves[MEMBERS_MAX];
	struct entry entries[ENTRIES_MAX];
};

static struct journal *journal;

static struct entry *write_entry(enum kind kind, int member, uint32_t partition, uint64_t offset)
{
	uint64_t time = now_ns();
	uint32_t index = __atomic_fetch_add(&journal->count, 1, __ATOMIC_SEQ_CST);
	struct entry *entry = &journal->entries[index];

	CHECK(index < ENTRIES_MAX);
	*entry = (struct entry){ time, offset, member, partition, UNWRITTEN, false };
	__atomic_store_n(&entry->kind, kind, __ATOMIC_RELEASE);
	return entry;
}

struct member {
	int id;
	uint64_t next[PARTITIONS]; /* after the last record processed, until that is committed */
	struct entry *commits[PARTITIONS]; /* under way */
};

static void begin_commits(struct member *member)
{
	for (int i = 0; i < PARTITIONS; i++) {
		if (member->next[i])
			member->commits[i] = write_entry(COMMITTED, member->id, i, member->next[i]);
		member->next[i] = 0;
	}
}

static void end_commits(struct member *member, bool accepted)
{
	for (int i = 0; i < PARTITIONS; i++) {
		if (member->commits[i])
			member->commits[i]->confirmed = accepted;
		member->commits[i] = NULL;
	}
}

static bool commit(struct weir_consumer *consumer, struct member *member)
{
	int error;

	begin_commits(member);
	error = weir_consumer_commit(consumer);
	CHECK(!error || error == -ESTALE);
	end_commits(member, !error);
	return !error;
}

static void on_assignment(struct weir_consumer *consumer, uint32_t type, uint32_t topic,
			  uint32_t partition, void *context)
{
	struct member *member = context;
	struct entry *gain;
	uint64_t offset;

	if (type == WEIR_GAINED) {
		MUST(weir_consumer_position(consumer, topic, partition, &offset));
		gain = write_entry(GAINED, member->id, partition, offset);
		gain->confirmed = commit(consumer, member);
	} else if (type == WEIR_REVOKED) {
		commit(consumer, member);
		write_entry(REVOKED, member->id, partition, 0);
	} else {
		end_commits(member, false);
		write_entry(LOST, member->id, partition, 0);
	}
	member->next[partition] = 0;
}

/* Odd members commit by hand, and only now and then. */
static void run_member(const struct topic *topic, uint32_t sharing, int id, uint64_t seed)
{
	struct member member = { .id = id };
	bool manual = id % 2;
	struct weir_consumer *consumer = MEMBER(topic, .sharing = sharing,
						.poll_interval_ms = INTERVAL_MS, .max_records = 32,
						.flags = WEIR_CONSUMER_NO_SPIN |
							 (manual ? WEIR_CONSUMER_MANUAL_COMMIT : 0),
						.on_assignment = on_assignment, .context = &member);
	int result;

	while (!__atomic_load_n(&journal->leaves[id], __ATOMIC_RELAXED)) {
		if (!manual)
			begin_commits(&member);
		else if (!random_below(&seed, 4))
			commit(consumer, &member);
		write_entry(POLLED, id, 0, 0);
		result = weir_consumer_poll(consumer, 1, 20);
		CHECK(result > 0 || result == -ETIMEDOUT);
		end_commits(&member, true);
		for (int i = 0; i < result; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			CHECK_EQ(record->offset, number_in(record));
			write_entry(PROCESSED, id, record->partition, record->offset);
			member.next[record->partition] = record->offset + 1;
			/* So that kills and stops fall in the middle of batches too. */
			if (!random_below(&seed, 16))
				sleep_ms(2);
		}
	}
	result = weir_consumer_close(consumer);
	CHECK(!result || result == -ESTALE);
}

static void run_load(const struct topic *topic)
{
	struct weir_producer *producer = PRODUCER(topic);

	for (uint64_t sent = 0; !__atomic_load_n(&journal->load_ends, __ATOMIC_RELAXED);
	     sent += 8) {
		for (int i = 0; i < PARTITIONS; i++)
			send_numbers(producer, i, sent, 8, 16);
		sleep_ms(15);
	}
}

struct member_state {
	uint64_t polled[2]; /* when its last two polls began, the earlier first */
	uint64_t next[PARTITIONS];
	bool reading[PARTITIONS];
	bool stalled;
	bool killed;
};

struct partition_state {
	int owner;
	uint64_t processed; /* all before this, by a rightful owner */
	uint64_t committed;
};

struct checker {
	struct member_state members[MEMBERS_MAX];
	struct partition_state partitions[PARTITIONS];
	uint64_t records, repeats, gains, losses;
};

/* Only a member that has been silent for long may be expelled, and so be taken unawares. */
static bool has_stalled(struct member_state *member, uint64_t now)
{
	if (member->polled[0] && now >= member->polled[0] + INTERVAL_MS * MS * 9 / 10)
		member->stalled = true;
	return member->stalled;
}

#define REQUIRE(condition, fault)                                                      \
	((condition) ? (void)0 :                                                       \
		       FAIL("entry %td, member %d, partition %d, offset %llu: " fault, \
			    entry - journal->entries, entry->member, entry->partition, \
			    (unsigned long long)entry->offset))

static void check_gain(struct checker *checker, const struct entry *entry)
{
	struct partition_state *partition = &checker->partitions[entry->partition];
	struct member_state *member = &checker->members[entry->member];

	if (partition->owner != NOBODY) {
		struct member_state *former = &checker->members[partition->owner];

		REQUIRE(has_stalled(former, entry->time) || former->killed, "two owners");
	}
	REQUIRE(entry->offset >= partition->committed, "repeats what was committed");
	REQUIRE(entry->offset <= partition->processed, "skips records");
	partition->owner = entry->member;
	member->reading[entry->partition] = true;
	member->next[entry->partition] = entry->offset;
	member->stalled = false;
	checker->gains++;
}

static void check_record(struct checker *checker, const struct entry *entry)
{
	struct partition_state *partition = &checker->partitions[entry->partition];
	struct member_state *member = &checker->members[entry->member];

	REQUIRE(member->reading[entry->partition], "reads what it was not given");
	REQUIRE(entry->offset == member->next[entry->partition]++, "out of order");
	REQUIRE(partition->owner == entry->member || has_stalled(member, entry->time),
		"two readers");
	if (partition->owner == entry->member && entry->offset == partition->processed) {
		partition->processed++;
		checker->records++;
	} else {
		checker->repeats++;
	}
}

static void check_entry(struct checker *checker, const struct entry *entry)
{
	struct partition_state *partition = &checker->partitions[entry->partition];
	struct member_state *member = &checker->members[entry->member];

	if (entry->kind == POLLED) {
		has_stalled(member, entry->time);
		member->polled[0] = member->polled[1] ?: entry->time;
		member->polled[1] = entry->time;
	} else if (entry->kind == GAINED && entry->confirmed) {
		check_gain(checker, entry);
	} else if (entry->kind == PROCESSED) {
		check_record(checker, entry);
	} else if (entry->kind == COMMITTED && entry->confirmed) {
		REQUIRE(partition->owner == entry->member, "a former owner's commit was accepted");
		partition->committed = entry->offset;
	} else if (entry->kind == REVOKED || entry->kind == LOST) {
		REQUIRE(entry->kind == REVOKED || has_stalled(member, entry->time),
			"expelled early");
		checker->losses += entry->kind == LOST;
		member->reading[entry->partition] = false;
		if (partition->owner == entry->member)
			partition->owner = NOBODY;
	} else if (entry->kind == KILLED) {
		member->killed = true;
	}
}

struct team {
	const struct topic *topic;
	uint32_t sharing;
	uint64_t seed;
	int started;
	int live;
	int ids[LIVE_MAX];
	pid_t pids[MEMBERS_MAX];
};

static void add_member(struct team *team)
{
	uint64_t seed = random_next(&team->seed);
	int id = team->started++;

	team->ids[team->live++] = id;
	CHILD(team->pids[id])
		run_member(team->topic, team->sharing, id, seed);
}

static void end_member(struct team *team, int place, enum move how)
{
	int id = team->ids[place];

	team->ids[place] = team->ids[--team->live];
	if (how == KILL) {
		write_entry(KILLED, id, 0, 0);
		kill_child(team->pids[id]);
	} else {
		__atomic_store_n(&journal->leaves[id], true, __ATOMIC_RELAXED);
		join_child(team->pids[id]);
	}
}

static int is_owner(const struct weir_group_status *status, void *pid)
{
	return (pid_t)status->pid == *(pid_t *)pid;
}

static bool owns_any(pid_t pid)
{
	return MUST(weir_admin_groups(admin(), is_owner, &pid));
}

static void stop_member(struct team *team, int place, enum move how)
{
	pid_t pid = team->pids[team->ids[place]];

	WAIT_UNTIL(owns_any(pid));
	MUST(kill(pid, SIGSTOP));
	wait_stopped(pid);
	if (how == STOP_UNTIL_EXPELLED)
		WAIT_UNTIL(!owns_any(pid));
	sleep_ms(random_below(&team->seed, 100));
	MUST(kill(pid, SIGCONT));
}

static void make_move(struct team *team, enum move move)
{
	int place;

	if (team->live == 1)
		add_member(team);
	place = random_below(&team->seed, team->live);
	if (move == KILL || move == REMOVE)
		end_member(team, place, move);
	else if (move != ADD)
		stop_member(team, place, move);
	else if (team->live < LIVE_MAX)
		add_member(team);
	sleep_ms(random_below(&team->seed, 100));
}

TOPIC_FIXTURE(churn)

FIXTURE_VARIANT(churn)
{
	uint32_t sharing;
};

FIXTURE_VARIANT_ADD(churn, sticky){ WEIR_SHARE_STICKY };
FIXTURE_VARIANT_ADD(churn, range){ WEIR_SHARE_RANGE };
FIXTURE_VARIANT_ADD(churn, round_robin){ WEIR_SHARE_ROUND_ROBIN };

TEST_F(churn, every_record_in_order_by_one_owner)
{
	uint64_t seed = strtoull(getenv("WEIR_SEED") ?: "1", NULL, 0);
	struct team team = {
		.topic = &self->topic,
		.sharing = variant->sharing,
		.seed = seed << 20 | variant->sharing << 16,
	};
	struct checker checker = {};
	pid_t load;

	TH_LOG("WEIR_SEED=%llu", (unsigned long long)seed);
	journal = shared_memory(sizeof(*journal));
	topic_create(&self->topic, SETTINGS(.partitions = PARTITIONS, .max_record = KIB,
					    .when_full = WEIR_FULL_BLOCK, DECLARED));
	CHILD(load)
		run_load(&self->topic);
	while (team.live < 3)
		add_member(&team);
	for (int i = 0; i < MOVES; i++)
		make_move(&team,
			  i < MOVE_KINDS ? (uint32_t)i : random_below(&team.seed, MOVE_KINDS));
	__atomic_store_n(&journal->load_ends, true, __ATOMIC_RELAXED);
	join_child(load);
	for (int i = 0; i < PARTITIONS; i++)
		WAIT_UNTIL(!group_place(&self->topic, GROUP, i).lag);
	while (team.live)
		end_member(&team, 0, REMOVE);

	for (int i = 0; i < PARTITIONS; i++)
		checker.partitions[i].owner = NOBODY;
	for (uint32_t i = 0; i < journal->count; i++)
		check_entry(&checker, &journal->entries[i]);
	for (int i = 0; i < PARTITIONS; i++)
		CHECK_EQ(partition_status(&self->topic, i).end, checker.partitions[i].processed);
	TH_LOG("%d members, %llu records, %llu repeats, %llu gains, %llu lost to expulsion",
	       team.started, (unsigned long long)checker.records,
	       (unsigned long long)checker.repeats, (unsigned long long)checker.gains,
	       (unsigned long long)checker.losses);
	CHECK(checker.records && checker.losses && checker.gains > PARTITIONS);
}

TEST_HARNESS_MAIN
