// SPDX-License-Identifier: GPL-2.0
/*
 * Compaction: removing the records that a later one of the same key has replaced.
 *
 * The cleaner keeps the key index (keys/index.h) up to date, and from time to time runs a round:
 *
 *  1. It merges the index into one file, and counts each segment's live records: those that the
 *     file names. The others are dead.
 *  2. It waits until all that the file covers is synced and replicated, so that no record goes for
 *     one that a power cut could take.
 *  3. It rewrites segments with only their live records, oldest first. A round in the background
 *     takes those that free at least as much as they copy. A thorough one takes all that have a
 *     dead record: it is for a request, a full ring, or one that is due by age.
 *
 * A tombstone is live until it is old enough, and no dead record lies before it. Only then does a
 * merge leave it out. So whichever rewrites a power cut lets through, no deleted key comes back.
 *
 * Each run of the cleaner takes one step, so that it never holds a worker for long.
 */

#include <linux/bitmap.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "clean/plan.h"
#include "keys/index.h"
#include "log/topic_file.h"
#include "read/locate.h"

/* The most offsets whose liveness is held in memory at once, at a bit each. */
#define WINDOW_MAX SZ_16M
/* About what a batch adds to a record that is kept alone. */
#define TYPICAL_PREFIX 128
/* A table larger than this is merged, and so freed, once its partition has been idle for so long. */
#define IDLE_TABLE_MAX SZ_256K
#define IDLE_DELAY (10 * HZ)
/* Bounds on how often it looks for what is due. */
#define SHORTEST_PERIOD_MS 500
#define LONGEST_PERIOD_MS (3600 * MSEC_PER_SEC)

enum phase {
	IDLE,
	READING, /* up to the round's @goal */
	REWRITING,
};

struct round {
	enum phase phase;
	bool thorough;
	bool repeated; /* it has merged a second time, to drop tombstones */
	u64 ticket; /* it answers the requests up to this one */
	u64 start; /* of the partition, when it began */
	u64 goal;
	u64 counted_end; /* the segments that end by this have their live records counted */
	u64 held_end; /* of the segment at which a retention pin stopped it */
	unsigned long began;

	unsigned long *live; /* a bit for each offset of the window */
	u64 window_first;
	u64 window_end;
};

struct weir_compactor {
	struct weir_partition *part;
	struct weir_keys *keys;
	struct weir_pace pace;
	struct round round;
	struct weir_planner planner;
	u64 clean_end; /* no tombstone below this has an older record of its key left */
	unsigned long checked_at; /* when it last looked for what is due */
	unsigned long rest; /* the least pause before the next look */
	unsigned long retry_at; /* after a failure */
	bool failed;
	/* Tombstones below @spared_end have been kept for attached readers since @spared_at. */
	u64 spared_end;
	ktime_t spared_at;
};

/* The sealed segments, with references, while a merge counts their live records. */
struct census {
	struct weir_compactor *compactor;
	u32 nr;
	struct weir_segment *segments[];
};

static int count_live(void *context, const struct weir_key_entry *entry)
{
	struct census *census = context;
	u32 low = 0, high = census->nr;

	while (low < high) {
		u32 middle = low + (high - low) / 2;
		struct weir_segment *segment = census->segments[middle];

		if (entry->offset < segment->base) {
			high = middle;
		} else if (entry->offset >= weir_segment_end(segment)) {
			low = middle + 1;
		} else {
			segment->live.records++;
			segment->live.bytes += entry->info & WEIR_KEY_SIZE_MASK;
			segment->damaged |= !!(entry->info & WEIR_KEY_DAMAGE);
			break;
		}
	}
	return weir_pace(census->compactor->part, &census->compactor->pace);
}

static struct census *begin_census(struct weir_compactor *compactor)
{
	struct weir_partition *part = compactor->part;
	u32 most = weir_locked(&part->lock, part->ring.nr);
	struct census *census = kvzalloc(struct_size(census, segments, most), GFP_KERNEL_ACCOUNT);

	if (!census)
		return NULL;
	census->compactor = compactor;
	compactor->round.counted_end = 0;
	spin_lock(&part->lock);
	for (; census->nr < min(most, part->ring.nr); census->nr++) {
		struct weir_segment *segment = part->ring.segments[census->nr];

		if (!segment->sealed || weir_segment_end(segment) > compactor->keys->summary.end)
			break;
		segment->live = (struct weir_live){};
		segment->damaged = false;
		census->segments[census->nr] = weir_segment_get(segment);
		compactor->round.counted_end = weir_segment_end(segment);
	}
	spin_unlock(&part->lock);
	return census;
}

