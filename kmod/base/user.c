// SPDX-License-Identifier: GPL-2.0
/* Limits on what each user can make the kernel hold. */

#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <linux/xarray.h>

#include "base/user.h"
#include "base/workqueue.h"

/*
 * Worker slots for each user: a small part of what weir_memory_wq can run at once. Linux 6.12 divides
 * that among the NUMA nodes.
 */
#define MAX_WORKERS max_t(int, 32 / num_online_nodes(), 4)
#define SLOW_FOR (5 * HZ)

struct weir_user {
	struct hlist_node link;
	refcount_t refs;
	kuid_t uid;
	atomic_t workers;
	atomic_t disk_workers[WEIR_DISK_WORKS];
	atomic_long_t used[WEIR_RESOURCES];
	struct xarray topics;
	unsigned long slow_since; /* in jiffies; 0 if it never was */
	struct list_head requests; /* under users_lock; the first is running */
	u32 nr_requests;
};

static DEFINE_HASHTABLE(users, 6);
static DEFINE_SPINLOCK(users_lock);

static unsigned long limits[WEIR_RESOURCES] = {
	[WEIR_HANDLES] = 8192,	    [WEIR_CURSORS] = 65536,	  [WEIR_MEMORY] = SZ_1G,
	[WEIR_LINES] = 4096,	    [WEIR_GROUPS] = 1024,	  [WEIR_TOPICS] = 1024,
	[WEIR_TOPIC_BYTES] = SZ_1G, [WEIR_NAMES] = 1024,	  [WEIR_PINNED] = SZ_128M,
	[WEIR_JOB_BYTES] = SZ_2G,   [WEIR_PRODUCER_IDS] = 500000,
};

module_param_named(user_handles, limits[WEIR_HANDLES], ulong, 0644);
MODULE_PARM_DESC(user_handles, "Open nodes and handles for each user");
module_param_named(user_cursors, limits[WEIR_CURSORS], ulong, 0644);
MODULE_PARM_DESC(user_cursors, "Places in partitions for each user");
module_param_named(user_memory, limits[WEIR_MEMORY], ulong, 0644);
MODULE_PARM_DESC(user_memory, "Bytes of staging and buffers for each user");
module_param_named(user_lines, limits[WEIR_LINES], ulong, 0644);
MODULE_PARM_DESC(user_lines, "Unfinished lines for each user");
module_param_named(user_groups, limits[WEIR_GROUPS], ulong, 0644);
MODULE_PARM_DESC(user_groups, "Groups for each user, counted once in each topic");
module_param_named(user_names, limits[WEIR_NAMES], ulong, 0644);
MODULE_PARM_DESC(user_names, "Producers' names for each user");
module_param_named(user_topics, limits[WEIR_TOPICS], ulong, 0644);
MODULE_PARM_DESC(user_topics, "Anonymous topics for each user");
module_param_named(user_topic_memory, limits[WEIR_TOPIC_BYTES], ulong, 0644);
MODULE_PARM_DESC(user_topic_memory,
		 "Bytes of anonymous topics, and of memory topics, for each user");
module_param_named(user_pinned, limits[WEIR_PINNED], ulong, 0644);
MODULE_PARM_DESC(user_pinned, "Bytes of disk topics kept cached for each user's readers");
module_param_named(user_job_storage, limits[WEIR_JOB_BYTES], ulong, 0644);
MODULE_PARM_DESC(user_job_storage, "Bytes for the states of each user's unfinished jobs");
module_param_named(user_producer_ids, limits[WEIR_PRODUCER_IDS], ulong, 0644);
MODULE_PARM_DESC(user_producer_ids, "Producer ids for each user, counted once in each partition");

static struct weir_user *find_or_add(kuid_t uid, struct weir_user *fresh)
{
	struct weir_user *user;

	spin_lock(&users_lock);
	hash_for_each_possible(users, user, link, __kuid_val(uid))
		if (uid_eq(user->uid, uid))
			break;
	if (user) {
		refcount_inc(&user->refs);
	} else if (fresh) {
		user = fresh;
		user->uid = uid;
		refcount_set(&user->refs, 1);
		xa_init_flags(&user->topics, XA_FLAGS_ALLOC);
		INIT_LIST_HEAD(&user->requests);
		hash_add(users, &user->link, __kuid_val(uid));
	}
	spin_unlock(&users_lock);
	return user;
}

struct weir_user *weir_user_find(kuid_t uid)
{
	struct weir_user *user = find_or_add(uid, NULL);
	struct weir_user *fresh;

	if (user)
		return user;
	fresh = kzalloc(sizeof(*fresh), GFP_KERNEL);
	user = find_or_add(uid, fresh);
	if (user != fresh)
		kfree(fresh);
	return user;
}

struct weir_user *weir_user_current(void)
{
	return weir_user_find(current_euid());
}

struct weir_user *weir_user_get(struct weir_user *user)
{
	refcount_inc(&user->refs);
	return user;
}

