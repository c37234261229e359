// SPDX-License-Identifier: GPL-2.0
/* What netlink says of the store, a topic, a partition, a group, a sender and a quota. */

#include "base/attributes.h"
#include "base/user.h"
#include "dev/handle.h"
#include "group/holds.h"
#include "group/job_scan.h"
#include "netlink/netlink.h"
#include "read/locate.h"
#include "store/node.h"
#include "store/store.h"
#include "store/usage.h"

static int report_producer_ids(struct sk_buff *skb)
{
	kuid_t uid = INVALID_UID;
	size_t most = weir_user_most_usage(WEIR_PRODUCER_IDS, &uid);

	return put_u64(STORE, MOST_PRODUCER_IDS, most) ||
	       (most && put_u32(STORE, MOST_PRODUCER_IDS_UID, from_kuid(&init_user_ns, uid)));
}

int weir_report_store(struct sk_buff *skb, const struct weir_store_status *status)
{
	if (nla_put_string(skb, WEIR_A_STORE_PATH, status->path) ||
	    (status->attached && nla_put_flag(skb, WEIR_A_STORE_ATTACHED)) ||
	    put_u64(STORE, ID, status->id) || put_u32(STORE, ABI_VERSION, WEIR_ABI_VERSION) ||
	    put_u32(STORE, FORMAT_VERSION, WEIR_FORMAT_VERSION) || report_producer_ids(skb) ||
	    put_u32(STORE, TOPICS, status->topics) ||
	    put_u32(STORE, NEXT_MINOR, status->next_minor) ||
	    put_u32(STORE, BROKEN_TOPICS, status->broken_topics))
		return -EMSGSIZE;
	return 0;
}

static u32 uid_number(kuid_t uid)
{
	return from_kuid(&init_user_ns, uid);
}

static int report_hold(struct sk_buff *skb, const struct weir_group_offsets *offsets, int type)
{
	struct nlattr *nest = nla_nest_start(skb, type);

	if (!nest || nla_put_string(skb, WEIR_A_HOLD_GROUP, offsets->name) ||
	    put_u32(HOLD, UID, uid_number(weir_user_uid(offsets->user))))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int report_holds(struct sk_buff *skb, struct weir_topic *topic)
{
	struct weir_group_offsets *offsets;
	int err = 0;

	mutex_lock(&topic->offsets_lock);
	list_for_each_entry(offsets, &topic->offsets_list, link) {
		if (offsets->duties & WEIR_DUTY_HOLD)
			err = err ?: report_hold(skb, offsets, WEIR_A_TOPIC_HOLD);
		if (offsets->duties & WEIR_DUTY_FOLLOW)
			err = err ?: report_hold(skb, offsets, WEIR_A_TOPIC_FOLLOWER);
	}
	mutex_unlock(&topic->offsets_lock);
	return err;
}

static int report_grants(struct sk_buff *skb, const struct weir_node_grant *grants)
{
	for (int i = 0; i < WEIR_GRANTS_MAX && grants[i].access; i++) {
		struct nlattr *nest = nla_nest_start(skb, WEIR_A_TOPIC_GRANT);

		if (!nest || put_u32(GRANT, ACCESS, grants[i].access) ||
		    nla_put_u32(skb, grants[i].is_group ? WEIR_A_GRANT_GID : WEIR_A_GRANT_UID,
				grants[i].id))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
	}
	return 0;
}

static int report_config(struct sk_buff *skb, const struct weir_config *config)
{
	weir_for_each_number(number) {
		u64 value = weir_number_get(number, config);
		int err;

		if (number->width == sizeof(u64))
			err = nla_put_u64_64bit(skb, number->attribute, value, WEIR_A_TOPIC_PAD);
		else
			err = nla_put_u32(skb, number->attribute, value);
		if (err)
			return err;
	}
	return put_u32(TOPIC, FLAGS, config->flags) ?: report_grants(skb, config->grants);
}

/* How many records the ring has. */
static u64 count_records(const struct weir_partition *part)
{
	return weir_ring_records(part, weir_partition_start(part), part->tail.end);
}

static int report_annotation(struct sk_buff *skb, struct weir_topic *topic)
{
	int err = 0;

	spin_lock(&topic->annotation_lock);
	if (topic->annotation[0])
		err = nla_put_string(skb, WEIR_A_TOPIC_ANNOTATION, topic->annotation);
	spin_unlock(&topic->annotation_lock);
	return err;
}

int weir_report_settings(struct sk_buff *skb, struct weir_topic *topic)
{
	/* An alter may be under way; each setting is then the old one or the new. */
	struct weir_config config = data_race(topic->config);
	bool has_node = weir_node_get_access(topic->name, topic->minor, &config);

	config.partitions = weir_topic_partitions(topic);
	if (nla_put_string(skb, WEIR_A_TOPIC_NAME, topic->name) || put_u64(TOPIC, ID, topic->id) ||
	    put_u32(TOPIC, MINOR, topic->minor) || report_config(skb, &config) ||
	    put_u32(TOPIC, SEGMENT_SIZE, READ_ONCE(topic->segment_size)) ||
	    report_holds(skb, topic) || report_annotation(skb, topic) ||
	    (config.creator && put_u32(TOPIC, CREATOR, config.creator)) ||
	    (!has_node && nla_put_flag(skb, WEIR_A_TOPIC_NO_NODE)))
		return -EMSGSIZE;
	return 0;
}

int weir_report_topic(struct sk_buff *skb, struct weir_topic *topic)
{
	u32 partitions = weir_topic_partitions(topic);
	u64 records = 0, bytes = 0, dropped = 0;

	for (u32 i = 0; i < partitions; i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);

		weir_count_trimmed(part);
		spin_lock(&part->lock);
		weir_tail_observe(part);
		records += count_records(part);
		bytes += weir_space_used(part);
		dropped += part->counters.dropped;
		spin_unlock(&part->lock);
	}
	if (weir_report_settings(skb, topic) || put_u64(TOPIC, RECORDS, records) ||
	    put_u64(TOPIC, BYTES, bytes) || put_u64(TOPIC, DROPPED, dropped))
		return -EMSGSIZE;
	return 0;
}

