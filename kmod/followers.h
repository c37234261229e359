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
void weir_followers_note_retiring(struct weir_partition *part, const struct weir_segment *segment);

#endif /* WEIR_FOLLOWERS_H */
