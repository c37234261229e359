// SPDX-License-Identifier: GPL-2.0
/*
 * What a user's topics take of its quota. It is measured when it is needed, so no count can drift,
 * and the paths that records take know nothing of quotas.
 *
 * A topic takes its size, and more where a partition holds more than its budget. Otherwise a user
 * could fill a topic, keep the bytes with a hold or with leases, shrink or delete it, and so
 * get the same part of the quota again and again.
 */

#include <linux/slab.h>

#include "base/user.h"
#include "log/partition.h"
#include "read/cursor.h"
#include "store/catalog.h"
#include "store/usage.h"

/* The ring's bytes, or if they are more, those of the segments that only leases keep. */
static u64 bytes_held(struct weir_partition *part)
{
	const struct weir_cursor *cursor;
	u64 leased = 0, bytes;

	spin_lock(&part->lock);
	list_for_each_entry(cursor, &part->cursors, link) {
		const struct weir_segment *lease = cursor->lease;

		/* The cursors that share a segment each count their part of it. */
		if (lease && data_race(lease->retired))
			leased += lease->size / max_t(u32, lease->leases, 1);
	}
	bytes = max(part->ring.bytes, leased);
	spin_unlock(&part->lock);
	return bytes;
}

struct weir_usage weir_usage_of_topic(struct weir_topic *topic, const struct weir_config *config)
{
	struct weir_usage usage = { config->size, 0, 1, config->partitions };
	u64 budget = weir_config_budget(config);

	for (u32 i = 0; topic && i < weir_topic_partitions(topic); i++) {
		usage.size += max(bytes_held(weir_topic_partition(topic, i)), budget) - budget;
		cond_resched();
	}
	usage.memory = config->flags & WEIR_TOPIC_MEMORY ? usage.size : 0;
	return usage;
}

static void add_topic(struct weir_usage *sum, struct weir_topic *topic)
{
	int dead = READ_ONCE(topic->dead);
	const struct weir_config config = { .flags = READ_ONCE(topic->config.flags),
					    .size = dead ? 0 : READ_ONCE(topic->config.size),
					    .partitions = weir_topic_partitions(topic) };
	struct weir_usage usage;

	/* A deleted topic's partitions and leases stay for as long as a client has it open. */
	if (!config.partitions ||
	    (dead && (dead != -ENODEV || list_empty_careful(&topic->clients))))
		return;
	usage = weir_usage_of_topic(topic, &config);
	sum->size += usage.size;
	sum->memory += usage.memory;
	sum->partitions += usage.partitions;
	sum->topics += !dead;
}

/* A topic stays among its creator's until it is freed, so that may have begun. */
static struct weir_topic *get_next(struct xarray *topics, unsigned long *index)
{
	struct weir_topic *topic;

	xa_lock(topics);
	while ((topic = xa_find(topics, index, ULONG_MAX, XA_PRESENT)) &&
	       !kref_get_unless_zero(&topic->refs))
		++*index;
	xa_unlock(topics);
	return topic;
}

/* A topic that could not be loaded still has its files. Its numbers may be damaged ones. */
static int add_broken(struct weir_usage *sum, u32 uid)
{
	struct weir_broken *broken = kmalloc(sizeof(*broken), GFP_KERNEL);

	if (!broken)
		return -ENOMEM;
	for (unsigned long index = 0; weir_broken_next(&index, broken); index++) {
		if (broken->creator != uid)
			continue;
		sum->size += min_t(u64, broken->size, WEIR_BUDGET_MAX * WEIR_PARTITIONS_MAX);
		sum->partitions += min_t(u32, broken->partitions, WEIR_PARTITIONS_MAX);
		sum->topics++;
	}
	kfree(broken);
	return 0;
}

int weir_usage_of_user(u32 uid, struct weir_usage *usage)
{
	struct weir_user *user = weir_user_find(make_kuid(&init_user_ns, uid));
	struct weir_topic *topic;

	if (!user)
		return -ENOMEM;
	*usage = (struct weir_usage){};
	for (unsigned long index = 0; (topic = get_next(weir_user_topics(user), &index)); index++) {
		add_topic(usage, topic);
		weir_topic_put(topic);
	}
	weir_user_put(user);
	return add_broken(usage, uid);
}
