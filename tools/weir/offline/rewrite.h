/* SPDX-License-Identifier: GPL-2.0 */
/* A partition's readable records, written to new segments at their old offsets. */
#ifndef WEIR_OFFLINE_REWRITE_H
#define WEIR_OFFLINE_REWRITE_H

#include "log.h"

struct rewritten {
	uint64_t start;
	uint64_t records;
	uint64_t bytes; /* before compression */
	uint64_t trimmed_stamp; /* the highest among the trimmed batches, which are left out */
	uint32_t longest_batch;
	uint32_t epoch; /* the highest that an index names */
	bool end_lost; /* so new records may get offsets that lost ones had */
};

/* Returns the error of a write to @dir. */
int rewrite_partition(const struct log *log, uint32_t partition, int dir, struct rewritten *result);

#endif /* WEIR_OFFLINE_REWRITE_H */
