// SPDX-License-Identifier: MIT
/* The multicast events. */
#include <poll.h>
#include <sys/socket.h>

#include "admin.h"

/* Room for a burst, such as an event for each partition of a large topic. */
#define EVENT_QUEUE_BYTES (4 << 20)

const char *weir_event_name(uint32_t type)
{
	static const char *const names[] = {
		[WEIR_EVENT_ATTACHED] = "attached",
		[WEIR_EVENT_DETACHED] = "detached",
		[WEIR_EVENT_CREATED] = "created",
		[WEIR_EVENT_ALTERED] = "altered",
		[WEIR_EVENT_DELETED] = "deleted",
		[WEIR_EVENT_FENCED] = "fenced",
		[WEIR_EVENT_OVERRUN] = "overrun",
		[WEIR_EVENT_DAMAGE] = "damage",
		[WEIR_EVENT_RECOVERED] = "recovered",
		[WEIR_EVENT_FLUSH_FAILED] = "flush-failed",
		[WEIR_EVENT_STALLED] = "stalled",
		[WEIR_EVENT_REBALANCED] = "rebalanced",
		[WEIR_EVENT_EXPELLED] = "expelled",
		[WEIR_EVENT_IN_SYNC] = "in-sync",
		[WEIR_EVENT_OUT_OF_SYNC] = "out-of-sync",
		[WEIR_EVENT_TRIMMED] = "trimmed",
	};

	return type < sizeof(names) / sizeof(names[0]) ? names[type] : "unknown";
}

int weir_admin_subscribe(struct weir_admin *admin)
{
	const int queue_bytes = EVENT_QUEUE_BYTES;
	struct nl_sock *socket;
	int group, fd, error;

	if (admin->events)
		return nl_socket_get_fd(admin->events);
	group = genl_ctrl_resolve_grp(admin->requests, WEIR_FAMILY_NAME, WEIR_MCGRP_EVENTS);
	if (group < 0)
		return weir_admin_fail(admin, group == -NLE_NOMEM ? -ENOMEM : -ENOPKG, NULL);
	error = weir_admin_connect(&socket);
	if (error)
		return weir_admin_fail(admin, error, NULL);

	fd = nl_socket_get_fd(socket);
	if (setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group))) {
		error = -errno;
		nl_socket_free(socket);
		return weir_admin_fail(admin, error, NULL);
	}
	/* The default queue serves too, and only overflows sooner. */
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &queue_bytes, sizeof(queue_bytes)))
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &queue_bytes, sizeof(queue_bytes));
	admin->events = socket;
	return fd;
}

/* Each event is a datagram of its own, so none is left behind where poll() cannot see it. */
static int parse_event(struct weir_event *event, struct nlmsghdr *message, int length)
{
	struct nlattr *attrs[WEIR_A_EVENT_MAX + 1];

	if (!nlmsg_ok(message, length) ||
	    genlmsg_parse(message, 0, attrs, WEIR_A_EVENT_MAX, NULL) ||
	    genlmsg_hdr(message)->cmd != WEIR_CMD_EVENT)
		return -EPROTO;
	*event = (struct weir_event){
		.type = get_u32(attrs[WEIR_A_EVENT_TYPE]),
		.partition = WEIR_ALL_PARTITIONS,
		.time = (int64_t)get_u64(attrs[WEIR_A_EVENT_TIME]),
		.topic = get_string(attrs[WEIR_A_EVENT_TOPIC]),
		.offset = get_u64(attrs[WEIR_A_EVENT_OFFSET]),
		.count = get_u64(attrs[WEIR_A_EVENT_COUNT]),
		.pid = get_u32(attrs[WEIR_A_EVENT_PID]),
		.error = get_u32(attrs[WEIR_A_EVENT_ERROR]),
		.group = get_string(attrs[WEIR_A_EVENT_GROUP]),
		.uid = get_u32(attrs[WEIR_A_EVENT_UID]),
	};
	if (attrs[WEIR_A_EVENT_PARTITION])
		event->partition = get_u32(attrs[WEIR_A_EVENT_PARTITION]);
	return 0;
}

static int receive_event(struct weir_admin *admin, int timeout_ms)
{
	struct pollfd waiter = { .fd = nl_socket_get_fd(admin->events), .events = POLLIN };
	int ready = timeout_ms ? poll(&waiter, 1, timeout_ms) : 1;
	int length;

	if (ready <= 0)
		return ready ? -errno : -ETIMEDOUT;
	length = (int)recv(waiter.fd, admin->received, RECEIVE_SIZE, MSG_DONTWAIT);
	if (length < 0)
		return -errno;
	return parse_event(&admin->event, (struct nlmsghdr *)admin->received, length);
}

int weir_admin_next_event(struct weir_admin *admin, int timeout_ms, const struct weir_event **event)
{
	int error;

	*event = NULL;
	if (!admin->events)
		return weir_admin_fail(admin, -EINVAL, "call weir_admin_subscribe() first");
	error = receive_event(admin, timeout_ms);
	if (error)
		return weir_admin_fail(admin, error,
				       error == -ENOBUFS ? "some events were missed" : NULL);
	*event = &admin->event;
	return 0;
}
