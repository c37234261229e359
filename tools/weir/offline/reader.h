/* SPDX-License-Identifier: GPL-2.0 */
/* A partition's good batches, in order. All that is wrong on the way goes to the findings. */
#ifndef WEIR_OFFLINE_READER_H
#define WEIR_OFFLINE_READER_H

#include "log.h"
#include "scan.h"

struct reader {
	const struct log *log;
	uint32_t partition;
	const struct segment *next; /* to be opened */
	const struct segment *stop;
	uint64_t trim_point; /* nothing below is delivered, or reported as lost */
	uint64_t trimmed_stamp; /* the highest among the batches that were left out for that */
	uint64_t due; /* every offset below is delivered or accounted for */
	bool started; /* so a hole is a loss, and not the ring's normal retirement */
	bool end_unknown; /* records may be lost from @due on */
	const struct segment *suspect; /* where a hole of unknown length lies */

	/* The open segment's index, which is checked against its batches. */
	struct blob index_file;
	const struct weir_index_entry *entry;
	uint32_t entries_left;
	uint64_t max_time;
	bool index_wrong;

	/* After reader_next(): the batch is in @scan, and lasts until the next call. */
	const struct segment *segment;
	struct scan scan;
	struct weir_batch_parts parts;
	bool aborted; /* so it has offsets, but no records to give */
	bool delivered;
};

void reader_begin(struct reader *reader, const struct log *log, uint32_t partition);
bool reader_next(struct reader *reader);
/* How many committed records the batch has, without the placeholders that compaction left. */
uint32_t reader_records(const struct reader *reader);
void reader_end(struct reader *reader);

#endif /* WEIR_OFFLINE_READER_H */
