/* SPDX-License-Identifier: MIT */
/* A producer's state: producer.c sets it up, send.c fills it, receipts.c settles it. */
#ifndef WEIR_PRODUCER_H
#define WEIR_PRODUCER_H

#include "direct.h"
#include "interceptor.h"
#include "staging.h"
#include "transaction.h"

/* A producer's view of one topic. */
struct weir_outlet {
	struct weir_lane *lanes; /* one a partition, if the topic was ever written in place */
	uint32_t lane_count;
	uint32_t partitions;
	uint32_t max_record;
	uint32_t turn; /* the partition of the next message that names none */
	bool direct;
	bool checksummed;
	bool drops;
	bool bare; /* there is nothing to remember of a message once it is accepted */
};

/* The receipt of a message that was written in place, until its turn comes. */
struct weir_held_receipt {
	struct weir_receipt receipt;
	uint64_t after; /* the staged entries below this were sent before it */
};

#define WEIR_RECEIPTS_HELD 4096

struct weir_receipts {
	struct weir_held_receipt *held; /* a ring */
	uint32_t first;
	uint32_t count;
	uint64_t delivered;
	uint64_t failures_seen; /* of staged messages, as of the last flush */
	int sync_error; /* since the last flush */
	bool unsynced; /* some lane is */
};

enum weir_reserved {
	WEIR_RESERVED_NOTHING,
	WEIR_RESERVED_STAGED,
	WEIR_RESERVED_CLAIMED,
	WEIR_RESERVED_RESCUED, /* fenced, or for a transaction: the record is on the heap */
};

struct weir_reservation {
	enum weir_reserved state;
	struct weir_draft draft;
	uint8_t *record;
	uint64_t claim;
};

struct weir_hooks {
	struct weir_chain chain;
	bool steer; /* some of them see each message before it is sent */
	struct weir_message message; /* as they left the last one */
	/* The caller's own. */
	void (*on_receipt)(const struct weir_receipt *receipt, void *context);
	void *context;
};

struct weir_producer {
	struct weir_handle handle;
	struct weir_outlet *outlets;
	bool in_callback;
	bool transacting; /* a transaction is open, or the producer is named */
	bool named;
	struct weir_reservation reservation;
	struct weir_producer_options options;
	struct weir_staging staging;
	struct weir_receipts receipts;
	struct weir_direct direct;
	struct weir_hooks hooks;
	struct weir_transaction transaction;
	struct weir_progress progress;
	char name[WEIR_NAME_MAX + 1];
};

/* outlet.c. Make room before a topic joins, since it cannot leave again. */
int weir_producer_make_outlet(struct weir_producer *producer);
/* Set up the outlet of the topic that has just joined by @node. */
void weir_producer_start_outlet(struct weir_producer *producer, int node);
int weir_producer_refresh(struct weir_producer *producer);
void weir_producer_stop_direct(struct weir_producer *producer, uint32_t topic);
/* A transaction has begun or ended. */
void weir_producer_choose_paths(struct weir_producer *producer);

/* May put its own receipt callback in @options. */
int weir_hooks_start(struct weir_hooks *hooks, struct weir_producer_options *options);
/* Point *@message at what is to be sent in its place. */
int weir_hooks_steer(struct weir_producer *producer, const struct weir_message **message);

/* Only for a message that was accepted: a refused one must come back to the same partition. */
static __always_inline void weir_outlet_pass_turn(struct weir_outlet *outlet)
{
	if (outlet->partitions > 1)
		outlet->turn = outlet->turn + 1 < outlet->partitions ? outlet->turn + 1 : 0;
}

/* The time-out of a call that takes none. */
static inline int weir_producer_patience(const struct weir_producer *producer)
{
	return producer->options.flags & WEIR_PRODUCER_NONBLOCK ? 0 : producer->options.timeout_ms;
}

static __always_inline int weir_producer_check(const struct weir_producer *producer)
{
	if (unlikely(!producer))
		return -EINVAL;
	if (unlikely(!weir_handle_is_ours(&producer->handle)))
		return -EPERM;
	return unlikely(producer->in_callback) ? -EBUSY : 0;
}

/* Every call that depends on the topics starts with this. */
static __always_inline int weir_producer_enter(struct weir_producer *producer)
{
	int error = weir_producer_check(producer);

	if (!error && unlikely(weir_handle_changed(&producer->handle)))
		error = weir_producer_refresh(producer);
	return error;
}

/* Note that a message was published at @offset. There must be room to hold its receipt. */
void weir_receipts_add(struct weir_producer *producer, const struct weir_draft *draft,
		       uint64_t offset);
/* Deliver the receipts that are due, and free the staged entries that are finished with. */
void weir_receipts_deliver(struct weir_producer *producer);
/* Wait for the staged entries below @position and for all direct messages, then deliver. */
int weir_receipts_settle(struct weir_producer *producer, uint64_t position, uint64_t deadline);
int weir_receipts_sync_lane(struct weir_producer *producer, uint32_t topic, uint32_t partition,
			    uint64_t deadline);
/* Deliver every receipt, with @error for the messages whose fate is unknown. */
void weir_receipts_abandon(struct weir_producer *producer, int error);

#endif /* WEIR_PRODUCER_H */
