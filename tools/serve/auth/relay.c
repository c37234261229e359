// SPDX-License-Identifier: MIT
/*
 * Each direction reads a chunk, and reads no more until that is written. So a slow side slows the
 * other, a stalled client holds two chunks at most, and an idle one holds none.
 *
 * libevent's bufferevents are no use here, since they read 4 KiB at a time.
 */
#include <poll.h>
#include <sys/socket.h>

#include "../../common/report.h"
#include "../base/loop.h"
#include "relay.h"

#define CHUNK_SIZE (4 * SSL3_RT_MAX_PLAIN_LENGTH)
/* How long a client may stop reading, once its worker has closed the connection. */
#define LINGER_MS 10000

struct flow {
	struct event *event;
	/* What was read and could not be written yet. */
	char *held;
	size_t length;
};

struct user_relays {
	uid_t uid;
	size_t count;
};

struct relay {
	SSL *ssl;
	int client;
	int worker;
	uid_t uid;
	struct flow inbound;
	struct flow outbound;
};

static char chunk[CHUNK_SIZE];
static size_t capacity, total;
/* Only the settings name users, so these are few. */
static struct user_relays *users;
static size_t user_count;

void relays_init(size_t most)
{
	capacity = most;
}

static size_t *count_of(uid_t uid)
{
	for (size_t i = 0; i < user_count; i++)
		if (users[i].uid == uid)
			return &users[i].count;
	*APPEND(users, user_count) = (struct user_relays){ uid, 0 };
	return &users[user_count - 1].count;
}

bool relays_have_room(uid_t uid)
{
	return *count_of(uid) < capacity - total;
}

static void relay_end(struct relay *relay)
{
	event_free(relay->inbound.event);
	event_free(relay->outbound.event);
	free(relay->inbound.held);
	free(relay->outbound.held);
	tls_close(relay->ssl);
	close(relay->worker);
	--*count_of(relay->uid);
	total--;
	free(relay);
}

static void wait_for(struct flow *flow, int fd, short what)
{
	struct event *event = flow->event;

	if (event_get_fd(event) == fd && event_pending(event, what, NULL))
		return;
	event_del(event);
	event_assign(event, event_loop, fd, what | EV_PERSIST, event_get_callback(event),
		     event_get_callback_arg(event));
	event_add(event, NULL);
}

/* @rest may lie in what the flow holds now. */
static void hold(struct flow *flow, const char *rest, size_t length)
{
	char *held = length ? memcpy(must(malloc(length)), rest, length) : NULL;

	free(flow->held);
	flow->held = held;
	flow->length = length;
}

/* Sets *@next to what the client's socket must become for more, or to 0 at the stream's end. */
static size_t read_client(struct relay *relay, short *next)
{
	size_t length = 0;

	*next = EV_READ;
	/* With room for a whole record, OpenSSL keeps back nothing that epoll would not report. */
	while (CHUNK_SIZE - length >= SSL3_RT_MAX_PLAIN_LENGTH) {
		int got = SSL_read(relay->ssl, chunk + length, CHUNK_SIZE - length);

		if (got <= 0) {
			*next = tls_waits_for(relay->ssl, got);
			break;
		}
		length += got;
		/* A short record mostly ends a request, so another read would find nothing. */
		if (got < SSL3_RT_MAX_PLAIN_LENGTH)
			break;
	}
	return length;
}

/* False if the inbound flow has to wait for the worker, or has ended. */
static bool write_worker(struct relay *relay, const char *bytes, size_t length)
{
	ssize_t sent = length ? write(relay->worker, bytes, length) : 0;

	if (sent < 0 && errno != EAGAIN) {
		/* What the worker said before it closed is still to be relayed. */
		event_del(relay->inbound.event);
		return false;
	}
	if (sent < 0)
		sent = 0;
	hold(&relay->inbound, bytes + sent, length - sent);
	if (relay->inbound.length)
		wait_for(&relay->inbound, relay->worker, EV_WRITE);
	return !relay->inbound.length;
}

static void on_inbound(int fd, short what, void *context)
{
	struct relay *relay = context;
	struct flow *flow = &relay->inbound;
	short next;

	if (flow->length && !write_worker(relay, flow->held, flow->length))
		return;
	/* If the stream ended and the worker must be waited for, the next read ends it again. */
	if (!write_worker(relay, chunk, read_client(relay, &next)))
		return;
	if (next) {
		wait_for(flow, relay->client, next);
	} else {
		event_del(flow->event);
		shutdown(relay->worker, SHUT_WR);
	}
}

/* False if the outbound flow has to wait for the client, or the relay is gone. */
static bool write_client(struct relay *relay, const char *bytes, size_t length)
{
	int sent = 0;
	short next;

	while (length && (sent = SSL_write(relay->ssl, bytes, length)) > 0) {
		bytes += sent;
		length -= sent;
	}
	next = length ? tls_waits_for(relay->ssl, sent) : 0;
	if (length && !next) {
		relay_end(relay);
		return false;
	}
	hold(&relay->outbound, bytes, length);
	if (!length) {
		wait_for(&relay->outbound, relay->worker, EV_READ);
		return true;
	}
	wait_for(&relay->outbound, relay->client, next);
	timer_start(relay->outbound.event, LINGER_MS);
	return false;
}

static bool has_hung_up(int fd)
{
	return ppoll(&(struct pollfd){ fd, POLLRDHUP, 0 }, 1, &(struct timespec){}, NULL) > 0;
}

static void on_outbound(int fd, short what, void *context)
{
	struct relay *relay = context;
	struct flow *flow = &relay->outbound;
	ssize_t length;

	/* A client that never reads would otherwise outlast the worker's decision to drop it. */
	if (what == EV_TIMEOUT && has_hung_up(relay->worker)) {
		relay_end(relay);
		return;
	}
	if (flow->length && !write_client(relay, flow->held, flow->length))
		return;
	length = read(relay->worker, chunk, CHUNK_SIZE);
	if (length > 0)
		write_client(relay, chunk, length);
	else if (!length || errno != EAGAIN)
		relay_end(relay);
}

void relay_start(SSL *ssl, int worker, uid_t uid, const char *early, size_t length)
{
	struct relay *relay = must(malloc(sizeof(*relay)));

	*relay = (struct relay){
		.ssl = ssl,
		.client = SSL_get_fd(ssl),
		.worker = worker,
		.uid = uid,
		.inbound.event = must(event_new(event_loop, -1, 0, on_inbound, relay)),
		.outbound.event = must(event_new(event_loop, -1, 0, on_outbound, relay)),
	};
	++*count_of(uid);
	total++;
	wait_for(&relay->outbound, worker, EV_READ);
	hold(&relay->inbound, early, length);
	/* The login may have left the rest of a record inside OpenSSL. */
	on_inbound(-1, 0, relay);
}
