/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_LIFECYCLE_H
#define WEIR_LIFECYCLE_H

#include "topic/topic.h"

/* Making, changing and stopping a topic. A named topic is changed under its @change_lock. */

/* Allocate a topic with no partition yet, and the caller's credentials. */
struct weir_topic *weir_topic_alloc(const char *name, u64 id, u32 minor, u32 flags,
				    struct mem_cgroup *memcg);
/* Count a topic that is not shared yet against the quota of @creator, unless that is 0. */
int weir_topic_set_creator(struct weir_topic *topic, u32 creator);
/* Make the partitions up to @count that are missing. No client sees them yet. */
int weir_topic_grow(struct weir_topic *topic, u32 count);
/* The settings have changed: have the topic's works and its clients look again. */
void weir_topic_changed(struct weir_topic *topic);
/* End its service. With @discard nothing more is appended or synced, and its records go. */
void weir_topic_stop(struct weir_topic *topic, int reason, bool discard);

/* In topic_read.c. */

/* Read the topic in @dir, named @id, with its partitions' state. -ENOENT if there never was one. */
struct weir_topic *weir_topic_read(const struct path *dir, u64 id, struct mem_cgroup *memcg,
				   struct weir_reason *why);
/*
 * For one that cannot be read: if a copy of its file still has a name, fill in the empty @name, and
 * the creator, size and partitions in @config. No checksum vouches for them.
 */
void weir_topic_read_remains(const struct path *dir, char *name, struct weir_config *config);

/* In discard.c. */

/*
 * -ENOTEMPTY, with the counts in @why, if changing to @config would remove records that the
 * present settings keep, or would stop holding records for a group or reader that needs them.
 * That passes if it is @allowed. -ERANGE never does: a compacted topic would not fit its budget.
 * Call it under @change_lock, once the groups that @config declares are on the partitions' lists.
 */
int weir_discard_check(struct weir_topic *topic, const struct weir_config *config, bool allowed,
		       struct weir_reason *why);

/* In recover.c. */

/*
 * Rebuild the rings of a topic whose settings have been read, before any client
 * can see it. Every segment ends up sealed, and every partition paused. Without
 * @clean, or if the topic was restored from a copy, epochs rise.
 */
int weir_recover(struct weir_topic *topic, bool clean);
/*
 * Keep a partition out of service, once its ring is released. Its files stay as
 * they are, and the next load takes the stop for unclean and tries again.
 */
void weir_recover_set_aside(struct weir_partition *part);
/* Before clients get in, wait for the next second, so that a later restore gets a higher epoch. */
void weir_recover_finish(void);

/* In recover_ids.c. */

/* Once the ring is loaded. -EIO if some are unreadable, and that loss was not accepted. */
int weir_recover_producer_ids(struct weir_partition *part);

#endif /* WEIR_LIFECYCLE_H */
