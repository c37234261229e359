// SPDX-License-Identifier: GPL-2.0
/* A topic's clients: open nodes and handles, which are told when it changes or stops. */

#include <linux/memcontrol.h>

#include "base/user.h"
#include "topic/topic.h"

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

/* A cgroup does not outlast a reboot, so a user's topic takes the one that its creator is in now. */
static void adopt_memcg(struct weir_topic *topic)
{
	lockdep_assert_held(&topic->clients_lock);
	if (topic->config.creator && !topic->memcg &&
	    uid_eq(weir_user_uid(topic->user), current_euid()))
		WRITE_ONCE(topic->memcg, get_mem_cgroup_from_mm(current->mm));
}

void weir_topic_set_memcg(struct weir_topic *topic, struct mem_cgroup *memcg)
{
#ifdef CONFIG_MEMCG
	if (memcg)
		css_get(&memcg->css);
#endif
	WRITE_ONCE(topic->memcg, memcg);
}

void weir_topic_inherit_memcg(struct weir_topic *topic, const struct weir_topic *stopped)
{
	mutex_lock(&topic->clients_lock);
	if (topic->config.creator && !topic->memcg)
		weir_topic_set_memcg(topic, READ_ONCE(stopped->memcg));
	mutex_unlock(&topic->clients_lock);
}

void weir_client_attach(struct weir_client *client, struct weir_topic *topic,
			void (*notify)(struct weir_client *client, enum weir_notice notice))
{
	client->topic = weir_topic_get(topic);
	client->notify = notify;
	mutex_lock(&topic->clients_lock);
	adopt_memcg(topic);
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

void weir_clients_notify(struct weir_topic *topic, enum weir_notice notice)
{
	struct weir_client *client;

	mutex_lock(&topic->clients_lock);
	list_for_each_entry(client, &topic->clients, link)
		client->notify(client, notice);
	mutex_unlock(&topic->clients_lock);
}
