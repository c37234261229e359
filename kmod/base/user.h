/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_USER_H
#define WEIR_USER_H

#include <linux/types.h>
#include <linux/uidgid.h>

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

/* A user's account, or the caller's. NULL if memory is short. */
struct weir_user *weir_user_find(kuid_t uid);
struct weir_user *weir_user_current(void);
struct weir_user *weir_user_get(struct weir_user *user);
void weir_user_put(struct weir_user *user);
kuid_t weir_user_uid(const struct weir_user *user);

/* -EDQUOT past the limit, unless the caller is a worker or has CAP_SYS_RESOURCE. Takes NULL. */
int weir_user_charge(struct weir_user *user, enum weir_resource resource, size_t amount);
void weir_user_uncharge(struct weir_user *user, enum weir_resource resource, size_t amount);
size_t weir_user_usage(const struct weir_user *user, enum weir_resource resource);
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

#endif /* WEIR_USER_H */
