// SPDX-License-Identifier: GPL-2.0
/* An account for each of a topic's senders: what it has sent and lost, and its rate limit. */

#include <linux/math64.h>
#include <linux/slab.h>

#include "base/workqueue.h"
#include "record/sender.h"
#include "topic/topic.h"

#define MAX_ACCOUNTS 1024
#define NOTICE_DELAY HZ

static bool is_same(const struct weir_account *account, const struct weir_sender *sender,
		    bool by_uid)
{
	const struct weir_sender *known = account->stats.sender;

	if (account->stats.by_uid != by_uid)
		return false;
	if (by_uid)
		return known->rate.uid == sender->rate.uid;
	return known == sender || (known->cgroup_hash == sender->cgroup_hash &&
				   known->rate.v1_cgroups == sender->rate.v1_cgroups &&
				   !strcmp(known->prefix.cgroup, sender->prefix.cgroup));
}

static void forget(struct weir_rate_limit *limiter, struct weir_account *account)
{
	list_del(&account->link);
	hash_del(&account->hashed);
	limiter->nr--;
	weir_sender_put(account->stats.sender);
	kfree(account);
}

/*
 * Free the idlest account. One that is being limited stays, or its sender could reset its limit by
 * making many cgroups.
 */
static void forget_idlest(struct weir_rate_limit *limiter)
{
	struct weir_account *account, *idlest = NULL;
	u64 now = ktime_get_ns();

	list_for_each_entry(account, &limiter->accounts, link)
		if (account != &limiter->others && !weir_account_has_unreported(account) &&
		    account->paid_until <= now &&
		    (!idlest || time_before(account->used, idlest->used)))
			idlest = account;
	if (idlest)
		forget(limiter, idlest);
}

static struct weir_account *add_account(struct weir_rate_limit *limiter, u32 hash, bool by_uid)
{
	struct weir_account *account = NULL;

	if (limiter->nr == MAX_ACCOUNTS)
		forget_idlest(limiter);
	if (limiter->nr < MAX_ACCOUNTS)
		account = kzalloc(sizeof(*account), GFP_NOWAIT | __GFP_NOWARN);
	if (!account)
		return &limiter->others;
	account->stats.id = ++limiter->last_id;
	account->stats.by_uid = by_uid;
	list_add_tail(&account->link, &limiter->accounts);
	hash_add(limiter->table, &account->hashed, hash);
	limiter->nr++;
	return account;
}

static struct weir_account *lock_account(struct weir_topic *topic, struct weir_sender *sender)
	__acquires(&topic->rate_limit.lock)
{
	/*
	 * A relay cannot learn the cgroup of a process that has gone, and those must not all be
	 * one.
	 */
	bool by_uid = weir_topic_has(topic, WEIR_TOPIC_RATE_BY_UID) || !sender->prefix.cgroup[0] ||
		      (sender->rate.by_uid && READ_ONCE(topic->config.rate));
	u32 hash = by_uid ? sender->rate.uid : sender->cgroup_hash;
	struct weir_account *account;

	spin_lock(&topic->rate_limit.lock);
	hash_for_each_possible(topic->rate_limit.table, account, hashed, hash)
		if (is_same(account, sender, by_uid))
			break;
	account = account ?: add_account(&topic->rate_limit, hash, by_uid);
	if (account->stats.sender != sender) {
		weir_sender_put(account->stats.sender);
		account->stats.sender = weir_sender_get(sender);
	}
	account->used = jiffies;
	return account;
}

