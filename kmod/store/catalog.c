// SPDX-License-Identifier: GPL-2.0
/* The named topics: each is made, changed and removed by one durable write of its own file. */

#include <linux/random.h>
#include <linux/sched/mm.h>

#include "base/event.h"
#include "group/checkpoint.h"
#include "group/holds.h"
#include "log/topic_file.h"
#include "store/catalog.h"
#include "store/lifecycle.h"
#include "store/node.h"
#include "store/restart.h"
#include "store/store_file.h"

#define REMOVAL_TRIES 16

/* By minor number. Each entry holds a reference. */
static DEFINE_XARRAY(topics);
static atomic_t nr_topics;

struct weir_topic *weir_catalog_next(unsigned long minor)
{
	struct weir_topic *topic;

	xa_lock(&topics);
	topic = xa_find(&topics, &minor, MINORMASK, XA_PRESENT);
	if (topic)
		weir_topic_get(topic);
	xa_unlock(&topics);
	return topic;
}

struct weir_topic *weir_catalog_by_minor(u32 minor)
{
	struct weir_topic *topic = weir_catalog_next(minor);

	if (!topic || (topic->minor == minor && READ_ONCE(topic->serving)))
		return topic;
	weir_topic_put(topic);
	return NULL;
}

/* By @name, or if that is NULL by @id. */
static struct weir_topic *find(const char *name, u64 id)
{
	struct weir_topic *topic;

	xa_lock(&topics);
	weir_for_each(topic, &topics)
		if (name ? !strcmp(topic->name, name) : topic->id == id)
			break;
	if (topic)
		weir_topic_get(topic);
	xa_unlock(&topics);
	return topic;
}

struct weir_topic *weir_catalog_by_name(const char *name)
{
	return find(name, 0);
}

struct weir_topic *weir_catalog_by_id(u64 id)
{
	return find(NULL, id);
}

u32 weir_catalog_count(void)
{
	return atomic_read(&nr_topics);
}

/* Its minor number was reserved, so this cannot fail. */
static void publish(struct weir_topic *topic)
{
	xa_store(&topics, topic->minor, topic, GFP_KERNEL);
	atomic_inc(&nr_topics);
}

static void remove_node(struct weir_topic *topic)
{
	weir_node_watch_stop(topic);
	weir_node_remove(topic->node);
	topic->node = NULL;
}

static void withdraw(struct weir_topic *topic)
{
	lockdep_assert_held(&topic->change_lock);
	/* The node goes first: once the name is free, another worker may want its place. */
	remove_node(topic);
	xa_erase(&topics, topic->minor);
	atomic_dec(&nr_topics);
}

/* As withdraw(), for a stop, which open nodes outlive. */
static void withdraw_until_start(struct weir_topic *topic)
{
	bool node_stays;

	weir_node_watch_stop(topic);
	down_write(&weir_restart_lock);
	node_stays = weir_restart_keep(topic);
	xa_erase(&topics, topic->minor);
	up_write(&weir_restart_lock);
	atomic_dec(&nr_topics);
	if (node_stays)
		weir_node_announce_stop(topic->node);
	else
		remove_node(topic);
}

/* Clients may keep the rest of a stopped topic, but not its hold on the file system. */
static void release(struct weir_topic *topic)
{
	/* The journal's workers may be saving it. */
	mutex_lock(&topic->save_lock);
	path_put(&topic->dir);
	mutex_unlock(&topic->save_lock);
	weir_topic_put(topic);
}

/* devtmpfs is the kernel's, so its nodes are handled with the worker's own rights. */
static int set_access(struct weir_topic *topic, const struct weir_config *config,
		      struct weir_reason *why)
{
	const struct cred *old = override_creds(current_real_cred());
	struct weir_node *node;
	int err;

