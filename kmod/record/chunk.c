// SPDX-License-Identifier: GPL-2.0
/* Chunks: batches in the kernel's own memory, between a producer and the appender. */

#include <linux/slab.h>

#include "base/idioms.h"
#include "record/chunk.h"

#define CACHED_CAPACITY (WEIR_BATCH_LIMIT - sizeof(struct weir_chunk))

static struct weir_chunk *start(struct weir_chunk *chunk, struct weir_sender *sender, u32 capacity)
{
	if (!chunk)
		return NULL;
	*chunk = (struct weir_chunk){ .capacity = capacity };
	if (sender) {
		chunk->sender = weir_sender_get(sender);
		chunk->length = sender->length;
		memcpy(chunk->data, &sender->prefix, sender->length);
	}
	return chunk;
}

struct weir_chunk *weir_chunk_alloc(struct weir_sender *sender, u32 room)
{
	u32 capacity = (sender ? sender->length : 0) + room;
	struct weir_chunk *chunk = kvmalloc(struct_size(chunk, data, capacity), GFP_KERNEL_ACCOUNT);

	return start(chunk, sender, capacity);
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
	else
		weir_chunk_free(chunk);
}

struct weir_span weir_chunk_records(const struct weir_chunk *chunk, u32 at)
{
	const struct weir_batch_header *header = (const void *)(chunk->data + at);
	const struct weir_batch_view batch = {
		.length = chunk->several ? le32_to_cpu(header->length) : chunk->length,
		.flags = le16_to_cpu(header->flags),
	};
	struct weir_batch_parts parts;

	if (WARN_ON_ONCE(!weir_batch_open(header, &batch, &parts)))
		return (struct weir_span){ chunk->data + chunk->length };
	return parts.records;
}

u32 weir_chunk_kinds(const struct weir_chunk *chunk)
{
	struct weir_record_view record;
	u32 kinds = 0;

	for (u32 at = 0; at < chunk->length;) {
		struct weir_span records = weir_chunk_records(chunk, at);

		at = records.at + records.left - chunk->data;
		while (records.left && weir_record_next(&records, &record))
			kinds |= weir_record_kind(&record);
	}
	return kinds;
}

void weir_chunk_cache_init(struct weir_chunk_cache *cache)
{
	spin_lock_init(&cache->lock);
	INIT_LIST_HEAD(&cache->chunks);
}

/* Take out a chunk, unless the cache has no more than @keep bytes. */
static struct weir_chunk *take_cached(struct weir_chunk_cache *cache, size_t keep)
{
	struct weir_chunk *chunk = NULL;

	spin_lock(&cache->lock);
	if (cache->memory > keep) {
		chunk = list_first_entry(&cache->chunks, struct weir_chunk, link);
		list_del(&chunk->link);
		cache->memory -= WEIR_BATCH_LIMIT;
	}
	spin_unlock(&cache->lock);
	return chunk;
}

void weir_chunk_cache_limit(struct weir_chunk_cache *cache, size_t limit)
{
	struct weir_chunk *chunk;

	weir_with_lock(&cache->lock, cache->limit = limit);
	while ((chunk = take_cached(cache, limit)))
		kvfree(chunk);
}

struct weir_chunk *weir_chunk_cache_alloc(struct weir_chunk_cache *cache,
					  struct weir_sender *sender, u32 room)
{
	u32 capacity = sender->length + room;
	struct weir_chunk *chunk;

	/* kmalloc() rounds up to a power of two, so above half, the full size costs no more. */
	if (capacity <= WEIR_BATCH_LIMIT / 2 || capacity > CACHED_CAPACITY)
		return weir_chunk_alloc(sender, room);
	chunk = take_cached(cache, 0) ?: kvmalloc(WEIR_BATCH_LIMIT, GFP_KERNEL_ACCOUNT);
	return start(chunk, sender, CACHED_CAPACITY);
}

void weir_chunk_cache_free(struct weir_chunk_cache *cache, struct weir_chunk *chunk)
{
	bool kept = false;

	weir_sender_put(chunk->sender);
	if (chunk->capacity == CACHED_CAPACITY) {
		spin_lock(&cache->lock);
		kept = cache->memory + WEIR_BATCH_LIMIT <= cache->limit;
		if (kept) {
			list_add(&chunk->link, &cache->chunks);
			cache->memory += WEIR_BATCH_LIMIT;
		}
		spin_unlock(&cache->lock);
	}
	if (!kept)
		kvfree(chunk);
}
