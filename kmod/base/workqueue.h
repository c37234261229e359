/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_WORKQUEUE_H
#define WEIR_WORKQUEUE_H

#include <linux/sched.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

/* Work that may enter the store's file system, and hang there while it is frozen. */
extern struct workqueue_struct *weir_disk_wq;
/* Work that never enters that file system. */
extern struct workqueue_struct *weir_memory_wq;
/* Changes to the store and to root's topics, one at a time. */
extern struct workqueue_struct *weir_control_wq;
/* Changes to topics that users created. They run side by side, since a user can make one slow. */
extern struct workqueue_struct *weir_request_wq;

/*
 * Unloading waits until each block is lifted. An object that can outlive its descriptors holds one.
 */
void weir_unload_block(void);
void weir_unload_unblock(void);
void weir_unload_wait(void);

/*
 * The queues are freezable, but so are a file system's own threads, which freeze at the same
 * moment. Work that then waits for one of those, or for other work, would make the freezer
 * fail. So work on the store is held back, and has ended, before the freezer starts.
 */
enum weir_io_kind {
	WEIR_IO_WAITER, /* it waits for writers, so it ends first */
	WEIR_IO_WRITER,
	WEIR_IO_KINDS
};

#define WEIR_SLEEP_RETRY (HZ / 10)

/* False if the system is going to sleep. The work must then come back after WEIR_SLEEP_RETRY. */
bool weir_io_begin(enum weir_io_kind kind);
/* For a client that is about to queue work on the store: wait until that may begin, or -EINTR. */
int weir_io_begin_killable(enum weir_io_kind kind);
void weir_io_end(enum weir_io_kind kind);

/* How a client waits for work that may be held back. It may hold locks that no worker needs. */
#define WEIR_TASK_KILLABLE (TASK_KILLABLE | TASK_FREEZABLE_UNSAFE)

#define weir_wait_killable(head, condition) wait_event_state(head, condition, WEIR_TASK_KILLABLE)
#define weir_wait_killable_timeout(head, condition, timeout)                                 \
	___wait_event(head, ___wait_cond_timeout(condition), WEIR_TASK_KILLABLE, 0, timeout, \
		      __ret = schedule_timeout(__ret))

int weir_workqueues_init(void);
void weir_workqueues_exit(void);

#endif /* WEIR_WORKQUEUE_H */
