// SPDX-License-Identifier: GPL-2.0
/* What netlink says of the store, a topic, a partition and an event. */

#include "cursor.h"
#include "event.h"
#include "netlink.h"
#include "node.h"
#include "queue.h"
#include "store.h"
#include "tail.h"
#include "topic.h"

#define put_u32(set, name, value) nla_put_u32(skb, WEIR_A_##set##_##name, value)
#define put_u64(set, name, value) \
	nla_put_u64_64bit(skb, WEIR_A_##set##_##name, value, WEIR_A_##set##_PAD)

int weir_report_store(struct sk_buff *skb, const struct weir_store_status *status)
{
	if (nla_put_string(skb, WEIR_A_STORE_PATH, status->path) ||
	    (status->attached && nla_put_flag(skb, WEIR_A_STORE_ATTACHED)) ||
	    put_u64(STORE, ID, status->id) || put_u32(STORE, ABI_VERSION, WEIR_ABI_VERSION) ||
	    put_u32(STORE, FORMAT_VERSION, WEIR_FORMAT_VERSION) ||
	    put_u32(STORE, TOPICS, status->topics) ||
	    put_u32(STORE, BROKEN_TOPICS, status->broken_topics))
		return -EMSGSIZE;
	return 0;
}

int weir_report_topic(struct sk_buff *skb, struct weir_topic *topic)
{
	struct weir_config config = data_race(topic->config);
	bool has_node = weir_node_get_access(topic->name, topic->minor, &config);
	u64 records = 0, bytes = 0, dropped = 0;

	config.partitions = weir_topic_partitions(topic);
	for (u32 i = 0; i < config.partitions; i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);

		spin_lock(&part->lock);
		weir_tail_observe(part);
		records += part->end - weir_partition_start(part);
		bytes += part->bytes;
		dropped += part->dropped;
		spin_unlock(&part->lock);
	}
	if (nla_put_string(skb, WEIR_A_TOPIC_NAME, topic->name) || put_u64(TOPIC, ID, topic->id) ||
	    put_u32(TOPIC, MINOR, topic->minor) || put_u32(TOPIC, PARTITIONS, config.partitions) ||
	    put_u64(TOPIC, SIZE, config.size) || put_u64(TOPIC, RETAIN_MS, config.retain_ms) ||
	    put_u32(TOPIC, FLAGS, config.flags) || put_u32(TOPIC, WHEN_FULL, config.when_full) ||
	    put_u32(TOPIC, MAX_RECORD, config.max_record) ||
	    put_u32(TOPIC, FLUSH_MS, config.flush_ms) ||
	    put_u32(TOPIC, STALL_MS, config.stall_ms) || put_u32(TOPIC, UID, config.uid) ||
	    put_u32(TOPIC, GID, config.gid) || put_u32(TOPIC, MODE, config.mode) ||
	    put_u32(TOPIC, SEGMENT_SIZE, READ_ONCE(topic->segment_size)) ||
	    put_u64(TOPIC, RECORDS, records) || put_u64(TOPIC, BYTES, bytes) ||
	    put_u64(TOPIC, DROPPED, dropped) ||
	    (!has_node && nla_put_flag(skb, WEIR_A_TOPIC_NO_NODE)))
		return -EMSGSIZE;
	return 0;
}

static int report_epochs(struct sk_buff *skb, const struct weir_partition *part)
{
	for (u32 i = 0; i < part->nr_epochs; i++) {
		struct nlattr *nest = nla_nest_start(skb, WEIR_A_PARTITION_EPOCHS);

		if (!nest || put_u32(EPOCH, EPOCH, part->epochs[i].epoch) ||
		    put_u64(EPOCH, START, part->epochs[i].start))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
	}
	return 0;
}

static int report_clients(struct sk_buff *skb, struct weir_partition *part)
{
	struct pid *claim = weir_cursor_holder_pid(part, weir_tail_holder(weir_tail_observe(part)));
	const struct weir_cursor *cursor, *slowest = weir_cursors_slowest(part);
	u32 readers = 0, writers = 0;

	list_for_each_entry(cursor, &part->cursors, link) {
		readers += !cursor->holder;
		writers += !!cursor->holder;
	}
	return put_u32(PARTITION, READERS, readers) || put_u32(PARTITION, WRITERS, writers) ||
	       put_u32(PARTITION, CLAIM_PID, pid_vnr(claim)) ||
	       put_u32(PARTITION, FENCED_PID, pid_vnr(part->fenced)) ||
	       put_u32(PARTITION, HOLDING_PID, slowest ? pid_vnr(slowest->process) : 0);
}

int weir_report_partition(struct sk_buff *skb, struct weir_partition *part)
{
	bool full;

	spin_lock(&part->lock);
	full = report_clients(skb, part) ||
	       nla_put_string(skb, WEIR_A_PARTITION_TOPIC, part->topic->name) ||
	       put_u32(PARTITION, INDEX, part->index) ||
	       put_u64(PARTITION, START, weir_partition_start(part)) ||
	       put_u64(PARTITION, END, part->end) || put_u64(PARTITION, FLUSHED, part->flushed) ||
	       put_u32(PARTITION, EPOCH, weir_partition_epoch(part)) || report_epochs(skb, part) ||
	       put_u32(PARTITION, SEGMENTS, part->nr) || put_u64(PARTITION, BYTES, part->bytes) ||
	       put_u64(PARTITION, DROPPED, part->dropped) ||
	       put_u64(PARTITION, OVERRUN, part->overrun) ||
	       put_u64(PARTITION, FLUSHES, part->flushes) ||
	       put_u64(PARTITION, FENCES, part->fences) ||
	       put_u32(PARTITION, ERROR, part->error == -EINPROGRESS ? 0 : -part->error) ||
	       put_u64(PARTITION, BAD_START, part->bad_start) ||
	       put_u64(PARTITION, BAD_END, part->bad_end);
	spin_unlock(&part->lock);
	return full ? -EMSGSIZE : 0;
}

int weir_report_event(struct sk_buff *skb, const struct weir_event *event)
{
	const struct weir_partition *part = event->part;
	const char *topic = part ? part->topic->name : event->topic;

	if (put_u32(EVENT, TYPE, event->type) || put_u64(EVENT, TIME, ktime_get_real_ns()) ||
	    (topic && nla_put_string(skb, WEIR_A_EVENT_TOPIC, topic)) ||
	    (part && put_u32(EVENT, PARTITION, part->index)) ||
	    (part && put_u64(EVENT, OFFSET, event->offset)) ||
	    (event->count && put_u64(EVENT, COUNT, event->count)) ||
	    (event->pid && put_u32(EVENT, PID, event->pid)) ||
	    (event->error && put_u32(EVENT, ERROR, event->error)))
		return -EMSGSIZE;
	return 0;
}
