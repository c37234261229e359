// SPDX-License-Identifier: GPL-2.0
/* The work queues, and what unloading has to wait for. */

#include <linux/wait_bit.h>

#include "work.h"

struct workqueue_struct *weir_disk_wq;
struct workqueue_struct *weir_memory_wq;
struct workqueue_struct *weir_control_wq;

static atomic_t owed;

void weir_work_owed(void)
{
	atomic_inc(&owed);
}

void weir_work_done(void)
{
	if (atomic_dec_and_test(&owed))
		wake_up_var(&owed);
}

void weir_work_wait(void)
{
	wait_var_event(&owed, !atomic_read(&owed));
}

void weir_work_exit(void)
{
	/* Work on each may queue more on the next. */
	if (weir_control_wq)
		destroy_workqueue(weir_control_wq);
	if (weir_disk_wq)
		destroy_workqueue(weir_disk_wq);
	if (weir_memory_wq)
		destroy_workqueue(weir_memory_wq);
}

int __init weir_work_init(void)
{
	weir_memory_wq = alloc_workqueue("weir-memory", WQ_UNBOUND, WQ_MAX_ACTIVE);
	weir_disk_wq = alloc_workqueue("weir-disk", WQ_UNBOUND, 0);
	weir_control_wq = alloc_ordered_workqueue("weir-control", 0);
	if (weir_memory_wq && weir_disk_wq && weir_control_wq)
		return 0;
	weir_work_exit();
	return -ENOMEM;
}
