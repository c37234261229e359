// SPDX-License-Identifier: GPL-2.0
/*
 * The store's directory, and the workers that carry out every change to it. Those who ask only
 * wait, so a frozen or dying disk leaves them killable.
 *
 * Root's requests go to the control worker, one at a time. A user's go to a queue of that user's
 * own. A user can make any change to its topics slow, so the control worker hands such a change on
 * to another even when root asks for it. Workers then meet only at a topic's @change_lock,
 * for one write of the store's own file, and at an attach or a detach.
 */

#include <linux/file.h>
#include <linux/magic.h>
#include <linux/memcontrol.h>
#include <linux/moduleparam.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/event.h"
#include "base/memcg.h"
#include "base/workqueue.h"
#include "store/catalog.h"
#include "store/lifecycle.h"
#include "store/node.h"
#include "store/restart.h"
#include "store/store.h"
#include "store/store_file.h"
#include "store/trim.h"
#include "txn/journal.h"

#define MAX_TOPICS 16384
/* As with minor numbers, the last quarter is root's. */
#define MAX_TOPICS_FOR_USERS (MAX_TOPICS / 4 * 3)
/* For root's request, whose sender holds generic netlink's lock: see netlink/requester.c. */
#define LONGEST_WAIT (2 * HZ)
/* Not an errno: root's request is for a user's topic. */
#define DEFERRED 1

static char *dir = "/var/lib/weir";
module_param(dir, charp, 0444);
MODULE_PARM_DESC(dir, "The store to attach at load, if it exists; empty for none");

/* Held for writing by an attach or a detach, and for reading by every other request. */
static DECLARE_RWSEM(store_lock);
static struct {
	struct path root;
	const struct cred *cred;
	struct file *lock;
} store;

/* The requests that are creating a topic, or deleting a broken one. */
static DEFINE_MUTEX(reservations_lock);
static LIST_HEAD(reservations);

/* Written by the control worker, under both this and store_lock. */
static DEFINE_SPINLOCK(status_lock);
static struct weir_store_status status;

void weir_store_describe(struct weir_store_status *copy)
{
	weir_with_lock(&status_lock, *copy = status);
	copy->topics = weir_catalog_count();
	copy->broken_topics = weir_broken_count();
	copy->next_minor = weir_store_file_next_minor();
}

static int load_topic(const char *name, void *loading)
{
	const char *rest;
	u64 id;

	rest = weir_id_parse(name, &id);
	return rest && !*rest ? weir_catalog_load(loading, id) : 0;
}

static void release_store(void)
{
	weir_quotas_clear();
	weir_file_close(store.lock);
	store.lock = NULL;
	path_put(&store.root);
	put_cred(store.cred);
	store.cred = NULL;
	/* Whatever else has let go of a file must have closed it, or an unmount finds it busy. */
	flush_workqueue(weir_disk_wq);
	flush_delayed_fput();
}

static int lock_store(struct weir_reason *why)
{
	int err;

	store.lock = weir_file_open(&store.root, "lock", true);
	if (IS_ERR(store.lock))
		return weir_refuse(why, PTR_ERR(store.lock), "cannot open the store for writing");
	err = weir_file_lock(store.lock);
	if (err == -EAGAIN)
		return weir_refuse(why, -EBUSY, "another host or program has the store locked");
	/* A file system without locks cannot tell us. */
	if (!err || err == -ENOLCK || err == -EOPNOTSUPP)
		return 0;
	return weir_refuse(why, err, "cannot lock the store");
}

static int unload(struct weir_reason *why)
{
	int err;

	/* What this leaves in the journal is safe there. */
	weir_journal_close();
	err = weir_catalog_unload(why);
	/* Last, so that no reader passes a transaction that the journal may yet commit. */
	weir_open_stop();
	return err;
}

static int load_topics(struct weir_loading *loading, struct weir_reason *why)
{
	struct weir_reason ignored;
	int err = weir_dir_each(&store.root, load_topic, loading);

	if (!err)
		return 0;
	weir_catalog_unload(&ignored);
	return weir_refuse(why, err, "cannot load the store's topics");
}

/*
 * The journal or the names cannot be read, for the reason in @why. A topic that may lack
 * transactions must not be used until they are replayed, so load again without those.
 */
