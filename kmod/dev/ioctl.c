// SPDX-License-Identifier: GPL-2.0
/* The rules that every descriptor of weir's shares. */

#include <linux/fdtable.h>
#include <linux/time_namespace.h>
#include <linux/uaccess.h>

#include "dev/ioctl.h"

const struct weir_ioctl *weir_ioctl_find(const struct weir_ioctl *table, unsigned int cmd)
{
	for (; table->call; table++)
		if (!((table->cmd ^ cmd) & ~IOCSIZE_MASK))
			return table;
	return NULL;
}

/*
 * The size of a command's struct in its first version, which is the least that a caller may pass.
 */
static size_t first_size(unsigned int cmd)
{
	switch (cmd) {
	case WEIR_IOC_CONSUMER:
		return offsetofend(struct weir_consumer_args, group);
	case WEIR_IOC_TAKE:
		return offsetofend(struct weir_take, gap);
	case WEIR_IOC_SETTLE:
		return offsetofend(struct weir_settle, ms);
	case WEIR_IOC_SYNC:
		return offsetofend(struct weir_sync, deadline);
	case WEIR_IOC_NAME:
		return offsetofend(struct weir_name_args, name);
	case WEIR_IOC_TRANSACT:
		return offsetofend(struct weir_transact, deadline);
	default:
		return _IOC_SIZE(cmd);
	}
}

/*
 * EMSGSIZE comes with the size that would do, and an unreadable block with the other jobs' count.
 */
static bool has_output(unsigned int cmd, int result)
{
	return result >= 0 || result == -EMSGSIZE || (result == -EIO && cmd == WEIR_IOC_JOBS);
}

long weir_ioctl_call(const struct weir_ioctl *ioctl, void *object, unsigned int cmd,
		     unsigned long arg)
{
	size_t size = _IOC_SIZE(ioctl->cmd), user_size = _IOC_SIZE(cmd);
	void __user *user = (void __user *)arg;
	union weir_args args;
	int result;

	if (user_size < first_size(ioctl->cmd))
		return -EINVAL;
	memset(&args, 0, sizeof(args));
	if (cmd & IOC_IN) {
		result = copy_struct_from_user(&args, size, user, user_size);
		if (result)
			return result;
	} else if (clear_user(user, user_size)) {
		return -EFAULT;
	}
	result = ioctl->call(object, &args);
	if ((cmd & IOC_OUT) && has_output(ioctl->cmd, result) &&
	    copy_to_user(user, &args, min(size, user_size)))
		return -EFAULT;
	/* Do not restart: deadlines are absolute, so the caller can simply call again. */
	return result == -ERESTARTSYS ? -EINTR : result;
}

long weir_deadline_timeout(u64 deadline)
{
	struct timespec64 now;
	u64 left;

	if (deadline == WEIR_FOREVER)
		return MAX_SCHEDULE_TIMEOUT;
	ktime_get_ts64(&now);
	timens_add_monotonic(&now);
	if (deadline <= timespec64_to_ns(&now))
		return 0;
	left = deadline - timespec64_to_ns(&now);
	return min_t(u64, div_u64(left, TICK_NSEC) + 2, MAX_SCHEDULE_TIMEOUT - 1);
}

int weir_deadline_missed(u64 deadline)
{
	return deadline ? -ETIMEDOUT : -EAGAIN;
}

static int is_file(const void *wanted, struct file *file, unsigned int fd)
{
	return file == wanted;
}

bool weir_is_last_close(struct file *file, fl_owner_t table)
{
	/* An exiting process has already given up its table, and is closing all of it. */
	if (table != current->files)
		return current->flags & PF_EXITING;
	return !iterate_fd(current->files, 0, is_file, file);
}
