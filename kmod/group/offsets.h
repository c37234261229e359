/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_OFFSETS_H
#define WEIR_OFFSETS_H

#include "group/group_partition.h"
#include "group/job_file.h"

/* A member's part in one topic of its group. */
struct weir_subscription {
	struct list_head link;
	struct weir_handle *handle; /* only dev/ looks into it */
	struct weir_client *client;
	struct weir_group_offsets *offsets;
	u32 topic; /* index in the handle */
	bool active; /* it can be assigned partitions */
};

/* A group's offsets in one topic. It outlives the group's members, and the module. */
struct weir_group_offsets {
	struct weir_topic *topic;
	struct weir_user *user;
	char name[WEIR_NAME_MAX + 1];
	u64 id; /* names its file */
	unsigned long serial; /* rises along the topic's list */
	struct xarray gparts; /* by partition; only grows */

	/* Under the topic's @offsets_lock. */
	struct list_head link;
	u32 refs;
	u32 nr_gparts;
	unsigned int duties; /* enum weir_duty, as its topic declares them */
	bool holds_by_default; /* see enum weir_default_hold */
	bool in_store;
	enum weir_sharing sharing; /* WEIR_SHARE_DEFAULT until it has had a member */
	u32 partitions; /* the topic's when the group began; 0 until then */
	bool coordinated; /* see WEIR_COMMITTED_COORDINATED */
	bool has_filter; /* see WEIR_GROUP_HAS_FILTER */
	char filter[WEIR_GROUP_FILTER_SIZE];
	struct list_head subscriptions; /* by member; changes under the group's lock too */

	/* Under the group's lock. */
	struct list_head group_link;
	u32 nr_assigned;

	/* Under the topic's @checkpoint.lock. */
	u64 changes;
	u64 attempted; /* a checkpoint has tried to save this many changes */
	u64 saved;
	int error;

	struct weir_job_account job_account;

	/* The offset checkpoint's own. */
	struct weir_job_file job_file;
	struct weir_metafile metafile;
	char file_name[WEIR_FILE_NAME_SIZE];
};

/* Is the group due every record of a partition that is added from now on? */
static inline bool weir_offsets_read_added(const struct weir_group_offsets *offsets)
{
	return READ_ONCE(offsets->partitions) && !READ_ONCE(offsets->coordinated);
}

/* Find or make a group's offsets, with @partitions group partitions. Returns a reference. */
struct weir_group_offsets *weir_offsets_open(struct weir_topic *topic, kuid_t uid, const char *name,
					     u32 partitions);
/* With a reference, or NULL if there are none. */
struct weir_group_offsets *weir_offsets_find(struct weir_topic *topic, kuid_t uid,
					     const char *name);
/* The user that a request names with @number. -EPERM for another's, without CAP_SYS_ADMIN. */
int weir_offsets_user(u32 number, kuid_t *uid);
/* The first from @serial on, with a reference; or NULL. */
struct weir_group_offsets *weir_offsets_get_next(struct weir_topic *topic, unsigned long serial);
void weir_offsets_put(struct weir_group_offsets *offsets);
/* Take another reference, while one is held. */
void weir_offsets_get(struct weir_group_offsets *offsets);
int weir_offsets_grow(struct weir_group_offsets *offsets, u32 partitions);
/* Has the group no committed offset in any partition? */
bool weir_offsets_is_blank(struct weir_group_offsets *offsets);
/* WEIR_IOC_COMMITTED. */
int weir_offsets_committed(struct weir_topic *topic, struct weir_committed *query);

/* Pin each partition's ring, or unpin it, as the group's duties say. */
void weir_offsets_apply_duties(struct weir_group_offsets *offsets);

void weir_offsets_free_all(struct weir_topic *topic);

/* In job_admin.c. */

/* WEIR_IOC_JOBS. */
int weir_jobs(struct weir_topic *topic, struct weir_jobs *jobs);

/* In reset.c. */

/* WEIR_IOC_RESET. */
int weir_reset(struct weir_topic *topic, const struct weir_reset *reset);
/* Have every queue give up its jobs below the start, in the @count partitions from @first on. */
void weir_queues_expire(struct weir_topic *topic, u32 first, u32 count);

#endif /* WEIR_OFFSETS_H */
