// SPDX-License-Identifier: GPL-2.0
/* A topic's senders: what each has sent, its rate limit, and the notices of what it has lost. */

#include <linux/math64.h>
#include <linux/slab.h>

#include "cut.h"
#include "topic.h"
#include "work.h"

#define MAX_ACCOUNTS 1024
#define NOTICE_DELAY HZ

static bool is_same(const struct weir_account *account, const struct weir_sender *sender,
		    bool by_uid)
{
	const struct weir_sender *known = account->tally.sender;

	if (account->tally.by_uid != by_uid)
		return false;
	if (by_uid)
		return known->rate.uid == sender->rate.uid;
	return known == sender || (known->cgroup_hash == sender->cgroup_hash &&
				   known->rate.v1_cgroups == sender->rate.v1_cgroups &&
				   !strcmp(known->prefix.cgroup, sender->prefix.cgroup));
}

static bool has_untold(const struct weir_account *account)
{
	return account->untold[WEIR_DROP_RATE] || account->untold[WEIR_DROP_FULL];
}

static void forget(struct weir_meter *meter, struct weir_account *account)
{
	list_del(&account->link);
	hash_del(&account->hashed);
	meter->nr--;
	weir_sender_put(account->tally.sender);
	kfree(account);
}

/* Never one that is being limited, or its sender could start afresh by making more cgroups. */
static void forget_idlest(struct weir_meter *meter)
{
	struct weir_account *account, *idlest = NULL;
	u64 now = ktime_get_ns();

	list_for_each_entry(account, &meter->accounts, link)
		if (account != &meter->others && !has_untold(account) &&
		    account->paid_until <= now &&
		    (!idlest || time_before(account->used, idlest->used)))
			idlest = account;
	if (idlest)
		forget(meter, idlest);
}

static struct weir_account *add_account(struct weir_meter *meter, u32 hash, bool by_uid)
{
	struct weir_account *account = NULL;

	if (meter->nr == MAX_ACCOUNTS)
		forget_idlest(meter);
	if (meter->nr < MAX_ACCOUNTS)
		account = kzalloc(sizeof(*account), GFP_NOWAIT | __GFP_NOWARN);
	if (!account)
		return &meter->others;
	account->tally.id = ++meter->last_id;
	account->tally.by_uid = by_uid;
	list_add_tail(&account->link, &meter->accounts);
	hash_add(meter->table, &account->hashed, hash);
	meter->nr++;
	return account;
}

static struct weir_account *lock_account(struct weir_topic *topic, struct weir_sender *sender)
	__acquires(&topic->meter.lock)
{
	/* A relay cannot learn the cgroup of a process that has gone, and those must not all be one. */
	bool by_uid = (READ_ONCE(topic->config.flags) & WEIR_TOPIC_RATE_BY_UID) ||
		      !sender->prefix.cgroup[0] ||
		      (sender->rate.by_uid && READ_ONCE(topic->config.rate));
	u32 hash = by_uid ? sender->rate.uid : sender->cgroup_hash;
	struct weir_account *account;

	spin_lock(&topic->meter.lock);
	hash_for_each_possible(topic->meter.table, account, hashed, hash)
		if (is_same(account, sender, by_uid))
			break;
	account = account ?: add_account(&topic->meter, hash, by_uid);
	if (account->tally.sender != sender) {
		weir_sender_put(account->tally.sender);
		account->tally.sender = weir_sender_get(sender);
	}
	account->used = jiffies;
	return account;
}

u32 weir_meter_take(struct weir_topic *topic, struct weir_sender *sender, u32 count)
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
	/* What it owed under another limit says nothing of this one. */
	if (account->cost != cost || account->window != limit - now)
		account->paid_until = 0;
	account->cost = cost;
	account->window = limit - now;
	account->paid_until = max(account->paid_until, now);
	count = min_t(u64, count, div_u64(limit - min(limit, account->paid_until), cost));
	account->paid_until += (u64)count * cost;
	spin_unlock(&topic->meter.lock);
	return count;
}

void weir_meter_adjust(struct weir_topic *topic, struct weir_sender *sender, s32 count)
{
	u32 rate = READ_ONCE(topic->config.rate);
	struct weir_account *account;

	if (!rate)
		return;
	account = lock_account(topic, sender);
	account->paid_until = max_t(s64, account->paid_until + (s64)count * (NSEC_PER_SEC / rate),
				    0);
	spin_unlock(&topic->meter.lock);
}

void weir_meter_appended(struct weir_topic *topic, struct weir_sender *sender, u32 count, u32 bytes)
{
	struct weir_account *account;

	if (!sender || weir_topic_is_anonymous(topic))
		return;
	account = lock_account(topic, sender);
	account->tally.records += count;
	account->tally.bytes += bytes;
	spin_unlock(&topic->meter.lock);
}

/* Needs the lock. */
static void tell_later(struct weir_meter *meter)
{
	if (!meter->closed)
		queue_delayed_work(weir_memory_wq, &meter->herald, NOTICE_DELAY);
}

void weir_meter_dropped(struct weir_partition *part, struct weir_sender *sender, u32 count,
			enum weir_drop_cause cause)
{
	struct weir_topic *topic = part->topic;
	struct weir_account *account;

