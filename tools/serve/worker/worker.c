// SPDX-License-Identifier: MIT
/* The process that serves one Unix user's clients: its start, and its table of handlers. */
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>

#include "../base/log.h"
#include "../base/loop.h"
#include "../group/group.h"
#include "../net/connection.h"
#include "../offsets/offsets.h"
#include "../state/state.h"
#include "../transaction/transaction.h"
#include "worker.h"

void handle_api_versions(struct request *request, const struct api_versions_request *in,
			 struct api_versions_response *out)
{
	answer_api_versions(&request->arena, &request->header, in, out);
	request_reply(request);
}

/* A worker's clients are known already, so these two answer as Kafka does without SASL. */
void handle_sasl_handshake(struct request *request, const struct sasl_handshake_request *in,
			   struct sasl_handshake_response *out)
{
	out->error_code = KAFKA_ILLEGAL_SASL_STATE;
	request_reply(request);
}

void handle_sasl_authenticate(struct request *request, const struct sasl_authenticate_request *in,
			      struct sasl_authenticate_response *out)
{
	out->error_code = KAFKA_ILLEGAL_SASL_STATE;
	out->error_message = bytes_of("This connection's user is already known");
	request_reply(request);
}

#define API(name, ...)                                                    \
	case API_##name:                                                  \
		handle_##name(request, request->body, request->response); \
		break;

static void dispatch(struct request *request)
{
	switch (request->header.api->key) {
#include "../wire/expand.def"
	}
}

static void take_connection(int channel, short what, void *context)
{
	struct client client;
	int fd = handover_receive(channel, &client);

	if (fd >= 0)
		connection_open(fd, &client, dispatch);
	else if (fd == -EBADMSG)
		note_limited("uid %u lost a connection: its worker has too many files", getuid());
	else if (fd != -EAGAIN)
		event_base_loopbreak(event_loop);
}

int worker_run(int channel)
{
	signal(SIGPIPE, SIG_IGN);
	/* Or each large request and response would fault its pages in anew. */
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
	mallopt(M_TRIM_THRESHOLD, 8 << 20);
	/* Or the first bytes in a large buffer would cost a huge page, which no limit counts. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	loop_init();
	state_start();
	offsets_start();
	groups_start();
	transactions_start();
	event_add(must(event_new(event_loop, channel, EV_READ | EV_PERSIST, take_connection, NULL)),
		  NULL);
	return event_base_dispatch(event_loop) < 0 ? fail("a worker's event loop failed") : 0;
}