static int report_epochs(struct sk_buff *skb, const struct weir_partition *part)
{
	for (u32 i = 0; i < part->ring.nr_epochs; i++) {
		struct nlattr *nest = nla_nest_start(skb, WEIR_A_PARTITION_EPOCHS);

		if (!nest || put_u32(EPOCH, EPOCH, part->ring.epochs[i].epoch) ||
		    put_u64(EPOCH, START, part->ring.epochs[i].start))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
	}
	return 0;
}

/* Who is furthest behind, of those that can hold the ring. */
static int report_holding(struct sk_buff *skb, struct weir_partition *part)
{
	const struct weir_cursor *reader = weir_cursors_slowest(part);
	const struct weir_group_partition *gpart = NULL;

	if (READ_ONCE(part->topic->config.when_full) != WEIR_FULL_OVERWRITE)
		gpart = weir_holds_slowest(part);
	if (gpart && (!reader || weir_gpart_next(gpart) <= weir_cursor_next(reader))) {
		reader = gpart->owner;
		if (nla_put_string(skb, WEIR_A_PARTITION_HOLDING_GROUP, gpart->offsets->name))
			return -EMSGSIZE;
	}
	return put_u32(PARTITION, HOLDING_PID, reader ? pid_vnr(reader->process) : 0);
}

static int report_clients(struct sk_buff *skb, struct weir_partition *part)
{
	struct pid *claim = weir_tail_holder_pid(part, weir_tail_holder(weir_tail_observe(part)));
	const struct weir_cursor *cursor;
	u32 readers = 0, writers = 0;

	list_for_each_entry(cursor, &part->cursors, link) {
		readers += !cursor->holder;
		writers += !!cursor->holder;
	}
	return put_u32(PARTITION, READERS, readers) || put_u32(PARTITION, WRITERS, writers) ||
	       put_u32(PARTITION, CLAIM_PID, pid_vnr(claim)) ||
	       put_u32(PARTITION, FENCED_PID, pid_vnr(part->tail.fenced)) ||
	       report_holding(skb, part);
}