static int load_without_journal(struct weir_loading *loading, struct weir_reason *why)
{
	struct weir_reason ignored;
	int err = 0;

	pr_err("%s\n", why->text);
	weir_journal_close();
	if (loading->has_journal) {
		loading->fault = why;
		loading->fault_touches_all = !weir_catalog_any_journaled();
		weir_catalog_unload(&ignored);
		err = load_topics(loading, why);
	}
	if (err)
		return err;
	weir_journal_refuse();
	weir_with_lock(&status_lock, status.fault = *why);
	return 0;
}

static int load_all(struct weir_loading *loading, struct weir_reason *why)
{
	struct weir_reason ignored;
	int err = weir_replay_needed(&store.root, &loading->has_journal, why) ?:
			  load_topics(loading, why);

	if (err)
		return err;
	err = weir_journal_open(&store.root, loading->accept_loss, why) ?:
		      weir_replay(&store.root, loading->accept_loss, why);
	if (weir_metafile_is_lost(err))
		err = load_without_journal(loading, why);
	else if (err)
		unload(&ignored);
	else
		weir_journal_serve();
	if (err)
		return err;
	weir_recover_finish();
	weir_catalog_serve();
	return 0;
}

static int attach(struct weir_request *request)
{
	struct weir_loading loading = {
		.root = &store.root,
		.memcg = request->memcg,
		.accept_loss = request->accept_loss,
		.restored = request->restored,
	};
	struct weir_reason *why = &request->why;
	u64 id = 0;
	int err;

	if (status.attached)
		return weir_refuse(why, -EBUSY, "a store is already attached at %.400s",
				   status.path);
	store.root = request->path;
	path_get(&store.root);
	store.cred = get_current_cred();
	err = lock_store(why);
	err = err ?: weir_store_file_load(&store.root, request->accept_loss, &id, why);
	err = err ?: load_all(&loading, why);
	if (err) {
		release_store();
		return err;
	}
	spin_lock(&status_lock);
	status.attached = true;
	status.id = id;
	strscpy(status.path, request->path_text, sizeof(status.path));
	spin_unlock(&status_lock);
	weir_event(ATTACHED);
	return 0;
}

static int detach(struct weir_reason *why)
{
	int err;

	/* First, so that a client can tell a topic that is stopping from one that was deleted. */
	weir_with_lock(&status_lock, status.id = 0);
	err = unload(why);
	release_store();
	spin_lock(&status_lock);
	status.attached = false;
	status.fault.text[0] = '\0';
	spin_unlock(&status_lock);
	weir_event(DETACHED);
	return err;
}

/*
 * On other file systems a write to a mapped page may need new space, so a full disk would be a
 * SIGBUS.
 */
static int check_direct(const struct weir_config *config, struct weir_reason *why)
{
	const struct super_block *sb = store.root.dentry->d_sb;

	if ((config->flags & (WEIR_TOPIC_DIRECT | WEIR_TOPIC_MEMORY)) != WEIR_TOPIC_DIRECT ||
	    sb->s_magic == XFS_SUPER_MAGIC || sb->s_magic == TMPFS_MAGIC ||
	    !strcmp(sb->s_type->name, "ext4"))
		return 0;
	return weir_refuse(
		why, -EOPNOTSUPP,
		"%s cannot promise space for mapped writes, so a direct topic needs memory, ext4, XFS or tmpfs",
		sb->s_type->name);
}

static int check_memcg(struct mem_cgroup *memcg, u64 size, struct weir_reason *why)
{
	u64 capacity = weir_memcg_capacity(memcg);

	if (size <= capacity)
		return 0;
	return weir_refuse(
		why, -EINVAL,
		"size is over the %llu bytes that its creator's memory cgroup has for it; raise that limit",
		capacity);
}

/* Keep other requests from the name. Returns how many others hold a name, or -EEXIST. */
static int reserve_name(struct weir_request *request)
{
	const struct weir_request *other;
	bool taken = false;
	int others = 0;

	mutex_lock(&reservations_lock);
	list_for_each_entry(other, &reservations, reservation) {
		taken |= !strcmp(other->name, request->name);
		others++;
	}
	if (!taken)
		list_add(&request->reservation, &reservations);
	mutex_unlock(&reservations_lock);
	return taken ? -EEXIST : others;
}

static void release_name(struct weir_request *request)
{
	mutex_lock(&reservations_lock);
	list_del(&request->reservation);
	mutex_unlock(&reservations_lock);
}

