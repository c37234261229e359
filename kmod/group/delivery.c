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
 * A job that its producer has delayed is taken for the first time once it is due: see job_scan.c.
 * A job in any state but finished is lost if its record retires or is damaged.
 */

#include "group/checkpoint.h"
#include "group/group_partition.h"
#include "group/job_file.h"
#include "group/job_scan.h"

/* After so many retries and delayed jobs a new job has its turn, however many others are due. */
#define RETRIES_IN_A_ROW 16
/* After this many deliveries, a job whose worker dies is delayed, so that others get to run. */
#define DELIVERIES_AT_ONCE 8
#define DELAY_AFTER_DEATH_MS 1000

static void lease(struct weir_cursor *worker, struct weir_take *take, struct weir_job_block *block,
		  struct weir_job *job, ktime_t now)
{
	if (!take->count)
		take->first = job->offset;
	weir_job_set(&weir_gpart_of(worker)->queue.table, block, job, JOB_RUNNING,
		     ktime_add_ms(now, take->lease_ms));
	job->worker = worker;
	job->ticket = take->ticket + take->count++;
	job->deliveries += job->deliveries < U32_MAX;
	take->deliveries = job->deliveries;
	take->flags = (job->alone ? WEIR_TAKE_ALONE : 0) |
		      (job->abandoned ? WEIR_TAKE_ABANDONED : 0);
}

/* Can @job join @take? One take returns a run of consecutive jobs with the same history. */
static bool continues(const struct weir_take *take, const struct weir_job *job)
{
	return job->offset == take->first + take->count &&
	       job->deliveries + 1 == take->deliveries && !job->alone &&
	       take->flags == (job->abandoned ? WEIR_TAKE_ABANDONED : 0);
}

static void interrupt(struct weir_queue *queue, struct weir_job_block *block, struct weir_job *job,
		      ktime_t due)
{
	weir_job_interrupt(job);
	weir_job_set(&queue->table, block, job, JOB_WAITING, due);
	queue->expired = min(queue->expired, job->offset);
}

/* Lease the first run of due jobs in @block that lies at or after the queue's @sweep offset. */
static void retake_from(struct weir_cursor *worker, struct weir_take *take, u32 most,
			struct weir_job_block *block, ktime_t now)
{
	struct weir_queue *queue = &weir_gpart_of(worker)->queue;
	ktime_t due = KTIME_MAX;
	struct weir_job *job;

	weir_for_each_job(job, block) {
		bool wanted = weir_job_due(&queue->table, job) <= now &&
			      job->offset >= queue->sweep && take->count < most;

		/*
		 * A worker may still settle a job whose lease has run out, so take the job from it
		 * only when this take is about to get it.
		 */
		if (wanted && job->state == JOB_RUNNING &&
		    (!take->count || job->offset == take->first + take->count))
			interrupt(queue, block, job, 0);
		if (wanted && (job->state == JOB_WAITING || job->state == JOB_DELAYED) &&
		    (!take->count || continues(take, job))) {
			queue->retries += job->released || job->state == JOB_DELAYED ||
					  job->deliveries >= DELIVERIES_AT_ONCE;
			lease(worker, take, block, job, now);
		}
		due = min(due, weir_job_due(&queue->table, job));
	}
	weir_block_set_due(block, due);
}

/* The sweep goes round by offset, so that a block is read once for all of its due jobs. */
static int retake(struct weir_cursor *worker, struct weir_take *take, u32 most)
{
	struct weir_queue *queue = &weir_gpart_of(worker)->queue;
	ktime_t now = weir_table_now(&queue->table);

	while (!take->count && weir_table_due(&queue->table) <= now) {
		struct weir_job_block *block = weir_table_find_due(&queue->table, queue->sweep,
								   now);

		if (fatal_signal_pending(current))
			return -EINTR;
		if (!block) {
			queue->sweep = 0;
			continue;
		}
		block = weir_block_open(weir_gpart_of(worker), block->first);
		if (IS_ERR(block))
			return PTR_ERR(block);
		if (!block)
			continue;
		now = weir_table_now(&queue->table);
		if (block->jobs)
			retake_from(worker, take, most, block, now);
		queue->sweep = take->count ? take->first + take->count : block->last + 1;
		weir_block_tidy(&queue->table, block);
	}
	return take->count ? 0 : -EAGAIN;
}

