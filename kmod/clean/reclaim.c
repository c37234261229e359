// SPDX-License-Identifier: GPL-2.0
/*
 * Freeing the space of finished jobs that lie behind an unfinished one.
 *
 * Only the oldest segment can retire, and one failed or waiting job keeps it from that. So
 * segments that every holding group has been given in full are rewritten with just the
 * jobs that one of them has yet to finish.
 */

#include <linux/bitmap.h>
#include <linux/slab.h>

#include "clean/plan.h"
#include "group/checkpoint.h"
#include "group/holds.h"

/* The queues are asked about this many offsets at once. */
#define WINDOW 65536

struct pass {
	struct weir_partition *part;
	/* Of the groups that hold the ring, with references. */
	struct weir_group_partition **gparts;
	u32 nr_gparts;
	u64 limit; /* from here on, some group or reader needs every record */
	bool again; /* the flusher must first finalize a segment, or save the producer ids */
	struct weir_planner planner;
	u64 window_first; /* the offset of bit 0 in @needed */
	u64 window_end;
	DECLARE_BITMAP(needed, WINDOW);
};

static bool holds_ring(struct weir_group_partition *gpart)
{
	const struct weir_cursor *cursor;
	bool holds;

	spin_lock(&gpart->part->lock);
	holds = !list_empty(&gpart->pin.link);
	if (weir_retention_by_readers(gpart->part))
		list_for_each_entry(cursor, &gpart->part->cursors, link)
			holds |= cursor->worker && weir_gpart_of(cursor) == gpart;
	spin_unlock(&gpart->part->lock);
	return holds;
}

static int gather_gparts(struct pass *pass)
{
	struct weir_topic *topic = pass->part->topic;
	struct weir_group_offsets *offsets;
	u32 nr = 0;

	mutex_lock(&topic->offsets_lock);
	list_for_each_entry(offsets, &topic->offsets_list, link)
		nr++;
	pass->gparts = kvmalloc_array(nr, sizeof(*pass->gparts), GFP_KERNEL);
	list_for_each_entry(offsets, &topic->offsets_list, link) {
		struct weir_group_partition *gpart = xa_load(&offsets->gparts, pass->part->index);

		if (pass->gparts && gpart && holds_ring(gpart)) {
			offsets->refs++;
			pass->gparts[pass->nr_gparts++] = gpart;
		}
	}
	mutex_unlock(&topic->offsets_lock);
	return pass->gparts ? 0 : -ENOMEM;
}

static void find_limit(struct pass *pass)
{
	struct weir_partition *part = pass->part;
	const struct weir_cursor *cursor;

	spin_lock(&part->lock);
	weir_holds_slowest(part);
	pass->limit = 0;
	if (pass->nr_gparts && !weir_retention_awaited(part))
		pass->limit = weir_partition_stable(part);
	if (weir_retention_by_readers(part))
		list_for_each_entry(cursor, &part->retention.readers, pin.link)
			if (!cursor->worker)
				pass->limit = min(pass->limit, cursor->next);
	spin_unlock(&part->lock);
	for (u32 i = 0; i < pass->nr_gparts; i++)
		pass->limit = min(pass->limit, weir_queue_next_undelivered(pass->gparts[i]));
}

/* Groups may have the same jobs left, so the truth lies between the *@most of one and the *@sum. */
static int count_needed(const struct pass *pass, u64 first, u64 end, u32 *most, u32 *sum)
{
	*most = 0;
	*sum = 0;
	for (u32 i = 0; i < pass->nr_gparts; i++) {
		s64 count = weir_queue_count(pass->gparts[i], first, end);

		if (count < 0)
			return count;
		*most = max_t(u32, *most, count);
		*sum = min_t(u64, *sum + count, U32_MAX);
	}
	return 0;
}

