// SPDX-License-Identifier: GPL-2.0
/*
 * Followers: declared groups whose commits mean that records are safe elsewhere.
 *
 * A follower that is behind has a goal, the partition's end at some moment. It is in
 * sync while it reaches each goal within the lag limit, so a busy topic does not put
 * out one that keeps pace without ever being quite at the end.
 */

#include <linux/slab.h>

#include "cursor.h"
#include "event.h"
#include "followers.h"
#include "ledger.h"
#include "queue.h"
#include "tail.h"
#include "user.h"
#include "wait.h"

/* Separate ranges of skipped records that a topic's partitions share, and the least for each. */
#define TOPIC_SKIPS 16384U
#define PARTITION_SKIPS 64U

static u64 confirmed(const struct weir_share *share)
{
	return share->committed == WEIR_NO_OFFSET ? 0 : share->committed;
}

static bool keeps_pace(struct weir_share *share)
{
	struct weir_partition *part = share->part;
	unsigned long lag = msecs_to_jiffies(READ_ONCE(part->topic->config.lag_ms));
	bool in_sync = share->in_sync, late;

	if (confirmed(share) >= part->end) {
		share->goal = 0;
		return true;
	}
	late = share->goal && time_after_eq(jiffies, share->goal_set + lag);
	if (confirmed(share) >= share->goal) {
		/* It must not pull the watermark's guarantee back as it rejoins. */
		in_sync |= share->goal && !late && confirmed(share) >= part->high_watermark;
		share->goal = part->end;
		share->goal_set = jiffies;
	} else if (late) {
		return false;
	}
	if (in_sync)
		weir_job_kick_in(&part->keeper, share->goal_set + lag - jiffies);
	return in_sync;
}

/* The highest offset that @least followers have confirmed, in sync or not. */
static u64 confirmed_by(struct weir_partition *part, u32 least)
{
	struct weir_share *share, *other;
	u64 highest = 0;

	list_for_each_entry(share, &part->holds, hold) {
		u32 count = 0;

		list_for_each_entry(other, &part->holds, hold)
			count += other->follows && confirmed(other) >= confirmed(share);
		if (share->follows && count >= least)
			highest = max(highest, confirmed(share));
	}
	return highest;
}

static void show_limit(struct weir_cursor *cursor)
{
	if (cursor->replicated && !cursor->worker && !cursor->must_fetch)
		WRITE_ONCE(cursor->position->limit, cursor->part->high_watermark);
}

void weir_followers_fetched(struct weir_cursor *cursor)
{
	cursor->must_fetch = false;
	show_limit(cursor);
}

static void raise_watermark(struct weir_partition *part, u64 mark)
{
	struct weir_cursor *cursor;

	if (mark <= part->high_watermark)
		return;
	part->high_watermark = mark;
	list_for_each_entry(cursor, &part->cursors, link)
		show_limit(cursor);
	weir_job_kick(&part->keeper);
}

static void set_in_sync(struct weir_share *share, bool in_sync)
{
	struct weir_partition *part = share->part;

	if (share->in_sync == in_sync)
		return;
	share->in_sync = in_sync;
	weir_event_send(&(struct weir_event){
		.type = in_sync ? WEIR_EVENT_IN_SYNC : WEIR_EVENT_OUT_OF_SYNC,
		.part = part,
		.group = share->ledger->name,
		.uid = weir_user_uid(share->ledger->user),
		.offset = confirmed(share),
	});
	weir_job_kick(&part->keeper);
}

bool weir_followers_review(struct weir_partition *part)
{
	u32 least = READ_ONCE(part->topic->config.min_in_sync);
	struct weir_share *share;
	u64 slowest = U64_MAX;

	part->in_sync = 0;
	/* While it loads, its followers' offsets are not all known. */
	if (!part->followers || part->dead || !READ_ONCE(part->topic->serving))
		return false;
	weir_tail_watch(part);
	list_for_each_entry(share, &part->holds, hold) {
		if (!share->follows)
			continue;
		weir_share_watch(share, 0);
		set_in_sync(share, keeps_pace(share));
		part->in_sync += share->in_sync;
		if (share->in_sync)
			slowest = min(slowest, confirmed(share));
	}
	raise_watermark(part, min(slowest, confirmed_by(part, least)));
	return part->in_sync >= least;
}

