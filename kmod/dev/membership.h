/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_MEMBERSHIP_H
#define WEIR_MEMBERSHIP_H

#include "group/offsets.h"

struct weir_handle;
struct weir_handle_topic;

/* The handles of one user that consume under one name. It lasts while there are any. */
struct weir_group {
	struct list_head link;
	kuid_t uid;
	char name[WEIR_NAME_MAX + 1];
	enum weir_sharing sharing;
	const struct pid *coordinator; /* or NULL: the process that has all of its handles */
	u32 refs; /* under the lock of the list */

	struct mutex lock; /* covers the rest, and who has which partition */
	struct list_head members;
	struct list_head offsets_list; /* by topic name */
};

/* A consumer's part in a group. Under the group's lock. */
struct weir_membership {
	struct weir_group *group;
	struct list_head link;
	u64 id; /* rises with the time of joining */
	u32 load; /* partitions that it should have */
	bool expelled;
	bool has_news;
	bool may_change; /* WEIR_READ_CHANGE_GROUP */
	bool has_filter; /* it has said what its @filter is */
	char filter[WEIR_GROUP_FILTER_SIZE];

	struct delayed_work watchdog;
	unsigned long interval;
	unsigned long stuck_since;
	bool stuck;
	u32 polls;
};

/* Joining and subscribing may come before the handle is shared. The rest assert its lock. */

int weir_group_join(struct weir_handle *handle, const struct weir_consumer_args *args);
int weir_group_subscribe(struct weir_handle *handle, struct weir_handle_topic *htopic);
/* Leave the group, once the handle's cursors have been closed. */
void weir_group_leave(struct weir_handle *handle);
int weir_group_next_assignment(struct weir_handle *handle, struct weir_assignment *assignment);
/* Make @cursor, which is a queue worker's and new, work on its partition. */
int weir_group_attach(struct weir_handle_topic *htopic, struct weir_cursor *cursor);
/* @cursor is about to close. */
void weir_group_detach(struct weir_handle *handle, struct weir_cursor *cursor);
int weir_group_collect(struct weir_handle *handle);

static inline bool weir_group_is_coordinator(const struct weir_membership *member)
{
	return member->group && member->group->coordinator;
}

/* The group partition that the coordinator @handle commits to. */
struct weir_group_partition *weir_group_coordinated(struct weir_handle *handle, u32 topic,
						    u32 partition);
/* WEIR_IOC_SET_OFFSET. */
int weir_group_set_offset(struct weir_handle *handle, const struct weir_set_offset *set);

/* In assign.c: set each group partition's target. */
void weir_group_assign(struct weir_group *group);

#endif /* WEIR_MEMBERSHIP_H */
