// SPDX-License-Identifier: GPL-2.0
/*
 * The flusher: step 6 of a record's way to disk, which dev/write.c lays out.
 *
 * weir_flush_soon() schedules a pass, weir_flush_run(), when log/tail.c sees a segment grow. A
 * caller that waits for synced acks starts a pass at once. flush_segment() does the syncing.
 *
 * One pass syncs all that has been appended, so whoever asks while it runs shares the next pass.
 * Segments are taken in order, and one's seal is durable before the next counts as synced. So
 * recovery may cut off everything after the first hole.
 *
 * A pass also saves the snapshot of the producer ids, and syncs commits, if those are wanted.
 */

#include "base/event.h"
#include "log/topic_file.h"
#include "log/trace.h"
#include "segment/page_pins.h"
#include "segment/walk.h"

void weir_flush_now(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	if (!part->flusher.dirty)
		return;
	part->flusher.due = jiffies;
	weir_work_kick(&part->flusher.work);
}

void weir_flush_for(struct weir_partition *part, struct weir_chunk *chunk)
{
	lockdep_assert_held(&part->lock);
	list_add_tail(&chunk->link, &part->flusher.unsynced);
	weir_work_kick(&part->flusher.work);
}

static void note_failure(struct weir_partition *part, u64 start, u64 end, int err)
{
	if (start >= end)
		return;
	part->flusher.bad_start = part->flusher.bad_end ? min(part->flusher.bad_start, start) :
							  start;
	part->flusher.bad_end = max(part->flusher.bad_end, end);
	pr_err_ratelimited("%s: partition %u: error %d flushing offsets %llu to %llu\n",
			   part->topic->name, part->index, err, start, end - 1);
	weir_event(FLUSH_FAILED, WEIR_EVENT_AT(part), .offset = start, .count = end - start,
		   .error = -err);
}

/*
 * The failed pages are now clean, and the next fsync() would succeed without them. So nothing more
 * in this segment ever counts as synced.
 */
static void mark_io_error(struct weir_partition *part, struct weir_segment *segment, int err)
{
	spin_lock(&part->lock);
	if (!segment->sealed)
		weir_tail_seal(part);
	WRITE_ONCE(segment->bad, true);
	segment->cache_suspect = true;
	note_failure(part, segment->base + segment->synced_count, weir_segment_end(segment), err);
	spin_unlock(&part->lock);
}

/* Returns whether @segment is sealed at *@upto. */
static bool read_end(struct weir_partition *part, struct weir_segment *segment,
		     struct weir_mark *upto)
{
	bool sealed;

	spin_lock(&part->lock);
	*upto = weir_segment_mark(segment);
	sealed = segment->sealed;
	spin_unlock(&part->lock);
	return sealed;
}

static int sync_data(struct weir_partition *part, struct weir_segment *segment,
		     struct weir_mark upto)
{
	int err = vfs_fsync(segment->file, 1);

	if (!err && !segment->name_synced)
		err = weir_dir_sync(&part->topic->dir);
	if (err)
		return err;
	if (weir_locked(&part->lock, weir_ring_file_missing(part, segment)))
		return -ENOENT;
	segment->name_synced = true;
	segment->synced_length = upto.position;
	segment->synced_count = upto.count;
	return 0;
}

static int save_index(struct weir_segment *segment, struct weir_mark upto, bool sealed)
{
	struct weir_walk walk;
	int err;

	weir_walk_begin(&walk, segment, upto);
	err = weir_walk_index(&walk);
	weir_walk_end(&walk);
	return err ?: weir_segment_save_index(segment, upto, sealed);
}

static bool follows_missing(struct weir_partition *part, const struct weir_segment *segment)
{
	bool follows;
	int before;

	spin_lock(&part->lock);
	before = segment->base ? weir_ring_find(part, segment->base - 1) : -1;
	follows = before >= 0 && weir_ring_file_missing(part, part->ring.segments[before]);
	spin_unlock(&part->lock);
	return follows;
}

