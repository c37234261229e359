// SPDX-License-Identifier: GPL-2.0
/* From an offset or a time to a batch: two binary searches and a short walk. */

#include "read/locate.h"
#include "segment/load.h"

static void set_gap(struct weir_gap *gap, enum weir_loss_cause cause, u64 first, u64 end)
{
	gap->cause = cause;
	gap->first = first;
	gap->count = end - first;
}

/* @offset is before the partition's start. One gap ends where the cause changes. */
static void set_gap_at_start(const struct weir_partition *part, u64 offset, struct weir_gap *gap)
{
	const struct weir_trim *trim = &part->ring.trim;

	if (offset >= trim->end || trim->first == trim->end)
		set_gap(gap, WEIR_LOSS_OVERRUN, offset, weir_partition_start(part));
	else if (offset < trim->first)
		set_gap(gap, WEIR_LOSS_OVERRUN, offset, trim->first);
	else
		set_gap(gap, WEIR_LOSS_TRIMMED, offset, trim->end);
}

static int find_segment(struct weir_partition *part, u64 offset, struct weir_walk *walk,
			struct weir_gap *gap)
{
	struct weir_segment *segment;
	int index;

	weir_tail_observe(part);
	if (part->dead)
		return part->dead;
	if (offset > part->tail.end)
		return -ERANGE;
	if (offset == part->tail.end && READ_ONCE(part->topic->ended))
		return -ENOTCONN;
	if (offset < weir_partition_start(part)) {
		set_gap_at_start(part, offset, gap);
		return 0;
	}
	index = weir_ring_find(part, offset);
	if (index < 0 || weir_partition_is_held(part, offset))
		return 0;
	segment = part->ring.segments[index];
	if (offset < weir_segment_end(segment) || !segment->sealed)
		weir_walk_begin_whole(walk, segment);
	else if (index + 1 < part->ring.nr)
		set_gap(gap, WEIR_LOSS_DAMAGE, offset, part->ring.segments[index + 1]->base);
	return 0;
}

/* Go to the batch that has @offset, reading only headers on the way. -EBADMSG if one is invalid. */
static int hop_to(struct weir_walk *walk, u64 offset)
{
	while (!weir_walk_done(walk)) {
		int err = weir_walk_check(walk, false);

		if (err)
			return err;
		if (offset < walk->batch.offset + walk->batch.count)
			return weir_walk_check(walk, true);
		weir_walk_advance(walk);
	}
	return -EBADMSG;
}

/*
 * Go there verifying every batch, and stepping over damage. If @offset is lost, it stops past it.
 */
static int crawl_to(struct weir_walk *walk, u64 offset)
{
	while (walk->offset <= offset) {
		int err;

		if (weir_walk_done(walk) && walk->segment->rewrite.generation)
			return 0;
		err = weir_walk_check(walk, true);
		if (!err && offset < walk->batch.offset + walk->batch.count)
			return 0;
		if (!err)
			weir_walk_advance(walk);
		else if (err == -EBADMSG)
			err = weir_walk_resync(walk);
		if (err)
			return err;
	}
	return 0;
}

static int find_batch(struct weir_cursor *cursor, struct weir_walk *walk, u64 offset)
{
	struct weir_segment *segment = walk->segment;
	u32 count = offset - segment->base;
	bool hinted = cursor->hint_id == segment->id && cursor->hint.count <= count &&
		      cursor->hint.position < walk->length;
	struct weir_mark from = {};
	int err;

	if (offset == walk->end) {
		from = (struct weir_mark){ walk->length, count };
	} else if (hinted && cursor->hint.count == count && !segment->on_disk) {
		/* A reader that goes straight on needs no index, which would cost a walk. */
		from = cursor->hint;
	} else if (count) {
		err = weir_walk_index(walk);
		if (err)
			return err;
		from = weir_index_by_count(&segment->index, count);
		if (hinted && cursor->hint.count > from.count)
			from = cursor->hint;
	}
	weir_walk_jump(walk, from);
	if (offset == walk->end)
		err = 0;
	else if (segment->on_disk && !segment->writer_file)
		/*
		 * A damaged length could lead into a value, so each batch on the way is verified.
		 */
		err = -EBADMSG;
	else
		err = hop_to(walk, offset);
	if (err == -EBADMSG) {
		weir_walk_jump(walk, from);
		err = crawl_to(walk, offset);
	}
	if (!err) {
		cursor->hint_id = segment->id;
		cursor->hint = weir_walk_mark(walk);
	}
	return err;
}

/* Does the rewritten segment leave @offset out? If not, end the walk with the batch that has it. */
static void check_removed(struct weir_cursor *cursor, u64 offset, struct weir_walk *walk,
			  struct weir_gap *gap)
{
	u64 next = weir_walk_done(walk) ? walk->end : walk->batch.offset;
	bool missed;

