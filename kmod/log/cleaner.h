/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CLEANER_H
#define WEIR_CLEANER_H

#include "base/work.h"

struct weir_partition;

/* When the cleaner next looks for finished jobs to free: see clean/reclaim.c. */
struct weir_reclaim {
	bool due; /* a group has moved on since the last look */
	bool urgent; /* the ring is full */
	bool exhausted; /* the last look was an urgent one, which tries harder */
	unsigned long paused_at;
	unsigned long pause;
};

/*
 * The work that compresses and rewrites segments. cleaner.c schedules it, and clean/ is its pass.
 */
struct weir_cleaner {
	struct weir_work work;
	void (*run)(struct weir_partition *part);
	struct weir_segment *busy; /* may not retire until the pass ends */
	struct weir_reclaim reclaim;
	u64 rewrites; /* rises with each; those of earlier loads count as the first */
	bool cannot_rewrite; /* a failed rewrite may have left a whole segment in the store */
};

/* The oldest segment that should be compressed, or NULL. */
struct weir_segment *weir_compress_next(struct weir_partition *part);
/* Schedule compression, if any is due. True if a segment will shrink, and the appender then run. */
bool weir_compress_soon(struct weir_partition *part);

/* Should a pass that begins now look for finished jobs? */
bool weir_reclaim_is_due(struct weir_partition *part);
/* A group has moved on, so there may be more to free. */
void weir_reclaim_progress(struct weir_partition *part);
/* Schedule a look, if anything has changed since the last. True if it will come at once. */
bool weir_reclaim_soon(struct weir_partition *part);
/* The same for a full ring, where any gain is worth a rewrite, until weir_reclaim_relax(). */
bool weir_reclaim_urge(struct weir_partition *part);
void weir_reclaim_relax(struct weir_partition *part);

#endif /* WEIR_CLEANER_H */
