/* SPDX-License-Identifier: MIT */
/* A consumer's place in one partition: from extents to batches to records. */
#ifndef WEIR_CURSOR_H
#define WEIR_CURSOR_H

#include "gate.h"
#include "mapping.h"

/* A lent record, and where to find the rest of it. */
struct weir_slot {
	struct weir_record record;
	const uint8_t *headers;
	const uint8_t *batch;
	uint32_t headers_length;
	uint32_t batch_length;
	struct weir_consumer *consumer;
	uint64_t reached; /* in a group: the last poll in which the caller asked for it */
};

/* @direct: the slot's topic is, so nobody vouches for its senders. */
void weir_slot_sender(const struct weir_slot *slot, bool direct, struct weir_sender *sender);

/* The bytes in hand, and how far they have been read. */
struct weir_walk {
	const uint8_t *at; /* the next batch */
	uint32_t position; /* its place in the segment */
	uint32_t length; /* of the segment, as far as it is in hand */
	uint64_t due; /* its offset */
	uint64_t next; /* the offset to deliver next */

	/* The open batch. */
	struct weir_span records;
	const uint8_t *batch;
	int64_t time;
	uint32_t batch_length;
	uint32_t left;
};

struct weir_buffer {
	uint8_t *bytes;
	uint32_t size;
	uint32_t used;
};

struct weir_cursor {
	struct weir_walk walk;
	const uint64_t *tail; /* while the leased segment can grow */
	struct weir_position *shared;
	uint64_t end; /* stop here */
	uint64_t segment_id;
	uint32_t epoch;
	uint32_t topic;
	uint32_t partition;
	uint32_t id;
	uint32_t vouched; /* the position of the batch that the kernel last looked at */
	uint32_t readable; /* past this, a page of the mapping may not be cached */
	uint32_t lent_from; /* the position of the first batch that @mapping_lent borrowed from */
	bool pinned; /* the lease is on a disk segment, which the kernel reads in piece by piece */
	bool checksummed;
	bool drained; /* the last fetch found nothing, and there is no tail word to watch */
	bool paused;
	uint64_t mapping_lent; /* the last poll to borrow from each */
	uint64_t buffer_lent;
	struct weir_mapping mapping;
	struct weir_buffer buffer;
	struct weir_gap gap; /* met, and not yet reported */

	/* The schedule's own. */
	int64_t rank;
	uint64_t looked;

	/* A member's own. */
	uint64_t generation;
	uint64_t committed;
	/*
	 * Where the latest poll's run of given and filtered records began. A poll that
	 * gives nothing leaves its run to the next. A seek or the gain starts a new one.
	 */
	uint64_t poll_start;
	bool untold; /* the interceptors have yet to hear of @committed */
	bool outrun; /* the group's offset had retired, and that loss is still to come */
	bool unplaced; /* it has no valid offset, and waits for a seek */
};

/* What a consumer's cursors share. */
struct weir_cursors {
	struct weir_handle *handle;
	struct weir_gate *gate; /* NULL with no filter and no rate limit */
	struct weir_cursor **all;
	uint32_t count;
	bool copy;
	uint64_t poll; /* counts them, from 1 */
	uint64_t buffered; /* bytes in all buffers */
	uint32_t victim; /* the next to lose its buffer */
	struct weir_mappings mappings;
};

enum weir_cursor_state {
	WEIR_CURSOR_READY, /* it has a record or a gap */
	WEIR_CURSOR_IDLE,
	WEIR_CURSOR_PINNED, /* it cannot go on until the lent records are back */
	WEIR_CURSOR_FINISHED,
};

/* How far to go for a cursor that seems to have nothing. */
enum weir_effort {
	WEIR_LOOK, /* at the tail word, if there is one */
	WEIR_PROBE, /* also ask the kernel if there is none */
	WEIR_INSIST, /* ask it in any case */
};

/* Find the next record. Returns an enum weir_cursor_state. */
int weir_cursor_advance(struct weir_cursors *cursors, struct weir_cursor *cursor,
			enum weir_effort effort);
/*
 * Lend up to @room of the records in hand, as long as they were appended by @until
 * and the gate stays open. Those that it filters out are passed over.
 */
uint32_t weir_cursor_lend(struct weir_cursors *cursors, struct weir_cursor *cursor,
			  struct weir_slot *slots, uint32_t room, int64_t until);
void weir_cursor_pass_gap(struct weir_cursor *cursor);
/* Go on from @offset, with the bytes in hand if it lies a little ahead. */
void weir_cursor_jump(struct weir_cursor *cursor, uint64_t offset);
/* Drop the bytes in hand, so that the next advance fetches. */
void weir_cursor_forget(struct weir_cursor *cursor);

/* Give @cursor a buffer of at least @size bytes. -EBUSY if lent records take up the room. */
int weir_buffer_grow(struct weir_cursors *cursors, struct weir_cursor *cursor, uint32_t size);
void weir_buffer_free(struct weir_cursors *cursors, struct weir_cursor *cursor);

static inline bool weir_cursor_finished(const struct weir_cursor *cursor)
{
	return cursor->walk.next >= cursor->end;
}

/* It may read nothing from here on, for now. This never falls. */
static inline uint64_t weir_cursor_limit(const struct weir_cursor *cursor)
{
	return __atomic_load_n(&cursor->shared->limit, __ATOMIC_RELAXED);
}

/* Would a look at its tail word find anything? */
static inline bool weir_cursor_stirs(const struct weir_cursor *cursor)
{
	uint64_t word = cursor->tail ? weir_once(*cursor->tail) :
				       WEIR_TAIL(cursor->walk.length, 0, 0);

	return WEIR_TAIL_LENGTH(word) != cursor->walk.length || (word & WEIR_TAIL_SEALED);
}

/* Tell the kernel's poll() what we wait for. */
static inline void weir_cursor_share(struct weir_cursor *cursor)
{
	bool muted = cursor->paused || weir_cursor_finished(cursor);

	__atomic_store_n(&cursor->shared->next, muted ? WEIR_FOREVER : cursor->walk.next,
			 __ATOMIC_RELAXED);
}

#endif /* WEIR_CURSOR_H */
