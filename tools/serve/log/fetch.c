// SPDX-License-Identifier: MIT
/*
 * Fetch. A request looks at its partitions' bounds, and waits while they have too little. It keeps
 * no records meanwhile: those are read once, straight into the response.
 *
 * Sessions are declined, as by a broker whose cache of them is full. An idle partition costs a
 * request no system call, so they would save little.
 */
#include <sys/param.h>

#include "../net/connection.h"
#include "read.h"

/* A request's session epoch: it would start a session, or it wants none. */
#define INITIAL_EPOCH 0
#define FINAL_EPOCH (-1)
#define FIRST_STORAGE_ERROR_VERSION 6
#define FIRST_ZSTD_VERSION 10

/* What a response aims at if the client would take more. It may reach twice that, and one record. */
#define TARGET_MAX (4 << 20)
#define TARGET_MIN (64 << 10)

/* A partition that existed when the request came. */
struct wanted {
	const struct fetch_topic *topic;
	const struct fetch_partition *in;
	struct fetched_partition *out;
	struct partition *partition; /* from the latest look; NULL after an error */
	struct waiter waiter;
	uint64_t counted_to; /* the records before this offset have @counted bytes */
	size_t counted;
};

struct fetch {
	struct request *request;
	const struct fetch_request *in;
	struct wanted *wanted;
	size_t count;
	int64_t deadline;
	struct event *event; /* for its time-out and its waiters */
};

static int check_request(const struct fetch *fetch, const struct fetch_partition *in,
			 const struct partition *partition)
{
	/* Only in a Fetch does Kafka take any negative epoch for none. */
	int32_t epoch = MAX(in->current_leader_epoch, -1);
	int error = topic_check_epoch(partition->topic, in->partition, epoch);

	if (error)
		return error;
	/* No other broker can be a replica. */
	if (fetch->in->replica_id >= 0)
		return epoch == -1 ? KAFKA_NOT_LEADER_OR_FOLLOWER : KAFKA_UNKNOWN_LEADER_EPOCH;
	if ((uint64_t)in->fetch_offset < partition->bounds.start ||
	    (uint64_t)in->fetch_offset > partition->bounds.end)
		return KAFKA_OFFSET_OUT_OF_RANGE;
	return 0;
}

static void set_error(struct wanted *wanted, int error)
{
	wanted->out->error_code = error;
	if (error)
		wanted->partition = NULL;
}

static int find_partition(struct topic *topic, int32_t index, struct partition **partition)
{
	if ((uint32_t)index >= topic->partitions)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	return partition_find(topic, index, partition);
}

/* As in Kafka, a partition that is named twice keeps its first place and takes its last fields. */
static void add_topic(struct fetch *fetch, const struct fetch_topic *in, struct fetched_topic *out)
{
	struct topic *topic;
	int topic_error = topic_find(in->topic, TOPIC_READ, &topic);

	out->topic = in->topic;
	RESERVE_ITEMS(&fetch->request->arena, out->partitions, in->partitions.count);
	for (size_t i = 0; i < in->partitions.count; i++) {
		const struct fetch_partition *asked = &in->partitions.items[i];
		struct fetched_partition *answer = &out->partitions.items[out->partitions.count];
		struct partition *partition = NULL;
		int error = topic_error ?: find_partition(topic, asked->partition, &partition);

		if (!error && partition->mark) {
			((struct wanted *)partition->mark)->in = asked;
			continue;
		}
		out->partitions.count++;
		*answer = (struct fetched_partition){
			.partition_index = asked->partition,
			.error_code = error,
			.high_watermark = -1,
			.last_stable_offset = -1,
			.log_start_offset = -1,
			.preferred_read_replica = -1,
			.records = bytes_of(""),
		};
		if (error) {
			ALLOC_ITEMS(&fetch->request->arena, answer->aborted_transactions, 0);
			continue;
		}
		fetch->wanted[fetch->count] = (struct wanted){
			.topic = in, .in = asked, .out = answer, .partition = partition
		};
		partition->mark = &fetch->wanted[fetch->count++];
	}
}

static void look_first(struct fetch *fetch, struct fetch_response *out)
{
	const struct fetch_request *in = fetch->in;
	struct arena *arena = &fetch->request->arena;
	size_t most = 0;

	for (size_t i = 0; i < in->topics.count; i++)
		most += in->topics.items[i].partitions.count;
	fetch->wanted = arena_alloc(arena, most * sizeof(*fetch->wanted));
	RESERVE_ITEMS(arena, out->responses, in->topics.count);
	for (size_t i = 0; i < in->topics.count; i++) {
		struct fetched_topic *answer = &out->responses.items[out->responses.count];

		add_topic(fetch, &in->topics.items[i], answer);
		out->responses.count += answer->partitions.count > 0;
	}
	for (struct wanted *wanted = fetch->wanted; wanted < fetch->wanted + fetch->count;
	     wanted++) {
		wanted->partition->mark = NULL;
		wanted->counted_to = wanted->in->fetch_offset;
		set_error(wanted, check_request(fetch, wanted->in, wanted->partition));
	}
}

