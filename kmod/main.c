// SPDX-License-Identifier: GPL-2.0
/*
 * weir: a partitioned log in the kernel. docs/internals/design.md has the map and the lock order.
 */

#include <linux/module.h>

#include "base/codec.h"
#include "base/workqueue.h"
#include "dev/stream.h"
#include "dev/ticker.h"
#include "netlink/netlink.h"
#include "store/node.h"
#include "store/store.h"

static int open_node(struct inode *inode, struct file *file)
{
	/* Only the node's attributes are watched, and no read or write should pay for that. */
	file->f_mode = (file->f_mode & ~FMODE_FSNOTIFY_MASK) | FMODE_NONOTIFY;
	/* All are ours, so the file's hold on the module carries over. */
	file->f_op = iminor(inode) == WEIR_CONTROL_MINOR ? &weir_control_fops : &weir_device_fops;
	return file->f_op->open(inode, file);
}

static const struct file_operations node_fops = {
	.owner = THIS_MODULE,
	.open = open_node,
};

static int __init weir_init(void)
{
	int err = weir_workqueues_init();

	if (err)
		return err;
	weir_sender_init();
	weir_codec_init();
	weir_crc32c_init();
	err = weir_ticker_init();
	if (err)
		goto err_queues;
	err = weir_node_watch_init();
	if (err)
		goto err_ticker;
	err = weir_nodes_init(&node_fops);
	if (err)
		goto err_watch;
	err = weir_netlink_init();
	if (err)
		goto err_nodes;
	weir_store_init();
	return 0;

err_nodes:
	weir_nodes_exit();
err_watch:
	weir_node_watch_exit();
err_ticker:
	weir_ticker_exit();
err_queues:
	weir_workqueues_exit();
	weir_crc32c_exit();
	return err;
}

static void __exit weir_exit(void)
{
	weir_netlink_exit();
	weir_store_exit();
	weir_unload_wait();
	weir_node_watch_exit();
	weir_nodes_exit();
	weir_ticker_exit();
	weir_workqueues_exit();
	weir_codec_exit();
	weir_crc32c_exit();
}

module_init(weir_init);
module_exit(weir_exit);
MODULE_DESCRIPTION("A partitioned log with no broker process");
MODULE_LICENSE("GPL");
MODULE_VERSION("0.2.0");
