// SPDX-License-Identifier: GPL-2.0
/* Queue groups: leasing records to workers, and learning what became of them. */

#include <linux/slab.h>

#include "books.h"
#include "cursor.h"
#include "ledger.h"
#include "tail.h"
#include "user.h"
#include "wait.h"

/* Timers grow coarse with distance, so a long wait is taken in steps. */
#define LONGEST_SLEEP_MS (30 * MSEC_PER_SEC)

struct weir_task {
	u64 offset;
	ktime_t due; /* when its lease or its delay ends */
	struct weir_cursor *worker; /* only ever compared */
	u32 deliveries;
	bool finished;
};

void weir_tasks_init(struct weir_share *share)
{
	mutex_init(&share->tasks.lock);
}

static void set_array(struct weir_share *share, struct weir_task *all, u32 capacity)
{
	struct weir_tasks *tasks = &share->tasks;

	kvfree(tasks->all);
	weir_user_uncharge(share->ledger->user, WEIR_MEMORY, tasks->capacity * sizeof(*all));
	tasks->all = all;
	tasks->capacity = capacity;
}

void weir_tasks_clear(struct weir_share *share)
{
	struct weir_tasks *tasks = &share->tasks;

	mutex_lock(&tasks->lock);
	set_array(share, NULL, 0);
	tasks->oldest = 0;
	tasks->nr = 0;
	tasks->live = 0;
	mutex_unlock(&tasks->lock);
}

/* Make room for @count more at the end. Half the array stays free, so this is seldom. */
static int make_room(struct weir_share *share, u32 count)
{
	struct weir_tasks *tasks = &share->tasks;
	u32 capacity = max(16U, 2 * (tasks->live + count)), nr = 0;
	struct weir_task *all = tasks->all;

	if (tasks->nr + count <= tasks->capacity)
		return 0;
	if (capacity > tasks->capacity) {
		int err = weir_user_charge(share->ledger->user, WEIR_MEMORY,
					   capacity * sizeof(*all));

		if (err)
			return err;
		/* Not charged to a cgroup, which could hold up the scribe behind this lock. */
		all = kvmalloc_array(capacity, sizeof(*all), GFP_KERNEL);
		if (!all) {
			weir_user_uncharge(share->ledger->user, WEIR_MEMORY,
					   capacity * sizeof(*all));
			return -ENOMEM;
		}
	}
	for (u32 i = tasks->oldest; i < tasks->nr; i++)
		if (!tasks->all[i].finished)
			all[nr++] = tasks->all[i];
	if (all != tasks->all)
		set_array(share, all, capacity);
	tasks->oldest = 0;
	tasks->nr = nr;
	return 0;
}

static void finish(struct weir_tasks *tasks, struct weir_task *task)
{
	task->finished = true;
	task->worker = NULL;
	tasks->live--;
}

static void set_due(struct weir_tasks *tasks, struct weir_task *task, struct weir_cursor *worker,
		    ktime_t due)
{
	task->worker = worker;
	task->due = due;
	tasks->next_due = min(tasks->next_due, due);
}

/* Bring the share's offset up to the oldest unfinished record. */
static void update(struct weir_share *share, bool wake)
{
	struct weir_tasks *tasks = &share->tasks;

	while (tasks->oldest < tasks->nr && tasks->all[tasks->oldest].finished)
		tasks->oldest++;
	spin_lock(&share->part->lock);
	weir_share_commit(share, tasks->live ? tasks->all[tasks->oldest].offset : tasks->frontier);
	if (wake)
		weir_partition_wake(share->part);
	spin_unlock(&share->part->lock);
	weir_books_changed(share->ledger);
}

static void lose(struct weir_gap *gap, u64 first, u64 count)
{
	if (!gap->cause)
		gap->first = first;
	gap->cause = WEIR_LOSS_OVERRUN;
	gap->count += count;
}