/* Each partition gets the error too, since older versions have no other place for it. */
static void refuse_all(struct fetch *fetch, struct fetch_response *out, int error)
{
	out->error_code = error;
	for (size_t i = 0; i < out->responses.count; i++) {
		for (size_t j = 0; j < out->responses.items[i].partitions.count; j++) {
			struct fetched_partition *answer =
				&out->responses.items[i].partitions.items[j];

			answer->error_code = error;
			ALLOC_ITEMS(&fetch->request->arena, answer->aborted_transactions, 0);
		}
	}
	fetch->count = 0;
}

/* After a wait, the topic may have gone or been made again, or the user may have lost its access. */
static void look_again(struct fetch *fetch)
{
	struct topic *topic = NULL;
	int topic_error = 0;

	for (size_t i = 0; i < fetch->count; i++) {
		struct wanted *wanted = &fetch->wanted[i];
		int error;

		if (!i || wanted->topic != wanted[-1].topic)
			topic_error = topic_find(wanted->topic->topic, TOPIC_READ, &topic);
		error = topic_error ?:
				find_partition(topic, wanted->in->partition, &wanted->partition);
		set_error(wanted, error ?: check_request(fetch, wanted->in, wanted->partition));
	}
}

static size_t as_limit(int32_t bytes)
{
	return MAX(bytes, 0);
}

/* The least that a partition has for the response, up to @enough. Most need not be read for it. */
static size_t bytes_ready(struct wanted *wanted, size_t enough)
{
	uint64_t readable = wanted->partition->bounds.readable;
	size_t most = MIN(MAX(as_limit(wanted->in->partition_max_bytes), 1), enough);

	if (!wanted->counted && wanted->counted_to < readable)
		wanted->counted = sizeof(struct batch_header);
	if (wanted->counted_to >= readable)
		return MIN(wanted->counted, most);
	if (wanted->counted + MIN(readable - wanted->counted_to, most) * RECORD_SIZE_MIN >= most)
		return most;
	if (!count_bytes(wanted->partition, &wanted->counted_to, &wanted->counted, most))
		return enough;
	return MIN(wanted->counted, most);
}

static bool is_ready(struct fetch *fetch)
{
	size_t missing = MIN(as_limit(MIN(fetch->in->min_bytes, fetch->in->max_bytes)), TARGET_MAX);

	for (size_t i = 0; i < fetch->count && missing; i++) {
		if (!fetch->wanted[i].partition)
			return true;
		missing -= bytes_ready(&fetch->wanted[i], missing);
	}
	return !missing || !fetch->count;
}

/* What is left of a response's size, and how many partitions with records have yet to share it. */
struct budget {
	size_t hard, soft, sharers;
	bool is_clients; /* the client's own limit is the lower, so its order decides */
	bool is_empty;
};

/* Responses get smaller as those that clients have not yet read add up. */
static struct budget make_budget(const struct fetch_request *in)
{
	size_t target = MAX(MIN(connection_memory_left() / 32, TARGET_MAX), TARGET_MIN);

	return (struct budget){ .hard = MIN(as_limit(in->max_bytes), 2 * target),
				.soft = target,
				.is_clients = as_limit(in->max_bytes) <= target,
				.is_empty = true };
}

static bool has_records(const struct wanted *wanted)
{
	return wanted->partition &&
	       (uint64_t)wanted->in->fetch_offset < wanted->partition->bounds.readable;
}

/* A response's first record may pass every limit, or a large one would stop its consumer for good. */
static void read_partition(struct fetch *fetch, struct wanted *wanted, struct budget *budget)
{
	size_t limit = MIN(as_limit(wanted->in->partition_max_bytes), budget->hard);
	struct batch_writer writer = {
		.first_limit = budget->is_empty ? SIZE_MAX : limit,
		.limit = budget->is_clients ? limit : MIN(limit, budget->soft / budget->sharers),
		.takes_zstd = fetch->request->header.version >= FIRST_ZSTD_VERSION,
	};

	budget->sharers--;
	if (writer.first_limit < sizeof(struct batch_header))
		return;
	set_error(wanted, read_records(wanted->partition, wanted->in->fetch_offset,
				       fetch->request->connection_id, &writer));
	wanted->out->records = writer_finish(&writer, &fetch->request->arena);
	budget->hard -= MIN(writer.length + writer.saved, budget->hard);
	budget->soft -= MIN(writer.length + writer.saved, budget->soft);
	budget->is_empty &= !writer.length;
}

