// SPDX-License-Identifier: GPL-2.0
/*
 * The store's directory, and the worker that carries out every change to it.
 *
 * One ordered worker stands in for a global lock. Those who ask only wait for
 * it, so a frozen or dying disk leaves them killable.
 */

#include <linux/file.h>
#include <linux/magic.h>
#include <linux/memcontrol.h>
#include <linux/moduleparam.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/event.h"
#include "base/memcg.h"
#include "base/workqueue.h"
#include "store/catalog.h"
#include "store/lifecycle.h"
#include "store/node.h"
#include "store/store.h"
#include "store/trim.h"
#include "txn/journal.h"

#define MAX_TOPICS 16384

static char *dir = "/var/lib/weir";
module_param(dir, charp, 0444);
MODULE_PARM_DESC(dir, "The store to attach at load, if it exists; empty for none");

/* The control worker's own. */
static struct {
	struct path root;
	const struct cred *cred;
	struct file *lock;
	struct weir_metafile metafile;
	u32 next_minor; /* never falls, so that no stale node reaches a topic of a later store */
} store = { .next_minor = WEIR_CONTROL_MINOR + 1 };

/* Written by the control worker, under the lock. */
static DEFINE_SPINLOCK(status_lock);
static struct weir_store_status status;

void weir_store_describe(struct weir_store_status *copy)
{
	weir_with_lock(&status_lock, *copy = status);
	copy->topics = weir_catalog_count();
	copy->broken_topics = weir_broken_count();
}

static int save_store(u64 id, u32 next_minor)
{
	struct weir_metabuf buf = {};
	struct weir_disk_store *disk = weir_metabuf_add(&buf, WEIR_SECTION_STORE, sizeof(*disk));
	int err;

	if (!disk)
		return -ENOMEM;
	disk->id = cpu_to_le64(id);
	disk->next_minor = cpu_to_le32(next_minor);
	disk->major = cpu_to_le32(weir_nodes_major());
	err = weir_metafile_save(&store.metafile, &buf);
	weir_metabuf_free(&buf);
	return err;
}