/*
 * A reader that is behind a tombstone may have read the value that it deletes. Such tombstones stay
 * for as long again, and no longer, so that no reader can fill the topic with them.
 */
static u64 spare_for_readers(struct weir_compactor *compactor, u64 end, u64 keep_ms)
{
	struct weir_partition *part = compactor->part;
	ktime_t now = ktime_get_boottime();
	const struct weir_cursor *cursor;
	u64 reached = end;

	spin_lock(&part->lock);
	list_for_each_entry(cursor, &part->retention.readers, pin.link) {
		u64 shown = cursor->position ? READ_ONCE(cursor->position->next) : 0;

		reached = min(reached,
			      max(weir_cursor_next(cursor), shown == WEIR_FOREVER ? 0 : shown));
	}
	spin_unlock(&part->lock);
	if (compactor->spared_end <= compactor->keys->summary.first_tombstone) {
		compactor->spared_end = reached < end ? end : 0;
		compactor->spared_at = now;
	}
	if (ktime_ms_delta(now, compactor->spared_at) >= keep_ms)
		reached = max(reached, min(end, compactor->spared_end));
	return reached;
}

/* Where the records from @first to @limit that are @age_ms old end, or 0 if there are none. */
static u64 aged_end(struct weir_partition *part, u64 age_ms, u64 first, u64 limit)
{
	/* Compaction may not touch younger ones, so a round for them would be in vain. */
	u64 age = max_t(u64, age_ms, READ_ONCE(part->topic->config.compact_after_ms)) *
		  NSEC_PER_MSEC;
	u64 now = ktime_get_real_ns();
	struct weir_seek seek = { .whence = WEIR_SEEK_TIME, .value = now - age };

	if (first >= limit || now < age || weir_seek_appended(part, &seek) || first >= seek.offset)
		return 0;
	return min(seek.offset, limit);
}

/* The offset below which tombstones have been kept for long enough, but at most @limit. */
static u64 due_end(struct weir_compactor *compactor, u64 limit)
{
	return aged_end(compactor->part, READ_ONCE(compactor->part->topic->config.tombstone_ms),
			compactor->keys->summary.first_tombstone, limit);
}

static u64 expirable_end(struct weir_compactor *compactor)
{
	u64 end = due_end(compactor, compactor->clean_end);

	return end ? spare_for_readers(compactor, end,
				       READ_ONCE(compactor->part->topic->config.tombstone_ms)) :
		     0;
}

static void drop_window(struct round *round)
{
	kvfree(round->live);
	round->live = NULL;
	round->window_end = 0;
}

/* Step 1. */
static int merge(struct weir_compactor *compactor)
{
	struct weir_partition *part = compactor->part;
	struct weir_compaction *compaction = &part->compaction;
	u64 start = weir_locked(&part->lock, weir_partition_start(part));
	u64 tombstones_from = expirable_end(compactor);
	struct census *census;
	int err = 0;

	/* Save the floor, or a retired segment could bring back a value without its tombstone. */
	if (tombstones_from > compactor->keys->summary.first_tombstone &&
	    weir_topic_on_disk(part->topic))
		err = weir_topic_save(part->topic);
	census = err ? NULL : begin_census(compactor);
	if (!census)
		return err ?: -ENOMEM;
	drop_window(&compactor->round);
	err = weir_keys_merge(part, start, tombstones_from, count_live, census);
	for (u32 i = 0; i < census->nr; i++)
		weir_segment_put_now(census->segments[i]);
	kvfree(census);
	if (err)
		return err;
	spin_lock(&part->lock);
	compaction->index_bytes = weir_key_file_size(compactor->keys->file);
	compaction->written += compaction->index_bytes;
	compaction->nr_unmerged = min(compaction->nr_unmerged,
				      part->tail.end - compactor->keys->summary.end);
	spin_unlock(&part->lock);
	return 0;
}

