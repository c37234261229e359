/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_REPLICATION_H
#define WEIR_REPLICATION_H

#include <linux/uidgid.h>

#include "base/skips.h"

struct weir_chunk;
struct weir_partition;

/* One follower of one partition. Its group embeds this, beside its retention pin. */
struct weir_follower {
	struct list_head link;
	/* Returns the end of what it has stored, and has its next commit run the appender. */
	u64 (*poll)(struct weir_follower *follower);
	const char *name; /* these two are for events */
	kuid_t uid;
	u64 confirmed; /* what @poll last gave */
	u64 goal; /* a follower that is behind is in sync if it gets here in time; or 0 */
	unsigned long goal_set;
	bool in_sync;
};

/* Where the high watermark is shown to a consumer that may read only below it. */
struct weir_read_limit {
	struct list_head link;
	u64 *shown; /* in the consumer's page; NULL if there is no such limit */
	bool frozen; /* it may hold records that a follower skipped, and must fetch again first */
};

struct weir_replication {
	struct list_head followers;
	struct list_head limits;
	struct list_head unconfirmed; /* appended chunks whose owners wait for the followers */
	u64 high_watermark; /* enough followers have passed all before this */
	u32 in_sync;
	struct weir_skips skips; /* records that a follower passed without storing them */
};

void weir_replication_set_follower(struct weir_partition *part, struct weir_follower *follower,
				   bool follows);
/* Bring the in-sync set and the high watermark up to date. Returns whether enough are in sync. */
bool weir_replication_review(struct weir_partition *part);
/* A follower will commit past these records without having had them, which confirms nothing. */
void weir_replication_skip(struct weir_partition *part, u64 first, u64 end);
/* The same with no effect on readers. Takes over @range. False if all were confirmed already. */
bool weir_replication_add_skip(struct weir_partition *part, u64 first, u64 end,
			       struct weir_skipped *range);
/* @limit's consumer has let go of all that it had fetched, so its limit may move again. */
void weir_replication_fetched(struct weir_partition *part, struct weir_read_limit *limit);
/* Finish the appended @chunk once the followers have it, or never will. */
void weir_replication_for(struct weir_partition *part, struct weir_chunk *chunk);

/* The rest take the partition's lock themselves. */

/* The appender's: finish the chunks that are confirmed, or never will be. */
void weir_replication_answer(struct weir_partition *part);
/*
 * Wait until all from @first to before @end is confirmed; an @end of 0 is the partition's.
 * -ENOLINK if some of it will not be; -ETIMEDOUT after @timeout jiffies asleep in @state.
 */
int weir_replication_wait(struct weir_partition *part, u64 first, u64 end, long timeout,
			  unsigned int state);
/* Is this record confirmed by now? */
bool weir_replication_have(struct weir_partition *part, u64 offset);
/* Are enough followers in sync? */
bool weir_replication_suffice(struct weir_partition *part);

#endif /* WEIR_REPLICATION_H */
