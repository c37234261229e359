/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_REWRITE_H
#define WEIR_REWRITE_H

#include "partition.h"

#define WEIR_REWRITE_SOURCES 16

/*
 * Neighbours in a ring, all settled and with no hole between them, that are to become one
 * segment. Those that keep any record are of one epoch.
 * The caller has set the partition's @packing, so that none of them retires.
 */
struct weir_rewrite {
	struct weir_partition *part;
	struct weir_segment *sources[WEIR_REWRITE_SOURCES];
	u32 needed[WEIR_REWRITE_SOURCES]; /* about how many records of each; 0 is exact */
	u32 nr;
	/* Set a bit in @keep for each of the @count offsets from @first on that must stay. */
	int (*select)(struct weir_rewrite *rewrite, u64 first, u32 count, unsigned long *keep);
	/* Make durable whatever says that the others may go. */
	int (*prepare_commit)(struct weir_rewrite *rewrite);
};

/* For the packer. After a failure the ring is as it was. */
int weir_rewrite(struct weir_rewrite *rewrite);

#endif /* WEIR_REWRITE_H */
