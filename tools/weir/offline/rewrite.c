// SPDX-License-Identifier: GPL-2.0
/*
 * Writing salvaged segments. Each old one gives one new one: sealed, and compressed if the old one
 * was.
 */
#include <sys/random.h>
#include <weir/damage.h>
#include <zstd.h>

#include "../../common/report.h"
#include "reader.h"
#include "rewrite.h"

#define INDEX_STRIDE_MIN 4096U

struct rewrite {
	const struct log *log;
	int dir;
	struct rewritten *result;
	uint64_t due; /* the end of what has been taken */

	/* The segment that is being built. */
	const struct segment *source;
	struct weir_segment_name name;
	uint64_t base;
	uint64_t max_time;
	bool delayed;
	bool has_producer_ids;
	bool has_aborted;
	uint32_t records;
	struct blob batches;
	struct blob entries;
	uint32_t last_entry;
	uint64_t faults_before; /* how many had been found when the last one ended */
};

static int write_part(const struct rewrite *out, const char *suffix, const struct blob *blob)
{
	char file[WEIR_FILE_NAME_SIZE];

	segment_file(file, &out->name, suffix);
	return write_file(out->dir, file, blob);
}

/*
 * A compressed segment is compressed again, or the topic could be so far over its budget that the
 * module would retire most of it.
 */
static int write_compressed(const struct rewrite *out)
{
	uint32_t slices = howmany(out->batches.size, WEIR_PACK_SLICE);
	const struct weir_disk_pack pack = {
		.id = weir_to_le64(out->name.id),
		.length = weir_to_le32(out->batches.size),
		.slices = weir_to_le32(slices),
	};
	const size_t ends_at = sizeof(struct weir_meta_header) + sizeof(pack);
	struct blob file = {};
	int error;

	blob_add(&file, NULL, sizeof(struct weir_meta_header));
	blob_add(&file, &pack, sizeof(pack));
	blob_add(&file, NULL, weir_pad(slices * sizeof(__le32)));
	for (size_t i = 0; i < slices; i++) {
		size_t length = MIN(out->batches.size - i * WEIR_PACK_SLICE, WEIR_PACK_SLICE);
		size_t room = ZSTD_compressBound(length);
		size_t compressed = ZSTD_compress(blob_add(&file, NULL, room), room,
						  out->batches.bytes + i * WEIR_PACK_SLICE, length,
						  ZSTD_CLEVEL_DEFAULT);

		if (ZSTD_isError(compressed))
			exit(fail("cannot compress a segment: %s", ZSTD_getErrorName(compressed)));
		file.size -= room - compressed;
		((__le32 *)(file.bytes + ends_at))[i] = weir_to_le32(file.size);
	}
	weir_meta_finish((void *)file.bytes, WEIR_META_PACK,
			 sizeof(pack) + weir_pad(slices * sizeof(__le32)), 0);
	error = write_part(out, "pack", &file);
	blob_free(&file);
	return error;
}

static uint32_t epoch_of(const struct rewrite *out)
{
	const struct stored_topic *topic = out->log->topic;
	const struct stored_partition *part;
	uint32_t i;

	if (!out->source->index_error)
		return weir_le32(out->source->index.epoch);
	if (out->name.partition >= topic->config.partitions)
		return out->result->epoch;
	part = &topic->partitions[out->name.partition];
	i = weir_le32(part->disk->epochs) - 1;
	while (i && weir_le64(part->epochs[i].start) > out->source->base)
		i--;
	return weir_le32(part->epochs[i].epoch);
}

/* May its gaps pass for no loss? Not if one of them could be damage that was left out. */
static bool is_compacted(const struct rewrite *out)
{
	return out->log->catalog->findings->faults == out->faults_before &&
	       ((out->log->topic->config.flags & WEIR_TOPIC_COMPACT) ||
		segment_has_flag(out->source, WEIR_SEGMENT_COMPACTED));
}

static int write_index(const struct rewrite *out)
{
	const struct weir_disk_rewrite rewrite = {
		.last_sequence = weir_to_le64(out->name.sequence),
		.generation = weir_to_le64(1),
		.records = weir_to_le32(out->records),
		.needed = weir_to_le32(UINT32_MAX),
	};
	/* A segment with gaps is marked as rewritten, so that a group which reaches one is told. */
	bool has_gaps = out->records != out->due - out->base;
	struct weir_disk_segment disk = out->source->index;
	struct blob file = {};
	int error;

	if (out->source->index_error)
		disk.grew_wall = weir_to_le64(out->max_time);
	disk.id = weir_to_le64(out->name.id);
	disk.base_offset = weir_to_le64(out->base);
	disk.bad_offset = 0;
	disk.max_time = weir_to_le64(out->max_time);
	disk.flags = weir_to_le32(WEIR_SEGMENT_SEALED | (has_gaps ? WEIR_SEGMENT_REWRITTEN : 0) |
				  (has_gaps && is_compacted(out) ? WEIR_SEGMENT_COMPACTED : 0) |
				  (out->delayed ? WEIR_SEGMENT_DELAYED : 0) |
				  (out->has_aborted ? WEIR_SEGMENT_OPEN_BATCHES : 0) |
				  (out->has_producer_ids ? WEIR_SEGMENT_PRODUCERS : 0));
	disk.epoch = weir_to_le32(epoch_of(out));
	disk.length = weir_to_le32(out->batches.size);
	disk.count = weir_to_le32(out->due - out->base);
	disk.entries = weir_to_le32(out->entries.size / sizeof(struct weir_index_entry));
	disk.entries_crc = weir_to_le32(~weir_crc32c(~0U, out->entries.bytes, out->entries.size));

	blob_add(&file, NULL, sizeof(struct weir_meta_header));
	blob_add(&file, &disk, sizeof(disk));
	blob_add(&file, &rewrite, sizeof(rewrite));
	blob_add(&file, out->entries.bytes, out->entries.size);
	weir_meta_finish((void *)file.bytes, WEIR_META_INDEX, sizeof(disk) + sizeof(rewrite), 0);
	error = write_part(out, "idx", &file);
	blob_free(&file);
	return error;
}

