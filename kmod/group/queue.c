// SPDX-License-Identifier: GPL-2.0
/*
 * Queue groups: leasing jobs to workers, and learning what became of them.
 *
 *	      take              ack, or a transaction's commit
 *	new ------> running --------------------------------> finished
 *	             ^ |  \ fail                                  ^
 *	        take | |   `--------> failed ---------------------' discard
 *	             | v release,        |
 *	           waiting  or death     | retry
 *	               ^-----------------'
 *
 * A job in any state but finished is lost if its record retires or is damaged.
 */

#include <linux/bitmap.h>

#include "books.h"
#include "cursor.h"
#include "followers.h"
#include "ledger.h"
#include "reclaim.h"
#include "tail.h"
#include "wait.h"

/* Timers grow coarse with distance, so a long wait is taken in steps. */
#define LONGEST_SLEEP_MS (30 * MSEC_PER_SEC)
/* After so many retries a new job has its turn, however many others are due. */
#define RETRIES_IN_A_ROW 16
/* A job that keeps killing its workers comes to wait a moment, so that others get to run. */
#define DELIVERIES_AT_ONCE 8
#define DELAY_AFTER_DEATH_MS 1000

void weir_tasks_init(struct weir_share *share)
{
	mutex_init(&share->tasks.lock);
	share->tasks.table.account = &share->ledger->task_account;
}

static void clear(struct weir_tasks *tasks)
{
	weir_table_clear(&tasks->table);
	tasks->frontier = 0;
	tasks->expired = 0;
	tasks->untold = 0;
}

void weir_tasks_clear(struct weir_share *share)
{
	mutex_lock(&share->tasks.lock);
	clear(&share->tasks);
	mutex_unlock(&share->tasks.lock);
}

void weir_tasks_reset(struct weir_share *share, u64 offset)
{
	mutex_lock(&share->tasks.lock);
	clear(&share->tasks);
	spin_lock(&share->part->lock);
	weir_share_commit(share, offset);
	spin_unlock(&share->part->lock);
	mutex_unlock(&share->tasks.lock);
}

/* Needs the partition's lock too. */
static u64 frontier(const struct weir_share *share)
{
	return max(share->tasks.frontier, weir_share_next(share));
}

/* Before a change that may empty the table: the share's offset then becomes the frontier. */
static u64 refresh_frontier(struct weir_share *share)
{
	spin_lock(&share->part->lock);
	share->tasks.frontier = frontier(share);
	spin_unlock(&share->part->lock);
	return share->tasks.frontier;
}

u64 weir_tasks_frontier(struct weir_share *share)
{
	u64 offset;

	mutex_lock(&share->tasks.lock);
	spin_lock(&share->part->lock);
	offset = frontier(share);
	spin_unlock(&share->part->lock);
	mutex_unlock(&share->tasks.lock);
	return offset;
}

void weir_tasks_update(struct weir_share *share, bool wake)
{
	const struct weir_task_block *oldest = weir_table_find(&share->tasks.table, 0);

	spin_lock(&share->part->lock);
	weir_share_commit(share, oldest ? oldest->first : frontier(share));
	weir_reclaim_progress(share->part);
	if (wake)
		weir_partition_wake(share->part);
	spin_unlock(&share->part->lock);
	weir_books_changed(share->ledger);
}

void weir_tasks_give_up(struct weir_share *share, u64 first, u64 end, u64 lost)
{
	spin_lock(&share->part->lock);
	share->lost += lost;
	if (share->follows)
		weir_followers_skip(share->part, first, end);
	spin_unlock(&share->part->lock);
}

/* @count jobs from @first to before @end are lost, and the next worker to take will hear of it. */
static void lose(struct weir_share *share, u64 first, u64 end, u64 count)
{
	struct weir_tasks *tasks = &share->tasks;

	tasks->untold_first = tasks->untold ? min(tasks->untold_first, first) : first;
	tasks->untold += count;
	weir_tasks_give_up(share, first, end, count);
}

static bool is_leased(const struct weir_task *task)
{
	return task->state == WEIR_TASK_RUNNING || task->state == WEIR_TASK_CLAIMED;
}

