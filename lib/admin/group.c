// SPDX-License-Identifier: MIT
/* Listing groups and their members. */
#include "admin.h"

struct group_walk {
	int (*each)(const struct weir_group_status *status, void *context);
	void *context;
};

static int on_group(struct nlmsghdr *reply, void *context)
{
	struct nlattr *attrs[WEIR_A_GROUP_MAX + 1];
	const struct group_walk *walk = context;
	struct weir_group_status status;

	if (genlmsg_parse(reply, 0, attrs, WEIR_A_GROUP_MAX, NULL))
		return -EPROTO;
	status = (struct weir_group_status){
		.name = get_string(attrs[WEIR_A_GROUP_NAME]),
		.topic = get_string(attrs[WEIR_A_GROUP_TOPIC]),
		.uid = get_u32(attrs[WEIR_A_GROUP_UID]),
		.partition = get_u32(attrs[WEIR_A_GROUP_PARTITION]),
		.sharing = get_u32(attrs[WEIR_A_GROUP_SHARING]),
		.declared = !!attrs[WEIR_A_GROUP_DECLARED],
		.offset = WEIR_NO_OFFSET,
		.end = get_u64(attrs[WEIR_A_GROUP_END]),
		.lag = get_u64(attrs[WEIR_A_GROUP_LAG]),
		.lost = get_u64(attrs[WEIR_A_GROUP_LOST]),
		.trimmed = get_u64(attrs[WEIR_A_GROUP_TRIMMED]),
		.member = get_u64(attrs[WEIR_A_GROUP_MEMBER]),
		.pid = get_u32(attrs[WEIR_A_GROUP_PID]),
		.leased = get_u32(attrs[WEIR_A_GROUP_LEASED]),
		.follower = !!attrs[WEIR_A_GROUP_FOLLOWER],
		.in_sync = !!attrs[WEIR_A_GROUP_IN_SYNC],
		.failed = get_u64(attrs[WEIR_A_GROUP_FAILED]),
		.retrying = get_u64(attrs[WEIR_A_GROUP_RETRYING]),
		.filter = get_string(attrs[WEIR_A_GROUP_FILTER]),
		.holds = !!attrs[WEIR_A_GROUP_HOLDS],
		.delayed = get_u64(attrs[WEIR_A_GROUP_DELAYED]),
	};
	if (attrs[WEIR_A_GROUP_OFFSET])
		status.offset = get_u64(attrs[WEIR_A_GROUP_OFFSET]);
	return status.name && status.topic ? walk->each(&status, walk->context) : -EPROTO;
}

int weir_admin_groups(struct weir_admin *admin,
		      int (*each)(const struct weir_group_status *status, void *context),
		      void *context)
{
	struct group_walk walk = { each, context };
	struct request request;

	weir_request_init(&request, WEIR_CMD_GROUP_GET, NLM_F_DUMP);
	request.on_reply = each ? on_group : NULL;
	request.context = &walk;
	return weir_request_send(admin, &request);
}

struct member_walk {
	int (*each)(const struct weir_member_status *status, void *context);
	void *context;
};

static int on_member(struct nlmsghdr *reply, void *context)
{
	struct nlattr *attrs[WEIR_A_GROUP_MAX + 1];
	const struct member_walk *walk = context;
	struct weir_member_status status;

	if (genlmsg_parse(reply, 0, attrs, WEIR_A_GROUP_MAX, NULL))
		return -EPROTO;
	status = (struct weir_member_status){
		.group = get_string(attrs[WEIR_A_GROUP_NAME]),
		.topic = get_string(attrs[WEIR_A_GROUP_TOPIC]),
		.id = get_u64(attrs[WEIR_A_GROUP_MEMBER]),
		.uid = get_u32(attrs[WEIR_A_GROUP_UID]),
		.pid = get_u32(attrs[WEIR_A_GROUP_PID]),
	};
	return status.group && status.topic ? walk->each(&status, walk->context) : -EPROTO;
}

int weir_admin_members(struct weir_admin *admin,
		       int (*each)(const struct weir_member_status *status, void *context),
		       void *context)
{
	struct member_walk walk = { each, context };
	struct request request;

	weir_request_init(&request, WEIR_CMD_MEMBER_GET, NLM_F_DUMP);
	request.on_reply = each ? on_member : NULL;
	request.context = &walk;
	return weir_request_send(admin, &request);
}
