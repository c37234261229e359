// SPDX-License-Identifier: GPL-2.0
/*
 * Open nodes outlive a stop and a start of their store.
 *
 * A stop frees a topic's files, and a start loads it anew. In between, a topic that has open nodes
 * is kept here as they left it, with @awaits_start set. Its writers wait, or add to the carryover
 * (log/carryover.c). The start then moves them to the topic that has the same id.
 *
 * A node that is open to write stays in /dev, since devtmpfs takes all access from a node that it
 * removes, and /dev/stderr leads to that very inode.
 */

#include "drops/drop_notice.h"
#include "store/node.h"
#include "store/restart.h"

DECLARE_RWSEM(weir_restart_lock);
/* Each entry holds a reference. Only the control worker changes it, and under the lock. */
static LIST_HEAD(stopped_topics);

struct weir_topic *weir_restart_find(u32 minor)
{
	struct weir_topic *topic;

	lockdep_assert_held(&weir_restart_lock);
	list_for_each_entry(topic, &stopped_topics, stopped_link)
		if (topic->minor == minor)
			return weir_topic_get(topic);
	return NULL;
}

bool weir_restart_keep(struct weir_topic *topic)
{
	bool open = false, written = false;
	struct weir_client *client;

	lockdep_assert_held_write(&weir_restart_lock);
	mutex_lock(&topic->clients_lock);
	list_for_each_entry(client, &topic->clients, link) {
		open |= !!client->resume;
		written |= client->keeps_node;
	}
	mutex_unlock(&topic->clients_lock);
	if (open) {
		WRITE_ONCE(topic->awaits_start, true);
		list_add_tail(&weir_topic_get(topic)->stopped_link, &stopped_topics);
	}
	return written;
}

/* The store may be a copy, from before the topic was altered. */
static bool can_take_over(const struct weir_topic *topic, const struct weir_topic *stopped)
{
	return topic->minor == stopped->minor && !strcmp(topic->name, stopped->name) &&
	       topic->config.partitions >= stopped->config.partitions &&
	       !((topic->config.flags ^ stopped->config.flags) & WEIR_TOPIC_COMPACT);
}

/* No open node joins or leaves meanwhile, but handles do, and those stay behind. */
static void move_clients(struct weir_topic *stopped, struct weir_topic *topic)
{
	struct weir_client *client, *next;
	LIST_HEAD(moving);

	mutex_lock(&stopped->clients_lock);
	list_for_each_entry_safe(client, next, &stopped->clients, link)
		if (client->resume)
			list_move_tail(&client->link, &moving);
	mutex_unlock(&stopped->clients_lock);
	weir_topic_inherit_memcg(topic, stopped);

	/* Readers come first, or a writer could push out what they have yet to read. */
	list_for_each_entry(client, &moving, link) {
		client->hold(client, topic);
		cond_resched();
	}
	list_for_each_entry(client, &moving, link) {
		client->resume(client, weir_topic_get(topic));
		weir_topic_put(stopped);
		cond_resched();
	}
	mutex_lock(&topic->clients_lock);
	list_splice_tail(&moving, &topic->clients);
	mutex_unlock(&topic->clients_lock);
}

/* Stop waiting for a start, and pass the carryover to @topic, or with NULL lose it. */
static u64 end_wait(struct weir_topic *stopped, struct weir_topic *topic)
{
	u64 count = 0;

	lockdep_assert_held_write(&weir_restart_lock);
	list_del(&stopped->stopped_link);
	WRITE_ONCE(stopped->awaits_start, false);
	for (u32 i = 0; i < stopped->config.partitions; i++)
		count += weir_carryover_move(weir_topic_partition(stopped, i),
					     topic ? weir_topic_partition(topic, i) : NULL);
	return count;
}

void weir_restart_resume(struct weir_topic *topic)
{
	struct weir_topic *stopped = weir_restart_find(topic->minor);

	if (!stopped)
		return;
	weir_topic_put(stopped);
	swap(topic->node, stopped->node);
	move_clients(stopped, topic);
	end_wait(stopped, topic);
	weir_drop_notices_carry(stopped, topic);
	weir_topic_put(stopped);
}

static void give_up(struct weir_topic *stopped)
{
	u64 lost;

	down_write(&weir_restart_lock);
	lost = end_wait(stopped, NULL);
	up_write(&weir_restart_lock);
	if (lost)
		pr_warn("%s did not come back, so %llu records written since the stop are lost\n",
			stopped->name, lost);
	weir_node_remove(stopped->node);
	stopped->node = NULL;
	weir_clients_notify(stopped, WEIR_NOTICE_CHANGED);
	weir_topic_put(stopped);
}

void weir_restart_give_up(struct weir_topic *(*find)(u64 id))
{
	struct weir_topic *stopped, *next;

	list_for_each_entry_safe(stopped, next, &stopped_topics, stopped_link) {
		struct weir_topic *topic = find(stopped->id);

		if (!topic || !can_take_over(topic, stopped))
			give_up(stopped);
		if (topic)
			weir_topic_put(topic);
	}
}
