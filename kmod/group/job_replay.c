// SPDX-License-Identifier: GPL-2.0
/* Bringing a queue that was loaded from its file up to an input in the journal. */

#include "group/group_partition.h"
#include "group/job_scan.h"

/* Jobs that were given out after the group was last saved are waiting again. */
static int add_waiting(struct weir_queue *queue, u64 end)
{
	while (queue->next_undelivered < end) {
		u32 count = min_t(u64, end - queue->next_undelivered, WEIR_BLOCK_TASKS);
		struct weir_job_block *block = weir_table_append(&queue->table,
								 queue->next_undelivered, &count);

		if (IS_ERR(block))
			return PTR_ERR(block);
		weir_block_set_due(block, 0);
		queue->next_undelivered += count;
	}
	return 0;
}

int weir_queue_catch_up(struct weir_group_partition *gpart, u64 done, u64 first, u32 count)
{
	struct weir_queue *queue = &gpart->queue;
	s64 result;

	mutex_lock(&queue->lock);
	queue->table.replaying = true;
	queue->next_undelivered = max(weir_queue_refresh(gpart), done);
	if (first > queue->next_undelivered + WEIR_DISK_TASKS_MAX)
		result = -EOVERFLOW;
	else
		result = weir_queue_remove(gpart, 0, done);
	weir_queue_update(gpart, false);
	mutex_unlock(&queue->lock);
	/* Some of the jobs before this run were not given out, but passed over as not yet due. */
	if (result >= 0)
		result = weir_scan_for_replay(gpart, first);

	mutex_lock(&queue->lock);
	if (result >= 0)
		result = add_waiting(queue, first);
	if (!result) {
		queue->next_undelivered = max(queue->next_undelivered, first + count);
		result = weir_queue_remove(gpart, first, first + count);
	}
	queue->table.replaying = false;
	weir_queue_update(gpart, false);
	mutex_unlock(&queue->lock);
	return min_t(s64, result, 0);
}
