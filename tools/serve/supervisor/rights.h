/* SPDX-License-Identifier: MIT */
/* Giving a new process one user's rights, and no more. */
#ifndef WEIR_SERVE_RIGHTS_H
#define WEIR_SERVE_RIGHTS_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether this process can start processes as other users, and end them. */
bool may_change_user(void);
/*
 * In a child: become @uid for good, give up standard error for CHILD_LOG, and from then on die with
 * the supervisor. With @with_groups, it gets the user's supplementary groups. Returns an exit
 * status.
 */
int become_user(uid_t uid, bool with_groups);

#endif /* WEIR_SERVE_RIGHTS_H */