	if (next <= offset) {
		/* The reader must come back for the next batch, since a loss may lie before it. */
		if (!walk->segment->rewrite.compacted)
			walk->length = walk->position + walk->batch.length;
		return;
	}
	missed = weir_locked(&cursor->part->lock,
			     weir_cursor_misses(cursor, walk->segment, offset));
	set_gap(gap, missed ? WEIR_LOSS_OVERRUN : WEIR_LOSS_NONE, offset, next);
	weir_walk_end(walk);
}

/* The uncommitted batch was below the stable offset before it was read, so it is aborted. */
static void pass_aborted(struct weir_cursor *cursor, u64 offset, struct weir_walk *walk,
			 struct weir_gap *gap)
{
	u64 end = walk->batch.offset + walk->batch.count;
	struct weir_aborted_run *run = &cursor->aborted;
	bool in_doubt = weir_segment_may_lack_commits(walk->segment);

	set_gap(gap, in_doubt ? WEIR_LOSS_DAMAGE : WEIR_LOSS_NONE, offset, end);
	weir_walk_end(walk);
	if (in_doubt)
		return;
	spin_lock(&cursor->part->lock);
	if (offset >= run->first && offset <= run->end)
		run->end = max(run->end, end);
	else
		*run = (struct weir_aborted_run){ offset, end };
	spin_unlock(&cursor->part->lock);
}

int weir_locate(struct weir_cursor *cursor, u64 offset, struct weir_walk *walk,
		struct weir_gap *gap)
{
	struct weir_partition *part = cursor->part;
	int err;

	*walk = (struct weir_walk){};
	*gap = (struct weir_gap){ .partition = part->index };
	spin_lock(&part->lock);
	err = find_segment(part, offset, walk, gap);
	/*
	 * Drop the old lease before the move lets its segment retire, or a memory one could not be
	 * reused.
	 */
	if (cursor->lease != walk->segment)
		weir_cursor_lease(cursor, NULL);
	if (!err)
		weir_cursor_move(cursor, offset);
	spin_unlock(&part->lock);
	if (err || !walk->segment)
		return err;

	if (walk->length || !walk->segment->rewrite.generation)
		err = find_batch(cursor, walk, offset);
	if (!err && walk->offset > offset) {
		set_gap(gap, WEIR_LOSS_DAMAGE, offset, walk->offset);
		weir_walk_end(walk);
	} else if (!err && walk->segment->rewrite.generation) {
		check_removed(cursor, offset, walk, gap);
	}
	if (!err && walk->uncommitted && !weir_walk_done(walk))
		pass_aborted(cursor, offset, walk, gap);
	return err;
}

int weir_locate_removed(struct weir_cursor *cursor, u64 offset, struct weir_gap *gap)
{
	struct weir_partition *part = cursor->part;
	struct weir_walk walk = {};
	int index = -1, err = 0;

	*gap = (struct weir_gap){};
	spin_lock(&part->lock);
	if (offset >= weir_partition_start(part) && offset < part->tail.end)
		index = weir_ring_find(part, offset);
	if (index >= 0 && part->ring.segments[index]->rewrite.generation &&
	    offset < weir_segment_end(part->ring.segments[index]))
		weir_walk_begin_whole(&walk, part->ring.segments[index]);
	spin_unlock(&part->lock);
	if (walk.length)
		err = find_batch(cursor, &walk, offset);
	if (!err && walk.segment && walk.offset <= offset)
		check_removed(cursor, offset, &walk, gap);
	weir_walk_end(&walk);
	return err;
}

/* Begin a walk over the rewritten segment that the trim point cuts, unless it is counted. */
static void begin_count(struct weir_partition *part, struct weir_walk *walk)
{
	const struct weir_ring *ring = &part->ring;
	int index = ring->trim.end ? weir_ring_find(part, ring->trim.end - 1) : -1;

	if (index < 0 || !ring->segments[index]->rewrite.generation)
		return;
	if (ring->trimmed_records.segment_id != ring->segments[index]->id ||
	    ring->trimmed_records.offset != ring->trim.end)
		weir_walk_begin_whole(walk, ring->segments[index]);
}

/* A compacted batch may have placeholders, so its header's count will not do. */
static int count_batch(struct weir_walk *walk, struct weir_batch_buffer *buffer,
		       struct weir_records_below *below)
{
	struct weir_record_view record;
	int err = weir_walk_load(walk, buffer);

	if (err)
		return err;
	for (u64 offset = walk->batch.offset;
	     offset < below->offset && weir_record_next(&buffer->records, &record); offset++)
		below->count += !weir_record_removed(&record);
	weir_walk_advance(walk);
	return 0;
}

void weir_count_trimmed(struct weir_partition *part)
{
	struct weir_records_below below = {};
	struct weir_batch_buffer buffer = {};
	struct weir_walk walk = {};
	int err = 0;

	spin_lock(&part->lock);
	below.offset = part->ring.trim.end;
	begin_count(part, &walk);
	spin_unlock(&part->lock);
	if (!walk.segment)
		return;
	below.segment_id = walk.segment->id;
	while (!err && !weir_walk_done(&walk) && walk.offset < below.offset)
		err = count_batch(&walk, &buffer, &below);
	weir_batch_buffer_free(&buffer);
	if (!err || err == -EBADMSG)
		weir_with_lock(&part->lock, part->ring.trimmed_records = below);
	weir_walk_end(&walk);
}

