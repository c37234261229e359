// SPDX-License-Identifier: GPL-2.0
/*
 * Finding a queue's delayed jobs in the log.
 *
 * A queue gives out new offsets without reading their records. That is right only after the
 * partition's last delayed record. Up to there, a scan first puts every job in the table: as
 * delayed, with its due time, or as new. It reads only segments that are flagged, and the records
 * only of batches that are. Aborted records are found in the same way, and left out.
 *
 * A scan works to a budget, and holds the queue's lock for one batch at a time.
 */

#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <weir/delay.h>
#include <weir/jobs.h>

#include "base/user.h"
#include "group/checkpoint.h"
#include "group/job_scan.h"
#include "group/offsets.h"
#include "segment/walk.h"

/* A budget counts jobs, and one for so many bytes that are read. */
#define BYTES_AS_ONE_JOB 512
#define CALL_BUDGET 4096
/* Scanning ahead stops at this many jobs that only wait for a worker, or this much unsaved memory. */
#define AHEAD_NEW_JOBS SZ_64K
#define AHEAD_UNSAVED SZ_1M
#define UNREADABLE_REASON "the disk could not give its due time"

struct scan {
	struct weir_group_partition *gpart;
	u64 limit;
	long budget;
	bool insists; /* it passes what the disk cannot read, rather than give -EIO */
	u64 next; /* the queue's next undelivered offset, when its lock was last held */
	struct weir_delays delays;
	bool compacted; /* the segment that it is reading; then a gap is no loss */
};

/* Offsets that go into the table together, from the scan's next on. */
struct stretch {
	u64 end;
	bool removed; /* a rewritten segment leaves them out */
	bool aborted; /* they are of a transaction that was aborted */
	bool unreadable; /* they may be delayed, and the disk cannot say */
	const struct weir_batch_view *batch; /* if it has delayed jobs; then @records are its own */
	struct weir_span records;
};

/* When a batch was appended, by CLOCK_BOOTTIME. Whatever the clock has done, it is not after @now. */
static ktime_t time_of_append(const struct scan *scan, const struct weir_batch_view *batch,
			      ktime_t now)
{
	bool known = scan->delays.wall_offset && batch->offset >= scan->delays.since;
	u64 wall = now + (known ? scan->delays.wall_offset : scan->gpart->queue.table.wall_offset);

	return now - min_t(u64, wall - min(batch->time, wall), WEIR_DELAY_MAX);
}

/* Give the state to a job that was just appended to the table. */
static void place_job(struct scan *scan, struct stretch *stretch, struct weir_job_block *block,
		      struct weir_job *job, ktime_t now)
{
	struct weir_job_table *table = &scan->gpart->queue.table;
	struct weir_record_view record;
	struct weir_delay delay;

	/* The fault may pass, and a worker would then run the job early. */
	if (stretch->unreadable) {
		weir_job_set(table, block, job, JOB_FAILED, KTIME_MAX);
		weir_job_set_reason(table, block, job, UNREADABLE_REASON,
				    strlen(UNREADABLE_REASON));
		return;
	}
	if (stretch->batch && weir_record_next(&stretch->records, &record) &&
	    weir_delay_find(record.headers, &delay) > 0) {
		ktime_t due = ms_to_ktime(delay.ms);

		if (!delay.is_time)
			due += time_of_append(scan, stretch->batch, now);
		if (due - (delay.is_time ? table->wall_offset : 0) > now) {
			weir_job_delay(table, block, job, due, delay.is_time);
			return;
		}
	}
	weir_job_set(table, block, job, JOB_NEW, KTIME_MAX);
}