	spin_lock(&part->lock);
	part->dropped += count;
	spin_unlock(&part->lock);
	if (weir_topic_is_anonymous(topic))
		return;
	account = lock_account(topic, sender);
	account->tally.dropped += count;
	/* Elsewhere, as in a queue, no reader expects a record that nobody sent. */
	if (cause == WEIR_DROP_RATE || (READ_ONCE(topic->config.flags) & WEIR_TOPIC_DROP)) {
		account->untold[cause] += count;
		account->partition = part->index;
		tell_later(&topic->meter);
	}
	spin_unlock(&topic->meter.lock);
}

/* Needs the lock. */
static struct weir_account *find_account(struct weir_meter *meter, u64 id, bool untold)
{
	struct weir_account *account;

	list_for_each_entry(account, &meter->accounts, link)
		if (account->tally.id >= id && account->tally.sender &&
		    (!untold || has_untold(account)))
			return account;
	return NULL;
}

bool weir_meter_next(struct weir_topic *topic, u64 id, struct weir_tally *tally)
{
	struct weir_account *account;

	spin_lock(&topic->meter.lock);
	account = find_account(&topic->meter, id, false);
	if (account) {
		*tally = account->tally;
		weir_sender_get(tally->sender);
	}
	spin_unlock(&topic->meter.lock);
	return account;
}

static u8 *put_header(u8 *at, const char *name, const char *value)
{
	const __le32 lengths[] = { cpu_to_le32(strlen(name)), cpu_to_le32(strlen(value)) };

	memcpy(at, lengths, sizeof(lengths));
	at += sizeof(lengths);
	return at + sprintf(at, "%s%s", name, value);
}

static int send_notice(struct weir_partition *part, struct weir_sender *sender, u64 count,
		       enum weir_drop_cause cause, enum weir_admission admission)
{
	const __le32 headers = cpu_to_le32(2);
	bool rate = cause == WEIR_DROP_RATE;
	char number[24], text[80];
	u8 extras[96] = {}, *end;
	struct weir_cut cut;
	u64 offset;

	snprintf(number, sizeof(number), "%llu", count);
	snprintf(text, sizeof(text), "weir: dropped %s records: %s", number,
		 rate ? "over the rate limit" : "no room");
	memcpy(extras, &headers, sizeof(headers));
	end = put_header(extras + sizeof(headers), WEIR_HEADER_DROPPED, number);
	end = put_header(end, WEIR_HEADER_CAUSE, rate ? "rate" : "full");
	cut = weir_cut_one((struct weir_span){ extras, weir_pad(end - extras) },
			   (struct weir_span){}, text, strlen(text), 0);
	return weir_queue_write(part, sender, &cut.fill, admission, NULL, &offset);
}

/* Drops the lock meanwhile. What is untold keeps @account from being forgotten. */
static void tell(struct weir_topic *topic, struct weir_account *account,
		 enum weir_admission admission) __must_hold(&topic->meter.lock)
{
	struct weir_partition *part = weir_topic_partition(topic, account->partition);
	struct weir_sender *sender = weir_sender_get(account->tally.sender);
	u64 told[WEIR_DROP_CAUSES];

	memcpy(told, account->untold, sizeof(told));
	spin_unlock(&topic->meter.lock);
	for (int cause = 0; cause < WEIR_DROP_CAUSES; cause++)
		if (told[cause] && send_notice(part, sender, told[cause], cause, admission))
			told[cause] = 0;
	weir_sender_put(sender);
	cond_resched();
	spin_lock(&topic->meter.lock);
	for (int cause = 0; cause < WEIR_DROP_CAUSES; cause++)
		account->untold[cause] -= told[cause];
	if (has_untold(account) && !READ_ONCE(part->dead))
		tell_later(&topic->meter);
}

static void tell_all(struct weir_topic *topic, enum weir_admission admission)
{
	struct weir_account *account;

	spin_lock(&topic->meter.lock);
	for (u64 id = 0; (account = find_account(&topic->meter, id, true));) {
		id = account->tally.id + 1;
		tell(topic, account, admission);
	}
	spin_unlock(&topic->meter.lock);
}

static void herald(struct work_struct *work)
{
	tell_all(container_of(work, struct weir_topic, meter.herald.work), WEIR_ADMIT_LIKELY);
}

void weir_meter_init(struct weir_topic *topic)
{
	struct weir_meter *meter = &topic->meter;

	spin_lock_init(&meter->lock);
	INIT_LIST_HEAD(&meter->accounts);
	list_add(&meter->others.link, &meter->accounts);
	INIT_DELAYED_WORK(&meter->herald, herald);
}

void weir_meter_close(struct weir_topic *topic, bool discard)
{
	spin_lock(&topic->meter.lock);
	topic->meter.closed = true;
	spin_unlock(&topic->meter.lock);
	cancel_delayed_work_sync(&topic->meter.herald);
	if (!discard)
		tell_all(topic, WEIR_ADMIT_LAST);
}

void weir_meter_free(struct weir_topic *topic)
{
	struct weir_account *account, *next;

	list_del(&topic->meter.others.link);
	weir_sender_put(topic->meter.others.tally.sender);
	list_for_each_entry_safe(account, next, &topic->meter.accounts, link)
		forget(&topic->meter, account);
}