/* Step 2. -EINPROGRESS if it is still to be waited for. */
static int check_safe(struct weir_partition *part, u64 end)
{
	lockdep_assert_held(&part->lock);
	if (part->cleaner.cannot_rewrite)
		return -EIO;
	/* Followers that are out of sync hold nothing up, as at any retirement. */
	if (weir_replication_review(part) && part->replication.high_watermark < end)
		return -EINPROGRESS;
	if (!weir_topic_on_disk(part->topic))
		return 0;
	for (u32 i = 0; i < part->ring.nr; i++) {
		const struct weir_segment *segment = part->ring.segments[i];

		if (segment->cache_suspect && segment->base + segment->synced_count < end)
			return -EIO;
	}
	if (part->flusher.unclean)
		return -EIO;
	if (part->flusher.flushed >= end)
		return 0;
	weir_work_kick(&part->flusher.work);
	return -EINPROGRESS;
}

static int mark_live(void *context, const struct weir_key_entry *entry)
{
	struct weir_compactor *compactor = context;
	struct round *round = &compactor->round;

	if (entry->offset >= round->window_first && entry->offset < round->window_end)
		__set_bit(entry->offset - round->window_first, round->live);
	return weir_pace(compactor->part, &compactor->pace);
}

static int move_window(struct weir_compactor *compactor, u64 first)
{
	struct round *round = &compactor->round;
	u32 count = min_t(u64, WINDOW_MAX, round->counted_end - first);
	int err;

	drop_window(round);
	round->live = kvcalloc(BITS_TO_LONGS(count), sizeof(long), GFP_KERNEL_ACCOUNT);
	if (!round->live)
		return -ENOMEM;
	round->window_first = first;
	round->window_end = first + count;
	err = weir_keys_each(compactor->keys, mark_live, compactor);
	if (err)
		drop_window(round);
	return err;
}

static int is_live(struct weir_rewrite *rewrite, u64 offset)
{
	struct weir_compactor *compactor = container_of(rewrite, struct weir_compactor,
							planner.best.rewrite);
	struct round *round = &compactor->round;
	int err = weir_pace(compactor->part, &compactor->pace);

	if (!err && (offset < round->window_first || offset >= round->window_end))
		err = move_window(compactor, offset);
	return err ?: test_bit(offset - round->window_first, round->live);
}

static bool has_dead(const struct weir_segment *segment)
{
	return segment->live.records < weir_segment_records(segment);
}

/* Until it is rewritten, a segment in memory keeps all its space, however early it was sealed. */
static bool has_unused_space(struct weir_partition *part, const struct weir_segment *segment)
{
	u64 most = weir_ring_cost(part, segment->length) + READ_ONCE(part->topic->segment_size) / 8;

	return !segment->rewrite.generation && segment->charge > most;
}

static struct weir_prospect prospect_of(struct weir_partition *part, struct weir_segment *segment)
{
	const struct weir_live *live = &segment->live;
	u64 gaps = segment->count - min(live->records, segment->count);
	u64 overhead = min_t(u64, gaps * sizeof(struct weir_record_header),
			     (u64)live->records * TYPICAL_PREFIX);

	return (struct weir_prospect){
		.segment = segment,
		/* What a compressed one would free shows only once the new one is compressed too. */
		.charge = max(segment->charge, segment->length),
		.needed = live->records,
		.estimate = has_dead(segment) ?
				    min_t(u64, live->bytes + overhead, segment->length) :
				    segment->length,
		.thins = has_dead(segment) || has_unused_space(part, segment),
	};
}

static bool is_too_young(const struct weir_partition *part, const struct weir_segment *segment)
{
	u64 after_ms = READ_ONCE(part->topic->config.compact_after_ms);

	return after_ms && has_dead(segment) &&
	       ktime_before(ktime_get_boottime(), ktime_add_ms(segment->last_grew, after_ms));
}

/*
 * Find the first run that is worth rewriting. If there is none, return why some dead records must
 * stay, or 0.
 */
static int choose(struct weir_compactor *compactor)
{
	struct weir_planner *planner = &compactor->planner;
	struct weir_partition *part = compactor->part;
	bool clean = true;
	int err = 0;

	*planner = (struct weir_planner){ .part = part, .urgent = compactor->round.thorough };
	for (u32 i = 0; !planner->best.rewrite.nr; i++) {
		struct weir_prospect prospect = {};
		struct weir_segment *segment;

		spin_lock(&part->lock);
		segment = weir_planner_candidate(planner, i, compactor->round.counted_end);
		if (segment && segment->count &&
		    (weir_compaction_held(part, weir_segment_end(segment)) ||
		     is_too_young(part, segment))) {
			compactor->round.held_end = weir_segment_end(segment);
			err = -EBUSY;
		} else if (segment && segment->count) {
			prospect = prospect_of(part, segment);
		}
		spin_unlock(&part->lock);
		if (!segment || err == -EBUSY)
			break;
		if (!prospect.segment) {
			weir_planner_break(planner);
			continue;
		}
		clean = clean && !has_dead(segment) && !segment->damaged;
		if (clean)
			compactor->clean_end = max(compactor->clean_end, weir_segment_end(segment));
		if (segment->damaged)
			err = -EBADMSG;
		weir_planner_add(planner, &prospect);
		cond_resched();
	}
	weir_planner_break(planner);
	return planner->awaits_replay ? -EIO : err;
}

