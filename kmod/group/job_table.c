// SPDX-License-Identifier: GPL-2.0
/*
 * The table of a queue's unfinished jobs, as it is in memory.
 *
 * It counts against its user's limits, but not a cgroup's: a throttled allocation under
 * the table's lock would hold up other users' transactions.
 */

#include <linux/rbtree_augmented.h>
#include <linux/sizes.h>

#include "base/clock.h"
#include "base/user.h"
#include "group/queue.h"
#include "read/cursor.h"

#define LEAST_CAPACITY 8U
/* What a block may take in the job file, apart from its reasons. */
#define BLOCK_STORAGE SZ_8K
/* The summaries of a group's blocks must all fit in its file. */
#define BLOCKS_MAX 200000
/* The file has room for these too. A replay brings back jobs that were finished since the save. */
#define BLOCKS_MAX_IN_REPLAY 240000

#define allocate(table, size) weir_user_alloc((table)->account->user, size, GFP_KERNEL | __GFP_ZERO)
#define release(table, memory, size) weir_user_free((table)->account->user, memory, size)
#define queue_lock(jobs) (&container_of(jobs, struct weir_queue, table)->lock)

static struct weir_job_block *block_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct weir_job_block, node);
}

static ktime_t subtree_due(const struct rb_node *node)
{
	return node ? block_of(node)->subtree_due : KTIME_MAX;
}

/* True tells the tree that nothing above this block changes. */
static bool compute_due(struct weir_job_block *block, bool may_stop)
{
	ktime_t due = min3(block->due, subtree_due(block->node.rb_left),
			   subtree_due(block->node.rb_right));

	if (may_stop && due == block->subtree_due)
		return true;
	block->subtree_due = due;
	return false;
}

RB_DECLARE_CALLBACKS(static, due_callbacks, struct weir_job_block, node, subtree_due, compute_due)

void weir_block_set_due(struct weir_job_block *block, ktime_t due)
{
	block->due = due;
	due_callbacks.propagate(&block->node, NULL);
}

ktime_t weir_table_due(const struct weir_job_table *table)
{
	return subtree_due(table->blocks.rb_node);
}

struct weir_job_block *weir_block_next(const struct weir_job_block *block)
{
	return block_of(rb_next(&block->node));
}

/* Make sure that @block is opened by the time that the wall clock says. */
static void follow_wall(struct weir_job_table *table, struct weir_job_block *block)
{
	if (block->wall_due != KTIME_MAX && block->wall_due - table->wall_offset < block->due)
		weir_block_set_due(block, block->wall_due - table->wall_offset);
}

void weir_block_restore_due(struct weir_job_table *table, struct weir_job_block *block)
{
	bool waits = block->count[JOB_WAITING] || block->count[JOB_DELAYED];

	weir_block_set_due(block, waits ? block->stored_due : KTIME_MAX);
	follow_wall(table, block);
}

/* A worker cannot run during a suspend, so its lease does not run either. */
static void extend_leases(struct weir_job_block *block, ktime_t by)
{
	struct weir_job *job;

	weir_for_each_job(job, block)
		if (job->state == JOB_RUNNING)
			job->due += by;
}

ktime_t weir_table_now(struct weir_job_table *table)
{
	ktime_t slept = weir_time_suspended() - table->suspended, wall_offset = weir_wall_offset();

	lockdep_assert_held(queue_lock(table));
	if (likely(!slept && wall_offset == table->wall_offset))
		return ktime_get() + table->suspended;
	table->suspended += slept;
	table->wall_offset = wall_offset;
	/* A block that is now due too early puts that right when it is opened. */
	for (struct weir_job_block *block = block_of(rb_first(&table->blocks)); block;
	     block = weir_block_next(block)) {
		if (block->count[JOB_RUNNING])
			extend_leases(block, slept);
		follow_wall(table, block);
	}
	return ktime_get() + table->suspended;
}

/* It recurses once for each level of a balanced tree. */
static struct weir_job_block *find_under(const struct rb_node *node, u64 offset, ktime_t now)
{
	for (; node && subtree_due(node) <= now; node = node->rb_right) {
		struct weir_job_block *block = block_of(node), *earlier;

		if (block->last < offset)
			continue;
		earlier = find_under(node->rb_left, offset, now);
		if (earlier || block->due <= now)
			return earlier ?: block;
	}
	return NULL;
}

