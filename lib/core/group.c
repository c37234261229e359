// SPDX-License-Identifier: MIT
/* Reading and moving a group's offsets without consuming: from outside it, or as its coordinator. */
#include "node.h"
#include "sys.h"

static int copy_name(char *to, const char *group)
{
	if (!group || !weir_name_valid(group, WEIR_NAME_MAX + 1))
		return -EINVAL;
	memcpy(to, group, strlen(group) + 1);
	return 0;
}

static int send_reset(const char *topic, const char *group, struct weir_reset *reset)
{
	struct weir_topic_info info;
	int fd;

	if (copy_name(reset->group, group))
		return -EINVAL;
	fd = weir_node_open_info(topic, O_RDONLY, &info);
	return fd < 0 ? fd : weir_node_close(fd, weir_sys_ioctl(fd, WEIR_IOC_RESET, reset));
}

int weir_group_reset(const char *topic, const char *group, uint32_t uid, uint32_t partition,
		     uint32_t whence, uint64_t value)
{
	struct weir_reset reset = {
		.uid = uid, .partition = partition, .whence = whence, .value = value
	};

	return send_reset(topic, group, &reset);
}

int weir_group_delete(const char *topic, const char *group, uint32_t uid)
{
	struct weir_reset reset = {
		.flags = WEIR_RESET_DELETE,
		.uid = uid,
		.partition = WEIR_ALL_PARTITIONS,
	};

	return send_reset(topic, group, &reset);
}

int weir_group_committed(int fd, const char *group, uint32_t partition,
			 struct weir_committed *committed)
{
	if (!committed)
		return -EINVAL;
	*committed = (struct weir_committed){ .partition = partition };
	return copy_name(committed->group, group) ?:
						    weir_sys_ioctl(fd, WEIR_IOC_COMMITTED, committed);
}

int weir_coordinator_open(int fd, const char *group)
{
	struct weir_consumer_args args = { .flags = WEIR_READ_COORDINATE };

	if (copy_name(args.group, group))
		return -EINVAL;
	if (fd != -1)
		return weir_sys_ioctl(fd, WEIR_IOC_CONSUMER, &args);
	fd = weir_node_open_control();
	return fd < 0 ? fd : weir_node_close(fd, weir_sys_ioctl(fd, WEIR_IOC_CONSUMER, &args));
}

int weir_coordinator_commit(int coordinator, uint32_t partition, uint64_t offset, uint64_t tag)
{
	struct weir_set_offset set = { .partition = partition, .offset = offset, .tag = tag };

	return weir_sys_ioctl(coordinator, WEIR_IOC_SET_OFFSET, &set);
}

int weir_coordinator_sync(int coordinator, int timeout_ms)
{
	struct weir_commit commit = {
		.flags = WEIR_COMMIT_SYNC,
		.deadline = weir_deadline(timeout_ms),
	};

	return weir_sys_ioctl(coordinator, WEIR_IOC_COMMIT, &commit);
}