/* Remove the tasks in the range from one block, and move *@first past it. Returns how many. */
static int remove_some(struct weir_share *share, u64 *first, u64 end)
{
	struct weir_task_table *table = &share->tasks.table;
	struct weir_task_block *block = weir_table_find(table, *first);
	struct weir_task *task;
	u64 from = *first;
	int count = 0;

	*first = end;
	if (!block || block->first >= end)
		return 0;
	/* A block that goes whole need not be read. */
	if (block->first >= from && block->last < end && !weir_block_is_leased(block)) {
		*first = block->last + 1;
		count = block->live;
		weir_block_remove(table, block);
		return count;
	}
	block = weir_block_open(share, from);
	if (IS_ERR_OR_NULL(block))
		return PTR_ERR_OR_ZERO(block);
	if (!block->tasks)
		return -EIO;
	*first = block->last + 1;
	weir_for_each_task(task, block) {
		if (task->offset < from || task->offset >= end || is_leased(task) ||
		    task->state == WEIR_TASK_FINISHED)
			continue;
		weir_task_set(table, block, task, WEIR_TASK_FINISHED, KTIME_MAX);
		count++;
	}
	weir_block_tidy(table, block);
	return count;
}

s64 weir_tasks_remove(struct weir_share *share, u64 first, u64 end)
{
	s64 total = 0;

	while (first < end) {
		int count = remove_some(share, &first, end);

		if (count < 0)
			return count;
		total += count;
	}
	return total;
}

int weir_tasks_expire(struct weir_share *share)
{
	struct weir_partition *part = share->part;
	struct weir_tasks *tasks = &share->tasks;
	u64 start, next, from;

	spin_lock(&part->lock);
	/* A partition that has stopped has let go of its ring, and lost nothing by that. */
	start = part->dead ? 0 : weir_partition_start(part);
	next = frontier(share);
	spin_unlock(&part->lock);
	if (next < start) {
		lose(share, next, start, start - next);
		tasks->frontier = start;
		weir_tasks_update(share, true);
	}
	for (from = tasks->expired; from < start;) {
		const struct weir_task_block *block = weir_table_find(&tasks->table, from);
		u64 first = block ? max(block->first, from) : from;
		int count = remove_some(share, &from, start);

		/* The block's turn comes again when all of its records have retired. */
		if (count == -EIO) {
			tasks->expired = first;
			return 0;
		}
		if (count < 0)
			return count;
		if (count) {
			lose(share, first, min(from, start), count);
			weir_tasks_update(share, true);
		}
	}
	tasks->expired = max(tasks->expired, start);
	return 0;
}

static void lease(struct weir_cursor *worker, struct weir_take *take, struct weir_task_block *block,
		  struct weir_task *task, ktime_t now)
{
	if (!take->count)
		take->first = task->offset;
	weir_task_set(&worker->share->tasks.table, block, task, WEIR_TASK_RUNNING,
		      ktime_add_ms(now, take->lease_ms));
	task->worker = worker;
	task->ticket = take->ticket + take->count++;
	task->deliveries += task->deliveries < U32_MAX;
	take->deliveries = task->deliveries;
	take->flags = (task->alone ? WEIR_TAKE_ALONE : 0) |
		      (task->abandoned ? WEIR_TAKE_ABANDONED : 0);
}

/* One take describes a run of jobs that are alike. */
static bool continues(const struct weir_take *take, const struct weir_task *task)
{
	return task->offset == take->first + take->count &&
	       task->deliveries + 1 == take->deliveries && !task->alone &&
	       take->flags == (task->abandoned ? WEIR_TAKE_ABANDONED : 0);
}

static void interrupt(struct weir_tasks *tasks, struct weir_task_block *block,
		      struct weir_task *task, ktime_t due)
{
	weir_task_interrupt(task);
	weir_task_set(&tasks->table, block, task, WEIR_TASK_WAITING, due);
	tasks->expired = min(tasks->expired, task->offset);
}

/* Lease the first run in @block, from the sweep on, that is due. */
static void retake_from(struct weir_cursor *worker, struct weir_take *take, u32 most,
			struct weir_task_block *block, ktime_t now)
{
	struct weir_tasks *tasks = &worker->share->tasks;
	ktime_t due = KTIME_MAX;
	struct weir_task *task;

	weir_for_each_task(task, block) {
		bool wanted = task->due <= now && task->offset >= tasks->sweep &&
			      take->count < most;

		/* Until another is about to have the job, its worker may still settle it. */
		if (wanted && task->state == WEIR_TASK_RUNNING &&
		    (!take->count || task->offset == take->first + take->count))
			interrupt(tasks, block, task, 0);
		if (wanted && task->state == WEIR_TASK_WAITING &&
		    (!take->count || continues(take, task))) {
			tasks->retries += task->released || task->deliveries >= DELIVERIES_AT_ONCE;
			lease(worker, take, block, task, now);
		}
		due = min(due, task->due);
	}
	weir_block_set_due(block, due);
}

