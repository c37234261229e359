// SPDX-License-Identifier: MIT
/* Attaching and detaching the store, and what an attach could not load. */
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
	snprintf(admin->store_fault, sizeof(admin->store_fault), "%s",
		 get_string(attrs[WEIR_A_STORE_FAULT]) ?: "");
	admin->store = (struct weir_store_status){
		.path = admin->store_path,
		.attached = !!attrs[WEIR_A_STORE_ATTACHED],
		.id = get_u64(attrs[WEIR_A_STORE_ID]),
		.abi_version = get_u32(attrs[WEIR_A_STORE_ABI_VERSION]),
		.format_version = get_u32(attrs[WEIR_A_STORE_FORMAT_VERSION]),
		.topics = get_u32(attrs[WEIR_A_STORE_TOPICS]),
		.broken_topics = get_u32(attrs[WEIR_A_STORE_BROKEN_TOPICS]),
		.most_producer_ids = get_u64(attrs[WEIR_A_STORE_MOST_PRODUCER_IDS]),
		.most_producer_ids_uid = get_u32(attrs[WEIR_A_STORE_MOST_PRODUCER_IDS_UID]),
		.fault = *admin->store_fault ? admin->store_fault : NULL,
		.next_minor = get_u32(attrs[WEIR_A_STORE_NEXT_MINOR]),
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

int weir_admin_attach_with(struct weir_admin *admin, const char *path, uint32_t flags)
{
	struct request request;

	if (flags & ~(WEIR_ATTACH_ACCEPT_LOSS | WEIR_ATTACH_RESTORED))
		return weir_admin_fail(admin, -EINVAL, "unknown flags");
	weir_request_init(&request, WEIR_CMD_STORE_ATTACH, 0);
	if (path)
		put_string(&request, WEIR_A_STORE_PATH, path);
	if (flags & WEIR_ATTACH_ACCEPT_LOSS)
		weir_request_put(&request, WEIR_A_STORE_ACCEPT_LOSS, "", 0);
	if (flags & WEIR_ATTACH_RESTORED)
		weir_request_put(&request, WEIR_A_STORE_RESTORED, "", 0);
	return weir_request_send(admin, &request);
}

int weir_admin_attach(struct weir_admin *admin, const char *path)
{
	return weir_admin_attach_with(admin, path, 0);
}

int weir_admin_detach(struct weir_admin *admin)
{
	struct request request;

	weir_request_init(&request, WEIR_CMD_STORE_DETACH, 0);
	return weir_request_send(admin, &request);
}

struct broken_walk {
	int (*each)(const struct weir_broken_status *status, void *context);
	void *context;
};

static int on_broken(struct nlmsghdr *reply, void *context)
{
	struct nlattr *attrs[WEIR_A_BROKEN_MAX + 1];
	const struct broken_walk *walk = context;
	struct weir_broken_status status;

	if (genlmsg_parse(reply, 0, attrs, WEIR_A_BROKEN_MAX, NULL))
		return -EPROTO;
	status = (struct weir_broken_status){
		.name = get_string(attrs[WEIR_A_BROKEN_NAME]),
		.reason = get_string(attrs[WEIR_A_BROKEN_REASON]),
		.id = get_u64(attrs[WEIR_A_BROKEN_ID]),
		.error = get_u32(attrs[WEIR_A_BROKEN_ERROR]),
	};
	return status.name && status.reason ? walk->each(&status, walk->context) : -EPROTO;
}

int weir_admin_broken(struct weir_admin *admin,
		      int (*each)(const struct weir_broken_status *status, void *context),
		      void *context)
{
	struct broken_walk walk = { each, context };
	struct request request;

	weir_request_init(&request, WEIR_CMD_BROKEN_GET, NLM_F_DUMP);
	request.on_reply = each ? on_broken : NULL;
	request.context = &walk;
	return weir_request_send(admin, &request);
}
