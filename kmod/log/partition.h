/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PARTITION_H
#define WEIR_PARTITION_H

#include <linux/idr.h>
#include <linux/wait.h>

#include "job.h"
#include "segment.h"
#include "skips.h"

struct weir_topic;

/* Nothing tells us when a disk has room again, or has recovered. */
#define WEIR_RETRY_DELAY (HZ / 4)

/* Somebody to wake, once, at a partition's next change. */
struct weir_sleeper {
	struct list_head link;
	wait_queue_head_t *wait;
};

struct weir_epoch {
	u64 start;
	u32 epoch;
};

/* When the packer next looks for finished jobs to free: see reclaim.c. */
struct weir_reclaim {
	bool due; /* a group has moved on since it last looked */
	bool urgent; /* the ring is full */
	bool exhausted; /* it last looked with the ring full, when it tries harder */
	unsigned long paused_at;
	unsigned long pause;
};

/*
 * Three jobs serve a partition, and only they enter the file system to write.
 * The keeper appends what is queued, prepares segments and retires them; the
 * flusher syncs them; the packer compresses and rewrites them. Everybody else takes @lock,
 * briefly, and asks.
 */
struct weir_partition {
	struct weir_topic *topic;
	u32 index;
	spinlock_t lock; /* covers all that follows */
	int dead; /* the error that clients now get */
	bool unread; /* its segments could not be loaded */

	/* Oldest first. All but the last are sealed. */
	struct weir_segment **ring;
	u32 nr;
	u32 capacity;
	struct weir_segment *spare;
	u64 next_sequence;
	u64 bytes;
	u64 end;
	u64 floor; /* see struct weir_disk_partition */
	u64 floor_stamp; /* likewise */
	u64 claim_floor; /* see struct weir_disk_recovery; under the topic's @save_lock */
	struct list_head kept; /* retired, but in the store until a floor is saved; the keeper's */
	bool littered; /* a segment's files may have been left behind; the keeper's */
	u64 surveyed; /* the journal file whose replay last looked through the ring */
	struct weir_epoch epochs[WEIR_EPOCHS_MAX];
	u32 nr_epochs;

	struct list_head cursors;
	struct list_head holds; /* the shares of the groups that hold the ring */
	u64 unclaimed; /* see struct weir_disk_unclaimed; or WEIR_NO_OFFSET */
	u64 last_read; /* where an anonymous topic's last reader left off */
	bool draining; /* its writers have gone */
	struct list_head sleepers;
	wait_queue_head_t wait; /* for a job's progress */

	struct weir_job keeper;
	struct list_head queue;
	size_t queued; /* bytes to append */
	size_t queue_memory; /* of the chunks from write() */
	size_t promised; /* bytes that committing transactions will add */
	u32 owed; /* their chunks in the queue, for which the ring may exceed its budget */
	u64 accepted; /* writes to the queue so far */
	u64 handled; /* and how many of them have left it */
	unsigned long last_append;
	u32 last_length; /* of the last batch, as a guess at the next */
	u32 writes; /* since the keeper last found any */
	bool streaming; /* writes come in a crowd, so a waiting reader does not hurry them */
	u32 wanted; /* somebody waits for this much room */
	u64 asked;
	u64 answered; /* the keeper's last pass saw requests up to this one */
	int error; /* what that pass met; -EAGAIN if the ring is held */
	bool held; /* so a reader's progress matters */
	bool write_failing; /* so room is no promise of progress */
	bool scrub_wanted; /* for some segment in the ring */
	bool abandoned; /* it stopped with accepted write()s still queued */

	struct weir_job flusher;
	struct list_head unsynced; /* appended chunks that wait for a flush */
	u64 flushed;
	u64 bad_start; /* failed flushes lie in between */
	u64 bad_end;
	unsigned long checkpoint_due;
	bool dirty;
	bool unclean; /* the flusher's last pass left something unsettled */

	u32 followers; /* among @holds */
	u32 in_sync;
	u64 high_watermark;
	struct weir_skips skips; /* records that a follower passed without storing them */
	struct list_head queued_writes; /* each struct weir_written that has no offset yet */
	struct list_head unconfirmed; /* appended chunks that wait for the followers */

	struct weir_job packer;
	struct weir_segment *packing; /* may not retire meanwhile */
	struct weir_reclaim reclaim;
	u64 rewrites; /* rises with each; those of earlier loads count as the first */
	bool cannot_rewrite; /* a failed one may have left a whole segment behind */

	struct ida holders;
	u64 claim; /* a held tail word that somebody waits for */
	unsigned long claim_since;
	struct pid *fenced;

	u64 dropped;
	u64 overrun;
	u64 damaged; /* like @overrun, counted for each reader that is told */
	u64 flushes;
	u64 fences;
};

struct weir_partition *weir_partition_create(struct weir_topic *topic, u32 index);
/* While it loads, no job may retire or save what is only half known. */
void weir_partition_pause(struct weir_partition *part, bool pause);
/* Append what is queued and sync it, or with @discard do neither; then let go of the ring. */
void weir_partition_stop(struct weir_partition *part, int reason, bool discard);
void weir_partition_free(struct weir_partition *part);

/* All of the following need @part->lock. */

static inline u64 weir_partition_start(const struct weir_partition *part)
{
	return part->nr ? part->ring[0]->base : part->end;
}

static inline u32 weir_partition_epoch(const struct weir_partition *part)
{
	return part->epochs[part->nr_epochs - 1].epoch;
}

#endif /* WEIR_PARTITION_H */
