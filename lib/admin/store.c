// SPDX-License-Identifier: MIT
/* Attaching and detaching the store. */
#include <stdio.h>

#include "admin.h"

static int on_store(struct nlmsghdr *reply, void *context)
{
	struct nlattr *attrs[WEIR_A_STORE_MAX + 1];
	struct weir_admin *admin = context;

	if (genlmsg_parse(reply, 0, attrs, WEIR_A_STORE_MAX, NULL))
		return -EPROTO;
	snprintf(admin->store_path, sizeof(admin->store_path), "%s",
		 get_string(attrs[WEIR_A_STORE_PATH]) ?: "");
	admin->store = (struct weir_store_status){
		.path = admin->store_path,
		.attached = !!attrs[WEIR_A_STORE_ATTACHED],
		.id = get_u64(attrs[WEIR_A_STORE_ID]),
		.abi_version = get_u32(attrs[WEIR_A_STORE_ABI_VERSION]),
		.format_version = get_u32(attrs[WEIR_A_STORE_FORMAT_VERSION]),
		.topics = get_u32(attrs[WEIR_A_STORE_TOPICS]),
		.broken_topics = get_u32(attrs[WEIR_A_STORE_BROKEN_TOPICS]),
	};
	return 0;
}

int weir_admin_store(struct weir_admin *admin, const struct weir_store_status **status)
{
	struct request request;
	int error;

	weir_request_init(&request, WEIR_CMD_STORE_GET, 0);
	request.on_reply = on_store;
	request.context = admin;
	error = weir_request_send(admin, &request);
	*status = error ? NULL : &admin->store;
	return error;
}

int weir_admin_attach(struct weir_admin *admin, const char *path)
{
	struct request request;

	weir_request_init(&request, WEIR_CMD_STORE_ATTACH, 0);
	if (path)
		put_string(&request, WEIR_A_STORE_PATH, path);
	return weir_request_send(admin, &request);
}

int weir_admin_detach(struct weir_admin *admin)
{
	struct request request;

	weir_request_init(&request, WEIR_CMD_STORE_DETACH, 0);
	return weir_request_send(admin, &request);
}
