/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_STABLE_H
#define WEIR_STABLE_H

#include <linux/rbtree.h>
#include <linux/weir.h>
#include <linux/weir_format.h>

struct weir_partition;
struct weir_segment;
struct weir_user;

/*
 * A partition's stable offset: where the first append of an open transaction lies.
 *
 *	| plain | committed | aborted | plain | open | plain | committed | open |
 *					      ^                                 ^
 *				    weir_partition_stable()                  tail.end
 *
 * Such an append is written with a wrong CRC in each batch (WEIR_BATCH_OPEN). A reader that maps
 * the segment therefore stops there, and asks the kernel, which gives out nothing from the stable
 * offset on. A commit has the appender write the right CRCs. An abort writes nothing: a batch below
 * the stable offset that is still uncommitted is aborted. So a load aborts all that was open.
 */
struct weir_stable {
	struct list_head appends; /* open, or committed and not yet written; by offset */
	struct list_head committed; /* the latter, in the order of their commits */
	u64 aborted_end; /* no aborted record lies at or above this */
	bool loading; /* the journal may yet commit batches, so none may be moved */

	/* Counts of committed appends. */
	u64 queued;
	u64 written;
	u64 synced; /* a sync of their CRCs has ended, well or not */
	u64 failed; /* what @written was at the end of the last sync that failed */
	u64 unsynced_from; /* the lowest offset among those that are written and not synced */
	bool sync_wanted;
};

/* Whose an open transaction is, for the readers that it holds up. */
struct weir_open_owner {
	struct weir_user *user;
	u64 producer_id;
	unsigned long began;
	unsigned long deadline;
	char label[WEIR_OPEN_LABEL_SIZE];
};

static inline unsigned long weir_open_time_left(const struct weir_open_owner *owner)
{
	return max_t(long, READ_ONCE(owner->deadline) - jiffies, 0);
}

/* An open transaction's part in one partition. */
struct weir_open_part {
	struct rb_node node; /* the transaction's */
	struct weir_partition *part;
	const struct weir_open_owner *owner;

	/* Under the partition's lock. */
	struct list_head appends;
	u64 first;
	u64 end; /* 0 until it has appended */
	u64 ticket; /* &weir_stable.queued once it was committed */
	bool aborted;
};

/* One append of an open transaction: all that a commit has to write. */
struct weir_open_append {
	struct list_head link; /* in &weir_stable.appends */
	/* In &weir_open_part.appends, and then in &weir_stable.committed. */
	struct list_head sibling;
	struct weir_open_part *open_part; /* NULL once it is committed */
	struct weir_user *user;
	u64 offset;
	u64 segment_id;
	u32 nr;
	u32 capacity;
	struct weir_disk_crc crcs[];
};

/* With room for that many batches, and charged to the transaction's user. */
struct weir_open_append *weir_open_append_alloc(struct weir_open_part *open_part, u32 batches);
/* Takes NULL. */
void weir_open_append_free(struct weir_open_append *append);

/* Hold readers at *@append, which is being published up to @end. Takes it, unless it is aborted. */
void weir_stable_hold(struct weir_open_append **append, u64 end);
/* Whose transaction holds the readers, or NULL. */
const struct weir_open_owner *weir_stable_holder(struct weir_partition *part);

/* The rest take the partition's lock themselves. */

void weir_stable_abort(struct weir_open_part *open_part);
void weir_stable_commit(struct weir_open_part *open_part);

/* The segment with @offset and @id, with a reference. NULL if it has gone, or been replaced. */
struct weir_segment *weir_stable_segment(struct weir_partition *part, u64 offset, u64 id);
int weir_stable_write_crcs(struct weir_segment *segment, const struct weir_disk_crc *crcs, u32 nr);
/* For the appender: write the CRCs of what is committed, and let the readers on. */
void weir_stable_write(struct weir_partition *part);
/* The appender has stopped for good. */
void weir_stable_abandon(struct weir_partition *part);

/* For weir_partition_await(), with a commit's ticket as the end. -EIO if its sync failed. */
int weir_stable_is_written(struct weir_partition *part, u64 unused, u64 ticket);
int weir_stable_is_synced(struct weir_partition *part, u64 unused, u64 ticket);

#endif /* WEIR_STABLE_H */
