/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TASKS_H
#define WEIR_TASKS_H

#include <linux/mutex.h>

#include "task_table.h"

struct weir_share;

/*
 * A queue's jobs in one partition. Those from the frontier on have never been given out.
 * Those below it are in the table, or else finished or lost. The share's offset is that of
 * the oldest in the table.
 */
struct weir_tasks {
	struct mutex lock; /* covers the rest; never held across I/O or a user fault */
	struct weir_task_table table;
	u64 frontier; /* see weir_tasks_frontier() */
	u64 sweep; /* where the search for a due job goes on, so that each gets its turn */
	u32 retries; /* released jobs that were given out since a new one was */
	u64 expired; /* no job below this is waiting or failed */
	u64 untold; /* lost jobs that no worker has been told of */
	u64 untold_first;
};

void weir_tasks_init(struct weir_share *share);
/* Forget them: all from the share's offset on is unfinished again. */
void weir_tasks_clear(struct weir_share *share);
/* The same, with the share moved to @offset in the same step. */
void weir_tasks_reset(struct weir_share *share, u64 offset);

/* @removed may name offsets that a rewritten segment leaves out, so that they are passed at once. */
int weir_tasks_take(struct weir_cursor *worker, struct weir_take *take,
		    const struct weir_gap *removed);
/* @reason is the kernel's copy. */
int weir_tasks_settle(struct weir_cursor *worker, const struct weir_settle *settle,
		      const char *reason);
/* Set a worker's run aside for a commit. -ESTALE unless it still has all of it. */
int weir_tasks_claim(struct weir_cursor *worker, u64 first, u32 count);
/* The commit failed: offer the run again. */
void weir_tasks_unclaim(struct weir_share *share, u64 first, u32 count);
/* It succeeded: finish the run, and take @stamp for the share's in the same step. */
void weir_tasks_finish(struct weir_share *share, u64 first, u32 count, u64 stamp);
/* For a replay: all before @done was finished, and so was this run. */
int weir_tasks_catch_up(struct weir_share *share, u64 done, u64 first, u32 count);
/* Offer again, at once, what @worker still has. */
void weir_tasks_abandon(struct weir_cursor *worker);
/* Would a take give something? If not, the worker's wait queue will be woken. */
bool weir_tasks_poll(struct weir_cursor *worker);

/* The first offset that was never given out. For a group that is no queue, its offset. */
u64 weir_tasks_frontier(struct weir_share *share);
/* How many of the offsets from @first to before @end are in the table, or a negative errno. */
s64 weir_tasks_count(struct weir_share *share, u64 first, u64 end);
/* Set a bit for each of the @count offsets from @first on that the group may still need. */
int weir_tasks_mark(struct weir_share *share, u64 first, u32 count, unsigned long *needed);

/* The rest need the tasks' lock. Those that return an error drop it to read. */

/* Count as lost the jobs whose records have retired. */
int weir_tasks_expire(struct weir_share *share);
/* Remove the tasks in a range, other than leased ones. Returns how many, or a negative errno. */
s64 weir_tasks_remove(struct weir_share *share, u64 first, u64 end);
/* These jobs will never be done, so a follower's offset must not confirm them. */
void weir_tasks_give_up(struct weir_share *share, u64 first, u64 end, u64 lost);
/* After any change, before the lock is dropped. With @wake, sleeping workers look again. */
void weir_tasks_update(struct weir_share *share, bool wake);

#endif /* WEIR_TASKS_H */