/* Lease the first run of tasks that are due again. Those below @start are lost instead. */
static void retake(struct weir_cursor *worker, struct weir_take *take, u32 most, u64 start,
		   ktime_t now)
{
	struct weir_tasks *tasks = &worker->share->tasks;

	tasks->next_due = KTIME_MAX;
	for (u32 i = tasks->oldest; i < tasks->nr; i++) {
		struct weir_task *task = &tasks->all[i];
		bool due = !task->finished && task->due <= now;
		bool continues = task->offset == take->first + take->count &&
				 task->deliveries + 1 == take->deliveries;

		if (due && task->offset < start) {
			lose(&take->gap, task->offset, 1);
			finish(tasks, task);
		} else if (due && !take->gap.cause && take->count < most &&
			   (!take->count || continues)) {
			if (!take->count++)
				take->first = task->offset;
			take->deliveries = ++task->deliveries;
			set_due(tasks, task, worker, ktime_add_ms(now, take->lease_ms));
		} else if (!task->finished) {
			tasks->next_due = min(tasks->next_due, task->due);
		}
	}
}

static int take_new(struct weir_cursor *worker, struct weir_take *take, u32 most, u64 end,
		    ktime_t now)
{
	struct weir_tasks *tasks = &worker->share->tasks;
	u32 vacant = WEIR_TASKS_MAX - min_t(u32, tasks->live, WEIR_TASKS_MAX);
	u32 count = min_t(u64, min(most, vacant), end - tasks->frontier);
	int err = count ? make_room(worker->share, count) : -EAGAIN;

	if (err)
		return err;
	take->first = tasks->frontier;
	take->count = count;
	take->deliveries = 1;
	tasks->live += count;
	while (count--) {
		struct weir_task *task = &tasks->all[tasks->nr++];

		*task = (struct weir_task){ .offset = tasks->frontier++, .deliveries = 1 };
		set_due(tasks, task, worker, ktime_add_ms(now, take->lease_ms));
	}
	return 0;
}

/* Needs the partition's lock too. */
static u64 frontier(const struct weir_share *share)
{
	return share->tasks.live ? share->tasks.frontier : weir_share_next(share);
}

static int take_locked(struct weir_cursor *worker, struct weir_take *take, u32 most)
{
	struct weir_share *share = worker->share;
	struct weir_partition *part = share->part;
	bool ended = READ_ONCE(part->topic->ended);
	struct weir_tasks *tasks = &share->tasks;
	ktime_t now = ktime_get();
	u64 start, end;
	int err;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	err = part->dead;
	start = weir_partition_start(part);
	tasks->frontier = frontier(share);
	end = max(weir_cursor_end(worker), tasks->frontier);
	if (!err)
		weir_share_tell_rewind(share, &take->gap);
	spin_unlock(&part->lock);
	if (err || take->gap.cause)
		return err;

	if (tasks->live && tasks->next_due <= now)
		retake(worker, take, most, start, now);
	if (!take->count && tasks->frontier < start) {
		lose(&take->gap, tasks->frontier, start - tasks->frontier);
		tasks->frontier = start;
	}
	if (!take->count && !take->gap.cause)
		err = take_new(worker, take, most, end, now);
	if (!err)
		update(share, false);
	return err == -EAGAIN && ended && !tasks->live ? -ENOTCONN : err;
}

int weir_tasks_take(struct weir_cursor *worker, struct weir_take *take)
{
	struct weir_share *share = worker->share;
	u32 most = take->count;
	int err;

	if (!most || !take->lease_ms)
		return -EINVAL;
	*take = (struct weir_take){ .cursor = take->cursor, .lease_ms = take->lease_ms };
	mutex_lock(&share->tasks.lock);
	err = take_locked(worker, take, most);
	mutex_unlock(&share->tasks.lock);
	if (!err && take->gap.cause == WEIR_LOSS_OVERRUN) {
		/* Unlike a reader's, these need not be next to each other, or new. */
		spin_lock(&share->part->lock);
		share->lost += take->gap.count;
		spin_unlock(&share->part->lock);
		weir_gap_reported(worker, &take->gap);
	}
	return err;
}

