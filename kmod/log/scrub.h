/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_SCRUB_H
#define WEIR_SCRUB_H

#include "cursor.h"

/*
 * Would mapping @segment show @cursor records that had retired before it was opened? Needs the
 * partition's lock.
 */
static inline bool weir_scrub_needed(const struct weir_cursor *cursor,
				     const struct weir_segment *segment)
{
	return segment->reused && segment->oldest_leftover < cursor->first_visible;
}

/*
 * If so, have the keeper clear them, and wait for it. It cannot while a direct producer may be
 * using those bytes, so ask weir_scrub_needed() again. Returns 0 or -EINTR.
 */
int weir_scrub_for(struct weir_cursor *cursor, struct weir_segment *segment);
/* The keeper's part: clear the segments that somebody has asked for. */
void weir_scrub_run(struct weir_partition *part);

#endif /* WEIR_SCRUB_H */