u32 weir_rate_limit_take(struct weir_topic *topic, struct weir_sender *sender, u32 count)
{
	u32 rate = READ_ONCE(topic->config.rate), cost;
	struct weir_account *account;
	u64 now, limit;

	if (!rate)
		return count;
	cost = NSEC_PER_SEC / rate;
	account = lock_account(topic, sender);
	now = ktime_get_ns();
	limit = now + (u64)cost * (READ_ONCE(topic->config.burst) ?: rate);
	/* The rate or the burst has changed, so the old debt no longer applies. */
	if (account->cost != cost || account->window != limit - now)
		account->paid_until = 0;
	account->cost = cost;
	account->window = limit - now;
	account->paid_until = max(account->paid_until, now);
	count = min_t(u64, count, div_u64(limit - min(limit, account->paid_until), cost));
	account->paid_until += (u64)count * cost;
	spin_unlock(&topic->rate_limit.lock);
	return count;
}

void weir_rate_limit_adjust(struct weir_topic *topic, struct weir_sender *sender, s32 count)
{
	u32 rate = READ_ONCE(topic->config.rate);
	struct weir_account *account;

	if (!rate)
		return;
	account = lock_account(topic, sender);
	account->paid_until = max_t(s64, account->paid_until + (s64)count * (NSEC_PER_SEC / rate),
				    0);
	spin_unlock(&topic->rate_limit.lock);
}

void weir_rate_limit_appended(struct weir_topic *topic, struct weir_sender *sender, u32 count,
			      u32 bytes)
{
	struct weir_account *account;

	if (!sender || weir_topic_is_anonymous(topic))
		return;
	account = lock_account(topic, sender);
	account->stats.records += count;
	account->stats.bytes += bytes;
	spin_unlock(&topic->rate_limit.lock);
}

void weir_rate_limit_notice_later(struct weir_rate_limit *limiter)
{
	lockdep_assert_held(&limiter->lock);
	if (!limiter->closed)
		queue_delayed_work(weir_memory_wq, &limiter->notice_work, NOTICE_DELAY);
}

void weir_rate_limit_dropped(struct weir_topic *topic, u32 partition, struct weir_sender *sender,
			     u32 count, enum weir_drop_cause cause)
{
	struct weir_account *account;

	if (weir_topic_is_anonymous(topic))
		return;
	account = lock_account(topic, sender);
	account->stats.dropped += count;
	/* On other topics, such as a queue, no reader expects a record that nobody sent. */
	if (cause == WEIR_DROP_RATE || weir_topic_has(topic, WEIR_TOPIC_DROP)) {
		account->unreported[cause] += count;
		account->partition = partition;
		weir_rate_limit_notice_later(&topic->rate_limit);
	}
	spin_unlock(&topic->rate_limit.lock);
}

struct weir_account *weir_rate_limit_find(struct weir_rate_limit *limiter, u64 id, bool unreported)
{
	struct weir_account *account;

	lockdep_assert_held(&limiter->lock);
	list_for_each_entry(account, &limiter->accounts, link)
		if (account->stats.id >= id && account->stats.sender &&
		    (!unreported || weir_account_has_unreported(account)))
			return account;
	return NULL;
}

bool weir_rate_limit_next(struct weir_topic *topic, u64 id, struct weir_sender_stats *stats)
{
	struct weir_account *account;

	spin_lock(&topic->rate_limit.lock);
	account = weir_rate_limit_find(&topic->rate_limit, id, false);
	if (account) {
		*stats = account->stats;
		weir_sender_get(stats->sender);
	}
	spin_unlock(&topic->rate_limit.lock);
	return account;
}

void weir_rate_limit_init(struct weir_topic *topic, work_func_t notice_work)
{
	struct weir_rate_limit *limiter = &topic->rate_limit;

	spin_lock_init(&limiter->lock);
	INIT_LIST_HEAD(&limiter->accounts);
	list_add(&limiter->others.link, &limiter->accounts);
	INIT_DELAYED_WORK(&limiter->notice_work, notice_work);
}

void weir_rate_limit_free(struct weir_topic *topic)
{
	struct weir_account *account, *next;

	list_del(&topic->rate_limit.others.link);
	weir_sender_put(topic->rate_limit.others.stats.sender);
	list_for_each_entry_safe(account, next, &topic->rate_limit.accounts, link)
		forget(&topic->rate_limit, account);
}
