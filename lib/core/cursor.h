/* SPDX-License-Identifier: MIT */
/*
 * A cursor is a consumer's position in one partition. It fetches an extent of a segment from the
 * kernel, as a mapping or as a copy, walks the batches in it, and lends their records. A lent
 * record points into the extent, which must therefore stay in place until the next poll.
 */
#ifndef WEIR_CURSOR_H
#define WEIR_CURSOR_H

#include <weir/short_batch.h>

#include "admission.h"
#include "mapping.h"

/* The flags of a stored record that struct weir_record shows. */
#define WEIR_LENT_FLAGS (WEIR_HAS_EVENT_TIME | WEIR_CONTINUED | WEIR_UNTERMINATED)

/* A lent record, and where to find the rest of it. */
struct weir_slot {
	struct weir_record record;
	const uint8_t *headers;
	const uint8_t *batch;
	uint32_t headers_length;
	uint32_t batch_length;
	struct weir_cursors *cursors; /* of the consumer that lent it */
	uint64_t reached; /* in a group: the last poll in which the caller asked for it */
};

/* WEIR_TOPIC_* */
uint32_t weir_slot_topic_flags(const struct weir_slot *slot);
/* Parse the sender from the slot's batch. On a direct topic, no sender is attested. */
void weir_slot_sender(const struct weir_slot *slot, struct weir_sender *sender);

/* The fetched extent, and how far it has been read. */
struct weir_walk {
	const uint8_t *at; /* the next batch */
	uint32_t position; /* the next batch's position in the segment */
	uint32_t length; /* of the segment, as far as it has been fetched */
	uint64_t due; /* the offset that the next batch should have */
	uint64_t next; /* the offset to deliver next */

	/* The open batch. */
	struct weir_span records;
	const uint8_t *batch; /* for a short one, its reference */
	int64_t time;
	uint32_t batch_length;
	uint32_t left; /* how many of its records are still to read */
	bool is_short;
};

struct weir_buffer {
	uint8_t *bytes;
	uint32_t size;
	uint32_t used;
};

struct weir_cursor {
	struct weir_walk walk;
	struct weir_reference reference; /* of the last short batch */
	const uint64_t *tail; /* while the leased segment can grow */
	struct weir_position *shared; /* with the kernel */
	uint64_t end; /* the offset to stop at */
	uint64_t segment_id;
	uint32_t epoch;
	uint32_t topic;
	uint32_t partition;
	uint32_t id;
	uint32_t checked_at; /* the position of the batch that the last fetch checked */
	uint32_t readable; /* past this, a page of the mapping may not be cached */
	uint32_t lent_from; /* the position of the first batch lent in poll @mapping_lent */
	bool pinned; /* the lease is on a disk segment, which the kernel reads in piece by piece */
	bool checksummed;
	bool allows_short; /* the extent is a mapping that may have short batches */
	bool drained; /* the last fetch found nothing, and there is no tail word to watch */
	bool paused;
	uint64_t mapping_lent; /* the last poll that borrowed records from @mapping */
	uint64_t buffer_lent; /* the same for @buffer */
	struct weir_mapping mapping;
	struct weir_buffer buffer;
	struct weir_gap gap; /* a loss that has been found and not yet reported */

	/* Only schedule.c uses these. */
	int64_t rank;
	uint64_t looked; /* the count of probes when the cursor last advanced */
	bool caught_up; /* its last advance found nothing, though it is below its limit */

	/* Only a group's member uses these. */
	uint64_t generation; /* names the assignment; 0 once the partition is lost */
	uint64_t committed;
	/*
	 * The offset at which the latest poll began to read. A poll that returns no record leaves
	 * this as it is. A seek or a new assignment resets it.
	 */
	uint64_t poll_start;
	bool commit_unreported; /* the on_commit hook has yet to hear of @committed */
	bool offset_retired; /* the group's offset had retired, and that loss is not yet reported */
	bool needs_seek; /* the group has no valid offset, and the caller must seek */
};

/* What a consumer's cursors share. */
struct weir_cursors {
	struct weir_handle *handle;
	struct weir_admission *admission; /* NULL if every record is lent */
	struct weir_cursor **all;
	uint32_t count;
	bool copy;
	/* If the next poll's records are published, about how far they lie past this one's; or 0. */
	size_t next_poll_ahead;
	uint64_t poll; /* the number of the current poll, from 1 */
	uint64_t buffered; /* bytes in all buffers */
	uint32_t victim; /* the next cursor to lose its buffer when the budget is spent */
	struct weir_sender sender; /* what weir_record_sender() last returned */
	struct weir_mappings mappings;
};