/* Sync one segment. After an error, later segments must not count as synced. */
static int flush_segment(struct weir_partition *part, struct weir_segment *segment, bool scheduled)
{
	struct weir_mark upto;
	bool sealed = read_end(part, segment, &upto);
	int err = 0;

	/*
	 * Once its last page is clean, reclaim could take it from an idle direct producer, so pin
	 * it.
	 */
	weir_pin_last_page(segment, &part->lock);
	if (!segment->bad && upto.position > segment->synced_length)
		err = sync_data(part, segment, upto);
	if (err) {
		mark_io_error(part, segment, err);
		sealed = read_end(part, segment, &upto);
	}
	/*
	 * Recovery cuts off a segment that follows a hole, unless it has an index. And
	 * whoever removed the segment before it may have removed the topic's own files too.
	 */
	if (upto.position && !segment->noted_length && follows_missing(part, segment)) {
		err = weir_topic_save(part->topic) ?: save_index(segment, upto, false);
		if (err)
			return err;
	}
	if (sealed) {
		err = save_index(segment, upto, true);
		weir_with_lock(&part->lock, segment->finalized = !err);
		return err;
	}
	/*
	 * An open segment's index only speeds up recovery, so it is saved once in a flush
	 * interval, which is what @scheduled marks, and may fail.
	 */
	if (scheduled && upto.position > segment->noted_length)
		save_index(segment, upto, false);
	return 0;
}

/* Give back the unused end of a sealed segment, once no late writer can fault there. */
static void shrink(struct weir_partition *part, struct weir_segment *segment)
{
	u32 size = round_up(segment->length, SZ_4K);
	bool worthwhile;

	worthwhile = weir_locked(&part->lock, !segment->compressed &&
						      segment->size > size + segment->size / 32 &&
						      !segment->writer_leases);
	if (!worthwhile || weir_segment_truncate(segment, size))
		return;
	spin_lock(&part->lock);
	segment->size = size;
	segment->max_size = size;
	if (!segment->retired)
		weir_ring_charge(part, segment, size);
	spin_unlock(&part->lock);
}

/* The oldest unfinalized segment from @from to @to, by sequence. */
static struct weir_segment *next_unfinalized(struct weir_partition *part, u64 from, u64 to)
{
	struct weir_segment *found = NULL;

	spin_lock(&part->lock);
	for (int i = part->ring.nr - 1; i >= 0 && part->ring.segments[i]->sequence >= from; i--) {
		if (part->ring.segments[i]->finalized)
			break;
		if (part->ring.segments[i]->sequence <= to)
			found = part->ring.segments[i];
	}
	if (found)
		weir_segment_get(found);
	spin_unlock(&part->lock);
	return found;
}

static void finish_waiters(struct weir_partition *part, u64 flushed, int err)
{
	struct weir_chunk *chunk, *next;
	u64 bad_start, bad_end;
	LIST_HEAD(finished);

	spin_lock(&part->lock);
	list_for_each_entry_safe(chunk, next, &part->flusher.unsynced, link) {
		if (chunk->offset + chunk->count > flushed)
			break;
		list_move_tail(&chunk->link, &finished);
	}
	bad_start = part->flusher.bad_start;
	bad_end = part->flusher.bad_end;
	spin_unlock(&part->lock);

	list_for_each_entry_safe(chunk, next, &finished, link) {
		bool bad = chunk->offset < bad_end && chunk->offset + chunk->count > bad_start;

		weir_chunk_finish(chunk, bad ? -EIO : err);
	}
	wake_up_all(&part->wait);
}

/*
 * Records that retired before their flush left no trace on the disk, or a segment with a hole.
 * The saved floor stands in for them. May drop the lock for a while.
 */
static int cover_retired(struct weir_partition *part, u64 target) __must_hold(&part->lock)
{
	u64 covered = part->flusher.flushed;
	int err = 0;

	while (!err && covered < min(part->ring.floor, target)) {
		covered = part->ring.floor;
		spin_unlock(&part->lock);
		err = weir_topic_save(part->topic);
		spin_lock(&part->lock);
	}
	return err;
}