/* Step 3, for one run. Returns 1 if there may be more to do. */
static int rewrite_one(struct weir_compactor *compactor)
{
	struct weir_rewrite *rewrite = &compactor->planner.best.rewrite;
	struct weir_partition *part = compactor->part;
	int err = choose(compactor);

	if (!rewrite->nr && !compactor->planner.unfinalized)
		return err;
	spin_lock(&part->lock);
	err = check_safe(part, compactor->keys->file->summary.end);
	if (!err && !rewrite->nr) {
		weir_work_kick(&part->flusher.work);
		err = -EINPROGRESS;
	}
	if (!err && !list_empty(&part->replication.followers))
		weir_replication_skip(part, rewrite->sources[0]->base, weir_rewrite_end(rewrite));
	spin_unlock(&part->lock);
	if (err)
		return err;
	rewrite->part = part;
	rewrite->compacts = true;
	rewrite->keeps = is_live;
	err = weir_rewrite(rewrite);
	weir_with_lock(&part->lock, part->compaction.written += rewrite->written);
	/* A source that turned out to be damaged is marked, and the others can go on. */
	for (u32 i = 0; i < rewrite->nr; i++)
		if (err == -EBADMSG && rewrite->needed[i] && rewrite->sources[i]->damaged)
			return 1;
	return err == -EBADMSG ? -EIO : err ?: 1;
}

/* The first record that must be compacted within the topic's limit, or WEIR_NO_OFFSET. */
static u64 first_waiting(const struct weir_compactor *compactor)
{
	u64 first = max(compactor->clean_end, compactor->round.start);

	if (!READ_ONCE(compactor->part->topic->config.compact_within_ms))
		return WEIR_NO_OFFSET;
	return first < compactor->keys->summary.end ? first : WEIR_NO_OFFSET;
}

static bool may_fall_due(const struct weir_compactor *compactor)
{
	return compactor->keys->summary.first_tombstone != WEIR_NO_OFFSET ||
	       first_waiting(compactor) != WEIR_NO_OFFSET;
}

/* How long until the next look for what is due. */
static unsigned long until_check(const struct weir_compactor *compactor)
{
	const struct weir_config *config = &compactor->part->topic->config;
	u64 within_ms = READ_ONCE(config->compact_within_ms) ?: U64_MAX;
	u64 due_ms = min_t(u64, READ_ONCE(config->tombstone_ms), within_ms);
	u64 wait_ms = max_t(u64, due_ms, READ_ONCE(config->compact_after_ms));
	u32 period_ms = clamp_t(u64, wait_ms / 4, SHORTEST_PERIOD_MS, LONGEST_PERIOD_MS);
	unsigned long pause = max(msecs_to_jiffies(period_ms), compactor->rest);

	return pause - min(jiffies - compactor->checked_at, pause);
}

/* Has a tombstone been kept for long enough, or a record waited too long for compaction? */
static bool round_is_due(struct weir_compactor *compactor)
{
	struct weir_partition *part = compactor->part;
	u64 end = compactor->keys->summary.end;

	if (!may_fall_due(compactor) || until_check(compactor))
		return false;
	compactor->checked_at = jiffies;
	compactor->rest = 0;
	return due_end(compactor, end) ||
	       aged_end(part, READ_ONCE(part->topic->config.compact_within_ms),
			first_waiting(compactor), end);
}

/* Has so much been appended since the last merge that a round will probably pay? */
static bool is_dirty(struct weir_compactor *compactor)
{
	struct weir_partition *part = compactor->part;
	u64 budget = READ_ONCE(part->topic->budget), dirty = compactor->keys->unmerged;
	u64 used = weir_locked(&part->lock, weir_compaction_used(part));
	u64 clean = used - min(dirty, used);

	if (compactor->keys->table && compactor->keys->table_size > IDLE_TABLE_MAX &&
	    time_after_eq(jiffies, READ_ONCE(part->appender.last_append) + IDLE_DELAY))
		return true;
	return dirty >= READ_ONCE(part->topic->segment_size) &&
	       dirty >= min(clean, (budget - min(clean, budget)) / 2);
}

