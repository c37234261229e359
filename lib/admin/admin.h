/* SPDX-License-Identifier: MIT */
/* What the files of libweir-admin share. */
#ifndef WEIR_ADMIN_PRIVATE_H
#define WEIR_ADMIN_PRIVATE_H

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>

#include <weir-admin.h>

/* The kernel makes no part of a dump larger than this. */
#define RECEIVE_SIZE 32768

struct weir_admin {
	struct nl_sock *requests;
	/* Apart from @requests, so that an event never lands among the replies. */
	struct nl_sock *events;
	int family;
	char error[PATH_MAX];

	struct weir_store_status store;
	char store_path[PATH_MAX];
	char store_fault[512];
	struct weir_event event;

	char received[RECEIVE_SIZE] __attribute__((aligned(8)));
};

/* One command, and what to do with its replies. A failed put is reported by the send. */
struct request {
	struct nl_msg *message;
	int error;
	int (*on_reply)(struct nlmsghdr *reply, void *context);
	void *context;
};

int weir_admin_fail(struct weir_admin *admin, int error, const char *reason);
int weir_admin_connect(struct nl_sock **socket);

void weir_request_init(struct request *request, uint8_t command, int flags);
void weir_request_put(struct request *request, int type, const void *data, size_t length);
/* Sends, waits for every reply, and frees the message. */
int weir_request_send(struct weir_admin *admin, struct request *request);

int weir_request_put_settings(struct weir_admin *admin, struct request *request,
			      const struct weir_settings *settings, bool creating);
void weir_settings_from_attrs(struct weir_settings *settings, struct nlattr **attrs);
/* @holds has room for WEIR_HOLDS_MAX. Their names point into @reply. */
void weir_settings_read_holds(struct weir_settings *settings, struct weir_hold *holds,
			      struct nlmsghdr *reply);
/* @grants has room for WEIR_GRANTS_MAX. */
void weir_settings_read_grants(struct weir_settings *settings, struct weir_grant *grants,
			       struct nlmsghdr *reply);

static inline void put_u32(struct request *request, int type, uint32_t value)
{
	weir_request_put(request, type, &value, sizeof(value));
}

static inline void put_u64(struct request *request, int type, uint64_t value)
{
	weir_request_put(request, type, &value, sizeof(value));
}

static inline void put_string(struct request *request, int type, const char *text)
{
	if (text)
		weir_request_put(request, type, text, strlen(text) + 1);
	else
		request->error = -EINVAL;
}

/* An attribute that is absent or malformed reads as 0 or NULL. */
static inline uint32_t get_u32(const struct nlattr *attr)
{
	return attr && nla_len(attr) == sizeof(uint32_t) ? nla_get_u32(attr) : 0;
}

static inline uint64_t get_u64(const struct nlattr *attr)
{
	return attr && nla_len(attr) == sizeof(uint64_t) ? nla_get_u64(attr) : 0;
}

static inline const char *get_string(const struct nlattr *attr)
{
	return attr && memchr(nla_data(attr), 0, nla_len(attr)) ? nla_data(attr) : NULL;
}

#endif /* WEIR_ADMIN_PRIVATE_H */