/* The sweep goes round by offset, so that a block is read once for all of its due jobs. */
static int retake(struct weir_cursor *worker, struct weir_take *take, u32 most)
{
	struct weir_tasks *tasks = &worker->share->tasks;
	ktime_t now = ktime_get();

	while (!take->count && weir_table_due(&tasks->table) <= now) {
		struct weir_task_block *block = weir_table_find_due(&tasks->table, tasks->sweep,
								    now);

		if (fatal_signal_pending(current))
			return -EINTR;
		if (!block) {
			tasks->sweep = 0;
			continue;
		}
		block = weir_block_open(worker->share, block->first);
		if (IS_ERR(block))
			return PTR_ERR(block);
		if (!block)
			continue;
		if (block->tasks)
			retake_from(worker, take, most, block, now);
		tasks->sweep = take->count ? take->first + take->count : block->last + 1;
		weir_block_tidy(&tasks->table, block);
	}
	return take->count ? 0 : -EAGAIN;
}

static u32 vacancies(const struct weir_tasks *tasks)
{
	u64 leased = tasks->table.count[WEIR_TASK_RUNNING] + tasks->table.count[WEIR_TASK_CLAIMED];

	return WEIR_TASKS_MAX - min_t(u64, leased, WEIR_TASKS_MAX);
}

static int take_new(struct weir_cursor *worker, struct weir_take *take, u32 most)
{
	struct weir_share *share = worker->share;
	struct weir_tasks *tasks = &share->tasks;
	ktime_t now = ktime_get();
	u64 end;

	spin_lock(&share->part->lock);
	weir_tail_observe(share->part);
	tasks->frontier = frontier(share);
	end = max(weir_cursor_end(worker), tasks->frontier);
	spin_unlock(&share->part->lock);

	tasks->retries = 0;
	most = min_t(u64, min(most, vacancies(tasks)), end - tasks->frontier);
	while (take->count < most) {
		u32 count = most - take->count;
		struct weir_task_block *block = weir_table_append(&tasks->table, tasks->frontier,
								  &count);

		if (IS_ERR(block))
			return take->count ? 0 : PTR_ERR(block);
		tasks->frontier += count;
		for (u32 i = block->nr - count; i < block->nr; i++)
			lease(worker, take, block, &block->tasks[i], now);
	}
	return take->count ? 0 : -EAGAIN;
}

static void pass_removed(struct weir_share *share, const struct weir_gap *removed)
{
	u64 end = removed->first + removed->count, next;

	if (!removed->count)
		return;
	next = refresh_frontier(share);
	if (next < removed->first || next >= end)
		return;
	if (removed->cause)
		lose(share, next, end, end - next);
	share->tasks.frontier = end;
	weir_tasks_update(share, false);
}

static bool tell_loss(struct weir_share *share, struct weir_gap *gap)
{
	struct weir_tasks *tasks = &share->tasks;

	spin_lock(&share->part->lock);
	weir_share_tell_rewind(share, gap);
	spin_unlock(&share->part->lock);
	if (!gap->cause && tasks->untold) {
		gap->cause = WEIR_LOSS_OVERRUN;
		gap->first = tasks->untold_first;
		gap->count = tasks->untold;
		tasks->untold = 0;
	}
	return gap->cause;
}

/* Only a command can bring a failed job back, so nobody waits for one. */
static bool is_drained(const struct weir_tasks *tasks)
{
	return tasks->table.live == tasks->table.count[WEIR_TASK_FAILED];
}

static int take_locked(struct weir_cursor *worker, struct weir_take *take, u32 most,
		       const struct weir_gap *removed)
{
	struct weir_share *share = worker->share;
	bool ended = READ_ONCE(share->part->topic->ended);
	int err = READ_ONCE(share->part->dead) ?: weir_tasks_expire(share);

	if (err)
		return err;
	pass_removed(share, removed);
	if (!tell_loss(share, &take->gap)) {
		err = -EAGAIN;
		if (share->tasks.retries >= RETRIES_IN_A_ROW)
			err = take_new(worker, take, most);
		if (err)
			err = retake(worker, take, most);
		if (err == -EAGAIN)
			err = take_new(worker, take, most);
	}
	if (!err)
		weir_tasks_update(share, false);
	return err == -EAGAIN && ended && is_drained(&share->tasks) ? -ENOTCONN : err;
}

