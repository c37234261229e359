/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Which segments count after a rewrite was interrupted. See struct weir_disk_rewrite. */
#ifndef WEIR_REWRITE_FORMAT_H
#define WEIR_REWRITE_FORMAT_H

#include <weir/meta.h>

/* What a segment's name and index say of it. */
struct weir_lineage {
	__u64 sequence;
	__u64 last_sequence;
	__u64 generation;
	bool indexed;
	bool has_file; /* a .log or a .pack that is not empty */
};

/* The highest sequence of any segment that @segment could replace. */
static inline __u64 weir_lineage_reach(const struct weir_lineage *segment)
{
	return segment->last_sequence > segment->sequence ? segment->last_sequence :
							    segment->sequence;
}

/*
 * Is @other a source of the rewritten @segment, or a rewrite of it that was never finished?
 * A segment with no file was being removed, and replaces nothing.
 */
static inline bool weir_lineage_replaces(const struct weir_lineage *segment,
					 const struct weir_lineage *other)
{
	if (!segment->indexed || !segment->has_file || other->sequence < segment->sequence ||
	    other->sequence > weir_lineage_reach(segment))
		return false;
	return !other->indexed || !other->has_file || other->generation < segment->generation;
}

#endif /* WEIR_REWRITE_FORMAT_H */
