/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_HANDLE_H
#define WEIR_HANDLE_H

#include <linux/poll.h>

#include "dev/atomic_append.h"
#include "dev/ioctl.h"
#include "dev/membership.h"
#include "dev/staging.h"

/* What differs between a producer and a consumer. */
struct weir_role {
	const char *name;
	enum weir_pipe_end end; /* a node that joins must be open for this end */
	const struct weir_ioctl *ioctls;
	int (*join)(struct weir_handle *handle,
		    struct weir_handle_topic *htopic); /* adds it, or fails */
	void (*detach)(struct weir_handle *handle, struct weir_cursor *cursor);
	__poll_t (*poll)(struct weir_handle *handle); /* under @map_lock */
	void (*stopping)(struct weir_handle *handle);
	void (*close)(struct weir_handle *handle); /* under @lock, once its cursors have gone */
	void (*free)(struct weir_handle *handle);
};

/* A handle topic: one of the topics that a handle produces to or consumes. */
struct weir_handle_topic {
	struct weir_client client;
	struct weir_handle *handle;
	u32 index;
	bool readable;
	struct weir_subscription subscription;
};

struct weir_handle {
	refcount_t refs;
	const struct weir_role *role;
	struct pid *owner;
	fl_owner_t owner_table; /* only ever compared */
	struct weir_user *user;
	struct mem_cgroup *memcg;
	wait_queue_head_t wait;
	struct weir_control *control;
	atomic_t changes;
	atomic_t hung_up;
	struct work_struct free_work;

	/* For ioctls, but not their waits. A user fault is allowed under it. */
	struct mutex lock;
	/* What mmap() and poll() take. The rest changes only under both. */
	struct mutex map_lock;
	bool closed;
	struct xarray topics; /* lasts as long as the handle */
	struct xarray cursors;
	struct xarray positions; /* a consumer's pages of struct weir_position */
	u32 nr_positions; /* no cursor has had a number from this on */

	struct weir_staging staging; /* a producer's */
	struct weir_appends appends; /* a producer's */
	struct weir_producer_name *name; /* a producer's, if it has one; set once */
	struct weir_membership membership; /* a consumer's, if it has a group */
	u32 format; /* a consumer's: the latest that its owner knows */
	bool replicated; /* a consumer's: WEIR_READ_REPLICATED */
};

/* For an ioctl that takes @lock itself, since it waits. */
#define WEIR_UNLOCKED 1

/* Both return the new descriptor. Only a coordinator may have no @node. */
int weir_producer_create(struct file *node, const struct weir_producer_args *args);
int weir_consumer_create(struct file *node, const struct weir_consumer_args *args);
/* With a reference, if @fd is a handle of the calling process. */
struct weir_handle *weir_handle_from_fd(int fd);

/* For the roles. */

struct weir_handle *weir_handle_alloc(const struct weir_role *role);
/* Join @node, if any, and give the handle a descriptor, unless @err. Takes the reference. */
int weir_handle_install(struct weir_handle *handle, struct file *node, int err);
/* Safe anywhere: a worker frees it. */
void weir_handle_put(struct weir_handle *handle);

static inline struct weir_handle *weir_handle_get(struct weir_handle *handle)
{
	refcount_inc(&handle->refs);
	return handle;
}

/* -EBADF if the handle has been closed. */
int weir_handle_lock(struct weir_handle *handle);
/* NULL if the handle has no topic with that @index. */
struct weir_topic *weir_handle_topic_at(struct weir_handle *handle, u32 index);
/* The partition, or the reason why there is none. */
struct weir_partition *weir_handle_partition(struct weir_handle *handle, u32 topic, u32 partition);
void weir_handle_add_topic(struct weir_handle *handle, struct weir_handle_topic *htopic);
/* The handle has closed and has nothing more to hand over: release its topics' pipe ends. */
void weir_handle_hang_up(struct weir_handle *handle);
/* Tell the handle's owner that a topic or its assignment has changed. */
void weir_handle_changed(struct weir_handle *handle);
/* Give @cursor a number, or close it. */
int weir_handle_add_cursor(struct weir_handle *handle, struct weir_cursor *cursor, u32 *number);

/* In mapping.c. */

#define WEIR_POSITIONS_PER_PAGE (PAGE_SIZE / sizeof(struct weir_position))

int weir_handle_mmap(struct file *file, struct vm_area_struct *vma);
/* The place of cursor @number in its page, which is made if @create. NULL if it is missing. */
struct weir_position *weir_handle_position(struct weir_handle *handle, u32 number, bool create);
void weir_handle_free_pages(struct weir_handle *handle);

/* In transact.c. */

/* WEIR_IOC_TRANSACT. Needs no lock. */
int weir_commit(struct weir_handle *producer, const struct weir_transact *args);

/* In direct.c. */

/* -EAGAIN if it has to wait; the cursor's wait queue will then be woken. */
int weir_direct_roll(struct weir_cursor *cursor, struct weir_roll *roll);
/* Would the roll that had to wait be answered now? */
bool weir_direct_ready(struct weir_cursor *cursor);
int weir_direct_publish(struct weir_cursor *cursor, const struct weir_publish *publish);

#endif /* WEIR_HANDLE_H */
