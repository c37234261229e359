/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_USER_RECORDS_H
#define WEIR_USER_RECORDS_H

#include "record/chunk.h"
#include "topic/topic.h"

/* A much larger transaction or append could overwrite its own start, or wait for room for ever. */
static inline bool weir_user_records_fit(const struct weir_topic *topic, u32 length)
{
	return length <= max_t(u64, READ_ONCE(topic->budget) / 2, READ_ONCE(topic->segment_size));
}

/*
 * How many of the @left bytes at @from to copy for the next batch: @limit, or more if the first
 * record needs it.
 */
int weir_user_records_room(const struct weir_topic *topic, const void __user *from, u32 left,
			   u32 limit);
/*
 * Copy @room bytes to the end of @chunk, and keep the whole records that they start with. Returns
 * their length.
 */
int weir_user_records_take(const struct weir_topic *topic, const void __user *from, u32 room,
			   struct weir_chunk *chunk);

#endif /* WEIR_USER_RECORDS_H */
