// SPDX-License-Identifier: MIT
/*
 * Reading one partition for a Fetch. Offsets can be missing from it in four ways:
 *
 *	retired or trimmed		OFFSET_OUT_OF_RANGE, as in Kafka
 *	compacted			passed over, by an empty batch if no record follows
 *	finished jobs of a queue	the same, and logged if a reader was overtaken
 *	damaged				CORRUPT_MESSAGE once on each connection, and then passed over
 */
#include <sys/param.h>

#include "../base/counters.h"
#include "../base/log.h"
#include "../records/unpack.h"
#include "../wire/errors.h"
#include "leader_epoch.h"
#include "originals.h"
#include "read.h"

/* A client whose report has been forgotten only gets it again. */
#define REPORTS_KEPT 1024

struct report {
	uint64_t connection, topic, partition, end;
};

/* Whether that client has been told of this damage before. It has from now on. */
static bool was_reported(struct report report)
{
	static struct report reports[REPORTS_KEPT];
	static unsigned int made;

	for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
		if (!memcmp(&reports[i], &report, sizeof(report)))
			return true;
	reports[made++ % REPORTS_KEPT] = report;
	return false;
}

/* Kafka's error for the loss that a read has met, or 0 to go on past it. */
static int judge_loss(struct partition *partition, uint64_t connection)
{
	struct weir_loss loss = *weir_consumer_loss(partition->consumer);
	uint64_t last = loss.first + loss.count - 1;
	const struct topic *topic = partition->topic;
	int error;

	if (loss.cause == WEIR_LOSS_DAMAGE) {
		if (was_reported(
			    (struct report){ connection, topic->id, loss.partition, last + 1 }))
			return 0;
		note_limited("%s: partition %u: offsets %" PRIu64 " to %" PRIu64 " are damaged",
			     topic->name, loss.partition, loss.first, last);
		return KAFKA_CORRUPT_MESSAGE;
	}
	error = partition_measure(partition);
	if (error || loss.first < partition->bounds.start)
		return error ?: KAFKA_OFFSET_OUT_OF_RANGE;
	note_limited("%s: partition %u: a client missed offsets %" PRIu64 " to %" PRIu64
		     ", which were removed as finished jobs",
		     topic->name, loss.partition, loss.first, last);
	return 0;
}

/* A loss or an error that comes after some progress is left for the client's next fetch. */
static int fill(struct partition *partition, struct reader *reader, uint64_t connection,
		struct batch_writer *writer)
{
	for (;;) {
		uint64_t next = reader->next;
		int count = weir_cursor_read(reader->cursor, &next, writer->end), added;

		if (count < 0 && reader->next > reader->first)
			return 0;
		if (count < 0) {
			int error = count == -EPIPE || count == -EBADMSG ?
					    judge_loss(partition, connection) :
					    read_error(partition->topic, partition->index, count);

			if (error)
				return error;
			count = 0;
		}
		added = writer_add(writer, partition->consumer, count);
		if (added < count)
			next = weir_consumer_record(partition->consumer, added)->offset;
		if (next == reader->next)
			return 0;
		reader->next = next;
		if (added < count || next == writer->end)
			return 0;
	}
}

/* The cursor has just read the first record that @original may stand for. */
static bool add_original(struct partition *partition, struct reader *reader,
			 const struct original *original, struct batch_writer *writer)
{
	size_t size = sizeof(original->header) + original->digest.length;
	uint64_t next = reader->next + 1, end = reader->next + be32toh(original->header.count);
	struct batch_writer plain = { size, size, MIN(end, writer->end), .is_uncut = true };
	int count = 1;

	while (count > 0 && writer_add(&plain, partition->consumer, count) == count)
		count = weir_cursor_read(reader->cursor, &next, plain.end);
	if (!writer_add_compressed(writer, &plain, &original->header, original->length))
		return false;
	reader->next = end;
	return true;
}

/* Add producers' own batches for as long as there are any. Returns whether that is all. */
static bool fill_with_originals(struct partition *partition, struct reader *reader,
				struct batch_writer *writer)
{
	while (reader->next < writer->end) {
		uint64_t next = reader->next;
		const struct original *original;

		if (!originals_exist() || weir_cursor_read(reader->cursor, &next, next + 1) != 1)
			return false;
		original = original_find(partition->topic, partition->index,
					 weir_consumer_record(partition->consumer, 0));
		if (!original ||
		    (be16toh(original->header.attributes) == CODEC_ZSTD && !writer->takes_zstd))
			return false;
		/* A client that comes back for the whole of it stays at the starts of batches. */
		if (!writer_has_room(writer, sizeof(original->header) + original->digest.length))
			return writer->length;
		if (!add_original(partition, reader, original, writer))
			return false;
	}
	return true;
}

int read_records(struct partition *partition, uint64_t offset, uint64_t connection,
		 struct batch_writer *writer)
{
	struct reader *reader;
	int error = partition_reader(partition, offset, &reader);

	writer->end = partition->bounds.readable;
	if (!error && !fill_with_originals(partition, reader, writer))
		error = fill(partition, reader, connection, writer);
	if (!error && !writer->length && reader->next > offset)
		writer_add_gap(writer, reader->next,
			       epoch_at(partition->topic, partition->index, reader->next - 1));
	counters->fetched_records += writer->records + writer->count;
	return error;
}

bool count_bytes(struct partition *partition, uint64_t *offset, size_t *bytes, size_t enough)
{
	struct reader *reader;

	if (partition_reader(partition, *offset, &reader))
		return false;
	while (*bytes < enough && *offset < partition->bounds.readable) {
		int count = weir_cursor_read(reader->cursor, offset, partition->bounds.readable);

		if (count <= 0)
			return false;
		reader->next = *offset;
		for (int i = 0; i < count; i++)
			*bytes += record_size(weir_consumer_record(partition->consumer, i));
	}
	return true;
}
