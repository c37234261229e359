// SPDX-License-Identifier: GPL-2.0
/* From an offset to its zone, which first completes the segment's zone map if need be. */

#include <linux/sched/signal.h>

#include "read/zone.h"
#include "segment/load.h"

/* Read what the appender has not noted: direct producers' batches, and those that a load found. */
static int complete_map(struct weir_walk *walk, struct weir_user *user)
{
	struct weir_segment *segment = walk->segment;
	struct weir_batch_buffer buffer = { .user = user };
	u32 size = max(segment->max_size, walk->length);
	struct weir_mark at = weir_zones_end(&segment->zones);
	int err = 0;

	if (at.position >= walk->length)
		return 0;
	weir_walk_jump(walk, at);
	while (!err && !weir_walk_done(walk)) {
		/* What is unreadable now could be read later, and have any time. */
		struct weir_times times = WEIR_ANY_TIMES;

		at = weir_walk_mark(walk);
		err = weir_walk_load(walk, &buffer);
		if (!err) {
			times = weir_times_add(WEIR_NO_TIMES, buffer.records, buffer.batch.time);
			weir_walk_advance(walk);
		} else if (err == -EBADMSG) {
			err = weir_walk_resync(walk);
		}
		if (!err)
			weir_zones_note(&segment->zones, size, at, weir_walk_mark(walk), times);
		if (fatal_signal_pending(current))
			err = -EINTR;
		cond_resched();
	}
	weir_batch_buffer_free(&buffer);
	return err;
}

/* Begin a walk over the segment that has the zone's offset. If none has, find where the gap ends. */
static int begin_walk(struct weir_partition *part, struct weir_zone *zone, struct weir_walk *walk)
{
	int index;

	weir_tail_observe(part);
	if (part->dead || zone->offset >= part->tail.end)
		return part->dead ?: -ERANGE;
	index = weir_ring_find(part, zone->offset);
	zone->end = index + 1 < part->ring.nr ? part->ring.segments[index + 1]->base :
						part->tail.end;
	if (index >= 0 && zone->offset < weir_segment_end(part->ring.segments[index]))
		weir_walk_begin_whole(walk, part->ring.segments[index]);
	return 0;
}

int weir_zone_find(const struct weir_cursor *cursor, struct weir_zone *zone)
{
	struct weir_partition *part = cursor->part;
	struct weir_walk walk = {};
	int err = weir_locked(&part->lock, begin_walk(part, zone, &walk));
	struct weir_times times = WEIR_NO_TIMES;
	u32 count;

	if (walk.segment) {
		err = complete_map(&walk, cursor->user);
		/* No zone has the offsets that a rewrite left out after the last batch. */
		if (weir_zones_find(&walk.segment->zones, zone->offset - walk.segment->base, &count,
				    &times))
			zone->end = min(walk.segment->base + count, walk.end);
		weir_walk_end(&walk);
	}
	zone->min_time = times.min;
	zone->max_time = times.max;
	return err;
}