/* @others are being created meanwhile. */
static int create_reserved(struct weir_request *request, u32 others)
{
	struct weir_topic *existing = weir_catalog_by_name(request->name);
	const struct weir_requester *who = &request->who;
	struct weir_reason *why = &request->why;
	u32 count = weir_catalog_count() + others;
	struct weir_config config;
	int minor, err;

	if (existing) {
		weir_topic_put(existing);
		return weir_refuse(why, -EEXIST, "the topic already exists");
	}
	weir_permit_defaults(who, &request->change);
	err = weir_config_new(&config, &request->change, why) ?: check_direct(&config, why);
	config.creator = who->uid;
	err = err ?: weir_permit_settings(who, NULL, NULL, &config, why);
	if (!err && (config.flags & WEIR_TOPIC_MEMORY))
		err = check_memcg(request->memcg, config.size, why);
	err = err ?: weir_node_check_free(request->name, why);
	if (err)
		return err;
	if (who->user && count >= MAX_TOPICS_FOR_USERS)
		return weir_refuse(why, -ENOSPC, "only root may add to a store that has %u topics",
				   MAX_TOPICS_FOR_USERS);
	if (count >= MAX_TOPICS)
		return weir_refuse(why, -ENOSPC, "a store holds at most %u topics", MAX_TOPICS);
	minor = weir_store_file_take_minor(config.creator, why);
	if (minor < 0)
		return minor;
	return weir_catalog_create(&store.root, request->name, minor, &config, request->memcg, why);
}

static int create(struct weir_request *request)
{
	int result = reserve_name(request);

	if (result < 0)
		return weir_refuse(&request->why, result, "another request is creating the topic");
	result = create_reserved(request, result);
	release_name(request);
	return result;
}

/* A broken topic's files may yet be readable, so it keeps its name until it is deleted. */
static int change_broken(struct weir_request *request, const struct weir_broken *broken)
{
	int err;

	if (request->operation != WEIR_OP_DELETE)
		return weir_refuse(&request->why,
				   request->operation == WEIR_OP_CREATE ? -EEXIST : -EIO,
				   "the topic exists, but could not be loaded: %.400s",
				   broken->why.text);
	if (request->who.user && !broken->verified)
		return weir_refuse(&request->why, -EPERM,
				   "only root may delete a topic whose settings cannot be read");
	err = weir_permit_topic(&request->who, broken->creator, &request->why);
	if (err)
		return err;
	/* It answers to its id too, so reserve the one name that it goes by. */
	strscpy(request->name, broken->name, sizeof(request->name));
	if (reserve_name(request) < 0)
		return weir_refuse(&request->why, -EBUSY, "another request is deleting the topic");
	err = weir_catalog_delete_broken(&store.root, broken->id, &request->why);
	release_name(request);
	if (!err)
		weir_event(DELETED, .topic = broken->name);
	return err;
}

static int change_unloaded(struct weir_request *request)
{
	struct weir_broken *broken = kmalloc(sizeof(*broken), GFP_KERNEL);
	int err;

	if (!broken)
		return -ENOMEM;
	if (weir_broken_find(request->name, broken))
		err = change_broken(request, broken);
	else if (request->operation == WEIR_OP_CREATE)
		err = create(request);
	else
		err = weir_refuse(&request->why, -ENOENT, "no such topic");
	kfree(broken);
	return err;
}

static int alter(struct weir_topic *topic, struct weir_request *request)
{
	const struct weir_config old = weir_catalog_config(topic);
	struct weir_reason *why = &request->why;
	struct weir_config config = old;
	int err = weir_config_alter(&config, &request->change, why);

	err = err ?: weir_permit_settings(&request->who, topic, &old, &config, why);
	if (!err && topic->in_memory && config.size > old.size)
		err = check_memcg(READ_ONCE(topic->memcg), config.size, why);
	err = err ?: weir_catalog_alter(topic, &old, &config, request->change.discard, why);
	if (!err && config.transaction_ms < old.transaction_ms)
		weir_open_limit(topic);
	return err;
}

/* The requester is root or the topic's creator. */
static int change_locked(struct weir_topic *topic, struct weir_request *request)
{
	lockdep_assert_held(&topic->change_lock);
	if (topic->dead)
		return weir_refuse(&request->why, -ENOENT, "no such topic");
	if (request->operation == WEIR_OP_ALTER)
		return alter(topic, request);
	if (request->operation == WEIR_OP_TRIM)
		return weir_trim(topic, &request->trim_before, &request->why);
	return weir_catalog_delete(&store.root, topic, &request->why);
}

