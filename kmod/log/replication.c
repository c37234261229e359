// SPDX-License-Identifier: GPL-2.0
/*
 * Followers: declared groups whose commits mean that records are safe elsewhere.
 *
 * A follower that is behind has a goal, the partition's end at some moment. It is in
 * sync while it reaches each goal within the lag limit, so a busy topic does not put
 * out one that keeps pace without ever being quite at the end.
 */

#include <linux/slab.h>

#include "base/event.h"
#include "log/partition.h"

/* Separate ranges of skipped records that a topic's partitions share, and the least for each. */
#define TOPIC_SKIPS 16384U
#define PARTITION_SKIPS 64U

void weir_replication_set_follower(struct weir_partition *part, struct weir_follower *follower,
				   bool follows)
{
	lockdep_assert_held(&part->lock);
	list_del_init(&follower->link);
	if (follows)
		list_add_tail(&follower->link, &part->replication.followers);
	follower->in_sync &= follows;
}

static bool keeps_pace(struct weir_partition *part, struct weir_follower *follower)
{
	unsigned long lag = msecs_to_jiffies(READ_ONCE(part->topic->config.lag_ms));
	bool in_sync = follower->in_sync, late;

	if (follower->confirmed >= weir_partition_stable(part)) {
		follower->goal = 0;
		return true;
	}
	late = follower->goal && time_after_eq(jiffies, follower->goal_set + lag);
	if (follower->confirmed >= follower->goal) {
		/*
		 * It rejoins only at or above the high watermark, which all in-sync followers must
		 * have.
		 */
		in_sync |= follower->goal && !late &&
			   follower->confirmed >= part->replication.high_watermark;
		follower->goal = weir_partition_stable(part);
		follower->goal_set = jiffies;
	} else if (late) {
		return false;
	}
	if (in_sync)
		weir_work_kick_in(&part->appender.work, follower->goal_set + lag - jiffies);
	return in_sync;
}

/* The highest offset that @least followers have confirmed, in sync or not. */
static u64 confirmed_by(struct weir_partition *part, u32 least)
{
	struct weir_follower *follower, *other;
	u64 highest = 0;

	list_for_each_entry(follower, &part->replication.followers, link) {
		u32 count = 0;

		list_for_each_entry(other, &part->replication.followers, link)
			count += other->confirmed >= follower->confirmed;
		if (count >= least)
			highest = max(highest, follower->confirmed);
	}
	return highest;
}

void weir_replication_fetched(struct weir_partition *part, struct weir_read_limit *limit)
{
	lockdep_assert_held(&part->lock);
	limit->frozen = false;
	if (limit->shown)
		WRITE_ONCE(*limit->shown, part->replication.high_watermark);
}

static void raise_watermark(struct weir_partition *part, u64 mark)
{
	struct weir_read_limit *limit;

	if (mark <= part->replication.high_watermark)
		return;
	part->replication.high_watermark = mark;
	list_for_each_entry(limit, &part->replication.limits, link)
		if (!limit->frozen)
			WRITE_ONCE(*limit->shown, mark);
	weir_work_kick(&part->appender.work);
}

static void set_in_sync(struct weir_partition *part, struct weir_follower *follower, bool in_sync)
{
	if (follower->in_sync == in_sync)
		return;
	follower->in_sync = in_sync;
	weir_event_send(&(struct weir_event){
		.type = in_sync ? WEIR_EVENT_IN_SYNC : WEIR_EVENT_OUT_OF_SYNC,
		WEIR_EVENT_AT(part),
		.group = follower->name,
		.uid = follower->uid,
		.offset = follower->confirmed,
	});
	weir_work_kick(&part->appender.work);
}

bool weir_replication_review(struct weir_partition *part)
{
	u32 least = READ_ONCE(part->topic->config.min_in_sync);
	struct weir_follower *follower;
	u64 slowest = U64_MAX;

	lockdep_assert_held(&part->lock);
	part->replication.in_sync = 0;
	/* While the topic loads, its followers' offsets are not all known. */
	if (list_empty(&part->replication.followers) || part->dead ||
	    !READ_ONCE(part->topic->serving))
		return false;
	weir_tail_watch(part);
	list_for_each_entry(follower, &part->replication.followers, link) {
		follower->confirmed = follower->poll(follower);
		set_in_sync(part, follower, keeps_pace(part, follower));
		part->replication.in_sync += follower->in_sync;
		if (follower->in_sync)
			slowest = min(slowest, follower->confirmed);
	}
	raise_watermark(part, min(slowest, confirmed_by(part, least)));
	return part->replication.in_sync >= least;
}

