// SPDX-License-Identifier: GPL-2.0
/* Reading a segment's batches in the kernel, and finding the way on after damage. */

#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <weir/damage.h>

#include "segment/walk.h"

/* With no CRC to check, most walks need only one header, so the window starts small. */
#define WINDOW_FIRST_SIZE SZ_2K
#define WINDOW_SIZE SZ_32K

void weir_walk_begin(struct weir_walk *walk, struct weir_segment *segment, struct weir_mark upto)
{
	*walk = (struct weir_walk){
		.segment = weir_segment_get(segment),
		.length = upto.position,
		.end = segment->base + upto.count,
		.offset = segment->base,
	};
}

void weir_walk_end(struct weir_walk *walk)
{
	kvfree(walk->window);
	kfree(walk->prefix);
	weir_segment_put(walk->segment);
	*walk = (struct weir_walk){};
}

void weir_walk_jump(struct weir_walk *walk, struct weir_mark mark)
{
	walk->position = mark.position;
	walk->offset = walk->segment->base + mark.count;
	walk->guessed = mark.guessed;
	/* The index may have grown since the walk began. */
	if (walk->position >= walk->length || walk->offset >= walk->end) {
		walk->position = walk->length;
		walk->offset = walk->end;
		walk->guessed = false;
	}
}

static int fill_window(struct weir_walk *walk, u32 at)
{
	struct weir_segment *segment = walk->segment;
	u32 size = walk->window || segment->checksums ? WINDOW_SIZE : WINDOW_FIRST_SIZE;
	int got;

	if (fatal_signal_pending(current))
		return -EINTR;
	cond_resched();
	if (segment->compressed)
		size = WEIR_PACK_SLICE;
	if (size != walk->window_size) {
		u8 *window = kvmalloc(size, GFP_KERNEL_ACCOUNT);

		if (!window)
			return -ENOMEM;
		kvfree(walk->window);
		walk->window = window;
		walk->window_size = size;
	}
	if (segment->compressed) {
		walk->window_at = round_down(at, WEIR_PACK_SLICE);
		got = weir_decompress_slice(segment, at / WEIR_PACK_SLICE, walk->window);
	} else {
		/*
		 * Aligned, since headers are parsed in place. It must not start in an earlier page, or
		 * a disk error at @at would pass for a short read.
		 */
		walk->window_at = round_down(at, 8);
		got = weir_file_read(segment->file, walk->window,
				     min_t(u32, size, walk->length - walk->window_at),
				     walk->window_at);
	}
	walk->window_length = 0;
	if (got == -ENOMEM || got == -EINTR || got == -ENOPKG)
		return got;
	if (got < 0 && got != -EBADMSG)
		walk->io_error = got;
	if (got <= (int)(at - walk->window_at))
		return -EBADMSG;
	walk->window_length = min_t(u32, got, walk->length - walk->window_at);
	return 0;
}

int weir_walk_look(struct weir_walk *walk, u32 at, struct weir_span *bytes)
{
	if (at - walk->window_at >= walk->window_length) {
		int err = fill_window(walk, at);

		if (err)
			return err;
	}
	bytes->at = walk->window + (at - walk->window_at);
	bytes->left = walk->window_length - (at - walk->window_at);
	return 0;
}

int weir_walk_gather(struct weir_walk *walk, u32 at, u32 length, u32 *crc, void *copy)
{
	for (u32 done = 0; done < length;) {
		struct weir_span bytes;
		int err = weir_walk_look(walk, at + done, &bytes);

		if (err)
			return err;
		bytes.left = min_t(size_t, bytes.left, length - done);
		if (crc)
			*crc = weir_crc32c(*crc, bytes.at, bytes.left);
		else
			memcpy(copy + done, bytes.at, bytes.left);
		done += bytes.left;
	}
	return 0;
}

/* Point *@bytes at @length bytes from @at: in the window if they all are, and else in @copy. */
static __always_inline int view(struct weir_walk *walk, u32 at, u32 length, void *copy,
				const void **bytes)
{
	u32 inside = at - walk->window_at;

	if (inside < walk->window_length && length <= walk->window_length - inside) {
		*bytes = walk->window + inside;
		return 0;
	}
	*bytes = copy;
	return weir_walk_gather(walk, at, length, NULL, copy);
}

static int read_header(struct weir_walk *walk)
{
	u32 room = walk->length - walk->position;
	struct weir_batch_header copy;
	const void *header;
	int err;

	if (room < sizeof(copy))
		return -EBADMSG;
	err = view(walk, walk->position, sizeof(copy), &copy, &header);
	if (err)
		return err;
	if (!weir_batch_parse(header, room, &walk->batch))
		return -EBADMSG;
	walk->short_batch.length = 0;
	walk->uncommitted = false;
	walk->full_length = walk->batch.length;
	return 0;
}

