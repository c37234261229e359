// SPDX-License-Identifier: GPL-2.0
/* Access beyond a node's owner and mode. It is the node's ACL, so the VFS enforces it. */

#include <linux/posix_acl.h>

#include "grants.h"

static u16 permissions(u16 access)
{
	return (access & WEIR_ACCESS_READ ? ACL_READ : 0) |
	       (access & WEIR_ACCESS_WRITE ? ACL_WRITE : 0);
}

static u16 access_of(u16 permissions)
{
	u16 access = (permissions & ACL_READ ? WEIR_ACCESS_READ : 0) |
		     (permissions & ACL_WRITE ? WEIR_ACCESS_WRITE : 0);

	/* Such an entry keeps its user out, so leaving it off would let them in. */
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

int weir_grants_set(const struct path *node, const struct weir_config *config)
{
	const struct inode *inode = d_inode(node->dentry);

	if (!config->grants[0].access)
		return IS_POSIXACL(inode) ? install_acl(node, NULL) : 0;
	/* The mode changes a moment before the ACL does, so it may widen only behind the new one. */
	return set_within(node, config, inode->i_mode) ?: set_within(node, config, 0777);
}

void weir_grants_get(struct inode *inode, struct weir_config *config)
{
	/* With an ACL, the group's bits in the mode are its mask. */
	u16 mask = config->mode >> 3 & 7;
	struct posix_acl *acl = NULL;
	int nr = 0;

	memset(config->grants, 0, sizeof(config->grants));
#ifdef CONFIG_FS_POSIX_ACL
	/* tmpfs keeps ACLs nowhere but in the cache. */
	acl = get_cached_acl(inode, ACL_TYPE_ACCESS);
#endif
	if (!acl || is_uncached_acl(acl))
		return;
	for (u32 i = 0; i < acl->a_count; i++) {
		const struct posix_acl_entry *entry = &acl->a_entries[i];
		u16 access = access_of(entry->e_perm & mask);
		bool group = entry->e_tag == ACL_GROUP;
		u32 id;

		if (entry->e_tag == ACL_GROUP_OBJ)
			config->mode = (config->mode & ~0070) | (entry->e_perm & mask) << 3;
		if ((!group && entry->e_tag != ACL_USER) || nr == WEIR_GRANTS_MAX)
			continue;
		id = group ? from_kgid(&init_user_ns, entry->e_gid) :
			     from_kuid(&init_user_ns, entry->e_uid);
		/* The node's owner can set any ACL, and must not make the topic unloadable. */
		if (!weir_grants_include(config->grants, nr, id, group))
			config->grants[nr++] = (struct weir_node_grant){ id, group, access };
	}
	posix_acl_release(acl);
}
