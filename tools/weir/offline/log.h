/* SPDX-License-Identifier: GPL-2.0 */
/* A topic's segments: which of them make up its partitions, and how much of each. */
#ifndef WEIR_OFFLINE_LOG_H
#define WEIR_OFFLINE_LOG_H

#include "catalog.h"
#include "window.h"

#define OFFSET_UNKNOWN UINT64_MAX

enum segment_state {
	SEGMENT_LIVE,
	SEGMENT_UNREADABLE, /* its records are lost; it has a range if it has an index */
	SEGMENT_UNUSED, /* a spare, retired, or cut off */
};

struct segment {
	struct weir_segment_name name;
	char file[WEIR_FILE_NAME_SIZE];
	bool compressed;
	enum segment_state state;
	int error; /* of opening @file */
	uint64_t file_size;

	int index_error; /* -ENODATA if the index was never written */
	struct weir_disk_segment index;
	struct weir_disk_rewrite rewrite; /* zeros unless the index has one */
	bool replaced; /* a rewrite was interrupted, and this is the side that does not count */
	bool synced; /* all of it was synced, so any invalid bytes are damage */

	uint64_t base;
	uint64_t limit; /* where a later segment starts */
	uint32_t length;
	uint32_t count;

	/* Bytes after @length that are neither zeros nor served. */
	bool has_tail;
	int tail_error;
};

struct log {
	const struct catalog *catalog;
	const struct stored_topic *topic;
	int dir;
	bool salvaging;
	struct segment *segments; /* by partition, then oldest first */
	size_t count;
	uint32_t partitions; /* as many as are loaded, or with @salvaging as many as are found */
};

/*
 * Decide as the module's recovery would, or with @salvaging keep also what that
 * would cut. If that fails, the reason is in the findings; close @log either way.
 */
bool log_open(struct log *log, const struct catalog *catalog, const struct stored_topic *topic,
	      bool salvaging);
void log_close(struct log *log);
/* A partition's segments are those from log_first(@partition) to before the next one's. */
struct segment *log_first(const struct log *log, uint32_t partition);
uint64_t log_floor(const struct log *log, uint32_t partition);
/* The offset before which @partition was trimmed, or 0. */
uint64_t log_trim_point(const struct log *log, uint32_t partition);
void segment_file(char file[WEIR_FILE_NAME_SIZE], const struct weir_segment_name *name,
		  const char *suffix);
/* A .log, .pack or .idx file's name. */
bool is_segment_file(const char *file, struct weir_segment_name *name);
/* As weir_index_parse(). The results lie in @file. */
int log_read_index(const struct log *log, const struct segment *segment, struct blob *file,
		   const struct weir_disk_segment **disk, const struct weir_index_entry **entries);

static inline uint64_t segment_end(const struct segment *segment)
{
	return segment->base + segment->count;
}

static inline bool segment_has_flag(const struct segment *segment, uint32_t flag)
{
	return !segment->index_error && (weir_le32(segment->index.flags) & flag);
}

static inline struct finding in_segment(enum finding_kind kind, const struct log *log,
					const struct segment *segment)
{
	struct finding what = in_topic(kind, log->topic, segment->file);

	what.in_partition = true;
	what.partition = segment->name.partition;
	return what;
}

#endif /* WEIR_OFFLINE_LOG_H */
