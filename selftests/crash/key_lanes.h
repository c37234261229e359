/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Power cuts during compaction, trims and idempotent appends. Each partition of the load, a lane,
 * has one writer, so the offset of every record is known before it is sent. The history's lines are:
 *
 *	send LANE SEED			about to send the batch that follows from SEED
 *	answer LANE TIME SYNCED		and that returned; TIME is an append's
 *	trimming LANE OFFSET		about to trim
 *	trimmed LANE			and that returned
 *	cut				the crash
 *	found LANE START END		the next attach found this, and the load goes on from there
 */
#ifndef CRASH_KEY_LANES_H
#define CRASH_KEY_LANES_H

#include <stdio.h>

#include "key_log.h"

#define LANE_BATCH_MAX 48
#define LANE_BATCHES 65536
#define LANE_PRODUCER_IDS 2
#define LANE_TOMBSTONE_MS 100

enum lane_way {
	LANE_STAGED,
	LANE_APPENDS,
	LANE_LARGE_APPENDS, /* some of which take several batches of the log */
	LANE_TRANSACTIONS
};

struct lane_role {
	const char *topic;
	uint32_t flags; /* the topic's */
	enum lane_way way;
	uint32_t sync_one_in; /* of its batches */
	bool trimmed;
	bool asks; /* for compaction. Otherwise all rounds are in the background. */
};

struct lane_batch {
	uint64_t seed;
	uint64_t offset;
	int64_t time; /* of an append whose answer came; otherwise 0 */
	uint32_t count;
	uint32_t producer_id;
	uint32_t sequence;
};

struct lane {
	const struct lane_role *role;
	uint32_t number;
	struct topic topic;
	struct key_log log;
	uint64_t answered_end;
	uint64_t synced_end;
	uint64_t trim_point; /* past the log's start while a trim is under way */
	uint32_t sequences[LANE_PRODUCER_IDS + 1];
	uint32_t batch_count;
	struct lane_batch batches[LANE_BATCHES];
};

/* In memory that children share. */
extern struct lane *lanes;
extern const uint32_t lane_count;

#define for_each_lane(lane) for (struct lane *lane = lanes; lane < lanes + lane_count; lane++)

/* Set up the lanes as @history leaves them. False if it does not show that the topics exist. */
bool lanes_begin(FILE *history);
void lanes_create_topics(void);
/* Each of these notes what it does, in the history and in the lane. */
void lane_send(struct lane *lane, struct weir_producer *producer, uint64_t seed, bool synced);
void lane_trim(struct lane *lane, uint64_t offset);
void lane_found(struct lane *lane, uint64_t start, uint64_t end);
/* Send an append again. It must store nothing, and get its first answer. */
void lane_repeat(const struct lane *lane, struct weir_producer *producer,
		 const struct lane_batch *batch);
struct weir_producer *lane_producer(const struct lane *lane);

#endif /* CRASH_KEY_LANES_H */
