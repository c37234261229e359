/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PLAN_H
#define WEIR_PLAN_H

#include "clean/clean.h"

/* A run of segments, and what rewriting it would probably give. */
struct weir_plan {
	struct weir_rewrite rewrite;
	u64 charge; /* of the sources */
	u64 estimate; /* of the target's length, */
	u64 bound; /* and the most that it could be */
	u32 epoch; /* of the sources that have something to keep */
	s64 age_class; /* likewise */
	bool thins; /* a source has something to free */
};

/* Finds the run that is most worth rewriting. It is shown a ring's segments from the oldest on. */
struct weir_planner {
	struct weir_partition *part;
	bool urgent; /* any gain is worth a rewrite */
	bool unfinalized; /* it stopped at a segment that the flusher has yet to finalize */
	bool awaits_replay; /* it stopped at one whose transactions a failed flush may have lost */
	struct weir_plan run;
	struct weir_plan best; /* has no source if nothing is worth it */
};

/* What a rewrite of one segment would keep. */
struct weir_prospect {
	struct weir_segment *segment;
	u32 charge;
	u32 needed; /* about how many records; 0 is exact */
	u32 estimate; /* of their bytes */
	bool thins; /* some record, or unused space, would go */
};

/* Segment @index, if it ends by @limit and could be rewritten. Stop at the first that could not. */
struct weir_segment *weir_planner_candidate(struct weir_planner *planner, u32 index, u64 limit);
void weir_planner_add(struct weir_planner *planner, const struct weir_prospect *prospect);
/* No run may go past here. Call this at the end too. */
void weir_planner_break(struct weir_planner *planner);

#endif /* WEIR_PLAN_H */
