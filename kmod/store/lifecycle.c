// SPDX-License-Identifier: GPL-2.0
/* A topic in memory: its partitions, its settings and its clients. */

#include <linux/memcontrol.h>
#include <linux/slab.h>

#include "books.h"
#include "ledger.h"
#include "pack.h"
#include "topic.h"
#include "user.h"

struct weir_topic *weir_topic_alloc(const char *name, u64 id, u32 minor, u32 flags,
				    struct mem_cgroup *memcg)
{
	struct weir_topic *topic = kzalloc(sizeof(*topic), GFP_KERNEL_ACCOUNT);

	if (!topic)
		return NULL;
	kref_init(&topic->refs);
	topic->id = id;
	topic->minor = minor;
	topic->direct = flags & WEIR_TOPIC_DIRECT;
	topic->in_memory = flags & WEIR_TOPIC_MEMORY;
	strscpy(topic->name, name, sizeof(topic->name));
	xa_init(&topic->partitions);
	topic->cred = get_current_cred();
#ifdef CONFIG_MEMCG
	if (memcg)
		css_get(&memcg->css);
#endif
	topic->memcg = memcg;
	mutex_init(&topic->save_lock);
	mutex_init(&topic->clients_lock);
	INIT_LIST_HEAD(&topic->clients);
	init_rwsem(&topic->rewrite_lock);
	mutex_init(&topic->ledgers_lock);
	INIT_LIST_HEAD(&topic->ledgers);
	weir_books_init(topic);
	weir_meter_init(topic);
	topic->config.holds = &topic->holds;
	return topic;
}

static void topic_free(struct kref *refs)
{
	struct weir_topic *topic = container_of(refs, struct weir_topic, refs);
	struct weir_partition *part;
	unsigned long index;

	weir_ledgers_free(topic);
	weir_meter_free(topic);
	if (topic->user) {
		weir_user_uncharge(topic->user, WEIR_TOPIC_BYTES, topic->cost);
		weir_user_uncharge(topic->user, WEIR_TOPICS, 1);
		weir_user_put(topic->user);
	}
	xa_for_each(&topic->partitions, index, part)
		weir_partition_free(part);
	xa_destroy(&topic->partitions);
	mem_cgroup_put(topic->memcg);
	put_cred(topic->cred);
	kfree(topic);
}

void weir_topic_put(struct weir_topic *topic)
{
	kref_put(&topic->refs, topic_free);
}

int weir_topic_grow(struct weir_topic *topic, u32 count)
{
	for (u32 index = topic->config.partitions; index < count; index++) {
		struct weir_partition *part;

		/* Left from an alter that failed. */
		if (xa_load(&topic->partitions, index))
			continue;
		part = weir_partition_create(topic, index);
		if (!part)
			return -ENOMEM;
		if (xa_insert(&topic->partitions, index, part, GFP_KERNEL)) {
			weir_partition_free(part);
			return -ENOMEM;
		}
	}
	return 0;
}

void weir_topic_describe(struct weir_topic *topic, struct weir_topic_info *info)
{
	info->abi_version = WEIR_ABI_VERSION;
	info->id = topic->id;
	info->flags = READ_ONCE(topic->config.flags);
	info->when_full = READ_ONCE(topic->config.when_full);
	info->partitions = weir_topic_partitions(topic);
	info->max_record = READ_ONCE(topic->config.max_record);
	strscpy_pad(info->name, topic->name, sizeof(info->name));
}

void weir_client_attach(struct weir_client *client, struct weir_topic *topic,
			void (*notify)(struct weir_client *client, enum weir_notice notice))
{
	client->topic = weir_topic_get(topic);
	client->notify = notify;
	mutex_lock(&topic->clients_lock);
	list_add_tail(&client->link, &topic->clients);
	mutex_unlock(&topic->clients_lock);
}

void weir_client_detach(struct weir_client *client)
{
	struct weir_topic *topic = client->topic;

	mutex_lock(&topic->clients_lock);
	list_del(&client->link);
	mutex_unlock(&topic->clients_lock);
	weir_topic_put(topic);
}

static void notify_clients(struct weir_topic *topic, enum weir_notice notice)
{
	struct weir_client *client;

	mutex_lock(&topic->clients_lock);
	list_for_each_entry(client, &topic->clients, link)
		client->notify(client, notice);
	mutex_unlock(&topic->clients_lock);
}

void weir_topic_changed(struct weir_topic *topic)
{
	for (u32 i = 0; i < topic->config.partitions; i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);

		spin_lock(&part->lock);
		if (part->nr || part->followers)
			weir_job_kick(&part->keeper);
		weir_pack_soon(part);
		/* The flush window may now be shorter. */
		if (part->dirty) {
			part->checkpoint_due = jiffies;
			weir_job_kick(&part->flusher);
		}
		spin_unlock(&part->lock);
	}
	notify_clients(topic, WEIR_NOTICE_CHANGED);
}

void weir_topic_stop(struct weir_topic *topic, int reason, bool discard)
{
	struct weir_scope scope = weir_topic_enter(topic);
	struct weir_partition *part;
	unsigned long index;

	if (!discard)
		notify_clients(topic, WEIR_NOTICE_STOPPING);
	WRITE_ONCE(topic->dead, reason);
	/* Before any record fails, or a producer would go on staging more that must. */
	notify_clients(topic, WEIR_NOTICE_CHANGED);
	weir_meter_close(topic, discard);
	xa_for_each(&topic->partitions, index, part)
		weir_partition_stop(part, reason, discard);
	weir_books_close(topic, discard);
	notify_clients(topic, WEIR_NOTICE_CHANGED);
	weir_topic_leave(scope);
}
