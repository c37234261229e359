/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_JOB_TABLE_H
#define WEIR_JOB_TABLE_H

#include <linux/atomic.h>
#include <linux/ktime.h>
#include <linux/rbtree.h>
#include <linux/weir.h>
#include <linux/weir_format.h>

struct weir_cursor;
struct weir_user;

enum weir_job_state {
	JOB_WAITING,
	JOB_DELAYED, /* by its producer; it has never been given out */
	JOB_NEW, /* nor has this, which a scan for delayed jobs has passed */
	JOB_RUNNING,
	JOB_COMMITTING, /* by a transaction that is being committed */
	JOB_FAILED,
	JOB_FINISHED, /* its slot is dropped at the next resize */
};

/* A job that a queue has given out or scanned, and has not finished. */
struct weir_job {
	u64 offset;
	ktime_t due; /* when its lease or its delay ends, or KTIME_MAX; see weir_job_due() */
	struct weir_cursor *worker; /* while it is running */
	union {
		u64 ticket; /* while it is running: see struct weir_take */
		char *reason; /* while it is failed; may be NULL */
	};
	u32 deliveries;
	u16 reason_length;
	u8 state; /* enum weir_job_state */
	u8 alone : 1; /* see WEIR_TAKE_ALONE */
	u8 abandoned : 1; /* see WEIR_TAKE_ABANDONED */
	u8 released : 1; /* see WEIR_DISK_JOB_RELEASED */
	u8 by_wall : 1; /* @due is by CLOCK_REALTIME */
};

/* How far a block has got on its way to the job file. Any change sends it back to the start. */
enum weir_block_progress {
	WEIR_BLOCK_CHANGED,
	WEIR_BLOCK_ENCODED,
	WEIR_BLOCK_WRITTEN,
	WEIR_BLOCK_STORED,
};

/* Up to WEIR_BLOCK_TASKS neighbours. Once they are stored, only this summary need be in memory. */
struct weir_job_block {
	struct rb_node node;
	u64 first; /* the offset of its oldest job */
	u64 last; /* and of its newest */
	ktime_t due; /* none is due before this */
	ktime_t subtree_due; /* the same, for this block and those under it in the tree */
	ktime_t wall_due; /* the same by CLOCK_REALTIME, for its jobs that go by that clock */
	struct weir_job *jobs; /* by offset; NULL while they are only in the file */
	u16 oldest; /* the first slot that is not finished */
	u16 nr;
	u16 capacity;
	u16 live;
	u16 count[JOB_FINISHED]; /* by state */
	u32 reason_bytes;
	bool unreadable; /* the last try to load it failed */
	enum weir_block_progress progress;
	/* What the file holds, unless it has changed. The times there count from @stored_due. */
	struct weir_disk_block stored;
	ktime_t stored_due;
};

/* What the tables of one group in one topic cost. */
struct weir_job_account {
	struct weir_user *user;
	atomic_t blocks;
	atomic_long_t unsaved; /* bytes of memory that the next save can probably free */
};

/*
 * A queue's jobs in one partition: a tree of blocks by offset, searchable by due time too. Times
 * are by CLOCK_BOOTTIME, unless they say otherwise.
 */
struct weir_job_table {
	struct rb_root blocks;
	struct weir_job_account *account;
	u64 live;
	u64 count[JOB_FINISHED]; /* by state */
	u64 unreadable[JOB_FINISHED]; /* of those, the ones in blocks that cannot be loaded */
	u64 first_new; /* no readable job below this is new */
	bool replaying; /* the journal's replay is adding to it */
	/* As in base/clock.h, at the last weir_table_now(). */
	ktime_t suspended;
	ktime_t wall_offset;
};

#define weir_for_each_job(job, block) \
	for (job = (block)->jobs + (block)->oldest; job < (block)->jobs + (block)->nr; job++)

/* A block with leased jobs stays in memory, so that no verdict ever waits for the disk. */
static inline bool weir_block_is_leased(const struct weir_job_block *block)
{
	return block->count[JOB_RUNNING] || block->count[JOB_COMMITTING];
}