static int add_jobs(struct scan *scan, struct stretch *stretch)
{
	struct weir_queue *queue = &scan->gpart->queue;
	ktime_t now = weir_table_now(&queue->table);
	struct weir_record_view passed;

	for (u64 at = stretch->batch ? stretch->batch->offset : U64_MAX;
	     at < queue->next_undelivered; at++)
		weir_record_next(&stretch->records, &passed);
	while (queue->next_undelivered < stretch->end) {
		u32 count = min_t(u64, stretch->end - queue->next_undelivered, WEIR_BLOCK_TASKS);
		struct weir_job_block *block = weir_table_append(&queue->table,
								 queue->next_undelivered, &count);

		if (IS_ERR(block))
			return PTR_ERR(block);
		for (u32 i = block->nr - count; i < block->nr; i++)
			place_job(scan, stretch, block, &block->jobs[i], now);
		queue->next_undelivered += count;
		scan->budget -= count;
	}
	return 0;
}

static bool is_queue(const struct weir_group_partition *gpart)
{
	return READ_ONCE(gpart->offsets->sharing) == WEIR_SHARE_QUEUE;
}

/* -ESTALE if another scan, or a reset, has moved the queue since the lock was last held. */
static int add_stretch(struct scan *scan, struct stretch stretch)
{
	struct weir_group_partition *gpart = scan->gpart;
	struct weir_gap gap = { .first = scan->next };
	int err = 0;

	stretch.end = min(stretch.end, scan->limit);
	if (!stretch.batch && !stretch.removed && !stretch.aborted)
		stretch.end = min(stretch.end, scan->next + CALL_BUDGET);
	if (stretch.end <= scan->next)
		return 0;
	mutex_lock(&gpart->queue.lock);
	if (!is_queue(gpart) || weir_queue_refresh(gpart) != scan->next) {
		err = -ESTALE;
	} else if (stretch.removed || stretch.aborted) {
		gap.count = stretch.end - gap.first;
		if (stretch.removed && !scan->compacted &&
		    weir_locked(&gpart->part->lock, gap.first >= gpart->pin.reset_end))
			gap.cause = WEIR_LOSS_OVERRUN;
		weir_queue_pass_removed(gpart, &gap);
	} else {
		err = add_jobs(scan, &stretch);
		/* This asks for a checkpoint, which would try a failed scan again for ever. */
		if (gpart->queue.next_undelivered > scan->next)
			weir_queue_update(gpart, false);
	}
	scan->next = gpart->queue.next_undelivered;
	mutex_unlock(&gpart->queue.lock);
	return err;
}

