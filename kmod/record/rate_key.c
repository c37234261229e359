// SPDX-License-Identifier: GPL-2.0
/*
 * Whose rate a sender spends.
 *
 * A cgroup that root made for a service is a sender. Whatever a user can have more of
 * (cgroups of its own, logins, ids in a user namespace) counts as that one user.
 */

#include <linux/audit.h>
#include <linux/cgroup.h>
#include <linux/sched/task.h>
#include <linux/user_namespace.h>

#include "record/sender.h"

#ifdef CONFIG_CGROUPS
/*
 * kernfs has no call that gives a module a file's owner. The owner is the first member of the
 * private attributes, which a file lacks while they are root's defaults. The suite "identity"
 * shows whether that still holds for a kernel.
 */
static bool is_owned_by_user(const struct kernfs_node *node)
{
	const kuid_t *owner = (const kuid_t *)READ_ONCE(node->iattr);

	return owner && !uid_eq(*owner, GLOBAL_ROOT_UID);
}

/* Root delegates a cgroup by giving away its directory and its writable files, but not this one. */
static bool was_made_by_user(struct kernfs_node *cgroup)
{
	struct kernfs_node *file = kernfs_find_and_get(cgroup, "cgroup.controllers");
	bool users = !file || is_owned_by_user(file);

	kernfs_put(file);
	return users;
}

/*
 * Did a user make any cgroup on @path? This walks down from the root, since a relayed sender's own
 * cgroup may have been removed by now.
 */
static bool is_users_path(const char *path)
{
	struct kernfs_node *at = cgrp_dfl_root.cgrp.kn;
	char name[NAME_MAX + 1];
	bool users = false;

	kernfs_get(at);
	while (at && !users && *path++ == '/') {
		size_t length = strcspn(path, "/");
		struct kernfs_node *parent = at;

		strscpy(name, path, min(length + 1, sizeof(name)));
		path += length;
		at = kernfs_find_and_get(parent, name);
		/* A user can make and remove cgroups only in one that it may write to. */
		if (!at)
			users = is_owned_by_user(parent) || (READ_ONCE(parent->mode) & 0022);
		else
			users = kernfs_type(at) != KERNFS_DIR || was_made_by_user(at);
		kernfs_put(parent);
	}
	kernfs_put(at);
	return users;
}

/* Tasks share this object exactly if they are in the same cgroup of every hierarchy. */
static const void *v1_cgroups(struct task_struct *thread)
{
	const void *set = rcu_access_pointer(thread->cgroups);

	return set == rcu_access_pointer(init_task.cgroups) ? NULL : set;
}
#else
static bool is_users_path(const char *path)
{
	return true;
}

static const void *v1_cgroups(struct task_struct *thread)
{
	return NULL;
}
#endif

static bool is_users_cgroup(const char *path, u64 id)
{
	/*
	 * A one-entry cache: a service's processes take turns on a descriptor, and each turn asks
	 * again.
	 */
	static atomic64_t last_of_root;

	if (id && id == atomic64_read(&last_of_root))
		return false;
	if (is_users_path(path))
		return true;
	if (id)
		atomic64_set(&last_of_root, id);
	return false;
}

/* Whoever made the outermost user namespace holds all of the ids in it, unless that was root. */
static u32 responsible_uid(const struct cred *cred, u32 uid)
{
	const struct user_namespace *ns = cred->user_ns;

	while (ns->level > 1)
		ns = ns->parent;
	return from_kuid(&init_user_ns, ns->owner) ?: uid;
}

struct weir_rate_key weir_rate_key(struct task_struct *thread, const struct cred *cred, u32 uid,
				   const char *path, u64 cgroup_id)
{
	struct weir_rate_key key = { .uid = cred ? responsible_uid(cred, uid) : uid };
	/* Without cgroup v2, every process is at the top of it. */
	bool at_top = !strcmp(path, "/");

	if (key.uid)
		key.by_uid = at_top || (thread && uid_valid(audit_get_loginuid(thread))) ||
			     is_users_cgroup(path, cgroup_id);
	else if (at_top && thread)
		key.v1_cgroups = v1_cgroups(thread);
	return key;
}
