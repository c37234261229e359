/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PACK_H
#define WEIR_PACK_H

#include "partition.h"

/* One pass of the packer. */
void weir_pack_run(struct weir_partition *part);
/*
 * Start the packer if it has work. True if a segment will shrink soon, and the
 * keeper will then be run. Needs the partition's lock.
 */
bool weir_pack_soon(struct weir_partition *part);

/* Read the table of a packed segment that was just opened. If it is damaged, so is every slice. */
int weir_pack_load(struct weir_segment *segment);
/* Unpack slice @number into WEIR_PACK_SLICE bytes at @to. Returns its length. */
int weir_pack_read(struct weir_segment *segment, u32 number, void *to);

#endif /* WEIR_PACK_H */