static u64 count_unclaimed(const struct weir_partition *part)
{
	u64 start = weir_partition_start(part);

	return weir_retention_awaited(part) ? start - min(part->retention.unclaimed, start) : 0;
}

static u64 count_missing(const struct weir_partition *part)
{
	u64 missing = 0;

	for (u32 i = 0; i < part->ring.nr; i++)
		if (weir_ring_file_missing(part, part->ring.segments[i]))
			missing += part->ring.segments[i]->count;
	return missing;
}

static bool report_compaction(struct sk_buff *skb, const struct weir_partition *part)
{
	const struct weir_compaction *compaction = &part->compaction;
	int err = compaction->error ?: (compaction->full ? -ENOBUFS : 0);

	if (!weir_topic_has(part->topic, WEIR_TOPIC_COMPACT))
		return false;
	return put_u64(PARTITION, KEYS, compaction->nr_keys) ||
	       put_u64(PARTITION, COMPACTIONS, compaction->rounds) ||
	       put_u64(PARTITION, COMPACTION_BYTES, compaction->written) ||
	       put_u32(PARTITION, COMPACTION_ERROR, -err);
}

static bool report_transaction(struct sk_buff *skb, struct weir_partition *part)
{
	const struct weir_open_owner *owner = weir_stable_holder(part);

	if (put_u64(PARTITION, STABLE, weir_partition_stable(part)))
		return true;
	return owner &&
	       (nla_put_string(skb, WEIR_A_PARTITION_TRANSACTION_LABEL, owner->label) ||
		put_u32(PARTITION, TRANSACTION_UID,
			from_kuid(&init_user_ns, weir_user_uid(owner->user))) ||
		put_u32(PARTITION, TRANSACTION_AGE_MS, jiffies_to_msecs(jiffies - owner->began)) ||
		put_u32(PARTITION, TRANSACTION_LEFT_MS,
			jiffies_to_msecs(weir_open_time_left(owner))));
}

int weir_report_partition(struct sk_buff *skb, struct weir_partition *part)
{
	bool full;

	weir_count_trimmed(part);
	spin_lock(&part->lock);
	weir_replication_review(part);
	full = report_clients(skb, part) || report_compaction(skb, part) ||
	       report_transaction(skb, part) ||
	       put_u64(PARTITION, HIGH_WATERMARK, part->replication.high_watermark) ||
	       put_u32(PARTITION, IN_SYNC, part->replication.in_sync) ||
	       nla_put_string(skb, WEIR_A_PARTITION_TOPIC, part->topic->name) ||
	       put_u32(PARTITION, INDEX, part->index) ||
	       put_u64(PARTITION, START, weir_partition_start(part)) ||
	       put_u64(PARTITION, END, part->tail.end) ||
	       put_u64(PARTITION, FLUSHED, part->flusher.flushed) ||
	       put_u32(PARTITION, EPOCH, weir_partition_epoch(part)) || report_epochs(skb, part) ||
	       put_u32(PARTITION, SEGMENTS, part->ring.nr) ||
	       put_u64(PARTITION, BYTES, weir_space_used(part)) ||
	       put_u64(PARTITION, DROPPED, part->counters.dropped) ||
	       put_u64(PARTITION, OVERRUN, part->counters.overrun) ||
	       put_u64(PARTITION, DAMAGED, part->counters.damaged) ||
	       put_u64(PARTITION, MISSING, count_missing(part)) ||
	       put_u64(PARTITION, FLUSHES, part->flusher.flushes) ||
	       put_u64(PARTITION, FENCES, part->tail.fences) ||
	       put_u32(PARTITION, PRODUCER_IDS, READ_ONCE(part->producer_ids.nr)) ||
	       put_u64(PARTITION, DUPLICATES, READ_ONCE(part->producer_ids.duplicates)) ||
	       put_u32(PARTITION, ERROR, -part->appender.error) ||
	       put_u64(PARTITION, RECORDS, count_records(part)) ||
	       put_u64(PARTITION, UNCLAIMED, count_unclaimed(part)) ||
	       put_u64(PARTITION, TRIMMED, part->ring.trim.end) ||
	       put_u64(PARTITION, BAD_START, part->flusher.bad_start) ||
	       put_u64(PARTITION, BAD_END, part->flusher.bad_end);
	spin_unlock(&part->lock);
	return full ? -EMSGSIZE : 0;
}

