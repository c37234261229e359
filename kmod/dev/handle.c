// SPDX-License-Identifier: GPL-2.0
/* What producers and consumers share: one owner, some topics, some cursors, and closing. */

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/memcontrol.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "base/user.h"
#include "base/workqueue.h"
#include "dev/handle.h"
#include "dev/stream.h"
#include "log/pipe_ends.h"

void weir_handle_hang_up(struct weir_handle *handle)
{
	struct weir_handle_topic *htopic;

	if (!atomic_xchg(&handle->hung_up, 1))
		weir_for_each(htopic, &handle->topics)
			weir_pipe_end_put(htopic->client.topic, handle->role->end);
}

static void handle_free(struct work_struct *work)
{
	struct weir_handle *handle = container_of(work, struct weir_handle, free_work);
	struct weir_handle_topic *htopic;

	if (handle->role->free)
		handle->role->free(handle);
	weir_for_each(htopic, &handle->topics) {
		weir_client_detach(&htopic->client);
		kfree(htopic);
	}
	xa_destroy(&handle->topics);
	xa_destroy(&handle->cursors);
	weir_handle_free_pages(handle);
	weir_user_put(handle->user);
	mem_cgroup_put(handle->memcg);
	put_pid(handle->owner);
	kfree(handle);
	weir_unload_unblock();
}

void weir_handle_put(struct weir_handle *handle)
{
	if (!refcount_dec_and_test(&handle->refs))
		return;
	weir_user_uncharge(handle->user, WEIR_HANDLES, 1);
	queue_work(weir_memory_wq, &handle->free_work);
}

struct weir_handle *weir_handle_alloc(const struct weir_role *role)
{
	struct weir_handle *handle = kzalloc(sizeof(*handle), GFP_KERNEL_ACCOUNT);
	unsigned long control = get_zeroed_page(GFP_KERNEL_ACCOUNT);
	struct weir_user *user = weir_user_current();
	int err = handle && control && user ? weir_user_charge(user, WEIR_HANDLES, 1) : -ENOMEM;

	if (err) {
		weir_user_put(user);
		free_page(control);
		kfree(handle);
		return ERR_PTR(err);
	}
	refcount_set(&handle->refs, 1);
	handle->role = role;
	handle->owner = get_pid(task_tgid(current));
	handle->owner_table = current->files;
	handle->user = user;
	handle->memcg = get_mem_cgroup_from_mm(current->mm);
	handle->control = (struct weir_control *)control;
	init_waitqueue_head(&handle->wait);
	INIT_WORK(&handle->free_work, handle_free);
	mutex_init(&handle->lock);
	mutex_init(&handle->map_lock);
	xa_init_flags(&handle->topics, XA_FLAGS_ALLOC);
	xa_init_flags(&handle->cursors, XA_FLAGS_ALLOC);
	xa_init(&handle->positions);
	weir_unload_block();
	return handle;
}

int weir_handle_lock(struct weir_handle *handle)
{
	if (mutex_lock_killable(&handle->lock))
		return -EINTR;
	if (!handle->closed)
		return 0;
	mutex_unlock(&handle->lock);
	return -EBADF;
}

struct weir_topic *weir_handle_topic_at(struct weir_handle *handle, u32 index)
{
	struct weir_handle_topic *htopic = xa_load(&handle->topics, index);

	return htopic ? htopic->client.topic : NULL;
}

struct weir_partition *weir_handle_partition(struct weir_handle *handle, u32 index, u32 partition)
{
	struct weir_topic *topic = weir_handle_topic_at(handle, index);

	if (!topic)
		return ERR_PTR(-EBADF);
	if (READ_ONCE(topic->dead))
		return ERR_PTR(READ_ONCE(topic->dead));
	return weir_topic_partition(topic, partition) ?: ERR_PTR(-ENXIO);
}