/* Takes over @range, as weir_skips_add() does. */
static void add_skip(struct weir_partition *part, u64 first, u64 end, struct weir_skipped *range)
{
	weir_skips_add(&part->skips, first, end, range,
		       max(TOPIC_SKIPS / max(weir_topic_partitions(part->topic), 1U),
			   PARTITION_SKIPS));
	if (part->followers)
		weir_job_kick(&part->keeper);
}

/* The first of them that enough followers have not confirmed already. */
static u64 first_in_doubt(struct weir_partition *part, u64 first)
{
	weir_followers_review(part);
	return max(first, part->high_watermark);
}

void weir_followers_skip(struct weir_partition *part, u64 first, u64 end)
{
	struct weir_skipped *range = NULL;
	struct weir_cursor *cursor;

	first = first_in_doubt(part, first);
	if (first >= end)
		return;
	/* Every retirement comes here, and with no follower no record is confirmed anyway. */
	if (part->followers)
		range = kmalloc(sizeof(*range), GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN);
	add_skip(part, first, end, range);
	/* A reader may have them in hand, and must not be let on to them. */
	list_for_each_entry(cursor, &part->cursors, link)
		cursor->must_fetch = true;
}

int weir_followers_skip_asked(struct weir_cursor *cursor, u64 first, u64 count)
{
	struct weir_skipped *range = kmalloc(sizeof(*range), GFP_KERNEL_ACCOUNT);
	struct weir_partition *part = cursor->part;
	u64 end = first + count;
	int err = 0;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	if (part->dead) {
		err = part->dead;
	} else if (!cursor->share) {
		err = -ESTALE;
	} else if (end < first || end > part->end) {
		err = -ERANGE;
	} else if (cursor->share->follows) {
		first = first_in_doubt(part, first);
		if (first < end) {
			add_skip(part, first, end, range);
			range = NULL;
		}
	}
	spin_unlock(&part->lock);
	kfree(range);
	return err;
}

void weir_followers_appended(struct weir_partition *part, const struct weir_chunk *chunk)
{
	struct weir_written *written, *next;

	list_for_each_entry_safe(written, next, &part->queued_writes, link) {
		if (written->ticket > chunk->ticket)
			break;
		written->offset = chunk->offset + written->place;
		list_del_init(&written->link);
	}
}

/* 1 while there is still something to wait for. */
static int verdict_on(const struct weir_partition *part, u64 first, u64 end, bool enough)
{
	if (weir_skips_any(&part->skips, first, end))
		return -ENOLINK;
	if (part->high_watermark >= end)
		return 0;
	return enough ? 1 : -ENOLINK;
}

bool weir_followers_have(struct weir_partition *part, u64 offset)
{
	int verdict;

	spin_lock(&part->lock);
	verdict = verdict_on(part, offset, offset + 1, false);
	spin_unlock(&part->lock);
	return !verdict;
}

void weir_followers_answer(struct weir_partition *part)
{
	struct weir_chunk *chunk;
	bool enough;
	int verdict;

	spin_lock(&part->lock);
	enough = weir_followers_review(part);
	while ((chunk = list_first_entry_or_null(&part->unconfirmed, struct weir_chunk, link))) {
		u64 end = chunk->offset + chunk->count;

		/* Each of its records has an answer of its own, so the last must be decided. */
		if (enough && part->high_watermark < end &&
		    !weir_skips_all(&part->skips, max(chunk->offset, part->high_watermark), end))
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

static int review_and_judge(struct weir_partition *part, u64 first, u64 end)
{
	int verdict;

	spin_lock(&part->lock);
	verdict = verdict_on(part, first, end, weir_followers_review(part));
	spin_unlock(&part->lock);
	return verdict;
}

int weir_followers_wait(struct weir_partition *part, u64 first, u64 end, long timeout,
			unsigned int state)
{
	int verdict;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	end = end ?: part->end;
	/* A stop fails what was still queued, so the end may fall short of the caller's records. */
	verdict = part->dead || end <= first || end > part->end ? -ENOLINK : 0;
	spin_unlock(&part->lock);
	return verdict ?: weir_partition_await(part, review_and_judge, first, end, timeout, state);
}

bool weir_followers_suffice(struct weir_partition *part)
{
	bool enough;

	spin_lock(&part->lock);
	enough = weir_followers_review(part);
	spin_unlock(&part->lock);
	return enough;
}

void weir_followers_limit(struct weir_cursor *cursor)
{
	spin_lock(&cursor->part->lock);
	weir_followers_review(cursor->part);
	cursor->replicated = true;
	weir_followers_fetched(cursor);
	spin_unlock(&cursor->part->lock);
}
