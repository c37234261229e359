// SPDX-License-Identifier: GPL-2.0
/*
 * Which of a partition's jobs a queue has yet to finish. delivery.c gives them to workers.
 *
 *	 finished | in the table, or finished | not yet looked at
 *	----------+---------------------------+-----------------> offsets
 *	      committed                next_undelivered
 */

#include <linux/bitmap.h>

#include "group/checkpoint.h"
#include "group/group_partition.h"
#include "group/job_file.h"

static void clear(struct weir_queue *queue)
{
	weir_table_clear(&queue->table);
	weir_job_alarm_cancel(&queue->alarm);
	queue->next_undelivered = 0;
	queue->expired = 0;
	queue->unreported = 0;
	queue->trimmed = 0;
}

void weir_queue_clear(struct weir_group_partition *gpart)
{
	mutex_lock(&gpart->queue.lock);
	clear(&gpart->queue);
	mutex_unlock(&gpart->queue.lock);
}

void weir_queue_reset(struct weir_group_partition *gpart, u64 offset)
{
	mutex_lock(&gpart->queue.lock);
	clear(&gpart->queue);
	weir_with_lock(&gpart->part->lock, weir_gpart_commit(gpart, offset));
	mutex_unlock(&gpart->queue.lock);
}

u64 weir_queue_refresh(struct weir_group_partition *gpart)
{
	spin_lock(&gpart->part->lock);
	gpart->queue.next_undelivered = weir_gpart_undelivered(gpart);
	spin_unlock(&gpart->part->lock);
	return gpart->queue.next_undelivered;
}

u64 weir_queue_next_undelivered(struct weir_group_partition *gpart)
{
	u64 offset;

	mutex_lock(&gpart->queue.lock);
	offset = weir_locked(&gpart->part->lock, weir_gpart_undelivered(gpart));
	mutex_unlock(&gpart->queue.lock);
	return offset;
}

void weir_queue_update(struct weir_group_partition *gpart, bool wake)
{
	const struct weir_job_block *oldest = weir_table_find(&gpart->queue.table, 0);

	lockdep_assert_held(&gpart->queue.lock);
	spin_lock(&gpart->part->lock);
	weir_gpart_commit(gpart, oldest ? oldest->first : weir_gpart_undelivered(gpart));
	weir_reclaim_progress(gpart->part);
	if (wake)
		weir_partition_wake(gpart->part);
	spin_unlock(&gpart->part->lock);
	weir_offsets_changed(gpart->offsets);
}

void weir_queue_give_up(struct weir_group_partition *gpart, u64 first, u64 end, u64 lost)
{
	lockdep_assert_held(&gpart->queue.lock);
	spin_lock(&gpart->part->lock);
	weir_gpart_lose(gpart, first, end, lost);
	if (gpart->follows)
		weir_replication_skip(gpart->part, first, end);
	spin_unlock(&gpart->part->lock);
}

/* @count jobs from @first to before @end are lost, and the next worker to take will hear of it. */
static void lose(struct weir_group_partition *gpart, u64 first, u64 end, u64 count)
{
	struct weir_queue *queue = &gpart->queue;

	if (weir_locked(&gpart->part->lock, weir_ring_trimmed(gpart->part, first, end))) {
		queue->trimmed_first = queue->trimmed ? min(queue->trimmed_first, first) : first;
		queue->trimmed += count;
	} else {
		queue->unreported_first = queue->unreported ? min(queue->unreported_first, first) :
							      first;
		queue->unreported += count;
	}
	weir_queue_give_up(gpart, first, end, count);
}

static bool is_leased(const struct weir_job *job)
{
	return job->state == JOB_RUNNING || job->state == JOB_COMMITTING;
}

/* Remove the jobs in the range from one block, and move *@first past it. Returns how many. */
static int remove_some(struct weir_group_partition *gpart, u64 *first, u64 end)
{
	struct weir_job_table *table = &gpart->queue.table;
	struct weir_job_block *block = weir_table_find(table, *first);
	struct weir_job *job;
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
	block = weir_block_open(gpart, from);
	if (IS_ERR_OR_NULL(block))
		return PTR_ERR_OR_ZERO(block);
	if (!block->jobs)
		return -EIO;
	*first = block->last + 1;
	weir_for_each_job(job, block) {
		if (job->offset < from || job->offset >= end || is_leased(job) ||
		    job->state == JOB_FINISHED)
			continue;
		weir_job_set(table, block, job, JOB_FINISHED, KTIME_MAX);
		count++;
	}
	weir_block_tidy(table, block);
	return count;
}

