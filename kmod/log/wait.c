// SPDX-License-Identifier: GPL-2.0
/* Sleeping until a partition changes. */

#include <linux/sched/signal.h>

#include "base/workqueue.h"
#include "log/partition.h"

void weir_partition_wake(struct weir_partition *part)
{
	struct weir_sleeper *sleeper, *next;

	lockdep_assert_held(&part->lock);
	list_for_each_entry_safe(sleeper, next, &part->sleepers, link) {
		list_del_init(&sleeper->link);
		if (sleeper->armed)
			WRITE_ONCE(*sleeper->armed, 0);
		wake_up_all(sleeper->wait);
	}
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