int weir_tasks_take(struct weir_cursor *worker, struct weir_take *take,
		    const struct weir_gap *removed)
{
	struct weir_share *share = worker->share;
	u32 most = take->count;
	int err;

	if (!most || !take->lease_ms || take->reserved)
		return -EINVAL;
	*take = (struct weir_take){ .cursor = take->cursor,
				    .lease_ms = take->lease_ms,
				    .ticket = take->ticket };
	weir_books_throttle(share->ledger);
	mutex_lock(&share->tasks.lock);
	err = take_locked(worker, take, most, removed);
	mutex_unlock(&share->tasks.lock);
	if (!err && take->gap.cause == WEIR_LOSS_OVERRUN)
		weir_gap_reported(worker, &take->gap);
	return err;
}

/* A pass over the tasks of a range that are in memory, as every leased one is. */
struct run {
	struct weir_task_table *table;
	struct weir_task_block *block;
	struct weir_task *task;
	u64 next;
	u64 end;
};

#define RUN(share, first, count) \
	((struct run){ &(share)->tasks.table, .next = (first), .end = (first) + (count) })

/* Go on to the last, where this gives false: it tidies each block as it leaves it. */
static bool run_step(struct run *run)
{
	for (;;) {
		struct weir_task_block *block = run->block;

		if (block && block->tasks && run->task < block->tasks + block->nr &&
		    run->task->offset < run->end) {
			if (run->task->offset >= run->next) {
				run->next = run->task->offset + 1;
				return true;
			}
			run->task++;
			continue;
		}
		if (block) {
			run->next = max(run->next, block->last + 1);
			weir_block_tidy(run->table, block);
		}
		run->block = run->next < run->end ? weir_table_find(run->table, run->next) : NULL;
		if (!run->block)
			return false;
		run->task = run->block->tasks ? weir_block_seek(run->block, run->next) : NULL;
	}
}

static bool has_run(struct weir_cursor *worker, u64 first, u32 count)
{
	struct run run = RUN(worker->share, first, count);
	u32 own = 0;

	if (count > run.table->count[WEIR_TASK_RUNNING])
		return false;
	while (run_step(&run))
		own += run.task->worker == worker;
	return own == count;
}

static bool settle_is_valid(const struct weir_settle *settle)
{
	bool timed = settle->verdict == WEIR_RELEASE || settle->verdict == WEIR_EXTEND;
	bool fails = settle->verdict == WEIR_FAIL;

	return settle->verdict <= WEIR_LOSE && settle->count && (timed || !settle->ms) &&
	       !(settle->flags & ~(fails ? WEIR_SETTLE_UNTRIED : 0)) &&
	       (settle->reason_length ? fails && settle->count == 1 : !settle->reason);
}

static void apply_verdict(struct weir_tasks *tasks, struct run *run,
			  const struct weir_settle *settle, ktime_t due)
{
	struct weir_task *task = run->task;

	switch (settle->verdict) {
	case WEIR_EXTEND:
		weir_task_set(run->table, run->block, task, WEIR_TASK_RUNNING, due);
		return;
	case WEIR_RELEASE:
		task->abandoned = false;
		task->released = true;
		weir_task_set(run->table, run->block, task, WEIR_TASK_WAITING, due);
		break;
	case WEIR_RETURN:
		task->deliveries--;
		tasks->sweep = min(tasks->sweep, task->offset);
		weir_task_set(run->table, run->block, task, WEIR_TASK_WAITING, 0);
		break;
	case WEIR_FAIL:
		task->deliveries -= !!(settle->flags & WEIR_SETTLE_UNTRIED);
		weir_task_set(run->table, run->block, task, WEIR_TASK_FAILED, KTIME_MAX);
		break;
	default:
		weir_task_set(run->table, run->block, task, WEIR_TASK_FINISHED, KTIME_MAX);
		return;
	}
	/* Its record may have retired while it was leased. */
	tasks->expired = min(tasks->expired, task->offset);
}

