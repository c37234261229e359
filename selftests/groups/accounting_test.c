// SPDX-License-Identifier: GPL-2.0
/*
 * Accepted = finished + kept + reported lost, record by record, whatever happens to a queue or
 * a group. WEIR_SEED chooses the steps, and WEIR_STEPS says how many.
 */
#include <sys/param.h>
#include <sys/wait.h>

#include "common/kernel.h"

#include "common/faulty_disk.h"
#include "jobs.h"

#define PARTITIONS 3
#define RECORDS_MAX 65536
#define RECORD_BYTES KIB
/* The most unfinished jobs in a partition: so few that a producer never waits for a worker. */
#define BACKLOG_MAX 100

/* What the test's own clients have done with a record, or have been told of it. */
enum fate {
	UNFINISHED,
	FAILED,
	FINISHED,
	LOST
};

struct entry {
	uint8_t fate;
	bool durable;
	bool counted; /* as lost, before a power cut brought it back */
};

struct partition {
	uint64_t accepted;
	uint64_t told_end; /* of the losses that members were told of */
	/* Counted as lost after a power cut took the record, or the news that it was finished. */
	uint64_t lost_in_cuts;
	struct entry entries[RECORDS_MAX];
};

/* Shared with the clients, which are killed. */
static struct model {
	struct topic topic;
	bool is_queue;
	uint64_t random;
	uint32_t partitions;
	struct partition parts[PARTITIONS];
} * model;

#define for_each_partition(part) \
	for (struct partition *part = model->parts; part < model->parts + model->partitions; part++)

static uint32_t below(uint32_t limit)
{
	return random_below(&model->random, limit);
}

static uint32_t index_of(const struct partition *part)
{
	return part - model->parts;
}

static struct weir_partition_status status_of(const struct partition *part)
{
	return partition_status(&model->topic, index_of(part));
}

static struct weir_group_status place_of(const struct partition *part)
{
	return group_place(&model->topic, GROUP, index_of(part));
}

static uint64_t count_fate(const struct partition *part, enum fate fate)
{
	uint64_t count = 0;

	for (uint64_t i = 0; i < part->accepted; i++)
		count += part->entries[i].fate == fate;
	return count;
}

static void set_fate(struct entry *entry, enum fate fate)
{
	if (entry->fate != fate)
		*entry = (struct entry){ .fate = fate, .counted = entry->counted };
}

static void all_is_durable(void)
{
	for_each_partition(part)
		for (uint64_t i = 0; i < part->accepted; i++)
			part->entries[i].durable = true;
}

static void wait_killed(pid_t pid)
{
	int status;

	MUST(waitpid(pid, &status, 0));
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* The producer is killed with its records unflushed. */
static void produce(void)
{
	struct partition *part = &model->parts[below(model->partitions)];
	uint64_t kept = count_fate(part, UNFINISHED) + count_fate(part, FAILED);
	uint32_t count = below(model->is_queue ? BACKLOG_MAX + 1 - MIN(kept, BACKLOG_MAX) : 300);
	pid_t pid;

	CHECK(part->accepted + count <= RECORDS_MAX);
	CHILD(pid) {
		struct weir_producer *producer = PRODUCER(&model->topic);
		static uint8_t value[RECORD_BYTES];

		for (; count; count--, part->accepted++) {
			memset(value, (uint8_t)part->accepted, sizeof(value));
			memcpy(value, &part->accepted, sizeof(part->accepted));
			MUST(weir_producer_send_message(
				producer,
				MESSAGE(.value = value, .value_length = sizeof(value),
					.flags = WEIR_TO_PARTITION, .partition = index_of(part))));
			part->entries[part->accepted] = (struct entry){ .fate = UNFINISHED };
		}
		raise(SIGKILL);
	}
	wait_killed(pid);
	WAIT_UNTIL(status_of(part).end == part->accepted);
}

static struct entry *entry_of(const struct weir_record *record)
{
	CHECK_EQ(record->offset, number_in(record));
	CHECK(record->offset < model->parts[record->partition].accepted);
	return &model->parts[record->partition].entries[record->offset];
}

static void do_job(struct weir_consumer *worker, const struct weir_record *job, bool may_fail)
{
	struct entry *entry = entry_of(job);
	uint32_t verdict = may_fail ? below(30) : ~0U;

	CHECK_EQ(UNFINISHED, entry->fate);
	if (verdict == 0) {
		MUST(weir_consumer_reject(worker, job));
		set_fate(entry, FAILED);
	} else if (verdict <= 2) {
		MUST(weir_consumer_release(worker, job, verdict == 1 ? HOUR_MS : 0));
	} else {
		MUST(weir_consumer_ack(worker, job));
		set_fate(entry, FINISHED);
	}
}

static void note_loss(const struct weir_loss *loss)
{
	struct partition *part = &model->parts[loss->partition];

	part->told_end = loss->first + loss->count;
	for (uint64_t i = loss->first; i < part->told_end; i++)
		set_fate(&part->entries[i], LOST);
}

/* Takes up to @most records. With @rough, some jobs fail or are put off. */
static struct weir_consumer *take_records(uint64_t most, bool rough)
{
	struct weir_consumer *consumer =
		MEMBER(&model->topic, .max_records = 1 + below(16), .flags = WEIR_CONSUMER_NO_SPIN,
		       .sharing = model->is_queue ? WEIR_SHARE_QUEUE : WEIR_SHARE_DEFAULT);

	while (most) {
		int count = weir_consumer_poll(consumer, 1, 20);

		if (count == -ETIMEDOUT)
			break;
		if (count == -EPIPE && !model->is_queue)
			note_loss(weir_consumer_loss(consumer));
		else if (count != -EPIPE && count != -ESTALE)
			MUST(count);
		for (int i = 0; i < count && most; i++, most--) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			if (model->is_queue) {
				do_job(consumer, record, rough);
			} else {
				CHECK_EQ(UNFINISHED, entry_of(record)->fate);
				set_fate(entry_of(record), FINISHED);
			}
		}
	}
	return consumer;
}

