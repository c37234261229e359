/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CHUNK_H
#define WEIR_CHUNK_H

#include <linux/sizes.h>
#include <linux/spinlock.h>
#include <weir/format.h>

#include "record/sender.h"

/* Records share a batch up to this length, which also bounds what one bad bit costs. */
#define WEIR_BATCH_LIMIT SZ_32K

struct weir_open_append;
struct weir_partition;
struct weir_sequenced;

/* What a record is to a compacted topic. */
enum weir_record_kind {
	WEIR_KEYLESS = 1,
	WEIR_KEYED_VALUE = 2,
	WEIR_TOMBSTONE = 4,
};

static inline enum weir_record_kind weir_record_kind(const struct weir_record_view *record)
{
	if (!record->key)
		return WEIR_KEYLESS;
	return record->value ? WEIR_KEYED_VALUE : WEIR_TOMBSTONE;
}

/* A batch, or an atomic append's batches, validated and waiting for the appender. */
struct weir_chunk {
	struct list_head link;
	struct weir_sender *sender;
	u64 ticket; /* that of the last write that joined it */
	u64 offset; /* once it is appended */
	u64 time; /* likewise; 0 until then */
	struct weir_sequenced *sequenced; /* if it has a producer id */
	struct weir_open_append *open_append; /* if it is an open transaction's; @done frees this */
	u64 stamp; /* if a journal holds it */
	u32 capacity;
	u32 length;
	u32 count;
	bool several; /* it has more than one batch, each with its length and count filled in */
	bool event_times; /* some record may have one; so may any that was relayed */
	bool taken; /* by the appender, so nothing more may join it */
	enum weir_acks acks; /* how far it must get before @done is called */
	bool unconfirmed; /* it was appended, but the followers may have only some of it */
	bool reserved; /* part of a commit, so it fails only with its partition */
	/*
	 * Called with the outcome, under no spinlock, and must free the chunk. A chunk without this
	 * has been acknowledged already, so it cannot fail, and waits out a full ring or disk.
	 */
	void (*done)(struct weir_chunk *chunk, int err);
	/* If its records can fail singly: take out those of one enum weir_record_kind, and fail them with @err. */
	void (*sift)(struct weir_chunk *chunk, u32 kind, int err);
	void *owner; /* these four are for @done and @sift */
	struct weir_partition *owner_part;
	u32 owner_first;
	u32 owner_last;
	u8 data[] __aligned(8);
};

/*
 * Full-size chunks that a busy producer has finished with. Using one again saves allocating and
 * charging its pages, and on many kernels clearing them.
 */
struct weir_chunk_cache {
	spinlock_t lock; /* covers the rest */
	struct list_head chunks;
	size_t memory; /* that they take */
	size_t limit; /* of @memory */
};

/* Where some records of a write() went, for a caller who waits for the followers. */
struct weir_written {
	struct list_head link; /* in &weir_pending.written */
	struct weir_written *next; /* of the same call */
	u64 ticket;
	u64 offset; /* WEIR_NO_OFFSET until they are appended */
	u32 place; /* of the first, in its chunk */
	u32 count;
};

/* Records that a write() has found in its bytes, to be encoded straight into a chunk. */
struct weir_fill {
	u32 length;
	u32 count;
	void (*encode)(const struct weir_fill *fill, void *to);
	struct weir_written *written; /* or NULL */
};

/* Allocate a chunk that starts with @sender's batch header, if any, and has @room for records. */
struct weir_chunk *weir_chunk_alloc(struct weir_sender *sender, u32 room);
void weir_chunk_free(struct weir_chunk *chunk);
/* Hand the chunk to its @done, or else free it. */
void weir_chunk_finish(struct weir_chunk *chunk, int err);

/* The records of the batch that starts @at bytes into @chunk. */
struct weir_span weir_chunk_records(const struct weir_chunk *chunk, u32 at);
/* Each enum weir_record_kind that it has. */
u32 weir_chunk_kinds(const struct weir_chunk *chunk);

static inline size_t weir_chunk_memory(const struct weir_chunk *chunk)
{
	return sizeof(*chunk) + chunk->capacity;
}

/* A cache starts with a limit of 0, and must be given that again before it goes. */
void weir_chunk_cache_init(struct weir_chunk_cache *cache);
void weir_chunk_cache_limit(struct weir_chunk_cache *cache, size_t limit);
/* As weir_chunk_alloc() and weir_chunk_free(), for a chunk that has a sender. */
struct weir_chunk *weir_chunk_cache_alloc(struct weir_chunk_cache *cache,
					  struct weir_sender *sender, u32 room);
void weir_chunk_cache_free(struct weir_chunk_cache *cache, struct weir_chunk *chunk);

/* Add @fill's records to @chunk, which has room for them. */
static inline void weir_chunk_encode(struct weir_chunk *chunk, const struct weir_fill *fill)
{
	fill->encode(fill, chunk->data + chunk->length);
	chunk->length += fill->length;
	chunk->count += fill->count;
}

#endif /* WEIR_CHUNK_H */
