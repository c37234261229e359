// SPDX-License-Identifier: GPL-2.0
/*
 * Freeing the space of finished jobs that lie behind an unfinished one.
 *
 * Only the oldest segment can retire, and one failed or waiting job keeps it from that. So
 * segments that every holding group has been given in full are rewritten with just the
 * jobs that one of them has yet to finish.
 */

#include <linux/slab.h>

#include "clean/clean.h"
#include "group/checkpoint.h"
#include "group/holds.h"

/* Pauses after a pass that found nothing, and after one that copied much to free little. */
#define FRUITLESS_PAUSE (HZ / 10)
#define COSTLY_PAUSE HZ

/* A run of segments, and what rewriting it would probably give. */
struct plan {
	struct weir_rewrite rewrite;
	u64 charge; /* of the sources */
	u64 estimate; /* of the target's length, */
	u64 bound; /* and the most that it could be */
	u32 epoch; /* of the sources that have something to keep */
	s64 age_class; /* likewise */
	bool thins; /* a source has records that are no longer needed */
};

struct pass {
	struct weir_partition *part;
	bool urgent;
	/* Of the groups that hold the ring, with references. */
	struct weir_group_partition **gparts;
	u32 nr_gparts;
	u64 limit; /* from here on, some group or reader needs every record */
	bool again; /* a segment must be finalized first */
	struct plan run;
	struct plan best;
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
	pass->limit = pass->nr_gparts && !weir_retention_awaited(part) ? part->tail.end : 0;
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

static s64 saving(const struct pass *pass, const struct plan *plan)
{
	return plan->charge - weir_ring_cost(pass->part, plan->estimate);
}

/* Unless the ring is full, a rewrite must free at least as much as it copies. */
static bool is_worthwhile(const struct pass *pass, const struct plan *plan)
{
	if (!plan->rewrite.nr)
		return false;
	if (pass->urgent)
		return plan->thins || (plan->rewrite.nr > 1 && saving(pass, plan) > 0);
	return saving(pass, plan) >=
	       (s64)max_t(u64, plan->estimate, READ_ONCE(pass->part->topic->segment_size) / 2);
}

static void end_run(struct pass *pass)
{
	if (is_worthwhile(pass, &pass->run) &&
	    (!pass->best.rewrite.nr || saving(pass, &pass->run) > saving(pass, &pass->best)))
		pass->best = pass->run;
	pass->run = (struct plan){};
}

/* A segment retires whole, so jobs of very different ages must not come to share one. */
static s64 age_class(const struct weir_partition *part, const struct weir_segment *segment)
{
	u64 retain_ms = READ_ONCE(part->topic->config.retain_ms);

	return retain_ms ? div64_s64(ktime_to_ms(segment->last_grew), retain_ms / 4 + 1) : 0;
}

/* Can the run take @segment, of which it would keep about @estimate bytes? */
static bool may_join(const struct pass *pass, const struct weir_segment *segment, u64 estimate)
{
	u64 size = READ_ONCE(pass->part->topic->segment_size);
	const struct plan *run = &pass->run;
	const struct weir_segment *first = run->rewrite.sources[0];

	if (run->rewrite.nr == WEIR_REWRITE_SOURCES ||
	    weir_segment_end(run->rewrite.sources[run->rewrite.nr - 1]) != segment->base ||
	    weir_segment_end(segment) - first->base > WEIR_REWRITTEN_COUNT_MAX)
		return false;
	return !estimate || !run->bound ||
	       (run->estimate + estimate <= size &&
		run->bound + weir_rewrite_room(segment) <= min_t(u64, 4 * size, WEIR_SEGMENT_MAX) &&
		run->epoch == segment->epoch && run->age_class == age_class(pass->part, segment));
}

static int consider(struct pass *pass, struct weir_segment *segment, u32 charge)
{
	u32 records = weir_segment_records(segment), most, sum;
	int err = count_needed(pass, segment->base, weir_segment_end(segment), &most, &sum);
	struct plan *run = &pass->run;
	u64 estimate = sum ? segment->length : 0;
	bool thins;

	if (err)
		return err;
	thins = segment->rewrite.generation ? sum < segment->rewrite.needed : most < records;
	if (thins && most < records)
		estimate = DIV_ROUND_UP_ULL(estimate * most, records);
	/*
	 * Leave alone a segment that is still needed if it is damaged, since the damage would pass
	 * for a gap. Do the same if it is large and has nothing to free, since copying it again for
	 * each neighbour that is freed would cost too much. One whose rewrite ran out of room is
	 * tried again once half of the jobs that it then had have finished.
	 */
	if (sum &&
	    (segment->damaged || (segment->overflow_jobs && sum > segment->overflow_jobs / 2) ||
	     (!thins && estimate > READ_ONCE(pass->part->topic->segment_size) / 4))) {
		end_run(pass);
		return 0;
	}
	if (run->rewrite.nr && !may_join(pass, segment, estimate))
		end_run(pass);
	run->rewrite.sources[run->rewrite.nr] = segment;
	run->rewrite.needed[run->rewrite.nr++] = sum;
	run->charge += charge;
	run->estimate += estimate;
	run->thins |= thins;
	if (sum) {
		run->bound += weir_rewrite_room(segment);
		run->epoch = segment->epoch;
		run->age_class = age_class(pass->part, segment);
	}
	return 0;
}

/* Segment @index, if it could be rewritten. The search stops at the first that could not. */
static struct weir_segment *candidate(struct pass *pass, u32 index)
{
	struct weir_partition *part = pass->part;
	struct weir_segment *segment = index < part->ring.nr ? part->ring.segments[index] : NULL;

