// SPDX-License-Identifier: GPL-2.0
/*
 * Counting dropped records, and telling readers of them.
 *
 * About a second after a sender's drop, the drop notice work writes a record in that sender's
 * name which says how many were dropped, and why.
 */

#include "drops/drop_notice.h"
#include "record/framing.h"

void weir_records_dropped(struct weir_partition *part, struct weir_sender *sender, u32 count,
			  enum weir_drop_cause cause)
{
	weir_with_lock(&part->lock, part->counters.dropped += count);
	weir_rate_limit_dropped(part->topic, part->index, sender, count, cause);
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
	struct weir_framed framed;
	u64 offset;

	/* A notice has no key. Each producer of such a topic is told of its own refusals. */
	if (weir_topic_has(part->topic, WEIR_TOPIC_COMPACT))
		return 0;
	snprintf(number, sizeof(number), "%llu", count);
	snprintf(text, sizeof(text), "weir: dropped %s records: %s", number,
		 rate ? "over the rate limit" : "no room");
	memcpy(extras, &headers, sizeof(headers));
	end = put_header(extras + sizeof(headers), WEIR_HEADER_DROPPED, number);
	end = put_header(end, WEIR_HEADER_CAUSE, rate ? "rate" : "full");
	framed = weir_frame_one((struct weir_span){ extras, weir_pad(end - extras) },
				(struct weir_span){}, text, strlen(text), 0);
	return weir_pending_write(part, sender, &framed.fill, admission, NULL, &offset);
}

/* This drops the lock meanwhile. @account cannot be freed while it has unreported drops. */
static void write_notices(struct weir_topic *topic, struct weir_account *account,
			  enum weir_admission admission) __must_hold(&topic->rate_limit.lock)
{
	struct weir_partition *part = weir_topic_partition(topic, account->partition);
	struct weir_sender *sender = weir_sender_get(account->stats.sender);
	u64 told[WEIR_DROP_CAUSES];

	memcpy(told, account->unreported, sizeof(told));
	spin_unlock(&topic->rate_limit.lock);
	for (int cause = 0; cause < WEIR_DROP_CAUSES; cause++)
		if (told[cause] && send_notice(part, sender, told[cause], cause, admission))
			told[cause] = 0;
	weir_sender_put(sender);
	cond_resched();
	spin_lock(&topic->rate_limit.lock);
	for (int cause = 0; cause < WEIR_DROP_CAUSES; cause++)
		account->unreported[cause] -= told[cause];
	if (weir_account_has_unreported(account) && !READ_ONCE(part->dead))
		weir_rate_limit_notice_later(&topic->rate_limit);
}

static void write_all_notices(struct weir_topic *topic, enum weir_admission admission)
{
	struct weir_account *account;

	spin_lock(&topic->rate_limit.lock);
	for (u64 id = 0; (account = weir_rate_limit_find(&topic->rate_limit, id, true));) {
		id = account->stats.id + 1;
		write_notices(topic, account, admission);
	}
	spin_unlock(&topic->rate_limit.lock);
}

void weir_drop_notice_work(struct work_struct *work)
{
	write_all_notices(container_of(work, struct weir_topic, rate_limit.notice_work.work),
			  WEIR_ADMIT_LIKELY);
}

void weir_drop_notices_close(struct weir_topic *topic, bool discard)
{
	weir_with_lock(&topic->rate_limit.lock, topic->rate_limit.closed = true);
	cancel_delayed_work_sync(&topic->rate_limit.notice_work);
	if (!discard)
		write_all_notices(topic, WEIR_ADMIT_LAST);
}

static void carry(struct weir_partition *part, struct weir_sender *sender, u64 count,
		  enum weir_drop_cause cause)
{
	for (u32 some; count; count -= some) {
		some = min_t(u64, count, U32_MAX);
		weir_records_dropped(part, sender, some, cause);
	}
}

void weir_drop_notices_carry(struct weir_topic *stopped, struct weir_topic *topic)
{
	struct weir_rate_limit *limiter = &stopped->rate_limit;
	struct weir_account *account;

	spin_lock(&limiter->lock);
	for (u64 id = 0; (account = weir_rate_limit_find(limiter, id, true));) {
		struct weir_partition *part = weir_topic_partition(topic, account->partition);
		struct weir_sender *sender = weir_sender_get(account->stats.sender);
		u64 counts[WEIR_DROP_CAUSES];

		id = account->stats.id + 1;
		memcpy(counts, account->unreported, sizeof(counts));
		spin_unlock(&limiter->lock);
		for (int cause = 0; cause < WEIR_DROP_CAUSES; cause++)
			carry(part, sender, counts[cause], cause);
		weir_sender_put(sender);
		spin_lock(&limiter->lock);
	}
	spin_unlock(&limiter->lock);
}
