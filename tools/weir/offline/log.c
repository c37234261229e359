// SPDX-License-Identifier: GPL-2.0
/* Choosing a partition's valid segments, with the same decisions as the module's recovery. */
#include <weir/rewrite.h>

#include "../../common/report.h"
#include "log.h"
#include "scan.h"

#define INDEX_FILE_MAX                                                                       \
	(sizeof(struct weir_meta_header) + sizeof(struct weir_disk_segment) +                \
	 sizeof(struct weir_disk_rewrite) + WEIR_ZONES_MAX * sizeof(struct weir_disk_zone) + \
	 WEIR_INDEX_MAX * sizeof(struct weir_index_entry))

void segment_file(char file[WEIR_FILE_NAME_SIZE], const struct weir_segment_name *name,
		  const char *suffix)
{
	snprintf(file, WEIR_FILE_NAME_SIZE, WEIR_SEGMENT_NAME, name->partition, name->sequence,
		 name->id, suffix);
}

bool is_segment_file(const char *file, struct weir_segment_name *name)
{
	return weir_segment_name_parse(file, name) &&
	       (!strcmp(name->suffix, "log") || !strcmp(name->suffix, "pack") ||
		!strcmp(name->suffix, "idx"));
}

static int by_place(const void *left, const void *right)
{
	const struct weir_segment_name *a = left, *b = right;

	if (a->partition != b->partition)
		return COMPARE(a->partition, b->partition);
	return COMPARE(a->sequence, b->sequence) ?: COMPARE(a->id, b->id);
}

static int list_segments(struct log *log)
{
	struct weir_segment_name *names;
	struct listing listing;
	int error = list_directory(log->dir, &listing);
	size_t files = 0;

	names = must(calloc(listing.count + 1, sizeof(*names)));
	for (int i = 0; i < listing.count; i++)
		files += is_segment_file(listing.entries[i]->d_name, &names[files]);
	qsort(names, files, sizeof(*names), by_place);
	log->segments = must(calloc(files + 1, sizeof(*log->segments)));
	for (size_t i = 0; i < files; i++) {
		names[i].suffix = NULL;
		if (!i || by_place(&names[i - 1], &names[i]))
			log->segments[log->count++].name = names[i];
	}
	free(names);
	listing_free(&listing);
	return error;
}

struct segment *log_first(const struct log *log, uint32_t partition)
{
	size_t low = 0, high = log->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (log->segments[middle].name.partition < partition)
			low = middle + 1;
		else
			high = middle;
	}
	return &log->segments[low];
}

uint64_t log_floor(const struct log *log, uint32_t partition)
{
	const struct stored_topic *topic = log->topic;

	if (partition >= topic->config.partitions)
		return 0;
	return weir_le64(topic->partitions[partition].disk->floor);
}

uint64_t log_trim_point(const struct log *log, uint32_t partition)
{
	const struct stored_topic *topic = log->topic;

	if (partition >= topic->config.partitions || !topic->partitions[partition].trim)
		return 0;
	return weir_le64(topic->partitions[partition].trim->end);
}

int log_read_index(const struct log *log, const struct segment *segment, struct blob *file,
		   const struct weir_disk_segment **disk, const struct weir_index_entry **entries)
{
	char name[WEIR_FILE_NAME_SIZE];
	int error;

	segment_file(name, &segment->name, "idx");
	error = read_file(log->dir, name, INDEX_FILE_MAX, file);
	if (!error && all_zeros(file->bytes, file->size))
		return -ENODATA;
	return error ?: weir_index_parse(file->bytes, file->size, segment->name.id, disk, entries);
}

static int begin_whole_file(struct scan *scan, const struct log *log, const struct segment *segment)
{
	int error;

	*scan = (struct scan){ .id = segment->name.id };
	error = window_open(&scan->window, log->dir, segment->file, segment->compressed, scan->id);
	scan->length = scan->window.size & ~7U;
	return error;
}

/* If a segment has both a .log and a .pack, use the .log: the .pack may be unfinished. */
static void choose_file(const struct log *log, struct segment *segment, struct scan *scan)
{
	int log_error;

	segment_file(segment->file, &segment->name, "log");
	log_error = begin_whole_file(scan, log, segment);
	segment->error = log_error;
	if (log_error != -ENOENT && log_error != -EMEDIUMTYPE)
		return;
	segment->compressed = true;
	segment_file(segment->file, &segment->name, "pack");
	segment->error = begin_whole_file(scan, log, segment);
	if (segment->error != -ENOENT)
		return;
	segment->compressed = false;
	segment->error = log_error;
	segment_file(segment->file, &segment->name, "log");
}