static void begin_round(struct weir_compactor *compactor, bool table_full)
{
	struct weir_partition *part = compactor->part;
	struct weir_compaction *compaction = &part->compaction;
	bool thorough = weir_locked(&part->lock, compaction->asked != compaction->answered) ||
			round_is_due(compactor);

	if (!thorough && !table_full && !is_dirty(compactor))
		return;
	spin_lock(&part->lock);
	if (thorough && part->ring.nr && weir_ring_newest(&part->ring)->count)
		weir_tail_seal(part);
	compactor->round = (struct round){
		.phase = READING,
		.thorough = thorough,
		.ticket = thorough ? compaction->asked : compaction->answered,
		.start = weir_partition_start(part),
		.goal = thorough ? weir_partition_stable(part) : compactor->keys->summary.end,
		.began = jiffies,
	};
	spin_unlock(&part->lock);
}

static void end_round(struct weir_compactor *compactor, int err)
{
	struct weir_compaction *compaction = &compactor->part->compaction;
	struct round *round = &compactor->round;

	drop_window(round);
	round->phase = IDLE;
	/* Rounds that are due by age may take only a small share of the time. */
	if (round->thorough) {
		compactor->checked_at = jiffies;
		compactor->rest = 10 * (jiffies - round->began);
	}
	spin_lock(&compactor->part->lock);
	compaction->error = err;
	compaction->answered = round->ticket;
	compaction->rounds++;
	if (round->thorough)
		compaction->last = (struct weir_thorough_round){ round->start, round->goal,
								 round->held_end, jiffies, err };
	spin_unlock(&compactor->part->lock);
}

/* Read on to the end of one segment. Returns 1 if there is another. */
static int read_keys(struct weir_compactor *compactor)
{
	struct weir_partition *part = compactor->part;
	u64 end;
	int next;
	bool more;

	spin_lock(&part->lock);
	next = weir_ring_find(part, compactor->keys->summary.end) + 1;
	end = weir_partition_stable(part);
	more = next < part->ring.nr && part->ring.segments[next]->base < end;
	if (more)
		end = part->ring.segments[next]->base;
	spin_unlock(&part->lock);
	return weir_keys_read(part, end, &compactor->pace) ?: more;
}

/* Returns 1 to be called again at once, and -EINPROGRESS to be called again soon. */
static int step(struct weir_compactor *compactor)
{
	struct round *round = &compactor->round;
	struct weir_keys *keys = compactor->keys;
	int read = read_keys(compactor), result;
	bool table_full = read == -ENOSPC;

	if (round->phase == IDLE)
		begin_round(compactor, table_full);
	if ((read < 0 && !table_full) || round->phase == IDLE)
		return read;
	if (round->phase == READING) {
		if (keys->summary.end < round->goal && !table_full)
			return 1;
		if (keys->summary.end >= round->goal)
			round->phase = REWRITING;
		return merge(compactor) ?: 1;
	}
	result = rewrite_one(compactor);
	if (result && result != -EBUSY && result != -EBADMSG)
		return result;
	/* The rewrites may have removed the last records that some tombstones had to outlast. */
	if (round->thorough && !round->repeated &&
	    expirable_end(compactor) > keys->summary.first_tombstone) {
		round->repeated = true;
		round->phase = READING;
		return 1;
	}
	end_round(compactor, result);
	return 1;
}

/* When a cleaner that has nothing to do must look again. */
static void schedule_idle(struct weir_compactor *compactor)
{
	struct weir_work *work = &compactor->part->cleaner.work;
	const struct weir_keys *keys = compactor->keys;

	if (may_fall_due(compactor))
		weir_work_kick_in(work, until_check(compactor) + 1);
	if (keys->table && keys->table_size > IDLE_TABLE_MAX)
		weir_work_kick_in(work, IDLE_DELAY);
}

