/* SPDX-License-Identifier: MIT */
/* The users who are served, each with a worker of its own. */
#ifndef WEIR_SERVE_USERS_H
#define WEIR_SERVE_USERS_H

#include "../base/counters.h"
#include "backlog.h"

struct user {
	/* First, so that the backlog's callbacks can find the user. */
	struct backlog backlog;
	uid_t uid;
	/* Whether its local clients are served. If not, only the authenticator's clients are. */
	bool local;
	/* These are NULL and unset until its first worker. Workers can write anything there. */
	struct counters *counters;
	int counters_fd;
};

/* In the order of their uids. */
struct users {
	struct user *all;
	size_t count;
	/* For each, and for the authenticator. */
	size_t backlog_limit;
};

/* Those of the settings and, if @with_self, this process's. Returns an exit status. */
int users_init(struct users *users, bool with_self);
/* NULL if @uid is not served. */
struct user *users_find(const struct users *users, uid_t uid);

#endif /* WEIR_SERVE_USERS_H */
