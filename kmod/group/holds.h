/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_HOLDS_H
#define WEIR_HOLDS_H

#include "group/offsets.h"

/* Whom a topic with @config is held for, other than the groups that it declares. */
enum weir_default_hold weir_default_hold(const struct weir_config *config);
/* Would the group hold the ring under @config, whether declared or by default? */
bool weir_holds_under(const struct weir_group_offsets *offsets, const struct weir_config *config);
/* Before @config is committed: let the groups that it declares hold the ring. */
int weir_holds_declare(struct weir_topic *topic, const struct weir_config *config);
/* After the commit, successful or not: have exactly those groups hold it that the settings name. */
void weir_holds_review(struct weir_topic *topic);
/*
 * A rewrite keeps only what the holding groups needed when it began. So if a group with this
 * @sharing would hold the ring, take the topic's @rewrite_lock and return 1. Else 0, or -EINTR.
 */
int weir_holds_lock_rewrites(struct weir_group_offsets *offsets, enum weir_sharing sharing);

/* Would a group with this @sharing take the records of a topic that is not held for it? */
bool weir_holds_exclude(const struct weir_group_offsets *offsets, enum weir_sharing sharing);
/* A member has come. From here on, whatever the group does not get is its loss. */
void weir_holds_begin(struct weir_group_offsets *offsets);

/* The holding group that is furthest behind, or NULL. */
struct weir_group_partition *weir_holds_slowest(struct weir_partition *part);

#endif /* WEIR_HOLDS_H */