bool weir_replication_add_skip(struct weir_partition *part, u64 first, u64 end,
			       struct weir_skipped *range)
{
	u32 most = max(TOPIC_SKIPS / max(weir_topic_partitions(part->topic), 1U), PARTITION_SKIPS);

	weir_replication_review(part);
	first = max(first, part->replication.high_watermark);
	if (first >= end) {
		kfree(range);
		return false;
	}
	weir_skips_add(&part->replication.skips, first, end, range, most);
	if (!list_empty(&part->replication.followers))
		weir_work_kick(&part->appender.work);
	return true;
}

void weir_replication_skip(struct weir_partition *part, u64 first, u64 end)
{
	struct weir_skipped *range = NULL;
	struct weir_read_limit *limit;

	/* Every retirement comes here, and with no follower no record is confirmed anyway. */
	if (!list_empty(&part->replication.followers) && end > part->replication.high_watermark)
		range = kmalloc(sizeof(*range), GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN);
	/* A consumer may have fetched these records, and a higher limit would let it read them. */
	if (weir_replication_add_skip(part, first, end, range))
		list_for_each_entry(limit, &part->replication.limits, link)
			limit->frozen = true;
}

void weir_replication_for(struct weir_partition *part, struct weir_chunk *chunk)
{
	lockdep_assert_held(&part->lock);
	list_add_tail(&chunk->link, &part->replication.unconfirmed);
}

/* 1 while there is still something to wait for. */
static int verdict_on(const struct weir_partition *part, u64 first, u64 end, bool enough)
{
	if (weir_skips_any(&part->replication.skips, first, end))
		return -ENOLINK;
	if (part->replication.high_watermark >= end)
		return 0;
	return enough ? 1 : -ENOLINK;
}

bool weir_replication_have(struct weir_partition *part, u64 offset)
{
	return !weir_locked(&part->lock, verdict_on(part, offset, offset + 1, false));
}

void weir_replication_answer(struct weir_partition *part)
{
	struct weir_chunk *chunk;
	bool enough;
	int verdict;

	spin_lock(&part->lock);
	enough = weir_replication_review(part);
	while ((chunk = list_first_entry_or_null(&part->replication.unconfirmed, struct weir_chunk,
						 link))) {
		u64 end = chunk->offset + chunk->count;

		/*
		 * Each record of a chunk gets its own result, so wait until the last one is
		 * decided.
		 */
		if (enough && part->replication.high_watermark < end &&
		    !weir_skips_all(&part->replication.skips,
				    max(chunk->offset, part->replication.high_watermark), end))
			break;
		verdict = verdict_on(part, chunk->offset, end, false);
		chunk->unconfirmed = verdict;
		list_del(&chunk->link);
		spin_unlock(&part->lock);
		weir_chunk_finish(chunk, verdict);
		cond_resched();
		spin_lock(&part->lock);
	}
	spin_unlock(&part->lock);
}

static int review_and_check(struct weir_partition *part, u64 first, u64 end)
{
	return weir_locked(&part->lock,
			   verdict_on(part, first, end, weir_replication_review(part)));
}

int weir_replication_wait(struct weir_partition *part, u64 first, u64 end, long timeout,
			  unsigned int state)
{
	int verdict;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	end = end ?: part->tail.end;
	/*
	 * A stop fails what was still pending, so the end may fall short of the caller's records.
	 */
	verdict = part->dead || end <= first || end > part->tail.end ? -ENOLINK : 0;
	spin_unlock(&part->lock);
	return verdict ?: weir_partition_await(part, review_and_check, first, end, timeout, state);
}

bool weir_replication_suffice(struct weir_partition *part)
{
	return weir_locked(&part->lock, weir_replication_review(part));
}
