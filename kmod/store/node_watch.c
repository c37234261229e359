// SPDX-License-Identifier: GPL-2.0
/*
 * Saving a chmod, chown or setfacl of a topic's node, so that a crash does not undo it.
 *
 * The node is devtmpfs's, so only fsnotify tells of such a change. A worker
 * writes it to the topic's file, and the process that made it waits for that.
 */

#include <linux/fsnotify_backend.h>
#include <linux/slab.h>

#include "base/user.h"
#include "base/workqueue.h"
#include "group/holds.h"
#include "log/topic_file.h"
#include "store/lifecycle.h"
#include "store/node.h"

/*
 * The waiter holds the node's lock and delays fsnotify's clean-up, so it gives up on a slow disk.
 */
#define LONGEST_WAIT (2 * HZ)
#define RETRY_DELAY HZ

struct weir_node_watch {
	struct fsnotify_mark mark; /* its reference count keeps this whole struct alive */
	struct weir_topic *topic;
	struct delayed_work work; /* holds a reference while it is queued */
	atomic_t changes;
	int handled; /* how many of the changes the work has tried to save */
	bool stopped;
	wait_queue_head_t wait;
};

static struct fsnotify_group *group;

static bool same_access(const struct weir_config *a, const struct weir_config *b)
{
	if (a->uid != b->uid || a->gid != b->gid || a->mode != b->mode)
		return false;
	/* An ACL has an order of its own. */
	for (int i = 0; i < WEIR_GRANTS_MAX; i++) {
		const struct weir_node_grant *grant = &a->grants[i];

		if (grant->access ? weir_grants_access(b->grants, grant) != grant->access :
				    b->grants[i].access)
			return false;
	}
	return true;
}

static int save_access(struct weir_topic *topic)
{
	struct weir_config config = topic->config;
	struct weir_scope scope = weir_topic_enter_unthrottled(topic);
	u32 owner = config.uid;
	int err = 0;

	weir_node_follow(topic->node, &config);
	if (!same_access(&config, &topic->config))
		err = weir_topic_commit(topic, &config, topic->disk_state);
	/* A topic that declares no group is held for those of its owner. */
	if (topic->config.uid != owner) {
		weir_holds_review(topic);
		weir_topic_changed(topic);
	}
	weir_topic_leave(scope);
	return err;
}

static void save_after(struct weir_node_watch *watch, unsigned long delay)
{
	struct workqueue_struct *wq = watch->topic->user ? weir_request_wq : weir_control_wq;

	if (refcount_inc_not_zero(&watch->mark.refcnt) && !weir_run_in(wq, &watch->work, delay))
		fsnotify_put_mark(&watch->mark);
}

static void save_changes(struct weir_node_watch *watch)
{
	/* Pairs with the increment in on_change(): the node has at least those changes. */
	int changes = atomic_read_acquire(&watch->changes);
	int err = 0;

	lockdep_assert_held(&watch->topic->change_lock);
	if (!watch->stopped && weir_io_begin(WEIR_IO_WAITER)) {
		err = save_access(watch->topic);
		weir_io_end(WEIR_IO_WAITER);
	} else if (!watch->stopped) {
		save_after(watch, WEIR_SLEEP_RETRY);
	}
	if (err) {
		pr_warn_ratelimited("%s: cannot save its node's owner, mode and ACL yet: %d\n",
				    watch->topic->name, err);
		save_after(watch, RETRY_DELAY);
	}
	WRITE_ONCE(watch->handled, changes);
	wake_up_all(&watch->wait);
}

/* A user can chmod all of its nodes at once, and must not keep a worker waiting for each. */
static bool try_save_changes(struct weir_node_watch *watch)
{
	struct weir_topic *topic = watch->topic;
	bool locked;

	if (!weir_disk_slot_get(topic->user, WEIR_WORK_SAVE_ACCESS))
		return false;
	locked = mutex_trylock(&topic->change_lock);
	if (locked) {
		save_changes(watch);
		mutex_unlock(&topic->change_lock);
	}
	weir_disk_slot_put(topic->user, WEIR_WORK_SAVE_ACCESS);
	return locked;
}

