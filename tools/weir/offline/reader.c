// SPDX-License-Identifier: GPL-2.0
/* Reading a partition in order. Every offset is trimmed, delivered or named in one finding. */
#include "reader.h"

#define report(reader, what, ...) \
	found((reader)->log->catalog->findings, less_trimmed(reader, what), __VA_ARGS__)

/* Damage to trimmed records costs nothing, but the disk may be failing, so it is still noted. */
static struct finding less_trimmed(const struct reader *reader, struct finding what)
{
	uint64_t trimmed = reader->trim_point - what.first;

	if (!what.in_records || what.first >= reader->trim_point)
		return what;
	if (what.count && what.count <= trimmed) {
		what.kind = FOUND_NOTE;
		return what;
	}
	what.first += trimmed;
	what.count -= what.count ? trimmed : 0;
	return what;
}

static struct finding in_range(enum finding_kind kind, const struct reader *reader,
			       const struct segment *segment, uint64_t first, uint64_t end)
{
	struct finding what = in_segment(kind, reader->log, segment);

	what.in_records = true;
	what.first = first;
	what.count = end == OFFSET_UNKNOWN ? 0 : end - first;
	return what;
}

/* Only a salvage reads past a hole in what was never synced. */
static enum finding_kind kind_at(const struct segment *segment, uint32_t position)
{
	bool noted = !segment->index_error && position < weir_le32(segment->index.length);

	return segment->synced || noted || segment_has_flag(segment, WEIR_SEGMENT_SEALED) ?
		       FOUND_DAMAGE :
		       FOUND_TORN;
}

static void report_index(struct reader *reader, enum finding_kind kind,
			 const struct segment *segment, const char *problem)
{
	struct finding what = in_segment(kind, reader->log, segment);
	char file[WEIR_FILE_NAME_SIZE];

	segment_file(file, &segment->name, "idx");
	what.file = file;
	report(reader, what, "%s", problem);
}

static void open_index(struct reader *reader, const struct segment *segment)
{
	const struct weir_disk_segment *disk = NULL;
	int error = segment->index_error;

	reader->entries_left = 0;
	reader->max_time = 0;
	reader->index_wrong = false;
	if ((error == -ENODATA || error == -ENOENT) && !segment->synced)
		return;
	if (!error)
		error = log_read_index(reader->log, segment, &reader->index_file, &disk,
				       &reader->entry);
	if (error)
		report_index(reader, FOUND_DAMAGE, segment,
			     error == -ENODATA ? "is empty" : file_trouble(error));
	else if (!reader->entry)
		report_index(reader, segment->synced ? FOUND_DAMAGE : FOUND_TORN, segment,
			     "has bad entries, which the module rebuilds");
	else
		reader->entries_left = weir_le32(disk->entries);
}

/*
 * Check the index entries that point at this batch. A wrong one would misdirect a seek, and a right
 * one confirms a batch that a search had only guessed.
 */
static void check_entries(struct reader *reader)
{
	struct scan *scan = &reader->scan;
	uint64_t before = scan->batch.offset - reader->segment->base;

	for (; reader->entries_left; reader->entries_left--, reader->entry++) {
		uint32_t position = weir_le32(reader->entry->position);
		uint32_t count = weir_le32(reader->entry->count);

		if (position >= scan->position + scan->batch.length)
			break;
		/* It points into damage, which has its own finding. */
		if (position < scan->position)
			continue;
		scan->guessed &= position != scan->position;
		reader->index_wrong |= position != scan->position || count > before ||
				       (count < before &&
					!(scan->batch.flags & WEIR_BATCH_AFTER_GAP)) ||
				       weir_le64(reader->entry->max_time) < reader->max_time;
	}
	reader->max_time = MAX(reader->max_time, scan->batch.time);
}

static void check_flush(struct reader *reader, const struct segment *segment)
{
	uint64_t first = MAX(weir_le64(segment->index.bad_offset), segment->base);

	if (segment_has_flag(segment, WEIR_SEGMENT_BAD) && first < segment_end(segment))
		report(reader,
		       in_range(FOUND_FAILED_FLUSH, reader, segment, first, segment_end(segment)),
		       "could not be flushed, so these records were never vouched for");
}

