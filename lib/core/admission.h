/* SPDX-License-Identifier: MIT */
/*
 * The hooks by which a higher layer decides which records a poll lends, and when.
 *
 * A poll makes one or more looks, each of which is a pass over the consumer's cursors. During a
 * look, admit() is asked about each record until the higher layer sets @stopped.
 */
#ifndef WEIR_ADMISSION_H
#define WEIR_ADMISSION_H

#include "base.h"

struct weir_admission {
	void (*begin_poll)(struct weir_admission *admission, int timeout_ms);
	void (*begin_look)(struct weir_admission *admission);
	/* Returns whether to lend @record. One that is not lent counts as read. */
	bool (*admit)(struct weir_admission *admission, const struct weir_record *record);
	/* Called after a look that was cut short. Returns 0 when it is time to look again. */
	int (*wait)(struct weir_admission *admission);
	/* @handle is the handle's descriptor, and @result is what the poll returns. */
	void (*end_poll)(struct weir_admission *admission, int handle, int result);
	/* Returns the descriptor that the program should poll in place of @handle. */
	int (*fd)(struct weir_admission *admission, int handle);

	/* The higher layer writes these. Times are on CLOCK_MONOTONIC. */
	const char *name; /* what a group's members must agree on, or NULL */
	uint64_t deadline; /* of this poll */
	uint64_t look_began; /* when this look began */
	uint64_t stopped_until; /* nothing is admitted before this time; 0 if it has passed */
	uint32_t skipped; /* how many records this look did not admit */
	bool stopped; /* this look must lend no more */

	uint32_t deliveries; /* a worker sets this, so that admit() sees it in each record */
};

/* Was the look cut short? If so, few records do not mean that the partitions have no more. */
static inline bool weir_admission_cut_short(const struct weir_admission *admission)
{
	return admission->stopped || admission->skipped;
}

/* @admission may be NULL. */
static inline bool weir_admission_stopped(const struct weir_admission *admission)
{
	return unlikely(admission) && admission->stopped;
}

#endif /* WEIR_ADMISSION_H */
