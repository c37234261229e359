/* SPDX-License-Identifier: MIT */
/* A queue's worker: worker.c takes records, settle.c settles them, dead_letter.c keeps rejects. */
#ifndef WEIR_WORKER_H
#define WEIR_WORKER_H

#include "schedule.h"

struct weir_worker {
	struct weir_producer *dead_letters; /* NULL to drop them */
	uint64_t due_by; /* all that it has released is on offer again by then */
	uint32_t turn; /* the next cursor to take from */
	int held_error; /* met behind lent records, and kept for the next poll */
};

/* @node is the queue's first topic. */
int weir_worker_start(struct weir_consumer *consumer, int node);
int weir_worker_poll(struct weir_consumer *consumer, unsigned int min, int timeout_ms);

int weir_settle(struct weir_consumer *consumer, const struct weir_cursor *cursor,
		struct weir_settle settle);
/* @record must be in one of the consumer's slots. */
int weir_settle_reject(struct weir_consumer *consumer, const struct weir_record *record);

/* -EINVAL if @topic is the queue at @node itself. */
int weir_dead_letter_open(struct weir_producer **producer, const char *topic, int node);
/* Returns once the copy is as safe as its topic can make it. */
int weir_dead_letter_send(struct weir_consumer *consumer, const struct weir_record *record);

#endif /* WEIR_WORKER_H */