static void report_suspect(struct reader *reader, uint64_t end)
{
	const struct segment *segment = reader->suspect;
	int error = segment->error ?: segment->tail_error;
	struct finding what = in_range(FOUND_DAMAGE, reader, segment, reader->due, end);

	what.in_records = end > reader->due;
	what.count = what.in_records ? what.count : 0;
	if (error)
		report(reader, what, "%s", file_trouble(error));
	else
		report(reader, what, "is damaged from byte %u on", segment->length);
	reader->suspect = NULL;
}

/* Account for the offsets before @segment. */
static void reach(struct reader *reader, const struct segment *segment)
{
	bool vouched = segment->synced || !segment->index_error;

	if (reader->suspect)
		report_suspect(reader, segment->base);
	else if (reader->started && segment->base > reader->due)
		report(reader,
		       in_range(vouched ? FOUND_DAMAGE : FOUND_TORN, reader, segment, reader->due,
				segment->base),
		       "follows a hole: no segment has these records");
	reader->due = segment->base;
	reader->started = true;
}

static void suspect(struct reader *reader, const struct segment *segment)
{
	if (reader->suspect)
		report_suspect(reader, reader->due);
	reader->suspect = segment;
}

static void pass_tail(struct reader *reader, const struct segment *segment)
{
	if (segment->tail_error || (segment->has_tail && segment->synced))
		suspect(reader, segment);
	else if (segment->has_tail)
		report(reader, in_range(FOUND_TORN, reader, segment, reader->due, OFFSET_UNKNOWN),
		       "is cut at byte %u: what follows was not known to be synced",
		       segment->length);
}

static void pass_unreadable(struct reader *reader, const struct segment *segment)
{
	if (segment->error == -EEXIST) {
		report(reader,
		       in_range(FOUND_DAMAGE, reader, segment, segment->base, segment_end(segment)),
		       "overlaps an earlier segment, and is left out");
	} else if (segment->count && segment->base >= reader->due &&
		   segment_end(segment) <= segment->limit) {
		reach(reader, segment);
		reader->suspect = segment;
		report_suspect(reader, segment_end(segment));
		reader->due = segment_end(segment);
	} else {
		suspect(reader, segment);
	}
}

static void enter(struct reader *reader, const struct segment *segment)
{
	struct scan *scan = &reader->scan;
	int error;

	reach(reader, segment);
	open_index(reader, segment);
	check_flush(reader, segment);
	*scan = (struct scan){
		.id = segment->name.id,
		.length = segment->length,
		.end = segment_end(segment),
		.due = segment->base,
	};
	error = window_open(&scan->window, reader->log->dir, segment->file, segment->compressed,
			    scan->id);
	scan->window.io_error = error;
	reader->segment = segment;
}

static void leave(struct reader *reader)
{
	const struct segment *segment = reader->segment;

	if (reader->index_wrong)
		report_index(reader, FOUND_DAMAGE, segment, "does not match its segment");
	reader->due = segment_end(segment);
	pass_tail(reader, segment);
	window_close(&reader->scan.window);
	reader->segment = NULL;
}

static void report_damage(struct reader *reader, uint32_t position, uint64_t first)
{
	const struct segment *segment = reader->segment;
	struct scan *scan = &reader->scan;
	struct finding what = in_range(kind_at(segment, position), reader, segment, first,
				       scan->due);

	if (scan->window.io_error)
		report(reader, what, "%s", file_trouble(scan->window.io_error));
	else if (scan->position > scan->window.size)
		report(reader, what, "is cut short, at %u bytes of %u", scan->window.size,
		       scan->length);
	else
		report(reader, what, "is damaged in the %u bytes from %u on",
		       scan->position - position, position);
	scan->window.io_error = 0;
}

