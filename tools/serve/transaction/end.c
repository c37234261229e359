// SPDX-License-Identifier: MIT
/* EndTxn. A commit is one of the kernel's transactions, with the records, the offsets and the id. */
#include "../base/log.h"
#include "../offsets/claim.h"
#include "id.h"

#define KNOWS_FENCED 2

struct commit_call {
	struct transactional_id *id;
	struct request *request;
	struct claims claims;
};

static void answer(struct request *request, int16_t error)
{
	struct end_txn_response *out = request->response;

	out->error_code = error_for_version(request, error, KNOWS_FENCED);
	request_reply(request);
}

/* After an error the client asks again, and the id's status then says what became of it. */
static void finish_commit(int error, void *context)
{
	struct commit_call *call = context;

	if (error && error != -EBUSY && error != -ECANCELED)
		note_limited("cannot commit the transaction '%.*s' of uid %u: %s",
			     BYTES_ARGS(call->id->name), getuid(), state_strerror(error));
	claims_free(&call->claims);
	id_resume(call->id);
	answer(call->request, error ? KAFKA_CONCURRENT_TRANSACTIONS : KAFKA_NONE);
}

static void commit(struct transactional_id *id, struct request *request)
{
	struct commit_call *call = arena_alloc(&request->arena, sizeof(*call));
	struct state_commit *all = &call->claims.commit;
	int16_t error = 0;

	*call = (struct commit_call){ .id = id,
				      .request = request,
				      .claims.arena = &request->arena };
	for (size_t i = 0; i < id->saved.offsets.count && !error; i++) {
		const struct saved_offset *saved = &id->saved.offsets.items[i];
		struct topic *topic;

		error = (int16_t)claim_find_topic(saved->topic, saved->topic_id, &topic);
		if (topic)
			error = claims_add(&call->claims, saved->group_id, topic, saved->partition,
					   (struct commit){ saved->offset, saved->leader_epoch,
							    saved->metadata });
	}
	if (error) {
		claims_free(&call->claims);
		answer(request, KAFKA_COORDINATOR_NOT_AVAILABLE);
		return;
	}
	all->producer_id = id->saved.producer_id;
	all->epoch = id->saved.epoch;
	state_commit_put(all, STATE_TRANSACTION, id->name,
			 saved_encode(&request->arena, id_with_status(id, STATUS_COMMITTED)));
	id_pause(id);
	state_commit_start(all, finish_commit, call);
}

static void abort_open(struct transactional_id *id, struct request *request)
{
	int16_t error = id_abort(id);

	if (error)
		answer(request, error);
	else
		id_save(id, id_with_status(id, STATUS_ABORTED), request, answer);
}

static void end(struct transactional_id *id, struct request *request, int16_t error)
{
	const struct end_txn_request *in = request->body;
	enum status wanted = in->committed ? STATUS_COMMITTED : STATUS_ABORTED;

	error = error ?: id_check_producer(id, in->producer_id, in->producer_epoch);
	if (error)
		answer(request, error);
	else if (id_drops_delayed(id, request))
		return;
	else if (!in->committed && id->was_refused)
		abort_open(id, request);
	else if (id->status != STATUS_OPEN && id->status != STATUS_LAPSED)
		answer(request, id->status == wanted ? KAFKA_NONE : id_not_open_error(id));
	else if (!in->committed)
		abort_open(id, request);
	else if (id->status == STATUS_LAPSED)
		id_fence_lapsed(id, request, answer);
	else
		commit(id, request);
}

void handle_end_txn(struct request *request, const struct end_txn_request *in,
		    struct end_txn_response *out)
{
	id_serve(in->transactional_id, request, end);
}
