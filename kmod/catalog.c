// SPDX-License-Identifier: GPL-2.0
/* The named topics: each is made, changed and removed by one durable write of its own file. */

#include <linux/random.h>
#include <linux/sched/mm.h>

#include "books.h"
#include "catalog.h"
#include "dir.h"
#include "event.h"
#include "ledger.h"
#include "node.h"
#include "recover.h"
#include "topic_file.h"

#define REMOVAL_TRIES 16

/* By minor number. Each entry holds a reference. */
static DEFINE_XARRAY(topics);
static u32 nr_topics;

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

struct weir_topic *weir_catalog_by_name(const char *name)
{
	struct weir_topic *topic;
	unsigned long minor;

	xa_lock(&topics);
	xa_for_each(&topics, minor, topic)
		if (!strcmp(topic->name, name))
			break;
	if (topic)
		weir_topic_get(topic);
	xa_unlock(&topics);
	return topic;
}

struct weir_topic *weir_catalog_by_id(u64 id)
{
	struct weir_topic *topic;
	unsigned long minor;

	xa_lock(&topics);
	xa_for_each(&topics, minor, topic)
		if (topic->id == id)
			break;
	if (topic)
		weir_topic_get(topic);
	xa_unlock(&topics);
	return topic;
}

u32 weir_catalog_count(void)
{
	return READ_ONCE(nr_topics);
}

/* Its minor number was reserved, so this cannot fail. */
static void publish(struct weir_topic *topic)
{
	xa_store(&topics, topic->minor, topic, GFP_KERNEL);
	WRITE_ONCE(nr_topics, nr_topics + 1);
}

static void remove_node(struct weir_topic *topic)
{
	weir_node_remove(topic->node);
	topic->node = NULL;
}

static void withdraw(struct weir_topic *topic)
{
	xa_erase(&topics, topic->minor);
	WRITE_ONCE(nr_topics, nr_topics - 1);
	remove_node(topic);
}

/* Clients may keep the rest of a stopped topic, but not its hold on the file system. */
static void release(struct weir_topic *topic)
{
	path_put(&topic->dir);
	weir_topic_put(topic);
}

/* devtmpfs is the kernel's, so its nodes are handled with the worker's own rights. */
static int set_access(struct weir_topic *topic, const struct weir_config *config,
		      struct weir_reason *why)
{
	const struct cred *old = override_creds(current_real_cred());
	int err = topic->node ? weir_node_set_access(topic->node, config) : -ENOENT;
	struct weir_node *node;

	if (err == -ENOENT) {
		remove_node(topic);
		node = weir_node_add(topic->name, topic->minor, config, why);
		err = PTR_ERR_OR_ZERO(node);
		topic->node = err ? NULL : node;
	} else if (err) {
		weir_refuse(why, err, "cannot set the node's owner and mode");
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
	return str_has_prefix(name, "topic.") ? 0 : weir_dir_remove(dir, name);
}

/* The topic's own file goes last: until then it says that the rest is to go. */
static int try_remove_files(const struct path *root, struct weir_twin *twin, const char *name)
{
	int err = weir_dir_each(twin->dir, remove_file, (void *)twin->dir);

	err = err ?: weir_dir_sync(twin->dir);
	return err ?: weir_twin_remove(twin) ?: weir_dir_remove(root, name);
}

static void remove_files(const struct path *root, struct weir_twin *twin, u64 id)
{
	char name[WEIR_FILE_NAME_SIZE];
	int err, tries = REMOVAL_TRIES;

	dir_name(name, id);
	/* What a failed creation leaves would load as a topic, and it often failed for memory. */
	while ((err = try_remove_files(root, twin, name)) == -ENOMEM && --tries)
		memalloc_retry_wait(GFP_KERNEL);
	if (err)
		pr_warn("cannot remove %s from the store: %d\n", name, err);
}

static void destroy(const struct path *root, struct weir_topic *topic)
{
	withdraw(topic);
	weir_topic_stop(topic, -ENODEV, true);
	remove_files(root, &topic->twin, topic->id);
	release(topic);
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
	err = weir_topic_grow(topic, config->partitions);
	if (!err)
		err = weir_ledgers_declare(topic, config);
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
	topic->serving = true;
	publish(topic);

	/* Last, so that whoever sees the node can open it. */
	err = set_access(topic, config, why);
	if (err) {
		destroy(root, topic);
		return err;
	}
	weir_event(CREATED, .topic = name);
	return 0;

err_files:
	remove_files(root, &topic->twin, topic->id);
	path_put(&topic->dir);
err_minor:
	xa_release(&topics, minor);
err_topic:
	weir_topic_put(topic);
	return err;
}

/* Its settings, with any chmod or chown of its node. */
static struct weir_config current_config(const struct weir_topic *topic)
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

int weir_catalog_alter(struct weir_topic *topic, const struct weir_change *change,
		       struct weir_reason *why)
{
	const struct weir_config old = current_config(topic);
	struct weir_config config = old;
	struct weir_reason ignored;
	struct weir_scope scope;
	int err = weir_config_alter(&config, change, why);