/*
 * A client that sets the limit changes its order to be fair. One that does not know of the limit may
 * not, so after the first partition with records the others go from a random one on.
 */
static void read_partitions(struct fetch *fetch)
{
	struct budget budget = make_budget(fetch->in);
	size_t first = 0, others, turn;

	for (size_t i = 0; i < fetch->count; i++)
		budget.sharers += has_records(&fetch->wanted[i]);
	for (; first < fetch->count && budget.is_empty; first++)
		if (has_records(&fetch->wanted[first]))
			read_partition(fetch, &fetch->wanted[first], &budget);
	others = fetch->count - first;
	turn = budget.is_clients ? 0 : (size_t)random();
	for (size_t i = 0; i < others && budget.sharers; i++) {
		struct wanted *wanted = &fetch->wanted[first + (turn + i) % others];

		if (has_records(wanted))
			read_partition(fetch, wanted, &budget);
	}
}

static void stop_waiting(struct fetch *fetch)
{
	for (size_t i = 0; i < fetch->count; i++)
		waiter_stop(&fetch->wanted[i].waiter);
}

/* A client that does not know the error would give up, where it should try again. */
static void replace_storage_errors(struct fetch_response *out)
{
	for (size_t i = 0; i < out->responses.count; i++) {
		for (size_t j = 0; j < out->responses.items[i].partitions.count; j++) {
			int16_t *error = &out->responses.items[i].partitions.items[j].error_code;

			if (*error == KAFKA_STORAGE_ERROR)
				*error = KAFKA_NOT_LEADER_OR_FOLLOWER;
		}
	}
}

static void respond(struct fetch *fetch)
{
	if (fetch->event)
		event_free(fetch->event);
	read_partitions(fetch);
	for (size_t i = 0; i < fetch->count; i++) {
		const struct partition *partition = fetch->wanted[i].partition;
		struct fetched_partition *out = fetch->wanted[i].out;

		if (!partition)
			continue;
		out->high_watermark = partition->bounds.high_watermark;
		out->last_stable_offset = partition->bounds.readable;
		out->log_start_offset = partition->bounds.start;
		if (fetch->in->isolation_level == READ_COMMITTED)
			ALLOC_ITEMS(&fetch->request->arena, out->aborted_transactions, 0);
	}
	if (fetch->request->header.version < FIRST_STORAGE_ERROR_VERSION)
		replace_storage_errors(fetch->request->response);
	request_reply(fetch->request);
}

static void start_waiting(struct fetch *fetch, int64_t ms)
{
	timer_start(fetch->event, ms);
	for (size_t i = 0; i < fetch->count; i++) {
		fetch->wanted[i].waiter.event = fetch->event;
		waiter_start(&fetch->wanted[i].waiter, fetch->wanted[i].partition);
	}
}

static void wake(int fd, short what, void *context)
{
	struct fetch *fetch = context;
	int64_t left = fetch->deadline - loop_now();

	stop_waiting(fetch);
	look_again(fetch);
	if ((what & EV_TIMEOUT) || left <= 0 || is_ready(fetch))
		respond(fetch);
	else
		start_waiting(fetch, left);
}

/* A client that has only shut down its sending still reads, so it gets what there is. */
static void end_early(struct request *request)
{
	wake(-1, EV_TIMEOUT, request->context);
}

void handle_fetch(struct request *request, const struct fetch_request *in,
		  struct fetch_response *out)
{
	struct fetch *fetch = arena_alloc(&request->arena, sizeof(*fetch));

	*fetch = (struct fetch){ .request = request, .in = in };
	if (in->session_epoch != INITIAL_EPOCH && in->session_epoch != FINAL_EPOCH)
		out->error_code = KAFKA_FETCH_SESSION_ID_NOT_FOUND;
	else
		look_first(fetch, out);
	if (fetch->count && !isolation_is_known(in->isolation_level))
		refuse_all(fetch, out, KAFKA_UNKNOWN_SERVER_ERROR);
	if (in->max_wait_ms <= 0 || is_ready(fetch)) {
		respond(fetch);
		return;
	}
	fetch->deadline = loop_now() + in->max_wait_ms;
	fetch->event = must(evtimer_new(event_loop, wake, fetch));
	request->context = fetch;
	request->on_close = end_early;
	start_waiting(fetch, in->max_wait_ms);
}
