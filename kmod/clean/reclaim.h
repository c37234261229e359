/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RECLAIM_H
#define WEIR_RECLAIM_H

#include "partition.h"

/* For the packer: rewrite one run of segments, if any is worth it. False if it did not look. */
bool weir_reclaim_run(struct weir_partition *part);

/* These need the partition's lock. */

/* A group has moved on, so there may be more to free. */
void weir_reclaim_progress(struct weir_partition *part);
/* Have the packer look, if anything has changed since it last did. True if it is on its way. */
bool weir_reclaim_soon(struct weir_partition *part);
/* The same for a ring that is full, where any gain is worth a rewrite. */
bool weir_reclaim_urge(struct weir_partition *part);

#endif /* WEIR_RECLAIM_H */
