// SPDX-License-Identifier: GPL-2.0
/* An anonymous topic's two ends, each of which can tell when the other has gone. */

#include "base/workqueue.h"
#include "log/partition.h"
#include "log/pipe_ends.h"

int weir_pipe_end_get(struct weir_topic *topic, enum weir_pipe_end end)
{
	return !weir_topic_is_anonymous(topic) || atomic_inc_not_zero(&topic->pipe_ends[end]) ?
		       0 :
		       -EPIPE;
}

void weir_pipe_end_put(struct weir_topic *topic, enum weir_pipe_end end)
{
	struct weir_partition *part;
	unsigned long index;

	if (!weir_topic_is_anonymous(topic) || !atomic_dec_and_test(&topic->pipe_ends[end]))
		return;
	if (end == WEIR_PIPE_READ) {
		WRITE_ONCE(topic->dead, -EPIPE);
		queue_work(weir_memory_wq, &topic->teardown);
		return;
	}
	/* What is still queued comes before the hang-up. */
	xa_for_each(&topic->partitions, index, part) {
		spin_lock(&part->lock);
		part->draining = true;
		weir_work_kick(&part->appender.work);
		spin_unlock(&part->lock);
	}
}

void weir_pipe_drained(struct weir_topic *topic)
{
	struct weir_partition *part;
	unsigned long index;

	if (!atomic_dec_and_test(&topic->undrained))
		return;
	WRITE_ONCE(topic->ended, true);
	xa_for_each(&topic->partitions, index, part) {
		spin_lock(&part->lock);
		weir_partition_wake(part);
		spin_unlock(&part->lock);
	}
}