int weir_tasks_settle(struct weir_cursor *worker, const struct weir_settle *settle,
		      const char *reason)
{
	struct weir_share *share = worker->share;
	struct run run = RUN(share, settle->first, settle->count);
	ktime_t due = ktime_add_ms(ktime_get(), settle->ms);
	bool owned, was_full;

	if (!settle_is_valid(settle))
		return -EINVAL;
	if (READ_ONCE(worker->part->dead))
		return READ_ONCE(worker->part->dead);
	mutex_lock(&share->tasks.lock);
	owned = has_run(worker, settle->first, settle->count);
	was_full = !vacancies(&share->tasks);
	while (owned && run_step(&run)) {
		apply_verdict(&share->tasks, &run, settle, due);
		if (settle->reason_length)
			weir_task_set_reason(run.table, run.block, run.task, reason,
					     settle->reason_length);
	}
	if (owned && settle->verdict == WEIR_LOSE)
		weir_tasks_give_up(share, settle->first, run.end, settle->count);
	if (owned)
		weir_tasks_update(share, settle->verdict != WEIR_ACK || was_full ||
						 READ_ONCE(worker->part->topic->ended));
	mutex_unlock(&share->tasks.lock);
	if (settle->verdict == WEIR_FAIL)
		weir_books_throttle(share->ledger);
	return owned ? 0 : -ESTALE;
}

int weir_tasks_claim(struct weir_cursor *worker, u64 first, u32 count)
{
	struct weir_tasks *tasks = &worker->share->tasks;
	struct run run = RUN(worker->share, first, count);
	bool owned;

	mutex_lock(&tasks->lock);
	owned = has_run(worker, first, count);
	while (owned && run_step(&run))
		weir_task_set(run.table, run.block, run.task, WEIR_TASK_CLAIMED, KTIME_MAX);
	mutex_unlock(&tasks->lock);
	return owned ? 0 : -ESTALE;
}

/* With none of them claimed, the group may have become another kind meanwhile. */
static void end_claim(struct weir_share *share, u64 first, u32 count, enum weir_task_state state)
{
	bool wake = state == WEIR_TASK_WAITING || !vacancies(&share->tasks) ||
		    READ_ONCE(share->part->topic->ended);
	struct run run = RUN(share, first, count);
	bool any = false;

	while (run_step(&run)) {
		if (run.task->state != WEIR_TASK_CLAIMED)
			continue;
		weir_task_set(run.table, run.block, run.task, state,
			      state == WEIR_TASK_WAITING ? 0 : KTIME_MAX);
		any = true;
	}
	if (any)
		weir_tasks_update(share, wake);
}

void weir_tasks_unclaim(struct weir_share *share, u64 first, u32 count)
{
	mutex_lock(&share->tasks.lock);
	share->tasks.expired = min(share->tasks.expired, first);
	end_claim(share, first, count, WEIR_TASK_WAITING);
	mutex_unlock(&share->tasks.lock);
}

void weir_tasks_finish(struct weir_share *share, u64 first, u32 count, u64 stamp)
{
	mutex_lock(&share->tasks.lock);
	spin_lock(&share->part->lock);
	share->stamp = stamp;
	spin_unlock(&share->part->lock);
	end_claim(share, first, count, WEIR_TASK_FINISHED);
	mutex_unlock(&share->tasks.lock);
}

/* Jobs that were given out after the group was last saved are waiting again. */
static int add_waiting(struct weir_tasks *tasks, u64 end)
{
	while (tasks->frontier < end) {
		u32 count = min_t(u64, end - tasks->frontier, WEIR_BLOCK_TASKS);
		struct weir_task_block *block = weir_table_append(&tasks->table, tasks->frontier,
								  &count);

		if (IS_ERR(block))
			return PTR_ERR(block);
		weir_block_set_due(block, 0);
		tasks->frontier += count;
	}
	return 0;
}

int weir_tasks_catch_up(struct weir_share *share, u64 done, u64 first, u32 count)
{
	struct weir_tasks *tasks = &share->tasks;
	s64 result;

	mutex_lock(&tasks->lock);
	tasks->frontier = max(refresh_frontier(share), done);
	if (first > tasks->frontier + WEIR_DISK_TASKS_MAX)
		result = -EOVERFLOW;
	else
		result = add_waiting(tasks, first);
	if (!result)
		result = weir_tasks_remove(share, 0, done);
	if (result >= 0) {
		tasks->frontier = max(tasks->frontier, first + count);
		result = weir_tasks_remove(share, first, first + count);
	}
	weir_tasks_update(share, false);
	mutex_unlock(&tasks->lock);
	return min_t(s64, result, 0);
}

