/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CLEAN_H
#define WEIR_CLEAN_H

#include "log/partition.h"

/* One pass of the cleaner: a rewrite if one is due, or else a compression. In reclaim.c. */
void weir_clean(struct weir_partition *part);
/* Compress one segment, if any is ready. In compress.c. */
void weir_compress_run(struct weir_partition *part);

#define WEIR_REWRITE_SOURCES 16

/*
 * Neighbours in a ring, all finalized and with no hole between them, that are to become one
 * segment. Those that keep any record are of one epoch. The caller has set the cleaner's @busy, so
 * that none of them retires.
 */
struct weir_rewrite {
	struct weir_partition *part;
	struct weir_segment *sources[WEIR_REWRITE_SOURCES];
	u32 needed[WEIR_REWRITE_SOURCES]; /* about how many records of each; 0 is exact */
	u32 nr;
	/* Set a bit in @keep for each of the @count offsets from @first on that must stay. */
	int (*select)(struct weir_rewrite *rewrite, u64 first, u32 count, unsigned long *keep);
	/* Save whatever shows that the other records are no longer needed. */
	int (*prepare_commit)(struct weir_rewrite *rewrite);
};

/* The most bytes that a source's records may take. Short batches grow as they become full ones. */
static inline u32 weir_rewrite_room(const struct weir_segment *source)
{
	return max(source->length, weir_segment_allows_short(source) ? source->size / 2 : 0);
}

/* For the cleaner. After a failure the ring is as it was. -EFBIG if a source outgrew its room. */
int weir_rewrite(struct weir_rewrite *rewrite);

#endif /* WEIR_CLEAN_H */