static void consume(void)
{
	struct weir_consumer *consumer = take_records(below(200), true);

	if (!below(3)) {
		MUST(weir_consumer_sync(consumer, TIMEOUT_MS));
		/* A member's last batch is not committed yet. */
		if (model->is_queue)
			all_is_durable();
	}
	MUST(weir_consumer_close(consumer));
}

static void consume_and_die(void)
{
	pid_t pid;

	CHILD(pid) {
		take_records(below(100), true);
		raise(SIGKILL);
	}
	wait_killed(pid);
}

static void retry_or_discard(void)
{
	struct partition *part = &model->parts[below(model->partitions)];
	struct weir_job_selection *failed = JOBS(.flags = WEIR_JOBS_IN_PARTITION,
						 .partition = index_of(part));
	bool retry = below(2);
	uint64_t count;

	if (!model->is_queue)
		return;
	MUST((retry ? weir_jobs_retry : weir_jobs_discard)(model->topic.name, failed, &count));
	CHECK_EQ(count_fate(part, FAILED), count);
	for (uint64_t i = 0; i < part->accepted; i++)
		if (part->entries[i].fate == FAILED)
			part->entries[i] = (struct entry){ .fate = retry ? UNFINISHED : FINISHED,
							   .durable = true };
}

/* None of these says --discard, so each is refused or loses nothing. */
static void alter(void)
{
	uint32_t partitions = model->partitions + (model->partitions < PARTITIONS && below(2));
	uint64_t budget = partitions * (256 * KIB) * (1 + below(2));
	int error = weir_admin_alter(admin(), model->topic.name,
				     SETTINGS(.partitions = partitions, .budget = budget));

	CHECK(!error || error == -ENOTEMPTY);
	if (!error)
		model->partitions = partitions;
}

static void set_retention(uint64_t retain_ms)
{
	MUST(weir_admin_alter(admin(), model->topic.name,
			      &WEIR_INIT(weir_settings, .set = WEIR_SET_RETAIN | WEIR_SET_DISCARD,
					 .retain_ms = retain_ms)));
}

static void expire(void)
{
	set_retention(1);
	for_each_partition(part)
		WAIT_UNTIL(status_of(part).start == part->accepted);
	set_retention(0);
	if (!model->is_queue)
		return;
	for_each_partition(part)
		for (uint64_t i = 0; i < part->accepted; i++)
			if (part->entries[i].fate != FINISHED)
				set_fate(&part->entries[i], LOST);
}

static void reload(void)
{
	disk_restart();
	all_is_durable();
}