	/* Each chmod would keep the node locked while it waits for our caller's @change_lock. */
	weir_node_watch_stop(topic);
	err = topic->node ? weir_node_set_access(topic->node, config) : -ENOENT;
	if (err == -ENOENT) {
		remove_node(topic);
		node = weir_node_add(topic->name, topic->minor, config, why);
		err = PTR_ERR_OR_ZERO(node);
		topic->node = err ? NULL : node;
	} else if (err) {
		weir_refuse(why, err, "cannot set the node's owner and mode");
	}
	if (topic->node) {
		int watch_err = weir_node_watch_start(topic);

		if (watch_err && !err)
			err = weir_refuse(why, watch_err, "cannot watch the node for a chmod");
	}
	revert_creds(old);
	return err;
}

static void dir_name(char *name, u64 id)
{
	snprintf(name, WEIR_FILE_NAME_SIZE, "%016llx", id);
}

static int remove_file(const char *name, void *dir)
{
	if (!strcmp(name, "topic.0") || !strcmp(name, "topic.1") ||
	    !strcmp(name, WEIR_DELETED_FILE))
		return 0;
	return weir_dir_remove(dir, name);
}

/* The topic's own file goes last: until then it says that the rest is to go. */
static int try_remove_files(const struct path *root, struct weir_metafile *metafile,
			    const char *name)
{
	int err = weir_dir_each(metafile->dir, remove_file, (void *)metafile->dir);

	err = err ?: weir_dir_sync(metafile->dir);
	err = err				     ?:
		      weir_metafile_remove(metafile) ?:
		      weir_dir_remove(metafile->dir, WEIR_DELETED_FILE);
	return err ?: weir_dir_remove(root, name);
}

static void remove_files(const struct path *root, struct weir_metafile *metafile, u64 id)
{
	char name[WEIR_FILE_NAME_SIZE];
	int err, tries = REMOVAL_TRIES;

	dir_name(name, id);
	/*
	 * Retry on ENOMEM, the usual reason for a failed creation, whose leftovers would load as a
	 * topic.
	 */
	while ((err = try_remove_files(root, metafile, name)) == -ENOMEM && --tries)
		memalloc_retry_wait(GFP_KERNEL);
	if (err)
		pr_warn_ratelimited("cannot remove %s from the store: %d\n", name, err);
}

static void destroy(const struct path *root, struct weir_topic *topic)
{
	withdraw(topic);
	weir_topic_stop(topic, -ENODEV, true);
	remove_files(root, &topic->metafile, topic->id);
	release(topic);
}

/* Takes over the caller's reference. */
static int serve_new(const struct path *root, struct weir_topic *topic,
		     const struct weir_config *config, struct weir_reason *why)
{
	int err;

	/* Once it is published, another worker may come to change or delete it. */
	weir_topic_get(topic);
	mutex_lock(&topic->change_lock);
	weir_holds_review(topic);
	topic->serving = true;
	publish(topic);
	/* Last, so that whoever sees the node can open it. */
	err = set_access(topic, config, why);
	if (err)
		destroy(root, topic);
	mutex_unlock(&topic->change_lock);
	weir_topic_put(topic);
	return err;
}

int weir_catalog_create(const struct path *root, const char *name, u32 minor,
			const struct weir_config *config, struct mem_cgroup *memcg,
			struct weir_reason *why)
{
	struct weir_topic *topic = weir_topic_alloc(name, get_random_u64(), minor, config->flags,
						    memcg);
	char text[WEIR_FILE_NAME_SIZE];
	struct path dir;
	int err;

	if (!topic)
		return -ENOMEM;
	err = weir_topic_set_creator(topic, config->creator) ?:
		      weir_topic_grow(topic, config->partitions);
	if (!err)
		err = weir_holds_declare(topic, config);
	if (!err)
		err = xa_reserve(&topics, minor, GFP_KERNEL);
	if (err)
		goto err_topic;
	dir_name(text, topic->id);
	err = weir_dir_make(root, text, &dir);
	if (err) {
		weir_refuse(why, err, "cannot make its directory in the store");
		goto err_minor;
	}
	weir_topic_set_dir(topic, &dir);
	path_put(&dir);