int weir_handle_add_cursor(struct weir_handle *handle, struct weir_cursor *cursor, u32 *number)
{
	int err;

	if (IS_ERR(cursor))
		return PTR_ERR(cursor);
	mutex_lock(&handle->map_lock);
	err = xa_alloc(&handle->cursors, number, cursor, XA_LIMIT(0, WEIR_HANDLE_CURSORS_MAX - 1),
		       GFP_KERNEL_ACCOUNT);
	if (!err && !cursor->holder) {
		struct weir_position *position = weir_handle_position(handle, *number, true);

		if (position) {
			weir_cursor_share(cursor, position);
			cursor->number = *number;
			handle->nr_positions = max(handle->nr_positions, *number + 1);
			if (handle->replicated)
				weir_cursor_limit(cursor);
		} else {
			xa_erase(&handle->cursors, *number);
			err = -ENOMEM;
		}
	}
	mutex_unlock(&handle->map_lock);
	if (err)
		weir_cursor_close(cursor);
	else
		wake_up_all(&handle->wait);
	return err == -EBUSY ? -EMFILE : err;
}

static int remove_cursor(struct weir_handle *handle, u32 number)
{
	struct weir_cursor *cursor;

	mutex_lock(&handle->map_lock);
	cursor = xa_erase(&handle->cursors, number);
	mutex_unlock(&handle->map_lock);
	if (!cursor)
		return -EBADF;
	if (handle->role->detach)
		handle->role->detach(handle, cursor);
	weir_cursor_close(cursor);
	return 0;
}

void weir_handle_changed(struct weir_handle *handle)
{
	/* The wait queue's lock keeps two callers' stores in order. */
	spin_lock_irq(&handle->wait.lock);
	/* Pairs with the owner's acquire: what changed is there to be asked for. */
	smp_store_release(&handle->control->changes, atomic_inc_return(&handle->changes));
	spin_unlock_irq(&handle->wait.lock);
	wake_up_all(&handle->wait);
}

static void topic_notify(struct weir_client *client, enum weir_notice notice)
{
	struct weir_handle *handle = container_of(client, struct weir_handle_topic, client)->handle;

	/*
	 * Skip a handle that is being freed. Its memory stays valid until it can leave the topic's
	 * list.
	 */
	if (!refcount_inc_not_zero(&handle->refs))
		return;
	if (notice == WEIR_NOTICE_CHANGED)
		weir_handle_changed(handle);
	else if (handle->role->stopping)
		handle->role->stopping(handle);
	weir_handle_put(handle);
}

/* Its index was reserved, so this cannot fail. */
void weir_handle_add_topic(struct weir_handle *handle, struct weir_handle_topic *htopic)
{
	xa_store(&handle->topics, htopic->index, htopic, GFP_KERNEL_ACCOUNT);
}

static int join_topic(struct weir_handle *handle, struct weir_topic *topic, bool readable,
		      u32 *number)
{
	struct weir_handle_topic *htopic;
	int err;

	weir_for_each(htopic, &handle->topics)
		if (htopic->client.topic == topic)
			return -EEXIST;
	err = READ_ONCE(topic->dead) ?: weir_pipe_end_get(topic, handle->role->end);
	if (err)
		return err;
	htopic = kzalloc(sizeof(*htopic), GFP_KERNEL_ACCOUNT);
	err = htopic ? xa_alloc(&handle->topics, number, NULL,
				XA_LIMIT(0, WEIR_HANDLE_TOPICS_MAX - 1), GFP_KERNEL_ACCOUNT) :
		       -ENOMEM;
	if (err)
		goto err_member;
	htopic->handle = handle;
	htopic->index = *number;
	htopic->readable = readable;
	weir_client_attach(&htopic->client, topic, topic_notify);
	err = handle->role->join(handle, htopic);
	if (!err)
		return 0;

	weir_client_detach(&htopic->client);
	xa_erase(&handle->topics, *number);
err_member:
	kfree(htopic);
	weir_pipe_end_put(topic, handle->role->end);
	return err == -EBUSY ? -EMFILE : err;
}

static int join(struct weir_handle *handle, struct file *node, u32 *number)
{
	fmode_t needs = handle->role->end == WEIR_PIPE_READ ? FMODE_READ : FMODE_WRITE;
	struct weir_stream *stream = weir_stream_of(node);
	struct weir_topic *topic;
	int err;

	if (!stream || !(node->f_mode & needs))
		return -EBADF;
	topic = weir_stream_topic(stream);
	err = join_topic(handle, topic, node->f_mode & FMODE_READ, number);
	weir_topic_put(topic);
	return err;
}

