/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RATE_LIMIT_H
#define WEIR_RATE_LIMIT_H

#include <linux/hashtable.h>
#include <linux/workqueue.h>

struct weir_sender;
struct weir_topic;

enum weir_drop_cause {
	WEIR_DROP_RATE,
	WEIR_DROP_FULL,
	WEIR_DROP_CAUSES
};

/* What a cgroup, or a user, has sent to a topic. */
struct weir_sender_stats {
	u64 id; /* 0 for the account that senders share when the table is full */
	struct weir_sender *sender; /* the latest */
	u64 records;
	u64 bytes;
	u64 dropped;
	bool by_uid; /* it is a user's, whatever the cgroup */
};

struct weir_account {
	struct weir_sender_stats stats;
	struct list_head link; /* by id */
	struct hlist_node hashed;
	unsigned long used;
	u64 paid_until; /* the time until which its records so far use up its rate */
	u64 window; /* how far ahead of now @paid_until may be */
	u32 cost; /* the nanoseconds that a record added at the last charge */
	u64 unreported[WEIR_DROP_CAUSES];
	u32 partition; /* where to write the notice of @unreported drops */
};

struct weir_rate_limit {
	spinlock_t lock; /* covers the rest */
	struct list_head accounts;
	DECLARE_HASHTABLE(table, 5);
	struct weir_account others;
	u32 nr;
	u64 last_id;
	struct delayed_work notice_work; /* see drops/drop_notice.c */
	bool closed;
};

void weir_rate_limit_init(struct weir_topic *topic, work_func_t notice_work);
void weir_rate_limit_free(struct weir_topic *topic);

/* None of these sleeps. */

/* How many of @count records @sender's rate allows now. They are counted against it. */
u32 weir_rate_limit_take(struct weir_topic *topic, struct weir_sender *sender, u32 count);
/* Count more records against @sender's rate, even past it; a negative @count gives some back. */
void weir_rate_limit_adjust(struct weir_topic *topic, struct weir_sender *sender, s32 count);
/* Takes a NULL @sender. */
void weir_rate_limit_appended(struct weir_topic *topic, struct weir_sender *sender, u32 count,
			      u32 bytes);
void weir_rate_limit_dropped(struct weir_topic *topic, u32 partition, struct weir_sender *sender,
			     u32 count, enum weir_drop_cause cause);
/* Copy the statistics of the first account from @id on, with a reference to its sender. */
bool weir_rate_limit_next(struct weir_topic *topic, u64 id, struct weir_sender_stats *stats);

/* For the drop notice work. */

/* The first account from @id on; with @unreported, the first that has drops to report. */
struct weir_account *weir_rate_limit_find(struct weir_rate_limit *limiter, u64 id, bool unreported);
void weir_rate_limit_notice_later(struct weir_rate_limit *limiter);

static inline bool weir_account_has_unreported(const struct weir_account *account)
{
	return account->unreported[WEIR_DROP_RATE] || account->unreported[WEIR_DROP_FULL];
}

#endif /* WEIR_RATE_LIMIT_H */
