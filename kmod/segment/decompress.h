/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_DECOMPRESS_H
#define WEIR_DECOMPRESS_H

#include "segment/segment.h"

/* How its file starts. */
struct weir_pack_head {
	struct weir_meta_header header;
	struct weir_disk_pack pack;
	__le32 ends[];
};

static inline u32 weir_pack_head_size(u32 slices)
{
	return weir_pad(sizeof(struct weir_pack_head) + slices * sizeof(__le32));
}

/* Read the table of a packed segment that was just opened. If it is damaged, so is every slice. */
int weir_decompress_open(struct weir_segment *segment);
/* The table, which is read now if it could not be before. */
const struct weir_disk_pack *weir_decompress_table(struct weir_segment *segment);
/* Unpack slice @number into WEIR_PACK_SLICE bytes at @to. Returns its length. */
int weir_decompress_slice(struct weir_segment *segment, u32 number, void *to);

#endif /* WEIR_DECOMPRESS_H */
