// SPDX-License-Identifier: MIT
/* Moving and deleting a group's offsets from outside it. */
#include "node.h"
#include "sys.h"

static int send_reset(const char *topic, const char *group, struct weir_reset *reset)
{
	struct weir_topic_info info;
	int fd;

	if (!group || !weir_name_valid(group, WEIR_NAME_MAX + 1))
		return -EINVAL;
	memcpy(reset->group, group, strlen(group) + 1);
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
