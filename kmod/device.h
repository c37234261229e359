/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_DEVICE_H
#define WEIR_DEVICE_H

#include <linux/fs.h>

struct weir_topic;

extern const struct file_operations weir_device_fops;

/* The topic of an open node, which lasts as long as @file; NULL for any other file. */
struct weir_topic *weir_device_topic(struct file *file);

#endif /* WEIR_DEVICE_H */
