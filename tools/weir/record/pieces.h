/* SPDX-License-Identifier: GPL-2.0 */
/* Joining the pieces of lines that were too long for one record. Others may lie between them. */
#ifndef WEIR_RECORD_PIECES_H
#define WEIR_RECORD_PIECES_H

#include "print.h"

/* How long to wait for the next piece of a split line before giving what there is. */
#define PIECE_WAIT_NS (30 * NS_PER_SECOND)

struct piece {
	/* The value is in the line's. The key and the headers' bytes are in @extras. */
	struct weir_record record;
	struct weir_header *headers;
	char *extras;
};

struct split_line {
	/* The line as one record, with the first piece's offset, time and key. */
	struct weir_record whole;
	struct weir_sender sender;
	struct piece *pieces;
	size_t count;
	/* Another record of its partition has come since it began. */
	bool overtaken;
	/* The last offset that has come from its partition, in this line or not. */
	uint64_t reached;

	bool ended;
	char *value;
	size_t capacity;
	size_t memory;
	int64_t grew_at; /* by steady_time() */
	char sender_bytes[]; /* what @sender points to */
};

/* Start with zeros. */
struct pieces {
	/* Oldest first. */
	struct split_line **lines;
	size_t count;
	size_t memory;
	/* A bit for each pid, modulo 64, that may be in the middle of a line. */
	uint64_t pids;
};

/*
 * Whether @record, which a poll is about to give, may be a piece. It then cannot be filtered yet.
 * Call pieces_end_batch() once that poll's records have been added.
 */
bool pieces_may_include(struct pieces *pieces, const struct weir_record *record);
void pieces_end_batch(struct pieces *pieces);

/* Keeps a copy of @view, which needs its sender, if it is a piece. False if it is a whole line. */
bool pieces_add(struct pieces *pieces, const struct record_view *view);
/* Expect no more of the lines in a partition; WEIR_ALL_PARTITIONS stands for every topic's. */
void pieces_give_up(struct pieces *pieces, uint32_t topic, uint32_t partition);
/* Likewise for those that have not grown since @since, by steady_time(). */
void pieces_give_up_stale(struct pieces *pieces, int64_t since);
/* The oldest line that has ended, or NULL. The caller frees it with split_line_free(). */
struct split_line *pieces_take(struct pieces *pieces);
/* The lowest offset that is held of @record's partition, or UINT64_MAX. */
uint64_t pieces_first_held(const struct pieces *pieces, const struct weir_record *record);
void pieces_free(struct pieces *pieces);

/*
 * Prints the line as one record. JSON gets an object for each piece instead, so that 'weir produce
 * --json' can store it in a topic with the same max_record.
 */
void split_line_print(const struct split_line *line, const struct record_style *style,
		      const char *topic);
void split_line_free(struct split_line *line);

static inline struct record_view split_line_view(const struct split_line *line)
{
	return (struct record_view){ .record = &line->whole,
				     .headers = line->pieces->headers,
				     .sender = &line->sender };
}

static inline const struct weir_record *split_line_last(const struct split_line *line)
{
	return &line->pieces[line->count - 1].record;
}

/* An empty, unterminated record stands where the rest of a split line was dropped. */
static inline bool marks_a_hole(const struct weir_record *record)
{
	return !record->value_length && record->flags & WEIR_UNTERMINATED;
}

/* A cheap check before pieces_add(), which would return false wherever this does. */
static inline bool pieces_concern(const struct pieces *pieces, const struct weir_record *record)
{
	return pieces->count || record->flags & WEIR_CONTINUED;
}

#endif /* WEIR_RECORD_PIECES_H */
