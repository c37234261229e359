/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TOPIC_H
#define WEIR_TOPIC_H

#include <linux/cred.h>
#include <linux/kref.h>
#include <linux/sched/mm.h>
#include <linux/xarray.h>

#include "base/dir.h"
#include "base/idioms.h"
#include "base/metafile.h"
#include "topic/config.h"
#include "topic/rate_limit.h"

struct weir_partition;

enum weir_pipe_end {
	WEIR_PIPE_READ,
	WEIR_PIPE_WRITE,
	WEIR_PIPE_ENDS
};

/*
 * A topic that blocks or rejects and declares no group is held for its owner's groups and
 * root's, and keeps every record until there is one.
 */
enum weir_default_hold {
	WEIR_HOLD_FOR_NONE,
	WEIR_HOLD_FOR_QUEUES, /* a topic that frees finished jobs: only queue groups count */
	WEIR_HOLD_FOR_GROUPS,
};

/* The work that saves a topic's group offsets: see group/checkpoint.c. */
struct weir_offset_checkpoint {
	struct mutex save_lock; /* held while a group's files are written */
	spinlock_t lock; /* covers the rest */
	struct delayed_work work;
	wait_queue_head_t wait;
	bool stopped;
	bool closed;
	bool failed; /* once it is closed: some offsets were not saved */
};

/* What a topic's partitions, groups and clients share. store/lifecycle.c makes and ends it. */
struct weir_topic {
	struct kref refs;
	void (*release)(struct kref *refs);
	u64 id;
	u32 minor;
	bool direct;
	bool in_memory;
	bool durable; /* on disk, in a store that outlives a reboot */
	char name[WEIR_NAME_MAX + 1];
	struct xarray partitions; /* only grows, and lasts as long as the topic */
	const struct cred *cred; /* the store's */
	struct mem_cgroup
		*memcg; /* the creator's; for a user's, NULL from a load until it opens it */
	struct weir_user *user; /* who made it, if it is anonymous or under a quota */
	u32 user_index; /* under a quota: its place among that user's topics */

	struct mutex change_lock; /* held by the worker that creates, changes or stops it */

	/* Changed under @change_lock and @save_lock. Others read a field at a time. */
	struct weir_config config;
	struct weir_holds holds;
	char annotation[WEIR_ANNOTATION_SIZE];
	spinlock_t annotation_lock; /* lets a report read @annotation whole */
	enum weir_default_hold default_hold;
	u64 budget; /* of each partition */
	u32 segment_size;
	bool checks_writes; /* it has a rate limit or needs keys, so no write() may skip the checks */
	int dead; /* the error that clients now get */
	bool serving; /* clients may open it; false until the journal has been replayed */
	bool awaits_start; /* it is stopped, or about to be, and kept: see store/restart.c */
	struct list_head stopped_link;

	/* Valid until the topic is stopped. */
	struct path dir;
	struct weir_link dir_link;
	struct weir_node *node;
	struct weir_node_watch *watch;
	struct mutex save_lock; /* also covers @metafile and @disk_state */
	struct weir_metafile metafile;
	enum weir_disk_state disk_state;
	bool journaled; /* the journal may hold a transaction that touches it */
	bool restored; /* it came from a copy, and some partition has yet to get a new epoch */
	bool accept_loss; /* while it loads: give up what cannot be read */

	atomic_t turn; /* the partition for the next node that is opened to write */
	struct mutex clients_lock; /* covers @clients */
	struct list_head clients;

	/*
	 * Held for reading across a rewrite, and for writing by whatever makes a group need more
	 * records.
	 */
	struct rw_semaphore rewrite_lock;
	struct mutex offsets_lock; /* covers @offsets_list and @next_offsets_serial */
	struct list_head offsets_list;
	unsigned long next_offsets_serial;
	struct weir_offset_checkpoint checkpoint;

	struct weir_rate_limit rate_limit;
	atomic_long_t pinned; /* bytes of page cache that readers hold, at the creator's cost */

	/* An anonymous topic's. */
	size_t cost; /* charged to @user until the last handle has gone, with its leases */
	atomic_t pipe_ends[WEIR_PIPE_ENDS];
	atomic_t undrained; /* partitions that may yet grow */
	bool ended; /* no partition will grow again */
	struct work_struct teardown;
};

enum weir_notice {
	WEIR_NOTICE_CHANGED, /* altered, or dead */
	WEIR_NOTICE_STOPPING, /* the client's last chance to hand over its records */
};