static int consider(struct pass *pass, struct weir_segment *segment, u32 charge)
{
	struct weir_prospect prospect = { segment, charge };
	u32 records = weir_segment_records(segment), most, sum;
	int err = count_needed(pass, segment->base, weir_segment_end(segment), &most, &sum);

	if (err)
		return err;
	prospect.needed = sum;
	prospect.estimate = sum ? segment->length : 0;
	prospect.thins = segment->rewrite.generation ? sum < segment->rewrite.needed :
						       most < records;
	if (prospect.thins && most < records)
		prospect.estimate = DIV_ROUND_UP_ULL((u64)prospect.estimate * most, records);
	/* One whose rewrite ran out of room is tried again once half of the jobs that it had are done. */
	if (segment->overflow_jobs && sum > segment->overflow_jobs / 2)
		weir_planner_break(&pass->planner);
	else
		weir_planner_add(&pass->planner, &prospect);
	return 0;
}

static int choose(struct pass *pass)
{
	struct weir_partition *part = pass->part;
	bool retiring = true;
	int err = 0;

	for (u32 i = 0; !err; i++) {
		struct weir_segment *segment;
		bool empty = false;
		u32 charge = 0;

		spin_lock(&part->lock);
		segment = weir_planner_candidate(&pass->planner, i, pass->limit);
		if (segment) {
			/* The appender may free an empty one as soon as the lock is dropped. */
			empty = !segment->count;
			charge = segment->charge;
			retiring = retiring &&
				   weir_retention_passed(part, weir_segment_end(segment));
		}
		spin_unlock(&part->lock);
		if (!segment)
			break;
		if (empty)
			weir_planner_break(&pass->planner);
		else if (!retiring)
			err = consider(pass, segment, charge);
		cond_resched();
	}
	weir_planner_break(&pass->planner);
	pass->again = pass->planner.unfinalized && !READ_ONCE(part->flusher.unclean);
	return err;
}

/* In a ring of few segments, the open one may be all that has anything to give. */
static void seal_if_thin(struct pass *pass)
{
	struct weir_partition *part = pass->part;
	u64 first = 0, end = 0;
	const struct weir_segment *open;
	u32 most, sum;

	spin_lock(&part->lock);
	open = weir_tail_observe(part);
	if (open && (part->appender.wanted || !list_empty(&part->pending.chunks))) {
		first = open->base;
		end = weir_segment_end(open);
	}
	spin_unlock(&part->lock);
	if (first == end || end > pass->limit || count_needed(pass, first, end, &most, &sum) ||
	    most == end - first)
		return;
	spin_lock(&part->lock);
	if (part->tail.end == end)
		weir_tail_seal(part);
	spin_unlock(&part->lock);
	pass->again = true;
}

static int is_needed(struct weir_rewrite *rewrite, u64 offset)
{
	struct pass *pass = container_of(rewrite, struct pass, planner.best.rewrite);
	int err = 0;

	if (offset >= pass->window_end) {
		u32 count = min_t(u64, WINDOW, weir_rewrite_end(rewrite) - offset);

		pass->window_first = offset;
		pass->window_end = offset + count;
		bitmap_zero(pass->needed, count);
		for (u32 i = 0; i < pass->nr_gparts && !err; i++)
			err = weir_queue_mark(pass->gparts[i], offset, count, pass->needed);
	}
	return err ?: test_bit(offset - pass->window_first, pass->needed);
}

/* Save the groups first, or a power cut would bring back jobs whose records are gone. */
static int save_groups(struct weir_rewrite *rewrite)
{
	const struct pass *pass = container_of(rewrite, struct pass, planner.best.rewrite);
	int err = 0;

	for (u32 i = 0; i < pass->nr_gparts && !err; i++)
		err = weir_offsets_save(pass->gparts[i]->offsets);
	return err;
}