	err = weir_dir_sync(root) ?: weir_topic_commit(topic, config, WEIR_DISK_OPEN);
	if (err) {
		weir_refuse(why, err, "cannot write its settings to the store");
		goto err_files;
	}
	err = serve_new(root, topic, config, why);
	if (!err)
		weir_event(CREATED, .topic = name);
	return err;

err_files:
	remove_files(root, &topic->metafile, topic->id);
	path_put(&topic->dir);
err_minor:
	xa_release(&topics, minor);
err_topic:
	weir_topic_put(topic);
	return err;
}

struct weir_config weir_catalog_config(const struct weir_topic *topic)
{
	struct weir_config config = topic->config;

	weir_node_get_access(topic->name, topic->minor, &config);
	return config;
}

static int save_settings(struct weir_topic *topic, const struct weir_config *config,
			 struct weir_reason *why)
{
	int err = weir_topic_commit(topic, config, WEIR_DISK_OPEN);

	return err ? weir_refuse(why, err, "cannot write its settings to the store") : 0;
}

int weir_catalog_alter(struct weir_topic *topic, const struct weir_config *old,
		       const struct weir_config *config, bool discard, struct weir_reason *why)
{
	struct weir_scope scope = weir_topic_enter_unthrottled(topic);
	struct weir_reason ignored;
	int err = weir_topic_grow(topic, config->partitions);

	lockdep_assert_held(&topic->change_lock);
	if (!err)
		err = weir_holds_declare(topic, config);
	if (!err)
		err = weir_discard_check(topic, config, discard, why);
	if (!err) {
		err = set_access(topic, config, why) ?: save_settings(topic, config, why);
		if (err)
			set_access(topic, old, &ignored);
	}
	weir_holds_review(topic);
	weir_topic_leave(scope);
	weir_topic_changed(topic);
	if (err)
		return err;
	weir_node_announce(topic->node);
	weir_event(ALTERED, .topic = topic->name);
	return 0;
}

int weir_catalog_delete(const struct path *root, struct weir_topic *topic, struct weir_reason *why)
{
	const struct weir_config config = topic->config;
	int err = weir_topic_commit(topic, &config, WEIR_DISK_DELETED);

	/* If somebody has removed its directory, nothing is left to bring it back. */
	if (err && err != -ENOENT)
		return weir_refuse(why, err, "cannot record the deletion in the store");
	destroy(root, topic);
	weir_event(DELETED, .topic = topic->name);
	return 0;
}

/* A broken topic's own file may be unwritable, so a separate file marks the topic as deleted. */
static int mark_deleted(const struct path *dir)
{
	struct file *file = weir_file_open(dir, WEIR_DELETED_FILE, true);

	weir_file_close(file);
	return IS_ERR(file) ? PTR_ERR(file) : weir_dir_sync(dir);
}

static bool is_marked_deleted(const struct path *dir)
{
	struct path mark;

	if (weir_dir_lookup(dir, WEIR_DELETED_FILE, &mark))
		return false;
	path_put(&mark);
	return true;
}

static void remove_unread_files(const struct path *root, const struct path *dir, u64 id)
{
	remove_files(root, &(struct weir_metafile){ .dir = dir, .name = "topic" }, id);
}

int weir_catalog_delete_broken(const struct path *root, u64 id, struct weir_reason *why)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct path dir;
	int err;

	dir_name(name, id);
	err = weir_dir_lookup(root, name, &dir);
	if (!err) {
		if (d_can_lookup(dir.dentry))
			err = mark_deleted(&dir);
		else
			err = weir_dir_remove(root, name) ?: weir_dir_sync(root);
		if (!err && d_can_lookup(dir.dentry))
			remove_unread_files(root, &dir, id);
		path_put(&dir);
	}
	if (err && err != -ENOENT)
		return weir_refuse(why, err, "cannot record the deletion in the store");
	weir_broken_remove(id);
	return 0;
}

static int any_segment(const char *name, void *unused)
{
	struct weir_segment_name parsed;

	return weir_segment_name_parse(name, &parsed) ? -ENOTEMPTY : 0;
}

