// SPDX-License-Identifier: MIT
/* Listing who sends to each topic. */
#include "admin.h"

struct sender_walk {
	int (*each)(const struct weir_sender_status *status, void *context);
	void *context;
};

static int on_sender(struct nlmsghdr *reply, void *context)
{
	struct nlattr *attrs[WEIR_A_SENDER_MAX + 1];
	const struct sender_walk *walk = context;
	struct weir_sender_status status;

	if (genlmsg_parse(reply, 0, attrs, WEIR_A_SENDER_MAX, NULL))
		return -EPROTO;
	status = (struct weir_sender_status){
		.topic = get_string(attrs[WEIR_A_SENDER_TOPIC]),
		.cgroup = get_string(attrs[WEIR_A_SENDER_CGROUP]),
		.comm = get_string(attrs[WEIR_A_SENDER_COMM]),
		.id = get_u64(attrs[WEIR_A_SENDER_ID]),
		.records = get_u64(attrs[WEIR_A_SENDER_RECORDS]),
		.bytes = get_u64(attrs[WEIR_A_SENDER_BYTES]),
		.dropped = get_u64(attrs[WEIR_A_SENDER_DROPPED]),
		.uid = get_u32(attrs[WEIR_A_SENDER_UID]),
		.pid = get_u32(attrs[WEIR_A_SENDER_PID]),
		.others = !!attrs[WEIR_A_SENDER_OTHERS],
	};
	if (!status.topic || !status.cgroup || !status.comm)
		return -EPROTO;
	return walk->each(&status, walk->context);
}

int weir_admin_senders(struct weir_admin *admin,
		       int (*each)(const struct weir_sender_status *status, void *context),
		       void *context)
{
	struct sender_walk walk = { each, context };
	struct request request;

	weir_request_init(&request, WEIR_CMD_SENDER_GET, NLM_F_DUMP);
	request.on_reply = each ? on_sender : NULL;
	request.context = &walk;
	return weir_request_send(admin, &request);
}
