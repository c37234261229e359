/* SPDX-License-Identifier: GPL-2.0 */
/* Reading one partition's lines, forwards or backwards, and keeping those that a search wants. */
#ifndef WEIR_SEARCH_SCAN_H
#define WEIR_SEARCH_SCAN_H

#include "../record/entry.h"
#include "../record/pieces.h"

struct search {
	/* Sees each whole line. @view has a sender only if it is a copy. NULL takes all. */
	bool (*accept)(const struct record_view *view, void *context);
	void *context;
	/* Lines outside these may be left unread. */
	int64_t since;
	int64_t until;
	/* Times are those of the appends, and not log_time(). */
	bool by_append;
	/* Lines that have not ended yet are left for whoever follows. */
	bool will_follow;

	struct weir_consumer *consumer;
	bool counting; /* what is read now will be read again, so losses are not reported */
	int status;
};

struct offset_range {
	uint64_t first;
	uint64_t end;
};

struct scan {
	struct search *search;
	struct weir_cursor *cursor;
	const char *topic;
	bool level_prefix;
	uint64_t end; /* of the partition, when the search began */
	/* What is worth reading, in order. */
	struct offset_range *ranges;
	size_t range_count;

	/* Forwards, the next offset to read. Backwards, all from here on has been read. */
	uint64_t position;
	uint64_t first; /* lines that end before this are passed over */
	bool finished;
	/* Backwards: no line that is still unread was appended later. */
	int64_t horizon;
	uint64_t window; /* how many records the next step backwards reads */
	/* Backwards: pieces before @position, of lines that have been given already. */
	uint64_t *joined;
	size_t joined_count;
	struct pieces pieces;

	/* What the last step found, oldest first. Those from @taken to before @count are left. */
	struct log_entry **entries;
	size_t taken, count, capacity;
};

/* Returns an errno. Close @scan either way. */
int scan_open(struct scan *scan, struct search *search, uint32_t topic, uint32_t partition);
/* Read on from @read_from, and give the lines that end at @first or later. */
void scan_start_forwards(struct scan *scan, uint64_t read_from, uint64_t first);
void scan_start_backwards(struct scan *scan);
/* Each reads a little, once no entry is left. It may find none. */
void scan_step_forwards(struct scan *scan);
void scan_step_backwards(struct scan *scan);
void scan_close(struct scan *scan);

#endif /* WEIR_SEARCH_SCAN_H */
