/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_SCRUB_H
#define WEIR_SCRUB_H

#include "log/partition.h"

/* Would mapping @segment show records below @first_visible, which retired before a client came? */
static inline bool weir_scrub_needed(const struct weir_segment *segment, u64 first_visible)
{
	return segment->reused && segment->oldest_leftover < first_visible;
}

/*
 * If so, have the appender clear them, and wait for it. It cannot while a direct producer may be
 * using those bytes, so ask weir_scrub_needed() again, under the lock. Returns 0 or -EINTR.
 */
int weir_scrub_for(struct weir_partition *part, struct weir_segment *segment, u64 first_visible);
/* For the appender: clear the segments that somebody has asked for. */
void weir_scrub_run(struct weir_partition *part);

#endif /* WEIR_SCRUB_H */
