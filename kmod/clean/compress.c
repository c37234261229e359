// SPDX-License-Identifier: GPL-2.0
/*
 * Compressing finalized segments with zstd. A compressed segment is a new object that takes the old
 * one's place in the ring, so whoever is reading the old one is undisturbed.
 */

#include <linux/slab.h>

#include "base/codec.h"
#include "clean/clean.h"

/* @buffer has room for a slice and its frame. Returns the file's length. */
static int write_frames(struct weir_partition *part, struct weir_segment *segment,
			struct file *file, struct weir_pack_head *head, u8 *buffer)
{
	u32 slices = le32_to_cpu(head->pack.slices), end = weir_pack_head_size(slices);
	u8 *frame = buffer + WEIR_PACK_SLICE;

	for (u32 i = 0; i < slices; i++) {
		u32 length = min(WEIR_PACK_SLICE, segment->length - i * WEIR_PACK_SLICE);
		int compressed, err;

		if (READ_ONCE(part->dead))
			return -ESHUTDOWN;
		err = weir_file_read_all(segment->file, buffer, length, i * WEIR_PACK_SLICE);
		if (err)
			return err;
		compressed = weir_codec_compress(buffer, length, frame, WEIR_PACK_FRAME_MAX);
		err = compressed < 0 ? compressed : weir_file_write(file, frame, compressed, end);
		if (err)
			return err;
		end += compressed;
		head->ends[i] = cpu_to_le32(end);
		cond_resched();
	}
	return end;
}

static int write_compressed(struct weir_partition *part, struct weir_segment *segment,
			    struct file *file)
{
	u32 slices = DIV_ROUND_UP(segment->length, WEIR_PACK_SLICE);
	u8 *buffer = kvmalloc(WEIR_PACK_SLICE + WEIR_PACK_FRAME_MAX, GFP_KERNEL);
	struct weir_pack_head *head = kzalloc(weir_pack_head_size(slices), GFP_KERNEL);
	int result = -ENOMEM;

	if (buffer && head) {
		head->pack.id = cpu_to_le64(segment->id);
		head->pack.length = cpu_to_le32(segment->length);
		head->pack.slices = cpu_to_le32(slices);
		result = write_frames(part, segment, file, head, buffer);
	}
	/* A small saving is not worth the loss of zero-copy reading. */
	if (result >= 0 && result > segment->length - segment->length / 8)
		result = -E2BIG;
	if (result >= 0) {
		weir_meta_finish(&head->header, WEIR_META_PACK,
				 weir_pack_head_size(slices) - sizeof(head->header), 0);
		result = weir_file_write(file, head, weir_pack_head_size(slices), 0) ?:
				 vfs_fsync(file, 1);
	}
	kfree(head);
	kvfree(buffer);
	return result;
}

/*
 * The journal forgets a commit once the ring has it synced, but a power cut can still bring back
 * the .log. This syncs through the readers' file, since the flusher must not miss the error.
 */
static int sync_commits(struct weir_segment *segment)
{
	if (!READ_ONCE(segment->has_open_batches))
		return 0;
	return weir_segment_may_lack_commits(segment) ? -EIO : vfs_fsync(segment->reader_file, 1);
}

/* A load prefers the .log while there is one, so its removal commits the compression. */
static struct weir_segment *compress_segment(struct weir_partition *part,
					     struct weir_segment *segment)
{
	const struct weir_segment_name name = weir_segment_name(segment);
	const struct path *dir = &part->topic->dir;
	struct file *file = weir_segment_file(dir, &name, "pack", true);
	struct weir_segment *compressed = NULL;
	int err = PTR_ERR_OR_ZERO(file) ?: sync_commits(segment);

	err = err ?: write_compressed(part, segment, file);
	weir_file_close(file);
	err = err ?: weir_dir_sync(dir);
	if (!err) {
		compressed = weir_segment_open(dir, &name, true);
		err = IS_ERR(compressed) ? PTR_ERR(compressed) :
					   weir_segment_load_index(compressed);
	}
	if (!err && (!compressed->pack || !compressed->finalized ||
		     compressed->base != segment->base || compressed->count != segment->count))
		err = -EIO;
	err = err ?: weir_segment_remove_file(dir, &name, "log");
	if (!err)
		return compressed;
	if (!IS_ERR(compressed))
		weir_segment_put_now(compressed);
	weir_segment_remove_file(dir, &name, "pack");
	if (err != -E2BIG && err != -ESHUTDOWN)
		pr_warn_ratelimited("%s: cannot compress a segment: %d\n", part->topic->name, err);
	return NULL;
}

static void replace(struct weir_partition *part, struct weir_segment *old,
		    struct weir_segment *compressed)
{
	compressed->last_grew = old->last_grew;
	compressed->stamp = old->stamp;
	compressed->live = old->live;
	compressed->damaged = old->damaged;
	compressed->rewrite.serial = old->rewrite.serial;
	weir_ring_replace(part, old, 1, compressed, i_size_read(file_inode(compressed->file)));
}

void weir_compress_run(struct weir_partition *part)
{
	struct weir_segment *segment, *compressed;

	spin_lock(&part->lock);
	segment = weir_compress_next(part);
	if (segment && !segment->finalized)
		segment = NULL;
	/* While it is busy it cannot retire, so no reference is needed. */
	part->cleaner.busy = segment;
	spin_unlock(&part->lock);

	compressed = segment ? compress_segment(part, segment) : NULL;

	spin_lock(&part->lock);
	if (compressed)
		replace(part, segment, compressed);
	else if (segment)
		segment->incompressible = true;
	part->cleaner.busy = NULL;
	weir_work_kick(&part->appender.work);
	weir_compress_soon(part);
	spin_unlock(&part->lock);
	if (compressed)
		weir_segment_put_now(segment);
}
