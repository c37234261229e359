/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CHUNK_H
#define WEIR_CHUNK_H

#include <linux/sizes.h>

#include "record/sender.h"

/* Records share a batch up to this length, which also bounds what one bad bit costs. */
#define WEIR_BATCH_LIMIT SZ_32K

/* A batch in the kernel's own memory, validated, and waiting for the appender. */
struct weir_chunk {
	struct list_head link;
	struct weir_sender *sender;
	u64 ticket; /* that of the last write that joined it */
	u64 offset; /* once it is appended */
	u64 stamp; /* if a journal holds it */
	u32 capacity;
	u32 length;
	u32 count;
	bool taken; /* by the appender, so nothing more may join it */
	enum weir_acks acks; /* how far it must get before @done is called */
	bool unconfirmed; /* it was appended, but the followers may have only some of it */
	bool reserved; /* part of a commit, so it fails only with its partition */
	/*
	 * Called with the outcome, from a worker and under no lock. A chunk without this has been
	 * acknowledged already, so it cannot fail, and waits out a full ring or disk.
	 */
	void (*done)(struct weir_chunk *chunk, int err);
	void *owner;
	u32 owner_first;
	u32 owner_last;
	u8 data[] __aligned(8);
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
/* Call the chunk's @done, and free the chunk. */
void weir_chunk_finish(struct weir_chunk *chunk, int err);

#endif /* WEIR_CHUNK_H */
