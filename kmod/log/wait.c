// SPDX-License-Identifier: GPL-2.0
/* Sleeping until a partition changes. */

#include <linux/sched/signal.h>

#include "base/workqueue.h"
#include "log/partition.h"

u32 weir_partition_unmark(struct weir_partition *part)
{
	struct weir_sleeper *sleeper;
	u32 nr = 0;

	lockdep_assert_held(&part->lock);
	list_for_each_entry(sleeper, &part->sleepers, link) {
		if (sleeper->armed)
			WRITE_ONCE(*sleeper->armed, 0);
		nr++;
	}
	return nr;
}

/*
 * With more sleepers than CPUs, one of them would take the waker's CPU. A direct producer would get
 * it back only when all had gone to sleep again, and so wake them all for every record. So a work
 * wakes such a crowd, and the producer gets ahead meanwhile.
 */
void weir_partition_wake(struct weir_partition *part)
{
	u32 nr = weir_partition_unmark(part);
	struct weir_sleeper *sleeper, *next;

	if (nr > num_online_cpus() && !part->dead && !current_work()) {
		queue_work(weir_memory_wq, &part->wake_work);
		return;
	}
	list_for_each_entry_safe(sleeper, next, &part->sleepers, link) {
		list_del_init(&sleeper->link);
		wake_up_all(sleeper->wait);
	}
}

void weir_partition_wake_work(struct work_struct *work)
{
	struct weir_partition *part = container_of(work, struct weir_partition, wake_work);

	weir_with_lock(&part->lock, weir_partition_wake(part));
}

int weir_partition_await(struct weir_partition *part, weir_range_check *check, u64 first, u64 end,
			 long timeout, unsigned int state)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	int verdict;

	if (state == TASK_KILLABLE)
		state = WEIR_TASK_KILLABLE;
	add_wait_queue(&part->wait, &wait);
	while ((verdict = check(part, first, end)) == 1 && timeout &&
	       !signal_pending_state(state, current))
		timeout = wait_woken(&wait, state, timeout);
	remove_wait_queue(&part->wait, &wait);
	if (verdict == 1)
		return timeout ? -EINTR : -ETIMEDOUT;
	return verdict;
}