	if (err)
		return err;
	scope = weir_topic_enter(topic);
	err = weir_topic_grow(topic, config.partitions);
	if (!err)
		err = weir_ledgers_declare(topic, &config);
	if (!err) {
		err = set_access(topic, &config, why) ?: save_settings(topic, &config, why);
		if (err)
			set_access(topic, &old, &ignored);
	}
	weir_ledgers_undeclare(topic);
	weir_topic_leave(scope);
	weir_topic_changed(topic);
	if (err)
		return err;
	weir_event(ALTERED, .topic = topic->name);
	return 0;
}

int weir_catalog_delete(const struct path *root, struct weir_topic *topic, struct weir_reason *why)
{
	const struct weir_config config = topic->config;
	int err = weir_topic_commit(topic, &config, WEIR_DISK_DELETED);

	if (err)
		return weir_refuse(why, err, "cannot record the deletion in the store");
	destroy(root, topic);
	weir_event(DELETED, .topic = topic->name);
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
		weir_refuse(why, err, "the segments of %s cannot be read", topic->name);
		goto err_minor;
	}
	err = weir_books_load(topic);
	if (err) {
		weir_refuse(why, err, "the groups of %s cannot be read", topic->name);
		goto err_minor;
	}
	err = weir_topic_commit(topic, &config, WEIR_DISK_OPEN);
	if (err) {
		weir_refuse(why, err, "the settings of %s cannot be written", topic->name);
		goto err_minor;
	}
	publish(topic);
	return 0;

err_minor:
	xa_release(&topics, topic->minor);
	return err;
}

static int load_dir(const struct path *root, const struct path *dir, u64 id,
		    struct mem_cgroup *memcg, u32 *minor, struct weir_reason *why)
{
	struct weir_topic *topic = weir_topic_read(dir, id, memcg, why);
	int err;

	/* A creation that was cut short, or the end of a deletion. */
	if (topic == ERR_PTR(-ENOENT) && !weir_dir_each(dir, any_segment, NULL)) {
		remove_files(root, &(struct weir_twin){ .dir = dir, .name = "topic" }, id);
		return 0;
	}
	if (IS_ERR(topic))
		return PTR_ERR(topic);
	*minor = max(*minor, topic->minor + 1);
	if (topic->disk_state == WEIR_DISK_DELETED) {
		remove_files(root, &topic->twin, id);
		release(topic);
		return 0;
	}
	err = start(topic, why);
	if (err) {
		/* Its ledgers may be half read, and must not be written back. */
		weir_books_close(topic, true);
		weir_topic_stop(topic, -ESHUTDOWN, false);
		release(topic);
	}
	return err;
}

int weir_catalog_load(const struct path *root, u64 id, struct mem_cgroup *memcg, u32 *minor)
{
	struct weir_reason why = { "its directory cannot be read" };
	char name[WEIR_FILE_NAME_SIZE];
	struct path dir;
	int err;

	dir_name(name, id);
	err = weir_dir_lookup(root, name, &dir);
	if (!err) {
		err = d_can_lookup(dir.dentry) ? load_dir(root, &dir, id, memcg, minor, &why) :
						 -ENOTDIR;
		path_put(&dir);
	}
	if (err)
		pr_err("topic %s is left unloaded: %s (%d)\n", name, why.text, err);
	return err;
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

void weir_catalog_serve(void)
{
	struct weir_topic *topic;
	struct weir_reason why;
	unsigned long minor;

	xa_for_each(&topics, minor, topic) {
		for (u32 i = 0; i < topic->config.partitions; i++)
			weir_partition_pause(weir_topic_partition(topic, i), false);
		WRITE_ONCE(topic->serving, true);
		/* The records are safe without a node, and an alter will try again. */
		if (set_access(topic, &topic->config, &why))
			pr_warn("%s has no node: %s\n", topic->name, why.text);
		weir_topic_changed(topic);
	}
}

/* Unless every record is safe, the next load must take this for an unclean stop. */
static bool all_flushed(struct weir_topic *topic)
{
	struct weir_partition *part;
	unsigned long index;

	xa_for_each(&topic->partitions, index, part)
		if (part->unclean || part->abandoned || part->unread)
			return false;
	return !topic->books_failed;
}

int weir_catalog_unload(struct weir_reason *why)
{
	struct weir_topic *topic;
	unsigned long minor;
	int result = 0;

	xa_for_each(&topics, minor, topic) {
		const struct weir_config config = current_config(topic);
		bool clean;
		int err;

		withdraw(topic);
		weir_topic_stop(topic, -ESHUTDOWN, false);
		clean = all_flushed(topic);
		err = weir_topic_commit(topic, &config, clean ? WEIR_DISK_CLOSED : WEIR_DISK_OPEN);
		if (err || !clean) {
			result = weir_refuse(why, err ?: -EIO,
					     "detached, but %s could not be written out",
					     topic->name);
			pr_err("%s\n", why->text);
		}
		release(topic);
	}
	return result;
}
