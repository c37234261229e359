// SPDX-License-Identifier: MIT
/* Writing each caller the status that it may see. */
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/random.h>

#include <event2/bufferevent.h>

#include "../../common/system.h"
#include "../../common/text.h"
#include "../wire/messages.h"
#include "status_socket.h"

static void describe_user(const struct user *user, struct bufferevent *answer)
{
	const struct backlog *backlog = &user->backlog;
	struct user_status status = {
		.uid = user->uid,
		.accepted = backlog->added,
		.dropped = backlog->dropped,
		.waiting = backlog->count,
		.worker_starts = backlog->starts,
		.worker_pid = backlog->child ? backlog->child->pid : 0,
		.worker_stopped = backlog->child && child_is_stopped(backlog->child),
	};

	if (user->counters)
		status.counters = *user->counters;
	bufferevent_write(answer, &status, sizeof(status));
}

static struct gateway_totals sum_up(const struct status_socket *source)
{
	const struct authenticator *authenticator = source->authenticator;
	struct gateway_totals totals = *source->totals;

	totals.outside = authenticator->backlog.added;
	totals.outside_dropped = authenticator->backlog.dropped;
	totals.authenticated = authenticator->authenticated;
	totals.certificate_end = authenticator->certificate_end;
	return totals;
}

static void describe_gateway(const struct status_socket *source, uid_t caller,
			     struct bufferevent *answer)
{
	struct gateway_status status = { .layout = STATUS_LAYOUT };
	const struct user *first = source->users->all;

	if (!caller || caller == geteuid()) {
		status.totals = sum_up(source);
		status.user_count = source->users->count;
	} else {
		first = users_find(source->users, caller);
		status.user_count = !!first;
	}
	snprintf(status.address, sizeof(status.address), "%s", source->address.text);
	for (int key = 0; key < COUNTED_APIS; key++)
		if (api_find(key))
			snprintf(status.api_names[key], sizeof(status.api_names[key]), "%s",
				 api_find(key)->name);
	bufferevent_write(answer, &status, sizeof(status));
	for (size_t i = 0; i < status.user_count; i++)
		describe_user(&first[i], answer);
}

static void on_written(struct bufferevent *answer, void *context)
{
	bufferevent_free(answer);
}

static void on_failure(struct bufferevent *answer, short what, void *context)
{
	on_written(answer, context);
}

/* True if the caller has sent nothing, and now never can. Any close of the socket is then quick. */
static bool silence(int fd)
{
	int unread;

	return !shutdown(fd, SHUT_RD) && !ioctl(fd, FIONREAD, &unread) && !unread;
}

/* An answer about one user fits in the socket, so only root or the owner can keep one waiting. */
static void on_caller(int fd, const union address *peer, void *context)
{
	static const struct timeval timeout = { .tv_sec = 10 };
	const struct status_socket *source = context;
	struct bufferevent *answer;
	struct ucred caller;

	if (!silence(fd) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){ sizeof(caller) })) {
		close_untrusted(fd);
		return;
	}
	answer = must(bufferevent_socket_new(event_loop, fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(answer, NULL, on_written, on_failure, NULL);
	bufferevent_set_timeouts(answer, NULL, &timeout);
	describe_gateway(source, caller.uid, answer);
}

int status_socket_open(struct status_socket *status)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	uint64_t number = 0;
	socklen_t length;

	/* A random name cannot be taken first by another user. */
	if (fd < 0 || getrandom(&number, sizeof(number), 0) < 0)
		return fail("cannot open the socket for metrics: %s", strerror(errno));
	length = make_unix_address(
		&address, format_words("@" STATUS_SOCKET_PREFIX "%016" PRIx64, number).text);
	address.sun_path[0] = '\0';
	if (bind(fd, (struct sockaddr *)&address, length) || listen(fd, INT_MAX))
		return fail("cannot open the socket for metrics: %s", strerror(errno));
	status->acceptor = acceptor_new(fd, on_caller, status);
	return EXIT_SUCCESS;
}
