// SPDX-License-Identifier: MIT
/* Buffers for copying fetches, under one budget however many partitions there are. */
#include <stdlib.h>

#include "cursor.h"

#define BUDGET (32U << 20)
#define SHARE_MIN (1U << 10)
#define SHARE_MAX (256U << 10)

void weir_buffer_free(struct weir_cursors *cursors, struct weir_cursor *cursor)
{
	cursors->buffered -= cursor->buffer.size;
	free(cursor->buffer.bytes);
	cursor->buffer = (struct weir_buffer){ 0 };
}

/* A cursor that loses its buffer keeps its rank, and fetches again when its turn comes. */
static void evict(struct weir_cursors *cursors, uint32_t size)
{
	for (uint32_t i = 0; i < cursors->count && cursors->buffered + size > BUDGET; i++) {
		struct weir_cursor *victim = cursors->all[cursors->victim++ % cursors->count];

		if (!victim->buffer.bytes || victim->buffer_lent == cursors->poll)
			continue;
		if (!victim->mapping.bytes && !victim->drained)
			weir_cursor_forget(victim);
		weir_buffer_free(cursors, victim);
	}
}

int weir_buffer_grow(struct weir_cursors *cursors, struct weir_cursor *cursor, uint32_t size)
{
	uint64_t share = weir_min(weir_max(BUDGET / 2 / cursors->count, SHARE_MIN), SHARE_MAX);
	/* Some slack, or batches that grow little by little would each cost a new buffer. */
	uint32_t ample = weir_pad(weir_max(share, size + size / 8));

	if (cursor->buffer_lent == cursors->poll)
		return -EBUSY;
	weir_buffer_free(cursors, cursor);
	evict(cursors, ample);
	/* A batch that is larger than the whole budget gets its buffer, alone. */
	if (cursors->buffered && cursors->buffered + ample > BUDGET)
		return -EBUSY;
	cursor->buffer.bytes = malloc(ample);
	if (!cursor->buffer.bytes)
		return -ENOMEM;
	cursor->buffer.size = ample;
	cursors->buffered += ample;
	return 0;
}
