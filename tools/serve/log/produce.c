// SPDX-License-Identifier: MIT
/* Produce: what a request may ask, how long it may wait, and its response. */
#include <endian.h>
#include <sys/param.h>

#include "../base/log.h"
#include "../base/loop.h"
#include "../net/request.h"
#include "../transaction/transaction.h"
#include "produce_queue.h"
#include "retries.h"

/* Older versions carry formats of batches that Kafka no longer takes either. */
#define OLDEST_VERSION 3
#define FIRST_STORAGE_ERROR_VERSION 4
/* Kafka's time-out is only for replicas, so clients of one broker get away with tiny ones. */
#define SHORTEST_TIMEOUT_MS 1000

struct produce {
	struct produce_check check; /* first, for on_checked() */
	int16_t check_error;
	bool check_syncs; /* so its batches can be synced meanwhile at no cost in time */
	struct request *request;
	struct produced_batch *batches; /* those that were queued */
	size_t batch_count;
	size_t unfinished; /* batches, the check, and the handler itself */
	uint64_t wasted; /* bytes that were unpacked for batches which then failed */
	struct event *timer;
	const struct produced_partition *failed; /* the first that has an error */
};

static void drop_unfinished(struct produce *produce)
{
	for (size_t i = 0; i < produce->batch_count; i++)
		if (produce->batches[i].append)
			produce_withdraw(&produce->batches[i]);
	produce_check_cancel(&produce->check);
	if (produce->timer)
		event_free(produce->timer);
}

/* The coordinator knows better than the kernel why a batch has no transaction. */
static void apply_check(struct produce *produce)
{
	for (size_t i = 0; produce->check_error && i < produce->batch_count; i++) {
		struct produced_partition *response = produce->batches[i].response;

		if (!batch_is_transactional(produce->batches[i].batch))
			continue;
		response->error_code = produce->check_error;
		response->base_offset = -1;
		produce->failed = response;
	}
}

static void end_request(struct produce *produce)
{
	const struct produce_request *in = produce->request->body;
	struct request *request = produce->request;

	if (produce->timer)
		event_free(produce->timer);
	apply_check(produce);
	if (in->acks)
		request_reply(request);
	else if (!produce->failed)
		request_omit_reply(request);
	/* As in Kafka, since nothing else can tell such a client. */
	else
		request_disconnect(request, "a Produce with acks=0 failed with error %d%s%s",
				   produce->failed->error_code,
				   produce->failed->error_message.data ? ": " : "",
				   produce->failed->error_message.data ?: "");
}

static void note_failure(struct produce *produce, struct produced_partition *response)
{
	/* A client that does not know the error would give up, where it should try again. */
	if (response->error_code == KAFKA_STORAGE_ERROR &&
	    produce->request->header.version < FIRST_STORAGE_ERROR_VERSION)
		response->error_code = KAFKA_NOT_LEADER_OR_FOLLOWER;
	if (response->error_code && !produce->failed)
		produce->failed = response;
}

static void refuse(struct produce *produce, struct produced_partition *response, int error,
		   const char *message)
{
	response->error_code = (int16_t)error;
	response->error_message = bytes_of(message);
	note_failure(produce, response);
}

/* Take a queued batch back, with an error that makes its client send it again. */
static void time_out(struct produce *produce, struct produced_batch *produced, const char *cause)
{
	produce_withdraw(produced);
	refuse(produce, produced->response, KAFKA_REQUEST_TIMED_OUT, cause);
	retries_review(produced);
	produce->unfinished--;
}

/* The client hears why, so that it can split an honest batch. Nothing more of its is unpacked. */
static void stop_bomber(struct produce *produce)
{
	request_stop_reading(produce->request, "what failed of a request unpacks to over 64 MiB");
	for (size_t i = 0; i < produce->batch_count; i++) {
		struct produced_batch *produced = &produce->batches[i];

		if (produced->append && !produce_is_started(produced))
			time_out(produce, produced,
				 "what failed before it in the request unpacks to over 64 MiB");
	}
}

