// SPDX-License-Identifier: MIT
/*
 * A worker's connections: reading requests, starting them, and sending the responses in order.
 *
 * A connection moves only in advance(), which only the loop calls. Everything else that changes one
 * sets a field and wakes it, so no handler ever runs inside another.
 *
 * A client that has gone may have left requests in the socket, such as Produce with acks=0. Those
 * are still read and run. The connection is freed once its last request has ended.
 * When memory is short a connection is evicted: it closes, and its requests are told to give up.
 */
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "../base/counters.h"
#include "../base/log.h"
#include "../base/loop.h"
#include "connection.h"
#include "frame.h"

#define CONNECTIONS_MAX 16384
/* Past this in all requests and unsent responses, connections are closed, but not small ones. */
#define MEMORY_MAX (256 << 20)
#define SMALL_CONNECTION (16 << 10)
/* Further overlapping requests wait in the socket while a connection has this much unanswered. */
#define OVERLAP_REQUESTS 64
#define OVERLAP_BYTES (8 << 20)
/* So that one busy client does not keep the loop from the others. */
#define REQUESTS_IN_TURN 8
#define PIECES_IN_WRITE 256

/* Clients give up on a request after this long by default. */
#define FRAME_TIMEOUT_MS 30000
/* As in Kafka. A consumer may leave a response unread for as long as it takes between polls. */
#define IDLE_TIMEOUT_MS 600000
/* How often to look for a hang-up, or for memory, while a request waits to start. */
#define HANGUP_CHECK_MS 1000

_Static_assert(API_KEY_LIMIT <= COUNTED_APIS, "every API has counters");

struct connection {
	int fd; /* -1 once it is closed */
	uint64_t id;
	struct client client;
	void (*dispatch)(struct request *request);
	struct event *readable, *writable, *timer;
	struct frame_reader input;
	TAILQ_HEAD(, request) requests; /* oldest first, until their responses have gone */
	unsigned int request_count;
	size_t request_bytes; /* in their arenas */
	size_t counted; /* its part of total_bytes, or of evicted_bytes */
	int64_t frame_since; /* when it began to wait for the rest of a frame, or 0 */
	int64_t active_at; /* when a request last started, or a response was ready or had gone */
	bool has_spoken; /* it has sent a whole request */
	bool hung_up; /* no request should wait on the client's behalf */
	bool input_ended;
	bool is_evicted;
	bool advancing;
	TAILQ_ENTRY(connection) link;
};

/* The open ones, oldest first. A flood of silent ones pushes out only its own kind. */
TAILQ_HEAD(connections, connection);
static struct connections silent = TAILQ_HEAD_INITIALIZER(silent);
static struct connections spoken = TAILQ_HEAD_INITIALIZER(spoken);
/* Those that have closed with requests unfinished, until they are evicted. */
static struct connections closed = TAILQ_HEAD_INITIALIZER(closed);
static size_t total_bytes;
/* What evicted connections still hold, which only the disk can delay. */
static size_t evicted_bytes;
static uint64_t last_id;

static struct connections *list_of(const struct connection *connection)
{
	return connection->has_spoken ? &spoken : &silent;
}

static void wake(struct connection *connection)
{
	if (!connection->advancing)
		event_active(connection->timer, 0, 0);
}

static void count_memory(struct connection *connection)
{
	size_t *total = connection->is_evicted ? &evicted_bytes : &total_bytes;

	*total -= connection->counted;
	connection->counted = connection->request_bytes + connection->input.filled;
	*total += connection->counted;
}

size_t connection_memory_left(void)
{
	return MEMORY_MAX - MIN(total_bytes, MEMORY_MAX);
}

static void count_request(struct request *request)
{
	request->connection->request_bytes += request->arena.bytes - request->counted;
	request->counted = request->arena.bytes;
	count_memory(request->connection);
}

static void free_request(struct request *request)
{
	struct connection *connection = request->connection;

	TAILQ_REMOVE(&connection->requests, request, link);
	connection->request_count--;
	connection->request_bytes -= request->counted;
	count_memory(connection);
	arena_free(&request->arena);
	free(request);
}

