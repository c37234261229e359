// SPDX-License-Identifier: GPL-2.0
/*
 * Groups' offsets.
 *
 * They count against their user's limits, but not a cgroup's: that could stall an
 * allocation under a lock which other users' commits need.
 */

#include <linux/capability.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "books.h"
#include "cursor.h"
#include "ledger.h"
#include "reclaim.h"
#include "tail.h"
#include "user.h"

void weir_share_commit(struct weir_share *share, u64 offset)
{
	struct weir_partition *part = share->part;

	if (offset == share->committed)
		return;
	share->committed = offset;
	weir_books_changed(share->ledger);
	weir_reclaim_progress(part);
	if (share->follows || (part->held && part->nr && offset >= weir_segment_end(part->ring[0])))
		weir_job_kick(&part->keeper);
}

int weir_share_collect(struct weir_share *share)
{
	u64 commit = share->owner ? READ_ONCE(share->owner->position->commit) : WEIR_NO_OFFSET;

	if (commit == WEIR_NO_OFFSET)
		return 0;
	if (commit > share->part->end)
		weir_tail_observe(share->part);
	if (commit > share->part->end)
		return -ERANGE;
	weir_share_commit(share, commit);
	return 0;
}

int weir_share_watch(struct weir_share *share, u64 offset)
{
	if (!share->owner)
		return 0;
	share->owner->ring_at = min(share->owner->ring_at, offset);
	WRITE_ONCE(share->owner->position->ring_at, share->owner->ring_at);
	/* Pairs with the consumer's barrier: it sees the mark, or we see its commit. */
	smp_mb();
	return weir_share_collect(share);
}

void weir_share_count_loss(struct weir_share *share, const struct weir_gap *gap)
{
	u64 first = max(gap->first, share->lost_end), end = gap->first + gap->count;

	if (first >= end)
		return;
	share->lost += end - first;
	share->lost_end = end;
	weir_books_changed(share->ledger);
}

void weir_share_tell_rewind(struct weir_share *share, struct weir_gap *gap)
{
	*gap = (struct weir_gap){ .partition = share->part->index };
	if (!share->rewound)
		return;
	gap->cause = WEIR_LOSS_REWOUND;
	gap->first = share->rewound_to;
	gap->count = share->rewound;
	share->rewound = 0;
	weir_books_changed(share->ledger);
}

u64 weir_share_overrun(const struct weir_share *share)
{
	const struct weir_cursor *owner = share->owner;
	u64 start = weir_partition_start(share->part);
	u64 next = max(weir_share_next(share), share->lost_end);

	/* A member can read on to the end of a leased segment that has retired. */
	if (owner)
		next = max(next, owner->lease ? weir_segment_end(owner->lease) : owner->next);
	return share->part->dead ? 0 : start - min(next, start);
}

static void apply_duties(struct weir_share *share)
{
	const struct weir_ledger *ledger = share->ledger;
	bool consumes = (ledger->duties & WEIR_DUTY_HOLD) || ledger->holds_by_default;
	bool follows = ledger->duties & WEIR_DUTY_FOLLOW;
	struct weir_partition *part = share->part;

	spin_lock(&part->lock);
	list_del_init(&share->hold);
	if (consumes || follows)
		list_add_tail(&share->hold, &part->holds);
	else
		share->reset_end = 0;
	part->followers += follows - share->follows;
	share->consumes = consumes;
	share->follows = follows;
	share->in_sync &= follows;
	if (part->held)
		weir_job_kick(&part->keeper);
	spin_unlock(&part->lock);
}

void weir_ledger_apply_duties(struct weir_ledger *ledger)
{
	struct weir_share *share;
	unsigned long index;

	lockdep_assert_held(&ledger->topic->ledgers_lock);
	xa_for_each(&ledger->shares, index, share)
		apply_duties(share);
}

static int add_share(struct weir_ledger *ledger)
{
	struct weir_share *share;
	int err = weir_user_charge(ledger->user, WEIR_MEMORY, sizeof(*share));

	if (err)
		return err;
	share = kzalloc(sizeof(*share), GFP_KERNEL);
	if (share) {
		share->ledger = ledger;
		share->part = xa_load(&ledger->topic->partitions, ledger->nr_shares);
		/* A group is due all of a partition that was added after it began. */
		share->committed = ledger->partitions ? 0 : WEIR_NO_OFFSET;
		INIT_LIST_HEAD(&share->hold);
		weir_tasks_init(share);
	}
	if (!share || xa_insert(&ledger->shares, ledger->nr_shares, share, GFP_KERNEL)) {
		kfree(share);
		weir_user_uncharge(ledger->user, WEIR_MEMORY, sizeof(*share));
		return -ENOMEM;
	}
	ledger->nr_shares++;
	apply_duties(share);
	return 0;
}

int weir_ledger_grow(struct weir_ledger *ledger, u32 partitions)
{
	int err = 0;

	mutex_lock(&ledger->topic->ledgers_lock);
	while (!err && ledger->nr_shares < partitions)
		err = add_share(ledger);
	mutex_unlock(&ledger->topic->ledgers_lock);
	return err;
}