static int start(struct weir_topic *topic, struct weir_reason *why)
{
	struct weir_topic *other = weir_catalog_by_name(topic->name);
	const struct weir_config config = topic->config;
	int err;

	if (other) {
		weir_topic_put(other);
		return weir_refuse(why, -EEXIST, "another topic is named %s", topic->name);
	}
	err = xa_insert(&topics, topic->minor, NULL, GFP_KERNEL);
	if (err)
		return weir_refuse(why, err, "%s cannot have minor %u", topic->name, topic->minor);
	err = weir_recover(topic, topic->disk_state == WEIR_DISK_CLOSED);
	if (err) {
		weir_refuse(why, err, "its segments %s", weir_metafile_strerror(err));
		goto err_minor;
	}
	err = weir_offsets_load(topic);
	if (err) {
		weir_refuse(why, err, "a group's files %s", weir_metafile_strerror(err));
		goto err_minor;
	}
	err = weir_topic_commit(topic, &config, WEIR_DISK_OPEN);
	if (err) {
		weir_refuse(why, err, "its settings cannot be written");
		goto err_minor;
	}
	weir_broken_yield(topic->name);
	publish(topic);
	return 0;

err_minor:
	xa_release(&topics, topic->minor);
	return err;
}

static int start_loaded(const struct weir_loading *loading, struct weir_topic *topic,
			struct weir_reason *why)
{
	int err;

	topic->accept_loss = loading->accept_loss;
	topic->restored |= loading->restored;
	topic->journaled &= loading->has_journal;
	if (loading->fault && weir_topic_on_disk(topic) &&
	    (topic->journaled || loading->fault_touches_all))
		return weir_refuse(why, -EIO, "%s", loading->fault->text);
	err = start(topic, why);
	/* The loss that was accepted covers only this load, and not later failures. */
	topic->accept_loss = false;
	if (err) {
		/* Its groups' offsets may be half read, and must not be written back. */
		weir_checkpoint_close(topic, true);
		weir_topic_stop(topic, -ESHUTDOWN, false);
	}
	return err;
}

static void note_usage(struct weir_broken *broken, const struct weir_config *config, bool verified)
{
	broken->creator = config->creator;
	broken->partitions = config->partitions;
	broken->size = config->size;
	broken->verified = verified;
}

/* After a failure, @broken has the reason, and the name if that can be read. */
static int load_dir(const struct weir_loading *loading, const struct path *dir,
		    struct weir_broken *broken)
{
	struct weir_topic *topic;
	int err;

	if (is_marked_deleted(dir)) {
		remove_unread_files(loading->root, dir, broken->id);
		return 0;
	}
	topic = weir_topic_read(dir, broken->id, loading->memcg, &broken->why);
	/* A creation that was cut short, or the end of a deletion. */
	if (topic == ERR_PTR(-ENOENT) && !weir_dir_each(dir, any_segment, NULL)) {
		remove_unread_files(loading->root, dir, broken->id);
		return 0;
	}
	if (IS_ERR(topic)) {
		struct weir_config remains = {};

		weir_topic_read_remains(dir, broken->name, &remains);
		note_usage(broken, &remains, false);
		return PTR_ERR(topic);
	}
	weir_store_file_note_minor(topic->minor);
	if (topic->disk_state == WEIR_DISK_DELETED) {
		remove_files(loading->root, &topic->metafile, broken->id);
		release(topic);
		return 0;
	}
	strscpy(broken->name, topic->name, sizeof(broken->name));
	note_usage(broken, &topic->config, true);
	err = start_loaded(loading, topic, &broken->why);
	if (err)
		release(topic);
	return err;
}

static int list_as_broken(struct weir_broken *broken)
{
	struct weir_topic *other = weir_catalog_by_name(broken->name);

	pr_err("topic %016llx (%s) is left unloaded: %s (%d)\n", broken->id,
	       broken->name[0] ? broken->name : "name unknown", broken->why.text, broken->err);
	if (other) {
		broken->name[0] = '\0';
		weir_topic_put(other);
	}
	return weir_broken_add(broken);
}

