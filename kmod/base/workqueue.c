// SPDX-License-Identifier: GPL-2.0
/* The work queues, and what unloading and system sleep have to wait for. */

#include <linux/suspend.h>
#include <linux/wait_bit.h>

#include "base/workqueue.h"

struct workqueue_struct *weir_disk_wq;
struct workqueue_struct *weir_memory_wq;
struct workqueue_struct *weir_control_wq;
struct workqueue_struct *weir_request_wq;

/* As long as the freezer itself waits. */
#define DRAIN_TIMEOUT (20 * HZ)

static atomic_t unload_blockers;

static atomic_t running[WEIR_IO_KINDS];
static bool held_back[WEIR_IO_KINDS];
static DECLARE_WAIT_QUEUE_HEAD(drained);
static DECLARE_WAIT_QUEUE_HEAD(resumed);

bool weir_io_begin(enum weir_io_kind kind)
{
	atomic_inc(&running[kind]);
	/* Pairs with the barrier in hold_back(): it sees this work, or this sees its flag. */
	smp_mb__after_atomic();
	if (!READ_ONCE(held_back[kind]))
		return true;
	weir_io_end(kind);
	return false;
}

int weir_io_begin_killable(enum weir_io_kind kind)
{
	while (!weir_io_begin(kind))
		if (weir_wait_killable(resumed, !READ_ONCE(held_back[kind])))
			return -EINTR;
	return 0;
}

void weir_io_end(enum weir_io_kind kind)
{
	if (atomic_dec_and_test(&running[kind]) && READ_ONCE(held_back[kind]))
		wake_up_all(&drained);
}

static bool hold_back(enum weir_io_kind kind)
{
	/* Pairs with the barriers in weir_io_begin() and weir_io_end(). */
	smp_store_mb(held_back[kind], true);
	return wait_event_timeout(drained, !atomic_read(&running[kind]), DRAIN_TIMEOUT);
}

static void resume(void)
{
	for (int kind = 0; kind < WEIR_IO_KINDS; kind++)
		WRITE_ONCE(held_back[kind], false);
	wake_up_all(&resumed);
}

static int on_sleep(struct notifier_block *block, unsigned long event, void *unused)
{
	switch (event) {
	case PM_SUSPEND_PREPARE:
	case PM_HIBERNATION_PREPARE:
	case PM_RESTORE_PREPARE:
		if (hold_back(WEIR_IO_WAITER) && hold_back(WEIR_IO_WRITER))
			return NOTIFY_OK;
		pr_err("the system cannot sleep: the store's disk is frozen, or does not answer\n");
		resume();
		return notifier_from_errno(-EBUSY);
	case PM_POST_SUSPEND:
	case PM_POST_HIBERNATION:
	case PM_POST_RESTORE:
		resume();
		return NOTIFY_OK;
	default:
		return NOTIFY_DONE;
	}
}

static struct notifier_block sleep_notifier = { .notifier_call = on_sleep };

void weir_unload_block(void)
{
	atomic_inc(&unload_blockers);
}

void weir_unload_unblock(void)
{
	if (atomic_dec_and_test(&unload_blockers))
		wake_up_var(&unload_blockers);
}

void weir_unload_wait(void)
{
	wait_var_event(&unload_blockers, !atomic_read(&unload_blockers));
}

void weir_workqueues_exit(void)
{
	unregister_pm_notifier(&sleep_notifier);
	/* Work on each may queue more on the next. */
	if (weir_control_wq)
		destroy_workqueue(weir_control_wq);
	if (weir_request_wq)
		destroy_workqueue(weir_request_wq);
	if (weir_disk_wq)
		destroy_workqueue(weir_disk_wq);
	if (weir_memory_wq)
		destroy_workqueue(weir_memory_wq);
}

int __init weir_workqueues_init(void)
{
	/* Nothing may be written to the store once a hibernation image has been taken. */
	weir_memory_wq = alloc_workqueue("weir-memory", WQ_UNBOUND | WQ_FREEZABLE, WQ_MAX_ACTIVE);
	weir_disk_wq = alloc_workqueue("weir-disk", WQ_UNBOUND | WQ_FREEZABLE, WQ_MAX_ACTIVE);
	weir_control_wq = alloc_ordered_workqueue("weir-control", WQ_FREEZABLE);
	weir_request_wq = alloc_workqueue("weir-request", WQ_UNBOUND | WQ_FREEZABLE, WQ_MAX_ACTIVE);
	if (weir_memory_wq && weir_disk_wq && weir_control_wq && weir_request_wq &&
	    !register_pm_notifier(&sleep_notifier))
		return 0;
	weir_workqueues_exit();
	return -ENOMEM;
}