/* @reason is logged unless it is NULL. */
static void close_connection(struct connection *connection, const char *reason)
{
	if (connection->fd < 0)
		return;
	if (reason) {
		note_limited("closed a connection of uid %u from %s: %s", connection->client.uid,
			     connection->client.address, reason);
		counters->bad_requests++;
	}
	event_del(connection->readable);
	event_del(connection->writable);
	close(connection->fd);
	connection->fd = -1;
	connection->hung_up = connection->input_ended = true;
	free((char *)frame_take(&connection->input).data);
	count_memory(connection);
	TAILQ_REMOVE(list_of(connection), connection, link);
	TAILQ_INSERT_TAIL(&closed, connection, link);
	counters->connections--;
	wake(connection);
}

/* The one that has held the most for the longest, so that a stalled client goes before a busy one. */
static struct connection *find_costliest(void)
{
	struct connections *lists[] = { &silent, &spoken };
	struct connection *connection, *costliest = NULL;
	int64_t now = loop_now();
	uint64_t highest = 0;

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		TAILQ_FOREACH(connection, lists[i], link) {
			int64_t since = connection->frame_since ?: connection->active_at;
			uint64_t cost = (uint64_t)connection->counted * (now - since + 1);

			if (connection->counted > SMALL_CONNECTION && cost > highest) {
				highest = cost;
				costliest = connection;
			}
		}
	}
	return costliest;
}

static void evict(struct connection *connection)
{
	close_connection(connection, "its user's unfinished requests and unread responses "
				     "have passed 256 MiB, and it had the most");
	TAILQ_REMOVE(&closed, connection, link);
	connection->is_evicted = true;
	total_bytes -= connection->counted;
	evicted_bytes += connection->counted;
	wake(connection);
}

static void limit_memory(void)
{
	while (total_bytes > MEMORY_MAX) {
		struct connection *connection = TAILQ_FIRST(&closed) ?: find_costliest();

		if (!connection)
			return;
		evict(connection);
	}
}

void request_omit_reply(struct request *request)
{
	/* The time that the handler took is not the client's idleness. */
	if (request == TAILQ_FIRST(&request->connection->requests))
		request->connection->active_at = loop_now();
	request->ended = true;
	count_request(request);
	wake(request->connection);
}

void request_reply(struct request *request)
{
	if (request->connection->fd >= 0)
		request->output = encode_response(&request->arena, &request->header,
						  request->response);
	counters->sent_bytes += request->output.length;
	counters->errors[request->header.api->key] += request->output.has_error;
	request_omit_reply(request);
}

void request_disconnect(struct request *request, const char *format, ...)
{
	va_list arguments;
	char *reason;

	va_start(arguments, format);
	reason = vformat_text(format, arguments);
	va_end(arguments);
	close_connection(request->connection, reason);
	free(reason);
	request_omit_reply(request);
}

void request_stop_reading(struct request *request, const char *reason)
{
	struct connection *connection = request->connection;

	if (!connection->input_ended)
		note_limited("closed a connection of uid %u from %s: %s", connection->client.uid,
			     connection->client.address, reason);
	connection->input_ended = true;
	connection->frame_since = 0;
	free((char *)frame_take(&connection->input).data);
	count_memory(connection);
	wake(connection);
}

static void start_request(struct connection *connection)
{
	struct request *request = must(calloc(1, sizeof(*request)));
	int key = frame_api_key(&connection->input);
	struct bytes frame = frame_take(&connection->input);
	const char *fault;
	void *body;

	request->connection = connection;
	request->client = &connection->client;
	request->connection_id = connection->id;
	TAILQ_INSERT_TAIL(&connection->requests, request, link);
	connection->request_count++;
	connection->frame_since = 0;
	connection->active_at = loop_now();

	fault = decode_request(&request->arena, frame, &request->header, &body);
	arena_adopt(&request->arena, (char *)frame.data, frame.length);
	if (fault) {
		request_disconnect(request, "a request (API %d, version %d, client '%.*s'): %s",
				   key, request->header.version,
				   (int)MIN(request->header.client_id.length, 100),
				   request->header.client_id.data ?: "", fault);
		return;
	}
	if (!connection->has_spoken) {
		TAILQ_REMOVE(&silent, connection, link);
		TAILQ_INSERT_TAIL(&spoken, connection, link);
		connection->has_spoken = true;
	}
	counters->requests[key]++;
	counters->received_bytes += sizeof(uint32_t) + frame.length;
	request->body = body;
	request->response = arena_alloc(&request->arena, request->header.api->response_size);
	connection->dispatch(request);
	count_request(request);
}