static void on_done(struct produced_batch *produced)
{
	struct produce *produce = produced->context;
	struct produce_response *out = produce->request->response;

	out->throttle_time_ms = MAX(out->throttle_time_ms, produced->throttle_ms);
	retries_review(produced);
	note_failure(produce, produced->response);
	if (produced->response->error_code)
		produce->wasted += produced->unpacked;
	if (produce->wasted > WEIR_APPEND_MAX) {
		produce->wasted = 0;
		stop_bomber(produce);
	}
	if (!--produce->unfinished)
		end_request(produce);
}

static void on_checked(struct produce_check *check, int16_t error)
{
	struct produce *produce = (struct produce *)check;

	produce->check_error = error;
	if (!--produce->unfinished)
		end_request(produce);
}

/* Its batches go to the kernel meanwhile, which takes them only for an open transaction. */
static void check_transaction(struct produce *produce, struct bytes batch)
{
	const struct produce_request *in = produce->request->body;
	const struct batch_header *header = (const void *)batch.data;

	produce->check.producer_id = (int64_t)be64toh(header->producer_id);
	produce->check.epoch = (int16_t)be16toh(header->producer_epoch);
	produce->check.done = on_checked;
	produce->unfinished++;
	produce->check_syncs = produce_check_start(&produce->check, in->transactional_id);
}

static void on_timeout(int fd, short what, void *context)
{
	struct produce *produce = context;

	for (size_t i = 0; i < produce->batch_count; i++) {
		struct produced_batch *produced = &produce->batches[i];
		const char *cause = produced->append ? produce_wait_cause(produced) : NULL;

		if (!cause)
			continue;
		/*
		 * The client would send this batch again behind others that it has sent since. When
		 * its connection closes, it sends them all again in order.
		 */
		if (!produce_is_started(produced) && !is_idempotent(produced)) {
			drop_unfinished(produce);
			request_disconnect(produce->request, "a Produce to %.*s timed out: %s",
					   BYTES_ARGS(produced->topic), cause);
			return;
		}
		note_limited("a Produce of uid %u to %.*s timed out: %s", getuid(),
			     BYTES_ARGS(produced->topic), cause);
		time_out(produce, produced, cause);
	}
	/* What is left waits for the disk, but may yet be returned to its queue. */
	if (produce->unfinished)
		timer_start(produce->timer, SHORTEST_TIMEOUT_MS);
	else
		end_request(produce);
}

/* A client that has gone sends again what was not answered, so what has not started is dropped. */
static void on_close(struct request *request)
{
	struct produce *produce = request->context;

	for (size_t i = 0; i < produce->batch_count; i++) {
		if (produce->batches[i].append && !produce_is_started(&produce->batches[i])) {
			drop_unfinished(produce);
			request_disconnect(request, "it left while its Produce was waiting");
			return;
		}
	}
}

static void on_evict(struct request *request)
{
	note_limited("dropped an unfinished Produce of uid %u, for lack of memory", getuid());
	drop_unfinished(request->context);
	request_omit_reply(request);
}

/* Its topic may only be out of reach, so its producer will try again. */
static void refuse_unfound(struct produce *produce, struct produced_batch *produced, int error)
{
	produced->response->error_code = (int16_t)error;
	if (!batch_find(&produced->batch, produce->request->header.version))
		retries_review(produced);
	note_failure(produce, produced->response);
}

static void add_partition(struct produce *produce, struct bytes name, struct bytes records,
			  struct produced_partition *response)
{
	const struct produce_request *in = produce->request->body;
	struct request *request = produce->request;
	struct produced_batch *produced;
	struct topic *topic;
	int error;