/* This bypasses the window, which would otherwise move back and forth. */
static int read_reference(struct weir_walk *walk, u32 distance)
{
	u32 position = walk->position - distance, length = min(distance, WEIR_BATCH_OVERHEAD);
	struct weir_reference *reference = &walk->reference;
	int err;

	reference->length = 0;
	if (!walk->prefix)
		walk->prefix = kmalloc(WEIR_BATCH_OVERHEAD, GFP_KERNEL_ACCOUNT);
	if (!walk->prefix)
		return -ENOMEM;
	err = weir_file_read_all(walk->segment->file, walk->prefix, length, position);
	if (err == -ENOMEM || err == -EINTR)
		return err;
	if (err || !weir_reference_parse(walk->prefix, position, distance, reference))
		return -EBADMSG;
	if (walk->segment->checksums)
		reference->seed = weir_reference_seed(walk->prefix, reference->prefix_length,
						      walk->segment->id, position);
	return 0;
}

static int read_short_header(struct weir_walk *walk, struct weir_short_view *batch)
{
	u32 room = walk->length - walk->position;
	struct weir_short_header copy;
	const void *header;
	int err;

	if (!weir_segment_allows_short(walk->segment) || room < sizeof(copy))
		return -EBADMSG;
	err = view(walk, walk->position, sizeof(copy), &copy, &header);
	if (!err &&
	    !weir_short_parse(header, room, walk->position, walk->segment->checksums, batch))
		err = -EBADMSG;
	return err;
}

static int read_short(struct weir_walk *walk)
{
	u32 trailer_length = weir_short_trailer_length(walk->segment->checksums);
	struct weir_short_trailer trailer = {};
	struct weir_short_view batch;
	int err = read_short_header(walk, &batch);

	if (!err && !weir_reference_matches(&walk->reference, &batch, walk->position))
		err = read_reference(walk, batch.distance);
	if (!err && trailer_length)
		err = weir_walk_gather(walk, walk->position + batch.length - trailer_length,
				       trailer_length, NULL, &trailer);
	if (err)
		return err;
	walk->short_batch = batch;
	walk->full_length = walk->reference.prefix_length + batch.length - trailer_length;
	walk->batch = (struct weir_batch_view){
		.offset = walk->offset,
		.time = walk->reference.time + le32_to_cpu(trailer.delay),
		.crc = le32_to_cpu(trailer.crc),
		.length = batch.length,
		.count = 1,
	};
	return 0;
}

static int verify_crc(struct weir_walk *walk)
{
	bool is_short = walk->short_batch.length;
	u32 crc;
	int err;

	if (!walk->segment->checksums)
		return 0;
	/* A forged segment could otherwise make every header cost its whole length. */
	if (walk->wasted > 4ULL * walk->length)
		return -EBADMSG;
	crc = is_short ? walk->reference.seed ^ lower_32_bits(walk->batch.offset) :
			 weir_batch_seed(walk->segment->id, walk->position);
	/* The CRC itself is first in a full batch, and last in a short one. */
	err = weir_walk_gather(walk, walk->position + (is_short ? 0 : sizeof(crc)),
			       walk->batch.length - sizeof(crc), &crc, NULL);
	if (!err && ~crc != walk->batch.crc) {
		walk->uncommitted = weir_batch_uncommitted(&walk->batch, ~crc);
		err = walk->uncommitted ? 0 : -EBADMSG;
	}
	if (err)
		walk->wasted += walk->batch.length;
	return err;
}

int weir_walk_peek(struct weir_walk *walk, bool verify)
{
	return read_header(walk) ?: (verify ? verify_crc(walk) : 0);
}

int weir_walk_check(struct weir_walk *walk, bool verify)
{
	const struct weir_batch_view *batch = &walk->batch;
	int err = read_header(walk);

	if (err == -EBADMSG)
		err = read_short(walk);
	if (err)
		return err;
	if (!weir_batch_follows(batch, walk->offset) || batch->offset + batch->count > walk->end)
		return -EBADMSG;
	return verify ? verify_crc(walk) : 0;
}

int weir_walk_stamp(struct weir_walk *walk, u64 *stamp)
{
	const u32 at = sizeof(struct weir_batch_header);
	struct weir_batch_transaction mark = {};
	int err = 0;

	if ((walk->batch.flags & WEIR_BATCH_TRANSACTION) &&
	    !weir_batch_has_producer(&walk->batch) && walk->batch.length >= at + sizeof(mark))
		err = weir_walk_gather(walk, walk->position + at, sizeof(mark), NULL, &mark);
	*stamp = le64_to_cpu(mark.stamp);
	return err;
}

void weir_walk_advance(struct weir_walk *walk)
{
	walk->position += walk->batch.length;
	walk->offset = walk->batch.offset + walk->batch.count;
}