static void free_ledger(struct weir_ledger *ledger)
{
	struct weir_share *share;
	unsigned long index;

	list_del(&ledger->link);
	weir_task_file_close(ledger);
	xa_for_each(&ledger->shares, index, share) {
		weir_tasks_clear(share);
		weir_user_uncharge(ledger->user, WEIR_MEMORY, sizeof(*share));
		kfree(share);
	}
	xa_destroy(&ledger->shares);
	weir_user_uncharge(ledger->user, WEIR_GROUPS, 1);
	weir_user_put(ledger->user);
	kfree(ledger);
}

void weir_ledgers_free(struct weir_topic *topic)
{
	struct weir_ledger *ledger, *next;

	list_for_each_entry_safe(ledger, next, &topic->ledgers, link)
		free_ledger(ledger);
}

static struct weir_ledger *find(struct weir_topic *topic, kuid_t uid, const char *name)
{
	struct weir_ledger *ledger;

	list_for_each_entry(ledger, &topic->ledgers, link)
		if (uid_eq(weir_user_uid(ledger->user), uid) && !strcmp(ledger->name, name))
			return ledger;
	return NULL;
}

struct weir_ledger *weir_ledger_find(struct weir_topic *topic, kuid_t uid, const char *name)
{
	struct weir_ledger *ledger;

	mutex_lock(&topic->ledgers_lock);
	ledger = find(topic, uid, name);
	if (ledger)
		ledger->pins++;
	mutex_unlock(&topic->ledgers_lock);
	return ledger;
}

int weir_ledger_user(u32 number, kuid_t *uid)
{
	*uid = number == U32_MAX ? current_euid() : make_kuid(current_user_ns(), number);
	if (!uid_valid(*uid))
		return -EINVAL;
	return uid_eq(*uid, current_euid()) || capable(CAP_SYS_ADMIN) ? 0 : -EPERM;
}

static struct weir_ledger *find_or_add(struct weir_topic *topic, kuid_t uid, const char *name)
{
	struct weir_ledger *ledger = find(topic, uid, name);
	struct weir_user *user;
	int err;

	if (ledger)
		return ledger;
	user = weir_user_find(uid);
	ledger = kzalloc(sizeof(*ledger), GFP_KERNEL);
	err = user && ledger ? weir_user_charge(user, WEIR_GROUPS, 1) : -ENOMEM;
	if (err) {
		kfree(ledger);
		weir_user_put(user);
		return ERR_PTR(err);
	}
	ledger->topic = topic;
	ledger->user = user;
	ledger->task_account.user = user;
	strscpy(ledger->name, name, sizeof(ledger->name));
	ledger->id = get_random_u64();
	ledger->serial = topic->next_ledger++;
	xa_init(&ledger->shares);
	INIT_LIST_HEAD(&ledger->subscriptions);
	list_add_tail(&ledger->link, &topic->ledgers);
	return ledger;
}

struct weir_ledger *weir_ledger_pin(struct weir_topic *topic, kuid_t uid, const char *name,
				    u32 partitions)
{
	struct weir_ledger *ledger;
	int err;

	mutex_lock(&topic->ledgers_lock);
	ledger = find_or_add(topic, uid, name);
	if (!IS_ERR(ledger))
		ledger->pins++;
	mutex_unlock(&topic->ledgers_lock);
	err = IS_ERR(ledger) ? 0 : weir_ledger_grow(ledger, partitions);
	if (!err)
		return ledger;
	weir_ledger_unpin(ledger);
	return ERR_PTR(err);
}

struct weir_ledger *weir_ledger_pin_next(struct weir_topic *topic, unsigned long serial)
{
	struct weir_ledger *ledger, *found = NULL;

	mutex_lock(&topic->ledgers_lock);
	list_for_each_entry(ledger, &topic->ledgers, link) {
		if (ledger->serial >= serial) {
			found = ledger;
			found->pins++;
			break;
		}
	}
	mutex_unlock(&topic->ledgers_lock);
	return found;
}

bool weir_ledger_is_blank(struct weir_ledger *ledger)
{
	struct weir_share *share;
	unsigned long index;

	xa_for_each(&ledger->shares, index, share)
		if (READ_ONCE(share->committed) != WEIR_NO_OFFSET)
			return false;
	return true;
}

void weir_ledger_repin(struct weir_ledger *ledger)
{
	mutex_lock(&ledger->topic->ledgers_lock);
	ledger->pins++;
	mutex_unlock(&ledger->topic->ledgers_lock);
}

void weir_ledger_unpin(struct weir_ledger *ledger)
{
	struct weir_topic *topic = ledger->topic;

	mutex_lock(&topic->ledgers_lock);
	if (!--ledger->pins && !ledger->duties && !ledger->in_store &&
	    weir_ledger_is_blank(ledger)) {
		/* Take its shares off their partitions' lists. */
		ledger->holds_by_default = false;
		weir_ledger_apply_duties(ledger);
		free_ledger(ledger);
	}
	mutex_unlock(&topic->ledgers_lock);
}
