/* SPDX-License-Identifier: MIT */
/* Taking producers' batches to the kernel, in order for each partition, and without blocking. */
#ifndef WEIR_SERVE_PRODUCE_QUEUE_H
#define WEIR_SERVE_PRODUCE_QUEUE_H

#include <endian.h>

#include "../records/read.h"
#include "../topic/topic.h"

struct append;

/* One partition's part of a Produce request. */
struct produced_batch {
	struct bytes topic;
	struct bytes batch; /* from batch_find() */
	int16_t acks; /* as the request has it */
	bool syncs_early; /* if it is a transaction's: do not leave its sync to the commit */
	struct arena *arena;
	struct produced_partition *response; /* with its index set */
	/* Called once @response is final, unless the batch is withdrawn. */
	void (*on_done)(struct produced_batch *produced);
	void *context;

	/* The queue sets these. */
	struct append *append; /* NULL once it is done or withdrawn */
	int32_t throttle_ms; /* the last pause that the topic's rate made it take */
	size_t unpacked; /* as in struct converted */
};

static inline const struct batch_header *header_of(const struct produced_batch *produced)
{
	return (const void *)produced->batch.data;
}

static inline bool is_idempotent(const struct produced_batch *produced)
{
	return (int64_t)be64toh(header_of(produced)->producer_id) >= 0;
}

/* Add it to its partition's queue. Nothing happens until produce_queue_run(). */
void produce_queue_add(struct topic *topic, struct produced_batch *produced);
/* Start what may start. What does not fit in a short time is left to the event loop. */
void produce_queue_run(void);

/* These three are for a batch that is not done. */

/* Whether the kernel has it, and so may store it whatever happens next. */
bool produce_is_started(const struct produced_batch *produced);
/* What it is waiting for, or NULL if that is only the disk. */
const char *produce_wait_cause(const struct produced_batch *produced);
/* Take it out of the queue. Its memory is the caller's again. */
void produce_withdraw(struct produced_batch *produced);

#endif /* WEIR_SERVE_PRODUCE_QUEUE_H */
