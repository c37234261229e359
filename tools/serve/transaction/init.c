// SPDX-License-Identifier: MIT
/* InitProducerId: a new producer id, or a transactional id's next epoch, which fences the last. */
#include "../topic/topic.h"
#include "id.h"

#define KNOWS_FENCED 4

static void answer(struct request *request, int16_t error)
{
	struct init_producer_id_response *out = request->response;

	out->error_code = error_for_version(request, error, KNOWS_FENCED);
	if (error) {
		out->producer_id = -1;
		out->producer_epoch = -1;
	}
	request_reply(request);
}

static void init(struct transactional_id *id, struct request *request, int16_t error)
{
	const struct init_producer_id_request *in = request->body;
	struct init_producer_id_response *out = request->response;
	struct saved_transaction next = id_with_status(id, STATUS_EMPTY);
	/* A producer that names its own epoch is recovering, and must not fence its successor. */
	bool recovers = in->producer_id != -1 && id->status != STATUS_UNKNOWN_ID;
	bool repeats = recovers && in->producer_id == next.last_producer_id &&
		       in->producer_epoch == next.last_epoch;

	if (!error && recovers && !repeats &&
	    id_check_producer(id, in->producer_id, in->producer_epoch))
		error = KAFKA_PRODUCER_FENCED;
	if (!error && recovers && id_drops_delayed(id, request))
		return;
	if (!error && id->status == STATUS_OPEN)
		error = id_abort(id);
	/* A repeat gets the same epoch, unless that one has been used since. */
	if (!error && !(repeats && id->status != STATUS_OPEN && id->status != STATUS_LAPSED))
		error = next_epoch(&next);
	if (error) {
		answer(request, error);
		return;
	}
	next.last_producer_id = in->producer_id;
	next.last_epoch = in->producer_epoch;
	next.timeout_ms = in->transaction_timeout_ms;
	out->producer_id = next.producer_id;
	out->producer_epoch = next.epoch;
	id->connection_id = request->connection_id;
	id->group_connection_id = 0;
	id_save(id, next, request, answer);
}

void handle_init_producer_id(struct request *request, const struct init_producer_id_request *in,
			     struct init_producer_id_response *out)
{
	struct saved_transaction fresh = {};
	int16_t error;

	if ((in->producer_id == -1) != (in->producer_epoch == -1) ||
	    (in->transactional_id.data && !in->transactional_id.length)) {
		answer(request, KAFKA_INVALID_REQUEST);
	} else if (!in->transactional_id.data) {
		/* Such a producer gets a new id each time, even if it names its last. */
		error = next_epoch(&fresh);
		out->producer_id = fresh.producer_id;
		answer(request, error);
	} else if (in->transaction_timeout_ms <= 0 ||
		   in->transaction_timeout_ms > TRANSACTION_TIMEOUT_MAX_MS) {
		answer(request, KAFKA_INVALID_TRANSACTION_TIMEOUT);
	} else {
		id_serve(in->transactional_id, request, init);
	}
}
