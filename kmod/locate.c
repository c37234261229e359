// SPDX-License-Identifier: GPL-2.0
/* From an offset or a time to a batch: two binary searches and a short walk. */

#include "locate.h"
#include "queue.h"
#include "ring.h"
#include "tail.h"
#include "topic.h"

static void begin_walk(struct weir_walk *walk, struct weir_segment *segment)
{
	weir_walk_begin(walk, segment, (struct weir_mark){ segment->length, segment->count });
}

static void set_gap(struct weir_gap *gap, enum weir_loss_cause cause, u64 first, u64 end)
{
	gap->cause = cause;
	gap->first = first;
	gap->count = end - first;
}

static int find_segment(struct weir_partition *part, u64 offset, struct weir_walk *walk,
			struct weir_gap *gap)
{
	struct weir_segment *segment;
	int index;

	weir_tail_observe(part);
	if (part->dead)
		return part->dead;
	if (offset > part->end)
		return -ERANGE;
	if (offset == part->end && READ_ONCE(part->topic->ended))
		return -ENOTCONN;
	if (offset < weir_partition_start(part)) {
		set_gap(gap, WEIR_LOSS_OVERRUN, offset, weir_partition_start(part));
		return 0;
	}
	index = weir_ring_find(part, offset);
	if (index < 0)
		return 0;
	segment = part->ring[index];
	if (offset < weir_segment_end(segment) || !segment->sealed)
		begin_walk(walk, segment);
	else if (index + 1 < part->nr)
		set_gap(gap, WEIR_LOSS_DAMAGE, offset, part->ring[index + 1]->base);
	return 0;
}

/* Headers alone lead there quickly, unless one is damaged. */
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

/* Leaves the walk past @offset if that is lost. */
static int crawl_to(struct weir_walk *walk, u64 offset)
{
	while (walk->offset <= offset) {
		int err = weir_walk_check(walk, true);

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
	struct weir_mark from = {};
	int err;

	if (offset == walk->end) {
		from = (struct weir_mark){ walk->length, count };
	} else if (count) {
		err = weir_walk_index(walk);
		if (err)
			return err;
		from = weir_index_by_count(&segment->index, count);
		if (cursor->hint_id == segment->id && cursor->hint.count <= count &&
		    cursor->hint.count > from.count)
			from = cursor->hint;
	}
	weir_walk_jump(walk, from);
	err = offset == walk->end ? 0 : hop_to(walk, offset);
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

int weir_locate(struct weir_cursor *cursor, u64 offset, struct weir_walk *walk,
		struct weir_gap *gap)
{
	struct weir_partition *part = cursor->part;
	int err;

	*walk = (struct weir_walk){};
	*gap = (struct weir_gap){ .partition = part->index };
	spin_lock(&part->lock);
	err = find_segment(part, offset, walk, gap);
	/* Before the move lets the keeper have it, or a memory segment could not be reused. */
	if (cursor->lease != walk->segment)
		weir_cursor_lease(cursor, NULL);
	if (!err)
		weir_cursor_move(cursor, offset);
	spin_unlock(&part->lock);
	if (err || !walk->segment)
		return err;

	err = find_batch(cursor, walk, offset);
	if (!err && walk->offset > offset) {
		set_gap(gap, WEIR_LOSS_DAMAGE, offset, walk->offset);
		weir_walk_end(walk);
	}
	return err;
}

/* Damage may hide the record that is sought, so the walk stops before it. */
static int walk_to_time(struct weir_walk *walk, u64 time)
{
	int err = weir_walk_index(walk);

	if (err)
		return err;
	weir_walk_jump(walk, weir_index_by_time(&walk->segment->index, time));
	while (!weir_walk_done(walk)) {
		err = weir_walk_check(walk, true);
		if (err || walk->batch.time >= time)
			break;
		weir_walk_advance(walk);
	}
	return err == -EBADMSG ? 0 : err;
}

int weir_seek_check(const struct weir_seek *seek)
{
	return seek->flags & ~WEIR_SEEK_QUERY || seek->whence > WEIR_SEEK_TIME ? -EINVAL : 0;
}

int weir_seek_resolve(struct weir_partition *part, struct weir_seek *seek)
{
	struct weir_segment *segment = NULL;
	struct weir_walk walk = {};
	int err = weir_queue_barrier(part, false);

	if (err)
		return err;
	spin_lock(&part->lock);
	weir_tail_observe(part);
	err = part->dead;
	seek->epoch = weir_partition_epoch(part);
	seek->start = weir_partition_start(part);
	seek->end = part->end;
	if (seek->whence == WEIR_SEEK_TIME && !err)
		segment = weir_ring_find_time(part, seek->value);
	if (segment)
		begin_walk(&walk, segment);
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
		err = segment ? walk_to_time(&walk, seek->value) : 0;
		seek->offset = segment ? walk.offset : seek->end;
		weir_walk_end(&walk);
		return err;
	}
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
	spin_unlock(&part->lock);
	/* It may now have something to read, and an edge-triggered poller must hear of that. */
	wake_up_all(cursor->sleeper.wait);
	return 0;
}