static int report_offsets(struct sk_buff *skb, const struct weir_group_offsets *offsets)
{
	return nla_put_string(skb, WEIR_A_GROUP_NAME, offsets->name) ||
	       put_u32(GROUP, UID, uid_number(weir_user_uid(offsets->user))) ||
	       nla_put_string(skb, WEIR_A_GROUP_TOPIC, offsets->topic->name);
}

/* The caller holds the partition's lock too. */
static int report_progress(struct sk_buff *skb, struct weir_group_partition *gpart)
{
	const struct weir_job_table *table = &gpart->queue.table;
	u64 failed = weir_table_failed(table);
	const struct weir_cursor *owner = gpart->owner;
	struct weir_partition *part = gpart->part;
	u64 start = weir_partition_start(part), unread = 0, next;

	lockdep_assert_held(&gpart->queue.lock);
	weir_gpart_collect(gpart);
	weir_replication_review(part);
	next = max3(start, gpart->queue.next_undelivered, weir_gpart_next(gpart));
	if (READ_ONCE(gpart->offsets->sharing) != WEIR_SHARE_QUEUE)
		unread = weir_gpart_overrun(gpart);
	return put_u64(GROUP, LAG,
		       weir_ring_records(part, min(next, part->tail.end), part->tail.end) +
			       table->live - failed) ||
	       put_u64(GROUP, LOST, gpart->lost + unread) ||
	       put_u64(GROUP, TRIMMED,
		       gpart->trimmed + weir_ring_trimmed(part, start - unread, start)) ||
	       put_u64(GROUP, FAILED, failed) ||
	       put_u32(GROUP, LEASED, table->count[JOB_RUNNING]) ||
	       put_u64(GROUP, RETRYING, weir_table_readable(table, JOB_WAITING)) ||
	       put_u64(GROUP, DELAYED, weir_table_readable(table, JOB_DELAYED)) ||
	       (!list_empty(&gpart->pin.link) && nla_put_flag(skb, WEIR_A_GROUP_HOLDS)) ||
	       (gpart->follows && nla_put_flag(skb, WEIR_A_GROUP_FOLLOWER)) ||
	       (gpart->follower.in_sync && nla_put_flag(skb, WEIR_A_GROUP_IN_SYNC)) ||
	       (gpart->committed != WEIR_NO_OFFSET && put_u64(GROUP, OFFSET, gpart->committed)) ||
	       (owner && (put_u64(GROUP, MEMBER, gpart->owner_id) ||
			  put_u32(GROUP, PID, pid_vnr(owner->process))));
}

/*
 * Report a partition that was added while the group had no member, and so has no group partition
 * yet.
 */
static int report_unread(struct sk_buff *skb, const struct weir_group_offsets *offsets,
			 const struct weir_partition *part)
{
	u64 lost = weir_offsets_read_added(offsets) ? weir_partition_start(part) : 0;

	return put_u64(GROUP, LAG, count_records(part)) || put_u32(GROUP, LEASED, 0) ||
	       put_u64(GROUP, LOST, lost) ||
	       put_u64(GROUP, TRIMMED, weir_ring_trimmed(part, 0, lost));
}

static int report_filter(struct sk_buff *skb, struct weir_group_offsets *offsets)
{
	int err;

	mutex_lock(&offsets->topic->offsets_lock);
	err = offsets->filter[0] ? nla_put_string(skb, WEIR_A_GROUP_FILTER, offsets->filter) : 0;
	mutex_unlock(&offsets->topic->offsets_lock);
	return err;
}

int weir_report_gpart(struct sk_buff *skb, struct weir_group_offsets *offsets,
		      struct weir_partition *part)
{
	struct weir_group_partition *gpart = xa_load(&offsets->gparts, part->index);
	bool full = report_filter(skb, offsets);

