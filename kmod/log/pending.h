/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PENDING_H
#define WEIR_PENDING_H

#include "record/chunk.h"

struct weir_partition;
struct weir_sleeper;

/* The chunks that a partition has accepted and the appender has yet to append. */
struct weir_pending {
	struct list_head chunks;
	struct list_head written; /* each struct weir_written that has no offset yet */
	size_t bytes; /* that they will take in the log */
	size_t memory; /* that the chunks from write() take now */
	size_t reserved; /* bytes that committing transactions will add */
	u32 reserved_chunks; /* their chunks in the list, for which the ring may exceed its budget */
	u64 accepted; /* writes so far; the count after a write is its ticket */
	u64 handled; /* the writes up to this ticket have left the list */
	u32 writes; /* calls of write() since the appender last found any */
	bool streaming; /* writes come so fast that they are batched even while a reader waits */
};

enum weir_admission {
	WEIR_ADMIT_SURE, /* only if its room is already allocated */
	WEIR_ADMIT_LIKELY, /* for one who cannot wait: also if nothing says that there is none */
	WEIR_ADMIT_LAST, /* for one who is closing: unless the queue is far too long */
};

/* The most that records may add up to in one batch of @part. */
u32 weir_pending_batch_limit(const struct weir_partition *part);

/* For a chunk with an owner, who bounds how many there are. It is finished in any case. */
void weir_pending_submit(struct weir_partition *part, struct weir_chunk *chunk);
/*
 * Is there room for a transaction's @length bytes? 1 while that is still to be waited
 * for, with the same @ticket, which starts at 0. With @take, a yes is a promise.
 */
int weir_pending_reserve(struct weir_partition *part, u32 length, u64 *ticket, bool take);
/* Give up @reserved bytes, and queue @chunks in their place, with nothing in between. */
void weir_pending_use_reserved(struct weir_partition *part, u32 reserved, struct list_head *chunks);
/*
 * -EAGAIN if it is not admitted yet, and @sleeper, if any, will then be woken. @end gets
 * an offset that its records will not be below.
 */
int weir_pending_write(struct weir_partition *part, struct weir_sender *sender,
		       const struct weir_fill *fill, enum weir_admission admission,
		       struct weir_sleeper *sleeper, u64 *end);
/*
 * After -EAGAIN: wait until it is worth another try, or give the reason why not. Only the
 * @wait_for_pins wait for a reader who holds the ring; others get -EAGAIN.
 */
int weir_pending_wait_room(struct weir_partition *part, u32 length, bool wait_for_pins);
/* Wait for all that is queued now. Without @surely, not for a full ring or a frozen disk. */
int weir_pending_barrier_within(struct weir_partition *part, bool surely, long timeout);

static inline int weir_pending_barrier(struct weir_partition *part, bool surely)
{
	return weir_pending_barrier_within(part, surely, MAX_SCHEDULE_TIMEOUT);
}
/* Fail the chunks that have an owner, or with @all every one. */
void weir_pending_fail(struct weir_partition *part, int err, bool all);

/* Would a write of @length be answered now, either way? If not, ask for room. */
bool weir_pending_ready(struct weir_partition *part, u32 length);
/* Are there records that a barrier would wait for? */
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
