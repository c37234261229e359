/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_STORE_H
#define WEIR_STORE_H

#include <linux/completion.h>
#include <linux/path.h>
#include <linux/weir.h>

#include "base/user.h"
#include "store/permit.h"
#include "store/quota.h"

struct weir_topic;

enum weir_operation {
	WEIR_OP_ATTACH,
	WEIR_OP_DETACH,
	WEIR_OP_SET_QUOTA,
	WEIR_OP_REMOVE_QUOTA,
	/* Those from here on name a topic, and a user with a quota may ask for them too. */
	WEIR_OP_CREATE,
	WEIR_OP_ALTER,
	WEIR_OP_DELETE,
	WEIR_OP_TRIM,
};

/* A change for a worker. It has a life of its own, since its maker may be killed. */
struct weir_request {
	struct work_struct work; /* for the control worker */
	struct weir_user_request queued; /* for any other */
	struct completion done; /* root's sender need wait no longer */
	void (*answer)(struct weir_request *request); /* NULL for the attach at load */
	void *context;
	bool ordered; /* it is with the control worker */
	refcount_t refs;
	enum weir_operation operation;
	struct weir_requester who;
	const struct cred *cred;
	struct mem_cgroup *memcg;
	struct path path; /* to attach, */
	char *path_text; /* as it was spelled */
	bool accept_loss;
	bool restored;
	char name[WEIR_NAME_MAX + 1];
	struct weir_change change;
	struct weir_holds holds;
	char annotation[WEIR_ANNOTATION_SIZE];
	struct weir_quota_change quota;
	struct list_head reservation; /* while no other request may use @name */
	struct weir_seek trim_before;
	int err;
	struct weir_reason why;
};

struct weir_store_status {
	bool attached;
	u64 id;
	u32 topics;
	u32 broken_topics;
	u32 next_minor;
	struct weir_reason fault; /* why the journal is out of service, if it is */
	char path[PATH_MAX];
};

void weir_store_init(void);
void weir_store_exit(void);
void weir_store_describe(struct weir_store_status *status);

struct weir_request *weir_request_alloc(enum weir_operation operation);
/* Look up the directory to attach, as the caller sees it. NULL is the last one named. */
int weir_request_set_path(struct weir_request *request, const char *path);
/* Queue it, and for root wait a little. Unless this fails, a worker calls @answer at the end. */
int weir_request_submit(struct weir_request *request, void (*answer)(struct weir_request *request),
			void *context);
void weir_request_put(struct weir_request *request);

#endif /* WEIR_STORE_H */
