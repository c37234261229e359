/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes older kernels look like the newest. Every source file gets this first;
 * the HAVE_ flags come from the probe script beside it.
 */
#ifndef WEIR_COMPAT_H
#define WEIR_COMPAT_H

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/crc32.h>
#include <linux/device.h>
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/mount.h>
#include <linux/namei.h>
#include <linux/posix_acl.h>
#include <linux/shmem_fs.h>
#include <linux/timer.h>
#include <net/genetlink.h>
#ifdef HAVE_FILELOCK_H
#include <linux/filelock.h>
#endif
#ifdef HAVE_FOLIO_BATCH_H
#include <linux/folio_batch.h>
#else
#include <linux/pagevec.h>
#endif

#ifdef HAVE_IDMAP
#define compat_idmap mnt_idmap
#else
#define compat_idmap user_namespace
#define mnt_idmap(mnt) mnt_user_ns(mnt)
#endif

#ifndef __uninitialized
#define __uninitialized
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef QSTR
#define QSTR(text) ((struct qstr)QSTR_INIT(text, strlen(text)))
#endif

#ifndef HAVE_LOOKUP_QSTR
#define lookup_one(idmap, q, base) lookup_one(idmap, (q)->name, base, (q)->len)
#define lookup_one_positive_unlocked(idmap, q, base) \
	lookup_one_positive_unlocked(idmap, (q)->name, base, (q)->len)
#endif

#ifndef HAVE_START_CREATING
static inline struct dentry *start_creating(struct compat_idmap *idmap, struct dentry *parent,
					    struct qstr *name)
{
	struct dentry *child;

	inode_lock_nested(d_inode(parent), I_MUTEX_PARENT);
	child = lookup_one(idmap, name, parent);
	if (IS_ERR(child))
		inode_unlock(d_inode(parent));
	return child;
}

static inline void end_creating(struct dentry *child)
{
	if (IS_ERR(child))
		return;
	inode_unlock(d_inode(child->d_parent));
	dput(child);
}

static inline struct dentry *start_removing(struct compat_idmap *idmap, struct dentry *parent,
					    struct qstr *name)
{
	struct dentry *child = start_creating(idmap, parent, name);

	if (IS_ERR(child) || d_is_positive(child))
		return child;
	end_creating(child);
	return ERR_PTR(-ENOENT);
}

#define end_removing(child) end_creating(child)

/* The newest vfs_mkdir() ends the operation itself when it fails. */
static inline struct dentry *compat_mkdir(struct compat_idmap *idmap, struct inode *dir,
					  struct dentry *child, umode_t mode)
{
#ifdef HAVE_MKDIR_DENTRY
	child = vfs_mkdir(idmap, dir, child, mode);
	if (IS_ERR(child))
		inode_unlock(dir);
	return child;
#else
	int err = vfs_mkdir(idmap, dir, child, mode);

	if (!err)
		return child;
	end_creating(child);
	return ERR_PTR(err);
#endif
}

#define vfs_mkdir(idmap, dir, child, mode, ...) compat_mkdir(idmap, dir, child, mode)
#endif

#ifndef HAVE_DIR_DELEGATION
#define vfs_rmdir(idmap, dir, child, ...) vfs_rmdir(idmap, dir, child)
#endif

#ifndef HAVE_VFS_MMAP
#define vfs_mmap(file, vma) call_mmap(file, vma)
#endif

#ifndef HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#ifndef HAVE_SHMEM_VMA_FLAGS
#define shmem_file_setup(name, size, ...) shmem_file_setup(name, size, 0)
#endif

#ifdef HAVE_FILE_LOCK_CORE
#define file_lock_field(lock, field) ((lock)->c.flc_##field)
#else
#define file_lock_field(lock, field) ((lock)->fl_##field)
#endif

#ifndef HAVE_CLASS_NO_OWNER
#undef class_create
#define class_create(name)                               \
	({                                               \
		static struct lock_class_key key;        \
		__class_create(THIS_MODULE, name, &key); \
	})
#endif

#ifdef HAVE_CONST_DEVNODE
#define devnode_const const
#else
#define devnode_const
#endif

#ifndef HAVE_ACL_DENTRY
#define set_posix_acl(idmap, dentry, type, acl) set_posix_acl(idmap, d_inode(dentry), type, acl)
#endif

#ifndef FMODE_FSNOTIFY_MASK
#define FMODE_FSNOTIFY_MASK FMODE_NONOTIFY
#endif

#ifndef HAVE_SET_MTIME
#define inode_set_mtime_to_ts(inode, time) ((inode)->i_mtime = (time))
#endif

#ifndef HAVE_TIMER_DELETE
#define timer_delete_sync(timer) del_timer_sync(timer)
#endif

/* There crc32c() is in a module, which a bare insmod would not find. */
#ifdef HAVE_CRC32C
#define weir_crc32c_init() ((void)0)
#define weir_crc32c_exit() ((void)0)
#else
#define crc32c weir_compat_crc32c
u32 weir_compat_crc32c(u32 crc, const void *data, size_t length);
void weir_crc32c_init(void);
void weir_crc32c_exit(void);
#endif

/* There CAP_NET_ADMIN is the only privilege that a group can ask for. */
#ifndef GENL_MCAST_CAP_SYS_ADMIN
#define GENL_MCAST_CAP_SYS_ADMIN GENL_UNS_ADMIN_PERM
#endif

#endif /* WEIR_COMPAT_H */