static int do_join(void *handle, union weir_args *args)
{
	struct file *node = fget(args->join.fd);
	int err;

	if (!node)
		return -EBADF;
	err = join(handle, node, &args->join.topic);
	fput(node);
	return err;
}

static int do_info(void *handle, union weir_args *args)
{
	struct weir_topic *topic = weir_handle_topic_at(handle, args->info.topic);

	if (!topic)
		return -EBADF;
	weir_topic_describe(topic, &args->info);
	return READ_ONCE(topic->dead);
}

static int do_detach(void *handle, union weir_args *args)
{
	return args->attach.reserved ? -EINVAL : remove_cursor(handle, args->attach.cursor);
}

static const struct weir_ioctl common_ioctls[] = { { WEIR_IOC_INFO, 0, do_info },
						   { WEIR_IOC_JOIN, 0, do_join },
						   { WEIR_IOC_DETACH, 0, do_detach },
						   {} };

static long handle_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct weir_handle *handle = file->private_data;
	const struct weir_ioctl *ioctl = weir_ioctl_find(handle->role->ioctls, cmd);
	long result;

	if (!ioctl)
		ioctl = weir_ioctl_find(common_ioctls, cmd);
	if (!ioctl)
		return -ENOTTY;
	if (task_tgid(current) != handle->owner)
		return -EPERM;
	if (ioctl->needs & WEIR_UNLOCKED)
		return weir_ioctl_call(ioctl, handle, cmd, arg);
	result = weir_handle_lock(handle);
	if (result)
		return result;
	result = weir_ioctl_call(ioctl, handle, cmd, arg);
	mutex_unlock(&handle->lock);
	return result;
}

static __poll_t handle_poll(struct file *file, poll_table *table)
{
	struct weir_handle *handle = file->private_data;
	__poll_t events;

	poll_wait(file, &handle->wait, table);
	mutex_lock(&handle->map_lock);
	events = handle->closed ? EPOLLERR | EPOLLHUP : handle->role->poll(handle);
	mutex_unlock(&handle->map_lock);
	return events;
}

/* Never waits for the file system, or for another client. */
static void handle_close(struct weir_handle *handle)
{
	struct weir_cursor *cursor;
	unsigned long number;

	mutex_lock(&handle->lock);
	if (!handle->closed) {
		mutex_lock(&handle->map_lock);
		WRITE_ONCE(handle->closed, true);
		mutex_unlock(&handle->map_lock);
		xa_for_each(&handle->cursors, number, cursor)
			remove_cursor(handle, number);
		handle->role->close(handle);
	}
	mutex_unlock(&handle->lock);
	wake_up_all(&handle->wait);
}

/* ->release() waits for a forked child's copy and for every mapping, so the end is noticed here. */
static int handle_flush(struct file *file, fl_owner_t table)
{
	struct weir_handle *handle = file->private_data;

	if (table == handle->owner_table && task_tgid(current) == handle->owner &&
	    weir_is_last_close(file, table))
		handle_close(handle);
	return 0;
}

static int handle_release(struct inode *inode, struct file *file)
{
	handle_close(file->private_data);
	weir_handle_put(file->private_data);
	return 0;
}

static const struct file_operations handle_fops = {
	.owner = THIS_MODULE,
	.flush = handle_flush,
	.release = handle_release,
	.poll = handle_poll,
	.mmap = weir_handle_mmap,
	.unlocked_ioctl = handle_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

struct weir_handle *weir_handle_from_fd(int fd)
{
	struct weir_handle *handle = ERR_PTR(-EBADF);
	struct file *file = fget(fd);

	if (!file)
		return handle;
	if (file->f_op == &handle_fops) {
		handle = file->private_data;
		handle = handle->owner == task_tgid(current) ? weir_handle_get(handle) :
							       ERR_PTR(-EPERM);
	}
	fput(file);
	return handle;
}

int weir_handle_install(struct weir_handle *handle, struct file *node, int err)
{
	u32 number;
	int fd = err || !node ? err : join(handle, node, &number);

	if (!fd)
		fd = anon_inode_getfd(handle->role->name, &handle_fops, handle, O_RDWR | O_CLOEXEC);
	if (fd < 0) {
		handle_close(handle);
		weir_handle_put(handle);
	}
	return fd;
}
