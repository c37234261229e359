// SPDX-License-Identifier: GPL-2.0
/* The few file system operations that the store needs. Whatever is found there is hostile. */

#include <linux/file.h>
#include <linux/pagemap.h>
#include <linux/slab.h>
#include <weir/meta.h>

#include "base/dir.h"

/* Against a directory that never ends. A segment has up to two names. */
#define MAX_NAMES (1 << 23)

/* Disks and file systems give many errnos for a failed read, and some mean other things in weir. */
static int read_error(int err)
{
	return err == -ENOMEM || err == -EINTR ? err : -EIO;
}

int weir_dir_lookup(const struct path *dir, const char *name, struct path *found)
{
	struct qstr q = QSTR(name);
	struct dentry *dentry = lookup_one_positive_unlocked(mnt_idmap(dir->mnt), &q, dir->dentry);

	if (dentry == ERR_PTR(-ENOENT) || dentry == ERR_PTR(-EACCES))
		return PTR_ERR(dentry);
	if (IS_ERR(dentry))
		return read_error(PTR_ERR(dentry));
	found->mnt = mntget(dir->mnt);
	found->dentry = dentry;
	return 0;
}

int weir_dir_make(const struct path *dir, const char *name, struct path *made)
{
	struct qstr q = QSTR(name);
	struct dentry *child;
	int err = mnt_want_write(dir->mnt);

	if (err)
		return err;
	child = start_creating(mnt_idmap(dir->mnt), dir->dentry, &q);
	if (!IS_ERR(child))
		child = vfs_mkdir(mnt_idmap(dir->mnt), d_inode(dir->dentry), child, 0700, NULL);
	err = PTR_ERR_OR_ZERO(child);
	if (!err)
		end_creating(child);
	mnt_drop_write(dir->mnt);
	return err ?: weir_dir_lookup(dir, name, made);
}

int weir_dir_remove(const struct path *dir, const char *name)
{
	struct inode *parent = d_inode(dir->dentry);
	struct qstr q = QSTR(name);
	struct inode *inode = NULL;
	struct dentry *child;
	int err = mnt_want_write(dir->mnt);

	if (err)
		return err;
	child = start_removing(mnt_idmap(dir->mnt), dir->dentry, &q);
	err = PTR_ERR_OR_ZERO(child);
	if (!err) {
		/* Free its blocks after the directory is unlocked. */
		inode = d_inode(child);
		ihold(inode);
		if (d_is_dir(child))
			err = vfs_rmdir(mnt_idmap(dir->mnt), parent, child, NULL);
		else
			err = vfs_unlink(mnt_idmap(dir->mnt), parent, child, NULL);
		end_removing(child);
	}
	iput(inode);
	mnt_drop_write(dir->mnt);
	return err == -ENOENT ? 0 : err;
}

static int add_link(const struct path *dir, struct dentry *file, const char *name)
{
	struct qstr q = QSTR(name);
	struct dentry *child;
	int err = mnt_want_write(dir->mnt);

	if (err)
		return err;
	child = start_creating(mnt_idmap(dir->mnt), dir->dentry, &q);
	err = PTR_ERR_OR_ZERO(child);
	if (!err) {
		err = vfs_link(file, mnt_idmap(dir->mnt), d_inode(dir->dentry), child, NULL);
		end_creating(child);
	}
	mnt_drop_write(dir->mnt);
	return err;
}

int weir_dir_set_aside(const struct path *dir, const char *name)
{
	char aside[sizeof(WEIR_BAD_PREFIX) + WEIR_FILE_NAME_SIZE];
	struct path path;
	int err = weir_dir_lookup(dir, name, &path);

	if (err)
		return err == -ENOENT ? 0 : err;
	snprintf(aside, sizeof(aside), WEIR_BAD_PREFIX "%s", name);
	/* If the bad file cannot be kept under the other name, it must still be removed. */
	if (!weir_dir_remove(dir, aside))
		add_link(dir, path.dentry, aside);
	path_put(&path);
	return weir_dir_remove(dir, name);
}

int weir_dir_sync(const struct path *dir)
{
	struct file *file = dentry_open(dir, O_RDONLY | O_DIRECTORY | O_LARGEFILE, current_cred());
	int err = IS_ERR(file) ? PTR_ERR(file) : vfs_fsync(file, 0);

	weir_file_close(file);
	return err;
}

struct name {
	struct list_head link;
	char text[sizeof(WEIR_BAD_PREFIX) + WEIR_FILE_NAME_SIZE];
};

struct listing {
	struct dir_context context;
	struct list_head names;
	unsigned int seen;
	int err;
};

static bool note_name(struct dir_context *context, const char *text, int length, loff_t pos,
		      u64 ino, unsigned int type)
{
	struct listing *listing = container_of(context, struct listing, context);
	struct name *name;

	if (++listing->seen > MAX_NAMES) {
		listing->err = -EMLINK;
		return false;
	}
	/* No name of ours is that long, or starts with a dot. */
	if (length >= sizeof(name->text) || text[0] == '.')
		return true;
	name = kzalloc(sizeof(*name), GFP_KERNEL);
	if (!name) {
		listing->err = -ENOMEM;
		return false;
	}
	memcpy(name->text, text, length);
	list_add_tail(&name->link, &listing->names);
	return true;
}

