// SPDX-License-Identifier: GPL-2.0
/* Loading a batch into the kernel's own memory, for code that looks at each of its records. */

#include <linux/sizes.h>

#include "base/user.h"
#include "segment/copy.h"
#include "segment/load.h"

void weir_batch_buffer_free(struct weir_batch_buffer *buffer)
{
	weir_user_free(buffer->user, buffer->bytes, buffer->size);
	buffer->bytes = NULL;
	buffer->size = 0;
}

static int make_room(struct weir_batch_buffer *buffer, u32 length)
{
	u32 size = max_t(u32, length, SZ_32K);
	u8 *bytes;

	if (length <= buffer->size)
		return 0;
	weir_batch_buffer_free(buffer);
	bytes = weir_user_alloc(buffer->user, size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (IS_ERR(bytes))
		return PTR_ERR(bytes);
	buffer->bytes = bytes;
	buffer->size = size;
	return 0;
}

static int read_batch(struct weir_walk *walk, struct weir_batch_buffer *buffer)
{
	struct kvec vector = { buffer->bytes, walk->full_length };
	struct iov_iter to;
	ssize_t copied;

	iov_iter_kvec(&to, ITER_DEST, &vector, 1, vector.iov_len);
	copied = weir_walk_copy(walk, &to);
	if (copied < 0)
		return copied;
	return copied == walk->full_length ? 0 : -EBADMSG;
}

int weir_walk_load(struct weir_walk *walk, struct weir_batch_buffer *buffer)
{
	const struct weir_segment *segment = walk->segment;
	struct weir_batch_view *batch = &buffer->batch;
	struct weir_batch_parts parts;
	int err = weir_walk_check(walk, false);

	err = err ?: make_room(buffer, walk->full_length) ?: read_batch(walk, buffer);
	if (err)
		return err;
	/* The copy is what gets checked, since a direct producer could still be changing the batch. */
	if (!weir_batch_parse(buffer->bytes, walk->full_length, batch) ||
	    batch->length != walk->full_length || batch->offset != walk->batch.offset ||
	    batch->count != walk->batch.count || !weir_batch_open(buffer->bytes, batch, &parts))
		return -EBADMSG;
	if (segment->checksums) {
		u32 crc = weir_batch_crc(buffer->bytes, batch->length, segment->id, walk->position);

		walk->uncommitted = weir_batch_uncommitted(batch, crc) &&
				    !weir_segment_may_lack_commits(segment);
		if (batch->crc != crc && !walk->uncommitted)
			return -EBADMSG;
	}
	buffer->records = parts.records;
	return 0;
}