static void flush_log(struct weir_partition *part)
{
	struct weir_segment *segment;
	u64 target, from = 0, to;
	ktime_t began = ktime_get();
	bool scheduled;
	int err = 0;

	spin_lock(&part->lock);
	weir_tail_watch(part);
	scheduled = part->flusher.dirty && time_after_eq(jiffies, part->flusher.due);
	if (scheduled)
		part->flusher.dirty = false;
	else if (part->flusher.dirty)
		weir_work_kick_in(&part->flusher.work, part->flusher.due - jiffies);
	target = part->tail.end;
	to = part->ring.nr ? weir_ring_newest(&part->ring)->sequence : 0;
	spin_unlock(&part->lock);

	while (!err && (segment = next_unfinalized(part, from, to))) {
		err = flush_segment(part, segment, scheduled);
		if (segment->finalized)
			shrink(part, segment);
		from = segment->sequence + 1;
		weir_segment_put_now(segment);
	}

	spin_lock(&part->lock);
	err = err ?: cover_retired(part, target);
	part->flusher.unclean = err;
	if (err) {
		note_failure(part, max(part->flusher.flushed, part->flusher.bad_end), target, err);
		weir_flush_soon(&part->flusher, part->topic);
	}
	if (target > part->flusher.flushed)
		trace_weir_flush(part, target, ktime_get() - began);
	part->flusher.flushes += target > part->flusher.flushed;
	part->flusher.flushed = target;
	weir_reclaim_soon(part);
	if (part->compaction.waiting)
		weir_work_kick(&part->cleaner.work);
	if (!weir_compress_soon(part) && part->appender.state == WEIR_APPEND_WAITING)
		weir_work_kick(&part->appender.work);
	spin_unlock(&part->lock);
	finish_waiters(part, target, 0);
}

int weir_flush_cover_ids(struct weir_partition *part, u64 offset)
{
	lockdep_assert_held(&part->lock);
	if (weir_snapshot_covers(&part->snapshot, offset))
		return 0;
	if (!part->snapshot.wanted)
		weir_work_kick(&part->flusher.work);
	part->snapshot.wanted = true;
	return part->snapshot.error ?: -EINPROGRESS;
}

static void note_snapshot(struct weir_partition *part, u64 end, u32 nr, int err)
{
	struct weir_snapshot *snapshot = &part->snapshot;

	if (err)
		pr_warn_ratelimited("%s: partition %u: cannot save its producer ids: %d\n",
				    part->topic->name, part->index, err);
	spin_lock(&part->lock);
	snapshot->error = err == -EDQUOT ? -ENOSPC : err;
	snapshot->wanted = err;
	if (err) {
		weir_work_kick_in(&part->flusher.work, WEIR_RETRY_DELAY);
	} else {
		snapshot->covered = max(snapshot->covered, end);
		snapshot->bytes = 0;
		snapshot->nr = nr;
	}
	weir_work_kick(&part->appender.work);
	if (part->compaction.waiting)
		weir_work_kick(&part->cleaner.work);
	spin_unlock(&part->lock);
}

/* The oldest segment from *@from on whose commits are not synced. */
static struct weir_segment *next_with_commits(struct weir_partition *part, u64 *from)
{
	struct weir_segment *found = NULL;

	spin_lock(&part->lock);
	for (u32 i = max(weir_ring_find(part, *from), 0); i < part->ring.nr && !found; i++)
		if (part->ring.segments[i]->commits_unsynced &&
		    weir_segment_end(part->ring.segments[i]) > *from)
			found = weir_segment_get(part->ring.segments[i]);
	if (found) {
		if (found->bad)
			WRITE_ONCE(found->commits_lost, true);
		WRITE_ONCE(found->commits_unsynced, false);
		*from = found->sealed ? weir_segment_end(found) : WEIR_NO_OFFSET;
	}
	spin_unlock(&part->lock);
	return found;
}

/* Sync the CRCs that commits have changed, so that the journal may forget them. */
static void sync_commits(struct weir_partition *part)
{
	struct weir_stable *stable = &part->stable;
	struct weir_segment *segment;
	u64 written, first, from;
	bool failed = false;

	spin_lock(&part->lock);
	written = stable->written;
	first = stable->unsynced_from;
	stable->unsynced_from = WEIR_NO_OFFSET;
	stable->sync_wanted = false;
	spin_unlock(&part->lock);

	for (from = first; (segment = next_with_commits(part, &from));) {
		int err = segment->bad ? 0 : vfs_fsync(segment->file, 1);

		if (err) {
			WRITE_ONCE(segment->commits_lost, true);
			mark_io_error(part, segment, err);
		}
		failed |= segment->bad;
		weir_segment_put_now(segment);
	}
	/* Or a segment that has retired could come back, with only some of its commits. */
	if (first < weir_locked(&part->lock, part->ring.floor))
		failed |= !!weir_topic_save(part->topic);

	spin_lock(&part->lock);
	stable->synced = written;
	/* A commit that was written meanwhile may have had its segment's flag cleared too. */
	if (failed)
		stable->failed = stable->written;
	spin_unlock(&part->lock);
	wake_up_all(&part->wait);
}