static void save_work(struct work_struct *work)
{
	struct weir_node_watch *watch = container_of(work, struct weir_node_watch, work.work);

	if (!READ_ONCE(watch->stopped) && !try_save_changes(watch))
		save_after(watch, WEIR_WORKER_SLOT_RETRY);
	fsnotify_put_mark(&watch->mark);
}

static int on_change(struct fsnotify_mark *mark, u32 mask, struct inode *inode, struct inode *dir,
		     const struct qstr *name, u32 cookie)
{
	struct weir_node_watch *watch = container_of(mark, struct weir_node_watch, mark);
	struct weir_config saved, now;
	int change;

	/* What a worker changes, it saves itself. */
	if (!inode || (current->flags & PF_KTHREAD))
		return 0;
	/* A torn copy only decides wrongly whether to wait. */
	saved = data_race(watch->topic->config);
	weir_node_read_access(inode, &now);
	change = atomic_inc_return(&watch->changes);
	save_after(watch, 0);
	/* A change of its times has nothing to wait for. */
	if (!same_access(&now, &saved))
		weir_wait_killable_timeout(watch->wait,
					   READ_ONCE(watch->stopped) ||
						   READ_ONCE(watch->handled) - change >= 0,
					   LONGEST_WAIT);
	return 0;
}

static void free_watch(struct fsnotify_mark *mark)
{
	struct weir_node_watch *watch = container_of(mark, struct weir_node_watch, mark);

	weir_topic_put(watch->topic);
	kfree(watch);
	weir_unload_unblock();
}

void weir_node_watch_stop(struct weir_topic *topic)
{
	struct weir_node_watch *watch = topic->watch;

	if (!watch)
		return;
	topic->watch = NULL;
	/* A waiter holds the node's lock, and devtmpfs's one thread needs that to remove the node. */
	WRITE_ONCE(watch->stopped, true);
	wake_up_all(&watch->wait);
	fsnotify_destroy_mark(&watch->mark, group);
	/* A last run takes the place of any retry that is pending, and drops its reference. */
	save_after(watch, 0);
	fsnotify_put_mark(&watch->mark);
}

static int add_watch(struct weir_topic *topic, struct inode *inode)
{
	struct weir_node_watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	int err;

	if (!watch)
		return -ENOMEM;
	weir_unload_block();
	fsnotify_init_mark(&watch->mark, group);
	watch->mark.mask = FS_ATTRIB;
	watch->topic = weir_topic_get(topic);
	INIT_DELAYED_WORK(&watch->work, save_work);
	init_waitqueue_head(&watch->wait);
	err = fsnotify_add_inode_mark(&watch->mark, inode, 0);
	if (err) {
		fsnotify_put_mark(&watch->mark);
		return err;
	}
	topic->watch = watch;
	/* The node has been there for a moment with nobody watching. */
	save_after(watch, 0);
	return 0;
}

int weir_node_watch_start(struct weir_topic *topic)
{
	struct path path;
	int err;

	if (!weir_node_find(topic->node, &path))
		return -ENOENT;
	/* Another node with the same number may have been put in its place. */
	weir_node_watch_stop(topic);
	err = add_watch(topic, d_inode(path.dentry));
	path_put(&path);
	return err;
}

int __init weir_node_watch_init(void)
{
	static const struct fsnotify_ops ops = {
		.handle_inode_event = on_change,
		.free_mark = free_watch,
	};

	group = fsnotify_alloc_group(&ops, 0);
	return PTR_ERR_OR_ZERO(group);
}

void weir_node_watch_exit(void)
{
	/* The last free_watch() may not have returned yet. */
	fsnotify_wait_marks_destroyed();
	fsnotify_put_group(group);
}
