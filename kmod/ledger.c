// SPDX-License-Identifier: GPL-2.0
/*
 * Groups' offsets, and the hold that declared groups have on a ring.
 *
 * They count against their user's limits, but not a cgroup's: that could stall an
 * allocation under a lock which other users' commits need.
 */

#include <linux/random.h>
#include <linux/slab.h>

#include "books.h"
#include "cursor.h"
#include "ledger.h"
#include "tail.h"
#include "user.h"

void weir_share_commit(struct weir_share *share, u64 offset)
{
	struct weir_partition *part = share->part;

	if (offset == share->committed)
		return;
	share->committed = offset;
	weir_books_changed(share->ledger);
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

struct weir_share *weir_shares_slowest(struct weir_partition *part)
{
	struct weir_share *share, *slowest = NULL;

	list_for_each_entry(share, &part->holds, hold) {
		weir_share_collect(share);
		if (!slowest || weir_share_next(share) < weir_share_next(slowest))
			slowest = share;
	}
	return slowest;
}

bool weir_shares_passed(struct weir_partition *part, u64 end)
{
	struct weir_share *share;
	bool passed = true;

	list_for_each_entry(share, &part->holds, hold) {
		weir_share_collect(share);
		if (weir_share_next(share) < end)
			weir_share_watch(share, end);
		passed &= weir_share_next(share) >= end;
	}
	return passed;
}

static void set_hold(struct weir_share *share, unsigned int duties)
{
	struct weir_partition *part = share->part;
	bool follows = duties & WEIR_DUTY_FOLLOW;

	spin_lock(&part->lock);
	list_del_init(&share->hold);
	if (duties)
		list_add_tail(&share->hold, &part->holds);
	part->followers += follows - share->follows;
	share->follows = follows;
	share->in_sync &= follows;
	spin_unlock(&part->lock);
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
		share->committed = WEIR_NO_OFFSET;
		INIT_LIST_HEAD(&share->hold);
		weir_tasks_init(share);
	}
	if (!share || xa_insert(&ledger->shares, ledger->nr_shares, share, GFP_KERNEL)) {
		kfree(share);
		weir_user_uncharge(ledger->user, WEIR_MEMORY, sizeof(*share));
		return -ENOMEM;
	}
	ledger->nr_shares++;
	set_hold(share, ledger->duties);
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

static struct weir_ledger *find_or_add(struct weir_topic *topic, kuid_t uid, const char *name)
{
	struct weir_ledger *ledger;
	struct weir_user *user;
	int err;

	list_for_each_entry(ledger, &topic->ledgers, link)
		if (uid_eq(weir_user_uid(ledger->user), uid) && !strcmp(ledger->name, name))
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
	if (!--ledger->pins && !ledger->duties && !ledger->in_store && weir_ledger_is_blank(ledger))
		free_ledger(ledger);
	mutex_unlock(&topic->ledgers_lock);
}

static void set_duties(struct weir_ledger *ledger, unsigned int duties)
{
	struct weir_share *share;
	unsigned long index;

	mutex_lock(&ledger->topic->ledgers_lock);
	if (ledger->duties != duties)
		xa_for_each(&ledger->shares, index, share)
			set_hold(share, duties);
	WRITE_ONCE(ledger->duties, duties);
	mutex_unlock(&ledger->topic->ledgers_lock);
}

int weir_ledgers_declare(struct weir_topic *topic, const struct weir_config *config)
{
	for (u32 i = 0; config->holds && i < config->holds->nr; i++) {
		const struct weir_hold *hold = &config->holds->groups[i];
		struct weir_ledger *ledger = weir_ledger_pin(topic,
							     make_kuid(&init_user_ns, hold->uid),
							     hold->name, config->partitions);

		if (IS_ERR(ledger))
			return PTR_ERR(ledger);
		set_duties(ledger, ledger->duties | hold->duty);
		weir_ledger_unpin(ledger);
	}
	return 0;
}

void weir_ledgers_undeclare(struct weir_topic *topic)
{
	struct weir_ledger *ledger;
	unsigned long serial = 0;

	while ((ledger = weir_ledger_pin_next(topic, serial))) {
		u32 uid = from_kuid(&init_user_ns, weir_user_uid(ledger->user));

		set_duties(ledger, weir_holds_duties(&topic->holds, uid, ledger->name));
		serial = ledger->serial + 1;
		weir_ledger_unpin(ledger);
	}
}