void weir_walk_note(struct weir_walk *walk)
{
	struct weir_index *index = &walk->segment->index;
	struct weir_mark at = weir_walk_mark(walk);

	weir_walk_advance(walk);
	if (walk->guessed)
		index->max_time = max(index->max_time, walk->batch.time);
	else
		weir_index_note(index, at, weir_walk_mark(walk), walk->batch.time);
}

static bool copy_from_batch(void *context, u32 at, void *to, u32 length)
{
	struct weir_walk *walk = context;

	return !weir_walk_gather(walk, walk->position + at, length, NULL, to);
}

/* Go to where the damaged batch at the walk's place seems to end, if what follows bears it out. */
static int step_over(struct weir_walk *walk, struct weir_mark limit)
{
	const struct weir_mark from = weir_walk_mark(walk);
	struct weir_short_view short_batch;
	struct weir_batch_ends ends;
	int err = -EBADMSG;

	if (!read_short_header(walk, &short_batch) &&
	    short_batch.length <= limit.position - from.position)
		ends = (struct weir_batch_ends){ { short_batch.length }, .count = 1, .sure = true };
	else if (!weir_batch_measure(copy_from_batch, walk, limit.position - from.position,
				     walk->offset, &ends))
		return err;
	for (int i = 0; i < ARRAY_SIZE(ends.lengths) && err == -EBADMSG; i++) {
		const struct weir_mark to = { from.position + ends.lengths[i],
					      from.count + ends.count, from.guessed || !ends.sure };

		if (to.position == limit.position && to.count == limit.count) {
			weir_walk_jump(walk, limit);
			return 0;
		}
		if (!ends.lengths[i] || to.position == limit.position || to.count >= limit.count)
			continue;
		weir_walk_jump(walk, to);
		err = weir_walk_check(walk, true);
	}
	if (err)
		weir_walk_jump(walk, from);
	return err;
}

struct search {
	struct weir_walk *walk;
	struct weir_mark limit;
	int err;
};

/* Only batches whose offsets lie between the walk's and the limit's count. */
static bool find_batch(void *context, u32 *position, struct weir_batch_view *batch)
{
	struct search *search = context;
	struct weir_walk *walk = search->walk;
	u64 end = walk->segment->base + search->limit.count;

	for (walk->position = *position; walk->position < search->limit.position;
	     walk->position += 8) {
		int err = read_header(walk);

		if (err == -EBADMSG && !walk->window_length)
			walk->position = round_up(walk->position + 1, SZ_4K) - 8;
		if (!err && (walk->batch.offset <= walk->offset ||
			     walk->batch.offset + walk->batch.count > end))
			continue;
		err = err ?: verify_crc(walk);
		if (err == -EBADMSG)
			continue;
		search->err = err;
		*position = walk->position;
		*batch = walk->batch;
		return !err;
	}
	return false;
}

int weir_walk_resync(struct weir_walk *walk)
{
	struct search search = { walk, { walk->length, walk->end - walk->segment->base } };
	u32 position = walk->position + 8;
	struct weir_mark entry;
	int err;

	if (weir_index_after(&walk->segment->index, walk->position, &entry) &&
	    entry.position < search.limit.position && entry.count < search.limit.count)
		search.limit = entry;
	err = weir_walk_done(walk) ? -EBADMSG : step_over(walk, search.limit);
	if (err != -EBADMSG)
		return err;

	/* The next index entry may be far off. A search for a valid CRC finds a batch sooner. */
	if (weir_batch_search(find_batch, &search, &position) && !search.err) {
		walk->position = position;
		walk->guessed = true;
		err = read_header(walk);
		if (!err)
			walk->offset = walk->batch.offset;
	}
	err = search.err ?: err;
	if (err != -EBADMSG)
		return err;
	weir_walk_jump(walk, search.limit);
	return 0;
}

int weir_walk_index(struct weir_walk *walk)
{
	struct weir_index *index = &walk->segment->index;
	int err = 0;

	if (READ_ONCE(index->length) >= walk->length)
		return 0;
	if (mutex_lock_killable(&index->scan_lock))
		return -EINTR;
	weir_walk_jump(walk, (struct weir_mark){ index->length, index->count });
	while (!err && !weir_walk_done(walk)) {
		/*
		 * A direct segment was written in this boot. Any other came from a disk, so verify
		 * it.
		 */
		err = weir_walk_check(walk, !walk->segment->writer_file);
		if (!err)
			weir_walk_note(walk);
		else if (err == -EBADMSG)
			err = weir_walk_resync(walk);
	}
	if (!err && index->length < walk->length) {
		index->count = walk->end - walk->segment->base;
		WRITE_ONCE(index->length, walk->length);
	}
	mutex_unlock(&index->scan_lock);
	return err;
}
