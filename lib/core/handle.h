/* SPDX-License-Identifier: MIT */
/* What producers and consumers share: the descriptor, its control page and its topics. */
#ifndef WEIR_HANDLE_H
#define WEIR_HANDLE_H

#include "base.h"

struct weir_handle_topic {
	struct weir_topic_info info;
	int error; /* -ENODEV or -ESHUTDOWN once it is gone */
};

/*
 * A page that fork() wipes. What the fastest calls need first is kept here, so that they fail over
 * to the general path in a child with no check of their own.
 */
struct weir_owner_page {
	bool owned; /* true in the process that opened the handle */
	/* A consumer with no group and no hook: how many records its batch has. */
	uint32_t lent;
	/*
	 * A producer: the only partition of its first topic, while small values may go there with no
	 * further check. A send sets this, and every other call clears it.
	 */
	struct weir_direct_partition *stream;
};

struct weir_handle {
	struct weir_owner_page *owner;
	struct weir_control *control;
	uint32_t changes; /* the control page's count of changes, as of the last refresh */
	int fd;
	uint32_t topic_count;
	struct weir_handle_topic *topics;
};

size_t weir_page_size(void);

/* @command makes the handle from @node. Close it even after a failure. */
int weir_handle_open(struct weir_handle *handle, int node, unsigned long command, void *arguments);
void weir_handle_close(struct weir_handle *handle);
/* Returns the topic's index. */
int weir_handle_join(struct weir_handle *handle, int node);
int weir_handle_refresh(struct weir_handle *handle);

/* Check this before touching the control page, which a forked child does not have. */
static inline bool weir_handle_is_ours(const struct weir_handle *handle)
{
	return handle->owner && handle->owner->owned;
}

static inline bool weir_handle_changed(const struct weir_handle *handle)
{
	return weir_once(handle->control->changes) != handle->changes;
}

static inline bool weir_topic_is_gone(int error)
{
	return error == -ENODEV || error == -ESHUTDOWN;
}

#endif /* WEIR_HANDLE_H */
