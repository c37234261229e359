// SPDX-License-Identifier: MIT
/* Memory that is freed all at once. */
#include <sys/param.h>

#include "arena.h"

#define ALIGNMENT 16
/* Most requests fit one block of this size, which malloc() serves from its per-thread cache. */
#define FIRST_BLOCK 1024
#define LARGEST_BLOCK (64 << 10)

struct arena_block {
	struct arena_block *next;
	void *adopted;
	char data[] __attribute__((aligned(ALIGNMENT)));
};

static struct arena_block *add_block(struct arena *arena, size_t size)
{
	struct arena_block *block = must(malloc(sizeof(*block) + size));

	block->next = arena->blocks;
	block->adopted = NULL;
	arena->blocks = block;
	arena->bytes += sizeof(*block) + size;
	return block;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	size = roundup(size ?: 1, ALIGNMENT);
	if (size > arena->room) {
		size_t block_size = MIN(MAX(arena->bytes, FIRST_BLOCK), LARGEST_BLOCK) -
				    sizeof(struct arena_block);

		if (size > block_size / 2)
			return memset(add_block(arena, size)->data, 0, size);
		arena->next = add_block(arena, block_size)->data;
		arena->room = block_size;
	}
	arena->next += size;
	arena->room -= size;
	return memset(arena->next - size, 0, size);
}

void arena_adopt(struct arena *arena, void *allocated, size_t size)
{
	add_block(arena, 0)->adopted = allocated;
	arena->bytes += size;
}

struct bytes arena_copy(struct arena *arena, struct bytes bytes)
{
	if (bytes.data)
		bytes.data = memcpy(arena_alloc(arena, bytes.length + 1), bytes.data, bytes.length);
	return bytes;
}

struct bytes arena_format(struct arena *arena, const char *format, ...)
{
	va_list arguments;
	struct bytes text;

	va_start(arguments, format);
	text = bytes_of(vformat_text(format, arguments));
	va_end(arguments);
	arena_adopt(arena, (char *)text.data, text.length);
	return text;
}

void arena_free(struct arena *arena)
{
	struct arena_block *block, *next;

	for (block = arena->blocks; block; block = next) {
		next = block->next;
		free(block->adopted);
		free(block);
	}
	*arena = (struct arena){};
}