/* Returns 1 if it rewrote a run. */
static int run_pass(struct pass *pass)
{
	struct weir_rewrite *rewrite = &pass->planner.best.rewrite;
	int err = gather_gparts(pass);

	if (err)
		return err;
	find_limit(pass);
	err = choose(pass);
	if (err)
		return err;
	if (!rewrite->nr) {
		if (pass->planner.urgent && !pass->again)
			seal_if_thin(pass);
		return 0;
	}
	rewrite->part = pass->part;
	rewrite->keeps = is_needed;
	rewrite->prepare_commit = save_groups;
	err = weir_rewrite(rewrite);
	if (err != -EINPROGRESS)
		return err ?: 1;
	pass->again = true;
	return 0;
}

static unsigned long pause_after(const struct pass *pass, int result, s64 freed)
{
	s64 copied = pass->planner.best.estimate;

	if (result <= 0)
		return !result || result == -EFBIG ? WEIR_RECLAIM_SHORT_PAUSE :
						     WEIR_RECLAIM_LONG_PAUSE;
	if (freed >= copied / 8)
		return 0;
	return copied > READ_ONCE(pass->part->topic->segment_size) / 4 ? WEIR_RECLAIM_LONG_PAUSE :
									 WEIR_RECLAIM_SHORT_PAUSE;
}

/* Schedule what follows a pass. @freed is by how many bytes the ring shrank. */
static void end_pass(const struct pass *pass, int result, s64 freed)
{
	struct weir_partition *part = pass->part;
	struct weir_reclaim *reclaim = &part->cleaner.reclaim;

	lockdep_assert_held(&part->lock);
	part->cleaner.busy = NULL;
	reclaim->due |= result || pass->again;
	if (!result && pass->again) {
		/* The flusher ends by asking for the next pass. */
		weir_work_kick(weir_topic_on_disk(part->topic) ? &part->flusher.work :
								 &part->cleaner.work);
		/*
		 * An appender that waits for room would only ask for another pass at once, so leave
		 * it asleep.
		 */
		if (!pass->planner.urgent)
			weir_work_kick(&part->appender.work);
		return;
	}
	reclaim->paused_at = jiffies;
	reclaim->pause = pause_after(pass, result, freed);
	reclaim->urgent = false;
	weir_reclaim_soon(part);
	weir_compress_soon(part);
	weir_work_kick(&part->appender.work);
}

/* Rewrite one run of segments, if any is worth it. False if it was not time to look. */
static bool try_reclaim(struct weir_partition *part)
{
	struct weir_reclaim *reclaim = &part->cleaner.reclaim;
	bool due = weir_locked(&part->lock, weir_reclaim_is_due(part));
	struct pass *pass = due ? kvzalloc(sizeof(*pass), GFP_KERNEL) : NULL;
	s64 before;
	int result;

	spin_lock(&part->lock);
	if (!pass || !weir_reclaim_is_due(part)) {
		weir_reclaim_soon(part);
		spin_unlock(&part->lock);
		kvfree(pass);
		return false;
	}
	pass->part = part;
	pass->planner.part = part;
	pass->planner.urgent = reclaim->urgent;
	reclaim->due = false;
	reclaim->exhausted = reclaim->urgent;
	/* Nothing retires meanwhile, so each segment stays alive and in its place. */
	part->cleaner.busy = part->ring.segments[0];
	before = part->ring.bytes;
	spin_unlock(&part->lock);

	down_read(&part->topic->rewrite_lock);
	result = run_pass(pass);
	up_read(&part->topic->rewrite_lock);
	if (result < 0 && result != -EFBIG && !READ_ONCE(part->dead))
		pr_warn_ratelimited("%s: cannot rewrite a segment: %d\n", part->topic->name,
				    result);

	weir_with_lock(&part->lock, end_pass(pass, result, before - part->ring.bytes));
	for (u32 i = 0; i < pass->nr_gparts; i++)
		weir_offsets_put(pass->gparts[i]->offsets);
	kvfree(pass->gparts);
	kvfree(pass);
	return true;
}

void weir_clean(struct weir_partition *part)
{
	if (!weir_compact_run(part) && !try_reclaim(part))
		weir_compress_run(part);
}
