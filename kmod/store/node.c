// SPDX-License-Identifier: GPL-2.0
/* The device numbers, and the nodes in devtmpfs that carry a topic's permissions. */

#include <linux/fsnotify.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/weir.h>

#include "base/dir.h"
#include "store/node.h"

#define NODE_DIR "weir"
#define NR_MINORS (MINORMASK + 1)

struct weir_node {
	struct device device;
	kuid_t uid;
	kgid_t gid;
	umode_t mode;
	char name[WEIR_NAME_MAX + 1]; /* empty for the control node */
};

/*
 * The major number of the topics' nodes. Only the control worker changes it, while there are none.
 */
static unsigned int major;
module_param(major, uint, 0444);
MODULE_PARM_DESC(major, "The nodes' major number (default: the store's last, or any that is free)");
static bool major_is_fixed;
/* The control node is one. Others can be left from before a stop: see restart.c. */
static atomic_t nr_nodes;
/* The major number that was taken at load. The control node keeps it, and so keeps any chmod. */
static unsigned int first_major;
static const struct file_operations *node_fops;

static struct class *node_class;
static struct weir_node *control_node;
/* A mount of our own: neither a caller's /dev nor a worker's need be the real one. */
static struct vfsmount *devtmpfs;

static char *node_path(devnode_const struct device *device, umode_t *mode, kuid_t *uid, kgid_t *gid)
{
	const struct weir_node *node = container_of(device, struct weir_node, device);

	if (mode)
		*mode = node->mode;
	if (uid)
		*uid = node->uid;
	if (gid)
		*gid = node->gid;
	/* NULL means the device's own name, so a failure would make or remove the wrong node. */
	return node->name[0] ? kasprintf(GFP_KERNEL | __GFP_NOFAIL, NODE_DIR "/%s", node->name) :
			       NULL;
}

static void node_release(struct device *device)
{
	kfree(container_of(device, struct weir_node, device));
}

static const struct device_type node_type = {
	.devnode = node_path,
	.release = node_release,
};

static int find_file(const char *name, struct path *found)
{
	const struct path root = { .mnt = devtmpfs, .dentry = devtmpfs->mnt_root };
	struct path dir;
	int err = weir_dir_lookup(&root, NODE_DIR, &dir);

	if (err)
		return err;
	err = d_can_lookup(dir.dentry) ? weir_dir_lookup(&dir, name, found) : -ENOTDIR;
	path_put(&dir);
	return err;
}

static bool find_node(const char *name, u32 minor, struct path *found)
{
	struct inode *inode;

	if (find_file(name, found))
		return false;
	inode = d_inode(found->dentry);
	if (S_ISCHR(inode->i_mode) && inode->i_rdev == MKDEV(major, minor))
		return true;
	path_put(found);
	return false;
}

int weir_node_check_free(const char *name, struct weir_reason *why)
{
	struct path path;
	int err = find_file(name, &path);

	if (err == -ENOENT)
		return 0;
	if (err == -ENOTDIR)
		return weir_refuse(why, -EEXIST,
				   "the stray file /dev/" NODE_DIR " is in the way; move it aside");
	if (err)
		return weir_refuse(why, err, "cannot look into /dev/" NODE_DIR);
	path_put(&path);
	return weir_refuse(why, -EEXIST,
			   "the stray file /dev/" NODE_DIR "/%s is in the way; move it aside",
			   name);
}

static struct weir_node *add_device(const char *name, u32 minor, const struct weir_config *config)
{
	struct weir_node *node = kzalloc(sizeof(*node), GFP_KERNEL);
	int err;

	if (!node)
		return ERR_PTR(-ENOMEM);
	strscpy(node->name, name, sizeof(node->name));
	node->uid = make_kuid(&init_user_ns, config->uid);
	node->gid = make_kgid(&init_user_ns, config->gid);
	/* Until its ACL is there, the mode would let in those whom a grant keeps out. */
	node->mode = config->grants[0].access ? config->mode & 0700 : config->mode;
	device_initialize(&node->device);
	node->device.class = node_class;
	node->device.type = &node_type;
	node->device.devt = MKDEV(major, minor);
	if (minor == WEIR_CONTROL_MINOR)
		err = dev_set_name(&node->device, "weir-control");
	else
		err = dev_set_name(&node->device, "topic%u", minor);
	/* udev would set the mode that it was told, however late, and so undo a chmod. */
	dev_set_uevent_suppress(&node->device, minor != WEIR_CONTROL_MINOR);
	if (!err)
		err = device_add(&node->device);
	if (err) {
		put_device(&node->device);
		return ERR_PTR(err);
	}
	atomic_inc(&nr_nodes);
	return node;
}

static int set_owner(const struct path *path, const struct weir_config *config)
{
	kgid_t gid = make_kgid(&init_user_ns, config->gid);
	const struct inode *inode = d_inode(path->dentry);
	struct iattr attr = { .ia_valid = ATTR_MODE, .ia_mode = inode->i_mode & ~0077 };
	int err;

	/* open() reads the mode and then the group, with no lock, and must not mix old and new. */
	if (!gid_eq(inode->i_gid, gid)) {
		err = notify_change(mnt_idmap(path->mnt), path->dentry, &attr, NULL);
		if (err)
			return err;
		synchronize_rcu();
	}
	attr = (struct iattr){
		.ia_valid = ATTR_UID | ATTR_GID | ATTR_CTIME,
		.ia_mode = S_IFCHR | config->mode,
		.ia_uid = make_kuid(&init_user_ns, config->uid),
		.ia_gid = gid,
	};
	/* An ACL brings the mode with it. */
	if (!config->grants[0].access)
		attr.ia_valid |= ATTR_MODE;
	return notify_change(mnt_idmap(path->mnt), path->dentry, &attr, NULL);
}