static inline u64 weir_table_readable(const struct weir_job_table *table, enum weir_job_state state)
{
	return table->count[state] - table->unreadable[state];
}

/* Jobs count as failed for as long as their block cannot be loaded. */
static inline u64 weir_table_failed(const struct weir_job_table *table)
{
	return table->count[JOB_FAILED] + table->unreadable[JOB_WAITING] +
	       table->unreadable[JOB_DELAYED] + table->unreadable[JOB_NEW];
}

static inline ktime_t weir_job_due(const struct weir_job_table *table, const struct weir_job *job)
{
	return job->by_wall ? job->due - table->wall_offset : job->due;
}

/* All of these assert the queue's lock. None does I/O. */

/* Read the clock, and allow for any suspend or step of the wall clock since the last call. */
ktime_t weir_table_now(struct weir_job_table *table);
/* The first block that may have a job at or after @offset, or NULL. */
struct weir_job_block *weir_table_find(const struct weir_job_table *table, u64 offset);
/* The same, of those that may have one that is due by @now. */
struct weir_job_block *weir_table_find_due(const struct weir_job_table *table, u64 offset,
					   ktime_t now);
struct weir_job_block *weir_block_next(const struct weir_job_block *block);
/* No job is due before this. */
ktime_t weir_table_due(const struct weir_job_table *table);
/* The slot of the first job at or after @offset in a block that is in memory, or its end. */
struct weir_job *weir_block_seek(const struct weir_job_block *block, u64 offset);

/*
 * Add waiting jobs for up to *@count offsets from @first on, above all others. Sets
 * *@count to how many, and returns the block whose last slots they are.
 */
struct weir_job_block *weir_table_append(struct weir_job_table *table, u64 first, u32 *count);
/* Add a block that is only in the file so far, above all others. */
struct weir_job_block *weir_table_add_stored(struct weir_job_table *table,
					     const struct weir_disk_block *disk, ktime_t due);
/* Give it @jobs slots in memory, all zeros. */
int weir_block_allocate(struct weir_job_table *table, struct weir_job_block *block, u32 jobs);
/* For a job that has just failed. Past its user's limits, it is kept with no reason. */
void weir_job_set_reason(struct weir_job_table *table, struct weir_job_block *block,
			 struct weir_job *job, const char *text, u32 length);
/* The same during a block's load, when the reason's storage has been charged already. */
int weir_job_load_reason(struct weir_job_table *table, struct weir_job *job, const char *text,
			 u32 length);
/* Call weir_block_tidy() once the block's changes are made. */
void weir_job_set(struct weir_job_table *table, struct weir_job_block *block, struct weir_job *job,
		  enum weir_job_state state, ktime_t due);
/* The same for JOB_DELAYED. With @by_wall, @due is by CLOCK_REALTIME. */
void weir_job_delay(struct weir_job_table *table, struct weir_job_block *block,
		    struct weir_job *job, ktime_t due, bool by_wall);
/* Bring its summary up to date. It is freed if it is empty, and unloaded if it is stored. */
void weir_block_tidy(struct weir_job_table *table, struct weir_job_block *block);
/*
 * Set a block's due time. It must be no later than any of its jobs', unless those cannot be read.
 */
void weir_block_set_due(struct weir_job_block *block, ktime_t due);
/* The same from what the file says, for a block whose jobs have not changed since. */
void weir_block_restore_due(struct weir_job_table *table, struct weir_job_block *block);
void weir_block_set_unreadable(struct weir_job_table *table, struct weir_job_block *block,
			       bool unreadable);
void weir_block_unload(struct weir_job_table *table, struct weir_job_block *block);
/* Move @next's jobs into the block before it. Both are in memory, and they fit. */
int weir_block_merge(struct weir_job_table *table, struct weir_job_block *block,
		     struct weir_job_block *next);
void weir_block_remove(struct weir_job_table *table, struct weir_job_block *block);
void weir_table_clear(struct weir_job_table *table);

/*
 * A running job's lease ends with no verdict. Adjust its attempts and flags, as struct weir_take
 * says.
 */
void weir_job_interrupt(struct weir_job *job);

#endif /* WEIR_JOB_TABLE_H */
