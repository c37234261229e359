/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_DIR_H
#define WEIR_DIR_H

#include <linux/fs.h>
#include <linux/list.h>
#include <linux/path.h>

/*
 * Files in the store. Only workers call these, with the store's credentials, so
 * that no client's limits apply and none can hang in a frozen file system.
 */

int weir_dir_lookup(const struct path *dir, const char *name, struct path *found);
int weir_dir_make(const struct path *dir, const char *name, struct path *made);
int weir_dir_remove(const struct path *dir, const char *name);
/* Remove a bad file, but keep it under another name, so that no other file gets its blocks. */
int weir_dir_set_aside(const struct path *dir, const char *name);
int weir_dir_sync(const struct path *dir);
/* Calls @each for every name but "." and "..", until it fails. It may change @dir. */
int weir_dir_each(const struct path *dir, int (*each)(const char *name, void *context),
		  void *context);

/* Opens a regular file for reading and writing; with @create, makes it if it is missing. */
struct file *weir_file_open(const struct path *dir, const char *name, bool create);
/* Set *@file aside, and put an empty file in its place. The caller syncs @dir. */
int weir_file_replace(const struct path *dir, struct file **file);
/* Takes NULL and error pointers too. In a worker, an unlinked file's space is free on return. */
void weir_file_close(struct file *file);
int weir_file_write(struct file *file, const void *data, size_t length, loff_t pos);
/* Anyone may read, and does so with the rights of the opener. Returns the bytes read. */
int weir_file_read(struct file *file, void *data, u32 length, loff_t pos);
/* The same, but all or nothing: -EIO if some cannot be read, -EBADMSG if the file ends first. */
int weir_file_read_all(struct file *file, void *data, u32 length, loff_t pos);
/* Up to @limit bytes from the start, to be given to kvfree(). */
void *weir_file_slurp(struct file *file, size_t limit, size_t *size);
/*
 * A failed write leaves clean pages that the disk lacks. Drop those, so that reads give what
 * a reboot would. False if they must stay, since a client has the file mapped.
 */
bool weir_file_drop_cache(struct file *file);
/* Write from the start, and sync. It may be tried again after a failure. */
int weir_file_save(struct file *file, const void *data, size_t length);
/* Excludes other modules and hosts until @file closes. -EAGAIN if one has it. */
int weir_file_lock(struct file *file);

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

/* Is @dentry still where @link says? This takes no lock, and does not enter the file system. */
static inline bool weir_link_holds(const struct weir_link *link, const struct dentry *dentry)
{
	const struct weir_link now = weir_link_of(dentry);

	return !d_unlinked(dentry) && now.parent == link->parent &&
	       now.name_hash == link->name_hash;
}

#endif /* WEIR_DIR_H */