static int note_job(const struct weir_job *job, void *fates)
{
	((uint8_t *)fates)[job->offset] = job->state == WEIR_JOB_FAILED ? FAILED : UNFINISHED;
	return 0;
}

/* What the kernel says of each job. It lists none that is gone, so those count as finished. */
static const uint8_t *survey_jobs(const struct partition *part)
{
	struct weir_group_status place = place_of(part);
	uint64_t untried = place.lag - place.retrying - place.leased;
	static uint8_t fates[RECORDS_MAX];

	CHECK(untried <= part->accepted);
	memset(fates, FINISHED, part->accepted - untried);
	memset(fates + part->accepted - untried, UNFINISHED, untried);
	MUST(weir_jobs_list(model->topic.name,
			    JOBS(.flags = WEIR_JOBS_IN_PARTITION, .partition = index_of(part),
				 .states = ANY_STATE),
			    note_job, fates));
	return fates;
}

/* A power cut may undo what was not durable, and nothing else. It took @doubtful records. */
static void undo_jobs(struct partition *part, uint64_t doubtful)
{
	const uint8_t *fates = survey_jobs(part);
	uint64_t start = status_of(part).start, excess;

	for (uint64_t i = 0; i < part->accepted; i++) {
		struct entry *entry = &part->entries[i];

		if (entry->durable)
			continue;
		if (fates[i] != FINISHED)
			entry->fate = fates[i];
		else
			doubtful += entry->fate == FINISHED && i < start;
	}
	excess = place_of(part).lost - count_fate(part, LOST) - part->lost_in_cuts;
	CHECK(excess <= doubtful);
	part->lost_in_cuts += excess;
}

/* What a group at @offset has lost, or is about to learn that it has. */
static uint64_t count_lost(const struct partition *part, uint64_t offset, uint64_t start)
{
	uint64_t lost = part->lost_in_cuts;

	for (uint64_t i = 0; i < part->accepted; i++)
		lost += part->entries[i].counted ||
			(i < offset ? part->entries[i].fate == LOST : i < start);
	return lost;
}

static uint64_t offset_of(const struct weir_group_status *place)
{
	return place->offset == WEIR_NO_OFFSET ? 0 : place->offset;
}

/* A segment that had just retired may be back, with records that are counted as lost. */
static void undo_commits(struct partition *part, uint64_t doubtful)
{
	struct weir_group_status place = place_of(part);
	uint64_t offset = offset_of(&place), start = status_of(part).start, excess;

	for (uint64_t i = offset; i < part->accepted; i++) {
		CHECK(!part->entries[i].durable || part->entries[i].fate == UNFINISHED);
		if (i < part->told_end && count_lost(part, offset, start) < place.lost)
			part->entries[i].counted = true;
	}
	excess = place.lost - count_lost(part, offset, start);
	CHECK(excess <= doubtful);
	part->lost_in_cuts += excess;
	part->told_end = MIN(part->told_end, part->accepted);
}

static void cut_power(void)
{
	struct weir_partition_status before[PARTITIONS];

	for_each_partition(part)
		before[index_of(part)] = status_of(part);
	disk_save();
	module_unload();
	disk_restore();
	CHECK_EQ(0, module_load("dir=" DISK_STORE));
	for_each_partition(part) {
		struct weir_partition_status after = status_of(part);

		/* Records that were not flushed may go, and a new epoch says so. */
		CHECK(after.end >= before[index_of(part)].flushed && after.end <= part->accepted);
		CHECK(after.end == part->accepted || after.epoch > before[index_of(part)].epoch);
		part->accepted = after.end;
		if (model->is_queue)
			undo_jobs(part, before[index_of(part)].end - after.end);
		else
			undo_commits(part, before[index_of(part)].end - after.end);
	}
}

static void audit_queue(const struct partition *part)
{
	const uint8_t *fates = survey_jobs(part);

	for (uint64_t i = 0; i < part->accepted; i++) {
		enum fate fate = part->entries[i].fate;

		if (fates[i] != (fate == LOST ? FINISHED : fate))
			FAIL("job %u:%lu is %d, but the kernel has it as %d", index_of(part),
			     (unsigned long)i, fate, fates[i]);
	}
	CHECK_EQ(count_fate(part, FAILED), place_of(part).failed);
	CHECK_EQ(count_fate(part, LOST) + part->lost_in_cuts, place_of(part).lost);
}

