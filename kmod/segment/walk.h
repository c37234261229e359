/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_WALK_H
#define WEIR_WALK_H

#include <weir/short_batch.h>

#include "segment/segment.h"

/*
 * A pass over the batches that a segment had published when the pass began. It
 * works on private copies, since the bytes may be changing or damaged.
 */
struct weir_walk {
	struct weir_segment *segment;
	u32 length;
	u64 end;
	u32 position; /* the place reached */
	u64 offset; /* the record that is due there */
	struct weir_batch_view batch; /* what weir_walk_check() found there */
	bool uncommitted; /* @batch was verified, and lacks its commit: see log/stable.h */
	struct weir_short_view short_batch; /* more of it; the length is 0 for a full batch */
	u32 full_length; /* that batch's length as a full one */
	struct weir_mark copied_to; /* where weir_walk_copy() ended, if it copied batch by batch */
	int io_error; /* the last read that failed, and was taken for damage */
	/*
	 * This place was reached from a batch that a search found after damage. That batch may be
	 * bytes in a value, so nothing that a header says of its sender can be believed.
	 */
	bool guessed;

	u64 wasted; /* bytes summed for CRCs that did not match */
	u8 *window;
	u32 window_size;
	u32 window_at;
	u32 window_length;
	struct weir_reference reference; /* of the last short batch */
	u8 *prefix; /* WEIR_BATCH_OVERHEAD bytes, which start with a copy of @reference's prefix */
};

/* Takes a reference. @upto is how much of @segment there is. */
void weir_walk_begin(struct weir_walk *walk, struct weir_segment *segment, struct weir_mark upto);
/* Also fine for a walk that is all zeros. */
void weir_walk_end(struct weir_walk *walk);
void weir_walk_jump(struct weir_walk *walk, struct weir_mark mark);

/* Begin a walk over all that @segment has published. */
static inline void weir_walk_begin_whole(struct weir_walk *walk, struct weir_segment *segment)
{
	weir_walk_begin(walk, segment, weir_segment_mark(segment));
}

static inline bool weir_walk_done(const struct weir_walk *walk)
{
	return walk->position >= walk->length;
}

static inline struct weir_mark weir_walk_mark(const struct weir_walk *walk)
{
	return (struct weir_mark){ walk->position, walk->offset - walk->segment->base,
				   walk->guessed };
}

/* The bytes from @at on: at least one, and no further than the walk's end. */
int weir_walk_look(struct weir_walk *walk, u32 at, struct weir_span *bytes);
/* Feed @length bytes from @at to @crc, or else copy them to @copy. */
int weir_walk_gather(struct weir_walk *walk, u32 at, u32 length, u32 *crc, void *copy);

/* Is there a full batch here, whichever record it starts with? -EBADMSG if not. */
int weir_walk_peek(struct weir_walk *walk, bool verify);
/* Is the batch that is due here? Without @verify, only its header is looked at. */
int weir_walk_check(struct weir_walk *walk, bool verify);
/* The stamp of the batch that was just found, or 0 if it has none. */
int weir_walk_stamp(struct weir_walk *walk, u64 *stamp);
/* Step over the batch that was just found. */
void weir_walk_advance(struct weir_walk *walk);
/* The same, and add it to the index unless its place is guessed. */
void weir_walk_note(struct weir_walk *walk);
/* Step over damage, to the next good batch or the end. */
int weir_walk_resync(struct weir_walk *walk);
/* Bring the index up to the walk's end, where the kernel did not write the batches. */
int weir_walk_index(struct weir_walk *walk);

#endif /* WEIR_WALK_H */
