/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_FOLLOWERS_H
#define WEIR_FOLLOWERS_H

#include "partition.h"

struct weir_chunk;
struct weir_cursor;

/* The keeper's: finish the chunks that are confirmed, or never will be. */
void weir_followers_answer(struct weir_partition *part);
/*
 * Wait until all from @first to before @end is confirmed; an @end of 0 is the partition's.
 * -ENOLINK if some of it will not be; -ETIMEDOUT after @timeout jiffies asleep in @state.
 */
int weir_followers_wait(struct weir_partition *part, u64 first, u64 end, long timeout,
			unsigned int state);
/* Is this record confirmed by now? */
bool weir_followers_have(struct weir_partition *part, u64 offset);
/* WEIR_IOC_SKIP. */
int weir_followers_skip_asked(struct weir_cursor *cursor, u64 first, u64 count);
/* Are enough of them in sync? */
bool weir_followers_suffice(struct weir_partition *part);
/* Keep @cursor, which has its position by now, below the high watermark. */
void weir_followers_limit(struct weir_cursor *cursor);

/* These need the partition's lock. */

/* Bring the in-sync set and the high watermark up to date. Returns whether enough are in sync. */
bool weir_followers_review(struct weir_partition *part);
/* A follower will commit past these records without having had them, which confirms nothing. */
void weir_followers_skip(struct weir_partition *part, u64 first, u64 end);
/* Give their offsets to the write()s that wait for records in @chunk. */
void weir_followers_appended(struct weir_partition *part, const struct weir_chunk *chunk);
/* @cursor has let go of all that it had, so its limit may move again. */
void weir_followers_fetched(struct weir_cursor *cursor);

#endif /* WEIR_FOLLOWERS_H */
