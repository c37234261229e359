/* SPDX-License-Identifier: GPL-2.0 */
/* What each running "weir serve" says of itself. */
#ifndef WEIR_ADMIN_GATEWAYS_H
#define WEIR_ADMIN_GATEWAYS_H

#include "../../common/util.h"
#include "../../serve/base/status.h"

struct gateway {
	/* These two are the kernel's word, and the rest is the gateway's. */
	uid_t owner;
	pid_t pid;
	/* If not, because it is stopped or of another release, all that follows is zero. */
	bool answered;
	/* Its address and its names of APIs need no escaping, and no two APIs have one name. */
	struct gateway_status status;
	/* By uid. One that root does not run can speak only of its owner. */
	struct user_status *users;
	size_t user_count;
};

/* Of those that answered, no two have the same owner and address. */
struct gateways {
	struct gateway *all;
	size_t count;
};

/* Root gets them all, and another user root's and its own. */
void gateways_take(struct gateways *gateways);
void gateways_free(struct gateways *gateways);
/* Whether the caller was told of all its users, and its totals. */
bool gateway_told_all(const struct gateway *gateway);

#endif /* WEIR_ADMIN_GATEWAYS_H */