/* DEFERRED if the control worker must leave it to another. */
static int change_topic(struct weir_request *request)
{
	struct weir_reason *why = &request->why;
	struct weir_topic *topic;
	int err = 0;

	if (request->operation == WEIR_OP_CREATE)
		err = weir_permit_name(&request->who, request->name, why);
	if (err)
		return err;
	topic = weir_catalog_by_name(request->name);
	if (!topic)
		return change_unloaded(request);
	if (request->operation == WEIR_OP_CREATE)
		err = weir_refuse(why, -EEXIST, "the topic already exists");
	else if (request->ordered && topic->user)
		err = DEFERRED;
	else
		err = weir_permit_topic(&request->who, topic->config.creator, why);
	if (!err) {
		mutex_lock(&topic->change_lock);
		err = change_locked(topic, request);
		mutex_unlock(&topic->change_lock);
	}
	weir_topic_put(topic);
	return err;
}

static int carry_out(struct weir_request *request)
{
	if (request->operation == WEIR_OP_ATTACH)
		return attach(request);
	if (!status.attached)
		return weir_refuse(&request->why, -ENOMEDIUM, "no store is attached");
	if (request->operation == WEIR_OP_DETACH)
		return detach(&request->why);
	if (request->operation == WEIR_OP_SET_QUOTA)
		return weir_store_file_set_quota(&request->quota, &request->why);
	if (request->operation == WEIR_OP_REMOVE_QUOTA)
		return weir_store_file_remove_quota(request->quota.to.uid, &request->why);
	return change_topic(request);
}

/*
 * A user's request is not charged to its cgroup. The user could throttle the worker there, while
 * that holds the store's directory or the file system's journal.
 */
static int carry_out_in_scope(struct weir_request *request)
{
	const struct cred *cred = get_cred(store.cred ?: request->cred);
	const struct cred *old = override_creds(cred);
	struct mem_cgroup *old_memcg = set_active_memcg(request->who.user ? NULL : request->memcg);
	int err = carry_out(request);

	set_active_memcg(old_memcg);
	revert_creds(old);
	put_cred(cred);
	return err;
}

static int carry_out_locked(struct weir_request *request)
{
	/* An attach that will be refused must not wait for users' requests. */
	bool alone = request->operation == WEIR_OP_DETACH ||
		     (request->operation == WEIR_OP_ATTACH && !status.attached);
	int err;

	if (alone) {
		down_write(&store_lock);
		err = carry_out_in_scope(request);
		up_write(&store_lock);
	} else {
		down_read(&store_lock);
		err = carry_out_in_scope(request);
		up_read(&store_lock);
	}
	return err;
}

/* Keep the request, and the module, until finish(). */
static void hold(struct weir_request *request)
{
	refcount_inc(&request->refs);
	weir_unload_block();
}

static void finish(struct weir_request *request)
{
	if (request->answer)
		request->answer(request);
	if (request->who.user)
		weir_user_request_end(request->who.user, &request->queued);
	complete(&request->done);
	weir_request_put(request);
	weir_unload_unblock();
}

static void control_work(struct work_struct *work)
{
	struct weir_request *request = container_of(work, struct weir_request, work);

	request->err = carry_out_locked(request);
	path_put(&request->path);
	request->path = (struct path){};
	weir_io_end(WEIR_IO_WAITER);
	if (request->err != DEFERRED) {
		finish(request);
		return;
	}
	/* A user decides how long the rest takes, so its sender does not wait for that at all. */
	complete(&request->done);
	request->ordered = false;
	queue_delayed_work(weir_request_wq, &request->queued.work, 0);
}

static void submitted_work(struct work_struct *work)
{
	struct weir_request *request = container_of(work, struct weir_request, queued.work.work);

	/* Only now, or a long queue would keep the system from sleeping. */
	if (!weir_io_begin(WEIR_IO_WAITER)) {
		queue_delayed_work(weir_request_wq, &request->queued.work, WEIR_SLEEP_RETRY);
		return;
	}
	request->err = carry_out_locked(request);
	weir_io_end(WEIR_IO_WAITER);
	finish(request);
}

/*
 * Not charged to a cgroup: a charge past memory.high sleeps, and the caller holds the lock that all
 * generic netlink families share. WEIR_USER_REQUESTS_MAX bounds what a user can keep instead.
 */
struct weir_request *weir_request_alloc(enum weir_operation operation)
{
	struct weir_request *request = kzalloc(sizeof(*request), GFP_KERNEL);

	if (!request)
		return NULL;
	INIT_WORK(&request->work, control_work);
	INIT_DELAYED_WORK(&request->queued.work, submitted_work);
	init_completion(&request->done);
	refcount_set(&request->refs, 1);
	request->operation = operation;
	request->cred = get_current_cred();
	request->memcg = get_mem_cgroup_from_mm(current->mm);
	return request;
}

