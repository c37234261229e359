/* SPDX-License-Identifier: MIT */
/* Noticing that a topic has already overwritten some of what one producer has just sent. */
#ifndef WEIR_COMMON_OVERWRITTEN_H
#define WEIR_COMMON_OVERWRITTEN_H

#include "util.h"

/* A producer's records in one partition. Those of others may lie in between. */
struct sent_range {
	uint64_t first;
	uint64_t last;
	uint64_t count;
};

/* Start with zeros, and free @ranges when done. */
struct sent_offsets {
	struct sent_range *ranges;
	size_t partitions;
	uint64_t count;
};

/* For each record that was stored. */
void sent_offsets_add(struct sent_offsets *sent, const struct weir_receipt *receipt);
void warn_of_overwritten(const struct sent_offsets *sent, const char *topic);

#endif /* WEIR_COMMON_OVERWRITTEN_H */