int weir_catalog_load(const struct weir_loading *loading, u64 id)
{
	struct weir_broken *broken = kzalloc(sizeof(*broken), GFP_KERNEL);
	char name[WEIR_FILE_NAME_SIZE];
	struct path dir;
	int err;

	if (!broken)
		return -ENOMEM;
	broken->id = id;
	weir_refuse(&broken->why, 0, "its directory cannot be read");
	dir_name(name, id);
	err = weir_dir_lookup(loading->root, name, &dir);
	if (!err) {
		err = d_can_lookup(dir.dentry) ? load_dir(loading, &dir, broken) : -ENOTDIR;
		path_put(&dir);
	}
	broken->err = err;
	/* A shortage of memory is no fault of the topic's, so the whole attach fails. */
	if (err && err != -ENOMEM)
		err = list_as_broken(broken);
	kfree(broken);
	return err;
}

bool weir_catalog_any_journaled(void)
{
	struct weir_topic *topic;

	weir_for_each(topic, &topics)
		if (topic->journaled)
			return true;
	return false;
}

bool weir_catalog_has_dir(const struct path *root, u64 id)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct path dir;
	int err;

	dir_name(name, id);
	err = weir_dir_lookup(root, name, &dir);
	if (!err)
		path_put(&dir);
	return err != -ENOENT;
}

static void serve_node(struct weir_topic *topic)
{
	struct weir_reason why;

	/* A node that stayed keeps any chmod since the stop, which its watch now saves. */
	if (topic->node && !weir_node_watch_start(topic))
		return;
	/* The records are safe without a node, and an alter will try again. */
	if (set_access(topic, &topic->config, &why))
		pr_warn("%s has no node: %s\n", topic->name, why.text);
}

void weir_catalog_serve(void)
{
	struct weir_topic *topic;

	weir_restart_give_up(weir_catalog_by_id);
	weir_for_each(topic, &topics) {
		for (u32 i = 0; i < topic->config.partitions; i++) {
			struct weir_partition *part = weir_topic_partition(topic, i);

			weir_with_lock(&part->lock, part->stable.loading = false);
			weir_partition_pause(part, part->unread);
		}
		mutex_lock(&topic->change_lock);
		down_write(&weir_restart_lock);
		weir_restart_resume(topic);
		WRITE_ONCE(topic->serving, true);
		up_write(&weir_restart_lock);
		serve_node(topic);
		weir_topic_changed(topic);
		mutex_unlock(&topic->change_lock);
	}
}

/* A partition that was left out has yet to be recovered. */
static bool all_read(struct weir_topic *topic)
{
	struct weir_partition *part;

	weir_for_each(part, &topic->partitions)
		if (part->unread)
			return false;
	return true;
}

/* Unless every record is safe, the next load must take this for an unclean stop. */
static bool all_flushed(struct weir_topic *topic)
{
	struct weir_partition *part;

	weir_for_each(part, &topic->partitions)
		if (part->flusher.unclean || part->abandoned)
			return false;
	return !topic->checkpoint.failed;
}

int weir_catalog_unload(struct weir_reason *why)
{
	struct weir_topic *topic;
	int result = 0;

	weir_for_each(topic, &topics) {
		struct weir_config config;
		bool clean;
		int err;

		mutex_lock(&topic->change_lock);
		config = weir_catalog_config(topic);
		withdraw_until_start(topic);
		weir_topic_stop(topic, -ESHUTDOWN, false);
		clean = all_flushed(topic);
		err = weir_topic_commit(topic, &config,
					clean && all_read(topic) ? WEIR_DISK_CLOSED :
								   WEIR_DISK_OPEN);
		if (err || !clean) {
			result = weir_refuse(why, err ?: -EIO,
					     "detached, but %s could not be written out",
					     topic->name);
			pr_err("%s\n", why->text);
		}
		mutex_unlock(&topic->change_lock);
		release(topic);
	}
	weir_broken_clear();
	return result;
}