int weir_request_set_path(struct weir_request *request, const char *path)
{
	char *text = kmalloc(PATH_MAX, GFP_KERNEL);
	int err;

	if (!text)
		return -ENOMEM;
	request->path_text = text;
	weir_with_lock(&status_lock, strscpy(text, path ?: status.path, PATH_MAX));
	if (text[0] != '/')
		return weir_refuse(&request->why, -EINVAL, "the store needs an absolute path");
	err = kern_path(text, LOOKUP_FOLLOW | LOOKUP_DIRECTORY, &request->path);
	if (err)
		weir_refuse(&request->why, err, "cannot find the directory %.400s", text);
	return err;
}

/* Give root's request to the control worker, and wait until it is done or @timeout has passed. */
static int run_ordered(struct weir_request *request, long timeout)
{
	if (weir_io_begin_killable(WEIR_IO_WAITER))
		return -EINTR;
	hold(request);
	request->ordered = true;
	queue_work(weir_control_wq, &request->work);
	wait_for_completion_killable_timeout(&request->done, timeout);
	return 0;
}

/* The worker checks again. This keeps those who may change nothing from using a worker at all. */
static int admit(struct weir_request *request)
{
	struct weir_topic *topic;
	struct weir_quota quota;
	int err;

	if (!weir_locked(&status_lock, status.attached))
		return weir_refuse(&request->why, -ENOMEDIUM, "no store is attached");
	if (request->operation == WEIR_OP_CREATE)
		return weir_permit_name(&request->who, request->name, &request->why);
	topic = weir_catalog_by_name(request->name);
	/* It may be a broken one, or one that an earlier request of this user's will create. */
	if (!topic && (weir_broken_count() || weir_quota_find(request->who.uid, &quota)))
		return 0;
	if (!topic)
		return weir_refuse(&request->why, -ENOENT, "no such topic");
	err = weir_permit_topic(&request->who, topic->config.creator, &request->why);
	weir_topic_put(topic);
	return err;
}

int weir_request_submit(struct weir_request *request, void (*answer)(struct weir_request *request),
			void *context)
{
	int err;

	request->answer = answer;
	request->context = context;
	if (!request->who.user)
		return run_ordered(request, LONGEST_WAIT);
	err = admit(request);
	if (err)
		return err;
	hold(request);
	if (!weir_user_request_add(request->who.user, &request->queued))
		return 0;
	weir_unload_unblock();
	refcount_dec(&request->refs);
	return weir_refuse(&request->why, -EAGAIN,
			   "the user has %u requests waiting; try again when one is answered",
			   WEIR_USER_REQUESTS_MAX);
}

void weir_request_put(struct weir_request *request)
{
	if (!request || !refcount_dec_and_test(&request->refs))
		return;
	path_put(&request->path);
	weir_user_put(request->who.user);
	mem_cgroup_put(request->memcg);
	put_cred(request->cred);
	kfree(request->path_text);
	kfree(request);
}

/* A store that cannot be attached now can be later, so it does not fail the load. */
void __init weir_store_init(void)
{
	struct weir_request *request;
	int err;

	spin_lock(&status_lock);
	strscpy(status.path, *dir ? dir : "/var/lib/weir", sizeof(status.path));
	spin_unlock(&status_lock);
	request = *dir ? weir_request_alloc(WEIR_OP_ATTACH) : NULL;
	if (!request)
		return;
	err = weir_request_set_path(request, NULL) ?: run_ordered(request, MAX_SCHEDULE_TIMEOUT);
	/* If the load is being killed, the attach goes on without it. */
	if (!fatal_signal_pending(current) && (err || request->err))
		pr_notice("no store is attached: %s (%d)\n", request->why.text,
			  err ?: request->err);
	weir_request_put(request);
}

static void final_detach(struct work_struct *work)
{
	const struct cred *cred = get_cred(store.cred);
	const struct cred *old;
	struct weir_reason why;

	if (!cred)
		return;
	old = override_creds(cred);
	down_write(&store_lock);
	detach(&why);
	up_write(&store_lock);
	revert_creds(old);
	put_cred(cred);
}

void weir_store_exit(void)
{
	static DECLARE_WORK(work, final_detach);

	queue_work(weir_control_wq, &work);
	flush_work(&work);
	weir_restart_give_up(weir_catalog_by_id);
}
