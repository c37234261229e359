// SPDX-License-Identifier: GPL-2.0
/*
 * Which groups hold a topic's ring: those that it declares, or else those that hold by default.
 *
 * Only the owner's groups and root's hold by default. Any reader can make a group, and
 * must not be able to stop the producers with it.
 */

#include "books.h"
#include "holds.h"
#include "user.h"

enum weir_default_hold weir_default_hold(const struct weir_config *config)
{
	unsigned int duties = 0;

	for (u32 i = 0; config->holds && i < config->holds->nr; i++)
		duties |= config->holds->groups[i].duty;
	if (config->when_full == WEIR_FULL_OVERWRITE || (duties & WEIR_DUTY_HOLD))
		return WEIR_HOLD_FOR_NONE;
	/* A follower or a reader has a copy of a job, but has not done it. */
	if (config->flags & WEIR_TOPIC_FREE_FINISHED)
		return WEIR_HOLD_FOR_QUEUES;
	if (duties || (config->flags & WEIR_TOPIC_HOLD_READERS))
		return WEIR_HOLD_FOR_NONE;
	return WEIR_HOLD_FOR_GROUPS;
}

static bool is_holding_kind(enum weir_default_hold hold, enum weir_sharing sharing)
{
	switch (hold) {
	case WEIR_HOLD_FOR_QUEUES:
		return sharing == WEIR_SHARE_QUEUE;
	case WEIR_HOLD_FOR_GROUPS:
		return sharing != WEIR_SHARE_DEFAULT;
	default:
		return false;
	}
}

static u32 uid_of(const struct weir_ledger *ledger)
{
	return from_kuid(&init_user_ns, weir_user_uid(ledger->user));
}

static bool is_trusted(const struct weir_ledger *ledger, const struct weir_config *config)
{
	return !uid_of(ledger) || uid_of(ledger) == READ_ONCE(config->uid);
}

bool weir_holds_under(const struct weir_ledger *ledger, const struct weir_config *config)
{
	return weir_holds_duties(config->holds, uid_of(ledger), ledger->name) ||
	       (is_holding_kind(weir_default_hold(config), READ_ONCE(ledger->sharing)) &&
		is_trusted(ledger, config));
}

static bool holds_by_default(const struct weir_ledger *ledger)
{
	const struct weir_topic *topic = ledger->topic;

	return is_holding_kind(READ_ONCE(topic->default_hold), READ_ONCE(ledger->sharing)) &&
	       is_trusted(ledger, &topic->config);
}

bool weir_holds_exclude(const struct weir_ledger *ledger, enum weir_sharing sharing)
{
	const struct weir_topic *topic = ledger->topic;

	return is_holding_kind(READ_ONCE(topic->default_hold), sharing) &&
	       !is_trusted(ledger, &topic->config) && !ledger->duties;
}

int weir_holds_lock_rewrites(struct weir_ledger *ledger, enum weir_sharing sharing)
{
	struct weir_topic *topic = ledger->topic;

	if (!READ_ONCE(ledger->duties) &&
	    !(is_holding_kind(READ_ONCE(topic->default_hold), sharing) &&
	      is_trusted(ledger, &topic->config)))
		return 0;
	return down_write_killable(&topic->rewrite_lock) ?: 1;
}

/* With @all, only a group with no filter counts. @other_than may be NULL. */
static bool has_consumer(const struct weir_partition *part, bool all,
			 const struct weir_share *other_than)
{
	const struct weir_share *share;

	list_for_each_entry(share, &part->holds, hold)
		if (share != other_than && share->consumes &&
		    !(all && READ_ONCE(share->ledger->filter[0])))
			return true;
	return false;
}

bool weir_holds_awaited(const struct weir_partition *part)
{
	return READ_ONCE(part->topic->default_hold) && !has_consumer(part, false, NULL);
}

bool weir_holds_complete(const struct weir_partition *part)
{
	return READ_ONCE(part->topic->default_hold) ? has_consumer(part, true, NULL) :
						      !list_empty(&part->holds);
}

bool weir_holds_retire(struct weir_partition *part, u64 first)
{
	if (!READ_ONCE(part->topic->default_hold) || weir_holds_complete(part) ||
	    part->unclaimed != WEIR_NO_OFFSET)
		return false;
	part->unclaimed = first;
	return true;
}

