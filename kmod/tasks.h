/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TASKS_H
#define WEIR_TASKS_H

#include <linux/mutex.h>
#include <linux/poll.h>
#include <linux/weir.h>
#include <linux/weir_format.h>

struct weir_cursor;
struct weir_share;
struct weir_task;

/*
 * A queue's unfinished records in one partition. What is below @frontier and not
 * among them is finished, and the share's offset is that of the oldest.
 */
struct weir_tasks {
	struct mutex lock; /* covers the rest; never held across I/O or a user fault */
	struct weir_task *all; /* by offset, with finished ones left in until room is needed */
	u32 oldest;
	u32 nr;
	u32 capacity;
	u32 live;
	u64 frontier; /* the first that was never taken; only valid while some are live */
	ktime_t next_due; /* none is due before this */
};

void weir_tasks_init(struct weir_share *share);
/* Forget them: all from the share's offset on is unfinished again. */
void weir_tasks_clear(struct weir_share *share);

int weir_tasks_take(struct weir_cursor *worker, struct weir_take *take);
int weir_tasks_settle(struct weir_cursor *worker, const struct weir_settle *settle);
/* Set a worker's run aside for a commit. -ESTALE unless it still has all of it. */
int weir_tasks_claim(struct weir_cursor *worker, u64 first, u32 count);
/* The commit failed: offer the run again. */
void weir_tasks_unclaim(struct weir_share *share, u64 first, u32 count);
/* It succeeded: finish the run, and take @stamp for the share's in the same step. */
void weir_tasks_finish(struct weir_share *share, u64 first, u32 count, u64 stamp);
/* For a replay: all before @done was finished, and all before @taken had been taken. */
int weir_tasks_catch_up(struct weir_share *share, u64 done, u64 taken);
/* Offer again, at once, what @worker still has. */
void weir_tasks_abandon(struct weir_cursor *worker);
/* Would a take give something? If not, the worker's wait queue will be woken. */
bool weir_tasks_poll(struct weir_cursor *worker);

/* These need the tasks' lock. */
u32 weir_tasks_leased(const struct weir_share *share);
void weir_tasks_save(const struct weir_share *share, struct weir_disk_task *disk);

/* Until this is called, the share's offset is the frontier. */
int weir_tasks_load(struct weir_share *share, const struct weir_disk_task *disk, u32 nr);

#endif /* WEIR_TASKS_H */
