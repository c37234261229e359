/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CLEAN_H
#define WEIR_CLEAN_H

#include "log/partition.h"

/* One pass of the cleaner: compaction or a rewrite if due, or else a compression. In reclaim.c. */
void weir_clean(struct weir_partition *part);
/* Compress one segment, if any is ready. In compress.c. */
void weir_compress_run(struct weir_partition *part);
/* Take one step of compaction. True if compression should wait for the next. In compact.c. */
bool weir_compact_run(struct weir_partition *part);
/* Free what compaction holds, once the cleaner has stopped. */
void weir_compact_stop(struct weir_partition *part);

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
	/* Every record that is not kept must go, and none of them is a loss to any reader. */
	bool compacts;
	/* 1 if the record at @offset must stay, 0 if not, or an error. The offsets rise. */
	int (*keeps)(struct weir_rewrite *rewrite, u64 offset);
	/* If not NULL: save whatever shows that the other records are no longer needed. */
	int (*prepare_commit)(struct weir_rewrite *rewrite);
	u32 written; /* out: the new segment's length */
};

static inline u64 weir_rewrite_end(const struct weir_rewrite *rewrite)
{
	return weir_segment_end(rewrite->sources[rewrite->nr - 1]);
}

/* The most bytes that a source's records may take. Short batches grow as they become full ones. */
static inline u32 weir_rewrite_room(const struct weir_segment *source)
{
	return max(source->length, weir_segment_allows_short(source) ? source->size / 2 : 0);
}

/*
 * For the cleaner. After a failure the ring is as it was. -EFBIG if a source outgrew its room, and
 * -EINPROGRESS until the flusher has saved the sources' producer ids.
 */
int weir_rewrite(struct weir_rewrite *rewrite);

#endif /* WEIR_CLEAN_H */
