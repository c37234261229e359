/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PERMIT_H
#define WEIR_PERMIT_H

#include "topic/config.h"

/* Who makes a request. With no @user it has CAP_SYS_ADMIN, and every check here passes. */
struct weir_requester {
	struct weir_user *user;
	u32 uid;
	u32 gid;
	bool in_group; /* it is a member of the group that its request names for the node */
};

/* May it create a topic called @name? */
int weir_permit_name(const struct weir_requester *who, const char *name, struct weir_reason *why);
/* May it change, in any way, a topic that @creator made? */
int weir_permit_topic(const struct weir_requester *who, u32 creator, struct weir_reason *why);
/* Make a user's new topic its own, in the settings that @change leaves open. */
void weir_permit_defaults(const struct weir_requester *who, struct weir_change *change);
/* May it take @topic from the settings @old to @config? For a new topic both are NULL. */
int weir_permit_settings(const struct weir_requester *who, struct weir_topic *topic,
			 const struct weir_config *old, const struct weir_config *config,
			 struct weir_reason *why);

#endif /* WEIR_PERMIT_H */