/* Damage may hide the record that is sought, so the walk stops before it. */
static int walk_to_time(struct weir_walk *walk, const struct weir_seek *seek)
{
	int err = weir_walk_index(walk);

	if (err)
		return err;
	weir_walk_jump(walk, weir_index_by_time(&walk->segment->index, seek->value));
	while (!weir_walk_done(walk)) {
		err = weir_walk_check(walk, true);
		if (err || (walk->batch.time >= seek->value &&
			    walk->batch.offset + walk->batch.count > seek->start))
			break;
		weir_walk_advance(walk);
	}
	return err == -EBADMSG ? 0 : err;
}

/*
 * Direct producers stamp their own batches, and the clock may have been set back before the kernel
 * saw them. So the ring's times prove nothing, and each segment is asked in turn.
 */
static int seek_direct_time(struct weir_partition *part, struct weir_seek *seek)
{
	bool found = false;
	int err = 0;

	for (seek->offset = seek->start; !err && !found && seek->offset < seek->end;) {
		struct weir_walk walk = {};
		int index;

		spin_lock(&part->lock);
		index = max(weir_ring_find(part, seek->offset), 0);
		while (index < part->ring.nr &&
		       weir_segment_end(part->ring.segments[index]) <= seek->offset)
			index++;
		if (index < part->ring.nr)
			weir_walk_begin_whole(&walk, part->ring.segments[index]);
		spin_unlock(&part->lock);
		if (!walk.segment)
			break;
		err = walk_to_time(&walk, seek);
		found = !weir_walk_done(&walk);
		seek->offset = found ? max(walk.offset, seek->start) : walk.end;
		weir_walk_end(&walk);
		if (!err && fatal_signal_pending(current))
			err = -EINTR;
		cond_resched();
	}
	return err;
}

int weir_seek_check(const struct weir_seek *seek)
{
	u32 unknown = seek->flags & ~(WEIR_SEEK_QUERY | WEIR_SEEK_NO_WAIT);

	return unknown || seek->whence > WEIR_SEEK_TIME ? -EINVAL : 0;
}

int weir_seek_appended(struct weir_partition *part, struct weir_seek *seek)
{
	bool direct = weir_topic_has(part->topic, WEIR_TOPIC_DIRECT);
	struct weir_segment *segment = NULL;
	struct weir_walk walk = {};
	int err;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	err = part->dead;
	seek->epoch = weir_partition_epoch(part);
	seek->start = weir_partition_start(part);
	seek->end = part->tail.end;
	if (seek->whence == WEIR_SEEK_TIME && !err && !direct)
		segment = weir_ring_find_time(part, seek->value);
	if (segment)
		weir_walk_begin_whole(&walk, segment);
	spin_unlock(&part->lock);
	if (err)
		return err;

	switch (seek->whence) {
	case WEIR_SEEK_EARLIEST:
		seek->offset = seek->start;
		return 0;
	case WEIR_SEEK_LATEST:
		seek->offset = seek->end - min(seek->value, seek->end - seek->start);
		return 0;
	case WEIR_SEEK_OFFSET:
		seek->offset = seek->value;
		return seek->value > seek->end ? -ERANGE : 0;
	default:
		if (direct)
			return seek_direct_time(part, seek);
		err = segment ? walk_to_time(&walk, seek) : 0;
		seek->offset = segment ? max(walk.offset, seek->start) : seek->end;
		weir_walk_end(&walk);
		return err;
	}
}

int weir_seek_resolve(struct weir_partition *part, struct weir_seek *seek)
{
	int err = seek->flags & WEIR_SEEK_NO_WAIT ? 0 : weir_pending_barrier(part, false);

	return err ?: weir_seek_appended(part, seek);
}

int weir_seek(struct weir_cursor *cursor, struct weir_seek *seek)
{
	struct weir_partition *part = cursor->part;
	int err = weir_seek_resolve(part, seek);

	if (err || (seek->flags & WEIR_SEEK_QUERY))
		return err;
	spin_lock(&part->lock);
	weir_cursor_lease(cursor, NULL);
	weir_cursor_move(cursor, seek->offset);
	/*
	 * A reader that names an offset expects every record from there on, so any rewrite's gap is
	 * a loss.
	 */
	cursor->rewrites = seek->whence == WEIR_SEEK_OFFSET ? 0 : part->cleaner.rewrites;
	cursor->sought_end = seek->end;
	cursor->aborted = (struct weir_aborted_run){};
	spin_unlock(&part->lock);
	weir_page_pins_release(&cursor->pins);
	/* It may now have something to read, and an edge-triggered poller must hear of that. */
	wake_up_all(cursor->sleeper.wait);
	return 0;
}