static u32 vacancies(const struct weir_queue *queue)
{
	u64 leased = queue->table.count[JOB_RUNNING] + queue->table.count[JOB_COMMITTING];

	return WEIR_TASKS_MAX - min_t(u64, leased, WEIR_TASKS_MAX);
}

/* Lease the first run of new jobs in @block. */
static void take_scanned_from(struct weir_cursor *worker, struct weir_take *take, u32 most,
			      struct weir_job_block *block)
{
	struct weir_queue *queue = &weir_gpart_of(worker)->queue;
	ktime_t now = weir_table_now(&queue->table);
	struct weir_job *job;

	most = min(most, vacancies(queue));
	weir_for_each_job(job, block)
		if (job->state == JOB_NEW && take->count < most &&
		    (!take->count || continues(take, job)))
			lease(worker, take, block, job, now);
}

/* New jobs that a scan has put in the table come before those that it has not reached. */
static int take_scanned(struct weir_cursor *worker, struct weir_take *take, u32 most)
{
	struct weir_queue *queue = &weir_gpart_of(worker)->queue;
	struct weir_job_table *table = &queue->table;

	while (!take->count && weir_table_readable(table, JOB_NEW) && vacancies(queue)) {
		struct weir_job_block *block = weir_table_find(table, table->first_new);

		while (block && (!block->count[JOB_NEW] || block->unreadable))
			block = weir_block_next(block);
		if (WARN_ON_ONCE(!block))
			return -EIO;
		table->first_new = block->first;
		block = weir_block_open(weir_gpart_of(worker), block->first);
		if (IS_ERR(block))
			return PTR_ERR(block);
		if (block && block->jobs) {
			take_scanned_from(worker, take, most, block);
			weir_block_tidy(table, block);
		}
	}
	return 0;
}

static int take_new(struct weir_cursor *worker, struct weir_take *take, u32 most)
{
	struct weir_group_partition *gpart = weir_gpart_of(worker);
	struct weir_queue *queue = &gpart->queue;
	int err = take_scanned(worker, take, most);
	bool needs_scan;
	ktime_t now;
	u64 end;

	queue->retries = 0;
	if (err || take->count)
		return err;
	now = weir_table_now(&queue->table);
	spin_lock(&gpart->part->lock);
	weir_tail_observe(gpart->part);
	queue->next_undelivered = weir_gpart_undelivered(gpart);
	end = max(weir_cursor_end(worker), queue->next_undelivered);
	needs_scan = queue->next_undelivered < weir_scan_needed_end(gpart->part);
	spin_unlock(&gpart->part->lock);

	most = min_t(u64, min(most, vacancies(queue)), end - queue->next_undelivered);
	if (most && needs_scan)
		return -EINPROGRESS;
	while (take->count < most) {
		u32 count = most - take->count;
		struct weir_job_block *block = weir_table_append(&queue->table,
								 queue->next_undelivered, &count);

		if (IS_ERR(block))
			return take->count ? 0 : PTR_ERR(block);
		queue->next_undelivered += count;
		for (u32 i = block->nr - count; i < block->nr; i++)
			lease(worker, take, block, &block->jobs[i], now);
	}
	return take->count ? 0 : -EAGAIN;
}

