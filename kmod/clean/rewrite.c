// SPDX-License-Identifier: GPL-2.0
/*
 * Rewriting sealed segments without some of their records.
 *
 *	before	| 0 1 2 3 | 4 5 6 7 | 8 9 10 11 |
 *	after	|   1              7            |
 *
 * Offsets never change, and the new segment spans all that its sources did. It is a new object
 * with new files, so bytes that are lent stay as they are. Its index is written last, and is the
 * commit: a load removes a new segment that has none, or else the sources that are left.
 */

#include <linux/bitmap.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "clean/clean.h"
#include "log/topic_file.h"
#include "segment/copy.h"

/* How many offsets are selected at once. Any one batch fits. */
#define WINDOW (WEIR_BATCH_COUNT_MAX + 1)

struct copier {
	struct weir_rewrite *rewrite;
	struct weir_segment *target;
	u32 room; /* bytes that the current source may still take */
	u64 window_first; /* the offset of bit 0 in @keep */
	u64 window_end;
	DECLARE_BITMAP(keep, WINDOW);

	/* A private copy of one batch, since a direct producer could still be changing it. */
	u8 *batch;
	u32 batch_size;
	u8 prefix[WEIR_BATCH_OVERHEAD] __aligned(8); /* all of it before its records */
	u32 prefix_length;
};

/* Records of the batch in hand that will make one batch of the target. */
struct run {
	u8 *start;
	u8 *end;
	u64 first;
	u32 count;
};

/* The prefix goes just before the run, over records that are written already or not wanted. */
static int write_run(struct copier *copier, const struct run *run)
{
	struct weir_batch_header *header = (void *)(run->start - copier->prefix_length);
	struct weir_segment *target = copier->target;
	struct weir_mark at = weir_segment_mark(target);
	u32 length = run->end - (u8 *)header;
	int err;

	if (length > copier->room)
		return -EFBIG;
	copier->room -= length;
	memcpy(header, copier->prefix, copier->prefix_length);
	header->length = cpu_to_le32(length);
	header->offset = cpu_to_le64(run->first);
	header->count = cpu_to_le16(run->count);
	/*
	 * On the first batch, the flag also tells a load what the segment is, should its index be
	 * lost.
	 */
	if (!target->length || run->first != weir_segment_end(target))
		header->flags |= cpu_to_le16(WEIR_BATCH_AFTER_GAP);
	if (target->checksums)
		header->crc = cpu_to_le32(weir_batch_crc(header, length, target->id, at.position));
	err = weir_file_write(target->file, header, length, at.position);
	if (err)
		return err;
	target->length += length;
	target->count = run->first + run->count - target->base;
	target->rewrite.records += run->count;
	target->delayed |= !!(le16_to_cpu(header->flags) & WEIR_BATCH_DELAYED);
	weir_index_note(&target->index, at, weir_segment_mark(target), le64_to_cpu(header->time));
	return 0;
}

static int write_runs(struct copier *copier, const struct weir_batch_view *batch,
		      struct weir_span records)
{
	struct weir_record_view record;
	struct run run = {};
	int err = 0;

	for (u64 offset = batch->offset; !err && offset < batch->offset + batch->count; offset++) {
		u8 *start = copier->batch + (records.at - copier->batch);

		if (!weir_record_next(&records, &record))
			return -EBADMSG;
		if (!test_bit(offset - copier->window_first, copier->keep))
			continue;
		/* A gap that is shorter than a prefix is kept, so that no batch ever grows. */
		if (run.count && start - run.end > copier->prefix_length) {
			err = write_run(copier, &run);
			run.count = 0;
		}
		if (!run.count)
			run = (struct run){ .start = start, .first = offset };
		run.end = copier->batch + (records.at - copier->batch);
		run.count = offset + 1 - run.first;
	}
	return err || !run.count ? err : write_run(copier, &run);
}

