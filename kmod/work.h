/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_WORK_H
#define WEIR_WORK_H

#include <linux/workqueue.h>

/* Work that may enter the store's file system, and hang there while it is frozen. */
extern struct workqueue_struct *weir_disk_wq;
/* Work that never does. */
extern struct workqueue_struct *weir_memory_wq;
/* Changes to the store and its topics, one at a time. */
extern struct workqueue_struct *weir_control_wq;

/* Something that may outlive its descriptors has begun, or ended. Unloading waits for it. */
void weir_work_owed(void);
void weir_work_done(void);
void weir_work_wait(void);

int weir_work_init(void);
void weir_work_exit(void);

#endif /* WEIR_WORK_H */
