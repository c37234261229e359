/* SPDX-License-Identifier: GPL-2.0 */
/* A log's generations, such as app.log.1 beside app.log: their names, and where to find them. */
#ifndef WEIR_COLLECT_GENERATIONS_H
#define WEIR_COLLECT_GENERATIONS_H

#include "../common/util.h"

struct directory_entry {
	char *path;
	uint64_t inode;
};

/* A part of a directory's entries, which are sorted by path. */
struct entries {
	struct directory_entry *all;
	size_t count;
};

/* Each directory is listed once, since files tend to be rotated together. Start with zeros. */
struct listings {
	void *tree;
};

/* The length of @path without an ending such as ".1" or "-20250301", by which logs are rotated. */
size_t stem_length(const char *path);
bool is_generation_of(const char *path, const char *origin);

/* The entries beside @path that start with @prefix. They last until listings_drop(). */
struct entries listings_find(struct listings *listings, const char *path, const char *prefix);
void listings_drop(struct listings *listings);

#endif /* WEIR_COLLECT_GENERATIONS_H */