static int finish_segment(struct rewrite *out)
{
	int error;

	if (!out->source)
		return 0;
	error = out->source->compressed ? write_compressed(out) :
					  write_part(out, "log", &out->batches);
	error = error ?: write_index(out);
	out->result->epoch = MAX(out->result->epoch, epoch_of(out));
	out->result->bytes += out->batches.size;
	out->name.sequence++;
	out->source = NULL;
	return error;
}

static void begin_segment(struct rewrite *out, const struct reader *reader)
{
	uint64_t first = reader->scan.batch.offset;
	bool spans_hole = segment_end(reader->segment) - out->due <= WEIR_REWRITTEN_COUNT_MAX;

	/* Aborted batches count too, though they have no records. */
	if (!out->result->longest_batch) {
		out->result->start = first;
		out->due = first;
	} else if (!spans_hole) {
		note("'%s' partition %u: the hole before offset %" PRIu64
		     " is too wide to close, so readers will be told of it",
		     out->log->topic->name, reader->partition, first);
		out->due = first;
	}
	if (getrandom(&out->name.id, sizeof(out->name.id), 0) < 0)
		out->name.id = reader->segment->name.id;
	out->source = reader->segment;
	out->base = out->due;
	out->max_time = 0;
	out->delayed = false;
	out->has_aborted = false;
	out->has_producer_ids = false;
	out->records = 0;
	out->last_entry = 0;
	out->batches.size = 0;
	out->entries.size = 0;
}

static void add_entry(struct rewrite *out)
{
	uint32_t stride = MAX(INDEX_STRIDE_MIN, howmany(out->source->length, WEIR_INDEX_MAX));
	const struct weir_index_entry entry = {
		.position = weir_to_le32(out->batches.size),
		.count = weir_to_le32(out->due - out->base),
		.max_time = weir_to_le64(out->max_time),
	};

	if (out->batches.size < out->last_entry + stride)
		return;
	blob_add(&out->entries, &entry, sizeof(entry));
	out->last_entry = out->batches.size;
}

static void add_batch(struct rewrite *out, const struct reader *reader)
{
	const struct scan *scan = &reader->scan;
	const struct weir_batch_view *batch = &scan->batch;
	uint32_t position = out->batches.size, flags = batch->flags;
	uint32_t records = reader_records(reader);
	struct weir_batch_header *header;

	add_entry(out);
	if (batch->offset > out->due)
		flags |= WEIR_BATCH_AFTER_GAP;
	/* The topic may have been direct, where any producer can set these. */
	if (!out->log->topic->disk)
		flags &= ~WEIR_BATCH_VOUCHED;
	header = blob_add(&out->batches, scan->bytes, batch->length);
	header->flags = weir_to_le16(flags);
	header->crc = weir_to_le32(weir_batch_crc(header, batch->length, out->name.id, position) ^
				   (reader->aborted ? WEIR_CRC_UNCOMMITTED : 0));
	out->has_aborted |= reader->aborted;

	out->due = batch->offset + batch->count;
	out->max_time = MAX(out->max_time, batch->time);
	out->delayed |= !!(batch->flags & WEIR_BATCH_DELAYED);
	/* The module's rewrites leave parts of appends, which a load must not take for whole ones. */
	if (!segment_has_flag(out->source, WEIR_SEGMENT_REWRITTEN) ||
	    segment_has_flag(out->source, WEIR_SEGMENT_PRODUCERS))
		out->has_producer_ids |= weir_batch_has_producer(batch);
	out->records += reader->aborted ? batch->count : records;
	out->result->records += records;
	out->result->longest_batch = MAX(out->result->longest_batch, batch->length);
}

/* Offsets that rewritten segments leave out at the partition's end must not be given out again. */
static void span_last_gap(struct rewrite *out)
{
	const struct segment *stop = log_first(out->log, out->name.partition + 1);

	for (const struct segment *segment = out->source; segment && segment < stop; segment++)
		if (segment->state == SEGMENT_LIVE &&
		    segment_has_flag(segment, WEIR_SEGMENT_REWRITTEN) &&
		    segment_end(segment) - out->base <= WEIR_REWRITTEN_COUNT_MAX)
			out->due = MAX(out->due, segment_end(segment));
}

int rewrite_partition(const struct log *log, uint32_t partition, int dir, struct rewritten *result)
{
	struct rewrite out = { log, dir, result, .name.partition = partition };
	const struct findings *findings = log->catalog->findings;
	struct reader reader;
	int error = 0;

	*result = (struct rewritten){};
	reader_begin(&reader, log, partition);
	for (uint64_t faults = findings->faults; !error && reader_next(&reader);
	     faults = findings->faults) {
		if (!out.source || reader.segment != out.source) {
			error = finish_segment(&out);
			out.faults_before = faults;
			begin_segment(&out, &reader);
		}
		add_batch(&out, &reader);
	}
	span_last_gap(&out);
	error = error ?: finish_segment(&out);
	if (!result->longest_batch) {
		out.due = MIN(MAX(reader.due, reader.trim_point), WEIR_OFFSET_MAX - 1);
		result->start = out.due;
	}
	result->end_lost = reader.end_unknown || reader.due > out.due;
	result->trimmed_stamp = reader.trimmed_stamp;
	reader_end(&reader);
	blob_free(&out.batches);
	blob_free(&out.entries);
	return error;
}
