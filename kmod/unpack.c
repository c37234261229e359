// SPDX-License-Identifier: GPL-2.0
/* Reading a packed segment. */

#include <linux/slab.h>

#include "codec.h"
#include "dir.h"
#include "unpack.h"

int weir_pack_load(struct weir_segment *segment)
{
	const struct weir_disk_pack *pack;
	size_t size;
	void *image = weir_file_slurp(segment->file, weir_pack_image_size(WEIR_PACK_SLICES_MAX),
				      &size);
	int err = IS_ERR(image) ? PTR_ERR(image) : weir_pack_parse(image, size, segment->id, &pack);

	segment->size = 0;
	if (!err) {
		segment->pack = kmemdup(pack,
					weir_pack_image_size(le32_to_cpu(pack->slices)) -
						sizeof(struct weir_meta_header),
					GFP_KERNEL_ACCOUNT);
		segment->size = le32_to_cpu(pack->length);
		err = segment->pack ? 0 : -ENOMEM;
	}
	if (!IS_ERR(image))
		kvfree(image);
	return err == -EBADMSG || err == -EIO ? 0 : err;
}

int weir_pack_read(struct weir_segment *segment, u32 number, void *to)
{
	u32 start, length;
	void *frame;
	int result;

	if (!segment->pack || number >= le32_to_cpu(segment->pack->slices))
		return -EBADMSG;
	weir_pack_frame(segment->pack, number, &start, &length);
	frame = kvmalloc(length, GFP_KERNEL_ACCOUNT);
	if (!frame)
		return -ENOMEM;
	result = weir_file_read(segment->file, frame, length, start);
	if (result >= 0)
		result = result == length ? weir_codec_unpack(frame, length, to, WEIR_PACK_SLICE) :
					    -EBADMSG;
	kvfree(frame);
	return result;
}