static bool report_loss(struct weir_group_partition *gpart, struct weir_gap *gap)
{
	struct weir_queue *queue = &gpart->queue;

	weir_with_lock(&gpart->part->lock, weir_gpart_report_rewind(gpart, gap));
	if (!gap->cause && queue->unreported) {
		gap->cause = WEIR_LOSS_OVERRUN;
		gap->first = queue->unreported_first;
		gap->count = queue->unreported;
		queue->unreported = 0;
	} else if (!gap->cause && queue->trimmed) {
		gap->cause = WEIR_LOSS_TRIMMED;
		gap->first = queue->trimmed_first;
		gap->count = queue->trimmed;
		queue->trimmed = 0;
	}
	return gap->cause;
}

/*
 * Is only failed work left? Only a command can bring a failed job back, so no worker waits for one.
 */
static bool is_drained(const struct weir_queue *queue)
{
	return queue->table.live == queue->table.count[JOB_FAILED];
}

static int take_locked(struct weir_cursor *worker, struct weir_take *take, u32 most,
		       const struct weir_gap *removed)
{
	struct weir_group_partition *gpart = weir_gpart_of(worker);
	bool ended = READ_ONCE(gpart->part->topic->ended);
	int err = READ_ONCE(gpart->part->dead) ?: weir_queue_expire(gpart);

	if (err)
		return err;
	weir_queue_pass_removed(gpart, removed);
	if (!report_loss(gpart, &take->gap)) {
		err = -EAGAIN;
		if (gpart->queue.retries >= RETRIES_IN_A_ROW)
			err = take_new(worker, take, most);
		if (err)
			err = retake(worker, take, most);
		if (err == -EAGAIN)
			err = take_new(worker, take, most);
	}
	if (!err)
		weir_queue_update(gpart, false);
	return err == -EAGAIN && ended && is_drained(&gpart->queue) ? -ENOTCONN : err;
}

int weir_queue_take(struct weir_cursor *worker, struct weir_take *take,
		    const struct weir_gap *removed)
{
	struct weir_group_partition *gpart = weir_gpart_of(worker);
	u32 most = take->count;
	int err, scan_err;

	if (!most || !take->lease_ms || take->reserved)
		return -EINVAL;
	*take = (struct weir_take){ .cursor = take->cursor,
				    .lease_ms = take->lease_ms,
				    .ticket = take->ticket };
	weir_offsets_throttle(gpart->offsets);
	scan_err = weir_scan_for_worker(worker);
	mutex_lock(&gpart->queue.lock);
	err = take_locked(worker, take, most, removed);
	mutex_unlock(&gpart->queue.lock);
	if (err == -EINPROGRESS) {
		/* An edge-triggered poller must hear that there is more to look at. */
		wake_up_all(worker->sleeper.wait);
		return scan_err ?: err;
	}
	if (!err && take->gap.cause == WEIR_LOSS_OVERRUN)
		weir_gap_reported(worker, &take->gap);
	return err;
}

/* A pass over the jobs of a range that are in memory, as every leased one is. */
struct run {
	struct weir_job_table *table;
	struct weir_job_block *block;
	struct weir_job *job;
	u64 next;
	u64 end;
};

#define RUN(gpart, first, count) \
	((struct run){ &(gpart)->queue.table, .next = (first), .end = (first) + (count) })

/*
 * Step to the run's next job. Call it until it gives false, since it tidies each block as it leaves
 * it.
 */
static bool run_step(struct run *run)
{
	for (;;) {
		struct weir_job_block *block = run->block;

		if (block && block->jobs && run->job < block->jobs + block->nr &&
		    run->job->offset < run->end) {
			if (run->job->offset >= run->next) {
				run->next = run->job->offset + 1;
				return true;
			}
			run->job++;
			continue;
		}
		if (block) {
			run->next = max(run->next, block->last + 1);
			weir_block_tidy(run->table, block);
		}
		run->block = run->next < run->end ? weir_table_find(run->table, run->next) : NULL;
		if (!run->block)
			return false;
		run->job = run->block->jobs ? weir_block_seek(run->block, run->next) : NULL;
	}
}

