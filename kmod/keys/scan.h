/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_KEY_SCAN_H
#define WEIR_KEY_SCAN_H

#include "log/partition.h"
#include "segment/load.h"

/* A pass over a partition's records. Set the first three members and @buffer.user; zero the rest. */
struct weir_scan {
	struct weir_partition *part;
	u64 next; /* the offset to go on from */
	u64 end;

	/* What weir_scan_next() found. */
	u64 offset;
	struct weir_record_view record;
	struct weir_span bytes; /* of the record, in @buffer */

	struct weir_walk walk;
	struct weir_batch_buffer buffer;
	struct weir_span rest; /* the records in @buffer from the one at @due on */
	u64 due;
};

/*
 * Find the next committed record. Returns 1, or 0 at the end. -EBADMSG means that the records from
 * @offset to before @next are damaged, and the scan can go on.
 */
int weir_scan_next(struct weir_scan *scan);
void weir_scan_end(struct weir_scan *scan);

#endif /* WEIR_KEY_SCAN_H */
