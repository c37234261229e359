// SPDX-License-Identifier: MIT
/* libevent's own listener accepts until none is waiting, which a flood would make endless. */
#include "../../common/system.h"
#include "../base/log.h"
#include "acceptor.h"

#define ACCEPTS_IN_A_TURN 64
#define PAUSE_MS 100

struct acceptor {
	struct event *readable;
	struct event *resume;
	void (*accepted)(int fd, const union address *peer, void *context);
	void *context;
};

/* The connection still waits when descriptors or memory have run out, so poll would not sleep. */
static void pause_after_error(struct acceptor *acceptor, int error)
{
	note_limited("cannot accept a connection: %s", strerror(error));
	event_del(acceptor->readable);
	timer_start(acceptor->resume, PAUSE_MS);
}

static void on_readable(int listening, short what, void *context)
{
	struct acceptor *acceptor = context;

	for (int i = 0; i < ACCEPTS_IN_A_TURN; i++) {
		union address peer = { 0 };
		int fd = accept4(listening, &peer.any, &(socklen_t){ sizeof(peer) },
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			acceptor->accepted(fd, &peer, acceptor->context);
		} else if (errno != ECONNABORTED) {
			if (errno != EAGAIN)
				pause_after_error(acceptor, errno);
			return;
		}
	}
}

static void on_resume(int fd, short what, void *context)
{
	struct acceptor *acceptor = context;

	event_add(acceptor->readable, NULL);
}

struct acceptor *acceptor_new(int fd,
			      void (*accepted)(int fd, const union address *peer, void *context),
			      void *context)
{
	struct acceptor *acceptor = must(malloc(sizeof(*acceptor)));

	*acceptor = (struct acceptor){
		.readable = must(
			event_new(event_loop, fd, EV_READ | EV_PERSIST, on_readable, acceptor)),
		.resume = must(evtimer_new(event_loop, on_resume, acceptor)),
		.accepted = accepted,
		.context = context,
	};
	evutil_make_socket_nonblocking(fd);
	event_add(acceptor->readable, NULL);
	return acceptor;
}

void acceptor_free(struct acceptor *acceptor)
{
	int fd = event_get_fd(acceptor->readable);

	event_free(acceptor->readable);
	event_free(acceptor->resume);
	close_untrusted(fd);
	free(acceptor);
}