struct weir_job_block *weir_table_find_due(const struct weir_job_table *table, u64 offset,
					   ktime_t now)
{
	lockdep_assert_held(queue_lock(table));
	return find_under(table->blocks.rb_node, offset, now);
}

struct weir_job_block *weir_table_find(const struct weir_job_table *table, u64 offset)
{
	lockdep_assert_held(queue_lock(table));
	return find_under(table->blocks.rb_node, offset, KTIME_MAX);
}

struct weir_job *weir_block_seek(const struct weir_job_block *block, u64 offset)
{
	u32 low = block->oldest, high = block->nr;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (block->jobs[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return block->jobs + low;
}

/* Move its unfinished jobs to the start of a new array. */
static int resize(struct weir_job_table *table, struct weir_job_block *block, u32 capacity)
{
	struct weir_job *jobs = allocate(table, capacity * sizeof(*jobs));
	u32 nr = 0;

	if (IS_ERR(jobs))
		return PTR_ERR(jobs);
	for (u32 i = block->oldest; i < block->nr; i++)
		if (block->jobs[i].state != JOB_FINISHED)
			jobs[nr++] = block->jobs[i];
	release(table, block->jobs, block->capacity * sizeof(*jobs));
	block->jobs = jobs;
	block->oldest = 0;
	block->nr = nr;
	block->capacity = capacity;
	return 0;
}

static int make_room(struct weir_job_table *table, struct weir_job_block *block, u32 count)
{
	if (block->nr + count <= block->capacity)
		return 0;
	return resize(table, block,
		      clamp_t(u32, 2 * block->live + count, LEAST_CAPACITY, WEIR_BLOCK_TASKS));
}

int weir_block_allocate(struct weir_job_table *table, struct weir_job_block *block, u32 jobs)
{
	int err = resize(table, block, jobs);

	if (!err)
		block->nr = jobs;
	return err;
}

void weir_block_unload(struct weir_job_table *table, struct weir_job_block *block)
{
	for (u32 i = block->oldest; i < block->nr; i++)
		if (block->jobs[i].reason_length)
			release(table, block->jobs[i].reason, block->jobs[i].reason_length);
	release(table, block->jobs, block->capacity * sizeof(*block->jobs));
	block->jobs = NULL;
	block->oldest = 0;
	block->nr = 0;
	block->capacity = 0;
}

static struct weir_job_block *add_block(struct weir_job_table *table, u64 first)
{
	struct rb_node *last = rb_last(&table->blocks);
	struct weir_job_block *block;
	int err = weir_user_charge(table->account->user, WEIR_JOB_BYTES, BLOCK_STORAGE);

	if (err)
		return ERR_PTR(err);
	block = allocate(table, sizeof(*block));
	if (IS_ERR(block)) {
		weir_user_uncharge(table->account->user, WEIR_JOB_BYTES, BLOCK_STORAGE);
		return block;
	}
	atomic_inc(&table->account->blocks);
	block->first = first;
	block->last = first;
	block->due = KTIME_MAX;
	block->subtree_due = KTIME_MAX;
	block->wall_due = KTIME_MAX;
	rb_link_node(&block->node, last, last ? &last->rb_right : &table->blocks.rb_node);
	rb_insert_augmented(&block->node, &table->blocks, &due_callbacks);
	return block;
}

void weir_block_set_unreadable(struct weir_job_table *table, struct weir_job_block *block,
			       bool unreadable)
{
	for (int state = 0; state < JOB_FINISHED; state++)
		table->unreadable[state] += (unreadable - block->unreadable) * block->count[state];
	if (block->unreadable && block->count[JOB_NEW])
		table->first_new = min(table->first_new, block->first);
	block->unreadable = unreadable;
}

static void count_jobs(struct weir_job_table *table, struct weir_job_block *block,
		       enum weir_job_state state, int count)
{
	lockdep_assert_held(queue_lock(table));
	if (state == JOB_FINISHED)
		return;
	block->count[state] += count;
	block->live += count;
	table->count[state] += count;
	table->live += count;
}

void weir_block_remove(struct weir_job_table *table, struct weir_job_block *block)
{
	weir_block_set_unreadable(table, block, false);
	for (int state = 0; state < JOB_FINISHED; state++)
		count_jobs(table, block, state, -block->count[state]);
	weir_block_unload(table, block);
	rb_erase_augmented(&block->node, &table->blocks, &due_callbacks);
	atomic_dec(&table->account->blocks);
	weir_user_uncharge(table->account->user, WEIR_JOB_BYTES,
			   BLOCK_STORAGE + block->reason_bytes);
	release(table, block, sizeof(*block));
}

void weir_table_clear(struct weir_job_table *table)
{
	while (table->blocks.rb_node) {
		weir_block_remove(table, block_of(table->blocks.rb_node));
		cond_resched();
	}
	table->first_new = 0;
}

static void note_change(struct weir_job_table *table, struct weir_job_block *block)
{
	lockdep_assert_held(queue_lock(table));
	if (block->progress == WEIR_BLOCK_STORED)
		atomic_long_add(block->capacity * sizeof(*block->jobs) + block->reason_bytes,
				&table->account->unsaved);
	block->progress = WEIR_BLOCK_CHANGED;
}

static int most_blocks(const struct weir_job_table *table)
{
	return table->replaying ? BLOCKS_MAX_IN_REPLAY : BLOCKS_MAX;
}

struct weir_job_block *weir_table_append(struct weir_job_table *table, u64 first, u32 *count)
{
	struct weir_job_block *block = block_of(rb_last(&table->blocks));
	int err;

	if (!block || !block->jobs || block->live == WEIR_BLOCK_TASKS) {
		if (atomic_read(&table->account->blocks) >= most_blocks(table))
			return ERR_PTR(-EDQUOT);
		block = add_block(table, first);
		if (IS_ERR(block))
			return block;
	}
	*count = min_t(u32, *count, WEIR_BLOCK_TASKS - block->live);
	err = make_room(table, block, *count);
	if (err) {
		weir_block_tidy(table, block);
		return ERR_PTR(err);
	}
	note_change(table, block);
	for (u32 i = 0; i < *count; i++)
		block->jobs[block->nr++] = (struct weir_job){ .offset = first + i };
	block->last = first + *count - 1;
	count_jobs(table, block, JOB_WAITING, *count);
	return block;
}

struct weir_job_block *weir_table_add_stored(struct weir_job_table *table,
					     const struct weir_disk_block *disk, ktime_t due)
{
	struct weir_job_block *block = add_block(table, le64_to_cpu(disk->first));
	u32 count = le16_to_cpu(disk->count), failed = le16_to_cpu(disk->failed);
	u32 delayed = le16_to_cpu(disk->delayed), new_jobs = le16_to_cpu(disk->new_jobs);

	if (IS_ERR(block))
		return block;
	block->last = le64_to_cpu(disk->last);
	block->progress = WEIR_BLOCK_STORED;
	block->stored = *disk;
	block->stored_due = due;
	block->wall_due = le64_to_cpu(disk->wall_due) ?: KTIME_MAX;
	count_jobs(table, block, JOB_WAITING, count - failed - delayed - new_jobs);
	count_jobs(table, block, JOB_DELAYED, delayed);
	count_jobs(table, block, JOB_NEW, new_jobs);
	count_jobs(table, block, JOB_FAILED, failed);
	weir_block_restore_due(table, block);
	/* Only a kernel worker loads a group, and the charge cannot fail for one. */
	block->reason_bytes =
		max_t(int, le32_to_cpu(disk->length) - count * sizeof(struct weir_disk_job), 0);
	weir_user_charge(table->account->user, WEIR_JOB_BYTES, block->reason_bytes);
	return block;
}

int weir_job_load_reason(struct weir_job_table *table, struct weir_job *job, const char *text,
			 u32 length)
{
	char *reason = length ? allocate(table, length) : NULL;

	if (IS_ERR_OR_NULL(reason))
		return PTR_ERR_OR_ZERO(reason);
	job->reason = memcpy(reason, text, length);
	job->reason_length = length;
	return 0;
}

void weir_job_set_reason(struct weir_job_table *table, struct weir_job_block *block,
			 struct weir_job *job, const char *text, u32 length)
{
	u32 stored = round_up(length, 8);

	if (weir_user_charge(table->account->user, WEIR_JOB_BYTES, stored))
		return;
	if (weir_job_load_reason(table, job, text, length)) {
		weir_user_uncharge(table->account->user, WEIR_JOB_BYTES, stored);
		return;
	}
	block->reason_bytes += stored;
	atomic_long_add(length, &table->account->unsaved);
}

static void forget_reason(struct weir_job_table *table, struct weir_job_block *block,
			  struct weir_job *job)
{
	u32 stored = round_up((u32)job->reason_length, 8);

	release(table, job->reason, job->reason_length);
	weir_user_uncharge(table->account->user, WEIR_JOB_BYTES, stored);
	block->reason_bytes -= stored;
	job->reason_length = 0;
}

void weir_job_set(struct weir_job_table *table, struct weir_job_block *block, struct weir_job *job,
		  enum weir_job_state state, ktime_t due)
{
	note_change(table, block);
	if (job->reason_length)
		forget_reason(table, block, job);
	count_jobs(table, block, job->state, -1);
	count_jobs(table, block, state, 1);
	job->state = state;
	job->due = due;
	job->by_wall = false;
	if (state != JOB_RUNNING) {
		job->worker = NULL;
		job->reason = NULL;
	}
	if (state < JOB_RUNNING || state == JOB_FAILED)
		atomic_long_add(sizeof(*job), &table->account->unsaved);
	if (due < block->due)
		weir_block_set_due(block, due);
}

void weir_job_delay(struct weir_job_table *table, struct weir_job_block *block,
		    struct weir_job *job, ktime_t due, bool by_wall)
{
	weir_job_set(table, block, job, JOB_DELAYED, by_wall ? due - table->wall_offset : due);
	job->due = due;
	job->by_wall = by_wall;
	if (by_wall)
		block->wall_due = min(block->wall_due, due);
}

void weir_block_tidy(struct weir_job_table *table, struct weir_job_block *block)
{
	if (!block->live) {
		weir_block_remove(table, block);
		return;
	}
	if (!block->jobs)
		return;
	while (block->jobs[block->oldest].state == JOB_FINISHED)
		block->oldest++;
	while (block->jobs[block->nr - 1].state == JOB_FINISHED)
		block->nr--;
	block->first = block->jobs[block->oldest].offset;
	block->last = block->jobs[block->nr - 1].offset;
	if (weir_block_is_leased(block))
		return;
	if (block->progress == WEIR_BLOCK_STORED)
		weir_block_unload(table, block);
	else if (block->capacity > 4 * max_t(u32, block->live, LEAST_CAPACITY))
		resize(table, block, block->live);
}

int weir_block_merge(struct weir_job_table *table, struct weir_job_block *block,
		     struct weir_job_block *next)
{
	int err = make_room(table, block, next->live);
	struct weir_job *job;

	if (err)
		return err;
	note_change(table, block);
	weir_for_each_job(job, next) {
		if (job->state == JOB_FINISHED)
			continue;
		block->jobs[block->nr++] = *job;
		count_jobs(table, block, job->state, 1);
	}
	block->last = next->last;
	block->reason_bytes += next->reason_bytes;
	block->wall_due = min(block->wall_due, next->wall_due);
	weir_block_set_due(block, min(block->due, next->due));
	/* The reasons have moved with their jobs. */
	next->nr = next->oldest;
	next->reason_bytes = 0;
	weir_block_remove(table, next);
	return 0;
}

void weir_job_interrupt(struct weir_job *job)
{
	/* A worker that lies here miscounts only its own group's attempts. */
	const struct weir_control *control = job->worker->control;
	u64 started = READ_ONCE(control->started);

	if (started && job->ticket >= started) {
		job->deliveries--;
		return;
	}
	if (started && job->ticket >= READ_ONCE(control->running))
		job->alone = true;
	job->abandoned = true;
	job->released = false;
}
