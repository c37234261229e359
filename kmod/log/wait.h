/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_WAIT_H
#define WEIR_WAIT_H

#include "partition.h"

/* What became of the records from @first to before @end; 1 while that is still to be waited for. */
typedef int weir_judge(struct weir_partition *part, u64 first, u64 end);
int weir_partition_await(struct weir_partition *part, weir_judge *judge, u64 first, u64 end,
			 long timeout, unsigned int state);

/* These need the partition's lock. */

void weir_partition_wake(struct weir_partition *part);

static inline void weir_partition_arm(struct weir_partition *part, struct weir_sleeper *sleeper)
{
	if (list_empty(&sleeper->link))
		list_add_tail(&sleeper->link, &part->sleepers);
}

#endif /* WEIR_WAIT_H */
