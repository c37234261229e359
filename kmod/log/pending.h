/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PENDING_H
#define WEIR_PENDING_H

#include "record/chunk.h"

struct weir_partition;
struct weir_sleeper;

/* A topic that drops records when it is behind buffers this much, to ride out a slow disk. */
#define WEIR_PENDING_LIMIT_DROPPING SZ_8M
#define WEIR_PENDING_LIMIT_CLOSING SZ_16M

/* The chunks that a partition has accepted and the appender has yet to append. */
struct weir_pending {
	struct list_head chunks;
	struct list_head written; /* each struct weir_written that has no offset yet */
	size_t bytes; /* that they will take in the log */
	size_t memory; /* that the chunks from write() take now */
	size_t reserved; /* bytes that committing transactions will add */
	/* Their chunks in the list, for which the ring may exceed its budget. */
	u32 reserved_chunks;
	u64 accepted; /* writes so far; the count after a write is its ticket */
	u64 handled; /* the writes up to this ticket have left the list */
	u32 writes; /* calls of write() since the appender last found any */
	bool batching; /* writes come so fast that they are batched even while a reader waits */
};

enum weir_admission {
	WEIR_ADMIT_SURE, /* only if room for it is already allocated */
	WEIR_ADMIT_LIKELY, /* for a caller that cannot wait: also if no shortage is known */
	WEIR_ADMIT_LAST, /* for a caller that is closing: unless far too much is pending */
};

/* The most that records may add up to in one batch of @part. */
u32 weir_pending_batch_limit(const struct weir_partition *part);

/* Add a chunk, whose owner limits how many there are. It is always finished. */
void weir_pending_submit(struct weir_partition *part, struct weir_chunk *chunk);
/*
 * Is there room for a transaction's @length bytes? 1 means ask again, with the same @ticket, which
 * starts at 0. With @take, a result of 0 reserves the room.
 */
int weir_pending_reserve(struct weir_partition *part, u32 length, bool all_tombstones, u64 *ticket,
			 bool take);
/* Release @reserved bytes, and in the same step add @chunks, which may be empty, in their place. */
void weir_pending_use_reserved(struct weir_partition *part, u32 reserved, struct list_head *chunks);
/*
 * Add a write()'s records. -EAGAIN if there is no room yet, and @sleeper, if any, will then be
 * woken. @end gets an offset that the records will not be below.
 */
int weir_pending_write(struct weir_partition *part, struct weir_sender *sender,
		       const struct weir_fill *fill, enum weir_admission admission,
		       struct weir_sleeper *sleeper, u64 *end);
/*
 * After -EAGAIN: wait until another try is worthwhile, or return why there will be no room. Without
 * @wait_for_pins, a ring that is full until a reader advances gives -EAGAIN.
 */
int weir_pending_wait_room(struct weir_partition *part, u32 length, bool wait_for_pins);
/*
 * Wait until all that is pending now is appended. Without @surely, give up on a full ring or a
 * frozen disk.
 */
int weir_pending_barrier_within(struct weir_partition *part, bool surely, long timeout);

static inline int weir_pending_barrier(struct weir_partition *part, bool surely)
{
	return weir_pending_barrier_within(part, surely, MAX_SCHEDULE_TIMEOUT);
}
/* Fail the chunks that have an owner, or with @all every one. */
void weir_pending_fail(struct weir_partition *part, int err, bool all);

/* Would a write of @length succeed or fail now, rather than wait? If not, ask for room. */
bool weir_pending_ready(struct weir_partition *part, u32 length);
/* Are there pending records that nothing keeps the appender from appending? */
bool weir_pending_moving(struct weir_partition *part);
bool weir_pending_has_room(struct weir_partition *part, u32 length);
/* For the appender. */

/* Returns the ticket of the last write that this pass should append. */
u64 weir_pending_begin_pass(struct weir_partition *part);
/* The oldest chunk, which stays in the list but takes no more records; NULL past @ticket. */
struct weir_chunk *weir_pending_take(struct weir_partition *part, u64 ticket);
/* Remove @chunk, and give their offsets to the write()s that wait for records in it. */
void weir_pending_appended(struct weir_partition *part, struct weir_chunk *chunk);

#endif /* WEIR_PENDING_H */
