/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_METER_H
#define WEIR_METER_H

#include <linux/hashtable.h>
#include <linux/workqueue.h>

struct weir_partition;
struct weir_sender;
struct weir_topic;

enum weir_drop_cause {
	WEIR_DROP_RATE,
	WEIR_DROP_FULL,
	WEIR_DROP_CAUSES
};

/* What a cgroup, or a user, has sent to a topic. */
struct weir_tally {
	u64 id; /* 0 for all those that have none of their own */
	struct weir_sender *sender; /* the latest */
	u64 records;
	u64 bytes;
	u64 dropped;
	bool by_uid; /* it is a user's, whatever the cgroup */
};

struct weir_account {
	struct weir_tally tally;
	struct list_head link; /* by id */
	struct hlist_node hashed;
	unsigned long used;
	u64 paid_until; /* its records so far take up its rate until then */
	u64 window; /* how far ahead that may be, */
	u32 cost; /* and what each record adds, when it was last charged */
	u64 untold[WEIR_DROP_CAUSES];
	u32 partition; /* where to tell of those */
};

struct weir_meter {
	spinlock_t lock; /* covers the rest */
	struct list_head accounts;
	DECLARE_HASHTABLE(table, 5);
	struct weir_account others;
	u32 nr;
	u64 last_id;
	struct delayed_work herald;
	bool closed;
};

void weir_meter_init(struct weir_topic *topic);
/* Tell of the last drops, unless @discard. */
void weir_meter_close(struct weir_topic *topic, bool discard);
void weir_meter_free(struct weir_topic *topic);

/* None of these sleeps. */

/* How many of @count records @sender's rate allows now. They are counted against it. */
u32 weir_meter_take(struct weir_topic *topic, struct weir_sender *sender, u32 count);
/* Count more against it whatever it allows, or with a negative @count give some back. */
void weir_meter_adjust(struct weir_topic *topic, struct weir_sender *sender, s32 count);
/* Takes a NULL @sender. */
void weir_meter_appended(struct weir_topic *topic, struct weir_sender *sender, u32 count,
			 u32 bytes);
void weir_meter_dropped(struct weir_partition *part, struct weir_sender *sender, u32 count,
			enum weir_drop_cause cause);
/* Copy the first tally from @id on, with a reference to its sender. */
bool weir_meter_next(struct weir_topic *topic, u64 id, struct weir_tally *tally);

#endif /* WEIR_METER_H */
