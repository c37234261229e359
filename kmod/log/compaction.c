// SPDX-License-Identifier: GPL-2.0
/* What a compacted partition has room for, and when clean/compact.c makes more. */

#include <linux/sizes.h>

#include "log/partition.h"

/* New records gather for this long before their keys are indexed. */
#define INDEX_DELAY (HZ / 10)
/* A key's share of the key file, rounded up. */
#define INDEX_BYTES_PER_KEY 30
/* A full partition whose compaction failed, or was held back, tries again after this. */
#define FULL_RETRY (HZ / 4)
/* Beside a busy producer, compaction sleeps this many times as long as it works. */
#define PACE_REST 5

/* The key file grows only at a merge. Until then, any record may turn out to be a new key. */
static u64 used_after_merge(struct weir_partition *part)
{
	return weir_compaction_used(part) + part->compaction.nr_unmerged * INDEX_BYTES_PER_KEY;
}

/* A segment is allocated whole, so this leaves room for one. */
static bool has_room(struct weir_partition *part, u64 length)
{
	length = max_t(u64, length, READ_ONCE(part->topic->segment_size));
	return used_after_merge(part) + length <= READ_ONCE(part->topic->budget);
}

void weir_compaction_soon(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	if (part->compaction.full && has_room(part, 0))
		part->compaction.full = false;
	if (weir_topic_has(part->topic, WEIR_TOPIC_COMPACT) &&
	    part->compaction.indexed_end < weir_partition_stable(part))
		weir_work_kick_in(&part->cleaner.work, INDEX_DELAY);
}

u64 weir_compaction_used(struct weir_partition *part)
{
	const struct weir_segment *last = weir_ring_newest(&part->ring);
	u64 bytes = part->ring.bytes + part->compaction.index_bytes;

	lockdep_assert_held(&part->lock);
	if (part->ring.spare)
		bytes -= part->ring.spare->charge;
	return last && !last->sealed ? bytes - last->charge + last->length : bytes;
}

/* Holds count only where they would keep a record from being overwritten. */
bool weir_compaction_held(struct weir_partition *part, u64 end)
{
	return READ_ONCE(part->topic->config.when_full) != WEIR_FULL_OVERWRITE &&
	       !weir_retention_passed(part, end);
}

/* Is it known that a round would free nothing? */
static bool is_exhausted(struct weir_partition *part)
{
	const struct weir_thorough_round *last = &part->compaction.last;

	if (last->start != weir_partition_start(part) || last->end != weir_partition_stable(part))
		return false;
	if (last->error == -EBUSY && weir_compaction_held(part, last->held_end))
		return true;
	return !last->error || last->error == -EBADMSG || jiffies - last->ended_at < FULL_RETRY;
}

int weir_compaction_admit(struct weir_partition *part, u64 length, bool all_tombstones)
{
	struct weir_compaction *compaction = &part->compaction;
	u64 budget = READ_ONCE(part->topic->budget), used = used_after_merge(part);

	compaction->blocked = false;
	if (has_room(part, length)) {
		compaction->full = false;
		compaction->least_full = 0;
		return 0;
	}
	/*
	 * Tombstones are the way out of a full topic, so they may take it a quarter over. The
	 * index of the last values may have passed the budget already, and must not cost them that.
	 */
	compaction->least_full = min_not_zero(compaction->least_full, used);
	if (all_tombstones && used + length <= max(budget, compaction->least_full) + budget / 4)
		return 0;
	/* Go over the budget rather than lose records at a stop. */
	if (part->dead && !compaction->full)
		return 0;
	if (!part->dead && !is_exhausted(part)) {
		/* Each step of the cleaner runs the appender, so a kick each time would never end. */
		if (compaction->asked == compaction->answered) {
			compaction->asked++;
			weir_work_kick(&part->cleaner.work);
		}
		return -EINPROGRESS;
	}
	if (weir_compress_soon(part))
		return -EINPROGRESS;
	if (compaction->last.error == -EBUSY &&
	    READ_ONCE(part->topic->config.when_full) == WEIR_FULL_BLOCK) {
		weir_work_kick_in(&part->appender.work, FULL_RETRY);
		compaction->blocked = true;
		return -EAGAIN;
	}
	compaction->full = true;
	return -ENOBUFS;
}

u64 weir_compaction_ask(struct weir_partition *part)
{
	u64 ticket = 0;

	spin_lock(&part->lock);
	if (part->ring.nr) {
		ticket = ++part->compaction.asked;
		weir_work_kick(&part->cleaner.work);
	}
	spin_unlock(&part->lock);
	return ticket;
}

int weir_compaction_verdict(struct weir_partition *part, u64 unused, u64 ticket)
{
	int verdict = 1;

	spin_lock(&part->lock);
	if (part->dead)
		verdict = part->dead;
	else if (!weir_topic_has(part->topic, WEIR_TOPIC_COMPACT))
		verdict = -EOPNOTSUPP;
	else if (part->compaction.answered >= ticket)
		verdict = ticket ? part->compaction.last.error : 0;
	spin_unlock(&part->lock);
	return verdict;
}

int weir_pace_yield(struct weir_partition *part, struct weir_pace *pace)
{
	u64 budget = READ_ONCE(part->topic->budget);
	bool rest;

	spin_lock(&part->lock);
	/* A producer is busy if its batches are large. In a ring that is filling, it needs us more. */
	rest = time_after_eq(part->appender.last_append, pace->since) &&
	       part->appender.last_length >= SZ_4K && weir_compaction_used(part) < budget / 4 * 3;
	spin_unlock(&part->lock);
	if (rest)
		schedule_timeout_idle(PACE_REST * WEIR_PACE_SLICE);
	else
		cond_resched();
	pace->since = jiffies;
	return READ_ONCE(part->dead);
}
