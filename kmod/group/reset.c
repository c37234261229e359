// SPDX-License-Identifier: GPL-2.0
/* Moving or forgetting the offsets of a group that has no member. */

#include <linux/slab.h>

#include "books.h"
#include "followers.h"
#include "holds.h"
#include "locate.h"
#include "reset.h"

static void reset_share(struct weir_share *share, u64 offset)
{
	struct weir_partition *part = share->part;
	bool forget = offset == WEIR_NO_OFFSET;

	spin_lock(&part->lock);
	if (share->follows && !forget)
		weir_followers_skip(part, weir_share_next(share), offset);
	/* A queue counts its losses job by job. */
	if (share->ledger->sharing != WEIR_SHARE_QUEUE)
		share->lost += weir_share_overrun(share);
	if (forget)
		share->lost = 0;
	share->saved = forget ? 0 : min(share->saved, offset);
	share->rewound = 0;
	share->lost_end = 0;
	share->reset_end = list_empty(&share->hold) ? 0 : part->end;
	spin_unlock(&part->lock);
	weir_tasks_reset(share, offset);
}

/* A group begins with its first reset, if it has had no member. */
static void reset_ledger(struct weir_ledger *ledger, bool forget)
{
	if (!forget) {
		ledger->partitions = ledger->partitions ?: ledger->nr_shares;
		return;
	}
	ledger->partitions = 0;
	ledger->has_filter = false;
	ledger->filter[0] = '\0';
	ledger->holds_by_default = false;
	WRITE_ONCE(ledger->sharing, WEIR_SHARE_DEFAULT);
	weir_ledger_apply_duties(ledger);
}

static bool is_in_use(struct weir_ledger *ledger)
{
	struct weir_share *share;
	unsigned long index;

	xa_for_each(&ledger->shares, index, share)
		if (READ_ONCE(share->claims))
			return true;
	return !list_empty(&ledger->subscriptions);
}

/* A queue counts a lost job when somebody looks, and after a reset nobody can. */
static void count_expired(struct weir_share *share)
{
	mutex_lock(&share->tasks.lock);
	if (READ_ONCE(share->ledger->sharing) == WEIR_SHARE_QUEUE)
		weir_tasks_expire(share);
	mutex_unlock(&share->tasks.lock);
}

/* With no @offsets, forget them. */
static int reset_shares(struct weir_ledger *ledger, u32 first, u32 count, const u64 *offsets)
{
	int err = 0, locked = weir_holds_lock_rewrites(ledger, READ_ONCE(ledger->sharing));

	if (locked < 0)
		return locked;
	for (u32 i = 0; i < count; i++)
		count_expired(xa_load(&ledger->shares, first + i));
	mutex_lock(&ledger->topic->ledgers_lock);
	if (is_in_use(ledger) || (!offsets && ledger->duties))
		err = -EBUSY;
	else if (!offsets && weir_ledger_is_blank(ledger))
		err = -ENOENT;
	if (!err)
		reset_ledger(ledger, !offsets);
	for (u32 i = 0; i < count && !err; i++)
		reset_share(xa_load(&ledger->shares, first + i),
			    offsets ? offsets[i] : WEIR_NO_OFFSET);
	mutex_unlock(&ledger->topic->ledgers_lock);
	if (locked)
		up_write(&ledger->topic->rewrite_lock);
	if (err)
		return err;
	weir_books_changed(ledger);
	return weir_books_sync(ledger, MAX_SCHEDULE_TIMEOUT);
}

static u64 *resolve_offsets(struct weir_topic *topic, const struct weir_reset *reset, u32 first,
			    u32 count)
{
	u64 *offsets = kvmalloc_array(count, sizeof(*offsets), GFP_KERNEL_ACCOUNT);
	int err = offsets ? 0 : -ENOMEM;

	for (u32 i = 0; i < count && !err; i++) {
		struct weir_seek seek = { .whence = reset->whence, .value = reset->value };

		err = weir_seek_check(&seek);
		if (!err)
			err = weir_seek_resolve(weir_topic_partition(topic, first + i), &seek);
		/* Records that were gone before the reset are no loss of the group's. */
		offsets[i] = max(seek.offset, seek.start);
	}
	if (!err)
		return offsets;
	kvfree(offsets);
	return ERR_PTR(err);
}

int weir_reset(struct weir_topic *topic, const struct weir_reset *reset)
{
	bool forget = reset->flags & WEIR_RESET_DELETE;
	bool all = reset->partition == WEIR_ALL_PARTITIONS;
	u32 partitions = weir_topic_partitions(topic);
	u32 first = all ? 0 : reset->partition, count = all ? partitions : 1;
	struct weir_ledger *ledger;
	u64 *offsets = NULL;
	kuid_t uid;
	int err;

	if ((reset->flags & ~WEIR_RESET_DELETE) ||
	    !weir_name_valid(reset->group, sizeof(reset->group)))
		return -EINVAL;
	if (forget && (!all || reset->whence || reset->value))
		return -EINVAL;
	err = weir_ledger_user(reset->uid, &uid);
	if (err)
		return err;
	if (first >= partitions)
		return -ENXIO;
	if (!forget)
		offsets = resolve_offsets(topic, reset, first, count);
	if (IS_ERR(offsets))
		return PTR_ERR(offsets);
	ledger = weir_ledger_pin(topic, uid, reset->group, partitions);
	err = IS_ERR(ledger) ? PTR_ERR(ledger) : reset_shares(ledger, first, count, offsets);
	if (!IS_ERR(ledger))
		weir_ledger_unpin(ledger);
	kvfree(offsets);
	return err;
}
