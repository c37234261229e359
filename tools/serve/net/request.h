/* SPDX-License-Identifier: MIT */
/*
 * A request, as its handler sees it.
 *
 * The handler ends it exactly once, now or later, with one of the three calls below. Until then the
 * request, its body and its arena stay valid, even if the connection closes. Those calls run no
 * other handler and no on_close, so a caller's own state cannot change under it.
 *
 * A connection runs one request at a time, except that Produce requests overlap each other, and so
 * do OffsetCommit requests. Responses leave in the order of their requests.
 */
#ifndef WEIR_SERVE_REQUEST_H
#define WEIR_SERVE_REQUEST_H

#include <sys/queue.h>

#include "../wire/messages.h"
#include "handover.h"

struct request {
	struct arena arena;
	struct request_header header;
	const struct client *client;
	uint64_t connection_id; /* never 0, and never used again */
	const void *body; /* the handler's @in */
	void *response; /* and its @out */
	/*
	 * A handler that may wait for long sets this. It is called at most once, from the loop, if
	 * the client goes before the request has ended, and should end it.
	 */
	void (*on_close)(struct request *request);
	/*
	 * A handler that may go on for long after its client has gone sets this. It is called
	 * likewise, after any @on_close, if the worker needs the request's memory back.
	 */
	void (*on_evict)(struct request *request);
	void *context; /* the handler's */

	/* The rest is for connection.c. */
	struct connection *connection;
	struct wire_output output; /* what is left to send */
	size_t counted; /* bytes of the arena that are in the connection's total */
	bool ended;
	TAILQ_ENTRY(request) link;
};

/* The response is copied at once, but for its RECORDS fields, which must be in the arena. */
void request_reply(struct request *request);
/* Send nothing, as for a Produce with acks=0. */
void request_omit_reply(struct request *request);
/* Close the connection in place of a reply, and log why. */
PRINTF_LIKE(2) void request_disconnect(struct request *request, const char *format, ...);

/* Log @reason, read no more requests, and close the connection once those that it has are answered. */
void request_stop_reading(struct request *request, const char *reason);

#define API(name, ...)                                                               \
	void handle_##name(struct request *request, const struct name##_request *in, \
			   struct name##_response *out);
#include "../wire/expand.def"

#endif /* WEIR_SERVE_REQUEST_H */