int weir_node_set_access(struct weir_node *node, const struct weir_config *config)
{
	struct path path;
	int err;

	if (!weir_node_find(node, &path))
		return -ENOENT;
	err = mnt_want_write(path.mnt);
	if (!err) {
		inode_lock(d_inode(path.dentry));
		err = set_owner(&path, config) ?: weir_acl_set(&path, config);
		inode_unlock(d_inode(path.dentry));
		mnt_drop_write(path.mnt);
	}
	path_put(&path);
	return err;
}

struct weir_node *weir_node_add(const char *name, u32 minor, const struct weir_config *config,
				struct weir_reason *why)
{
	int err = weir_node_check_free(name, why);
	struct weir_node *node;

	if (err)
		return ERR_PTR(err);
	node = add_device(name, minor, config);
	if (IS_ERR(node))
		return ERR_PTR(weir_refuse(why, PTR_ERR(node), "cannot add the device"));
	/* device_add() hides a failure of devtmpfs, which also takes mode 0 for 0600. */
	err = weir_node_set_access(node, config);
	if (!err)
		return node;
	weir_node_remove(node);
	weir_refuse(why, err, "cannot make the node in /dev/" NODE_DIR);
	return ERR_PTR(weir_node_check_free(name, why) ?: err);
}

void weir_node_remove(struct weir_node *node)
{
	if (!node)
		return;
	atomic_dec(&nr_nodes);
	device_unregister(&node->device);
}

bool weir_node_find(const struct weir_node *node, struct path *found)
{
	return find_node(node->name, MINOR(node->device.devt), found);
}

bool weir_node_read_access(struct inode *inode, struct weir_config *config)
{
	config->uid = from_kuid(&init_user_ns, inode->i_uid);
	config->gid = from_kgid(&init_user_ns, inode->i_gid);
	config->mode = inode->i_mode & 0777;
	return weir_acl_get(inode, config);
}

bool weir_node_get_access(const char *name, u32 minor, struct weir_config *config)
{
	struct path path;

	if (!find_node(name, minor, &path))
		return false;
	weir_node_read_access(d_inode(path.dentry), config);
	path_put(&path);
	return true;
}

void weir_node_follow(struct weir_node *node, struct weir_config *config)
{
	struct path path;

	if (!weir_node_find(node, &path))
		return;
	if (!weir_node_read_access(d_inode(path.dentry), config))
		pr_warn_ratelimited(
			"%s: only %u entries of its ACL can be saved, so some will lose access\n",
			node->name, WEIR_GRANTS_MAX);
	path_put(&path);
}

static void raise_event(const struct weir_node *node, unsigned int attribute)
{
	struct path path;

	if (!weir_node_find(node, &path))
		return;
	fsnotify_change(path.dentry, attribute);
	path_put(&path);
}

void weir_node_announce(const struct weir_node *node)
{
	raise_event(node, ATTR_MODE);
}

void weir_node_announce_stop(const struct weir_node *node)
{
	raise_event(node, ATTR_SIZE);
}

bool weir_node_permits(const char *name, u32 minor, int mask)
{
	struct path path;
	int err;

	if (!find_node(name, minor, &path))
		return ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
	err = path_permission(&path, mask);
	path_put(&path);
	return !err;
}

static void release_later_major(void)
{
	if (major != first_major)
		__unregister_chrdev(major, 0, NR_MINORS, KBUILD_MODNAME);
}

u32 weir_nodes_major(void)
{
	return major;
}

void weir_nodes_prefer_major(u32 wanted)
{
	if (!wanted || wanted == major || major_is_fixed)
		return;
	if (atomic_read(&nr_nodes) > 1 ||
	    (wanted != first_major &&
	     __register_chrdev(wanted, 0, NR_MINORS, KBUILD_MODNAME, node_fops))) {
		pr_warn("major number %u is not free, so the topics now have %u; restart containers that have their nodes\n",
			wanted, major);
		return;
	}
	release_later_major();
	major = wanted;
}

int __init weir_nodes_init(const struct file_operations *fops)
{
	const struct weir_config anyone = { .mode = 0666 };
	struct file_system_type *type = get_fs_type("devtmpfs");
	int err;

	if (!type) {
		pr_err("this kernel has no devtmpfs\n");
		return -ENODEV;
	}
	devtmpfs = kern_mount(type);
	module_put(type->owner);
	if (IS_ERR(devtmpfs))
		return PTR_ERR(devtmpfs);
	err = __register_chrdev(major, 0, NR_MINORS, KBUILD_MODNAME, fops);
	if (err < 0) {
		pr_err("cannot have major number %u\n", major);
		goto err_unmount;
	}
	major_is_fixed = major;
	major = major ?: err;
	first_major = major;
	node_fops = fops;
	node_class = class_create(KBUILD_MODNAME);
	err = PTR_ERR_OR_ZERO(node_class);
	if (err)
		goto err_chrdev;
	control_node = add_device("", WEIR_CONTROL_MINOR, &anyone);
	err = PTR_ERR_OR_ZERO(control_node);
	if (err)
		goto err_class;
	return 0;

err_class:
	class_destroy(node_class);
err_chrdev:
	__unregister_chrdev(major, 0, NR_MINORS, KBUILD_MODNAME);
err_unmount:
	kern_unmount(devtmpfs);
	return err;
}

void weir_nodes_exit(void)
{
	weir_node_remove(control_node);
	class_destroy(node_class);
	release_later_major();
	__unregister_chrdev(first_major, 0, NR_MINORS, KBUILD_MODNAME);
	kern_unmount(devtmpfs);
}
