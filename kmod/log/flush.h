/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_FLUSH_H
#define WEIR_FLUSH_H

#include "partition.h"

struct weir_chunk;

/* One pass of the flusher. */
void weir_flush_run(struct weir_partition *part);
/* There will be no more passes: fail whoever waits for one. */
void weir_flush_abandon(struct weir_partition *part, int err);
/*
 * Wait until all that is appended now is on stable storage. -EIO if a flush
 * failed at or after @first; -ETIMEDOUT after @timeout jiffies asleep in @state.
 */
int weir_flush_wait(struct weir_partition *part, u64 first, long timeout, unsigned int state);
/* The same for all before @offset. A failure that the partition has on record is no error. */
int weir_flush_upto(struct weir_partition *part, u64 offset, unsigned int state);

/* These need the partition's lock. */

/* Something changed: flush it within the topic's window. */
void weir_flush_soon(struct weir_partition *part);
/* Flush now, and then finish @chunk. */
void weir_flush_for(struct weir_partition *part, struct weir_chunk *chunk);
/* Could a replay of the journal append again any record from @first to before @end? */
bool weir_flush_may_repeat(struct weir_partition *part, u64 first, u64 end);

#endif /* WEIR_FLUSH_H */
