/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_GROUP_PARTITION_H
#define WEIR_GROUP_PARTITION_H

#include "group/queue.h"
#include "read/cursor.h"

/* A group partition: one group's offset and state in one partition. */
struct weir_group_partition {
	struct weir_retention_pin pin; /* under the partition's lock */
	struct weir_group_offsets *offsets;
	struct weir_partition *part;

	/* Under the partition's lock. */
	struct weir_cursor *owner;
	u64 owner_id; /* the id of @owner's member */
	u64 committed; /* or WEIR_NO_OFFSET */
	u64 tag; /* a coordinator's, for @committed */
	u64 saved; /* what a power cut would leave of @committed; 0 for none */
	u64 saving; /* and what the save under way will */
	u64 lost;
	u64 trimmed; /* the part of @lost that trims took */
	u64 lost_end; /* losses below this are counted already, so that none counts twice */
	u64 rewound; /* records that a power cut took from below its offset, not yet reported */
	u64 rewound_to;
	u64 stamp; /* of the last transaction input that took effect */
	u32 commits_in_flight; /* transactions whose verdict the next owner must wait for */
	bool awaited; /* a next owner is waiting for those */
	bool follows;
	struct weir_follower follower;

	/* Under the group's lock. */
	struct weir_subscription *holder; /* whose cursor @owner is */
	struct weir_subscription *target; /* who should have it */
	bool revoked; /* @holder has been asked to let go */

	struct weir_queue queue;
};

/* The group partition that @cursor owns, or helps with as a worker; or NULL. */
static inline struct weir_group_partition *weir_gpart_of(const struct weir_cursor *cursor)
{
	return cursor->group_pin ?
		       container_of(cursor->group_pin, struct weir_group_partition, pin) :
		       NULL;
}

/* These five take the partition's lock themselves, if they need it. */

void weir_gpart_init(struct weir_group_partition *gpart, struct weir_group_offsets *offsets,
		     struct weir_partition *part);
/* Pin the ring and follow it, or not, as its group's duties say. */
void weir_gpart_apply_duties(struct weir_group_partition *gpart);
/* A reader, with or without a group, is being told of @gap: count the loss, and send an event. */
void weir_gap_reported(struct weir_cursor *cursor, const struct weir_gap *gap);
/* Commit for a coordinator. */
int weir_gpart_set(struct weir_group_partition *gpart, u64 offset, u64 tag);
/* WEIR_IOC_SKIP. */
int weir_gpart_skip(struct weir_cursor *cursor, u64 first, u64 count);

void weir_gpart_commit(struct weir_group_partition *gpart, u64 offset);
/* The same for a coordinator. */
void weir_gpart_commit_tagged(struct weir_group_partition *gpart, u64 offset, u64 tag);
/* Read the commit in its owner's page, and apply it. -ERANGE if that is past the end. */
int weir_gpart_collect(struct weir_group_partition *gpart);
/* The same, and have the owner notify the kernel at any commit from @offset on. */
int weir_gpart_watch(struct weir_group_partition *gpart, u64 offset);
/* Say once, in @gap, that its offset was pulled back. */
void weir_gpart_report_rewind(struct weir_group_partition *gpart, struct weir_gap *gap);
/* Count @count records from @first to before @end as lost. Returns how many were trimmed. */
u64 weir_gpart_lose(struct weir_group_partition *gpart, u64 first, u64 end, u64 count);
/* How many records just before the start the group never read, and no member was told of. */
u64 weir_gpart_overrun(const struct weir_group_partition *gpart);

static inline u64 weir_gpart_next(const struct weir_group_partition *gpart)
{
	return gpart->committed == WEIR_NO_OFFSET ? weir_partition_start(gpart->part) :
						    gpart->committed;
}

/* The first offset that its queue has never given out. */
static inline u64 weir_gpart_undelivered(const struct weir_group_partition *gpart)
{
	lockdep_assert_held(&gpart->queue.lock);
	return max(gpart->queue.next_undelivered, weir_gpart_next(gpart));
}

#endif /* WEIR_GROUP_PARTITION_H */