static bool next_in_segment(struct reader *reader)
{
	struct scan *scan = &reader->scan;

	while (scan->due < scan->end) {
		uint32_t position = scan->position;
		uint64_t first = scan->due;

		/* A rewrite removed the remaining offsets on purpose, so they are no damage. */
		if (position == scan->length &&
		    segment_has_flag(reader->segment, WEIR_SEGMENT_REWRITTEN))
			break;
		if (scan_check(scan)) {
			check_entries(reader);
			scan_unattest(scan);
			reader->aborted = scan->uncommitted &&
					  !commits_have(&reader->log->catalog->commits, scan->id,
							position);
			if (weir_batch_open(scan->bytes, &scan->batch, &reader->parts) &&
			    weir_records_valid(reader->parts.records, scan->batch.count))
				return true;
			first = scan->batch.offset;
			scan_advance(scan);
		} else if (!scan_resync(scan)) {
			scan->due = scan->end;
		}
		report_damage(reader, position, first);
	}
	reader->index_wrong |= scan->position != scan->length;
	return false;
}

/* Take the trimmed records out of the batch that was found, in the window's private copy. */
static void cut_batch(struct reader *reader)
{
	struct scan *scan = &reader->scan;
	struct weir_span records = reader->parts.records;
	size_t prefix_length = records.at - scan->bytes, cut;
	struct weir_batch_header *header;
	struct weir_record_view record;

	for (; scan->batch.offset < reader->trim_point; scan->batch.offset++, scan->batch.count--)
		weir_record_next(&records, &record);
	cut = records.at - reader->parts.records.at;
	header = memmove((uint8_t *)scan->bytes + cut, scan->bytes, prefix_length);
	scan->bytes += cut;
	scan->position += cut;
	scan->batch.length -= cut;
	header->length = weir_to_le32(scan->batch.length);
	header->offset = weir_to_le64(scan->batch.offset);
	header->count = weir_to_le16(scan->batch.count);
	weir_batch_open(scan->bytes, &scan->batch, &reader->parts);
}

static bool next_untrimmed(struct reader *reader)
{
	struct scan *scan = &reader->scan;

	for (; next_in_segment(reader); scan_advance(scan)) {
		const struct weir_batch_transaction *transaction = reader->parts.transaction;

		if (scan->batch.offset + scan->batch.count > reader->trim_point) {
			if (scan->batch.offset < reader->trim_point)
				cut_batch(reader);
			return true;
		}
		if (transaction && !scan->guessed)
			reader->trimmed_stamp = MAX(reader->trimmed_stamp,
						    weir_le64(transaction->stamp));
	}
	return false;
}

void reader_begin(struct reader *reader, const struct log *log, uint32_t partition)
{
	*reader = (struct reader){
		.log = log,
		.partition = partition,
		.next = log_first(log, partition),
		.stop = log_first(log, partition + 1),
		.trim_point = log_trim_point(log, partition),
		.due = log_floor(log, partition),
		/* A clean stop records the oldest offset. */
		.started = log->topic->clean,
	};
}

bool reader_next(struct reader *reader)
{
	if (reader->delivered)
		scan_advance(&reader->scan);
	for (;;) {
		const struct segment *segment;

		reader->delivered = reader->segment && next_untrimmed(reader);
		if (reader->delivered)
			return true;
		if (reader->segment)
			leave(reader);
		if (reader->next == reader->stop)
			break;
		segment = reader->next++;
		if (segment->state == SEGMENT_LIVE)
			enter(reader, segment);
		else if (segment->state == SEGMENT_UNREADABLE)
			pass_unreadable(reader, segment);
		else
			pass_tail(reader, segment);
	}
	if (reader->suspect) {
		reader->end_unknown = true;
		report_suspect(reader, OFFSET_UNKNOWN);
	}
	return false;
}

uint32_t reader_records(const struct reader *reader)
{
	struct weir_span records = reader->parts.records;
	uint32_t count = reader->scan.batch.count;
	struct weir_record_view record;

	while (weir_record_next(&records, &record))
		count -= weir_record_removed(&record);
	return reader->aborted ? 0 : count;
}

void reader_end(struct reader *reader)
{
	if (reader->segment)
		window_close(&reader->scan.window);
	blob_free(&reader->index_file);
}