void weir_user_put(struct weir_user *user)
{
	bool last;

	if (!user)
		return;
	spin_lock(&users_lock);
	last = refcount_dec_and_test(&user->refs);
	if (last)
		hash_del(&user->link);
	spin_unlock(&users_lock);
	if (!last)
		return;
	for (int i = 0; i < WEIR_RESOURCES; i++)
		WARN_ON_ONCE(atomic_long_read(&user->used[i]));
	xa_destroy(&user->topics);
	kfree(user);
}

kuid_t weir_user_uid(const struct weir_user *user)
{
	return user->uid;
}

struct xarray *weir_user_topics(struct weir_user *user)
{
	return &user->topics;
}

int weir_user_charge(struct weir_user *user, enum weir_resource resource, size_t amount)
{
	unsigned long used = user ? atomic_long_add_return(amount, &user->used[resource]) : 0;

	if (used <= READ_ONCE(limits[resource]) || (current->flags & PF_KTHREAD) ||
	    ns_capable_noaudit(&init_user_ns, CAP_SYS_RESOURCE))
		return 0;
	weir_user_uncharge(user, resource, amount);
	return -EDQUOT;
}

void weir_user_uncharge(struct weir_user *user, enum weir_resource resource, size_t amount)
{
	if (user)
		atomic_long_sub(amount, &user->used[resource]);
}

size_t weir_user_usage(const struct weir_user *user, enum weir_resource resource)
{
	return atomic_long_read(&user->used[resource]);
}

bool weir_user_at_limit(const struct weir_user *user, enum weir_resource resource)
{
	return weir_user_usage(user, resource) >= READ_ONCE(limits[resource]);
}

size_t weir_user_most_usage(enum weir_resource resource, kuid_t *uid)
{
	struct weir_user *user;
	size_t most = 0;
	int bucket;

	spin_lock(&users_lock);
	hash_for_each(users, bucket, user, link) {
		size_t used = weir_user_usage(user, resource);

		if (used > most) {
			most = used;
			*uid = user->uid;
		}
	}
	spin_unlock(&users_lock);
	return most;
}

size_t weir_user_limit(enum weir_resource resource)
{
	return READ_ONCE(limits[resource]);
}

bool weir_user_has_room(const struct weir_user *user, enum weir_resource resource, u64 amount)
{
	return !amount || weir_user_usage(user, resource) + amount <= weir_user_limit(resource);
}

void *weir_user_alloc(struct weir_user *user, size_t size, gfp_t gfp)
{
	int err = weir_user_charge(user, WEIR_MEMORY, size);
	void *memory = err ? NULL : kvmalloc(size, gfp);

	if (!err && !memory)
		weir_user_uncharge(user, WEIR_MEMORY, size);
	return memory ?: ERR_PTR(err ?: -ENOMEM);
}

void weir_user_free(struct weir_user *user, void *memory, size_t size)
{
	kvfree(memory);
	weir_user_uncharge(user, WEIR_MEMORY, size);
}

bool weir_worker_slot_get(struct weir_user *user)
{
	return !user || atomic_add_unless(&user->workers, 1, MAX_WORKERS);
}

void weir_worker_slot_put(struct weir_user *user)
{
	if (user)
		atomic_dec(&user->workers);
}

bool weir_disk_slot_get(struct weir_user *user, enum weir_disk_work kind)
{
	return !user || atomic_add_unless(&user->disk_workers[kind], 1, MAX_WORKERS);
}

void weir_disk_slot_put(struct weir_user *user, enum weir_disk_work kind)
{
	if (user)
		atomic_dec(&user->disk_workers[kind]);
}

void weir_user_mark_slow(struct weir_user *user)
{
	WRITE_ONCE(user->slow_since, jiffies ?: 1);
}

bool weir_user_is_slow(const struct weir_user *user)
{
	unsigned long since = READ_ONCE(user->slow_since);

	return since && jiffies - since < SLOW_FOR;
}

static void start_first_request(struct weir_user *user)
{
	struct weir_user_request *first = list_first_entry(&user->requests, typeof(*first), link);

	lockdep_assert_held(&users_lock);
	queue_delayed_work(weir_request_wq, &first->work, 0);
}

int weir_user_request_add(struct weir_user *user, struct weir_user_request *request)
{
	bool room;

	spin_lock(&users_lock);
	room = user->nr_requests < WEIR_USER_REQUESTS_MAX;
	if (room) {
		list_add_tail(&request->link, &user->requests);
		if (!user->nr_requests++)
			start_first_request(user);
	}
	spin_unlock(&users_lock);
	return room ? 0 : -EAGAIN;
}

void weir_user_request_end(struct weir_user *user, struct weir_user_request *request)
{
	spin_lock(&users_lock);
	list_del(&request->link);
	if (--user->nr_requests)
		start_first_request(user);
	spin_unlock(&users_lock);
}
