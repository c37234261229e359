/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_SENDER_H
#define WEIR_SENDER_H

#include <linux/refcount.h>
#include <linux/uuid.h>
#include <linux/weir.h>
#include <linux/weir_format.h>

#include "record/rate_key.h"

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

#endif /* WEIR_SENDER_H */
