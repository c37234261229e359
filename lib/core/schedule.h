/* SPDX-License-Identifier: MIT */
/*
 * Which cursor goes next. Those with something to give are in a heap, ranked by
 * append time when merging and by turn otherwise. The others are idle.
 */
#ifndef WEIR_SCHEDULE_H
#define WEIR_SCHEDULE_H

#include "cursor.h"

struct weir_schedule {
	struct weir_cursors *cursors;
	struct weir_cursor **ready;
	struct weir_cursor **idle;
	uint32_t capacity;
	uint32_t ready_count;
	uint32_t idle_count;
	uint32_t unwatched; /* idle with no tail word, as of the last sweep */
	uint32_t paused; /* and not finished */
	bool merge;
	bool stale; /* cursors were added, moved, paused or resumed */
	bool unswept; /* an idle cursor may have old records */
	int64_t turn;
	uint64_t probes; /* sweeps that left no idle cursor out */
	int64_t probed_at; /* the wall clock before the last of them */
	struct weir_cursor *culprit; /* of the last gap or error */
};

/* The records of one poll. */
struct weir_loan {
	struct weir_slot *slots;
	uint32_t count;
	uint32_t capacity;
	bool closed; /* nothing more can come until these are back */
};

int weir_schedule_reserve(struct weir_schedule *schedule, uint32_t cursors);
void weir_schedule_free(struct weir_schedule *schedule);
/* Add to @loan what can be had now. Stops at the culprit's gap with -EPIPE. */
int weir_schedule_gather(struct weir_schedule *schedule, struct weir_loan *loan,
			 enum weir_effort effort);
/* Spin for a moment, or until an idle cursor's tail word moves. */
void weir_schedule_watch(const struct weir_schedule *schedule);

static inline bool weir_schedule_finished(const struct weir_schedule *schedule)
{
	return !schedule->ready_count && !schedule->idle_count && !schedule->paused;
}

#endif /* WEIR_SCHEDULE_H */