/* Whether the frame that has been read may start now. */
static bool may_start(const struct connection *connection)
{
	const struct request *first = TAILQ_FIRST(&connection->requests);

	if (evicted_bytes > MEMORY_MAX)
		return false;
	if (!first)
		return true;
	/* These wait for the disk, and can share its syncs. */
	return (first->header.api->key == API_produce ||
		first->header.api->key == API_offset_commit) &&
	       frame_api_key(&connection->input) == (int)first->header.api->key &&
	       connection->request_count < OVERLAP_REQUESTS &&
	       connection->request_bytes < OVERLAP_BYTES;
}

/* Drop @sent bytes from the front of the responses, and free the requests that have none left. */
static void consume_output(struct connection *connection, size_t sent)
{
	struct request *request = TAILQ_FIRST(&connection->requests), *next;

	for (; request && request->ended; request = next) {
		struct wire_output *output = &request->output;

		for (; output->count && sent >= output->pieces->iov_len; output->count--)
			sent -= output->pieces++->iov_len;
		if (output->count) {
			output->pieces->iov_base = (char *)output->pieces->iov_base + sent;
			output->pieces->iov_len -= sent;
			return;
		}
		next = TAILQ_NEXT(request, link);
		free_request(request);
		connection->active_at = loop_now();
	}
}

static bool has_output(const struct connection *connection)
{
	return !TAILQ_EMPTY(&connection->requests) && TAILQ_FIRST(&connection->requests)->ended;
}

