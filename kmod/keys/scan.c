// SPDX-License-Identifier: GPL-2.0
/* Reading a range of a partition record by record, with no cursor and no hold on the ring. */

#include "keys/scan.h"

/* Go on from @next. If that passes any offsets, they are damaged. */
static int lose_up_to(struct weir_scan *scan, u64 next)
{
	if (next <= scan->next)
		return 0;
	scan->offset = scan->next;
	scan->next = next;
	return -EBADMSG;
}

static int enter_segment(struct weir_scan *scan)
{
	struct weir_partition *part = scan->part;
	struct weir_walk *walk = &scan->walk;
	int index, err;
	u64 hole_end;

	spin_lock(&part->lock);
	err = part->dead;
	scan->next = max(scan->next, weir_partition_start(part));
	index = weir_ring_find(part, scan->next);
	hole_end = index + 1 < part->ring.nr ? part->ring.segments[index + 1]->base : scan->end;
	if (!err && index >= 0 && scan->next < weir_segment_end(part->ring.segments[index]))
		weir_walk_begin_whole(walk, part->ring.segments[index]);
	spin_unlock(&part->lock);
	if (err || !walk->segment)
		return err ?: lose_up_to(scan, min(hole_end, scan->end));
	if (scan->next == walk->segment->base)
		return 0;
	err = weir_walk_index(walk);
	weir_walk_jump(walk, weir_index_by_count(&walk->segment->index,
						 scan->next - walk->segment->base));
	return err;
}

static int leave_segment(struct weir_scan *scan)
{
	bool rewritten = scan->walk.segment->rewrite.generation;
	u64 end = scan->walk.end;

	weir_walk_end(&scan->walk);
	if (!rewritten)
		return lose_up_to(scan, end);
	scan->next = max(scan->next, end);
	return 0;
}

static int load_batch(struct weir_scan *scan)
{
	struct weir_batch_buffer *buffer = &scan->buffer;
	struct weir_walk *walk = &scan->walk;
	int err = weir_walk_load(walk, buffer);

	if (!err) {
		scan->rest = buffer->records;
		scan->due = buffer->batch.offset;
		weir_walk_advance(walk);
		if (walk->uncommitted)
			scan->due = walk->offset;
		/* The batch may start past the end, and be uncommitted only because it is open. */
		scan->next = max(scan->next, min(scan->due, scan->end));
		return 0;
	}
	if (err != -EBADMSG)
		return err;
	/* What the disk could not give this time is not known to be damaged. */
	if (walk->io_error)
		return -EIO;
	return weir_walk_resync(walk) ?: lose_up_to(scan, walk->offset);
}

static bool batch_has_more(const struct weir_scan *scan)
{
	return scan->due < scan->buffer.batch.offset + scan->buffer.batch.count && scan->rest.at;
}

/* Take the batch's next record. Returns 1, 0 if it is none to give, or -EBADMSG. */
static int take_record(struct weir_scan *scan)
{
	scan->bytes.at = scan->rest.at;
	if (!weir_record_next(&scan->rest, &scan->record)) {
		scan->rest.at = NULL;
		return lose_up_to(scan, scan->walk.offset);
	}
	scan->bytes.left = scan->rest.at - scan->bytes.at;
	scan->offset = scan->due++;
	if (scan->offset < scan->next)
		return 0;
	scan->next = scan->due;
	return !weir_record_removed(&scan->record);
}

int weir_scan_next(struct weir_scan *scan)
{
	int result = 0;

	while (!result && scan->next < scan->end) {
		if (batch_has_more(scan)) {
			result = take_record(scan);
			continue;
		}
		scan->rest.at = NULL;
		if (!scan->walk.segment)
			result = enter_segment(scan);
		else if (weir_walk_done(&scan->walk))
			result = leave_segment(scan);
		else
			result = load_batch(scan);
	}
	return result;
}

void weir_scan_end(struct weir_scan *scan)
{
	weir_walk_end(&scan->walk);
	weir_batch_buffer_free(&scan->buffer);
}
