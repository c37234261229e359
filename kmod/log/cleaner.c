// SPDX-License-Identifier: GPL-2.0
/* Deciding when a partition's cleaner has something to do. */

#include <linux/sizes.h>

#include "log/partition.h"

struct weir_segment *weir_compress_next(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	if (part->dead || part->stable.loading || !weir_topic_has(part->topic, WEIR_TOPIC_COMPRESS))
		return NULL;
	for (u32 i = 0; i < part->ring.nr; i++) {
		struct weir_segment *segment = part->ring.segments[i];

		if (weir_segment_end(segment) > weir_partition_stable(part))
			break;
		if (segment->sealed && !segment->compressed && !segment->incompressible &&
		    !segment->bad && segment->length > SZ_4K && !segment->leases)
			return segment;
	}
	return NULL;
}

bool weir_compress_soon(struct weir_partition *part)
{
	struct weir_segment *segment = weir_compress_next(part);

	if (!segment || (!segment->finalized && part->flusher.unclean))
		return false;
	weir_work_kick(segment->finalized ? &part->cleaner.work : &part->flusher.work);
	return true;
}

static bool is_wanted(struct weir_partition *part)
{
	bool eager = weir_topic_has(part->topic, WEIR_TOPIC_FREE_FINISHED) &&
		     weir_retention_complete(part);
	const struct weir_reclaim *reclaim = &part->cleaner.reclaim;
	bool due = reclaim->urgent ? reclaim->due || !reclaim->exhausted : reclaim->due && eager;

	lockdep_assert_held(&part->lock);
	return due && !part->dead && !part->stable.loading && !part->cleaner.cannot_rewrite &&
	       weir_ring_base(part) < part->tail.end &&
	       !weir_topic_has(part->topic, WEIR_TOPIC_COMPACT | WEIR_TOPIC_KEEP) &&
	       weir_retention_has_jobs(part);
}

static unsigned long pause_left(const struct weir_partition *part)
{
	const struct weir_reclaim *reclaim = &part->cleaner.reclaim;

	/* A producer that is rejected does not wait, so it must get the room that there is now. */
	if (reclaim->urgent && reclaim->pause <= WEIR_RECLAIM_SHORT_PAUSE &&
	    READ_ONCE(part->topic->config.when_full) == WEIR_FULL_REJECT)
		return 0;
	return reclaim->pause - min(jiffies - reclaim->paused_at, reclaim->pause);
}

bool weir_reclaim_is_due(struct weir_partition *part)
{
	return is_wanted(part) && !pause_left(part);
}

bool weir_reclaim_soon(struct weir_partition *part)
{
	unsigned long left = pause_left(part);

	if (!is_wanted(part))
		return false;
	if (left)
		weir_work_kick_in(&part->cleaner.work, left);
	else
		weir_work_kick(&part->cleaner.work);
	return !left;
}

bool weir_reclaim_urge(struct weir_partition *part)
{
	part->cleaner.reclaim.urgent = true;
	return weir_reclaim_soon(part);
}

void weir_reclaim_relax(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	part->cleaner.reclaim.urgent = false;
}

void weir_reclaim_progress(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	part->cleaner.reclaim.due = true;
	if (part->space.blocked)
		weir_reclaim_urge(part);
}
