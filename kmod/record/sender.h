/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_SENDER_H
#define WEIR_SENDER_H

#include <linux/cred.h>
#include <linux/refcount.h>
#include <linux/uuid.h>
#include <linux/weir.h>
#include <linux/weir_format.h>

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

/* A process as the kernel saw it, laid out as the start of its batches. */
struct weir_sender {
	refcount_t refs;
	struct pid *process;
	u64 cgroup_id;
	u32 cgroup_hash; /* of its path, which is all that a relay knows */
	struct weir_rate_key rate;
	u32 length; /* of @prefix, as far as it is used */
	struct {
		struct weir_batch_header header;
		struct weir_batch_origin origin;
		char cgroup[WEIR_CGROUP_MAX + 8];
	} prefix;
};

/* A live process, of which the caller holds each part. */
struct weir_process {
	struct pid *pid;
	struct task_struct *leader; /* gives the name */
	struct task_struct *thread; /* gives the cgroup */
	const struct cred *cred;
};

extern uuid_t weir_boot_id;

void weir_sender_init(void);
/* These three give NULL if memory is short. The first is for the caller's own process. */
struct weir_sender *weir_sender_capture(void);
struct weir_sender *weir_sender_of(const struct weir_process *process);
struct weir_sender *weir_sender_unattested(const struct weir_sender *sender);
/* As a relay describes it. */
struct weir_sender *weir_sender_relayed(const struct weir_relay *relay);
bool weir_sender_is(const struct weir_sender *sender, const struct weir_process *process);
bool weir_sender_is_current(const struct weir_sender *sender);
void weir_sender_put(struct weir_sender *sender);

static inline bool weir_sender_same_ids(const struct weir_sender *a, const struct weir_sender *b)
{
	return a->prefix.header.uid == b->prefix.header.uid &&
	       a->prefix.header.gid == b->prefix.header.gid;
}

static inline struct weir_sender *weir_sender_get(struct weir_sender *sender)
{
	refcount_inc(&sender->refs);
	return sender;
}

/* In owner.c. */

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

#endif /* WEIR_SENDER_H */
