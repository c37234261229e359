/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_QUEUE_H
#define WEIR_QUEUE_H

#include <linux/sizes.h>

#include "partition.h"
#include "sender.h"

/* Records share a batch up to this length, which also bounds what one bad bit costs. */
#define WEIR_BATCH_LIMIT SZ_32K

/* A batch in the kernel's own memory, validated, and waiting for the keeper. */
struct weir_chunk {
	struct list_head link;
	struct weir_sender *sender;
	u64 ticket; /* @accepted, as of its last write */
	u64 offset; /* once it is appended */
	u64 stamp; /* if a journal holds it */
	u32 capacity;
	u32 length;
	u32 count;
	bool taken; /* by the keeper, so nothing more may join it */
	enum weir_acks acks; /* when it is done */
	bool unconfirmed; /* it was appended, but the followers may have only some of it */
	bool promised; /* part of a commit, so it fails only with its partition */
	/*
	 * Given the outcome, in a job and under no lock. A chunk without one has
	 * been acknowledged already, so it waits out a full ring or disk.
	 */
	void (*done)(struct weir_chunk *chunk, int err);
	void *owner;
	u32 owner_first;
	u32 owner_last;
	u8 data[] __aligned(8);
};

/* Where some records of a write() went, for a caller who waits for the followers. */
struct weir_written {
	struct list_head link; /* in the partition's @queued_writes */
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

enum weir_admission {
	WEIR_ADMIT_SURE, /* only if its room is already allocated */
	WEIR_ADMIT_LIKELY, /* for one who cannot wait: also if nothing says that there is none */
	WEIR_ADMIT_LAST, /* for one who is closing: unless the queue is far too long */
};

/* The most that records may add up to in one batch of @part. */
u32 weir_queue_batch_limit(const struct weir_partition *part);

/* With the sender, if there is one, filled in, and @room for records after it. */
struct weir_chunk *weir_chunk_alloc(struct weir_sender *sender, u32 room);
void weir_chunk_free(struct weir_chunk *chunk);
/* Tell its owner, and free it. */
void weir_chunk_finish(struct weir_chunk *chunk, int err);

/* For a chunk with an owner, who bounds how many there are. It is finished in any case. */
void weir_queue_submit(struct weir_partition *part, struct weir_chunk *chunk);
/*
 * Is there room for a transaction's @length bytes? 1 while that is still to be waited
 * for, with the same @ticket, which starts at 0. With @take, a yes is a promise.
 */
int weir_queue_promise(struct weir_partition *part, u32 length, u64 *ticket, bool take);
/* Give up @promised bytes, and queue @chunks in their place, with nothing in between. */
void weir_queue_redeem(struct weir_partition *part, u32 promised, struct list_head *chunks);
/*
 * -EAGAIN if it is not admitted yet, and @sleeper, if any, will then be woken. @end gets
 * an offset that its records will not be below.
 */
int weir_queue_write(struct weir_partition *part, struct weir_sender *sender,
		     const struct weir_fill *fill, enum weir_admission admission,
		     struct weir_sleeper *sleeper, u64 *end);
/*
 * After -EAGAIN: wait until it is worth another try, or give the reason why not. Only the
 * @patient wait for a reader who holds the ring; others get -EAGAIN.
 */
int weir_queue_wait_room(struct weir_partition *part, u32 length, bool patient);
/* Wait for all that is queued now. Without @surely, not for a full ring or a frozen disk. */
int weir_queue_barrier_within(struct weir_partition *part, bool surely, long timeout);

static inline int weir_queue_barrier(struct weir_partition *part, bool surely)
{
	return weir_queue_barrier_within(part, surely, MAX_SCHEDULE_TIMEOUT);
}
/* Fail the chunks that have an owner, or with @all every one. */
void weir_queue_fail(struct weir_partition *part, int err, bool all);

/* These need the partition's lock. */

/* Would a write of @length be answered now, either way? If not, ask for room. */
bool weir_queue_ready(struct weir_partition *part, u32 length);
/* Are there records that a barrier would wait for? */
bool weir_queue_moving(struct weir_partition *part);
bool weir_queue_has_room(struct weir_partition *part, u32 length);
/* Ask the keeper for room. It has looked once @answered reaches the result. */
u64 weir_queue_ask(struct weir_partition *part, u32 length);
void weir_queue_remove(struct weir_partition *part, struct weir_chunk *chunk);

/* Is this the keeper's word that there will be no room, rather than none yet? */
static inline bool weir_is_refusal(int error)
{
	return error && error != -EAGAIN && error != -EINPROGRESS;
}

#endif /* WEIR_QUEUE_H */
