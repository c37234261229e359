// SPDX-License-Identifier: GPL-2.0
/* Reading a compressed segment. */

#include <linux/slab.h>

#include "base/codec.h"
#include "segment/segment.h"

static int read_table(struct weir_segment *segment)
{
	const struct weir_disk_pack *pack;
	struct weir_meta_header header;
	struct weir_disk_pack *table;
	size_t size;
	void *head;
	int err = weir_file_read_all(segment->file, &header, sizeof(header), 0);

	if (err)
		return err;
	/* No further than the table, or a bad block in one frame would cost them all. */
	size = min_t(u64, sizeof(header) + (u64)le32_to_cpu(header.length),
		     weir_pack_head_size(WEIR_PACK_SLICES_MAX));
	head = weir_file_slurp(segment->file, size, &size);
	if (IS_ERR(head))
		return PTR_ERR(head);
	err = weir_pack_parse(head, size, segment->id, &pack);
	if (!err) {
		table = kmemdup(pack,
				weir_pack_head_size(le32_to_cpu(pack->slices)) - sizeof(header),
				GFP_KERNEL_ACCOUNT);
		err = table ? 0 : -ENOMEM;
		/*
		 * Pairs with the acquire in weir_decompress_table(). Another reader may be ahead.
		 */
		if (cmpxchg_release(&segment->pack, NULL, table))
			kfree(table);
	}
	kvfree(head);
	return err;
}

const struct weir_disk_pack *weir_decompress_table(struct weir_segment *segment)
{
	/* Pairs with the release in read_table(): the table is complete. */
	const struct weir_disk_pack *pack = smp_load_acquire(&segment->pack);
	int err;

	if (pack)
		return pack;
	err = read_table(segment);
	/*
	 * Pairs with the release in read_table() too, in case another reader stored its table
	 * first.
	 */
	return err ? ERR_PTR(err) : smp_load_acquire(&segment->pack);
}

int weir_decompress_open(struct weir_segment *segment)
{
	int err = read_table(segment);

	segment->size = err ? 0 : le32_to_cpu(segment->pack->length);
	return err == -EBADMSG || err == -EIO ? 0 : err;
}

int weir_decompress_slice(struct weir_segment *segment, u32 number, void *to)
{
	const struct weir_disk_pack *pack = weir_decompress_table(segment);
	u32 start, length;
	void *frame;
	int result;

	if (IS_ERR(pack))
		return PTR_ERR(pack);
	if (number >= le32_to_cpu(pack->slices))
		return -EBADMSG;
	weir_pack_frame(pack, number, &start, &length);
	frame = kvmalloc(length, GFP_KERNEL_ACCOUNT);
	if (!frame)
		return -ENOMEM;
	result = weir_file_read_all(segment->file, frame, length, start) ?:
			 weir_codec_decompress(frame, length, to, WEIR_PACK_SLICE);
	kvfree(frame);
	return result;
}