void weir_tasks_abandon(struct weir_cursor *worker)
{
	ktime_t later = ktime_add_ms(ktime_get(), DELAY_AFTER_DEATH_MS);
	struct weir_tasks *tasks = &worker->share->tasks;
	struct weir_task_block *block;
	struct weir_task *task;
	bool any = false;

	mutex_lock(&tasks->lock);
	block = tasks->table.count[WEIR_TASK_RUNNING] ? weir_table_find(&tasks->table, 0) : NULL;
	for (; block; block = weir_block_next(block)) {
		if (!block->count[WEIR_TASK_RUNNING])
			continue;
		weir_for_each_task(task, block) {
			if (task->worker != worker)
				continue;
			interrupt(tasks, block, task,
				  task->deliveries < DELIVERIES_AT_ONCE ? 0 : later);
			tasks->sweep = min(tasks->sweep, task->offset);
			any = true;
		}
	}
	if (any)
		weir_tasks_update(worker->share, true);
	mutex_unlock(&tasks->lock);
}

/* Needs the partition's lock too. */
static bool has_news(struct weir_cursor *worker)
{
	const struct weir_share *share = worker->share;
	const struct weir_tasks *tasks = &share->tasks;
	const struct weir_task_block *oldest = weir_table_find(&tasks->table, tasks->expired);
	u64 start = weir_partition_start(share->part);

	if (share->part->dead || share->rewound || tasks->untold)
		return true;
	if (oldest && tasks->expired < start && oldest->first < start && !oldest->unreadable)
		return true;
	return weir_table_due(&tasks->table) <= ktime_get() ||
	       (vacancies(tasks) && frontier(share) < weir_cursor_end(worker)) ||
	       (is_drained(tasks) && READ_ONCE(share->part->topic->ended));
}

bool weir_tasks_poll(struct weir_cursor *worker)
{
	struct weir_partition *part = worker->part;
	struct weir_tasks *tasks = &worker->share->tasks;
	s64 left_ms;
	bool ready;

	mutex_lock(&tasks->lock);
	left_ms = ktime_ms_delta(weir_table_due(&tasks->table), ktime_get());
	spin_lock(&part->lock);
	weir_tail_watch(part);
	ready = has_news(worker);
	if (!ready) {
		weir_partition_arm(part, &worker->sleeper);
		/* Each pass of the keeper ends by waking the sleepers. */
		if (!is_drained(tasks))
			weir_job_kick_in(&part->keeper,
					 msecs_to_jiffies(clamp_t(s64, left_ms - left_ms / 8, 1,
								  LONGEST_SLEEP_MS)));
	}
	spin_unlock(&part->lock);
	mutex_unlock(&tasks->lock);
	return ready;
}

/* Count, and with @needed mark, the tasks in the range. All of an unreadable block may be. */
static s64 survey(struct weir_share *share, u64 first, u64 end, unsigned long *needed)
{
	struct weir_task_table *table = &share->tasks.table;
	struct weir_task_block *block;
	u64 from = first;
	s64 count = 0;

	while ((block = weir_table_find(table, from)) && block->first < end && from < end) {
		const struct weir_task *task;
		u64 low, high;

		if (needed || block->first < first || block->last >= end)
			block = weir_block_open(share, from);
		if (IS_ERR_OR_NULL(block))
			return block ? PTR_ERR(block) : count;
		low = clamp(block->first, from, end);
		high = min(block->last + 1, end);
		if (block->tasks) {
			weir_for_each_task(task, block) {
				if (task->offset < low || task->offset >= high ||
				    task->state == WEIR_TASK_FINISHED)
					continue;
				if (needed)
					__set_bit(task->offset - first, needed);
				count++;
			}
		} else {
			if (needed)
				bitmap_set(needed, low - first, high - low);
			count += min_t(u64, block->live, high - low);
		}
		from = high;
		weir_block_tidy(table, block);
	}
	return count;
}

s64 weir_tasks_count(struct weir_share *share, u64 first, u64 end)
{
	s64 count;

	mutex_lock(&share->tasks.lock);
	count = survey(share, first, end, NULL);
	mutex_unlock(&share->tasks.lock);
	return count;
}

int weir_tasks_mark(struct weir_share *share, u64 first, u32 count, unsigned long *needed)
{
	/* Read first: a job that is given out meanwhile is then marked twice, rather than never. */
	u64 next = clamp(weir_tasks_frontier(share), first, first + count);
	s64 result;

	bitmap_set(needed, next - first, first + count - next);
	mutex_lock(&share->tasks.lock);
	result = survey(share, first, next, needed);
	mutex_unlock(&share->tasks.lock);
	return min_t(s64, result, 0);
}
