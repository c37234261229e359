/* SPDX-License-Identifier: MIT */
/* From weir's records to Kafka's batches. Nothing is compressed here. */
#ifndef WEIR_SERVE_RECORDS_WRITER_H
#define WEIR_SERVE_RECORDS_WRITER_H

#include "../base/arena.h"
#include "batch.h"

/* No record takes less in a batch. */
#define RECORD_SIZE_MIN 7

/* One partition's part of a response. Set the first group of fields, and zero the rest. */
struct batch_writer {
	size_t first_limit; /* the most bytes, for the sake of a first record */
	size_t limit; /* and for the sake of any other */
	uint64_t end; /* no offset will reach this, which helps to size the buffer */
	bool is_uncut; /* a batch may have any size */
	bool takes_zstd; /* the client's version of Fetch does */

	char *data;
	size_t length, capacity;
	uint64_t records;
	size_t saved; /* by compressed batches, which count against the limits as if unpacked */

	/* The open batch, if @count is not 0. */
	size_t start;
	uint32_t count, epoch, has_event_time;
	uint64_t base_offset, last_offset;
	int64_t base_timestamp, max_timestamp;
};

/* From nanoseconds to milliseconds, rounding down before 1970 too. */
static inline int64_t timestamp_of(int64_t time)
{
	return time / NS_PER_MS - (time % NS_PER_MS < 0);
}

static inline int64_t record_timestamp(const struct weir_record *record)
{
	return timestamp_of(record->flags & WEIR_HAS_EVENT_TIME ? record->event_time :
								  record->time);
}

/* The least that @record can take in a batch. */
size_t record_size(const struct weir_record *record);

/* Add the first @count of the records that @consumer has borrowed. Returns how many fitted. */
int writer_add(struct batch_writer *writer, struct weir_consumer *consumer, int count);
/* Whether a batch of @size bytes would fit. */
bool writer_has_room(const struct batch_writer *writer, size_t size);
/*
 * Add a compressed batch of @size bytes in place of what @plain has, if the records are the same.
 * @writer must have no open batch. This frees @plain's memory.
 */
bool writer_add_compressed(struct batch_writer *writer, struct batch_writer *plain,
			   const struct batch_header *batch, size_t size);
/* To a writer with no record, add an empty batch that takes a consumer on to offset @next. */
void writer_add_gap(struct batch_writer *writer, uint64_t next, uint32_t epoch);
/* The batches, which now belong to @arena. They may be empty, but are not null. */
struct bytes writer_finish(struct batch_writer *writer, struct arena *arena);

#endif /* WEIR_SERVE_RECORDS_WRITER_H */