/* Add the jobs of the flagged batch that @walk has just found. */
static int add_delayed(struct scan *scan, struct weir_walk *walk)
{
	const struct weir_batch_view *batch = &walk->batch;
	struct weir_user *user = scan->gpart->offsets->user;
	u8 *copy = weir_user_alloc(user, batch->length, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	struct weir_batch_parts parts;
	int err;

	if (IS_ERR(copy))
		return PTR_ERR(copy);
	err = weir_walk_gather(walk, walk->position, batch->length, NULL, copy);
	if (!err && !weir_batch_open(copy, batch, &parts))
		err = -EBADMSG;
	if (!err)
		err = add_stretch(scan, (struct stretch){ .end = batch->offset + batch->count,
							  .batch = batch,
							  .records = parts.records });
	weir_user_free(user, copy, batch->length);
	return err;
}

/* Deal with the batch that is due at @walk's place, and step over it once it is in the table. */
static int scan_batch(struct scan *scan, struct weir_walk *walk)
{
	const struct weir_batch_view *batch = &walk->batch;
	int err = weir_walk_check(walk, true);

	if (err)
		return err;
	err = add_stretch(scan, (struct stretch){ .end = batch->offset, .removed = true });
	if (!err && batch->offset + batch->count > scan->next && scan->next < scan->limit) {
		/* In doubt they become new jobs, as damaged records do. */
		bool aborted = walk->uncommitted && !weir_segment_may_lack_commits(walk->segment);

		scan->budget -= batch->length / BYTES_AS_ONE_JOB;
		if ((batch->flags & WEIR_BATCH_DELAYED) && !walk->uncommitted)
			err = add_delayed(scan, walk);
		else
			err = add_stretch(scan,
					  (struct stretch){ .end = batch->offset + batch->count,
							    .aborted = aborted });
	}
	if (!err && batch->offset + batch->count <= scan->next)
		weir_walk_advance(walk);
	return err;
}

static bool goes_on(const struct scan *scan)
{
	return scan->budget > 0 && scan->next < scan->limit;
}

/* Damaged records become new jobs, since it is for a worker to report their loss. */
static int scan_segment(struct scan *scan, struct weir_walk *walk, struct weir_mark from)
{
	bool rewritten = walk->segment->rewrite.generation;
	int err = 0;

	weir_walk_jump(walk, from);
	while (!err && goes_on(scan) && scan->next < walk->end) {
		bool unreadable = walk->io_error && (READ_ONCE(walk->segment->delayed) ||
						     READ_ONCE(walk->segment->has_open_batches));

		if (walk->offset > scan->next)
			err = add_stretch(scan, (struct stretch){ .end = walk->offset,
								  .unreadable = unreadable });
		else if (weir_walk_done(walk))
			err = add_stretch(scan, (struct stretch){ .end = walk->end,
								  .removed = rewritten });
		else
			err = scan_batch(scan, walk);
		if (err == -EBADMSG)
			err = walk->io_error && !scan->insists ? -EIO : weir_walk_resync(walk);
	}
	return err;
}

/* Read @walk's segment from the index's mark, or from where the last scan ended if that is nearer. */
static int resume_segment(struct scan *scan, struct weir_walk *walk)
{
	struct weir_queue *queue = &scan->gpart->queue;
	const struct weir_segment *segment = walk->segment;
	u32 count = scan->next - segment->base;
	struct weir_mark from;
	int err = count ? weir_walk_index(walk) : 0;

	if (err)
		return err;
	scan->compacted = segment->rewrite.compacted;
	from = weir_index_by_count(&segment->index, count);
	mutex_lock(&queue->lock);
	if (queue->scanned_id == segment->id && queue->scanned.count <= count &&
	    queue->scanned.count > from.count)
		from = queue->scanned;
	mutex_unlock(&queue->lock);

	/* A rewritten segment may have no batch, and a jump would then pass for damage. */
	if (!walk->length && segment->rewrite.generation)
		return add_stretch(scan, (struct stretch){ .end = walk->end, .removed = true });
	err = scan_segment(scan, walk, from);

	mutex_lock(&queue->lock);
	queue->scanned_id = weir_walk_done(walk) && segment->rewrite.generation ? 0 : segment->id;
	queue->scanned = weir_walk_mark(walk);
	mutex_unlock(&queue->lock);
	return err;
}

/* Begin @walk if the scan's next offset must be read. If not, returns where that may change. */
static u64 find_segment(struct scan *scan, struct weir_walk *walk)
{
	struct weir_partition *part = scan->gpart->part;
	int index = weir_ring_find(part, scan->next);
	struct weir_segment *segment = index < 0 ? NULL : part->ring.segments[index];

	lockdep_assert_held(&part->lock);
	if (!segment || scan->next >= weir_segment_end(segment))
		return index + 1 < part->ring.nr ? part->ring.segments[index + 1]->base : U64_MAX;
	if (segment->delayed || segment->has_open_batches || segment->rewrite.generation)
		weir_walk_begin_whole(walk, segment);
	return weir_segment_end(segment);
}

/* Take the scan on within one segment. */
static int scan_step(struct scan *scan)
{
	struct weir_group_partition *gpart = scan->gpart;
	struct weir_partition *part = gpart->part;
	struct weir_walk walk = {};
	u64 end;
	int err;

	mutex_lock(&gpart->queue.lock);
	err = is_queue(gpart) ? weir_queue_expire(gpart) : -ENOENT;
	if (!err)
		scan->next = weir_queue_refresh(gpart);
	mutex_unlock(&gpart->queue.lock);

	spin_lock(&part->lock);
	err = err ?: part->dead;
	scan->delays = part->appender.delays;
	scan->limit = min3(scan->limit, weir_scan_needed_end(part), weir_partition_stable(part));
	end = err || !goes_on(scan) ? 0 : find_segment(scan, &walk);
	spin_unlock(&part->lock);

	if (walk.segment)
		err = resume_segment(scan, &walk);
	else if (!err)
		err = add_stretch(scan, (struct stretch){ .end = end });
	weir_walk_end(&walk);
	return err == -ESTALE ? 0 : err;
}

/* 1 if the budget ran out first. */
static int run_scan(struct scan *scan)
{
	int err;

	do {
		err = scan_step(scan);
		/* Even a step that others have made needless counts, so that every scan ends. */
		scan->budget -= 16;
		cond_resched();
	} while (!err && goes_on(scan));
	return err ?: scan->next < scan->limit;
}

/* This takes no lock, since it is all that a topic without delays pays. */
static bool may_have_work(const struct weir_group_partition *gpart)
{
	return weir_scan_needed_end(gpart->part) > READ_ONCE(gpart->queue.next_undelivered);
}

static u64 count_new(struct weir_queue *queue)
{
	u64 count;

	mutex_lock(&queue->lock);
	count = weir_table_readable(&queue->table, JOB_NEW);
	mutex_unlock(&queue->lock);
	return count;
}

int weir_scan_for_worker(struct weir_cursor *worker)
{
	struct scan scan = { weir_gpart_of(worker), .budget = CALL_BUDGET, .insists = true };

	if (likely(!may_have_work(scan.gpart)) || count_new(&scan.gpart->queue))
		return 0;
	scan.limit = weir_locked(&worker->part->lock, weir_cursor_end(worker));
	return min(run_scan(&scan), 0);
}

/* Any worker may be given what is in the table, so that must be what the followers have confirmed. */
static u64 limit_for_all(struct weir_partition *part)
{
	u64 limit;

	spin_lock(&part->lock);
	weir_replication_review(part);
	limit = list_empty(&part->replication.followers) ? U64_MAX :
							   part->replication.high_watermark;
	/* The journal may yet commit what looks aborted. */
	if (part->stable.loading)
		limit = 0;
	spin_unlock(&part->lock);
	return limit;
}

/* The kernel's own work is never refused memory, so it must keep to the user's limits itself. */
static bool may_scan_ahead(struct weir_group_partition *gpart)
{
	const struct weir_group_offsets *offsets = gpart->offsets;

	return may_have_work(gpart) && is_queue(gpart) && !READ_ONCE(offsets->error) &&
	       !weir_user_at_limit(offsets->user, WEIR_JOB_BYTES) &&
	       !weir_user_at_limit(offsets->user, WEIR_MEMORY) &&
	       count_new(&gpart->queue) < AHEAD_NEW_JOBS;
}

void weir_scan_ahead(struct weir_group_partition *gpart)
{
	if (may_scan_ahead(gpart) &&
	    atomic_long_read(&gpart->offsets->job_account.unsaved) < AHEAD_UNSAVED)
		run_scan(&(struct scan){ gpart, limit_for_all(gpart->part), CALL_BUDGET });
}

void weir_scan_group_ahead(struct weir_group_offsets *offsets, long *budget)
{
	struct weir_group_partition *gpart;

	weir_for_each(gpart, &offsets->gparts) {
		struct scan scan = { gpart, .budget = *budget };
		u64 before = READ_ONCE(gpart->queue.next_undelivered);

		if (*budget <= 0)
			return;
		if (!may_scan_ahead(gpart))
			continue;
		scan.limit = limit_for_all(gpart->part);
		run_scan(&scan);
		/* Only progress may ask for another checkpoint, or a stuck scan would never rest. */
		if (scan.next > before)
			*budget = scan.budget;
	}
}

int weir_scan_upto(struct weir_group_partition *gpart, u64 end)
{
	struct scan scan = { gpart, min(end, limit_for_all(gpart->part)) };
	int result = may_have_work(gpart);

	while (result > 0) {
		weir_offsets_throttle(gpart->offsets);
		scan.budget = CALL_BUDGET;
		result = fatal_signal_pending(current) ? -EINTR : run_scan(&scan);
	}
	return result;
}

int weir_scan_for_replay(struct weir_group_partition *gpart, u64 end)
{
	struct scan scan = { gpart, end, LONG_MAX, .insists = true };

	return may_have_work(gpart) ? run_scan(&scan) : 0;
}
