/* SPDX-License-Identifier: MIT */
/* Mappings of leased segments. Those of memory topics are kept, since their files come round. */
#ifndef WEIR_MAPPING_H
#define WEIR_MAPPING_H

#include "handle.h"

#define WEIR_MAPPINGS_KEPT 64

/* Its bytes and its tail word may be touched only under the segment's lease. */
struct weir_mapping {
	uint8_t *bytes; /* NULL if nothing is mapped */
	uint64_t *tail; /* may be NULL for a sealed segment */
	uint64_t file_id;
	uint32_t size;
	uint32_t ready; /* a producer prepares before it writes past this */
	uint32_t topic;
};

struct weir_mappings {
	struct weir_handle *handle;
	bool writable;
	unsigned int count;
	struct weir_mapping kept[WEIR_MAPPINGS_KEPT]; /* not in use; oldest first */
};

/* Make @mapping, which may be in use, show the segment that @cursor has just leased. */
int weir_mapping_move(struct weir_mappings *mappings, struct weir_mapping *mapping, uint32_t topic,
		      uint32_t cursor, const struct weir_extent *extent);
/* Get ready to write @length bytes at @position, which must fit. */
void weir_mapping_prepare(struct weir_mapping *mapping, uint32_t position, uint32_t length);
void weir_mapping_release(struct weir_mappings *mappings, struct weir_mapping *mapping);
void weir_mappings_clear(struct weir_mappings *mappings);

#endif /* WEIR_MAPPING_H */
