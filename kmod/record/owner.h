/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_OWNER_H
#define WEIR_OWNER_H

#include <linux/types.h>

struct cred;
struct pid;
struct weir_sender;

/* The process that owns a producer, as the kernel last saw it. Start with zeros. */
struct weir_owner {
	struct weir_sender *sender;
	const struct cred *cred; /* says which ids it could take with no set-user-id program */
	u64 exec_id; /* of the last program that used the producer */
};

/*
 * Bring @owner->sender up to date with @process. With @calling, the current task is
 * that process, and is using the producer on purpose. 0 or -ENOMEM.
 */
int weir_owner_refresh(struct weir_owner *owner, struct pid *process, bool calling);
void weir_owner_free(struct weir_owner *owner);

#endif /* WEIR_OWNER_H */
