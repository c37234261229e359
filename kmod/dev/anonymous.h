/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_ANONYMOUS_H
#define WEIR_ANONYMOUS_H

#include <linux/fs.h>

/* /dev/weir-control, which makes them. */
extern const struct file_operations weir_control_fops;

#endif /* WEIR_ANONYMOUS_H */
