/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_OPEN_H
#define WEIR_OPEN_H

#include "log/partition.h"

enum weir_open_state {
	WEIR_OPEN_APPENDING,
	WEIR_OPEN_SYNCING, /* a commit is syncing its records, and its time may still run out */
	WEIR_OPEN_COMMITTING, /* the journal has it */
	WEIR_OPEN_IN_DOUBT, /* the journal failed, and may or may not have it on disk */
	WEIR_OPEN_ENDED,
};

/* An open transaction: see <linux/weir_open.h>. It holds each of its topics. */
struct weir_open_transaction {
	refcount_t refs;
	struct weir_open_owner owner;
	u32 epoch;
	struct delayed_work timeout;

	/* Under open.c's lock. @parts changes only while it is WEIR_OPEN_APPENDING. */
	struct rb_node node;
	enum weir_open_state state;
	struct rb_root parts;
	u32 nr_parts;
	u32 unfinished; /* appends */
	u32 appends;
	u64 bytes;
	struct list_head doubtful;
};

#define weir_for_each_open_part(open_part, open)                                            \
	for (open_part = rb_entry_safe(rb_first(&(open)->parts), typeof(*open_part), node); \
	     open_part;                                                                     \
	     open_part = rb_entry_safe(rb_next(&open_part->node), typeof(*open_part), node))

/* WEIR_IOC_OPEN_TRANSACTION. */
int weir_open_act(struct weir_user *user, const struct weir_open_args *args);
/* Takes NULL. */
void weir_open_put(struct weir_open_transaction *open);

/* @topic's limit has fallen. Those that have appended to it get no longer than that, from now. */
void weir_open_limit(const struct weir_topic *topic);

/* Count an append to @part as unfinished, until weir_open_append_done(). */
struct weir_open_part *weir_open_admit(struct weir_user *user, const struct weir_append_args *args,
				       struct weir_partition *part);
void weir_open_append_done(struct weir_open_part *open_part);

/* Close it to appends. The caller gets a reference, and must call weir_open_decide(). */
struct weir_open_transaction *weir_open_begin_commit(struct weir_user *user, u64 producer_id,
						     u32 epoch);
int weir_open_sync_records(struct weir_open_transaction *open);
/* After 0 it no longer times out, and must go to the journal at once. */
int weir_open_prepare(struct weir_open_transaction *open);
/* Commit it, or with @err leave it open. */
void weir_open_decide(struct weir_open_transaction *open, int err);
/* Wait a while for readers to be let on to what it has committed. */
void weir_open_wait_written(struct weir_open_transaction *open);
/* For a worker: wait until the store has its commit. Sets @lost if only the journal ever will. */
int weir_open_sync(struct weir_open_transaction *open, bool *lost);

/* The journal has no torn end, so no commit that failed can come back. */
void weir_open_abort_doubtful(void);
void weir_open_serve(void);
/* Abort all, once their topics have stopped, and begin no more. */
void weir_open_stop(void);

#endif /* WEIR_OPEN_H */
