/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TAIL_H
#define WEIR_TAIL_H

#include "partition.h"

/*
 * The open segment and its tail word, which <linux/weir.h> describes. Direct
 * producers can write that word, so the kernel keeps its own length and count,
 * and changes the word only by operations that cannot be made to retry.
 *
 * All of these need the partition's lock.
 */

/* Catch up with direct producers. Returns the open segment, if there is one. */
struct weir_segment *weir_tail_observe(struct weir_partition *part);
/* Make the next direct publisher enter the kernel, then catch up. */
struct weir_segment *weir_tail_watch(struct weir_partition *part);
void weir_tail_seal(struct weir_partition *part);
/* Add a batch at the published length, ending @holder's claim or (0) the kernel's. */
void weir_tail_publish(struct weir_partition *part, struct weir_segment *segment, u32 length,
		       u32 count, u32 holder);

/* Who has claimed @segment, or 0. */
u32 weir_tail_holder(const struct weir_segment *segment);
/* Seal the open segment under its holder. */
void weir_tail_fence(struct weir_partition *part, struct pid *holder);
/*
 * For one who waits on a claim: true if it is still to be waited for, and its
 * end or its stall limit will then wake the partition and its keeper.
 */
bool weir_tail_contend(struct weir_partition *part);

/* The open segment, rolled to the spare if the batch would not fit. NULL if there is none. */
struct weir_segment *weir_tail_make_room(struct weir_partition *part, u32 length, u32 count);

#endif /* WEIR_TAIL_H */
