/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RATE_KEY_H
#define WEIR_RATE_KEY_H

#include <linux/types.h>

struct cred;
struct task_struct;

/* Which senders share a rate, beyond what their cgroup's path says. */
struct weir_rate_key {
	u32 uid; /* the user who answers for the sender */
	bool by_uid; /* that user can get more cgroups at will, so its cgroup does not count */
	const void *v1_cgroups; /* tells root's services apart on cgroup v1; only ever compared */
};

/*
 * For a sender with the real id @uid, in the v2 cgroup at @path. @thread and @cred are NULL
 * if the process has gone, and @cgroup_id is 0 if it is not known. May sleep.
 */
struct weir_rate_key weir_rate_key(struct task_struct *thread, const struct cred *cred, u32 uid,
				   const char *path, u64 cgroup_id);

#endif /* WEIR_RATE_KEY_H */
