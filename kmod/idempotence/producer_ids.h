/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PRODUCER_IDS_H
#define WEIR_PRODUCER_IDS_H

#include <linux/mutex.h>
#include <linux/rbtree.h>
#include <linux/weir.h>

struct weir_chunk;
struct weir_user;

/* An append that is in the log, or was. */
struct weir_appended {
	u64 offset;
	u64 time;
	u32 sequence;
	u32 count;
};

/* What one partition remembers of one producer id. It lasts while it has a pin or an append. */
struct weir_producer_id {
	struct rb_node node;
	struct list_head link;
	struct weir_user *user;
	u64 id;
	u32 pins; /* its appends that are under way */
	u32 stored; /* how many sequence numbers before the next are its records', up to a limit */
	s32 last_append; /* in seconds of CLOCK_BOOTTIME */
	u16 epoch;
	u16 nr;
	struct weir_appended recent[WEIR_APPENDS_KEPT]; /* @nr of them, oldest first */
};

/* A partition's producer ids. */
struct weir_producer_ids {
	struct mutex lock; /* covers the rest and each id; never held across I/O or an allocation */
	struct rb_root tree; /* by user and id */
	struct list_head by_age; /* those that have appended, the longest idle first */
	u32 nr;
	u64 end; /* every append below this offset is noted here */
	u64 duplicates; /* appends that were answered again */
};

/* What a chunk says of itself if it has a producer id. */
struct weir_sequenced {
	struct weir_producer_id *producer; /* pinned */
	u32 sequence;
	u16 epoch;
	bool any_start; /* WEIR_APPEND_ANY_START */
	bool duplicate; /* it was found to repeat an earlier append */
};

void weir_producer_ids_init(struct weir_producer_ids *ids);
/* Forget every id. */
void weir_producer_ids_clear(struct weir_producer_ids *ids);
/* Forget those that have been idle too long. Returns the jiffies until the next call, or 0. */
unsigned long weir_producer_ids_expire(struct weir_producer_ids *ids);

/*
 * Find or add @uid's @id, and keep it until it is unpinned. -EUSERS if the user or the partition
 * has too many. While @loading, the longest idle makes way instead.
 */
struct weir_producer_id *weir_producer_id_pin(struct weir_producer_ids *ids, u32 uid, u64 id,
					      bool loading);
void weir_producer_id_unpin(struct weir_producer_ids *ids, struct weir_producer_id *producer);

/*
 * May @chunk be appended next? 0 if so, or else the error that struct weir_append_args gives. 1 if
 * it is a duplicate, which then has the first one's offset and time.
 */
int weir_producer_id_check(struct weir_producer_ids *ids, struct weir_chunk *chunk);
/* Note an append of @producer's, made @idle seconds ago. They must come in the log's order. */
void weir_producer_id_note(struct weir_producer_ids *ids, struct weir_producer_id *producer,
			   u16 epoch, const struct weir_appended *append, u32 idle);
/* How many whole seconds have surely passed since its last append. */
u32 weir_producer_id_idle(const struct weir_producer_id *producer);

#endif /* WEIR_PRODUCER_IDS_H */