/* The place of the first task at or after @offset. */
static u32 find_task(const struct weir_tasks *tasks, u64 offset)
{
	u32 low = tasks->oldest, high = tasks->nr;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (tasks->all[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The run's first task, if all of it is @worker's. */
static struct weir_task *find_run(struct weir_cursor *worker, u64 first, u32 count)
{
	struct weir_tasks *tasks = &worker->share->tasks;
	u32 low = find_task(tasks, first);

	if (count > tasks->nr - low)
		return NULL;
	for (u32 i = 0; i < count; i++)
		if (tasks->all[low + i].offset != first + i || tasks->all[low + i].worker != worker)
			return NULL;
	return &tasks->all[low];
}

int weir_tasks_settle(struct weir_cursor *worker, const struct weir_settle *settle)
{
	struct weir_tasks *tasks = &worker->share->tasks;
	ktime_t due = ktime_add_ms(ktime_get(), settle->ms);
	bool timed = settle->verdict == WEIR_RELEASE || settle->verdict == WEIR_EXTEND;
	struct weir_task *run;
	bool was_full;

	if (settle->verdict > WEIR_RETURN || !settle->count || (settle->ms && !timed))
		return -EINVAL;
	if (READ_ONCE(worker->part->dead))
		return READ_ONCE(worker->part->dead);
	mutex_lock(&tasks->lock);
	run = find_run(worker, settle->first, settle->count);
	was_full = tasks->live >= WEIR_TASKS_MAX;
	for (u32 i = 0; run && i < settle->count; i++) {
		if (settle->verdict == WEIR_ACK)
			finish(tasks, &run[i]);
		else
			set_due(tasks, &run[i], settle->verdict == WEIR_EXTEND ? worker : NULL,
				due);
		run[i].deliveries -= settle->verdict == WEIR_RETURN;
	}
	if (run)
		update(worker->share, settle->verdict != WEIR_ACK || was_full ||
					      READ_ONCE(worker->part->topic->ended));
	mutex_unlock(&tasks->lock);
	return run ? 0 : -ESTALE;
}

int weir_tasks_claim(struct weir_cursor *worker, u64 first, u32 count)
{
	struct weir_tasks *tasks = &worker->share->tasks;
	struct weir_task *run;

	mutex_lock(&tasks->lock);
	run = find_run(worker, first, count);
	for (u32 i = 0; run && i < count; i++)
		set_due(tasks, &run[i], NULL, KTIME_MAX);
	mutex_unlock(&tasks->lock);
	return run ? 0 : -ESTALE;
}

void weir_tasks_unclaim(struct weir_share *share, u64 first, u32 count)
{
	struct weir_tasks *tasks = &share->tasks;

	mutex_lock(&tasks->lock);
	for (u32 i = find_task(tasks, first); i < tasks->nr && tasks->all[i].offset < first + count;
	     i++)
		if (tasks->all[i].due == KTIME_MAX)
			set_due(tasks, &tasks->all[i], NULL, 0);
	if (tasks->live)
		update(share, true);
	mutex_unlock(&tasks->lock);
}

static void finish_range(struct weir_tasks *tasks, u64 first, u64 end)
{
	for (u32 i = find_task(tasks, first); i < tasks->nr && tasks->all[i].offset < end; i++)
		if (!tasks->all[i].finished)
			finish(tasks, &tasks->all[i]);
}

void weir_tasks_finish(struct weir_share *share, u64 first, u32 count, u64 stamp)
{
	struct weir_tasks *tasks = &share->tasks;
	u32 live;

	mutex_lock(&tasks->lock);
	spin_lock(&share->part->lock);
	share->stamp = stamp;
	spin_unlock(&share->part->lock);
	live = tasks->live;
	finish_range(tasks, first, first + count);
	/* With none, the group may have become another kind meanwhile. */
	if (live)
		update(share, live >= WEIR_TASKS_MAX || READ_ONCE(share->part->topic->ended));
	mutex_unlock(&tasks->lock);
}

int weir_tasks_catch_up(struct weir_share *share, u64 done, u64 taken)
{
	struct weir_tasks *tasks = &share->tasks;
	u64 missing;
	int err;

	mutex_lock(&tasks->lock);
	spin_lock(&share->part->lock);
	tasks->frontier = max(frontier(share), done);
	spin_unlock(&share->part->lock);
	finish_range(tasks, 0, done);
	missing = max(taken, tasks->frontier) - tasks->frontier;
	err = missing > WEIR_DISK_TASKS_MAX - tasks->live ? -EOVERFLOW : make_room(share, missing);
	for (; !err && missing; missing--) {
		tasks->all[tasks->nr++] = (struct weir_task){ .offset = tasks->frontier++ };
		tasks->live++;
	}
	tasks->next_due = 0;
	update(share, false);
	mutex_unlock(&tasks->lock);
	return err;
}

void weir_tasks_abandon(struct weir_cursor *worker)
{
	struct weir_tasks *tasks = &worker->share->tasks;
	bool any = false;

	mutex_lock(&tasks->lock);
	for (u32 i = tasks->oldest; i < tasks->nr; i++) {
		if (tasks->all[i].worker == worker) {
			set_due(tasks, &tasks->all[i], NULL, 0);
			any = true;
		}
	}
	if (any)
		update(worker->share, true);
	mutex_unlock(&tasks->lock);
}

bool weir_tasks_poll(struct weir_cursor *worker)
{
	struct weir_share *share = worker->share;
	struct weir_partition *part = share->part;
	struct weir_tasks *tasks = &share->tasks;
	s64 left_ms;
	bool ready;

	mutex_lock(&tasks->lock);
	left_ms = ktime_ms_delta(tasks->next_due, ktime_get());
	spin_lock(&part->lock);
	weir_tail_watch(part);
	ready = part->dead || share->rewound || (tasks->live && tasks->next_due <= ktime_get()) ||
		(tasks->live < WEIR_TASKS_MAX && frontier(share) < weir_cursor_end(worker)) ||
		(!tasks->live && READ_ONCE(part->topic->ended));
	if (!ready) {
		weir_partition_arm(part, &worker->sleeper);
		/* Each pass of the keeper ends by waking the sleepers. */
		if (tasks->live)
			weir_job_kick_in(&part->keeper,
					 msecs_to_jiffies(clamp_t(s64, left_ms - left_ms / 8, 1,
								  LONGEST_SLEEP_MS)));
	}
	spin_unlock(&part->lock);
	mutex_unlock(&tasks->lock);
	return ready;
}

u32 weir_tasks_leased(const struct weir_share *share)
{
	u32 leased = 0;

	for (u32 i = share->tasks.oldest; i < share->tasks.nr; i++)
		leased += !!share->tasks.all[i].worker;
	return leased;
}

void weir_tasks_save(const struct weir_share *share, struct weir_disk_task *disk)
{
	for (u32 i = share->tasks.oldest; i < share->tasks.nr; i++) {
		const struct weir_task *task = &share->tasks.all[i];

		if (task->finished)
			continue;
		disk->offset = cpu_to_le64(task->offset);
		disk->deliveries = cpu_to_le32(task->deliveries);
		disk++;
	}
}

int weir_tasks_load(struct weir_share *share, const struct weir_disk_task *disk, u32 nr)
{
	struct weir_tasks *tasks = &share->tasks;
	u64 least = 0;
	int err;

	if (!nr)
		return 0;
	mutex_lock(&tasks->lock);
	tasks->frontier = share->committed;
	err = make_room(share, nr);
	for (u32 i = 0; i < nr && !err; i++) {
		u64 offset = le64_to_cpu(disk[i].offset);

		if (offset < least || offset >= tasks->frontier)
			continue;
		tasks->all[tasks->nr++] = (struct weir_task){
			.offset = offset, .deliveries = le32_to_cpu(disk[i].deliveries)
		};
		tasks->live++;
		least = offset + 1;
	}
	if (!err)
		update(share, false);
	mutex_unlock(&tasks->lock);
	return err;
}
