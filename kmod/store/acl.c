// SPDX-License-Identifier: GPL-2.0
/* Access beyond a node's owner and mode. It is the node's ACL, so the VFS enforces it. */

#include <linux/posix_acl.h>

#include "store/node.h"

static u16 permissions(u16 access)
{
	return (access & WEIR_ACCESS_READ ? ACL_READ : 0) |
	       (access & WEIR_ACCESS_WRITE ? ACL_WRITE : 0);
}

static u16 access_of(u16 permissions)
{
	u16 access = (permissions & ACL_READ ? WEIR_ACCESS_READ : 0) |
		     (permissions & ACL_WRITE ? WEIR_ACCESS_WRITE : 0);

	/*
	 * An entry with no permission is a denial, so it must be kept: without it, its user would
	 * get in.
	 */
	return access ?: WEIR_ACCESS_NONE;
}

/* Returns the entry after them, and widens @mask to let them through. */
static struct posix_acl_entry *add_grants(struct posix_acl_entry *entry, u16 *mask,
					  const struct weir_node_grant *grants, bool groups)
{
	for (int i = 0; i < WEIR_GRANTS_MAX && grants[i].access; i++) {
		if (grants[i].is_group != groups)
			continue;
		entry->e_tag = groups ? ACL_GROUP : ACL_USER;
		entry->e_perm = permissions(grants[i].access);
		if (groups)
			entry->e_gid = make_kgid(&init_user_ns, grants[i].id);
		else
			entry->e_uid = make_kuid(&init_user_ns, grants[i].id);
		*mask |= entry++->e_perm;
	}
	return entry;
}

static struct posix_acl *make_acl(const struct weir_config *config, umode_t within)
{
	struct posix_acl *acl = posix_acl_alloc(WEIR_GRANTS_MAX + 4, GFP_KERNEL);
	u16 group = config->mode >> 3 & 7, mask = group, widest = within >> 3 & 7;
	struct posix_acl_entry *entry;

	if (!acl)
		return NULL;
	entry = acl->a_entries;
	*entry++ = (struct posix_acl_entry){ .e_tag = ACL_USER_OBJ, .e_perm = config->mode >> 6 };
	entry = add_grants(entry, &mask, config->grants, false);
	*entry++ = (struct posix_acl_entry){ .e_tag = ACL_GROUP_OBJ, .e_perm = group };
	entry = add_grants(entry, &mask, config->grants, true);
	/* The VFS does not look at an ACL with an empty mask, even to keep somebody out. */
	mask = ((mask ?: ACL_READ) & widest) ?: widest;
	*entry++ = (struct posix_acl_entry){ .e_tag = ACL_MASK, .e_perm = mask };
	*entry++ = (struct posix_acl_entry){ .e_tag = ACL_OTHER,
					     .e_perm = config->mode & within & 7 };
	acl->a_count = entry - acl->a_entries;
	return acl;
}

/* Takes @acl, which may be NULL for none. */
static int install_acl(const struct path *node, struct posix_acl *acl)
{
	int err = -EOPNOTSUPP;

#ifdef CONFIG_FS_POSIX_ACL
	err = set_posix_acl(mnt_idmap(node->mnt), node->dentry, ACL_TYPE_ACCESS, acl);
#endif
	posix_acl_release(acl);
	return err;
}

static int set_within(const struct path *node, const struct weir_config *config, umode_t within)
{
	struct posix_acl *acl = make_acl(config, within);

	return acl ? install_acl(node, acl) : -ENOMEM;
}

int weir_acl_set(const struct path *node, const struct weir_config *config)
{
	const struct inode *inode = d_inode(node->dentry);

	lockdep_assert_held(&inode->i_rwsem);
	if (!config->grants[0].access)
		return IS_POSIXACL(inode) ? install_acl(node, NULL) : 0;
	/* Such a kernel lacks even posix_acl_alloc(), so the compiler must leave out what follows. */
	if (!IS_ENABLED(CONFIG_FS_POSIX_ACL))
		return -EOPNOTSUPP;
	/*
	 * Setting an ACL changes the mode first, and for a moment the old ACL applies with the new
	 * mode. So set the new entries within the old mode, and only then widen it.
	 */
	return set_within(node, config, inode->i_mode) ?: set_within(node, config, 0777);
}