static bool has_run(struct weir_cursor *worker, u64 first, u32 count)
{
	struct run run = RUN(weir_gpart_of(worker), first, count);
	u32 own = 0;

	if (count > run.table->count[JOB_RUNNING])
		return false;
	while (run_step(&run))
		own += run.job->worker == worker;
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

static void apply_verdict(struct weir_queue *queue, struct run *run,
			  const struct weir_settle *settle, ktime_t due)
{
	struct weir_job *job = run->job;

	switch (settle->verdict) {
	case WEIR_EXTEND:
		weir_job_set(run->table, run->block, job, JOB_RUNNING, due);
		return;
	case WEIR_RELEASE:
		job->abandoned = false;
		job->released = true;
		weir_job_set(run->table, run->block, job, JOB_WAITING, due);
		break;
	case WEIR_RETURN:
		job->deliveries--;
		queue->sweep = min(queue->sweep, job->offset);
		weir_job_set(run->table, run->block, job, JOB_WAITING, 0);
		break;
	case WEIR_FAIL:
		job->deliveries -= !!(settle->flags & WEIR_SETTLE_UNTRIED);
		weir_job_set(run->table, run->block, job, JOB_FAILED, KTIME_MAX);
		break;
	default:
		weir_job_set(run->table, run->block, job, JOB_FINISHED, KTIME_MAX);
		return;
	}
	/* Its record may have retired while it was leased. */
	queue->expired = min(queue->expired, job->offset);
}

int weir_queue_settle(struct weir_cursor *worker, const struct weir_settle *settle,
		      const char *reason)
{
	struct weir_group_partition *gpart = weir_gpart_of(worker);
	struct run run = RUN(gpart, settle->first, settle->count);
	bool owned, was_full;
	ktime_t due;

	if (!settle_is_valid(settle))
		return -EINVAL;
	if (READ_ONCE(worker->part->dead))
		return READ_ONCE(worker->part->dead);
	mutex_lock(&gpart->queue.lock);
	due = ktime_add_ms(weir_table_now(&gpart->queue.table), settle->ms);
	owned = has_run(worker, settle->first, settle->count);
	was_full = !vacancies(&gpart->queue);
	while (owned && run_step(&run)) {
		apply_verdict(&gpart->queue, &run, settle, due);
		if (settle->reason_length)
			weir_job_set_reason(run.table, run.block, run.job, reason,
					    settle->reason_length);
	}
	if (owned && settle->verdict == WEIR_LOSE)
		weir_queue_give_up(gpart, settle->first, run.end, settle->count);
	if (owned)
		weir_queue_update(gpart, settle->verdict != WEIR_ACK || was_full ||
						 READ_ONCE(worker->part->topic->ended));
	mutex_unlock(&gpart->queue.lock);
	if (settle->verdict == WEIR_FAIL)
		weir_offsets_throttle(gpart->offsets);
	return owned ? 0 : -ESTALE;
}

int weir_queue_begin_commit(struct weir_cursor *worker, u64 first, u32 count)
{
	struct weir_queue *queue = &weir_gpart_of(worker)->queue;
	struct run run = RUN(weir_gpart_of(worker), first, count);
	bool owned;

	mutex_lock(&queue->lock);
	owned = has_run(worker, first, count);
	while (owned && run_step(&run))
		weir_job_set(run.table, run.block, run.job, JOB_COMMITTING, KTIME_MAX);
	mutex_unlock(&queue->lock);
	return owned ? 0 : -ESTALE;
}

/*
 * Move the jobs that a transaction holds to @state. If it holds none, the group may have stopped
 * being a queue, so its offset is left alone.
 */
static void end_commit(struct weir_group_partition *gpart, u64 first, u32 count,
		       enum weir_job_state state)
{
	bool wake = state == JOB_WAITING || !vacancies(&gpart->queue) ||
		    READ_ONCE(gpart->part->topic->ended);
	struct run run = RUN(gpart, first, count);
	bool any = false;

	while (run_step(&run)) {
		if (run.job->state != JOB_COMMITTING)
			continue;
		weir_job_set(run.table, run.block, run.job, state,
			     state == JOB_WAITING ? 0 : KTIME_MAX);
		any = true;
	}
	if (any)
		weir_queue_update(gpart, wake);
}

void weir_queue_abort_commit(struct weir_group_partition *gpart, u64 first, u32 count)
{
	mutex_lock(&gpart->queue.lock);
	gpart->queue.expired = min(gpart->queue.expired, first);
	end_commit(gpart, first, count, JOB_WAITING);
	mutex_unlock(&gpart->queue.lock);
}

void weir_queue_finish(struct weir_group_partition *gpart, u64 first, u32 count, u64 stamp)
{
	mutex_lock(&gpart->queue.lock);
	weir_with_lock(&gpart->part->lock, gpart->stamp = stamp);
	end_commit(gpart, first, count, JOB_FINISHED);
	mutex_unlock(&gpart->queue.lock);
}

void weir_queue_abandon(struct weir_cursor *worker)
{
	ktime_t later = ktime_add_ms(ktime_get_boottime(), DELAY_AFTER_DEATH_MS);
	struct weir_queue *queue = &weir_gpart_of(worker)->queue;
	struct weir_job_block *block;
	struct weir_job *job;
	bool any = false;

	mutex_lock(&queue->lock);
	block = queue->table.count[JOB_RUNNING] ? weir_table_find(&queue->table, 0) : NULL;
	for (; block; block = weir_block_next(block)) {
		if (!block->count[JOB_RUNNING])
			continue;
		weir_for_each_job(job, block) {
			if (job->worker != worker)
				continue;
			interrupt(queue, block, job,
				  job->deliveries < DELIVERIES_AT_ONCE ? 0 : later);
			queue->sweep = min(queue->sweep, job->offset);
			any = true;
		}
	}
	if (any)
		weir_queue_update(weir_gpart_of(worker), true);
	mutex_unlock(&queue->lock);
}

/* Would a take give something? The caller holds the queue's lock and the partition's. */
static bool has_news(struct weir_cursor *worker, ktime_t now)
{
	const struct weir_group_partition *gpart = weir_gpart_of(worker);
	const struct weir_queue *queue = &gpart->queue;
	const struct weir_job_block *oldest = weir_table_find(&queue->table, queue->expired);
	u64 start = weir_partition_start(gpart->part);

	if (gpart->part->dead || gpart->rewound || queue->unreported || queue->trimmed)
		return true;
	if (oldest && queue->expired < start && oldest->first < start && !oldest->unreadable)
		return true;
	if (vacancies(queue) && (weir_table_readable(&queue->table, JOB_NEW) ||
				 weir_gpart_undelivered(gpart) < weir_cursor_end(worker)))
		return true;
	return weir_table_due(&queue->table) <= now ||
	       (is_drained(queue) && READ_ONCE(gpart->part->topic->ended));
}

bool weir_queue_poll(struct weir_cursor *worker)
{
	struct weir_partition *part = worker->part;
	struct weir_queue *queue = &weir_gpart_of(worker)->queue;
	ktime_t now;
	bool ready;

	mutex_lock(&queue->lock);
	now = weir_table_now(&queue->table);
	spin_lock(&part->lock);
	weir_tail_watch(part);
	ready = has_news(worker, now);
	if (!ready)
		weir_partition_arm(part, &worker->sleeper);
	spin_unlock(&part->lock);
	if (!ready)
		weir_job_alarm_set(&queue->alarm, weir_table_due(&queue->table),
				   queue->table.count[JOB_DELAYED], queue->table.wall_offset);
	mutex_unlock(&queue->lock);
	return ready;
}
