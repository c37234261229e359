// SPDX-License-Identifier: GPL-2.0
/* weir: a partitioned log in the kernel. docs/design.md has the map and the lock order. */

#include <linux/module.h>
#include <linux/wait_bit.h>

#include "codec.h"
#include "device.h"
#include "netlink.h"
#include "node.h"
#include "sender.h"
#include "store.h"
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

static void destroy_queues(void)
{
	/* Work on each may queue more on the next. */
	if (weir_control_wq)
		destroy_workqueue(weir_control_wq);
	if (weir_disk_wq)
		destroy_workqueue(weir_disk_wq);
	if (weir_memory_wq)
		destroy_workqueue(weir_memory_wq);
}

static int __init weir_init(void)
{
	int err = -ENOMEM;

	weir_sender_init();
	weir_codec_init();
	weir_crc32c_init();
	weir_memory_wq = alloc_workqueue("weir-memory", WQ_UNBOUND, 0);
	weir_disk_wq = alloc_workqueue("weir-disk", WQ_UNBOUND, 0);
	weir_control_wq = alloc_ordered_workqueue("weir-control", 0);
	if (!weir_memory_wq || !weir_disk_wq || !weir_control_wq)
		goto err_queues;
	err = weir_nodes_init(&weir_device_fops);
	if (err)
		goto err_queues;
	err = weir_netlink_init();
	if (err)
		goto err_nodes;
	weir_store_init();
	return 0;

err_nodes:
	weir_nodes_exit();
err_queues:
	destroy_queues();
	weir_crc32c_exit();
	return err;
}

static void __exit weir_exit(void)
{
	weir_netlink_exit();
	weir_store_exit();
	wait_var_event(&owed, !atomic_read(&owed));
	weir_nodes_exit();
	destroy_queues();
	weir_codec_exit();
	weir_crc32c_exit();
}

module_init(weir_init);
module_exit(weir_exit);
MODULE_DESCRIPTION("A partitioned log with no broker process");
MODULE_LICENSE("GPL");
MODULE_VERSION("0.1.0");
