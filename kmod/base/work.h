/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_JOB_H
#define WEIR_JOB_H

#include <linux/spinlock.h>
#include <linux/timer.h>
#include <linux/workqueue.h>

struct weir_job {
	struct work_struct work;
	struct timer_list timer;
	struct workqueue_struct *wq;
	bool stopped;
};

void weir_job_due(struct timer_list *timer);

/* A macro, so that lockdep sees each kind of job as a class of its own. */
#define weir_job_init(job, function, queue)                  \
	do {                                                 \
		INIT_WORK(&(job)->work, function);           \
		timer_setup(&(job)->timer, weir_job_due, 0); \
		(job)->wq = queue;                           \
	} while (0)

/* For good. @lock is the one that its owner holds for the other two. */
void weir_job_stop(struct weir_job *job, spinlock_t *lock);
void weir_job_kick(struct weir_job *job);
void weir_job_kick_in(struct weir_job *job, unsigned long delay);

#endif /* WEIR_JOB_H */
