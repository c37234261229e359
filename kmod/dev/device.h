/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_DEVICE_H
#define WEIR_DEVICE_H

#include <linux/fs.h>

#include "topic/topic.h"

extern const struct file_operations weir_device_fops;

/* A file for one end of an anonymous topic, which works as an open node does. */
struct file *weir_device_open_end(struct weir_topic *topic, enum weir_pipe_end end);

/* In anonymous.c. */

/* /dev/weir-control, which makes them. */
extern const struct file_operations weir_control_fops;

#endif /* WEIR_DEVICE_H */