static int load_store(u64 *id, bool accept_loss, struct weir_reason *why)
{
	const struct weir_disk_store *disk = NULL;
	struct weir_span payload, body;
	struct weir_metabuf buf = {};
	int err;

	store.metafile = (struct weir_metafile){ &store.root, "store", WEIR_META_STORE };
	err = weir_metafile_load(&store.metafile, &buf, &payload);
	if (!err && weir_section_next(&payload, WEIR_SECTION_STORE, &body))
		disk = weir_take(&body, sizeof(*disk));
	if (disk && le32_to_cpu(disk->next_minor) <= MINORMASK + 1) {
		*id = le64_to_cpu(disk->id);
		store.next_minor = max(store.next_minor, le32_to_cpu(disk->next_minor));
		/* A container's copy of a node must not come to reach another driver. */
		weir_nodes_prefer_major(le32_to_cpu(disk->major));
	} else if (!err || err == -ENOENT || err == -EBADMSG || (err == -EIO && accept_loss)) {
		/*
		 * The store's own file holds nothing that is worth keeping the topics from loading.
		 */
		if (err != -ENOENT)
			pr_warn("the store's own files are damaged, and are made anew\n");
		*id = get_random_u64();
		err = 0;
	}
	weir_metabuf_free(&buf);
	if (err)
		return weir_refuse(why, err, "the store's own files %s",
				   weir_metafile_strerror(err));
	/* Before any other file, so that an older module refuses a store that this one has used. */
	err = save_store(*id, store.next_minor);
	return err ? weir_refuse(why, err, "cannot write to the store") : 0;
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
	/* What this leaves in the journal is safe there. */
	weir_journal_close();
	return weir_catalog_unload(why);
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
		.next_minor = &store.next_minor,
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
	err = lock_store(why)					 ?:
		      load_store(&id, request->accept_loss, why) ?:
								   load_all(&loading, why);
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
	int err = unload(why);

	release_store();
	spin_lock(&status_lock);
	status.attached = false;
	status.id = 0;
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

static int create(struct weir_request *request)
{
	struct weir_reason *why = &request->why;
	struct weir_config config;
	int err;

	err = weir_config_new(&config, &request->change, why) ?: check_direct(&config, why);
	if (!err && (config.flags & WEIR_TOPIC_MEMORY))
		err = check_memcg(request->memcg, config.size, why);
	err = err ?: weir_node_check_free(request->name, why);
	if (err)
		return err;
	if (weir_catalog_count() >= MAX_TOPICS)
		return weir_refuse(why, -ENOSPC, "a store holds at most %u topics", MAX_TOPICS);
	if (store.next_minor > MINORMASK)
		return weir_refuse(why, -ENOSPC, "the store has used up its minor numbers");
	err = save_store(status.id, store.next_minor + 1);
	if (err)
		return weir_refuse(why, err, "cannot write to the store");
	return weir_catalog_create(&store.root, request->name, store.next_minor++, &config,
				   request->memcg, why);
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
	err = weir_catalog_delete_broken(&store.root, broken->id, &request->why);
	if (!err)
		weir_event(DELETED, .topic = broken->name);
	return err;
}

static int alter(struct weir_topic *topic, const struct weir_change *change,
		 struct weir_reason *why)
{
	int err = 0;

	if (topic->in_memory && change->to.size > topic->config.size)
		err = check_memcg(topic->memcg, change->to.size, why);
	return err ?: weir_catalog_alter(topic, change, why);
}

static int change_topic(struct weir_request *request)
{
	struct weir_topic *topic = weir_catalog_by_name(request->name);
	struct weir_reason *why = &request->why;
	static struct weir_broken broken;
	int err;

	if (!topic && weir_broken_find(request->name, &broken))
		return change_broken(request, &broken);
	if (!topic && request->operation == WEIR_OP_CREATE)
		return create(request);
	if (!topic)
		return weir_refuse(why, -ENOENT, "no such topic");
	if (request->operation == WEIR_OP_ALTER)
		err = alter(topic, &request->change, why);
	else if (request->operation == WEIR_OP_DELETE)
		err = weir_catalog_delete(&store.root, topic, why);
	else if (request->operation == WEIR_OP_TRIM)
		err = weir_trim(topic, &request->trim_before, why);
	else
		err = weir_refuse(why, -EEXIST, "the topic already exists");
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
	return change_topic(request);
}

static void request_work(struct work_struct *work)
{
	struct weir_request *request = container_of(work, struct weir_request, work);
	const struct cred *cred = get_cred(store.cred ?: request->cred);
	const struct cred *old = override_creds(cred);
	struct mem_cgroup *old_memcg = set_active_memcg(request->memcg);

	request->err = carry_out(request);
	set_active_memcg(old_memcg);
	revert_creds(old);
	put_cred(cred);
	path_put(&request->path);
	request->path = (struct path){};
	weir_io_end(WEIR_IO_WAITER);
	complete(&request->done);
	weir_request_put(request);
}

struct weir_request *weir_request_alloc(enum weir_operation operation)
{
	struct weir_request *request = kzalloc(sizeof(*request), GFP_KERNEL);

	if (!request)
		return NULL;
	INIT_WORK(&request->work, request_work);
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

int weir_request_run(struct weir_request *request)
{
	if (weir_io_begin_killable(WEIR_IO_WAITER))
		return -EINTR;
	refcount_inc(&request->refs);
	queue_work(weir_control_wq, &request->work);
	return wait_for_completion_killable(&request->done) ? -EINTR : request->err;
}

void weir_request_put(struct weir_request *request)
{
	if (!request || !refcount_dec_and_test(&request->refs))
		return;
	path_put(&request->path);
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
	err = weir_request_set_path(request, NULL) ?: weir_request_run(request);
	if (err && err != -EINTR)
		pr_notice("no store is attached: %s (%d)\n", request->why.text, err);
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
	detach(&why);
	revert_creds(old);
	put_cred(cred);
}

void weir_store_exit(void)
{
	static DECLARE_WORK(work, final_detach);

	queue_work(weir_control_wq, &work);
	flush_work(&work);
}
