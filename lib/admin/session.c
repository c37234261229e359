// SPDX-License-Identifier: MIT
/*
 * The netlink conversation. libnl builds and parses the messages, but replies
 * are received here, since libnl folds errnos together and drops extack text.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "admin.h"

/* A path, or a topic with all the groups that it can declare. */
#define REQUEST_SIZE 8192

static int errno_of_libnl(int error)
{
	switch (-error) {
	case NLE_OBJ_NOTFOUND:
		return -ENOPKG;
	case NLE_NOMEM:
		return -ENOMEM;
	case NLE_PERM:
		return -EPERM;
	case NLE_NOACCESS:
		return -EACCES;
	case NLE_AF_NOSUPPORT:
	case NLE_PROTO_MISMATCH:
		return -EAFNOSUPPORT;
	default:
		return -EIO;
	}
}

static const char *default_reason(int error)
{
	switch (-error) {
	case ENOPKG:
		return "the weir module is not loaded";
	case ENOMEDIUM:
		return "no store is attached";
	case EPERM:
		return "this needs CAP_SYS_ADMIN";
	default:
		return strerror(-error);
	}
}

int weir_admin_fail(struct weir_admin *admin, int error, const char *reason)
{
	snprintf(admin->error, sizeof(admin->error), "%s", reason ?: default_reason(error));
	return error;
}

const char *weir_admin_error(const struct weir_admin *admin)
{
	return admin->error;
}

int weir_admin_connect(struct nl_sock **socket)
{
	struct nl_sock *fresh = nl_socket_alloc();
	const int on = 1;
	int error;

	if (!fresh)
		return -ENOMEM;
	errno = 0;
	error = genl_connect(fresh);
	if (error)
		error = errno ? -errno : errno_of_libnl(error);
	else if (setsockopt(nl_socket_get_fd(fresh), SOL_NETLINK, NETLINK_EXT_ACK, &on,
			    sizeof(on)) ||
		 setsockopt(nl_socket_get_fd(fresh), SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on)))
		error = -errno;
	if (error) {
		nl_socket_free(fresh);
		return error;
	}
	/* Requests that bypass libnl's receiver would put its count out of step. */
	nl_socket_disable_seq_check(fresh);
	*socket = fresh;
	return 0;
}

static int find_family(struct weir_admin *admin)
{
	int family = genl_ctrl_resolve(admin->requests, WEIR_FAMILY_NAME);

	if (family < 0)
		return errno_of_libnl(family);
	admin->family = family;
	return 0;
}

int weir_admin_open(struct weir_admin **admin)
{
	struct weir_admin *fresh = calloc(1, sizeof(*fresh));
	int error;

	*admin = NULL;
	if (!fresh)
		return -ENOMEM;
	error = weir_admin_connect(&fresh->requests);
	if (!error)
		error = find_family(fresh);
	if (error) {
		weir_admin_close(fresh);
		return error;
	}
	*admin = fresh;
	return 0;
}

void weir_admin_close(struct weir_admin *admin)
{
	if (!admin)
		return;
	nl_socket_free(admin->events);
	nl_socket_free(admin->requests);
	free(admin);
}

void weir_request_init(struct request *request, uint8_t command, int flags)
{
	*request = (struct request){ .message = nlmsg_alloc_size(REQUEST_SIZE) };
	if (!request->message || !genlmsg_put(request->message, NL_AUTO_PORT, NL_AUTO_SEQ, 0, 0,
					      flags, command, WEIR_FAMILY_VERSION))
		request->error = -ENOMEM;
}

void weir_request_put(struct request *request, int type, const void *data, size_t length)
{
	/* Only a name or a path can be too much for the message. */
	if (!request->error &&
	    (length > PATH_MAX || nla_put(request->message, type, (int)length, data)))
		request->error = -ENAMETOOLONG;
}

/* An acknowledgement and the end of a dump both hold an errno, and then perhaps a reason. */
static int read_verdict(struct weir_admin *admin, struct nlmsghdr *last)
{
	int header = last->nlmsg_type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof(int);
	const char *reason = NULL;
	int error;

	if (!nlmsg_valid_hdr(last, header))
		return -EPROTO;
	memcpy(&error, nlmsg_data(last), sizeof(error));
	if (error >= 0)
		return 0;
	if (last->nlmsg_flags & NLM_F_ACK_TLVS)
		reason = get_string(nlmsg_find_attr(last, header, NLMSGERR_ATTR_MSG));
	if (!reason)
		return error;
	if (!strncmp(reason, WEIR_FAMILY_NAME ": ", sizeof(WEIR_FAMILY_NAME) + 1))
		reason += sizeof(WEIR_FAMILY_NAME) + 1;
	return weir_admin_fail(admin, error, reason);
}

/* Reads to the end even once a callback has had enough: a socket runs one dump at a time. */
static int read_replies(struct weir_admin *admin, struct request *request, int *walk_result)
{
	uint32_t sequence = nlmsg_hdr(request->message)->nlmsg_seq;

	for (;;) {
		struct nlmsghdr *reply = (struct nlmsghdr *)admin->received;
		int left = (int)recv(nl_socket_get_fd(admin->requests), reply, RECEIVE_SIZE, 0);

		if (left < 0 && errno != EINTR)
			return -errno;
		for (; left > 0 && nlmsg_ok(reply, left); reply = nlmsg_next(reply, &left)) {
			if (reply->nlmsg_seq != sequence)
				continue;
			if (reply->nlmsg_type == NLMSG_ERROR || reply->nlmsg_type == NLMSG_DONE)
				return read_verdict(admin, reply);
			if (request->on_reply && !*walk_result)
				*walk_result = request->on_reply(reply, request->context);
		}
	}
}

static int exchange(struct weir_admin *admin, struct request *request, int *walk_result)
{
	struct nlmsghdr *header = nlmsg_hdr(request->message);
	int sent;

	header->nlmsg_type = admin->family;
	header->nlmsg_seq = NL_AUTO_SEQ;
	sent = nl_send_auto(admin->requests, request->message);
	return sent < 0 ? errno_of_libnl(sent) : read_replies(admin, request, walk_result);
}

int weir_request_send(struct weir_admin *admin, struct request *request)
{
	int family = admin->family, walk_result = 0, error = request->error;

	admin->error[0] = '\0';
	if (!error)
		error = exchange(admin, request, &walk_result);
	/* A bare ENOENT may be about the family, whose number changes when the module reloads. */
	if (error == -ENOENT && !admin->error[0]) {
		error = find_family(admin);
		if (!error && admin->family == family)
			error = -ENOENT;
		else if (!error)
			error = exchange(admin, request, &walk_result);
	}
	nlmsg_free(request->message);

	if (walk_result)
		error = walk_result;
	if (error < 0 && !admin->error[0])
		weir_admin_fail(admin, error, NULL);
	return error;
}
