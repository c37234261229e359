/* SPDX-License-Identifier: MIT */
/* Pointers by key. It is a balanced tree, so a client cannot choose keys that make it slow. */
#ifndef WEIR_SERVE_MAP_H
#define WEIR_SERVE_MAP_H

#include "bytes.h"

struct map_entry {
	struct bytes key; /* the map's own copy, with a NUL after it */
	void *value;
	struct map_entry *previous, *next;
};

/* A zeroed one is empty. */
struct map {
	void *tree;
	struct map_entry *first, *last;
	size_t count;
};

/* NULL if it has no such key. */
void *map_get(const struct map *map, struct bytes key);
/* These two return the value that the key had, or NULL. */
void *map_put(struct map *map, struct bytes key, void *value);
void *map_remove(struct map *map, struct bytes key);
/* @release may be NULL. */
void map_clear(struct map *map, void (*release)(void *value));

/* Declares @entry, oldest key first. The body may remove that key, but no other. */
#define map_for_each(entry, map)                                    \
	for (struct map_entry *entry = (map)->first, *entry##_next; \
	     entry && (entry##_next = entry->next, true); entry = entry##_next)

#endif /* WEIR_SERVE_MAP_H */
