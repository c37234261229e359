// SPDX-License-Identifier: GPL-2.0
#include "key_lanes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/check.h"
#include "common/client.h"
#include "common/process.h"
#include "history.h"

#define HOT_KEYS 16
/* The others are replaced so seldom that their old values lie in segments that are mostly live. */
#define USED_KEYS 300

static const struct lane_role roles[] = {
	{ "background", WEIR_TOPIC_COMPACT, LANE_STAGED, .sync_one_in = 25 },
	{ "asked", WEIR_TOPIC_COMPACT, LANE_APPENDS, 2, .asks = true },
	{ "compressed", WEIR_TOPIC_COMPACT | WEIR_TOPIC_COMPRESS, LANE_APPENDS, 8,
	  .trimmed = true },
	{ "journaled", WEIR_TOPIC_COMPACT, LANE_TRANSACTIONS, 1, .trimmed = true, .asks = true },
	{ "uncompacted", 0, LANE_LARGE_APPENDS, 8, .trimmed = true },
};

struct lane *lanes;
const uint32_t lane_count = sizeof(roles) / sizeof(*roles);

/* Returns how many there are. */
static uint32_t make_records(const struct lane *lane, uint64_t seed,
			     struct keyed records[LANE_BATCH_MAX])
{
	uint64_t dice = seed << 16;
	bool large = lane->role->way == LANE_LARGE_APPENDS && !random_below(&dice, 4);
	uint32_t count = large ? LANE_BATCH_MAX : 1 + random_below(&dice, LANE_BATCH_MAX / 2);

	for (uint32_t i = 0; i < count; i++) {
		bool hot = random_below(&dice, 4);

		records[i].serial = random_next(&dice);
		records[i].key = random_below(&dice, hot ? HOT_KEYS : USED_KEYS);
		records[i].length = large ? KEYED_VALUE_MAX :
					    KEYED_VALUE_MIN + random_below(&dice, 500);
		if (!large && !random_below(&dice, hot ? 10 : 3))
			records[i].length = KEYED_TOMBSTONE;
	}
	return count;
}

static void on_send(struct lane *lane, uint64_t seed)
{
	struct keyed records[LANE_BATCH_MAX];
	uint32_t count = make_records(lane, seed, records), id = 1 + seed % LANE_PRODUCER_IDS;

	CHECK(lane->batch_count < LANE_BATCHES);
	lane->batches[lane->batch_count++] = (struct lane_batch){ seed, lane->log.end,
								  .count = count, .producer_id = id,
								  .sequence = lane->sequences[id] };
	lane->sequences[id] += count;
	for (uint32_t i = 0; i < count; i++)
		key_log_add(&lane->log, records[i], 0, 0);
}

static void on_answer(struct lane *lane, int64_t time, bool synced)
{
	lane->batches[lane->batch_count - 1].time = time;
	lane->answered_end = lane->log.end;
	if (synced)
		lane->synced_end = lane->log.end;
}

static void on_found(struct lane *lane, uint64_t start, uint64_t end)
{
	while (lane->batch_count && lane->batches[lane->batch_count - 1].offset >= end) {
		const struct lane_batch *lost = &lane->batches[--lane->batch_count];

		lane->sequences[lost->producer_id] = lost->sequence;
	}
	key_log_truncate(&lane->log, end);
	lane->log.start = start;
	lane->trim_point = start;
	lane->answered_end = end;
	lane->synced_end = end;
}

/* True for a line that shows that the topics exist. */
static bool take_line(char *line)
{
	const char *word = strtok(line, " ,\n"), *text;
	uint64_t numbers[3] = {};
	struct lane *lane;

	for (int i = 0; i < 3 && (text = strtok(NULL, " ,\n")); i++)
		numbers[i] = strtoull(text, NULL, 10);
	CHECK(word && numbers[0] < lane_count);
	lane = &lanes[numbers[0]];
	if (!strcmp(word, "send"))
		on_send(lane, numbers[1]);
	else if (!strcmp(word, "answer"))
		on_answer(lane, numbers[1], numbers[2]);
	else if (!strcmp(word, "trimming"))
		lane->trim_point = numbers[1];
	else if (!strcmp(word, "trimmed"))
		lane->log.start = lane->trim_point;
	else if (!strcmp(word, "found"))
		on_found(lane, numbers[1], numbers[2]);
	else
		CHECK(!strcmp(word, "cut") || !strncmp(word, "recover", strlen("recover")));
	return !strcmp(word, "found");
}

bool lanes_begin(FILE *history)
{
	bool created = false;
	char line[128];

	lanes = shared_memory(lane_count * sizeof(*lanes));
	for_each_lane(lane) {
		lane->number = lane - lanes;
		lane->role = &roles[lane->number];
		stpcpy(lane->topic.name, lane->role->topic);
		stpcpy(stpcpy(lane->topic.path, "/dev/weir/"), lane->role->topic);
		key_log_init(&lane->log, &lane->topic, 0);
		lane->log.compacted = lane->role->flags & WEIR_TOPIC_COMPACT;
	}
	while (fgets(line, sizeof(line), history))
		created |= take_line(line);
	return created;
}

