/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RING_H
#define WEIR_RING_H

#include "segment/segment.h"

struct weir_partition;

/* An epoch begins at each load that may give out offsets again, as after a power cut. */
struct weir_epoch {
	u64 start;
	u32 epoch;
};

/* As in struct weir_disk_trim. All zeros for a partition that was never trimmed. */
struct weir_trim {
	u64 first;
	u64 end;
};

/* How many records a rewritten segment has below an offset, which only a walk can tell. */
struct weir_records_below {
	u64 segment_id;
	u64 offset;
	u32 count;
};

/*
 * A partition's records, in segment files, oldest first.
 *
 *		 segments[0]             segments[nr - 1]       spare
 *		+----------+----------+-----------------+   +- - - - - -+
 *   retires <--|  sealed  |  sealed  | open ::::::     |<--  allocated
 *		+----------+----------+-----------------+   +- - - - - -+
 *		^                     ^           ^
 *     weir_ring_base()       segment->base   tail.end
 *
 * Batches are added only to the newest segment, through its tail word (tail.h). When one does
 * not fit, that segment is sealed and the spare takes its place. To pay for the next spare out of
 * the partition's budget, space.c retires the oldest segment, once no retention pin needs it
 * (retention.h). The cleaner may replace sealed segments with smaller ones. Offsets never change.
 *
 * A trim moves weir_partition_start() past the base, to any offset: see store/trim.c.
 */
struct weir_ring {
	struct weir_segment **segments;
	u32 nr;
	u32 capacity;
	struct weir_segment *spare;
	u64 bytes; /* that the segments and the spare count for against the budget */
	u64 floor; /* all before this has retired: see struct weir_disk_partition */
	u64 floor_stamp; /* the highest journal stamp among the batches that are gone */
	struct weir_trim trim;
	/* What the topic's file gets, which leads @trim. Under the topic's @save_lock. */
	struct weir_trim saved_trim;
	struct weir_records_below trimmed_records; /* see weir_count_trimmed() */
	struct weir_epoch epochs[WEIR_EPOCHS_MAX];
	u32 nr_epochs;
};

/* NULL if the ring is empty. */
static inline struct weir_segment *weir_ring_newest(const struct weir_ring *ring)
{
	return ring->nr ? ring->segments[ring->nr - 1] : NULL;
}

/* Does @segment have trimmed records? Such a segment is sealed, and is not leased again. */
static inline bool weir_ring_is_trimmed(const struct weir_ring *ring,
					const struct weir_segment *segment)
{
	return segment->base < ring->trim.end;
}

/* Where the oldest segment starts, whether or not its first records are trimmed. */
u64 weir_ring_base(const struct weir_partition *part);
/* How many of the offsets from @first to before @end left by a trim. */
u64 weir_ring_trimmed(const struct weir_partition *part, u64 first, u64 end);
/* Has @segment's file been removed, renamed or cut short, other than by weir? */
bool weir_ring_file_missing(const struct weir_partition *part, const struct weir_segment *segment);
/* The index of the last segment that starts at or before @offset; -1 if there is none. */
int weir_ring_find(const struct weir_partition *part, u64 offset);
/* How many records lie from @first to before @end. An estimate within a rewritten segment. */
u64 weir_ring_records(const struct weir_partition *part, u64 first, u64 end);
/* The first segment that may hold a record as late as @time, or NULL. */
struct weir_segment *weir_ring_find_time(const struct weir_partition *part, u64 time);
/* Where a later epoch took over from @epoch. Offsets from there on may name other records now. */
u64 weir_ring_epoch_end(const struct weir_partition *part, u32 epoch);
/* What a segment of @bytes counts for against the budget. */
u64 weir_ring_cost(const struct weir_partition *part, u64 bytes);

/* Make sure that the array has a free slot. This sleeps, and takes the lock itself. */
int weir_ring_reserve(struct weir_partition *part);
void weir_ring_set_spare(struct weir_partition *part, struct weir_segment *segment, u32 size);
/* Make the spare the newest segment. */
void weir_ring_add_spare(struct weir_partition *part);
/* These four hand the ring's references to the caller. The first two may give NULL. */
struct weir_segment *weir_ring_take_spare(struct weir_partition *part);
struct weir_segment *weir_ring_remove_empty(struct weir_partition *part);
void weir_ring_remove_oldest(struct weir_partition *part);
/* Returns how many segments there were. They are still in the array. */
u32 weir_ring_clear(struct weir_partition *part);
/* Put @segment, which takes @bytes, in the place of @nr neighbours from @first on. */
void weir_ring_replace(struct weir_partition *part, const struct weir_segment *first, u32 nr,
		       struct weir_segment *segment, u32 bytes);
/* Count @segment as @bytes against the budget. */
void weir_ring_charge(struct weir_partition *part, struct weir_segment *segment, u32 bytes);
/* Bring each segment's @time_ceiling up to date, from index @from on. */
void weir_ring_update_times(struct weir_partition *part, u32 from);
/* Returns true if @floor_stamp rose. */
bool weir_ring_raise_floor_stamp(struct weir_partition *part, u64 stamp);

#endif /* WEIR_RING_H */