/* Show what @result of a step has changed, and schedule the next. */
static void end_step(struct weir_compactor *compactor, int result)
{
	struct weir_partition *part = compactor->part;
	struct weir_compaction *compaction = &part->compaction;

	lockdep_assert_held(&part->lock);
	part->cleaner.busy = NULL;
	compaction->indexed_end = compactor->keys->summary.end;
	compaction->index_bytes = weir_key_file_size(compactor->keys->file);
	compaction->nr_keys = compactor->keys->summary.keys;
	compaction->waiting = result == -EINPROGRESS;
	if (result == 1)
		weir_work_kick(&part->cleaner.work);
	else if (result)
		weir_work_kick_in(&part->cleaner.work, compaction->waiting ? HZ / 10 : HZ);
	else
		schedule_idle(compactor);
	weir_work_kick(&part->appender.work);
}

static struct weir_compactor *get_compactor(struct weir_partition *part)
{
	struct weir_compactor *compactor = part->compaction.compactor;

	if (compactor)
		return compactor;
	compactor = kzalloc(sizeof(*compactor), GFP_KERNEL_ACCOUNT);
	if (!compactor)
		return NULL;
	compactor->part = part;
	compactor->checked_at = jiffies - msecs_to_jiffies(LONGEST_PERIOD_MS);
	compactor->keys = weir_keys_open(part);
	if (!compactor->keys) {
		kfree(compactor);
		return NULL;
	}
	part->compaction.compactor = compactor;
	return compactor;
}

void weir_compact_stop(struct weir_partition *part)
{
	struct weir_compactor *compactor = part->compaction.compactor;

	if (!compactor)
		return;
	weir_keys_clear(compactor->keys);
	drop_window(&compactor->round);
	part->compaction.compactor = NULL;
	kfree(compactor);
}

/* Other rewrites would leave the index out of date, so it goes before any can run. */
static void forget_index(struct weir_partition *part)
{
	struct weir_compaction *compaction = &part->compaction;

	if (compaction->file_removed)
		return;
	weir_compact_stop(part);
	compaction->file_removed = !weir_key_file_remove(part);
	spin_lock(&part->lock);
	compaction->error = 0;
	compaction->full = false;
	compaction->blocked = false;
	compaction->indexed_end = 0;
	compaction->index_bytes = 0;
	compaction->nr_unmerged = 0;
	compaction->last = (struct weir_thorough_round){};
	spin_unlock(&part->lock);
}

static void fail(struct weir_compactor *compactor, int err)
{
	struct weir_partition *part = compactor->part;

	if (!READ_ONCE(part->dead))
		pr_warn_ratelimited("%s: partition %u: cannot compact: %d\n", part->topic->name,
				    part->index, err);
	err = err == -EDQUOT ? -ENOSPC : err;
	if (compactor->round.phase != IDLE)
		end_round(compactor, err);
	else
		weir_with_lock(&part->lock, part->compaction.error = err);
	compactor->failed = true;
	compactor->retry_at = jiffies + HZ;
}

bool weir_compact_run(struct weir_partition *part)
{
	struct weir_compaction *compaction = &part->compaction;
	struct weir_compactor *compactor;
	bool asked;
	int result;

	if (!weir_topic_has(part->topic, WEIR_TOPIC_COMPACT)) {
		forget_index(part);
		return false;
	}
	compactor = get_compactor(part);
	if (!compactor) {
		weir_with_lock(&part->lock, weir_work_kick_in(&part->cleaner.work, HZ / 10));
		return true;
	}
	compaction->file_removed = false;
	if (READ_ONCE(compactor->keys->broken)) {
		weir_keys_clear(compactor->keys);
		if (compactor->round.phase != IDLE)
			compactor->round.phase = READING;
	}

	spin_lock(&part->lock);
	/* Nothing retires meanwhile, so each segment stays alive and in its place. */
	part->cleaner.busy = part->ring.nr ? part->ring.segments[0] : NULL;
	asked = compaction->asked != compaction->answered;
	spin_unlock(&part->lock);
	compactor->failed &= !asked && time_before(jiffies, compactor->retry_at);
	compactor->pace.since = jiffies;
	result = compactor->failed ? -EAGAIN : step(compactor);
	/* The next step starts to make the index again. */
	if (READ_ONCE(compactor->keys->broken) && !compactor->failed)
		result = -EINPROGRESS;
	if (result < 0 && result != -EINPROGRESS && !compactor->failed)
		fail(compactor, result);
	weir_with_lock(&part->lock, end_step(compactor, result));
	/* A rewrite is not compressed, so a whole round of them could take many times the budget. */
	return compactor->round.phase == READING;
}