/* The flush interval is so long that records are synced only when something needs them to be. */
void lanes_create_topics(void)
{
	for_each_lane(lane) {
		struct weir_settings *settings =
			SETTINGS(.flags = lane->role->flags, .max_record = 4 * KIB,
				 .budget = lane->log.compacted ? 256 * KIB : 4 * MIB,
				 .flush_ms = 600000, .set = WEIR_SET_TOMBSTONES,
				 .tombstone_ms = LANE_TOMBSTONE_MS);
		int error = weir_admin_create(admin(), lane->topic.name, settings);

		if (error && error != -EEXIST)
			FAIL("cannot create %s: %s", lane->topic.name, weir_admin_error(admin()));
	}
}

struct weir_producer *lane_producer(const struct lane *lane)
{
	return PRODUCER(&lane->topic, .staging_bytes = 64 * KIB);
}

/* They last until the next call. */
static const struct weir_message *messages_of(const struct lane *lane,
					      const struct lane_batch *batch)
{
	static char values[LANE_BATCH_MAX][KEYED_VALUE_MAX];
	static struct weir_message messages[LANE_BATCH_MAX];

	for (uint32_t i = 0; i < batch->count; i++)
		messages[i] = keyed_message(lane->log.records[batch->offset + i].record, values[i]);
	return messages;
}

static struct weir_append_result append_batch(const struct lane *lane,
					      struct weir_producer *producer,
					      const struct lane_batch *batch, bool synced)
{
	struct weir_append_result result;
	int error = weir_producer_append(
		producer,
		&WEIR_INIT(weir_append, .messages = messages_of(lane, batch), .count = batch->count,
			   .producer_id = batch->producer_id, .sequence = batch->sequence,
			   .acks = synced ? WEIR_ACKS_SYNCED : WEIR_ACKS_APPENDED),
		TIMEOUT_MS, &result);

	if (error || result.offset != batch->offset)
		FAIL("%s: the append of offset %llu is answered with %lld: %s", lane->topic.name,
		     (unsigned long long)batch->offset, (long long)result.offset,
		     weir_strerror(error));
	return result;
}

static void stage(const struct lane *lane, struct weir_producer *producer,
		  const struct lane_batch *batch, bool synced)
{
	struct weir_producer *syncer = synced ? PRODUCER(&lane->topic, .acks = WEIR_ACKS_SYNCED) :
						NULL;

	CHECK_EQ(batch->count, weir_producer_send_batch(syncer ?: producer,
							messages_of(lane, batch), batch->count));
	MUST(synced ? weir_producer_close(syncer) : weir_producer_flush(producer, TIMEOUT_MS));
}

static void transact(const struct lane *lane, struct weir_producer *producer,
		     const struct lane_batch *batch)
{
	MUST(weir_transaction_begin(producer));
	CHECK_EQ(batch->count,
		 weir_producer_send_batch(producer, messages_of(lane, batch), batch->count));
	MUST(weir_transaction_commit(producer, TIMEOUT_MS));
}

void lane_send(struct lane *lane, struct weir_producer *producer, uint64_t seed, bool synced)
{
	const struct lane_batch *batch = &lane->batches[lane->batch_count];
	struct weir_append_result result = {};

	history_say("send %u %llu", lane->number, (unsigned long long)seed);
	on_send(lane, seed);
	if (lane->role->way == LANE_STAGED)
		stage(lane, producer, batch, synced);
	else if (lane->role->way == LANE_TRANSACTIONS)
		transact(lane, producer, batch);
	else
		result = append_batch(lane, producer, batch, synced);
	CHECK_EQ(0, result.flags);
	history_say("answer %u %lld %d", lane->number, (long long)result.time, synced);
	on_answer(lane, result.time, synced);
}

void lane_repeat(const struct lane *lane, struct weir_producer *producer,
		 const struct lane_batch *batch)
{
	struct weir_append_result result = append_batch(lane, producer, batch, false);

	CHECK_EQ(WEIR_APPENDED_DUPLICATE, result.flags);
	if (batch->time)
		CHECK_EQ(batch->time, result.time);
}

void lane_trim(struct lane *lane, uint64_t offset)
{
	history_say("trimming %u %llu", lane->number, (unsigned long long)offset);
	MUST(weir_admin_trim(admin(), lane->topic.name, 0, WEIR_SEEK_OFFSET, offset));
	history_say("trimmed %u", lane->number);
	lane->log.start = offset;
}

void lane_found(struct lane *lane, uint64_t start, uint64_t end)
{
	history_say("found %u %llu %llu", lane->number, (unsigned long long)start,
		    (unsigned long long)end);
	on_found(lane, start, end);
}
