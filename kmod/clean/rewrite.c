// SPDX-License-Identifier: GPL-2.0
/*
 * Rewriting sealed segments without some of their records.
 *
 *	before	| 0 1 2 3 | 4 5 6 7 | 8 9 10 11 |
 *	after	|   1              7            |
 *
 * Compaction must leave out every record that it does not keep. Where a new batch header would be
 * larger than what is left out, it puts a placeholder for each record instead.
 *
 * Offsets never change, and the new segment spans all that its sources did. It is a new object
 * with new files, so bytes that are lent stay as they are. Its index is written last, and is the
 * commit: a load removes a new segment that has none, or else the sources that are left.
 */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "clean/clean.h"
#include "log/topic_file.h"
#include "segment/load.h"

#define OUTPUT_SIZE SZ_32K

struct copier {
	struct weir_rewrite *rewrite;
	struct weir_segment *target;
	u32 room; /* bytes that the current source may still take */
	struct weir_batch_buffer source; /* the batch in hand */
	u8 prefix[WEIR_BATCH_OVERHEAD] __aligned(8); /* all of it before its records */
	u32 prefix_length;
	/* The last batches of the target, since there may be many and each write costs. */
	u32 unwritten;
	u8 output[OUTPUT_SIZE];
};

/* Records of the batch in hand that will make one batch of the target. */
struct run {
	u8 *start;
	u8 *end;
	u64 first;
	u32 count;
	u32 placeholders;
};

static int flush_output(struct copier *copier)
{
	u32 length = copier->unwritten;

	copier->unwritten = 0;
	return weir_file_write(copier->target->file, copier->output, length,
			       copier->target->length - length);
}

static int write_batch(struct copier *copier, const void *batch, u32 length)
{
	int err = length > OUTPUT_SIZE - copier->unwritten ? flush_output(copier) : 0;

	if (err || length > OUTPUT_SIZE)
		return err   ?:
			       weir_file_write(copier->target->file, batch, length,
					       copier->target->length);
	memcpy(copier->output + copier->unwritten, batch, length);
	copier->unwritten += length;
	return 0;
}

/* The prefix goes just before the run, over records that are written already or not wanted. */
static int write_run(struct copier *copier, const struct run *run)
{
	struct weir_batch_header *header = (void *)(run->start - copier->prefix_length);
	struct weir_segment *target = copier->target;
	struct weir_mark at = weir_segment_mark(target);
	struct weir_span records = { run->start, run->end - run->start };
	u64 time = copier->source.batch.time;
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
	err = write_batch(copier, header, length);
	if (err)
		return err;
	target->length += length;
	target->count = run->first + run->count - target->base;
	target->rewrite.records += run->count - run->placeholders;
	target->delayed |= !!(le16_to_cpu(header->flags) & WEIR_BATCH_DELAYED);
	weir_index_note(&target->index, at, weir_segment_mark(target), time);
	weir_zones_note(&target->zones, target->max_size, at, weir_segment_mark(target),
			weir_times_add(WEIR_NO_TIMES, records, time));
	return 0;
}

/*
 * Add the record at @offset, which has @size bytes from @start, to the run. False if the gap before
 * it is worth a new prefix. A shorter gap is bridged, so that no batch ever grows.
 */
static bool extend_run(const struct copier *copier, struct run *run, u64 offset, u8 *start,
		       u32 size)
{
	const struct weir_record_header placeholder = { .info = cpu_to_le32(
								WEIR_PLACEHOLDER_INFO) };
	u32 gap = offset - (run->first + run->count);

	if (copier->rewrite->compacts) {
		if (gap * sizeof(placeholder) > copier->prefix_length)
			return false;
		for (u32 i = 0; i < gap; i++, run->end += sizeof(placeholder))
			memcpy(run->end, &placeholder, sizeof(placeholder));
		run->placeholders += gap;
		if (run->end != start)
			memmove(run->end, start, size);
		run->end += size;
	} else {
		if (start - run->end > copier->prefix_length)
			return false;
		run->end = start + size;
	}
	run->count += gap + 1;
	return true;
}

static int end_run(struct copier *copier, struct run *run)
{
	int err = run->count ? write_run(copier, run) : 0;

	run->count = 0;
	return err;
}

static int write_runs(struct copier *copier)
{
	const struct weir_batch_view *batch = &copier->source.batch;
	struct weir_span records = copier->source.records;
	struct weir_rewrite *rewrite = copier->rewrite;
	struct weir_record_view record;
	struct run run = {};
	int err = 0;

	for (u64 offset = batch->offset; !err && offset < batch->offset + batch->count; offset++) {
		u8 *start = copier->source.bytes + (records.at - copier->source.bytes);
		int keep;

		if (!weir_record_next(&records, &record))
			return -EBADMSG;
		/* Only a compacted segment may have placeholders. */
		if (weir_record_removed(&record)) {
			err = rewrite->compacts ? 0 : end_run(copier, &run);
			continue;
		}
		keep = rewrite->keeps(rewrite, offset);
		if (keep < 0)
			return keep;
		if (!keep ||
		    (run.count && extend_run(copier, &run, offset, start, records.at - start)))
			continue;
		err = end_run(copier, &run);
		run = (struct run){ start, start + (records.at - start), offset, 1 };
	}
	return err ?: end_run(copier, &run);
}

static int copy_batch(struct copier *copier, struct weir_walk *walk)
{
	int err = weir_walk_load(walk, &copier->source);

	if (err || walk->uncommitted)
		return err;
	copier->prefix_length = weir_batch_buffer_prefix(&copier->source);
	memcpy(copier->prefix, copier->source.bytes, copier->prefix_length);
	return write_runs(copier);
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
	err = err ?: flush_output(copier);
	weir_batch_buffer_free(&copier->source);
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
				     round_up(max(size, 1U), SZ_4K), &topic->dead);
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
	target->max_size = size;
	target->count = weir_rewrite_end(rewrite) - target->base;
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
	target->rewrite.compacted = rewrite->compacts;
	target->live = (struct weir_live){ target->rewrite.records, target->length };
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

	if (!err && rewrite->prepare_commit)
		err = rewrite->prepare_commit(rewrite);
	err = err ?: raise_floor_stamp(part, target->stamp);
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
	struct weir_partition *part = rewrite->part;
	struct weir_segment *target;
	int err;

	/* Cleaners that waited here could take every worker, and leave none for their flushers. */
	err = weir_locked(&part->lock, weir_flush_cover_ids(part, weir_rewrite_end(rewrite)));
	if (err)
		return err;
	target = create_target(rewrite);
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
	rewrite->written = target->length;
	remove_sources(rewrite);
	spin_lock(&part->lock);
	target->rewrite.serial = ++part->cleaner.rewrites;
	weir_ring_replace(part, rewrite->sources[0], rewrite->nr, target, target->size);
	spin_unlock(&part->lock);
	for (u32 i = 0; i < rewrite->nr; i++)
		weir_segment_put_now(rewrite->sources[i]);
	return 0;
}