	error = topic_find_partition(name, response->index, TOPIC_WRITE, &topic);
	if (error) {
		struct produced_batch unfound = { name, records, .response = response };

		refuse_unfound(produce, &unfound, error);
		return;
	}
	error = batch_find(&records, request->header.version);
	if (!error && (in->acks < -1 || in->acks > 1))
		error = KAFKA_INVALID_REQUIRED_ACKS;
	if (error) {
		refuse(produce, response, error, NULL);
		return;
	}
	if (topic->flags & WEIR_TOPIC_DIRECT) {
		note_limited("uid %u cannot produce to %s: it is direct", getuid(), topic->name);
		refuse(produce, response, KAFKA_POLICY_VIOLATION,
		       "Kafka's clients can only read a direct topic");
		return;
	}
	if (batch_is_transactional(records) && !produce->check.done)
		check_transaction(produce, records);
	produced = &produce->batches[produce->batch_count++];
	*produced = (struct produced_batch){
		.topic = name,
		.batch = records,
		.acks = in->acks,
		.syncs_early = produce->check_syncs,
		.arena = &request->arena,
		.response = response,
		.on_done = on_done,
		.context = produce,
	};
	produce->unfinished++;
	produce_queue_add(topic, produced);
}

/* Give each partition its place in the response. Returns how many could hold a batch. */
static size_t prepare_response(struct arena *arena, const struct produce_request *in,
			       struct produce_response *out, bool *is_transactional)
{
	size_t count = 0;

	ALLOC_ITEMS(arena, out->responses, in->topic_data.count);
	for (size_t i = 0; i < in->topic_data.count; i++) {
		const struct produce_topic *topic = &in->topic_data.items[i];
		struct produced_topic *answers = &out->responses.items[i];

		answers->name = topic->name;
		ALLOC_ITEMS(arena, answers->partition_responses, topic->partition_data.count);
		for (size_t j = 0; j < topic->partition_data.count; j++) {
			const struct produce_partition *partition = &topic->partition_data.items[j];

			answers->partition_responses.items[j] = (struct produced_partition){
				.index = partition->index,
				.base_offset = -1,
				.log_append_time_ms = -1,
				.log_start_offset = -1,
			};
			count += partition->records.length >= sizeof(struct batch_header);
			*is_transactional |= batch_is_transactional(partition->records);
		}
	}
	return count;
}

void handle_produce(struct request *request, const struct produce_request *in,
		    struct produce_response *out)
{
	struct produce *produce = arena_alloc(&request->arena, sizeof(*produce));
	bool is_transactional = false;
	size_t most;

	if (request->header.version < OLDEST_VERSION) {
		request_disconnect(request, "Produce version %d is not served; the oldest is %d",
				   request->header.version, OLDEST_VERSION);
		return;
	}
	most = prepare_response(&request->arena, in, out, &is_transactional);
	produce->request = request;
	produce->batches = arena_alloc(&request->arena, most * sizeof(*produce->batches));
	produce->unfinished = 1;
	for (size_t i = 0; i < in->topic_data.count; i++) {
		const struct produce_topic *topic = &in->topic_data.items[i];
		struct produced_partition *answers =
			out->responses.items[i].partition_responses.items;

		for (size_t j = 0; j < topic->partition_data.count; j++) {
			if (!is_transactional || in->transactional_id.data)
				add_partition(produce, topic->name,
					      topic->partition_data.items[j].records, &answers[j]);
			else
				refuse(produce, &answers[j],
				       KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED, NULL);
		}
	}
	produce_queue_run();
	if (!--produce->unfinished) {
		end_request(produce);
		return;
	}
	produce->timer = must(evtimer_new(event_loop, on_timeout, produce));
	timer_start(produce->timer, MAX(in->timeout_ms, SHORTEST_TIMEOUT_MS));
	request->context = produce;
	/* With acks=0 a client may leave as soon as it has written. */
	request->on_close = in->acks ? on_close : NULL;
	request->on_evict = on_evict;
}
