/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_DISCARD_H
#define WEIR_DISCARD_H

#include "config.h"

/*
 * -ENOTEMPTY, with the counts in @why, if changing to @config would remove records that the
 * present settings keep, or would stop holding records for a group or reader that needs them.
 * For the control worker, once the groups that @config declares are on the partitions' lists.
 */
int weir_discard_check(struct weir_topic *topic, const struct weir_config *config,
		       struct weir_reason *why);

#endif /* WEIR_DISCARD_H */