enum weir_cursor_state {
	WEIR_CURSOR_READY, /* it has a record or a gap */
	WEIR_CURSOR_IDLE,
	WEIR_CURSOR_BLOCKED, /* it cannot go on until the lent records are back */
	WEIR_CURSOR_FINISHED,
};

/* How hard to look for records when a cursor seems to have none. */
enum weir_effort {
	WEIR_LOOK, /* at the tail word, if there is one */
	WEIR_PROBE, /* also ask the kernel if there is none */
	WEIR_INSIST, /* ask it in any case */
};

/* Find the next record. Returns an enum weir_cursor_state. */
int weir_cursor_advance(struct weir_cursors *cursors, struct weir_cursor *cursor,
			enum weir_effort effort);
void weir_cursor_pass_gap(struct weir_cursor *cursor);
/* Go on from @offset, without a new fetch if it lies a little ahead. */
void weir_cursor_jump(struct weir_cursor *cursor, uint64_t offset);
/* Drop the fetched extent, so that the next advance fetches again. */
void weir_cursor_forget(struct weir_cursor *cursor);

void weir_buffer_free(struct weir_cursors *cursors, struct weir_cursor *cursor);

/* In lend.c. */

/*
 * Open the next batch at the wanted record, or note its loss. Returns false if the batch looks
 * wrong and the kernel has not checked it, so that a fetch must decide.
 */
bool weir_cursor_enter_batch(struct weir_cursor *cursor);
/* Pass over the open batch's records before the wanted one. */
void weir_cursor_skip_records(struct weir_cursor *cursor);
/* The extent has grown: prefetch the first of its new bytes. */
void weir_cursor_read_ahead(const struct weir_cursor *cursor);
/*
 * Lend up to @room of the fetched records that were appended by the time @until. Records that the
 * admission hook refuses are passed over.
 */
uint32_t weir_cursor_lend(struct weir_cursors *cursors, struct weir_cursor *cursor,
			  struct weir_slot *slots, uint32_t room, int64_t until);

static inline void weir_cursor_note_gap(struct weir_cursor *cursor, uint32_t cause, uint64_t count)
{
	cursor->gap = (struct weir_gap){
		.cause = cause,
		.partition = cursor->partition,
		.first = cursor->walk.next,
		.count = weir_min(count, cursor->end - cursor->walk.next),
	};
}

static inline bool weir_cursor_finished(const struct weir_cursor *cursor)
{
	return cursor->walk.next >= cursor->end;
}

/* The offset from which the kernel does not yet allow this cursor to read. It never falls. */
static inline uint64_t weir_cursor_limit(const struct weir_cursor *cursor)
{
	return __atomic_load_n(&cursor->shared->limit, __ATOMIC_RELAXED);
}

/*
 * Acquire, paired with the publisher's release: the bytes below the length are written. A direct
 * producer can store anything in the word, so it is checked.
 */
static inline void weir_cursor_look_at_tail(struct weir_cursor *cursor)
{
	uint64_t word = __atomic_load_n(cursor->tail, __ATOMIC_ACQUIRE);
	uint32_t length = WEIR_TAIL_LENGTH(word);
	bool sane = length >= cursor->walk.length && length <= cursor->readable;

	if (sane && length > cursor->walk.length) {
		cursor->walk.length = length;
		weir_cursor_read_ahead(cursor);
	}
	if (!sane || (word & WEIR_TAIL_SEALED))
		cursor->tail = NULL;
}

/* Does the extent have a further batch, if need be after a look at the tail word? */
static inline bool weir_cursor_has_bytes(struct weir_cursor *cursor)
{
	if (cursor->walk.position == cursor->walk.length && cursor->tail)
		weir_cursor_look_at_tail(cursor);
	return cursor->walk.position < cursor->walk.length;
}

/* Has the segment grown or been sealed since the cursor last read its tail word? */
static inline bool weir_cursor_tail_moved(const struct weir_cursor *cursor)
{
	uint64_t word = cursor->tail ? weir_once(*cursor->tail) :
				       WEIR_TAIL(cursor->walk.length, 0, 0);

	return WEIR_TAIL_LENGTH(word) != cursor->walk.length || (word & WEIR_TAIL_SEALED);
}

/* Store the offset that the cursor waits for, so that the kernel's poll() knows when to wake us. */
static inline void weir_cursor_publish(struct weir_cursor *cursor)
{
	bool muted = cursor->paused || weir_cursor_finished(cursor);

	__atomic_store_n(&cursor->shared->next, muted ? WEIR_FOREVER : cursor->walk.next,
			 __ATOMIC_RELAXED);
}

#endif /* WEIR_CURSOR_H */
