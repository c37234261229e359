/* SPDX-License-Identifier: MIT */
/*
 * Mappings of leased segments. A memory topic reuses its segments' files, so their mappings are
 * kept for the next lease.
 */
#ifndef WEIR_MAPPING_H
#define WEIR_MAPPING_H

#include "handle.h"

#define WEIR_MAPPINGS_KEPT 64

/* A segment's bytes and tail word, which may be touched only while the segment is leased. */
struct weir_mapping {
	uint8_t *bytes; /* NULL if nothing is mapped */
	uint64_t *tail; /* may be NULL for a sealed segment */
	uint64_t file_id;
	uint32_t size;
	uint32_t ready; /* a producer calls weir_mapping_prepare() to write past this */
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
/* Fault in the pages for @length bytes at @position, which must be within the segment. */
void weir_mapping_prepare(struct weir_mapping *mapping, uint32_t position, uint32_t length);
/* In remap.c: map @length @bytes of @mapping at *@again. -EOPNOTSUPP if they lie elsewhere. */
int weir_mapping_repeat(const struct weir_mappings *mappings, const struct weir_mapping *mapping,
			uint32_t cursor, const void *bytes, size_t length, void **again);
void weir_mapping_release(struct weir_mappings *mappings, struct weir_mapping *mapping);
void weir_mappings_clear(struct weir_mappings *mappings);

#endif /* WEIR_MAPPING_H */
