// SPDX-License-Identifier: GPL-2.0
/* Choosing which neighbouring segments to rewrite into one. */

#include "clean/plan.h"

static s64 saving(const struct weir_planner *planner, const struct weir_plan *plan)
{
	/* A segment with no record still takes a page, so rewriting it again gains nothing. */
	return plan->charge - weir_ring_cost(planner->part, max(plan->estimate, 1ULL));
}

/* Unless it is urgent, a rewrite must free at least as much as it copies. */
static bool is_worthwhile(const struct weir_planner *planner, const struct weir_plan *plan)
{
	if (!plan->rewrite.nr)
		return false;
	if (planner->urgent)
		return plan->thins || (plan->rewrite.nr > 1 && saving(planner, plan) > 0);
	return saving(planner, plan) >=
	       (s64)max_t(u64, plan->estimate, READ_ONCE(planner->part->topic->segment_size) / 2);
}

void weir_planner_break(struct weir_planner *planner)
{
	if (is_worthwhile(planner, &planner->run) &&
	    (!planner->best.rewrite.nr ||
	     saving(planner, &planner->run) > saving(planner, &planner->best)))
		planner->best = planner->run;
	planner->run = (struct weir_plan){};
}

/* A segment retires whole, so records of very different ages must not come to share one. */
static s64 age_class(const struct weir_partition *part, const struct weir_segment *segment)
{
	u64 retain_ms = READ_ONCE(part->topic->config.retain_ms);

	return retain_ms ? div64_s64(ktime_to_ms(segment->last_grew), retain_ms / 4 + 1) : 0;
}

/* Can the run take @segment, of which it would keep about @estimate bytes? */
static bool may_join(const struct weir_planner *planner, const struct weir_segment *segment,
		     u64 estimate)
{
	u64 size = READ_ONCE(planner->part->topic->segment_size);
	const struct weir_plan *run = &planner->run;
	const struct weir_segment *first = run->rewrite.sources[0];

	if (run->rewrite.nr == WEIR_REWRITE_SOURCES ||
	    weir_segment_end(run->rewrite.sources[run->rewrite.nr - 1]) != segment->base ||
	    weir_segment_end(segment) - first->base > WEIR_REWRITTEN_COUNT_MAX)
		return false;
	return !estimate || !run->bound ||
	       (run->estimate + estimate <= size &&
		run->bound + weir_rewrite_room(segment) <= min_t(u64, 4 * size, WEIR_SEGMENT_MAX) &&
		run->epoch == segment->epoch &&
		run->age_class == age_class(planner->part, segment));
}

void weir_planner_add(struct weir_planner *planner, const struct weir_prospect *prospect)
{
	u32 size = READ_ONCE(planner->part->topic->segment_size);
	struct weir_segment *segment = prospect->segment;
	struct weir_plan *run = &planner->run;

	/*
	 * Leave alone a segment that is still needed if it is damaged, since the damage would pass
	 * for a gap. Do the same if it is large and has nothing to free, since copying it again for
	 * each neighbour that is freed would cost too much.
	 */
	if (prospect->needed &&
	    (segment->damaged || (!prospect->thins && prospect->estimate > size / 4))) {
		weir_planner_break(planner);
		return;
	}
	if (run->rewrite.nr && !may_join(planner, segment, prospect->estimate))
		weir_planner_break(planner);
	run->rewrite.sources[run->rewrite.nr] = segment;
	run->rewrite.needed[run->rewrite.nr++] = prospect->needed;
	run->charge += prospect->charge;
	run->estimate += prospect->estimate;
	run->thins |= prospect->thins;
	if (prospect->needed) {
		run->bound += weir_rewrite_room(segment);
		run->epoch = segment->epoch;
		run->age_class = age_class(planner->part, segment);
	}
}

struct weir_segment *weir_planner_candidate(struct weir_planner *planner, u32 index, u64 limit)
{
	struct weir_partition *part = planner->part;
	struct weir_segment *segment = index < part->ring.nr ? part->ring.segments[index] : NULL;

	lockdep_assert_held(&part->lock);
	if (!segment || !segment->sealed || weir_segment_end(segment) > limit)
		return NULL;
	if (!segment->count)
		return segment;
	/* A replay must find this segment's stamps, to append again what its failed flush lost. */
	planner->awaits_replay = segment->cache_suspect && segment->stamp;
	if (planner->awaits_replay)
		return NULL;
	planner->unfinalized = segment->on_disk && !segment->finalized;
	return planner->unfinalized ? NULL : segment;
}
