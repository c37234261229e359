/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_QUEUE_H
#define WEIR_QUEUE_H

#include <linux/mutex.h>

#include "group/job_alarm.h"
#include "group/job_table.h"
#include "segment/index.h"

struct weir_group_partition;

/*
 * A queue's jobs in one partition. Those from @next_undelivered on have never been given out. Those
 * below it are in the table, or else finished or lost. The group's committed offset is that of the
 * oldest job in the table.
 */
struct weir_queue {
	struct mutex lock; /* covers the rest; never held across I/O or a user fault */
	struct weir_job_table table;
	u64 next_undelivered; /* see weir_queue_next_undelivered() */
	u64 sweep; /* where the search for a due job goes on, so that each gets its turn */
	u32 retries; /* released and delayed jobs that were given out since a new one was */
	u64 expired; /* the search for jobs whose records have retired resumes here */
	u64 unreported; /* lost jobs that no worker has been told of */
	u64 unreported_first;
	/* Where the last scan for delayed jobs ended: a segment's id, and the place in it. */
	u64 scanned_id;
	struct weir_mark scanned;
	struct weir_job_alarm alarm;
	u64 trimmed; /* the same two for trimmed jobs, which are reported apart */
	u64 trimmed_first;
};

/* Forget the jobs: all from the group's offset on is unfinished again. */
void weir_queue_clear(struct weir_group_partition *gpart);
/* The same, with the group partition moved to @offset in the same step. */
void weir_queue_reset(struct weir_group_partition *gpart, u64 offset);

/* In job_replay.c: all before @done was finished, and so was this run. */
int weir_queue_catch_up(struct weir_group_partition *gpart, u64 done, u64 first, u32 count);
/* The first offset that has never been in the table. For a group that is no queue, its offset. */
u64 weir_queue_next_undelivered(struct weir_group_partition *gpart);
/* How many of the offsets from @first to before @end are in the table, or a negative errno. */
s64 weir_queue_count(struct weir_group_partition *gpart, u64 first, u64 end);
/* Set a bit for each of the @count offsets from @first on that the group may still need. */
int weir_queue_mark(struct weir_group_partition *gpart, u64 first, u32 count,
		    unsigned long *needed);

/* These assert the queue's lock. Those that return an error drop it to read. */

/*
 * Bring @next_undelivered up to date, and return it. Call this before a change that may empty the
 * table, since the committed offset then comes from it.
 */
u64 weir_queue_refresh(struct weir_group_partition *gpart);
/* Count as lost the jobs whose records have retired. */
int weir_queue_expire(struct weir_group_partition *gpart);
/* Remove the jobs in a range, other than leased ones. Returns how many, or a negative errno. */
s64 weir_queue_remove(struct weir_group_partition *gpart, u64 first, u64 end);
/* These jobs will never be done, so a follower's offset must not confirm them. */
void weir_queue_give_up(struct weir_group_partition *gpart, u64 first, u64 end, u64 lost);
/* Pass at once over @removed, offsets that a rewritten segment leaves out. */
void weir_queue_pass_removed(struct weir_group_partition *gpart, const struct weir_gap *removed);
/*
 * Call after any change, before the lock is dropped: it commits the new offset. With @wake,
 * sleeping workers look again.
 */
void weir_queue_update(struct weir_group_partition *gpart, bool wake);

/* In delivery.c. */

/*
 * @removed may name offsets that a rewritten segment leaves out, so that they are passed at once.
 * -EINPROGRESS if it has found only delayed jobs so far.
 */
int weir_queue_take(struct weir_cursor *worker, struct weir_take *take,
		    const struct weir_gap *removed);
/* @reason is the kernel's copy. */
int weir_queue_settle(struct weir_cursor *worker, const struct weir_settle *settle,
		      const char *reason);
/* Hold a worker's run of jobs for a transaction. -ESTALE unless the worker still has all of it. */
int weir_queue_begin_commit(struct weir_cursor *worker, u64 first, u32 count);
/* The transaction failed: offer the run again. */
void weir_queue_abort_commit(struct weir_group_partition *gpart, u64 first, u32 count);
/* The transaction succeeded: finish the run, and record its @stamp in the same step. */
void weir_queue_finish(struct weir_group_partition *gpart, u64 first, u32 count, u64 stamp);
/* Offer again, at once, what @worker still has. */
void weir_queue_abandon(struct weir_cursor *worker);
/* Would a take give something? If not, the worker's wait queue will be woken. */
bool weir_queue_poll(struct weir_cursor *worker);

#endif /* WEIR_QUEUE_H */
