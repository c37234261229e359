/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_SNAPSHOT_H
#define WEIR_SNAPSHOT_H

#include "base/metafile.h"
#include "idempotence/producer_ids.h"

/* How far a partition's file of producer ids is behind its log. Under the partition's lock. */
struct weir_snapshot {
	u64 covered; /* the file has every append with a producer id below this offset */
	u64 end; /* the log has none from this offset on */
	u64 bytes; /* appended since the first that the file lacks */
	bool wanted; /* the flusher should save it at its next pass */
	int error; /* of the last save */
	u32 nr; /* about how many ids the file has */

	/* The flusher's own. */
	struct weir_metafile metafile;
	char name[16];
};

/* Can the records before @offset leave the disk, with no producer id forgotten at the next load? */
static inline bool weir_snapshot_covers(const struct weir_snapshot *snapshot, u64 offset)
{
	return min(offset, snapshot->end) <= snapshot->covered;
}

void weir_snapshot_init(struct weir_snapshot *snapshot, const struct path *dir, u32 partition);
/* Put @ids into @buf, for a partition in @epoch. @end gets the offset below which it has all. */
int weir_snapshot_encode(struct weir_producer_ids *ids, u32 epoch, struct weir_metabuf *buf,
			 u64 *end);
/* Add the ids that weir_producers_parse() found, less their appends that end past @valid_end. */
int weir_snapshot_decode(struct weir_producer_ids *ids, struct weir_span row, u64 valid_end);

#endif /* WEIR_SNAPSHOT_H */
