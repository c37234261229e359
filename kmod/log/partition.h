/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PARTITION_H
#define WEIR_PARTITION_H

#include "idempotence/snapshot.h"
#include "log/append.h"
#include "log/carryover.h"
#include "log/cleaner.h"
#include "log/flush.h"
#include "log/pending.h"
#include "log/replication.h"
#include "log/retention.h"
#include "log/space.h"
#include "log/stable.h"
#include "log/tail.h"

/* Somebody to wake, once, at a partition's next change. */
struct weir_sleeper {
	struct list_head link;
	wait_queue_head_t *wait;
	u64 *armed; /* if not NULL, the wake-up sets this to 0; a client may have it mapped */
};

/* Losses, which whoever meets them adds to. Overruns and damage count once for each reader. */
struct weir_counters {
	u64 dropped;
	u64 overrun;
	u64 damaged;
};

/*
 * A partition: one log. Each part is defined in the header of the file that writes it. Others
 * only read it, except that a load (store/) fills it in before any client can see it.
 *
 * Three works serve a partition, and only they write to the file system. The appender appends
 * pending writes, and prepares and retires segments. The flusher syncs them. The cleaner
 * compresses and rewrites them. Everybody else takes @lock, briefly, and asks one of those.
 */
struct weir_partition {
	struct weir_topic *topic;
	u32 index;
	spinlock_t lock; /* covers all that follows */
	int dead; /* the error that clients now get */
	bool unread; /* its segments could not be loaded */
	bool draining; /* its anonymous topic's writers have gone */
	bool abandoned; /* it stopped with accepted records that were never appended */
	bool scrub_wanted; /* see scrub.c */

	struct weir_ring ring;
	struct weir_tail tail;
	struct weir_stable stable;
	struct weir_pending pending;
	struct weir_carryover carryover;
	struct weir_appender appender;
	struct weir_flusher flusher;
	struct weir_space space;
	struct weir_retention retention;
	struct weir_replication replication;
	struct weir_cleaner cleaner;
	struct weir_compaction compaction;
	struct weir_counters counters;
	struct weir_snapshot snapshot;
	struct weir_producer_ids producer_ids; /* under a lock of its own */

	struct list_head cursors; /* read/cursor.c's; the log never looks at them */
	u32 readers; /* likewise: how many of those read */
	struct list_head sleepers;
	struct work_struct wake_work; /* wakes @sleepers when they are many */
	wait_queue_head_t wait; /* woken after each pass of the appender or the flusher */

	u64 input_floor; /* see struct weir_disk_recovery; under the topic's @save_lock */
	u64 scanned_for; /* the journal file whose replay last scanned the ring */
};

/* @clean is one pass of the cleaner. It needs the groups, so a higher layer supplies it. */
struct weir_partition *weir_partition_create(struct weir_topic *topic, u32 index,
					     void (*clean)(struct weir_partition *part));
/* While a partition loads, no work may retire or save what is only half known. */
void weir_partition_pause(struct weir_partition *part, bool pause);
/* Append what is pending and sync it, or with @discard do neither; then let go of the ring. */
void weir_partition_stop(struct weir_partition *part, int reason, bool discard);
void weir_partition_free(struct weir_partition *part);

/* In wait.c. */

/* What became of the records from @first to before @end; 1 while that is not yet known. */
typedef int weir_range_check(struct weir_partition *part, u64 first, u64 end);
int weir_partition_await(struct weir_partition *part, weir_range_check *check, u64 first, u64 end,
			 long timeout, unsigned int state);
/* Clear the sleepers' armed marks, as a wake-up does too. Returns how many sleepers there are. */
u32 weir_partition_unmark(struct weir_partition *part);
void weir_partition_wake(struct weir_partition *part);
void weir_partition_wake_work(struct work_struct *work);

static inline void weir_partition_arm(struct weir_partition *part, struct weir_sleeper *sleeper)
{
	lockdep_assert_held(&part->lock);
	if (list_empty(&sleeper->link))
		list_add_tail(&sleeper->link, &part->sleepers);
}

/* The offset of the oldest record that may be given out. */
static inline u64 weir_partition_start(const struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	return part->ring.nr ? max(part->ring.segments[0]->base, part->ring.trim.end) :
			       part->tail.end;
}

/* The offset from which nothing may be given out, rewritten or compressed yet: see stable.h. */
static inline u64 weir_partition_stable(const struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	if (unlikely(!list_empty(&part->stable.appends)))
		return list_first_entry(&part->stable.appends, struct weir_open_append, link)
			->offset;
	return part->tail.end;
}

/* Must a reader at @offset wait for an open transaction? */
static inline bool weir_partition_is_held(const struct weir_partition *part, u64 offset)
{
	return !list_empty(&part->stable.appends) && offset >= weir_partition_stable(part);
}

/* Epochs change only during a load, so this needs no lock. */
static inline u32 weir_partition_epoch(const struct weir_partition *part)
{
	return part->ring.epochs[part->ring.nr_epochs - 1].epoch;
}

#endif /* WEIR_PARTITION_H */
