/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RING_H
#define WEIR_RING_H

#include "partition.h"

/* The keeper's. These sleep, and take the partition's lock themselves. */

/* Make sure that the ring has a free slot. */
int weir_ring_reserve(struct weir_partition *part);
/*
 * Have a spare that holds @length bytes, retiring what the budget needs. If the
 * ring is held, -EAGAIN, or -ENOBUFS for a topic that rejects. -EINPROGRESS
 * while the packer is making room, or a group is being saved.
 * Nothing retires while the disk takes no writes.
 */
int weir_ring_prepare(struct weir_partition *part, u32 length);
/* The same ahead of need, where that is cheap. */
void weir_ring_prepare_ahead(struct weir_partition *part);
/* Would that do anything, with @open the open segment? Needs the lock. */
bool weir_ring_wants_spare(const struct weir_segment *open, u64 budget, u32 segment_size);
/* Remove the newest segment if it was sealed with no record, so that it uses no budget. */
void weir_ring_drop_empty(struct weir_partition *part);
/* Retire what is too old, finished with or over the budget, and ask for the next look. */
void weir_ring_expire(struct weir_partition *part);
/* Let go of every segment. With @discard their bytes go too. */
void weir_ring_release(struct weir_partition *part, bool discard);

/* These need the lock. */

/* Has @segment's file been removed, renamed or cut short, other than by weir? */
bool weir_ring_file_missing(const struct weir_partition *part, const struct weir_segment *segment);
/* The last segment that starts at or before @offset, by its index; -1 if none. */
int weir_ring_find(const struct weir_partition *part, u64 offset);
/* How many records lie from @first to before @end; about, if that cuts a rewritten segment. */
u64 weir_ring_records(const struct weir_partition *part, u64 first, u64 end);
/* The first segment that may hold a record as late as @time, or NULL. */
struct weir_segment *weir_ring_find_time(const struct weir_partition *part, u64 time);
void weir_ring_restate_times(struct weir_partition *part, u32 from);
/* Have all who hold the ring finished with @segment? If not, the keeper will hear when. */
bool weir_ring_all_passed(struct weir_partition *part, const struct weir_segment *segment);
/* Could @length more bytes fit, once all that may retire has? If not, the ring is held. */
bool weir_ring_has_way(struct weir_partition *part, u64 length);
/* Where the offsets of @epoch stopped naming the records that they did then. */
u64 weir_ring_epoch_end(const struct weir_partition *part, u32 epoch);
/* Put @segment, which takes @bytes, in the place of @nr neighbours from @first on. */
void weir_ring_replace(struct weir_partition *part, const struct weir_segment *first, u32 nr,
		       struct weir_segment *segment, u32 bytes);
/* What a segment of @bytes counts for against the budget. */
u64 weir_ring_cost(const struct weir_partition *part, u64 bytes);
/* Count @segment as @bytes against the budget. */
void weir_ring_charge(struct weir_partition *part, struct weir_segment *segment, u32 bytes);

#endif /* WEIR_RING_H */
