/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CURSOR_H
#define WEIR_CURSOR_H

#include "log/partition.h"
#include "segment/page_pins.h"

struct weir_user;

/* Neighbouring offsets that are all aborted. */
struct weir_aborted_run {
	u64 first;
	u64 end;
};

/* The end of @run if it has @offset, and else @offset. */
static inline u64 weir_past_aborted(const struct weir_aborted_run *run, u64 offset)
{
	return offset >= run->first && offset < run->end ? run->end : offset;
}

/*
 * A client's place in a partition. Its owner makes one call at a time, except that poll() may
 * overlap.
 */
struct weir_cursor {
	struct weir_partition *part;
	struct weir_user *user;
	struct pid *process;
	u32 holder; /* a direct producer's number; 0 for a reader */
	u32 number; /* in its handle */
	u64 first_visible; /* the partition's start when it was opened, or a later trim's */
	struct weir_position *position; /* a consumer's */
	const struct weir_control *control; /* a worker's */

	/* Under the partition's lock. */
	struct list_head link;
	struct weir_sleeper sleeper;
	u64 armed; /* as &weir_position.armed, for a cursor that has no position */
	struct weir_segment *lease;
	u64 next; /* a reader has finished with all before this */
	/* The partition's count when it last sought; a later rewrite's gaps are losses. */
	u64 rewrites;
	u64 sought_end; /* the partition's end at that moment */
	struct weir_aborted_run aborted; /* the last that it has been led past since then */
	struct weir_aborted_run committed_in; /* the last in which a member's commit was found */
	u32 wanted_length; /* the batch for which a direct producer's roll is waiting */
	u32 wanted_count;
	u64 ticket;
	struct weir_retention_pin pin; /* a reader's, until it is @lost */
	struct weir_retention_pin *group_pin; /* of the group that it reads for, if any */
	struct weir_read_limit limit;
	u64 notify_at; /* the kernel's copy of @position->ring_at */
	bool worker;
	bool replicated; /* it reads only below the high watermark */
	bool lost; /* it was a member's, and its partition has been taken away */
	bool told; /* the member has been told that it is @lost */

	u64 eof_offset; /* dev/eof.c's: the end that the reader of a node waits to reach */

	/* The batch that a reader found last, from which the next search can start. */
	u64 hint_id;
	struct weir_mark hint;
	struct weir_page_pins pins; /* of a reader's @lease */
};

/* A reader starts at the oldest record. @wait is woken when the cursor may go on. */
struct weir_cursor *weir_cursor_open(struct weir_partition *part, struct weir_user *user,
				     wait_queue_head_t *wait, bool writer);
void weir_cursor_close(struct weir_cursor *cursor);

/* Is there more than a reader at @next has seen? If not, its wait queue will be woken. */
__poll_t weir_cursor_poll(struct weir_cursor *cursor, u64 next);

/*
 * Has weir_cursor_poll() found nothing at @next, with no change to the partition since? This takes
 * no lock, so that a reader of many partitions can pass over the idle ones.
 */
static inline bool weir_cursor_armed(const struct weir_cursor *cursor, u64 next)
{
	return READ_ONCE(*cursor->sleeper.armed) == next + 1;
}

/* Give a new reader's @cursor the @position that it shares with its client. */
void weir_cursor_share(struct weir_cursor *cursor, struct weir_position *position);
/* Keep @cursor, which has its position by now, below the high watermark. */
void weir_cursor_limit(struct weir_cursor *cursor);

/* Swap the cursor's lease for @segment, or for none. False, with none, past the user's cap. */
bool weir_cursor_lease(struct weir_cursor *cursor, struct weir_segment *segment);
/* The end of what @cursor may read. */
static inline u64 weir_cursor_end(const struct weir_cursor *cursor)
{
	u64 stable = weir_partition_stable(cursor->part);

	return cursor->replicated ? min(stable, cursor->part->replication.high_watermark) : stable;
}

/* The oldest record that a reader still needs. A worker needs what its queue does. */
u64 weir_cursor_next(const struct weir_cursor *cursor);
void weir_cursor_move(struct weir_cursor *cursor, u64 next);
void weir_cursor_describe(const struct weir_cursor *cursor, const struct weir_segment *segment,
			  struct weir_extent *extent);

/* Is it a loss to @cursor that the rewritten @segment leaves out @offset? */
bool weir_cursor_misses(const struct weir_cursor *cursor, const struct weir_segment *segment,
			u64 offset);
/* The reader that is furthest behind, if readers hold this ring. */
struct weir_cursor *weir_cursors_slowest(struct weir_partition *part);

#endif /* WEIR_CURSOR_H */