static void send_responses(struct connection *connection)
{
	while (has_output(connection)) {
		struct iovec pieces[PIECES_IN_WRITE];
		struct msghdr message = { .msg_iov = pieces };
		struct request *request = TAILQ_FIRST(&connection->requests);
		size_t length = 0;
		ssize_t sent;

		for (; request && request->ended; request = TAILQ_NEXT(request, link)) {
			for (size_t i = 0;
			     i < request->output.count && message.msg_iovlen < PIECES_IN_WRITE;
			     i++) {
				pieces[message.msg_iovlen++] = request->output.pieces[i];
				length += request->output.pieces[i].iov_len;
			}
		}
		sent = length;
		if (length && connection->fd >= 0)
			sent = sendmsg(connection->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
		if (sent < 0 && errno == EAGAIN)
			return;
		if (sent < 0) {
			connection->hung_up = true;
			sent = length;
		}
		consume_output(connection, sent);
		if ((size_t)sent < length)
			return;
	}
}

static void call_once(void (**callback)(struct request *request), struct request *request)
{
	void (*call)(struct request * request) = *callback;

	*callback = NULL;
	if (call && !request->ended)
		call(request);
}

static void end_waits(struct connection *connection)
{
	struct request *request;

	TAILQ_FOREACH(request, &connection->requests, link) {
		call_once(&request->on_close, request);
		if (connection->is_evicted)
			call_once(&request->on_evict, request);
	}
}

/* Whether there is now a whole frame. */
static bool read_frame(struct connection *connection)
{
	const char *fault;

	switch (frame_read(&connection->input, connection->fd, &fault)) {
	case FRAME_WHOLE:
		connection->frame_since = 0;
		break;
	case FRAME_WAITING:
		if (frame_is_begun(&connection->input) && !connection->frame_since)
			connection->frame_since = loop_now();
		break;
	case FRAME_END:
		connection->hung_up = connection->input_ended = true;
		connection->frame_since = 0;
		break;
	case FRAME_REFUSED:
		close_connection(connection, fault);
		break;
	}
	count_memory(connection);
	return frame_is_whole(&connection->input);
}

/* Returns whether it stopped only to let other connections have their turn. */
static bool serve_requests(struct connection *connection, bool is_readable)
{
	for (int turn = 0; turn < REQUESTS_IN_TURN; turn++) {
		if (connection->hung_up)
			end_waits(connection);
		send_responses(connection);
		if (connection->input_ended || !(is_readable || frame_is_begun(&connection->input)))
			return false;
		is_readable = false;
		if (!read_frame(connection)) {
			if (connection->input_ended)
				continue;
			return false;
		}
		if (!may_start(connection))
			return false;
		start_request(connection);
	}
	return true;
}

static void free_connection(struct connection *connection)
{
	if (!connection->is_evicted)
		TAILQ_REMOVE(&closed, connection, link);
	event_free(connection->readable);
	event_free(connection->writable);
	event_free(connection->timer);
	free(connection);
}

static void watch(struct event *event, bool wanted)
{
	if (wanted)
		event_add(event, NULL);
	else
		event_del(event);
}

/* In milliseconds; INT64_MAX while it waits for a handler rather than for the client. */
static int64_t time_left(const struct connection *connection)
{
	if (connection->frame_since)
		return connection->frame_since + FRAME_TIMEOUT_MS - loop_now();
	if (!connection->request_count || has_output(connection))
		return connection->active_at + IDLE_TIMEOUT_MS - loop_now();
	return INT64_MAX;
}

static void wait_for_events(struct connection *connection, bool has_more)
{
	bool is_paused = frame_is_whole(&connection->input);
	int64_t wait = has_more ? 0 : time_left(connection);

	if (connection->fd >= 0) {
		watch(connection->readable, !connection->input_ended && !is_paused);
		watch(connection->writable, has_output(connection));
	}
	if (is_paused)
		wait = MIN(wait, HANGUP_CHECK_MS);
	if (wait == INT64_MAX || (connection->fd < 0 && !has_more))
		event_del(connection->timer);
	else
		timer_start(connection->timer, wait);
}

static void check_time(struct connection *connection)
{
	struct pollfd hangup = { .fd = connection->fd, .events = POLLRDHUP };

	if (time_left(connection) <= 0)
		close_connection(connection, connection->frame_since ?
						     "a request took over 30 seconds to arrive" :
						     NULL);
	else if (frame_is_whole(&connection->input) && poll(&hangup, 1, 0) > 0)
		connection->hung_up = true;
}

static void advance(int fd, short what, void *context)
{
	struct connection *connection = context;
	bool has_more;

	connection->advancing = true;
	if (what & EV_TIMEOUT)
		check_time(connection);
	has_more = serve_requests(connection, what & EV_READ);
	if (connection->input_ended && !connection->request_count) {
		close_connection(connection, NULL);
		free_connection(connection);
		return;
	}
	wait_for_events(connection, has_more);
	connection->advancing = false;
	limit_memory();
}

/* Half of the descriptors are kept for topics and groups. */
static unsigned int connection_limit(void)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	return MIN(files.rlim_cur / 2, CONNECTIONS_MAX);
}

void connection_open(int fd, const struct client *client, void (*dispatch)(struct request *request))
{
	struct connection *connection = must(calloc(1, sizeof(*connection)));

	*connection = (struct connection){
		.fd = fd,
		.id = ++last_id,
		.client = *client,
		.dispatch = dispatch,
		.readable =
			must(event_new(event_loop, fd, EV_READ | EV_PERSIST, advance, connection)),
		.writable =
			must(event_new(event_loop, fd, EV_WRITE | EV_PERSIST, advance, connection)),
		.timer = must(evtimer_new(event_loop, advance, connection)),
		.active_at = loop_now(),
	};
	TAILQ_INIT(&connection->requests);
	TAILQ_INSERT_TAIL(&silent, connection, link);
	/* This fails for a relayed client's Unix socket, which does not delay anyway. */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	wait_for_events(connection, false);
	if (++counters->connections > connection_limit())
		close_connection(TAILQ_FIRST(&silent),
				 "its user has too many, and it had sent no request");
}
