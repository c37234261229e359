/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_USER_H
#define WEIR_USER_H

#include <linux/types.h>
#include <linux/uidgid.h>
#include <linux/workqueue.h>

enum weir_resource {
	WEIR_HANDLES,
	WEIR_CURSORS,
	WEIR_MEMORY,
	WEIR_LINES,
	WEIR_GROUPS,
	WEIR_NAMES,
	WEIR_TOPICS,
	WEIR_TOPIC_BYTES,
	WEIR_PINNED,
	WEIR_JOB_BYTES,
	WEIR_PRODUCER_IDS,
	WEIR_RESOURCES,
};

struct weir_user;
struct xarray;

/* A user's account, or the caller's. NULL if memory is short. */
struct weir_user *weir_user_find(kuid_t uid);
struct weir_user *weir_user_current(void);
struct weir_user *weir_user_get(struct weir_user *user);
void weir_user_put(struct weir_user *user);
kuid_t weir_user_uid(const struct weir_user *user);
/* The topics that it created under a quota, until each is freed. It holds no references. */
struct xarray *weir_user_topics(struct weir_user *user);

/* -EDQUOT past the limit, unless the caller is a worker or has CAP_SYS_RESOURCE. Takes NULL. */
int weir_user_charge(struct weir_user *user, enum weir_resource resource, size_t amount);
void weir_user_uncharge(struct weir_user *user, enum weir_resource resource, size_t amount);
size_t weir_user_usage(const struct weir_user *user, enum weir_resource resource);
size_t weir_user_limit(enum weir_resource resource);
/* For a worker that acts for @user: would @amount more be within the limit? */
bool weir_user_has_room(const struct weir_user *user, enum weir_resource resource, u64 amount);
bool weir_user_at_limit(const struct weir_user *user, enum weir_resource resource);
/* The most that any one user has of @resource. @uid gets that user, unless the result is 0. */
size_t weir_user_most_usage(enum weir_resource resource, kuid_t *uid);
/* kvmalloc(), charged to @user as WEIR_MEMORY. Fails with an error pointer. */
void *weir_user_alloc(struct weir_user *user, size_t size, gfp_t gfp);
void weir_user_free(struct weir_user *user, void *memory, size_t size);

/*
 * A worker that allocates in a user's memory cgroup sleeps when that is throttled, so each user has
 * only a few slots. If none is free, retry in WEIR_WORKER_SLOT_RETRY. Both take NULL.
 */
#define WEIR_WORKER_SLOT_RETRY (HZ / 25)
bool weir_worker_slot_get(struct weir_user *user);
void weir_worker_slot_put(struct weir_user *user);

/* Work on a user's topics that can hang in the store. Each kind has slots of its own. */
enum weir_disk_work {
	WEIR_WORK_APPEND,
	WEIR_WORK_FLUSH,
	WEIR_WORK_CLEAN,
	WEIR_WORK_SAVE_ACCESS,
	WEIR_DISK_WORKS
};

bool weir_disk_slot_get(struct weir_user *user, enum weir_disk_work kind);
void weir_disk_slot_put(struct weir_user *user, enum weir_disk_work kind);

/* A wait for a worker of this user's has timed out. For some seconds, nobody should try again. */
void weir_user_mark_slow(struct weir_user *user);
bool weir_user_is_slow(const struct weir_user *user);

/* A user's requests run on weir_request_wq one at a time, in order, so it holds up only itself. */
#define WEIR_USER_REQUESTS_MAX 256

struct weir_user_request {
	struct delayed_work work;
	struct list_head link;
};

/* -EAGAIN if WEIR_USER_REQUESTS_MAX are unfinished. */
int weir_user_request_add(struct weir_user *user, struct weir_user_request *request);
/* Its work has ended, so start the next. */
void weir_user_request_end(struct weir_user *user, struct weir_user_request *request);

#endif /* WEIR_USER_H */
