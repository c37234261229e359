// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "handle.h"
#include "node.h"
#include "sys.h"

size_t weir_page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

/*
 * Set a flag in a page that a child process sees as zero. Checking it costs no system call, unlike
 * getpid(), and it catches a raw clone(), unlike pthread_atfork().
 */
static int mark_owner(struct weir_handle *handle)
{
	void *page = mmap(NULL, weir_page_size(), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return -errno;
	handle->owner = page;
	handle->owner->owned = true;
	return madvise(page, weir_page_size(), MADV_WIPEONFORK) ? -errno : 0;
}

/* Describe @node's topic in the entry after the last, without counting that entry yet. */
static int prepare_topic(struct weir_handle *handle, int node)
{
	struct weir_handle_topic *topic;
	int error = weir_array_extend(&handle->topics, handle->topic_count, sizeof(*topic));

	if (error)
		return error;
	topic = &handle->topics[handle->topic_count];
	error = weir_node_info(node, &topic->info);
	topic->info.topic = handle->topic_count;
	return error;
}

int weir_handle_open(struct weir_handle *handle, int node, unsigned long command, void *arguments)
{
	void *control;
	int error;

	*handle = (struct weir_handle){ .fd = -1 };
	error = mark_owner(handle);
	if (!error)
		error = prepare_topic(handle, node);
	if (error)
		return error;
	handle->fd = weir_sys_ioctl(node, command, arguments);
	if (handle->fd < 0)
		return handle->fd;
	handle->topic_count = 1;
	error = weir_sys_map(handle->fd, WEIR_MAP_CONTROL, weir_page_size(), true, &control);
	if (error)
		return error;
	handle->control = control;
	/* The topic may have been altered between prepare_topic() and the making of the handle. */
	return weir_handle_refresh(handle);
}

void weir_handle_close(struct weir_handle *handle)
{
	/* A child did not inherit the mapping, and may have put something else there. */
	if (weir_handle_is_ours(handle))
		weir_sys_unmap(handle->control, weir_page_size());
	if (handle->owner)
		munmap(handle->owner, weir_page_size());
	if (handle->fd >= 0)
		weir_sys_close(handle->fd);
	free(handle->topics);
}

static int refresh_topic(struct weir_handle *handle, uint32_t index)
{
	struct weir_handle_topic *topic = &handle->topics[index];
	struct weir_topic_info info = { .topic = index };
	int error;

	if (topic->error)
		return 0;
	error = weir_sys_ioctl(handle->fd, WEIR_IOC_INFO, &info);
	if (weir_topic_is_gone(error)) {
		topic->error = error;
		return 0;
	}
	if (!error)
		topic->info = info;
	return error;
}

int weir_handle_join(struct weir_handle *handle, int node)
{
	struct weir_join join = { .fd = node };
	int error = prepare_topic(handle, node);

	if (!error)
		error = weir_sys_ioctl(handle->fd, WEIR_IOC_JOIN, &join);
	if (error)
		return error;
	handle->topic_count++;
	/* A join cannot be undone, so if this fails, keep what prepare_topic() found. */
	refresh_topic(handle, join.topic);
	return (int)join.topic;
}

int weir_handle_refresh(struct weir_handle *handle)
{
	/* Read the count before the topics, so that a change in between is noticed next time. */
	uint32_t changes = __atomic_load_n(&handle->control->changes, __ATOMIC_ACQUIRE);

	for (uint32_t i = 0; i < handle->topic_count; i++) {
		int error = refresh_topic(handle, i);

		if (error)
			return error;
	}
	handle->changes = changes;
	return 0;
}
