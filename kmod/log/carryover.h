/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CARRYOVER_H
#define WEIR_CARRYOVER_H

#include "record/chunk.h"

struct weir_partition;

/* What write() has accepted for a partition since its store was stopped. */
struct weir_carryover {
	struct list_head chunks;
	size_t memory;
};

/*
 * Keep @fill's records for the next start. -EAGAIN if they would take the memory past @limit, and
 * -ESHUTDOWN if no start is awaited.
 */
int weir_carryover_write(struct weir_partition *part, struct weir_sender *sender,
			 const struct weir_fill *fill, size_t limit);
/* Make them pending writes of @successor, or with NULL free them. Returns how many there were. */
u64 weir_carryover_move(struct weir_partition *part, struct weir_partition *successor);

#endif /* WEIR_CARRYOVER_H */
