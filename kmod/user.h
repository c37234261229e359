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
	WEIR_RESOURCES,
};

struct weir_user;

/* The calling user's account, or NULL if memory is short. */
struct weir_user *weir_user_current(void);
struct weir_user *weir_user_get(struct weir_user *user);
void weir_user_put(struct weir_user *user);
kuid_t weir_user_uid(const struct weir_user *user);

/* -EDQUOT past the limit, unless the caller has CAP_SYS_RESOURCE. */
int weir_user_charge(struct weir_user *user, enum weir_resource resource, size_t amount);
void weir_user_uncharge(struct weir_user *user, enum weir_resource resource, size_t amount);

#endif /* WEIR_USER_H */
