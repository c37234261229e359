/* SPDX-License-Identifier: MIT */
/*
 * A producer's state, and the calls between this folder's files. A record goes one of two ways:
 * directly into a mapped segment (core/direct.h), or through the staging ring (core/staging.h).
 */
#ifndef WEIR_PRODUCER_H
#define WEIR_PRODUCER_H

#include "core/direct.h"
#include "core/staging.h"

/* What a producer keeps for each of its topics. */
struct weir_producer_topic {
	struct weir_direct_partition *parts; /* by partition, if the topic was ever direct */
	uint32_t part_count;
	uint32_t partitions;
	uint32_t max_record;
	/* Values shorter than this may take a fast path. 0 if sends need a receipt, sync or hook. */
	uint32_t fast_limit;
	uint32_t turn; /* the partition of the next message that names none */
	bool direct;
	bool checksummed;
	bool drops; /* a send that finds no room is dropped, rather than wait */
};

/* The receipt of a direct message, held until those of earlier messages have been delivered. */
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
	bool unsynced; /* some direct partition has unsynced messages */
};

enum weir_reserved {
	WEIR_RESERVED_NOTHING,
	WEIR_RESERVED_STAGED,
	WEIR_RESERVED_CLAIMED,
	WEIR_RESERVED_HEAP, /* the record is on the heap: it is diverted, or its claim was fenced */
};

struct weir_reservation {
	enum weir_reserved state;
	struct weir_prepared prepared;
	uint8_t *record;
	uint64_t claim;
};

/* The calls from a send up to a higher layer. Each is NULL while it is not in use. */
struct weir_producer_hooks {
	/* Sees each message first, and may point *@message at another to send in its place. */
	int (*rewrite)(struct weir_producer *producer, const struct weir_message **message);
	/* Takes each record, which then goes to neither a segment nor the staging ring. */
	int (*divert)(struct weir_producer *producer, const struct weir_prepared *prepared);
	/* Stores the diverted records at the end of each send. Without it, they stay diverted. */
	int (*store)(struct weir_producer *producer, int timeout_ms, uint64_t *offset);
	/* Hears of each send that fails. */
	void (*on_error)(struct weir_producer *producer, int error);
};

struct weir_producer {
	struct weir_handle handle;
	struct weir_producer_topic *topics; /* one for each of the handle's topics */
	bool in_callback;
	struct weir_producer_hooks hooks;
	struct weir_reservation reservation;
	struct weir_producer_options options;
	struct weir_staging staging;
	struct weir_receipts receipts;
	struct weir_direct direct;
};

/* producer_topic.c */

/* Allocate the next topic's entry. This comes before the join, which cannot be undone. */
int weir_producer_alloc_topic(struct weir_producer *producer);
/* Fill in the entry of the topic that has just joined by @node. */
void weir_producer_start_topic(struct weir_producer *producer, int node);
/* Take in the topics' new settings and partitions. */
int weir_producer_refresh(struct weir_producer *producer);
void weir_producer_stop_direct(struct weir_producer *producer, uint32_t index);
/* Decide again which topics may use the fast path. Call this after changing a hook. */
void weir_producer_choose_paths(struct weir_producer *producer);

/* producer.c */

/* Set up a producer that has no handle yet. The @given options must be valid. */
void weir_producer_init(struct weir_producer *producer, const struct weir_producer_options *given);
/* Make the handle from the first topic's @node. */
int weir_producer_start(struct weir_producer *producer, int node);
/* Open @topic's node with the access that a producer with these @flags needs. */
int weir_producer_open_node(const char *topic, uint32_t flags);
/* Flush before a close. If that fails, the receipts that are still owed carry its error. */
int weir_producer_finish(struct weir_producer *producer);
/* Release all that @producer holds, even if it failed to start. */
void weir_producer_destroy(struct weir_producer *producer);

/*
 * Move the round-robin on. Call this only once a message is accepted, so that a refused one goes to
 * the same partition when it is sent again.
 */
static __always_inline void weir_pass_turn(struct weir_producer_topic *topic)
{
	if (topic->partitions > 1)
		topic->turn = topic->turn + 1 < topic->partitions ? topic->turn + 1 : 0;
}

/* The time-out of a call that takes none. */
static inline int weir_producer_timeout(const struct weir_producer *producer)
{
	return producer->options.flags & WEIR_PRODUCER_NONBLOCK ? 0 : producer->options.timeout_ms;
}

static __always_inline int weir_producer_check(const struct weir_producer *producer)
{
	if (unlikely(!producer))
		return -EINVAL;
	if (unlikely(!weir_handle_is_ours(&producer->handle)))
		return -EPERM;
	producer->handle.owner->stream = NULL;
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

/* receipts.c */

/* Note that a message was published at @offset. There must be room to hold its receipt. */
void weir_receipts_add(struct weir_producer *producer, const struct weir_prepared *prepared,
		       uint64_t offset);
/*
 * Deliver the receipts that are due, and free the staged entries that are finished with.
 * With an @error, deliver the other receipts too, with that as their result.
 */
void weir_receipts_deliver(struct weir_producer *producer, int error);
/* Wait for the staged entries below @position and for all direct messages, then deliver. */
int weir_receipts_wait(struct weir_producer *producer, uint64_t position, uint64_t deadline);
int weir_receipts_sync_partition(struct weir_producer *producer, uint32_t topic, uint32_t partition,
				 uint64_t deadline);

#endif /* WEIR_PRODUCER_H */