/* An ACL on its way into a topic's settings, which may have too little room for it. */
struct reading {
	struct weir_node_grant *grants;
	int nr;
	u16 mask;
	u16 others; /* the most that a process gets if no entry names it, */
	u16 groups; /* and that it gets as a member of any group */
	u16 others_limit; /* what the entries that were left out must go on withholding */
	u16 groups_limit;
};

/* If not all entries fit, those are kept first whose loss would cost the rest most. */
enum rank {
	DENIES,
	WITHHOLDS,
	ONLY_GIVES,
	RANKS
};

static enum rank rank_of(const struct reading *reading, const struct posix_acl_entry *entry)
{
	u16 given = entry->e_perm & reading->mask & (ACL_READ | ACL_WRITE);
	u16 without = reading->others | (entry->e_tag == ACL_USER ? reading->groups : 0);

	if (!(without & (ACL_READ | ACL_WRITE) & ~given))
		return ONLY_GIVES;
	return given ? WITHHOLDS : DENIES;
}

static void read_entry(struct reading *reading, const struct posix_acl_entry *entry)
{
	u16 given = entry->e_perm & reading->mask;
	bool group = entry->e_tag == ACL_GROUP;
	u32 id = group ? from_kgid(&init_user_ns, entry->e_gid) :
			 from_kuid(&init_user_ns, entry->e_uid);

	/* The node's owner can set any ACL, and a repeat would make the topic unloadable. */
	for (int i = 0; i < reading->nr; i++) {
		struct weir_node_grant *grant = &reading->grants[i];

		if (grant->id == id && grant->is_group == group) {
			grant->access = access_of(permissions(grant->access) & given);
			return;
		}
	}
	if (reading->nr < WEIR_GRANTS_MAX) {
		reading->grants[reading->nr++] = (struct weir_node_grant){ id, group,
									   access_of(given) };
		return;
	}
	/*
	 * With no entry, a user falls back on its groups, and either kind on the mode for others.
	 */
	reading->others_limit &= given;
	if (!group)
		reading->groups_limit &= given;
}

static bool read_acl(const struct posix_acl *acl, struct weir_config *config)
{
	/* With an ACL, the group's bits in the mode are its mask. */
	struct reading reading = { .grants = config->grants,
				   .mask = config->mode >> 3 & 7,
				   .others = config->mode & 7,
				   .others_limit = 7,
				   .groups_limit = 7 };
	const struct posix_acl_entry *entry, *end = acl->a_entries + acl->a_count;
	u16 group = 0;
	u32 named = 0;
	bool fits;

	for (entry = acl->a_entries; entry < end; entry++) {
		if (entry->e_tag == ACL_GROUP_OBJ)
			group = entry->e_perm & reading.mask;
		if (entry->e_tag & (ACL_GROUP_OBJ | ACL_GROUP))
			reading.groups |= entry->e_perm & reading.mask;
		named += !!(entry->e_tag & (ACL_USER | ACL_GROUP));
	}
	fits = named <= WEIR_GRANTS_MAX;
	for (enum rank rank = DENIES; rank < RANKS; rank++)
		for (entry = acl->a_entries; entry < end; entry++)
			if ((entry->e_tag & (ACL_USER | ACL_GROUP)) &&
			    rank == (fits ? DENIES : rank_of(&reading, entry)))
				read_entry(&reading, entry);

	for (struct weir_node_grant *at = config->grants; at < config->grants + reading.nr; at++)
		if (at->is_group)
			at->access = access_of(permissions(at->access) & reading.groups_limit);
	config->mode = (config->mode & 0700) | (group & reading.groups_limit) << 3 |
		       (reading.others & reading.others_limit);
	return fits;
}

bool weir_acl_get(struct inode *inode, struct weir_config *config)
{
	struct posix_acl *acl = NULL;
	bool fits;

	memset(config->grants, 0, sizeof(config->grants));
#ifdef CONFIG_FS_POSIX_ACL
	/* tmpfs keeps ACLs nowhere but in the cache. */
	acl = get_cached_acl(inode, ACL_TYPE_ACCESS);
#endif
	if (!acl || is_uncached_acl(acl))
		return true;
	fits = read_acl(acl, config);
	posix_acl_release(acl);
	return fits;
}
