/* SPDX-License-Identifier: MIT */
/*
 * The partitions that clients are reading, and the cursors in them. It is all a cache, which clients
 * share and which empties soon after they stop:
 *
 *	topic		one consumer, whose descriptor is in the event loop
 *	  partition	a cursor that watches its end, and the fetches that wait there
 *	    reader	a cursor for each place where records were read lately
 */
#ifndef WEIR_SERVE_LOG_READERS_H
#define WEIR_SERVE_LOG_READERS_H

#include "../base/loop.h"
#include "../topic/topic.h"

/* Few enough that an idle topic's consumer is small, and that little is read past a size limit. */
#define RECORDS_IN_READ 64

/* Neither gets an open or aborted record. They differ in which offset is the latest. */
enum isolation_level {
	READ_UNCOMMITTED,
	READ_COMMITTED
};

static inline bool isolation_is_known(int8_t level)
{
	return level == READ_UNCOMMITTED || level == READ_COMMITTED;
}

/* A wait for a partition's bounds to change, or its topic to go. */
struct waiter {
	struct event *event; /* is made active, with EV_READ */
	struct partition *partition; /* NULL unless it is waiting */
	LIST_ENTRY(waiter) link;
};

/* A pointer to one is valid until control returns to the event loop. */
struct partition {
	struct topic *topic;
	uint32_t index;
	struct weir_consumer *consumer; /* has the records that a read borrows */
	struct weir_bounds bounds;
	void *mark; /* for its finder's own use; leave it NULL */

	/* The rest is for readers.c. */
	struct weir_cursor *watch;
	int64_t measured_at, used_at;
	LIST_HEAD(, waiter) waiters;
	TAILQ_HEAD(, reader) readers; /* least recently used first */
	unsigned int reader_count;
	TAILQ_ENTRY(partition) link; /* while it has no waiter */
};

/* A cursor, and the offsets that it last read. */
struct reader {
	struct weir_cursor *cursor;
	uint64_t first, next;

	/* The rest is for readers.c. */
	struct partition *partition;
	int64_t used_at;
	TAILQ_ENTRY(reader) in_partition, in_worker;
};

/* Open a consumer for cursors in the topic with this @name and @id. Any thread may call it. */
int consumer_open(struct weir_consumer **consumer, const char *name, uint64_t id, bool replicated);
/* Kafka's error for one from libweir, which is logged if the client's error hides the cause. */
int read_error(const struct topic *topic, uint32_t index, int error);

/* Find a partition that @topic has, with its bounds up to date. These return Kafka's errors. */
int partition_find(struct topic *topic, uint32_t index, struct partition **found);
/* Its bounds may miss that records have retired lately. This makes them exact. */
int partition_measure(struct partition *partition);
/* Find the best reader to start at @offset. It is valid until the next call. */
int partition_reader(struct partition *partition, uint64_t offset, struct reader **found);

void waiter_start(struct waiter *waiter, struct partition *partition);
/* One that is not waiting is fine. */
void waiter_stop(struct waiter *waiter);

#endif /* WEIR_SERVE_LOG_READERS_H */
