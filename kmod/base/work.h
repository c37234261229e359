/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_WORK_H
#define WEIR_WORK_H

#include <linux/spinlock.h>
#include <linux/timer.h>
#include <linux/workqueue.h>

/* Deferred work that can be asked for now, or by a deadline. The earliest request counts. */
struct weir_work {
	struct work_struct item;
	struct timer_list timer;
	struct workqueue_struct *wq;
	spinlock_t *lock; /* its owner's, which covers @stopped */
	bool stopped;
};

void weir_work_due(struct timer_list *timer);

/* A macro, so that lockdep sees each kind of work as a class of its own. */
#define weir_work_init(work, function, workqueue, owner_lock)  \
	do {                                                   \
		INIT_WORK(&(work)->item, function);            \
		timer_setup(&(work)->timer, weir_work_due, 0); \
		(work)->wq = workqueue;                        \
		(work)->lock = owner_lock;                     \
	} while (0)

void weir_work_kick(struct weir_work *work);
void weir_work_kick_in(struct weir_work *work, unsigned long delay);
/* Wait for a run that is under way, and ignore all later requests. */
void weir_work_stop(struct weir_work *work);

/*
 * Run a plain delayed work now or later. A @delay of 0 brings a pending run forward, and any
 * other leaves it as it is. Returns true if no run was pending.
 */
static inline bool weir_run_in(struct workqueue_struct *wq, struct delayed_work *work,
			       unsigned long delay)
{
	return delay ? queue_delayed_work(wq, work, delay) : !mod_delayed_work(wq, work, 0);
}

#endif /* WEIR_WORK_H */
