/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_LINK_H
#define WEIR_LINK_H

#include <linux/dcache.h>

/*
 * Where a file or directory was when it was opened. One that somebody has since removed or
 * renamed still takes writes and syncs, but the next attach would not find it.
 */
struct weir_link {
	const struct dentry *parent; /* only compared */
	u64 name_hash;
};

static inline struct weir_link weir_link_of(const struct dentry *dentry)
{
	/* It changes only in a rename, and a torn value then differs as well. */
	u64 name_hash = data_race(dentry->d_name.hash_len);

	return (struct weir_link){ READ_ONCE(dentry->d_parent), name_hash };
}

/* Is @dentry still there? This takes no lock, and does not enter the file system. */
static inline bool weir_link_holds(const struct weir_link *link, const struct dentry *dentry)
{
	const struct weir_link now = weir_link_of(dentry);

	return !d_unlinked(dentry) && now.parent == link->parent &&
	       now.name_hash == link->name_hash;
}

#endif /* WEIR_LINK_H */
