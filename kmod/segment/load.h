/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_LOAD_H
#define WEIR_LOAD_H

#include "segment/walk.h"

struct weir_user;

/* A private copy of one batch, whose records can be parsed and changed. It starts as zeros. */
struct weir_batch_buffer {
	struct weir_user *user; /* is charged for @bytes; may be NULL */
	u8 *bytes;
	u32 size;
	struct weir_batch_view batch;
	struct weir_span records;
};

/* Copy the batch that is due at @walk's place, as a full one, and verify it. -EBADMSG if bad. */
int weir_walk_load(struct weir_walk *walk, struct weir_batch_buffer *buffer);
void weir_batch_buffer_free(struct weir_batch_buffer *buffer);

/* The length of all that comes before the batch's records. */
static inline u32 weir_batch_buffer_prefix(const struct weir_batch_buffer *buffer)
{
	return buffer->records.at - buffer->bytes;
}

#endif /* WEIR_LOAD_H */
