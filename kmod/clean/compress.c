// SPDX-License-Identifier: GPL-2.0
/*
 * The job that packs settled segments with zstd.
 *
 * A packed segment is a new object that takes the old one's place in the ring,
 * so whoever is reading the old one is undisturbed.
 */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "codec.h"
#include "cursor.h"
#include "dir.h"
#include "pack.h"
#include "ring.h"
#include "topic.h"
#include "unpack.h"

/* @buffer has room for a slice and its frame. Returns the file's length. */
static int write_frames(struct weir_partition *part, struct weir_segment *segment,
			struct file *file, struct weir_pack_image *image, u8 *buffer)
{
	u32 slices = le32_to_cpu(image->pack.slices), end = weir_pack_image_size(slices);
	u8 *frame = buffer + WEIR_PACK_SLICE;

	for (u32 i = 0; i < slices; i++) {
		u32 length = min(WEIR_PACK_SLICE, segment->length - i * WEIR_PACK_SLICE);
		int packed, err;

		if (READ_ONCE(part->dead))
			return -ESHUTDOWN;
		if (weir_file_read(segment->file, buffer, length, i * WEIR_PACK_SLICE) != length)
			return -EIO;
		packed = weir_codec_pack(buffer, length, frame, WEIR_PACK_FRAME_MAX);
		err = packed < 0 ? packed : weir_file_write(file, frame, packed, end);
		if (err)
			return err;
		end += packed;
		image->ends[i] = cpu_to_le32(end);
		cond_resched();
	}
	return end;
}

static int write_pack(struct weir_partition *part, struct weir_segment *segment, struct file *file)
{
	u32 slices = DIV_ROUND_UP(segment->length, WEIR_PACK_SLICE);
	u8 *buffer = kvmalloc(WEIR_PACK_SLICE + WEIR_PACK_FRAME_MAX, GFP_KERNEL);
	struct weir_pack_image *image = kzalloc(weir_pack_image_size(slices), GFP_KERNEL);
	int result = -ENOMEM;

	if (buffer && image) {
		image->pack.id = cpu_to_le64(segment->id);
		image->pack.length = cpu_to_le32(segment->length);
		image->pack.slices = cpu_to_le32(slices);
		result = write_frames(part, segment, file, image, buffer);
	}
	/* A small saving is not worth the loss of zero-copy reading. */
	if (result >= 0 && result > segment->length - segment->length / 8)
		result = -E2BIG;
	if (result >= 0) {
		weir_meta_finish(&image->header, WEIR_META_PACK,
				 weir_pack_image_size(slices) - sizeof(image->header), 0);
		result = weir_file_write(file, image, weir_pack_image_size(slices), 0) ?:
				 vfs_fsync(file, 1);
	}
	kfree(image);
	kvfree(buffer);
	return result;
}

/* The .log counts for as long as it is there, so its removal is the commit. */
static struct weir_segment *pack_segment(struct weir_partition *part, struct weir_segment *segment)
{
	const struct weir_segment_name name = weir_segment_name(segment);
	const struct path *dir = &part->topic->dir;
	struct file *file = weir_segment_file(dir, &name, "pack", true);
	struct weir_segment *packed = NULL;
	int err = IS_ERR(file) ? PTR_ERR(file) : write_pack(part, segment, file);

	weir_file_close(file);
	err = err ?: weir_dir_sync(dir);
	if (!err) {
		packed = weir_segment_open(dir, &name, true);
		err = IS_ERR(packed) ? PTR_ERR(packed) : weir_segment_load_index(packed);
	}
	if (!err && (!packed->pack || !packed->settled || packed->base != segment->base ||
		     packed->count != segment->count))
		err = -EIO;
	err = err ?: weir_segment_remove_file(dir, &name, "log");
	if (!err)
		return packed;
	if (!IS_ERR(packed))
		weir_segment_put_now(packed);
	weir_segment_remove_file(dir, &name, "pack");
	if (err != -E2BIG && err != -ESHUTDOWN)
		pr_warn_ratelimited("%s: cannot pack a segment: %d\n", part->topic->name, err);
	return NULL;
}

static struct weir_segment *next_to_pack(struct weir_partition *part)
{
	if (part->dead || !(READ_ONCE(part->topic->config.flags) & WEIR_TOPIC_COMPRESS))
		return NULL;
	for (u32 i = 0; i < part->nr; i++) {
		struct weir_segment *segment = part->ring[i];

		if (segment->sealed && !segment->packed && !segment->unpackable && !segment->bad &&
		    segment->length > SZ_4K && !weir_cursors_lease(part, segment, false))
			return segment;
	}
	return NULL;
}

bool weir_pack_soon(struct weir_partition *part)
{
	struct weir_segment *segment = next_to_pack(part);

	if (!segment || (!segment->settled && part->unclean))
		return false;
	weir_job_kick(segment->settled ? &part->packer : &part->flusher);
	return true;
}

static void replace(struct weir_partition *part, struct weir_segment *old,
		    struct weir_segment *packed)
{
	packed->last_grew = old->last_grew;
	packed->stamp = old->stamp;
	packed->rewrite.serial = old->rewrite.serial;
	weir_ring_replace(part, old, 1, packed, i_size_read(file_inode(packed->file)));
}

void weir_pack_run(struct weir_partition *part)
{
	struct weir_segment *segment, *packed;

	spin_lock(&part->lock);
	segment = next_to_pack(part);
	if (segment && !segment->settled)
		segment = NULL;
	/* This keeps it in the ring, and so alive. */
	part->packing = segment;
	spin_unlock(&part->lock);

	packed = segment ? pack_segment(part, segment) : NULL;

	spin_lock(&part->lock);
	if (packed)
		replace(part, segment, packed);
	else if (segment)
		segment->unpackable = true;
	part->packing = NULL;
	weir_job_kick(&part->keeper);
	weir_pack_soon(part);
	spin_unlock(&part->lock);
	if (packed)
		weir_segment_put_now(segment);
}
