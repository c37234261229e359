/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_LEDGER_H
#define WEIR_LEDGER_H

#include "task_file.h"
#include "tasks.h"
#include "topic.h"

struct weir_cursor;
struct weir_subscription;

/* A group's place in one partition. */
struct weir_share {
	struct weir_ledger *ledger;
	struct weir_partition *part;

	/* Under the partition's lock. */
	struct list_head hold; /* in the partition's list, if the group holds the ring */
	struct weir_cursor *owner;
	u64 owner_id; /* its member */
	u64 committed; /* or WEIR_NO_OFFSET */
	u64 saved; /* what a power cut would leave of @committed; 0 for none */
	u64 saving; /* and what the save under way will */
	u64 reset_end; /* see struct weir_disk_share_state */
	u64 lost;
	u64 lost_end; /* so that one overrun counts once */
	u64 rewound; /* still to be told */
	u64 rewound_to;
	u64 stamp; /* of the last claim that took effect */
	u32 claims; /* by commits under way, which the next owner must wait for */
	bool awaited; /* and does */
	bool consumes; /* it holds the ring, and not just as a follower */
	bool follows;
	bool in_sync;
	u64 goal; /* a follower that is behind is in sync if it gets here in time; or 0 */
	unsigned long goal_set;

	/* Under the group's lock. */
	struct weir_subscription *holder; /* whose cursor @owner is */
	struct weir_subscription *target; /* who should have it */
	bool revoked; /* @holder has been asked to let go */

	struct weir_tasks tasks;
};

/* A group's offsets in one topic. It outlives the group's members, and the module. */
struct weir_ledger {
	struct weir_topic *topic;
	struct weir_user *user;
	char name[WEIR_NAME_MAX + 1];
	u64 id; /* names its file */
	unsigned long serial; /* rises along the topic's list */
	struct xarray shares; /* by partition; only grows */

	/* Under the topic's @ledgers_lock. */
	struct list_head link;
	u32 pins;
	u32 nr_shares;
	unsigned int duties; /* enum weir_duty, as its topic declares them */
	bool holds_by_default; /* see enum weir_default_hold */
	bool in_store;
	enum weir_sharing sharing; /* WEIR_SHARE_DEFAULT until it has had a member */
	u32 partitions; /* the topic's when the group began; 0 until then */
	bool has_filter; /* see WEIR_GROUP_HAS_FILTER */
	char filter[WEIR_GROUP_FILTER_SIZE];
	struct list_head subscriptions; /* by member; changes under the group's lock too */

	/* Under the group's lock. */
	struct list_head group_link;
	u32 nr_assigned;

	/* Under the topic's @books_lock. */
	u64 changes;
	u64 attempted; /* the bookkeeper has tried to save this many */
	u64 saved;
	int error;

	struct weir_task_account task_account;

	/* The bookkeeper's own. */
	struct weir_task_file task_file;
	struct weir_twin twin;
	char file_name[WEIR_FILE_NAME_SIZE];
};

/* Find or make the ledger, with a share for each of @partitions. It stays until it is unpinned. */
struct weir_ledger *weir_ledger_pin(struct weir_topic *topic, kuid_t uid, const char *name,
				    u32 partitions);
/* Pinned, or NULL if there is none. */
struct weir_ledger *weir_ledger_find(struct weir_topic *topic, kuid_t uid, const char *name);
/* The user that a request names with @number. -EPERM for another's, without CAP_SYS_ADMIN. */
int weir_ledger_user(u32 number, kuid_t *uid);
/* The first one from @serial on, pinned; or NULL. */
struct weir_ledger *weir_ledger_pin_next(struct weir_topic *topic, unsigned long serial);
void weir_ledger_unpin(struct weir_ledger *ledger);
/* For one who knows it to be pinned already. */
void weir_ledger_repin(struct weir_ledger *ledger);
int weir_ledger_grow(struct weir_ledger *ledger, u32 partitions);
/* Does it hold no offset? */
bool weir_ledger_is_blank(struct weir_ledger *ledger);

/* Have it hold the ring or not, as its duties say. Needs the topic's @ledgers_lock. */
void weir_ledger_apply_duties(struct weir_ledger *ledger);

void weir_ledgers_free(struct weir_topic *topic);

/* These need the partition's lock. */

void weir_share_commit(struct weir_share *share, u64 offset);
/* Take in its owner's commit. -ERANGE if that is past the end. */
int weir_share_collect(struct weir_share *share);
/* The same, and have the owner ring for any commit from @offset on. */
int weir_share_watch(struct weir_share *share, u64 offset);
void weir_share_count_loss(struct weir_share *share, const struct weir_gap *gap);
/* Say once, in @gap, that its offset was pulled back. */
void weir_share_tell_rewind(struct weir_share *share, struct weir_gap *gap);
/* How many records retired before it read them, that no member has been told of. */
u64 weir_share_overrun(const struct weir_share *share);

static inline u64 weir_share_next(const struct weir_share *share)
{
	return share->committed == WEIR_NO_OFFSET ? weir_partition_start(share->part) :
						    share->committed;
}

#endif /* WEIR_LEDGER_H */
