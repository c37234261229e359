/* SPDX-License-Identifier: MIT */
/*
 * The schedule chooses which cursor lends next. Cursors that have records are in a heap, ranked by
 * append time when merging and in turn otherwise. The others are idle, and a sweep checks each of
 * them for new records. A probe is a sweep that asks the kernel about those with no tail word.
 */
#ifndef WEIR_SCHEDULE_H
#define WEIR_SCHEDULE_H

#include "cursor.h"

struct weir_schedule {
	struct weir_cursors *cursors;
	struct weir_cursor **ready;
	struct weir_cursor **idle;
	uint32_t ready_count;
	uint32_t idle_count;
	uint32_t unwatched; /* idle cursors with no tail word, as of the last sweep */
	uint32_t paused; /* cursors that are paused and not finished */
	bool merge;
	bool stale; /* cursors were added, moved, paused or resumed */
	bool unswept; /* an idle cursor may have old records */
	int64_t turn;
	uint64_t probes; /* how many probes a merge has made */
	int64_t probed_at; /* the wall clock before the last of them */
	struct weir_cursor *failed; /* the cursor that met the last gap or error */
};

/* The poll batch: the records that one poll lends to the caller. */
struct weir_poll_batch {
	struct weir_slot *slots;
	uint32_t count;
	uint32_t capacity;
	bool closed; /* no more can be added until these records are given back */
};

/* Make room for one more cursor. */
int weir_schedule_reserve(struct weir_schedule *schedule);
void weir_schedule_free(struct weir_schedule *schedule);
/* Add the records that are ready to @batch. -EPIPE means that cursor @failed is at a gap. */
int weir_schedule_gather(struct weir_schedule *schedule, struct weir_poll_batch *batch,
			 enum weir_effort effort);
/* Spin for a moment, or until an idle cursor's tail word moves. */
void weir_schedule_watch(const struct weir_schedule *schedule);

/* If no cursor has records ready, the one that lent last, as a rule. May be NULL. */
static inline const struct weir_cursor *weir_schedule_last_read(
	const struct weir_schedule *schedule)
{
	if (schedule->stale || schedule->ready_count || !schedule->idle_count)
		return NULL;
	return schedule->idle[schedule->idle_count - 1];
}

static inline bool weir_schedule_finished(const struct weir_schedule *schedule)
{
	return !schedule->ready_count && !schedule->idle_count && !schedule->paused;
}

#endif /* WEIR_SCHEDULE_H */
