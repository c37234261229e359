/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_FLUSH_H
#define WEIR_FLUSH_H

#include "base/work.h"
#include "topic/topic.h"

struct weir_chunk;

/* Nothing tells us when a disk has room again, or has recovered. */
#define WEIR_RETRY_DELAY (HZ / 4)

/* The work that syncs segments. */
struct weir_flusher {
	struct weir_work work;
	struct list_head unsynced; /* appended chunks whose owners wait for a flush */
	u64 flushed; /* a flush of all before this has ended, well or not */
	u64 bad_start; /* every flush that failed lies between these two */
	u64 bad_end;
	u64 flushes;
	unsigned long due; /* when the scheduled flush is due, which saves the index too */
	bool dirty; /* a flush is scheduled for @due */
	bool unclean; /* the last pass failed to finish some segment */
};

/* Something changed: flush it within the topic's flush interval. */
static inline void weir_flush_soon(struct weir_flusher *flusher, const struct weir_topic *topic)
{
	unsigned long delay;

	lockdep_assert_held(flusher->work.lock);
	if (flusher->dirty || !weir_topic_on_disk(topic))
		return;
	delay = flusher->unclean ? WEIR_RETRY_DELAY : weir_topic_flush_delay(topic);
	flusher->dirty = true;
	flusher->due = jiffies + delay;
	weir_work_kick_in(&flusher->work, delay);
}

/* If a flush is scheduled, run it now. */
void weir_flush_now(struct weir_partition *part);
/* Flush now, and then finish @chunk. */
void weir_flush_for(struct weir_partition *part, struct weir_chunk *chunk);
/* Could a replay of the journal append again any record from @first to before @end? */
bool weir_flush_may_repeat(struct weir_partition *part, u64 first, u64 end);
/*
 * Records before @offset may leave the disk only once the snapshot has their producer ids. 0 if it
 * has. If not, this asks for one, and gives -EINPROGRESS or the reason why the last try failed. The
 * appender runs when it is saved.
 */
int weir_flush_cover_ids(struct weir_partition *part, u64 offset);

/* The rest sleep, and take the partition's lock themselves. */

/* One pass of the flusher. */
void weir_flush_run(struct weir_partition *part);
/* The flusher has stopped for good: fail the chunks that wait for it. */
void weir_flush_abandon(struct weir_partition *part, int err);
/*
 * Wait until all that is appended now is on stable storage. -EIO if a flush
 * failed at or after @first; -ETIMEDOUT after @timeout jiffies asleep in @state.
 */
int weir_flush_wait(struct weir_partition *part, u64 first, long timeout, unsigned int state);
/* The same in two steps, for the records from @first to before @end, and with no time limit. */
void weir_flush_start(struct weir_partition *part, u64 end);
int weir_flush_await(struct weir_partition *part, u64 first, u64 end);
/* The same for all before @offset. A failure that the partition has on record is no error. */
int weir_flush_upto(struct weir_partition *part, u64 offset, unsigned int state);

#endif /* WEIR_FLUSH_H */