/* The ring may retire a segment at any time. Returns false if it did so meanwhile. */
static bool audit_group(struct partition *part)
{
	uint64_t start = status_of(part).start;
	struct weir_group_status place = place_of(part);
	uint64_t offset = offset_of(&place);

	if (start != status_of(part).start)
		return false;
	for (uint64_t i = 0; i < part->accepted; i++) {
		/* What was not committed will be delivered, or reported, again. */
		if (i >= offset)
			set_fate(&part->entries[i], UNFINISHED);
		else if (part->entries[i].fate == UNFINISHED)
			FAIL("record %u:%lu was skipped", index_of(part), (unsigned long)i);
	}
	CHECK_EQ(part->accepted - MAX(start, offset), place.lag);
	CHECK_EQ(count_lost(part, offset, start), place.lost);
	return true;
}

static bool has_no_member(const struct partition *part)
{
	struct weir_group_status place = place_of(part);

	return !place.member && !place.leased;
}

static void audit(void)
{
	for_each_partition(part) {
		WAIT_UNTIL(has_no_member(part));
		if (model->is_queue)
			audit_queue(part);
		else
			WAIT_UNTIL(audit_group(part));
	}
}

static const struct step {
	const char *name;
	void (*take)(void);
	uint32_t weight;
} steps[] = {
	{ "produce", produce, 36 },	 { "consume", consume, 24 },
	{ "kill", consume_and_die, 14 }, { "retry or discard", retry_or_discard, 6 },
	{ "alter", alter, 6 },		 { "expire", expire, 3 },
	{ "reload", reload, 3 },	 { "power cut", cut_power, 8 },
};

static const struct step *choose_step(void)
{
	const struct step *step = steps;

	for (uint32_t choice = below(100); choice >= step->weight; step++)
		choice -= step->weight;
	return step;
}

static bool is_drained(void)
{
	uint64_t unfinished = 0;

	if (model->is_queue)
		MUST(weir_jobs_retry(model->topic.name,
				     JOBS(.states = WEIR_JOB_FAILED | WEIR_JOB_WAITING), NULL));
	for_each_partition(part)
		for (uint64_t i = 0; i < part->accepted; i++)
			if (part->entries[i].fate == FAILED)
				part->entries[i].fate = UNFINISHED;
	MUST(weir_consumer_close(take_records(~0ULL, false)));
	audit();
	for_each_partition(part)
		unfinished += count_fate(part, UNFINISHED);
	return !unfinished;
}

FIXTURE(accounting){};

FIXTURE_VARIANT(accounting)
{
	const char *preset;
};

FIXTURE_VARIANT_ADD(accounting, queue){ "queue" };
FIXTURE_VARIANT_ADD(accounting, group){ NULL };

FIXTURE_SETUP(accounting)
{
	disk_begin("ext4");
}

FIXTURE_TEARDOWN_PARENT(accounting)
{
	disk_end();
}

TEST_F(accounting, every_record_is_finished_or_kept_or_reported_lost)
{
	unsigned long total = strtoul(getenv("WEIR_STEPS") ?: "120", NULL, 10);
	struct weir_settings *settings = SETTINGS(SMALL_RING);
	uint64_t finished = 0, lost = 0;

	model = shared_memory(sizeof(*model));
	model->random = strtoull(getenv("WEIR_SEED") ?: "1", NULL, 10) << 32;
	model->is_queue = variant->preset;
	model->partitions = 1;
	if (variant->preset)
		MUST(weir_settings_preset(settings, variant->preset));
	topic_create(&model->topic, settings);
	/* A group is due the records from its first commit on. */
	MUST(weir_consumer_close(take_records(1, false)));
	reload();

	for (unsigned long i = 0; i < total; i++) {
		const struct step *step = choose_step();

		if (getenv("WEIR_VERBOSE"))
			TH_LOG("step %lu: %s", i, step->name);
		alarm(TEST_SECONDS);
		step->take();
		audit();
	}
	WAIT_UNTIL(is_drained());
	for_each_partition(part) {
		finished += count_fate(part, FINISHED);
		lost += count_fate(part, LOST);
	}
	TH_LOG("%lu finished, %lu reported lost", (unsigned long)finished, (unsigned long)lost);
	ASSERT_GT(finished, 0);
}

TEST_HARNESS_MAIN
