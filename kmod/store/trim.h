/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TRIM_H
#define WEIR_TRIM_H

#include <linux/weir.h>

struct weir_reason;
struct weir_topic;

/*
 * Remove the records before where a seek to @place would lead. As on a node, its cursor is a
 * partition or WEIR_ALL_PARTITIONS. No other change to @topic may be under way.
 */
int weir_trim(struct weir_topic *topic, const struct weir_seek *place, struct weir_reason *why);

#endif /* WEIR_TRIM_H */
