/* SPDX-License-Identifier: MIT */
/* A queue's worker: worker.c takes records, settle.c settles them, dead_letter.c keeps rejects. */
#ifndef WEIR_WORKER_H
#define WEIR_WORKER_H

#include "schedule.h"

struct weir_worker {
	struct weir_producer *dead_letters; /* NULL if there is no such topic */
	int node; /* with those: the first topic's, for reading a rejected job again */
	uint64_t due_by; /* all that it has released is on offer again by then */
	uint32_t turn; /* the next cursor to take from */
	int held_error; /* met behind lent records, and kept for the next poll */

	/* Each job that it takes gets the next ticket. See struct weir_take. */
	uint64_t next_ticket;
	uint64_t first_ticket; /* of this poll */
	uint32_t reached; /* the caller has asked for no record of the loan from here on */
	uint32_t settled; /* how many of the loan's records it has settled */
};

/* A worker's record has its ticket in @generation, above a bit for WEIR_TAKE_ALONE. */
static inline uint64_t weir_ticket_of(const struct weir_record *record)
{
	return record->generation >> 1;
}

/* How many attempts the job has had, this one included. */
static inline uint32_t weir_attempt_of(const struct weir_record *record)
{
	return record->deliveries - (record->generation & 1);
}

/* @node is the queue's first topic. */
int weir_worker_start(struct weir_consumer *consumer, int node);
int weir_worker_poll(struct weir_consumer *consumer, unsigned int min, int timeout_ms);
/* The caller has come to the loan's record @index. */
void weir_worker_reach(struct weir_consumer *consumer, uint32_t index);

int weir_settle(struct weir_consumer *consumer, const struct weir_cursor *cursor,
		struct weir_settle settle);
/* @flags are WEIR_SETTLE_*. */
int weir_settle_reject(struct weir_consumer *consumer, const struct weir_record *record,
		       const char *reason, uint32_t flags);

/* -EINVAL if @topic is the queue at @node itself. */
int weir_dead_letter_open(struct weir_worker *worker, const char *topic, int node);
void weir_dead_letter_close(struct weir_worker *worker);
/* Returns once the copy is as safe as its topic can make it. @record may be a copy. */
int weir_dead_letter_send(struct weir_consumer *consumer, const struct weir_record *record,
			  const char *reason);

#endif /* WEIR_WORKER_H */