	lockdep_assert_held(&part->lock);
	if (!segment || !segment->sealed || weir_segment_end(segment) > pass->limit)
		return NULL;
	if (!segment->count)
		return segment;
	/* A replay must find this segment's stamps, to append again what its failed flush lost. */
	if (segment->cache_suspect && segment->stamp)
		return NULL;
	if (segment->on_disk && !segment->finalized) {
		pass->again = !part->flusher.unclean;
		return NULL;
	}
	return segment;
}

static int choose(struct pass *pass)
{
	struct weir_partition *part = pass->part;
	bool retiring = true;
	int err = 0;

	for (u32 i = 0; !err; i++) {
		struct weir_segment *segment;
		u32 charge = 0;

		spin_lock(&part->lock);
		segment = candidate(pass, i);
		if (segment) {
			charge = segment->charge;
			retiring = retiring &&
				   weir_retention_passed(part, weir_segment_end(segment));
		}
		spin_unlock(&part->lock);
		if (!segment)
			break;
		if (!segment->count)
			end_run(pass);
		else if (!retiring)
			err = consider(pass, segment, charge);
		cond_resched();
	}
	end_run(pass);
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

static int select_needed(struct weir_rewrite *rewrite, u64 first, u32 count, unsigned long *keep)
{
	const struct pass *pass = container_of(rewrite, struct pass, best.rewrite);
	int err = 0;

	for (u32 i = 0; i < pass->nr_gparts && !err; i++)
		err = weir_queue_mark(pass->gparts[i], first, count, keep);
	return err;
}

/* Save the groups first, or a power cut would bring back jobs whose records are gone. */
static int save_groups(struct weir_rewrite *rewrite)
{
	const struct pass *pass = container_of(rewrite, struct pass, best.rewrite);
	int err = 0;

	for (u32 i = 0; i < pass->nr_gparts && !err; i++)
		err = weir_offsets_save(pass->gparts[i]->offsets);
	return err;
}

/* Returns 1 if it rewrote a run. */
static int run_pass(struct pass *pass)
{
	struct weir_rewrite *rewrite = &pass->best.rewrite;
	int err = gather_gparts(pass);

	if (err)
		return err;
	find_limit(pass);
	err = choose(pass);
	if (err)
		return err;
	if (!rewrite->nr) {
		if (pass->urgent && !pass->again)
			seal_if_thin(pass);
		return 0;
	}
	rewrite->part = pass->part;
	rewrite->select = select_needed;
	rewrite->prepare_commit = save_groups;
	return weir_rewrite(rewrite) ?: 1;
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
		if (!pass->urgent)
			weir_work_kick(&part->appender.work);
		return;
	}
	reclaim->paused_at = jiffies;
	reclaim->pause = result ? 0 : FRUITLESS_PAUSE;
	if (result < 0 || (result && freed < (s64)pass->best.estimate / 8))
		reclaim->pause = result == -EFBIG ? FRUITLESS_PAUSE : COSTLY_PAUSE;
	reclaim->urgent = false;
	weir_reclaim_soon(part);
	weir_compress_soon(part);
	weir_work_kick(&part->appender.work);
}

/* Rewrite one run of segments, if any is worth it. False if it was not time to look. */
static bool try_reclaim(struct weir_partition *part)
{
	struct weir_reclaim *reclaim = &part->cleaner.reclaim;
	struct pass *pass = kzalloc(sizeof(*pass), GFP_KERNEL);
	s64 before;
	int result;

	spin_lock(&part->lock);
	if (!pass || !weir_reclaim_is_due(part)) {
		weir_reclaim_soon(part);
		spin_unlock(&part->lock);
		kfree(pass);
		return false;
	}
	pass->part = part;
	pass->urgent = reclaim->urgent;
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
	kfree(pass);
	return true;
}

void weir_clean(struct weir_partition *part)
{
	if (!try_reclaim(part))
		weir_compress_run(part);
}
