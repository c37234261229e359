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

#include "catalog.h"
#include "dir.h"
#include "event.h"
#include "journal.h"
#include "node.h"
#include "replay.h"
#include "store.h"
#include "topic.h"
#include "work.h"

#define MAX_TOPICS 16384

static char *dir = "/var/lib/weir";
module_param(dir, charp, 0444);
MODULE_PARM_DESC(dir, "The store to attach at load, if it exists; empty for none");

/* The control worker's own. */
static struct {
	struct path root;
	const struct cred *cred;
	struct file *lock;
	struct weir_twin twin;
	u32 next_minor; /* never falls, so that no stale node reaches a topic of a later store */
} store = { .next_minor = WEIR_CONTROL_MINOR + 1 };

/* Written by the control worker, under the lock. */
static DEFINE_SPINLOCK(status_lock);
static struct weir_store_status status;

void weir_store_describe(struct weir_store_status *copy)
{
	spin_lock(&status_lock);
	*copy = status;
	spin_unlock(&status_lock);
	copy->topics = weir_catalog_count();
}

static int save_store(u64 id, u32 next_minor)
{
	struct weir_image image = {};
	struct weir_disk_store *disk = weir_image_add(&image, WEIR_SECTION_STORE, sizeof(*disk));
	int err;

	if (!disk)
		return -ENOMEM;
	disk->id = cpu_to_le64(id);
	disk->next_minor = cpu_to_le32(next_minor);
	err = weir_twin_save(&store.twin, &image);
	weir_image_free(&image);
	return err;
}

static int load_store(u64 *id, struct weir_reason *why)
{
	const struct weir_disk_store *disk = NULL;
	struct weir_span payload, body;
	struct weir_image image = {};
	int err;

	store.twin = (struct weir_twin){ &store.root, "store", WEIR_META_STORE };
	err = weir_twin_load(&store.twin, &image, &payload);
	if (!err && weir_section_next(&payload, WEIR_SECTION_STORE, &body))
		disk = weir_take(&body, sizeof(*disk));
	if (disk && le32_to_cpu(disk->next_minor) <= MINORMASK + 1) {
		*id = le64_to_cpu(disk->id);
		store.next_minor = max(store.next_minor, le32_to_cpu(disk->next_minor));
	} else if (!err || err == -ENOENT || err == -EBADMSG) {
		/* It holds nothing that is worth keeping the topics from loading. */
		if (err != -ENOENT)
			pr_warn("the store's own files are damaged, and are made anew\n");
		*id = get_random_u64();
		err = save_store(*id, store.next_minor);
		if (err)
			weir_refuse(why, err, "cannot write to the store");
	} else {
		weir_refuse(why, err, "the store's own files %s", weir_twin_trouble(err));
	}
	weir_image_free(&image);
	return err;
}

struct loading {
	struct mem_cgroup *memcg;
	u32 broken;
};

static int load_topic(const char *name, void *context)
{
	struct loading *loading = context;
	const char *rest;
	u64 id;
	int err;

	rest = weir_id_parse(name, &id);
	if (!rest || *rest)
		return 0;
	err = weir_catalog_load(&store.root, id, loading->memcg, &store.next_minor);
	loading->broken += !!err;
	/* No fault of the topic's. Left out, it could lose its name to a new one. */
	return err == -ENOMEM ? err : 0;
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
	return err == -ENOLCK || err == -EOPNOTSUPP ? 0 : err;
}

static int unload(struct weir_reason *why)
{
	/* What this leaves in the journal is safe there. */
	weir_journal_close();
	return weir_catalog_unload(why);
}

static int load_all(struct loading *loading, struct weir_reason *why)
{
	struct weir_reason ignored;
	int err = weir_dir_each(&store.root, load_topic, loading);

	if (err) {
		weir_catalog_unload(&ignored);
		return weir_refuse(why, err, "cannot load the store's topics");
	}
	err = weir_journal_open(&store.root, why) ?: weir_replay(&store.root, why);
	if (err) {
		unload(&ignored);
		return err;
	}
	weir_journal_serve();
	weir_catalog_serve();
	return 0;
}

static int attach(struct weir_request *request)
{
	struct loading loading = { .memcg = request->memcg };
	struct weir_reason *why = &request->why;
	u64 id = 0;
	int err;

	if (status.attached)
		return weir_refuse(why, -EBUSY, "a store is already attached at %.400s",
				   status.path);
	store.root = request->path;
	path_get(&store.root);
	store.cred = get_current_cred();
	err = lock_store(why) ?: load_store(&id, why) ?: load_all(&loading, why);
	if (err) {
		release_store();
		return err;
	}
	spin_lock(&status_lock);
	status.attached = true;
	status.id = id;
	status.broken_topics = loading.broken;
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
	status.broken_topics = 0;
	spin_unlock(&status_lock);
	weir_event(DETACHED);
	return err;
}

/* Elsewhere a store to a mapped page may need new space, and a full disk would be a SIGBUS. */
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

static int create(struct weir_request *request)
{
	struct weir_reason *why = &request->why;
	struct weir_config config;
	int err;

	err = weir_config_new(&config, &request->change, why) ?: check_direct(&config, why);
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

static int change_topic(struct weir_request *request)
{
	struct weir_topic *topic = weir_catalog_by_name(request->name);
	struct weir_reason *why = &request->why;
	int err;

	if (!topic && request->operation == WEIR_OP_CREATE)
		return create(request);
	if (!topic)
		return weir_refuse(why, -ENOENT, "no such topic");
	if (request->operation == WEIR_OP_ALTER)
		err = weir_catalog_alter(topic, &request->change, why);
	else if (request->operation == WEIR_OP_DELETE)
		err = weir_catalog_delete(&store.root, topic, why);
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
	spin_lock(&status_lock);
	strscpy(text, path ?: status.path, PATH_MAX);
	spin_unlock(&status_lock);
	if (text[0] != '/')
		return weir_refuse(&request->why, -EINVAL, "the store needs an absolute path");
	err = kern_path(text, LOOKUP_FOLLOW | LOOKUP_DIRECTORY, &request->path);
	if (err)
		weir_refuse(&request->why, err, "cannot find the directory %.400s", text);
	return err;
}

int weir_request_run(struct weir_request *request)
{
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
