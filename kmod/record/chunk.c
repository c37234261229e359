// SPDX-License-Identifier: GPL-2.0
/* Chunks: batches in the kernel's own memory, between a producer and the appender. */

#include <linux/slab.h>

#include "record/chunk.h"

struct weir_chunk *weir_chunk_alloc(struct weir_sender *sender, u32 room)
{
	u32 length = sender ? sender->length : 0, capacity = length + room;
	struct weir_chunk *chunk = kvmalloc(struct_size(chunk, data, capacity), GFP_KERNEL_ACCOUNT);

	if (!chunk)
		return NULL;
	*chunk = (struct weir_chunk){ .capacity = capacity, .length = length };
	if (sender) {
		chunk->sender = weir_sender_get(sender);
		memcpy(chunk->data, &sender->prefix, length);
	}
	return chunk;
}

void weir_chunk_free(struct weir_chunk *chunk)
{
	weir_sender_put(chunk->sender);
	kvfree(chunk);
}

void weir_chunk_finish(struct weir_chunk *chunk, int err)
{
	if (chunk->done)
		chunk->done(chunk, err);
	weir_chunk_free(chunk);
}
