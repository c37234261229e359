/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TRANSACTION_H
#define WEIR_TRANSACTION_H

#include "group/offsets.h"
#include "txn/open.h"

/* A transaction's records for one partition. It holds a reference to the topic. */
struct weir_output {
	struct weir_transaction *transaction;
	struct weir_partition *part;
	struct list_head chunks; /* until the commit */
	u32 nr_chunks;
	u32 length;
	u32 reserved;
	bool has_values; /* on a compacted topic: not only tombstones */
	u64 ticket;
	u64 first; /* WEIR_NO_OFFSET until something is appended */
	u64 end;
	atomic_t unappended;
};

/*
 * What a transaction consumes of one group partition. It holds the topic and the group's offsets.
 */
struct weir_input {
	struct weir_group_partition *gpart;
	u64 next; /* all before this, */
	u64 first; /* and in a queue @count records from here */
	u32 count;
	bool reserved;
	bool coordinated; /* a coordinator's, with a @tag */
	u64 tag;
	u64 stamp;
	u64 changes; /* the group's count of changes once this took effect */
};

/*
 * A transaction is private to its maker until it is submitted. Then it finishes, even if that dies.
 */
struct weir_transaction {
	refcount_t refs;
	struct list_head link; /* the journal's */
	struct weir_user *user; /* NULL in a replay */
	struct weir_producer_name *name; /* until it is decided */
	struct weir_open_transaction *open; /* the one that it commits, if any */
	struct weir_output *outputs;
	struct weir_input *inputs;
	u32 nr_outputs;
	u32 nr_inputs;
	size_t size; /* of this and the two arrays */
	u32 session; /* the journal's */

	wait_queue_head_t wait;
	int verdict; /* 1 until it is decided */
	bool unapplied; /* a stop or a failed flush has left some of it in the journal alone */
	struct work_struct free_work;
};

/* With room for that many outputs and inputs, and none yet. */
struct weir_transaction *weir_transaction_alloc(struct weir_user *user, u32 outputs, u32 inputs);
/* Safe anywhere, once it is decided: a worker frees it. */
void weir_transaction_put(struct weir_transaction *transaction);

static inline struct weir_transaction *weir_transaction_get(struct weir_transaction *transaction)
{
	refcount_inc(&transaction->refs);
	return transaction;
}

struct weir_output *weir_transaction_add_output(struct weir_transaction *transaction,
						struct weir_partition *part);
/* Takes @chunk, whatever the result. */
int weir_output_add(struct weir_output *output, struct weir_chunk *chunk);
/* The caller must hold a reference to @gpart's group offsets. */
struct weir_input *weir_transaction_add_input(struct weir_transaction *transaction,
					      struct weir_group_partition *gpart);
/*
 * Keep @cursor's partition, or its run of jobs, from others until the verdict. The caller holds the
 * lock of @cursor's handle.
 */
int weir_input_reserve(struct weir_input *input, struct weir_cursor *cursor);
/* The same for a coordinator, which has no cursor. */
int weir_input_reserve_coordinated(struct weir_input *input);

/* Release the room that was reserved for its outputs. */
void weir_transaction_unreserve(struct weir_transaction *transaction);
/* Make all of it take effect, or with @err none. Call this exactly once. It waits for no disk. */
void weir_transaction_decide(struct weir_transaction *transaction, int err);
/* Wait for its appends. -EAGAIN if a full or frozen disk holds some of them up. */
int weir_transaction_wait_appended(struct weir_transaction *transaction);
/* For a worker: wait until the store has all of it outside the journal. */
int weir_transaction_sync(struct weir_transaction *transaction);

#endif /* WEIR_TRANSACTION_H */
