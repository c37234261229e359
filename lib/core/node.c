// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "node.h"
#include "sys.h"

#define NODE_DIRECTORY "/dev/weir/"
#define CONTROL_NODE "/dev/weir-control"
/* The ABI only grows, and this library can work with its first version. */
#define OLDEST_ABI 1

/* Look for both, since a container may have been given only one of them. */
static bool module_is_loaded(void)
{
	return !access(CONTROL_NODE, F_OK) || !access("/sys/module/weir", F_OK);
}

static int explain(int error)
{
	return error == ENXIO || (error == ENOENT && !module_is_loaded()) ? -ENOPKG : -error;
}

int weir_node_open(const char *topic, int access)
{
	char path[sizeof(NODE_DIRECTORY) + WEIR_NAME_MAX];
	struct stat status;
	int fd;

	if (!topic)
		return -EINVAL;
	if (!strchr(topic, '/')) {
		if (!weir_name_valid(topic, WEIR_NAME_MAX + 1))
			return -EINVAL;
		(void)snprintf(path, sizeof(path), NODE_DIRECTORY "%s", topic);
		topic = path;
	}
	/* Look first: opening a stray FIFO would hang. */
	if (stat(topic, &status))
		return explain(errno);
	if (!S_ISCHR(status.st_mode))
		return -ENOTTY;
	fd = open(topic, access | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? explain(errno) : fd;
}

int weir_node_open_control(void)
{
	/* Without sysfs, nothing shows that the module is not loaded. */
	if (access(CONTROL_NODE, F_OK) && errno == ENOENT &&
	    (module_is_loaded() || access("/sys/module", F_OK)))
		return -EUNATCH;
	return weir_node_open(CONTROL_NODE, O_RDWR);
}

int weir_node_info(int fd, struct weir_topic_info *info)
{
	int error;

	memset(info, 0, sizeof(*info));
	error = weir_sys_ioctl(fd, WEIR_IOC_INFO, info);
	/* Some drivers refuse a foreign ioctl this way. */
	if (error == -EINVAL)
		return -ENOTTY;
	if (error)
		return error;
	return info->abi_version >= OLDEST_ABI ? 0 : -EPROTONOSUPPORT;
}

int weir_node_open_info(const char *topic, int access, struct weir_topic_info *info)
{
	int fd = weir_node_open(topic, access);
	int error = fd < 0 ? 0 : weir_node_info(fd, info);

	return error ? weir_node_close(fd, error) : fd;
}

int weir_node_close(int fd, int result)
{
	close(fd);
	return result;
}
