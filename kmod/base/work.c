// SPDX-License-Identifier: GPL-2.0
/* Work that can be asked for now, or by some time at the latest. */

#include "base/idioms.h"
#include "base/work.h"

void weir_work_kick(struct weir_work *work)
{
	lockdep_assert_held(work->lock);
	if (!work->stopped)
		queue_work(work->wq, &work->item);
}

void weir_work_kick_in(struct weir_work *work, unsigned long delay)
{
	unsigned long due = jiffies + delay;

	lockdep_assert_held(work->lock);
	/* timer_reduce() finds the same, but this is asked for at every write(). */
	if (timer_pending(&work->timer) && time_before_eq(READ_ONCE(work->timer.expires), due))
		return;
	if (!work->stopped)
		timer_reduce(&work->timer, due);
}

void weir_work_due(struct timer_list *timer)
{
	struct weir_work *work = container_of(timer, struct weir_work, timer);

	queue_work(work->wq, &work->item);
}

void weir_work_stop(struct weir_work *work)
{
	weir_with_lock(work->lock, work->stopped = true);
	timer_delete_sync(&work->timer);
	cancel_work_sync(&work->item);
}