static void inspect(const struct log *log, struct segment *segment)
{
	const struct weir_index_entry *entries;
	const struct weir_disk_segment *disk = NULL;
	struct blob file = {};
	struct scan scan;
	bool starts;

	segment->index_error = log_read_index(log, segment, &file, &disk, &entries);
	choose_file(log, segment, &scan);
	segment->file_size = scan.window.file_size;
	starts = !segment->error && (segment->index_error || log->salvaging) && scan_peek(&scan);
	/* If the index and the first batch are both valid but disagree, trust the batch. */
	if (disk && starts && !weir_batch_follows(&scan.batch, weir_le64(disk->base_offset)))
		segment->index_error = -EBADMSG;

	segment->base = starts ? scan.batch.offset : OFFSET_UNKNOWN;
	if (disk && !segment->index_error) {
		segment->index = *disk;
		if (weir_index_rewrite(disk))
			segment->rewrite = *weir_index_rewrite(disk);
		segment->base = weir_le64(disk->base_offset);
		segment->length = weir_le32(disk->length);
		segment->count = weir_le32(disk->count);
	}
	window_close(&scan.window);
	blob_free(&file);
}

/* Take in the batches past what the index covers, unless @cut. Note what is left after them. */
static void scan_tail(const struct log *log, struct segment *segment, bool cut)
{
	struct scan scan;
	int error = begin_whole_file(&scan, log, segment);
	bool rewritten = false;

	scan.position = segment->length;
	scan.due = segment_end(segment);
	/* A fenced producer may have left a whole batch that was never published. */
	scan.end = MIN(MAX(segment->limit, scan.due),
		       segment->base + (segment->index_error ? WEIR_REWRITTEN_COUNT_MAX :
							       WEIR_TAIL_COUNT_MAX));
	while (!cut && scan.due < scan.end) {
		if (!scan_check(&scan) &&
		    !((segment->synced || log->salvaging) && scan_resync(&scan)))
			break;
		scan_advance(&scan);
		/* A rewritten segment shows by its first batch, and may have parts of appends. */
		rewritten |= scan.position == scan.batch.length &&
			     (scan.batch.flags & WEIR_BATCH_AFTER_GAP);
		/* An atomic append counts only once its last batch is there. */
		if ((scan.batch.flags & WEIR_BATCH_CONTINUES) && !rewritten &&
		    !(segment->synced && log->salvaging))
			continue;
		segment->length = scan.position;
		segment->count = scan.due - segment->base;
	}
	if (cut || segment_end(segment) < scan.end)
		segment->has_tail = window_skip_zeros(&scan.window, segment->length, scan.length) <
				    scan.length;
	segment->tail_error = error ?: scan.window.io_error;
	window_close(&scan.window);
}

/* A salvage looks past a damaged first batch even where nothing says what was due there. */
static void find_base(const struct log *log, struct segment *segment, uint64_t due)
{
	struct scan scan;

	segment->base = due;
	if (!log->salvaging)
		return;
	begin_whole_file(&scan, log, segment);
	scan.due = due;
	scan.end = segment->limit;
	if (scan_resync(&scan) && scan.due - due > WEIR_TAIL_COUNT_MAX / 2)
		segment->base = scan.due;
	window_close(&scan.window);
}

/*
 * @due is where the partition ends so far, and @started whether it has a segment yet.
 * @after_torn: an earlier one was torn at its very start.
 */
static enum segment_state classify(const struct log *log, struct segment *segment, uint64_t due,
				   bool started, bool after_torn)
{
	bool vouched = segment->synced || !segment->index_error || log->salvaging;
	bool cut = !vouched && (segment->base == OFFSET_UNKNOWN ||
				((started || after_torn) && segment->base != due));
	uint64_t floor = log_floor(log, segment->name.partition);

	if (segment->error) {
		/* Retirement removes the oldest segment's index last. */
		bool leftover = segment->error == -ENOENT &&
				(!segment->count || (!started && !log->topic->clean));

		if (leftover || (segment->count && segment_end(segment) <= floor))
			return SEGMENT_UNUSED;
		return SEGMENT_UNREADABLE;
	}
	if (segment->base == OFFSET_UNKNOWN)
		find_base(log, segment, due);
	if (!segment_has_flag(segment, WEIR_SEGMENT_SEALED))
		scan_tail(log, segment, cut);
	if (!segment->count)
		return SEGMENT_UNUSED;
	if (segment_end(segment) <= floor) {
		segment->has_tail = false;
		return SEGMENT_UNUSED;
	}
	if (started && segment->base < due) {
		segment->error = -EEXIST;
		return SEGMENT_UNREADABLE;
	}
	return SEGMENT_LIVE;
}

/*
 * An index that cannot be read may have marked all of its segment as synced, so invalid bytes there
 * count as damage, not as a torn write.
 */
static bool index_is_unreadable(const struct segment *segment)
{
	int error = segment->index_error;

	return error && error != -ENODATA && error != -ENOENT && error != -EBADMSG &&
	       error != -EMEDIUMTYPE;
}