static int read_batch(struct copier *copier, struct weir_walk *walk)
{
	struct kvec vector = { .iov_len = walk->full_length };
	struct iov_iter to;
	ssize_t copied;

	if (copier->batch_size < walk->full_length) {
		kvfree(copier->batch);
		copier->batch_size = max_t(u32, walk->full_length, SZ_32K);
		copier->batch = kvmalloc(copier->batch_size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
		if (!copier->batch)
			return -ENOMEM;
	}
	vector.iov_base = copier->batch;
	iov_iter_kvec(&to, ITER_DEST, &vector, 1, vector.iov_len);
	copied = weir_walk_copy(walk, &to);
	if (copied < 0)
		return copied;
	return copied == walk->full_length ? 0 : -EBADMSG;
}

static int copy_batch(struct copier *copier, struct weir_walk *walk)
{
	const struct weir_segment *source = walk->segment;
	struct weir_batch_parts parts;
	struct weir_batch_view batch;
	int err = weir_walk_check(walk, false) ?: read_batch(copier, walk);

	if (err)
		return err;
	if (!weir_batch_parse(copier->batch, walk->full_length, &batch) ||
	    batch.length != walk->full_length || batch.offset != walk->batch.offset ||
	    batch.count != walk->batch.count || !weir_batch_open(copier->batch, &batch, &parts))
		return -EBADMSG;
	if (source->checksums &&
	    batch.crc != weir_batch_crc(copier->batch, batch.length, source->id, walk->position))
		return -EBADMSG;
	if (batch.offset + batch.count > copier->window_end) {
		u32 count = min_t(u64, WINDOW, walk->end - batch.offset);

		copier->window_first = batch.offset;
		copier->window_end = batch.offset + count;
		bitmap_zero(copier->keep, count);
		err = copier->rewrite->select(copier->rewrite, batch.offset, count, copier->keep);
	}
	copier->prefix_length = parts.records.at - copier->batch;
	memcpy(copier->prefix, copier->batch, copier->prefix_length);
	return err ?: write_runs(copier, &batch, parts.records);
}

/* Damage must stay what it is, and not become a gap that was left on purpose. */
static int copy_segment(struct copier *copier, struct weir_segment *source, u32 needed)
{
	struct weir_walk walk;
	int err = 0;

	copier->room = weir_rewrite_room(source);
	weir_walk_begin_whole(&walk, source);
	while (!err && !weir_walk_done(&walk)) {
		err = READ_ONCE(copier->rewrite->part->dead) ?: copy_batch(copier, &walk);
		if (!err)
			weir_walk_advance(&walk);
	}
	if (!err && !source->rewrite.generation && walk.offset != walk.end)
		err = -EBADMSG;
	source->damaged = err == -EBADMSG;
	source->overflow_jobs = err == -EFBIG ? needed : 0;
	weir_walk_end(&walk);
	return err;
}

static int copy_all(struct weir_rewrite *rewrite, struct weir_segment *target)
{
	struct copier *copier = kvzalloc(sizeof(*copier), GFP_KERNEL_ACCOUNT);
	int err = 0;

	if (!copier)
		return -ENOMEM;
	copier->rewrite = rewrite;
	copier->target = target;
	for (u32 i = 0; i < rewrite->nr && !err; i++)
		if (rewrite->needed[i])
			err = copy_segment(copier, rewrite->sources[i], rewrite->needed[i]);
	kvfree(copier->batch);
	kvfree(copier);
	return err;
}

static struct weir_segment *create_target(const struct weir_rewrite *rewrite)
{
	const struct weir_segment *first = rewrite->sources[0];
	struct weir_topic *topic = rewrite->part->topic;
	struct weir_segment *target;
	u32 size = 0;

	for (u32 i = 0; i < rewrite->nr; i++)
		size += rewrite->needed[i] ? weir_rewrite_room(rewrite->sources[i]) : 0;
	/* Never empty, since a load takes an empty file for one that is missing. */
	target = weir_segment_create(first->on_disk ? &topic->dir : NULL,
				     READ_ONCE(topic->config.flags) & ~WEIR_TOPIC_DIRECT,
				     first->partition, first->sequence,
				     round_up(max(size, 1U), SZ_4K));
	if (!IS_ERR(target)) {
		target->base = first->base;
		target->epoch = first->epoch;
	}
	return target;
}

/* Give @target its sources' offsets, times and stamp, and mark it sealed and synced. */
static int complete_target(const struct weir_rewrite *rewrite, struct weir_segment *target)
{
	const struct weir_segment *last = rewrite->sources[rewrite->nr - 1];
	u32 size = round_up(max(target->length, 1U), SZ_4K);
	int err = weir_segment_truncate(target, size);

	target->size = size;
	target->count = weir_segment_end(last) - target->base;
	target->index.count = target->count;
	target->rewrite.last_sequence = max(last->sequence, last->rewrite.last_sequence);
	target->last_grew = rewrite->sources[0]->last_grew;
	for (u32 i = 0; i < rewrite->nr; i++) {
		const struct weir_segment *source = rewrite->sources[i];

		target->rewrite.generation = max(target->rewrite.generation,
						 source->rewrite.generation + 1);
		target->rewrite.needed += min(rewrite->needed[i], U32_MAX - target->rewrite.needed);
		target->max_time = max(target->max_time, source->max_time);
		target->stamp = max(target->stamp, source->stamp);
		if (rewrite->needed[i]) {
			target->epoch = source->epoch;
			target->last_grew = source->last_grew;
		}
	}
	target->synced_length = target->length;
	target->synced_count = target->count;
	target->name_synced = true;
	target->sealed = true;
	target->finalized = target->on_disk;
	return err;
}

/*
 * Save @stamp as the highest among the batches that are gone. Otherwise a replay of the journal
 * would think that a batch which the rewrite left out was lost, and append it again.
 */
static int raise_floor_stamp(struct weir_partition *part, u64 stamp)
{
	if (!stamp)
		return 0;
	weir_with_lock(&part->lock, weir_ring_raise_floor_stamp(part, stamp));
	return weir_topic_save(part->topic);
}

static int commit(struct weir_rewrite *rewrite, struct weir_segment *target)
{
	struct weir_partition *part = rewrite->part;
	int err = vfs_fsync(target->file, 1) ?: weir_dir_sync(&part->topic->dir);

	err = err ?: weir_partition_await_ids(part, weir_segment_end(target));
	err = err ?: rewrite->prepare_commit(rewrite) ?: raise_floor_stamp(part, target->stamp);
	return err ?: weir_segment_save_index(target, weir_segment_mark(target), true);
}

static int remove_files(struct weir_partition *part, const struct weir_segment *segment)
{
	const struct weir_segment_name name = weir_segment_name(segment);

	return segment->on_disk ? weir_segment_unlink(&part->topic->dir, &name) : 0;
}

/* Remove the sources' files before the target can retire, or a load could find them without it. */
static void remove_sources(struct weir_rewrite *rewrite)
{
	struct weir_partition *part = rewrite->part;

	spin_lock(&part->lock);
	for (u32 i = 0; i < rewrite->nr; i++)
		rewrite->sources[i]->retired = true;
	spin_unlock(&part->lock);
	for (u32 i = 0; i < rewrite->nr; i++)
		if (remove_files(part, rewrite->sources[i]))
			weir_space_note_orphans(part);
}

int weir_rewrite(struct weir_rewrite *rewrite)
{
	struct weir_segment *target = create_target(rewrite);
	struct weir_partition *part = rewrite->part;
	int err;

	if (IS_ERR(target))
		return PTR_ERR(target);
	err = copy_all(rewrite, target) ?: complete_target(rewrite, target);
	if (!err && target->on_disk)
		err = commit(rewrite, target);
	if (err) {
		/* Its index may be whole on the disk, and a second target could then overlap it. */
		if (remove_files(part, target) ||
		    (target->on_disk && target->finalized && weir_dir_sync(&part->topic->dir)))
			part->cleaner.cannot_rewrite = true;
		target->retired = true;
		weir_segment_put_now(target);
		return err;
	}
	remove_sources(rewrite);
	spin_lock(&part->lock);
	target->rewrite.serial = ++part->cleaner.rewrites;
	weir_ring_replace(part, rewrite->sources[0], rewrite->nr, target, target->size);
	spin_unlock(&part->lock);
	for (u32 i = 0; i < rewrite->nr; i++)
		weir_segment_put_now(rewrite->sources[i]);
	return 0;
}