/* An open node, or a handle topic. It holds a reference to its topic. */
struct weir_client {
	struct list_head link;
	struct weir_topic *topic;
	void (*notify)(struct weir_client *client, enum weir_notice notice);
	/* These two are for an open node, after a stop and a start. Keep its place in @topic. */
	void (*hold)(struct weir_client *client, struct weir_topic *topic);
	/* Go on with @topic, and take its reference. */
	void (*resume)(struct weir_client *client, struct weir_topic *topic);
	bool keeps_node; /* it is a node that is open to write */
};

struct weir_scope {
	const struct cred *cred;
	struct mem_cgroup *memcg;
};

static inline struct weir_topic *weir_topic_get(struct weir_topic *topic)
{
	kref_get(&topic->refs);
	return topic;
}

static inline void weir_topic_put(struct weir_topic *topic)
{
	kref_put(&topic->refs, topic->release);
}

/* Is the WEIR_TOPIC_* @flag set? An alter may change that at any moment. */
static inline bool weir_topic_has(const struct weir_topic *topic, u32 flag)
{
	return READ_ONCE(topic->config.flags) & flag;
}

/* A deleted topic has nothing left to sync, so its errors do not count. */
static inline int weir_topic_unless_deleted(const struct weir_topic *topic, int err)
{
	return READ_ONCE(topic->dead) == -ENODEV ? 0 : err;
}

static inline bool weir_topic_on_disk(const struct weir_topic *topic)
{
	return !topic->in_memory;
}

static inline bool weir_topic_is_anonymous(const struct weir_topic *topic)
{
	return !topic->name[0];
}

/* A quarter of the flush interval is left for the timer's slack and the flush itself. */
static inline unsigned long weir_topic_flush_delay(const struct weir_topic *topic)
{
	return msecs_to_jiffies(READ_ONCE(topic->config.flush_ms)) * 3 / 4;
}

static inline u32 weir_topic_partitions(const struct weir_topic *topic)
{
	/* Pairs with the release in weir_topic_configure(): those partitions exist. */
	return smp_load_acquire(&topic->config.partitions);
}

/* NULL if there is no such partition. */
static inline struct weir_partition *weir_topic_partition(struct weir_topic *topic, u32 index)
{
	return index < weir_topic_partitions(topic) ? xa_load(&topic->partitions, index) : NULL;
}

/* Is the store's file system frozen? Only a live partition's lock keeps @dir valid for this. */
static inline bool weir_topic_frozen(const struct weir_topic *topic)
{
	return weir_topic_on_disk(topic) &&
	       READ_ONCE(topic->dir.dentry->d_sb->s_writers.frozen) != SB_UNFROZEN;
}

void weir_topic_describe(struct weir_topic *topic, struct weir_topic_info *info);
void weir_client_attach(struct weir_client *client, struct weir_topic *topic,
			void (*notify)(struct weir_client *client, enum weir_notice notice));
/* For a topic that has none yet. It takes a reference of its own to @memcg, which may be NULL. */
void weir_topic_set_memcg(struct weir_topic *topic, struct mem_cgroup *memcg);
/* A user's topic that its open nodes move to stays in the memory cgroup that it was in. */
void weir_topic_inherit_memcg(struct weir_topic *topic, const struct weir_topic *stopped);
void weir_client_detach(struct weir_client *client);
void weir_clients_notify(struct weir_topic *topic, enum weir_notice notice);

/* Until weir_topic_leave(), use the store's credentials and the topic creator's memory cgroup. */
static inline struct weir_scope weir_topic_enter(const struct weir_topic *topic)
{
	return (struct weir_scope){ override_creds(topic->cred),
				    set_active_memcg(READ_ONCE(topic->memcg)) };
}

/*
 * The same for work that root or other users may wait for. It stays out of the cgroup of a creator
 * with a quota, who could throttle it there. The quota and the user's limits bound what it keeps.
 */
static inline struct weir_scope weir_topic_enter_unthrottled(const struct weir_topic *topic)
{
	struct mem_cgroup *memcg = topic->config.creator ? NULL : topic->memcg;

	return (struct weir_scope){ override_creds(topic->cred), set_active_memcg(memcg) };
}

static inline void weir_topic_leave(struct weir_scope scope)
{
	set_active_memcg(scope.memcg);
	revert_creds(scope.cred);
}

#endif /* WEIR_TOPIC_H */