/*
 * The cache may have outlived a stop, with records that a failed flush lost. Compaction, which any
 * topic may be given later, must not remove older values for those. This is for a load's own pass,
 * when no client can map them anew.
 */
static void drop_lost_from_cache(struct weir_partition *part)
{
	for (u32 i = 0; i < part->ring.nr; i++) {
		struct weir_segment *segment = part->ring.segments[i];

		if (segment->bad && !weir_file_drop_cache(segment->file))
			segment->cache_suspect = true;
	}
}

/*
 * The snapshot is taken before the flush and saved after it, so it has no append that a power cut
 * could take.
 */
void weir_flush_run(struct weir_partition *part)
{
	struct weir_snapshot *snapshot = &part->snapshot;
	u32 nr = READ_ONCE(part->producer_ids.nr);
	struct weir_metabuf buf = {};
	u64 end = 0;
	int err;

	if (weir_locked(&part->lock, part->stable.loading && part->flusher.work.stopped))
		drop_lost_from_cache(part);
	if (READ_ONCE(part->stable.sync_wanted))
		sync_commits(part);
	if (!weir_locked(&part->lock, snapshot->wanted)) {
		flush_log(part);
		return;
	}
	err = weir_snapshot_encode(&part->producer_ids, weir_partition_epoch(part), &buf, &end);
	flush_log(part);
	if (!err && part->flusher.unclean)
		err = -EIO;
	err = err ?: weir_metafile_save(&snapshot->metafile, &buf);
	weir_metabuf_free(&buf);
	note_snapshot(part, end, nr, err);
}

void weir_flush_abandon(struct weir_partition *part, int err)
{
	finish_waiters(part, U64_MAX, err);
}

bool weir_flush_may_repeat(struct weir_partition *part, u64 first, u64 end)
{
	lockdep_assert_held(&part->lock);
	if (first >= part->flusher.bad_end || end <= part->flusher.bad_start)
		return false;
	for (u32 i = max(weir_ring_find(part, first), 0); i < part->ring.nr; i++) {
		const struct weir_segment *segment = part->ring.segments[i];

		if (segment->cache_suspect && segment->stamp &&
		    max(first, segment->base + segment->synced_count) <
			    min(end, weir_segment_end(segment)))
			return true;
	}
	return false;
}

/* 1 while there is still something to wait for. */
static int flush_verdict(struct weir_partition *part, u64 first, u64 end)
{
	int verdict = 1;

	spin_lock(&part->lock);
	if (part->flusher.flushed >= end)
		verdict = first < part->flusher.bad_end && end > part->flusher.bad_start ? -EIO : 0;
	else if (part->dead && !part->ring.nr)
		verdict = part->dead;
	spin_unlock(&part->lock);
	return verdict;
}

int weir_flush_wait(struct weir_partition *part, u64 first, long timeout, unsigned int state)
{
	u64 end;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	end = part->tail.end;
	if (part->flusher.flushed < end)
		weir_work_kick(&part->flusher.work);
	spin_unlock(&part->lock);

	return weir_partition_await(part, flush_verdict, first, end, timeout, state);
}

void weir_flush_start(struct weir_partition *part, u64 end)
{
	spin_lock(&part->lock);
	if (part->flusher.flushed < end)
		weir_work_kick(&part->flusher.work);
	spin_unlock(&part->lock);
}

int weir_flush_await(struct weir_partition *part, u64 first, u64 end)
{
	return weir_partition_await(part, flush_verdict, first, end, MAX_SCHEDULE_TIMEOUT,
				    TASK_KILLABLE);
}

int weir_flush_upto(struct weir_partition *part, u64 offset, unsigned int state)
{
	bool flushed = weir_locked(&part->lock, part->flusher.flushed >= offset);
	int err = flushed ? 0 : weir_flush_wait(part, U64_MAX, MAX_SCHEDULE_TIMEOUT, state);

	return err ?: (READ_ONCE(part->flusher.unclean) ? -EIO : 0);
}
