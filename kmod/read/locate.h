/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_LOCATE_H
#define WEIR_LOCATE_H

#include "read/cursor.h"
#include "segment/walk.h"

/*
 * Move a reader to @offset, and leave @walk at the verified batch that holds it. At the partition's
 * end, @walk is done or has no segment. If records are missing from @offset on, @gap says which and
 * @walk has no segment; @gap has no cause if they are no loss to this reader. The caller must end
 * @walk whatever the result.
 */
int weir_locate(struct weir_cursor *cursor, u64 offset, struct weir_walk *walk,
		struct weir_gap *gap);

/* Without moving the reader: the offsets from @offset on that a rewritten segment leaves out. */
int weir_locate_removed(struct weir_cursor *cursor, u64 offset, struct weir_gap *gap);
/*
 * Make weir_ring_records() exact from the partition's start on, where a trim has cut a rewritten
 * segment. This may read that segment, once.
 */
void weir_count_trimmed(struct weir_partition *part);
int weir_seek_check(const struct weir_seek *seek);
/* Fill in @seek's results, from the records that have been appended. */
int weir_seek_appended(struct weir_partition *part, struct weir_seek *seek);
/* The same, once the pending writes are among those. */
int weir_seek_resolve(struct weir_partition *part, struct weir_seek *seek);
/* The same, and move the reader there unless @seek only asks. */
int weir_seek(struct weir_cursor *cursor, struct weir_seek *seek);

#endif /* WEIR_LOCATE_H */
