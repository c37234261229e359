// SPDX-License-Identifier: GPL-2.0
/* Anonymous topics: in memory, any user's, with two ends like a pipe. */

#include <linux/file.h>
#include <linux/memcontrol.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "base/user.h"
#include "base/workqueue.h"
#include "dev/handle.h"
#include "dev/stream.h"
#include "log/pipe_ends.h"
#include "store/lifecycle.h"

#define DEFAULT_SIZE SZ_8M
/* Beside its ring: its own state, and for each segment a tail page and a page of rounding. */
#define PARTITION_COST (SZ_16K + 32 * PAGE_SIZE)

static size_t cost(const struct weir_config *config)
{
	return min_t(u64, config->size + config->partitions * PARTITION_COST, LONG_MAX / 4);
}

/* With no reader left, nothing in it can be read again. */
static void teardown(struct work_struct *work)
{
	struct weir_topic *topic = container_of(work, struct weir_topic, teardown);

	weir_topic_stop(topic, -EPIPE, true);
	weir_topic_put(topic);
	weir_unload_unblock();
}

static int make_config(const struct weir_anonymous *args, struct weir_config *config)
{
	struct weir_change change = {
		.to = {
			.size = args->size,
			.flags = args->flags | WEIR_TOPIC_MEMORY,
			.when_full = args->when_full,
			.partitions = args->partitions ?: 1,
			.max_record = args->max_record,
		},
		.flags_mask = ~0U,
		.given = BIT(WEIR_A_TOPIC_SIZE) | BIT(WEIR_A_TOPIC_WHEN_FULL) | BIT(WEIR_A_TOPIC_PARTITIONS) |
			 (args->max_record ? BIT(WEIR_A_TOPIC_MAX_RECORD) : 0),
	};
	struct weir_reason why;
	int err;

	/* Like a pipe, it ends when its writers have gone. */
	if (change.to.partitions > WEIR_PARTITIONS_MAX || (args->flags & WEIR_TOPIC_EOF))
		return -EINVAL;
	if (!args->size)
		change.to.size = max_t(u64, DEFAULT_SIZE,
				       4 * (args->max_record + (u64)SZ_16K) * change.to.partitions);
	err = weir_config_new(config, &change, &why);
	config->flags |= WEIR_TOPIC_ANONYMOUS;
	return err;
}

/* With one reference for the caller, and one of each end. */
static struct weir_topic *make_topic(const struct weir_config *config)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(current->mm);
	struct weir_topic *topic = weir_topic_alloc("", get_random_u64(), 0, config->flags, memcg);
	struct weir_user *user = weir_user_current();
	int err = topic && user ? weir_user_charge(user, WEIR_TOPICS, 1) : -ENOMEM;

	mem_cgroup_put(memcg);
	if (err)
		goto err_free;
	err = weir_user_charge(user, WEIR_TOPIC_BYTES, cost(config));
	if (err)
		goto err_count;
	err = weir_topic_grow(topic, config->partitions);
	if (err)
		goto err_bytes;
	weir_topic_configure(topic, config);
	topic->user = user;
	topic->cost = cost(config);
	atomic_set(&topic->pipe_ends[WEIR_PIPE_READ], 1);
	atomic_set(&topic->pipe_ends[WEIR_PIPE_WRITE], 1);
	atomic_set(&topic->undrained, config->partitions);
	INIT_WORK(&topic->teardown, teardown);
	weir_unload_block();
	return weir_topic_get(topic);

err_bytes:
	weir_user_uncharge(user, WEIR_TOPIC_BYTES, cost(config));
err_count:
	weir_user_uncharge(user, WEIR_TOPICS, 1);
err_free:
	weir_user_put(user);
	if (topic)
		weir_topic_put(topic);
	return ERR_PTR(err);
}

static int install_ends(struct weir_topic *topic, int __user *user_fds)
{
	struct file *files[WEIR_PIPE_ENDS];
	int fds[WEIR_PIPE_ENDS], err = 0;

	for (int end = 0; end < WEIR_PIPE_ENDS; end++) {
		fds[end] = get_unused_fd_flags(O_CLOEXEC);
		files[end] = weir_device_open_end(topic, end);
		err = err ?: min(fds[end], 0) ?: PTR_ERR_OR_ZERO(files[end]);
	}
	if (!err && copy_to_user(user_fds, fds, sizeof(fds)))
		err = -EFAULT;
	for (int end = 0; end < WEIR_PIPE_ENDS; end++) {
		if (!err) {
			fd_install(fds[end], files[end]);
			continue;
		}
		if (fds[end] >= 0)
			put_unused_fd(fds[end]);
		if (!IS_ERR(files[end]))
			fput(files[end]);
	}
	return err;
}

static int create(const struct weir_anonymous *args)
{
	struct weir_config config;
	struct weir_topic *topic;
	int err = make_config(args, &config);

	if (err)
		return err;
	topic = make_topic(&config);
	if (IS_ERR(topic))
		return PTR_ERR(topic);
	err = install_ends(topic, u64_to_user_ptr(args->fds));
	weir_pipe_end_put(topic, WEIR_PIPE_WRITE);
	weir_pipe_end_put(topic, WEIR_PIPE_READ);
	weir_topic_put(topic);
	return err;
}

static int do_anonymous(void *unused, union weir_args *args)
{
	return create(&args->anonymous);
}

static int do_consumer(void *unused, union weir_args *args)
{
	return weir_consumer_create(NULL, &args->consumer);
}

static long control_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	static const struct weir_ioctl ioctls[] = { { WEIR_IOC_ANONYMOUS, 0, do_anonymous },
						    { WEIR_IOC_CONSUMER, 0, do_consumer },
						    {} };
	const struct weir_ioctl *ioctl = weir_ioctl_find(ioctls, cmd);

	return ioctl ? weir_ioctl_call(ioctl, NULL, cmd, arg) : -ENOTTY;
}

const struct file_operations weir_control_fops = {
	.owner = THIS_MODULE,
	.open = stream_open,
	.unlocked_ioctl = control_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};