s64 weir_queue_remove(struct weir_group_partition *gpart, u64 first, u64 end)
{
	s64 total = 0;

	lockdep_assert_held(&gpart->queue.lock);
	while (first < end) {
		int count = remove_some(gpart, &first, end);

		if (count < 0)
			return count;
		total += count;
	}
	return total;
}

/* Count as lost the jobs below @start. */
static int expire_below(struct weir_group_partition *gpart, u64 start)
{
	u64 next = weir_locked(&gpart->part->lock, weir_gpart_undelivered(gpart)), from;
	struct weir_queue *queue = &gpart->queue;

	if (next < start) {
		lose(gpart, next, start, start - next);
		queue->next_undelivered = start;
		weir_queue_update(gpart, true);
	}
	for (from = queue->expired; from < start;) {
		const struct weir_job_block *block = weir_table_find(&queue->table, from);
		u64 first = block ? max(block->first, from) : from;
		int count = remove_some(gpart, &from, start);

		/*
		 * The block cannot be read. It will be removed unread once all of its records have
		 * retired.
		 */
		if (count == -EIO) {
			queue->expired = first;
			return 0;
		}
		if (count < 0)
			return count;
		if (count) {
			lose(gpart, first, min(from, start), count);
			weir_queue_update(gpart, true);
		}
	}
	queue->expired = max(queue->expired, start);
	return 0;
}

int weir_queue_expire(struct weir_group_partition *gpart)
{
	struct weir_partition *part = gpart->part;
	struct weir_trim trim;
	u64 start, oldest;

	lockdep_assert_held(&gpart->queue.lock);
	spin_lock(&part->lock);
	/* A partition that has stopped has let go of its ring, and lost nothing by that. */
	start = part->dead ? 0 : weir_partition_start(part);
	oldest = min(weir_gpart_undelivered(gpart), gpart->queue.expired);
	trim = part->ring.trim;
	spin_unlock(&part->lock);
	if (oldest >= start)
		return 0;
	/* In three steps, so that each loss has one cause. */
	return expire_below(gpart, trim.first)	     ?:
		       expire_below(gpart, trim.end) ?:
						       expire_below(gpart, start);
}

void weir_queue_pass_removed(struct weir_group_partition *gpart, const struct weir_gap *removed)
{
	u64 end = removed->first + removed->count, next;

	lockdep_assert_held(&gpart->queue.lock);
	if (!removed->count)
		return;
	next = weir_queue_refresh(gpart);
	if (next < removed->first || next >= end)
		return;
	if (removed->cause)
		lose(gpart, next, end, end - next);
	gpart->queue.next_undelivered = end;
	weir_queue_update(gpart, false);
}

/*
 * Count the jobs in the range, and set their bits in @needed if it is given. Any offset in an
 * unreadable block may be a job, so all are marked, and the count is an upper bound.
 */
static s64 count_in_range(struct weir_group_partition *gpart, u64 first, u64 end,
			  unsigned long *needed)
{
	struct weir_job_table *table = &gpart->queue.table;
	struct weir_job_block *block;
	u64 from = first;
	s64 count = 0;

	while ((block = weir_table_find(table, from)) && block->first < end && from < end) {
		const struct weir_job *job;
		u64 low, high;

		if (needed || block->first < first || block->last >= end)
			block = weir_block_open(gpart, from);
		if (IS_ERR_OR_NULL(block))
			return block ? PTR_ERR(block) : count;
		low = clamp(block->first, from, end);
		high = min(block->last + 1, end);
		if (block->jobs) {
			weir_for_each_job(job, block) {
				if (job->offset < low || job->offset >= high ||
				    job->state == JOB_FINISHED)
					continue;
				if (needed)
					__set_bit(job->offset - first, needed);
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

s64 weir_queue_count(struct weir_group_partition *gpart, u64 first, u64 end)
{
	s64 count;

	mutex_lock(&gpart->queue.lock);
	count = count_in_range(gpart, first, end, NULL);
	mutex_unlock(&gpart->queue.lock);
	return count;
}

int weir_queue_mark(struct weir_group_partition *gpart, u64 first, u32 count, unsigned long *needed)
{
	/*
	 * Read this before the table: a job that is given out meanwhile is then marked twice, not
	 * missed.
	 */
	u64 next = clamp(weir_queue_next_undelivered(gpart), first, first + count);
	s64 result;

	bitmap_set(needed, next - first, first + count - next);
	mutex_lock(&gpart->queue.lock);
	result = count_in_range(gpart, first, next, needed);
	mutex_unlock(&gpart->queue.lock);
	return min_t(s64, result, 0);
}