static void recover_partition(struct log *log, uint32_t partition)
{
	struct segment *first = log_first(log, partition), *end = log_first(log, partition + 1);
	uint64_t limit = OFFSET_UNKNOWN, due = log_floor(log, partition);
	bool later_synced = log->topic->clean, started = false, torn = false, unread = false;

	for (size_t i = end - first; i--;) {
		later_synced |= index_is_unreadable(&first[i]) && first[i].base != OFFSET_UNKNOWN;
		first[i].limit = limit;
		first[i].synced = later_synced || first[i].compressed;
		later_synced |= !first[i].index_error;
		if (first[i].base != OFFSET_UNKNOWN)
			limit = first[i].base;
	}
	for (struct segment *segment = first; segment < end; segment++) {
		bool after_torn = torn;

		/* A hole that a bad block left is no reason to cut what follows it. */
		segment->synced |= unread && segment->base != OFFSET_UNKNOWN;
		torn |= segment->base == OFFSET_UNKNOWN && !segment->synced && segment->file_size;
		segment->state = classify(log, segment, due, started, after_torn);
		unread |= segment->tail_error == -EIO || segment->error == -EIO;
		if (segment->state != SEGMENT_UNUSED && segment->count &&
		    (!started || segment->base >= due)) {
			due = segment_end(segment);
			started = true;
		}
	}
}

static bool is_supported(const struct log *log, const struct segment *segment)
{
	struct finding what = in_segment(FOUND_UNSUPPORTED, log, segment);
	char index_file[WEIR_FILE_NAME_SIZE];

	if (segment->error != -EPROTONOSUPPORT && segment->index_error != -EPROTONOSUPPORT)
		return true;
	segment_file(index_file, &segment->name, "idx");
	if (segment->error != -EPROTONOSUPPORT)
		what.file = index_file;
	found(log->catalog->findings, what, "%s", file_trouble(-EPROTONOSUPPORT));
	return false;
}

static struct weir_lineage lineage_of(const struct segment *segment)
{
	return (struct weir_lineage){
		.sequence = segment->name.sequence,
		.last_sequence = weir_le64(segment->rewrite.last_sequence),
		.generation = weir_le64(segment->rewrite.generation),
		.indexed = !segment->index_error,
		.has_file = segment->file_size,
	};
}

static void forget_replaced(struct log *log)
{
	struct segment *end = log->segments + log->count, *same_sequence = log->segments;
	size_t kept = 0;

	for (struct segment *segment = log->segments; segment < end; segment++) {
		const struct weir_lineage own = lineage_of(segment);

		/*
		 * Start at the first segment with this sequence number, which may be an earlier
		 * one.
		 */
		if (same_sequence->name.partition != segment->name.partition ||
		    same_sequence->name.sequence != segment->name.sequence)
			same_sequence = segment;
		for (struct segment *other = same_sequence;
		     other < end && other->name.partition == segment->name.partition &&
		     other->name.sequence <= weir_lineage_reach(&own);
		     other++) {
			const struct weir_lineage others = lineage_of(other);

			other->replaced |= weir_lineage_replaces(&own, &others);
		}
	}
	for (size_t i = 0; i < log->count; i++)
		if (!log->segments[i].replaced)
			log->segments[kept++] = log->segments[i];
	log->count = kept;
}

static void count_partitions(struct log *log)
{
	const struct stored_topic *topic = log->topic;

	log->partitions = topic->config.partitions ?: 1;
	for (const struct segment *segment = log->segments; segment < log->segments + log->count;
	     segment++) {
		uint32_t partition = segment->name.partition;
		bool possible = partition < WEIR_PARTITIONS_MAX;

		if (!possible || (topic->disk && partition >= topic->config.partitions))
			found(log->catalog->findings, in_segment(FOUND_DAMAGE, log, segment),
			      "belongs to no partition of the topic");
		if (possible && (log->salvaging || !topic->disk))
			log->partitions = MAX(log->partitions, partition + 1);
	}
}

bool log_open(struct log *log, const struct catalog *catalog, const struct stored_topic *topic,
	      bool salvaging)
{
	int error;

	*log = (struct log){ .catalog = catalog, .topic = topic, .salvaging = salvaging };
	log->dir = open_directory(catalog->dir, topic->directory);
	error = log->dir < 0 ? log->dir : list_segments(log);
	if (error) {
		if (topic->state != TOPIC_LOST)
			found(catalog->findings, in_topic(FOUND_DAMAGE, topic, NULL), "%s",
			      file_trouble(error));
		return false;
	}
	/* The module does not look for a memory topic's segments. */
	if (topic->config.flags & WEIR_TOPIC_MEMORY)
		log->count = 0;
	for (size_t i = 0; i < log->count; i++) {
		inspect(log, &log->segments[i]);
		if (!is_supported(log, &log->segments[i]))
			return false;
	}
	forget_replaced(log);
	count_partitions(log);
	for (uint32_t i = 0; i < log->partitions; i++)
		recover_partition(log, i);
	return true;
}

void log_close(struct log *log)
{
	free(log->segments);
	if (log->dir >= 0)
		close(log->dir);
}