int weir_dir_each(const struct path *dir, int (*each)(const char *name, void *context),
		  void *context)
{
	struct file *file = dentry_open(dir, O_RDONLY | O_DIRECTORY | O_LARGEFILE, current_cred());
	struct listing listing = { .context.actor = note_name };
	struct name *name, *next;
	unsigned int before;
	int err;

	if (IS_ERR(file))
		return PTR_ERR(file);
	INIT_LIST_HEAD(&listing.names);
	do {
		before = listing.seen;
		err = iterate_dir(file, &listing.context);
		err = err ? read_error(err) : listing.err;
	} while (!err && listing.seen != before);
	weir_file_close(file);

	list_for_each_entry_safe(name, next, &listing.names, link) {
		if (!err)
			err = each(name->text, context);
		kfree(name);
		cond_resched();
	}
	return err;
}

struct file *weir_file_open(const struct path *dir, const char *name, bool create)
{
	const int flags = O_RDWR | O_LARGEFILE | O_NOATIME;
	struct file *file = ERR_PTR(-EBADMSG);
	struct path path;
	int err = weir_dir_lookup(dir, name, &path);

	if (err == -ENOENT && create)
		return file_open_root(dir, name, flags | O_CREAT | O_EXCL, 0600);
	if (err)
		return ERR_PTR(err);
	/* Merely opening a device or a FIFO can do harm, or hang. */
	if (d_is_reg(path.dentry))
		file = dentry_open(&path, flags, current_cred());
	path_put(&path);
	return file;
}

int weir_file_replace(const struct path *dir, struct file **file)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct file *fresh;
	int err;

	snprintf(name, sizeof(name), "%pD", *file);
	err = weir_dir_set_aside(dir, name);
	if (err)
		return err;
	fresh = weir_file_open(dir, name, true);
	if (IS_ERR(fresh))
		return PTR_ERR(fresh);
	weir_file_close(*file);
	*file = fresh;
	return 0;
}

void weir_file_close(struct file *file)
{
	if (IS_ERR_OR_NULL(file))
		return;
	/* In Linux 6.1, __fput_sync() is a BUG() outside kernel threads. */
	if (current->flags & PF_KTHREAD)
		__fput_sync(file);
	else
		fput(file);
}

int weir_file_write(struct file *file, const void *data, size_t length, loff_t pos)
{
	while (length) {
		ssize_t written = kernel_write(file, data, length, &pos);

		if (written <= 0)
			return written ?: -EIO;
		data += written;
		length -= written;
	}
	return 0;
}

int weir_file_read(struct file *file, void *data, u32 length, loff_t pos)
{
	const struct cred *old = override_creds(file->f_cred);
	int got = kernel_read(file, data, length, &pos);

	revert_creds(old);
	return got < 0 ? read_error(got) : got;
}

int weir_file_read_all(struct file *file, void *data, u32 length, loff_t pos)
{
	/* A read stops short before a bad page, and only the next one says why. */
	for (u32 done = 0; done < length;) {
		int got = weir_file_read(file, data + done, length - done, pos + done);

		if (got <= 0)
			return got ?: -EBADMSG;
		done += got;
	}
	return 0;
}

void *weir_file_slurp(struct file *file, size_t limit, size_t *size)
{
	size_t length = min_t(loff_t, i_size_read(file_inode(file)), limit);
	void *data = kvmalloc(length ?: 1, GFP_KERNEL);
	int err = data ? weir_file_read_all(file, data, length, 0) : -ENOMEM;

	if (err) {
		kvfree(data);
		return ERR_PTR(read_error(err));
	}
	*size = length;
	return data;
}

bool weir_file_drop_cache(struct file *file)
{
	/* Bytes that a reader has mapped must not change under it. */
	if (mapping_mapped(file->f_mapping))
		return false;
	filemap_write_and_wait(file->f_mapping);
	/* A page that this cannot drop is one that the file system has yet to write. */
	invalidate_inode_pages2(file->f_mapping);
	return true;
}

int weir_file_save(struct file *file, const void *data, size_t length)
{
	int err = weir_file_write(file, data, length, 0) ?: vfs_fsync(file, 1);

	/*
	 * After a failure, ext4 would write the cached pages again but leave their blocks
	 * unwritten.
	 */
	if (err)
		weir_file_drop_cache(file);
	return err;
}

int weir_file_lock(struct file *file)
{
	struct file_lock lock;
	int err;

	locks_init_lock(&lock);
	file_lock_field(&lock, file) = file;
	file_lock_field(&lock, owner) = file;
	file_lock_field(&lock, pid) = task_tgid_nr(current);
	file_lock_field(&lock, flags) = FL_FLOCK;
	file_lock_field(&lock, type) = F_WRLCK;
	lock.fl_end = OFFSET_MAX;
	if (file->f_op->flock)
		err = file->f_op->flock(file, F_SETLK, &lock);
	else
		err = locks_lock_file_wait(file, &lock);
	locks_release_private(&lock);
	return err;
}
