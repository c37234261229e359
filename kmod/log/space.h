/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_SPACE_H
#define WEIR_SPACE_H

#include "log/ring.h"

struct weir_space {
	u64 next_sequence; /* of the next segment that is made */
	struct list_head undeleted; /* retired segments whose files stay until the floor is saved */
	bool has_orphan_files; /* a segment's files may have been left in the store */
	bool blocked; /* the ring is full until a retention pin advances */
};

/*
 * Have room for @length bytes: extend the open segment, or else have a spare, retiring what the
 * budget needs. If a retention pin is in the way, -EAGAIN, or -ENOBUFS for a topic that rejects.
 * -EINPROGRESS while the cleaner is making room, or a group is being saved. Nothing retires while
 * the disk takes no writes.
 */
int weir_space_prepare(struct weir_partition *part, u32 length);
/* The open segment, if it has yet to get all its space and a batch of @length could then fit. */
struct weir_segment *weir_space_extendable(struct weir_partition *part, u32 length);
/* The ring's bytes, less those that its segments have yet to allocate. */
u64 weir_space_used(struct weir_partition *part);
/* Extend the open segment or prepare the spare ahead of need, where that is cheap. */
void weir_space_prepare_ahead(struct weir_partition *part);
/* Would weir_space_prepare_ahead() make a spare, with @open the open segment? */
bool weir_space_wants_spare(const struct weir_segment *open, u64 budget, u32 segment_size);
/* Could @length more bytes fit, once all that may retire has? If not, it sets @blocked. */
bool weir_space_can_fit(struct weir_partition *part, u64 length);
/* Remove the newest segment if it was sealed with no record, so that it uses no budget. */
void weir_space_drop_empty(struct weir_partition *part);
/* Retire what is trimmed, too old, finished with or over budget, and schedule the next look. */
void weir_space_expire(struct weir_partition *part);
void weir_space_note_orphans(struct weir_partition *part);
/* Let go of every segment. With @discard their files go too. */
void weir_space_release(struct weir_partition *part, bool discard);

#endif /* WEIR_SPACE_H */