/* With @now, give it an offset even if nothing was lost, rather than let its member choose. */
static void begin_share(struct weir_share *share, bool now)
{
	struct weir_partition *part = share->part;
	bool inherits;

	spin_lock(&part->lock);
	inherits = share->consumes && part->unclaimed != WEIR_NO_OFFSET;
	if (share->committed == WEIR_NO_OFFSET && !part->dead) {
		if (inherits)
			weir_share_commit(share, min(part->unclaimed, weir_partition_start(part)));
		else if (now)
			weir_share_commit(share, weir_partition_start(part));
		/* What only groups with filters have finished may be this one's loss. */
		if (!list_empty(&share->hold) &&
		    (!share->ledger->holds_by_default || has_consumer(part, true, share)))
			share->reset_end = part->end;
	}
	if (inherits && weir_holds_complete(part))
		part->unclaimed = WEIR_NO_OFFSET;
	spin_unlock(&part->lock);
}

void weir_holds_begin(struct weir_ledger *ledger)
{
	bool by_default = holds_by_default(ledger);
	struct weir_share *share;
	unsigned long index;

	if (by_default != ledger->holds_by_default) {
		ledger->holds_by_default = by_default;
		weir_ledger_apply_duties(ledger);
	}
	if (!ledger->sharing && !ledger->duties)
		return;
	ledger->partitions = ledger->partitions ?: ledger->nr_shares;
	xa_for_each(&ledger->shares, index, share)
		begin_share(share, ledger->duties || ledger->sharing == WEIR_SHARE_QUEUE);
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
		mutex_lock(&topic->ledgers_lock);
		WRITE_ONCE(ledger->duties, ledger->duties | hold->duty);
		weir_ledger_apply_duties(ledger);
		mutex_unlock(&topic->ledgers_lock);
		weir_ledger_unpin(ledger);
	}
	return 0;
}

/* A group that was only ever declared goes with its declaration. */
static void forget_declared(struct weir_ledger *ledger)
{
	struct weir_share *share;
	unsigned long index;

	ledger->partitions = 0;
	xa_for_each(&ledger->shares, index, share)
		weir_tasks_reset(share, WEIR_NO_OFFSET);
}

static void review(struct weir_ledger *ledger)
{
	struct weir_topic *topic = ledger->topic;
	unsigned int duties = weir_holds_duties(&topic->holds, uid_of(ledger), ledger->name);
	unsigned int old_duties = ledger->duties;

	/* If this fails, the new partitions keep all their records until it has a member. */
	if (holds_by_default(ledger))
		weir_ledger_grow(ledger, weir_topic_partitions(topic));
	mutex_lock(&topic->ledgers_lock);
	WRITE_ONCE(ledger->duties, duties);
	weir_holds_begin(ledger);
	weir_ledger_apply_duties(ledger);
	if (old_duties && !duties && !ledger->sharing)
		forget_declared(ledger);
	mutex_unlock(&topic->ledgers_lock);
}

void weir_ledgers_review(struct weir_topic *topic)
{
	struct weir_ledger *ledger;
	unsigned long serial = 0;

	WRITE_ONCE(topic->default_hold, weir_default_hold(&topic->config));
	while ((ledger = weir_ledger_pin_next(topic, serial))) {
		review(ledger);
		serial = ledger->serial + 1;
		weir_ledger_unpin(ledger);
	}
}

struct weir_share *weir_holds_slowest(struct weir_partition *part)
{
	struct weir_share *share, *slowest = NULL;

	list_for_each_entry(share, &part->holds, hold) {
		weir_share_collect(share);
		if (!slowest || weir_share_next(share) < weir_share_next(slowest))
			slowest = share;
	}
	return slowest;
}

bool weir_holds_passed(struct weir_partition *part, u64 end)
{
	bool passed = !weir_holds_awaited(part);
	struct weir_share *share;

	list_for_each_entry(share, &part->holds, hold) {
		weir_share_collect(share);
		if (weir_share_next(share) < end)
			weir_share_watch(share, end);
		passed &= weir_share_next(share) >= end;
	}
	return passed;
}

bool weir_holds_saved(struct weir_partition *part, u64 end)
{
	const struct weir_share *share;

	if (!weir_topic_on_disk(part->topic))
		return true;
	list_for_each_entry(share, &part->holds, hold) {
		/* On a full disk, it may take this segment's space to save anything. */
		if (share->saved >= end || share->committed == WEIR_NO_OFFSET ||
		    READ_ONCE(share->ledger->error))
			continue;
		weir_books_hurry(part->topic);
		return false;
	}
	return true;
}