	weir_count_trimmed(part);
	if (gpart) {
		weir_scan_ahead(gpart);
		mutex_lock(&gpart->queue.lock);
		/* If this fails, the jobs in question are still shown as they were. */
		if (READ_ONCE(offsets->sharing) == WEIR_SHARE_QUEUE)
			weir_queue_expire(gpart);
	}
	spin_lock(&part->lock);
	weir_tail_observe(part);
	full = full || report_offsets(skb, offsets) ||
	       put_u32(GROUP, SHARING, READ_ONCE(offsets->sharing)) ||
	       (READ_ONCE(offsets->duties) && nla_put_flag(skb, WEIR_A_GROUP_DECLARED)) ||
	       put_u32(GROUP, PARTITION, part->index) || put_u64(GROUP, END, part->tail.end) ||
	       (gpart ? report_progress(skb, gpart) : report_unread(skb, offsets, part));
	spin_unlock(&part->lock);
	if (gpart)
		mutex_unlock(&gpart->queue.lock);
	return full ? -EMSGSIZE : 0;
}

int weir_report_member(struct sk_buff *skb, struct weir_group_offsets *offsets, u64 *id)
{
	struct weir_subscription *subscription;
	int err = -ENOENT;

	mutex_lock(&offsets->topic->offsets_lock);
	list_for_each_entry(subscription, &offsets->subscriptions, link) {
		const struct weir_handle *handle = subscription->handle;

		if (handle->membership.id < *id || READ_ONCE(handle->membership.expelled))
			continue;
		*id = handle->membership.id;
		err = report_offsets(skb, offsets) || put_u64(GROUP, MEMBER, *id) ||
				      put_u32(GROUP, PID, pid_vnr(handle->owner)) ?
			      -EMSGSIZE :
			      0;
		break;
	}
	mutex_unlock(&offsets->topic->offsets_lock);
	return err;
}

int weir_report_sender(struct sk_buff *skb, const struct weir_topic *topic,
		       const struct weir_sender_stats *stats)
{
	const typeof(stats->sender->prefix) *prefix = &stats->sender->prefix;
	/* Where other senders are cgroups, one that is a user shows by having none. */
	bool no_cgroup = stats->by_uid && !weir_topic_has(topic, WEIR_TOPIC_RATE_BY_UID);
	char comm[sizeof(prefix->origin.comm) + 1] = "";

	memcpy(comm, prefix->origin.comm, sizeof(prefix->origin.comm));
	if (nla_put_string(skb, WEIR_A_SENDER_TOPIC, topic->name) ||
	    put_u64(SENDER, ID, stats->id) ||
	    (!stats->id && nla_put_flag(skb, WEIR_A_SENDER_OTHERS)) ||
	    nla_put_string(skb, WEIR_A_SENDER_CGROUP, no_cgroup ? "" : prefix->cgroup) ||
	    put_u32(SENDER, UID, le32_to_cpu(prefix->header.uid)) ||
	    put_u32(SENDER, PID, le32_to_cpu(prefix->header.pid)) ||
	    nla_put_string(skb, WEIR_A_SENDER_COMM, comm) ||
	    put_u64(SENDER, RECORDS, stats->records) || put_u64(SENDER, BYTES, stats->bytes) ||
	    put_u64(SENDER, DROPPED, stats->dropped))
		return -EMSGSIZE;
	return 0;
}

int weir_report_quota(struct sk_buff *skb, const struct weir_quota *quota)
{
	struct weir_usage used;

	if (weir_usage_of_user(quota->uid, &used))
		return -ENOMEM;
	if (put_u32(QUOTA, UID, quota->uid) ||
	    nla_put_string(skb, WEIR_A_QUOTA_PREFIX, quota->prefix) ||
	    put_u64(QUOTA, SIZE, quota->size) || put_u32(QUOTA, TOPICS, quota->topics) ||
	    put_u32(QUOTA, PARTITIONS, quota->partitions) ||
	    put_u32(QUOTA, CREATIONS, quota->creations) || put_u64(QUOTA, USED_SIZE, used.size) ||
	    put_u32(QUOTA, USED_TOPICS, used.topics) ||
	    put_u32(QUOTA, USED_PARTITIONS, used.partitions) ||
	    put_u32(QUOTA, USED_CREATIONS, quota->used_creations))
		return -EMSGSIZE;
	return 0;
}
