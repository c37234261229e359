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

	if (!weir_topic_is_anonymous(topic) || !atomic_dec_and_test(&topic->pipe_ends[end]))
		return;
	if (end == WEIR_PIPE_READ) {
		WRITE_ONCE(topic->dead, -EPIPE);
		queue_work(weir_memory_wq, &topic->teardown);
		return;
	}
	/*
	 * Readers see the hang-up only after the pending writes, so let each appender drain first.
	 */
	weir_for_each(part, &topic->partitions) {
		spin_lock(&part->lock);
		part->draining = true;
		weir_work_kick(&part->appender.work);
		spin_unlock(&part->lock);
	}
}

void weir_pipe_drained(struct weir_topic *topic)
{
	struct weir_partition *part;

	if (!atomic_dec_and_test(&topic->undrained))
		return;
	WRITE_ONCE(topic->ended, true);
	weir_for_each(part, &topic->partitions) {
		weir_with_lock(&part->lock, weir_partition_wake(part));
	}
}
