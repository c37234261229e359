/* SPDX-License-Identifier: MIT */
/* Memory that is freed all at once, such as everything that belongs to one request. */
#ifndef WEIR_SERVE_ARENA_H
#define WEIR_SERVE_ARENA_H

#include "bytes.h"

/* A zeroed one is empty. No call fails: the process ends if memory runs out. */
struct arena {
	struct arena_block *blocks;
	char *next;
	size_t room;
	size_t bytes; /* taken from the heap */
};

/* Zeroed, and never NULL, even for a @size of 0. */
void *arena_alloc(struct arena *arena, size_t size);
/* Take over the @size bytes at @allocated, which came from malloc(). */
void arena_adopt(struct arena *arena, void *allocated, size_t size);
/* These two put a NUL after the bytes. Null stays null. */
struct bytes arena_copy(struct arena *arena, struct bytes bytes);
PRINTF_LIKE(2) struct bytes arena_format(struct arena *arena, const char *format, ...);
void arena_free(struct arena *arena);

/* Give a message's @array that many zeroed items. Evaluates to the first. */
#define ALLOC_ITEMS(arena, array, n) \
	((array).count = (n),        \
	 (array).items = arena_alloc(arena, (array).count * sizeof(*(array).items)))
/* Give a message's @array room for @n items, to be added one by one. */
#define RESERVE_ITEMS(arena, array, n) (ALLOC_ITEMS(arena, array, n), (array).count = 0)

#endif /* WEIR_SERVE_ARENA_H */
