// SPDX-License-Identifier: GPL-2.0
/* Work that can be asked for now, or by some time at the latest. */

#include "job.h"

void weir_job_kick(struct weir_job *job)
{
	if (!job->stopped)
		queue_work(job->wq, &job->work);
}

void weir_job_kick_in(struct weir_job *job, unsigned long delay)
{
	if (!job->stopped)
		timer_reduce(&job->timer, jiffies + delay);
}

void weir_job_due(struct timer_list *timer)
{
	struct weir_job *job = container_of(timer, struct weir_job, timer);

	queue_work(job->wq, &job->work);
}

void weir_job_stop(struct weir_job *job, spinlock_t *lock)
{
	spin_lock(lock);
	job->stopped = true;
	spin_unlock(lock);
	timer_delete_sync(&job->timer);
	cancel_work_sync(&job->work);
}
