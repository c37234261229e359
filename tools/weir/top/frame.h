/* SPDX-License-Identifier: GPL-2.0 */
/* What changed between two snapshots, and how weir top shows it. */
#ifndef WEIR_FRAME_H
#define WEIR_FRAME_H

#include "../../common/system.h"
#include "../admin/snapshot.h"
#include "screen.h"

#define HISTORY 60

/* A topic, or one of its groups or senders. Rates are for a second. */
struct row {
	const struct topic_snapshot *topic;
	/* A group's is USER:NAME, and a sender's is its key. Empty for a topic. */
	char *key;
	const struct sender *sender;
	struct group_sum group;
	/* Since the topic was loaded: records appended, or for a group those it has passed. */
	uint64_t records;
	uint64_t bytes;
	uint64_t dropped;
	/* For a topic, that of its slowest group. */
	uint64_t lag;
	double rate;
	double byte_rate;
	double drop_rate;
	/* The rate, or a group's lag, with the latest last. */
	float history[HISTORY];
	unsigned int history_count;
};

enum row_kind {
	ROWS_TOPICS,
	ROWS_GROUPS,
	ROWS_SENDERS,
	ROW_KINDS
};

struct frame {
	struct snapshot snapshot;
	int64_t time;
	int64_t steady_time;
	/* Since the frame before; 0 for the first, which has no rates. */
	double seconds;
	struct rows {
		/* By topic and key; and the same rows with the busiest first. */
		struct row *all;
		struct row **ranked;
		size_t count;
	} rows[ROW_KINDS];
};

/* @before is zeroed for the first. Returns a negative errno; either way, frame_free() follows. */
int frame_take(struct frame *frame, const struct frame *before, struct weir_admin *admin);
void frame_free(struct frame *frame);

/* view.c. With no @size nothing is left out, and nothing is bold. */
void frame_print(const struct frame *frame, FILE *out, const struct screen_size *size);
json_t *frame_json(const struct frame *frame);

#endif /* WEIR_FRAME_H */
