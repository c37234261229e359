// SPDX-License-Identifier: MIT
/* Granting, removing and listing quotas. */
#include "admin.h"

#define KNOWN                                                                    \
	(WEIR_QUOTA_SET_BUDGET | WEIR_QUOTA_SET_PREFIX | WEIR_QUOTA_SET_TOPICS | \
	 WEIR_QUOTA_SET_PARTITIONS | WEIR_QUOTA_SET_CREATIONS | WEIR_QUOTA_RENEW)

int weir_admin_set_quota(struct weir_admin *admin, uint32_t uid,
			 const struct weir_quota_settings *settings)
{
	struct request request;

	if (!settings || settings->size < sizeof(*settings))
		return weir_admin_fail(admin, -EINVAL, "the settings lack their size");
	/* A later field counts only with a later bit. */
	if (settings->set & ~KNOWN)
		return weir_admin_fail(admin, -EINVAL, "the settings have an unknown bit");

	weir_request_init(&request, WEIR_CMD_QUOTA_SET, 0);
	put_u32(&request, WEIR_A_QUOTA_UID, uid);
	if (settings->set & WEIR_QUOTA_SET_BUDGET)
		put_u64(&request, WEIR_A_QUOTA_SIZE, settings->budget);
	if (settings->set & WEIR_QUOTA_SET_PREFIX)
		put_string(&request, WEIR_A_QUOTA_PREFIX, settings->prefix ?: "");
	if (settings->set & WEIR_QUOTA_SET_TOPICS)
		put_u32(&request, WEIR_A_QUOTA_TOPICS, settings->topics);
	if (settings->set & WEIR_QUOTA_SET_PARTITIONS)
		put_u32(&request, WEIR_A_QUOTA_PARTITIONS, settings->partitions);
	if (settings->set & WEIR_QUOTA_SET_CREATIONS)
		put_u32(&request, WEIR_A_QUOTA_CREATIONS, settings->creations);
	if (settings->set & WEIR_QUOTA_RENEW)
		weir_request_put(&request, WEIR_A_QUOTA_RENEW, "", 0);
	return weir_request_send(admin, &request);
}

int weir_admin_remove_quota(struct weir_admin *admin, uint32_t uid)
{
	struct request request;

	weir_request_init(&request, WEIR_CMD_QUOTA_DEL, 0);
	put_u32(&request, WEIR_A_QUOTA_UID, uid);
	return weir_request_send(admin, &request);
}

struct quota_walk {
	int (*each)(const struct weir_quota_status *status, void *context);
	void *context;
};

static int on_quota(struct nlmsghdr *reply, void *context)
{
	struct nlattr *attrs[WEIR_A_QUOTA_MAX + 1];
	const struct quota_walk *walk = context;
	struct weir_quota_status status;

	if (genlmsg_parse(reply, 0, attrs, WEIR_A_QUOTA_MAX, NULL))
		return -EPROTO;
	status = (struct weir_quota_status){
		.prefix = get_string(attrs[WEIR_A_QUOTA_PREFIX]),
		.budget = get_u64(attrs[WEIR_A_QUOTA_SIZE]),
		.used_budget = get_u64(attrs[WEIR_A_QUOTA_USED_SIZE]),
		.uid = get_u32(attrs[WEIR_A_QUOTA_UID]),
		.topics = get_u32(attrs[WEIR_A_QUOTA_TOPICS]),
		.used_topics = get_u32(attrs[WEIR_A_QUOTA_USED_TOPICS]),
		.partitions = get_u32(attrs[WEIR_A_QUOTA_PARTITIONS]),
		.used_partitions = get_u32(attrs[WEIR_A_QUOTA_USED_PARTITIONS]),
		.creations = get_u32(attrs[WEIR_A_QUOTA_CREATIONS]),
		.used_creations = get_u32(attrs[WEIR_A_QUOTA_USED_CREATIONS]),
	};
	return status.prefix ? walk->each(&status, walk->context) : -EPROTO;
}

int weir_admin_quotas(struct weir_admin *admin,
		      int (*each)(const struct weir_quota_status *status, void *context),
		      void *context)
{
	struct quota_walk walk = { each, context };
	struct request request;

	weir_request_init(&request, WEIR_CMD_QUOTA_GET, NLM_F_DUMP);
	request.on_reply = each ? on_quota : NULL;
	request.context = &walk;
	return weir_request_send(admin, &request);
}
