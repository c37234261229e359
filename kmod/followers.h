/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_FOLLOWERS_H
#define WEIR_FOLLOWERS_H

#include "partition.h"

struct weir_cursor;

/* The keeper's: finish the chunks that are confirmed, or never will be. */
void weir_followers_answer(struct weir_partition *part);
/*
 * Wait until all that is appended now is confirmed. -ENOLINK if some of it from @first
 * on will not be; -ETIMEDOUT after @timeout jiffies asleep in @state.
 */
int weir_followers_wait(struct weir_partition *part, u64 first, long timeout, unsigned int state);
/* Are enough of them in sync? */
bool weir_followers_suffice(struct weir_partition *part);
/* Keep @cursor, which has its position by now, below the high watermark. */
void weir_followers_limit(struct weir_cursor *cursor);

/* These need the partition's lock. */

/* Bring the in-sync set and the high watermark up to date. Returns whether enough are in sync. */
bool weir_followers_review(struct weir_partition *part);
/* A follower will commit past these records without having had them, which confirms nothing. */
void weir_followers_skip(struct weir_partition *part, u64 first, u64 end);
/* @cursor has let go of all that it had, so its limit may move again. */
void weir_followers_fetched(struct weir_cursor *cursor);

#endif /* WEIR_FOLLOWERS_H */
