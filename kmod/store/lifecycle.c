// SPDX-License-Identifier: GPL-2.0
/* A topic's life in memory, which ties the layers together: its log, its groups and its clients. */

#include <linux/memcontrol.h>
#include <linux/slab.h>

#include "base/user.h"
#include "clean/clean.h"
#include "group/checkpoint.h"
#include "group/offsets.h"
#include "drops/drop_notice.h"
#include "store/lifecycle.h"

static void topic_free(struct kref *refs)
{
	struct weir_topic *topic = container_of(refs, struct weir_topic, refs);
	struct weir_partition *part;

	weir_offsets_free_all(topic);
	weir_rate_limit_free(topic);
	if (topic->config.creator) {
		xa_erase(weir_user_topics(topic->user), topic->user_index);
	} else {
		weir_user_uncharge(topic->user, WEIR_TOPIC_BYTES, topic->cost);
		weir_user_uncharge(topic->user, WEIR_TOPICS, 1);
	}
	weir_user_put(topic->user);
	weir_for_each(part, &topic->partitions)
		weir_partition_free(part);
	xa_destroy(&topic->partitions);
	mem_cgroup_put(topic->memcg);
	put_cred(topic->cred);
	kfree(topic);
}

struct weir_topic *weir_topic_alloc(const char *name, u64 id, u32 minor, u32 flags,
				    struct mem_cgroup *memcg)
{
	struct weir_topic *topic = kzalloc(sizeof(*topic), GFP_KERNEL_ACCOUNT);

	if (!topic)
		return NULL;
	kref_init(&topic->refs);
	topic->release = topic_free;
	topic->id = id;
	topic->minor = minor;
	topic->direct = flags & WEIR_TOPIC_DIRECT;
	topic->in_memory = flags & WEIR_TOPIC_MEMORY;
	strscpy(topic->name, name, sizeof(topic->name));
	xa_init(&topic->partitions);
	topic->cred = get_current_cred();
	weir_topic_set_memcg(topic, memcg);
	mutex_init(&topic->change_lock);
	mutex_init(&topic->save_lock);
	mutex_init(&topic->clients_lock);
	INIT_LIST_HEAD(&topic->clients);
	init_rwsem(&topic->rewrite_lock);
	mutex_init(&topic->offsets_lock);
	INIT_LIST_HEAD(&topic->offsets_list);
	weir_checkpoint_init(topic);
	weir_rate_limit_init(topic, weir_drop_notice_work);
	topic->config.holds = &topic->holds;
	topic->config.annotation = topic->annotation;
	spin_lock_init(&topic->annotation_lock);
	return topic;
}

int weir_topic_set_creator(struct weir_topic *topic, u32 creator)
{
	struct weir_user *user;

	if (!creator)
		return 0;
	user = weir_user_find(make_kuid(&init_user_ns, creator));
	if (!user ||
	    xa_alloc(weir_user_topics(user), &topic->user_index, topic, xa_limit_31b, GFP_KERNEL)) {
		weir_user_put(user);
		return -ENOMEM;
	}
	topic->user = user;
	topic->config.creator = creator;
	return 0;
}

int weir_topic_grow(struct weir_topic *topic, u32 count)
{
	for (u32 index = topic->config.partitions; index < count; index++) {
		struct weir_partition *part;

		/* Left from an alter that failed. */
		if (xa_load(&topic->partitions, index))
			continue;
		part = weir_partition_create(topic, index, weir_clean);
		if (!part)
			return -ENOMEM;
		if (xa_insert(&topic->partitions, index, part, GFP_KERNEL)) {
			weir_partition_free(part);
			return -ENOMEM;
		}
	}
	return 0;
}

void weir_topic_changed(struct weir_topic *topic)
{
	for (u32 i = 0; i < topic->config.partitions; i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);

		spin_lock(&part->lock);
		if (part->ring.nr || !list_empty(&part->replication.followers) ||
		    READ_ONCE(part->producer_ids.nr))
			weir_work_kick(&part->appender.work);
		weir_compress_soon(part);
		if (part->compaction.keys ||
		    (part->ring.nr && weir_topic_has(topic, WEIR_TOPIC_COMPACT)))
			weir_work_kick(&part->cleaner.work);
		/* The flush interval may now be shorter. */
		weir_flush_now(part);
		spin_unlock(&part->lock);
	}
	weir_clients_notify(topic, WEIR_NOTICE_CHANGED);
}

void weir_topic_stop(struct weir_topic *topic, int reason, bool discard)
{
	struct weir_scope scope = weir_topic_enter_unthrottled(topic);
	struct weir_partition *part;

	if (!discard)
		weir_clients_notify(topic, WEIR_NOTICE_STOPPING);
	WRITE_ONCE(topic->dead, reason);
	/*
	 * Tell clients before any record fails, or a producer would go on staging more that must
	 * fail too.
	 */
	weir_clients_notify(topic, WEIR_NOTICE_CHANGED);
	weir_drop_notices_close(topic, discard);
	weir_for_each(part, &topic->partitions) {
		weir_partition_stop(part, reason, discard);
		weir_compact_stop(part);
	}
	weir_checkpoint_close(topic, discard);
	weir_clients_notify(topic, WEIR_NOTICE_CHANGED);
	weir_topic_leave(scope);
}
