// SPDX-License-Identifier: MIT
/*
 * ListOffsets. Even the latest offset waits for what write() has accepted, so every query runs on
 * another thread, with a consumer of its own.
 */
#include "../net/request.h"
#include "leader_epoch.h"
#include "readers.h"
#include "time_search.h"

#define CONSUMER_REPLICA_ID (-1)
/* Timestamps that stand for something else. */
#define LATEST (-1)
#define EARLIEST (-2)
#define MAX_TIMESTAMP (-3)
#define MAX_TIMESTAMP_SINCE 7

struct query {
	struct bytes name;
	const struct list_offsets_partition *in;
	struct listed_offset *out;
	struct topic *topic; /* a reference, or NULL if the query has its answer already */
	bool replicated;
	int error; /* libweir's */
};

struct listing {
	struct request *request;
	struct query *queries; /* by topic and partition */
	size_t count;
	atomic_bool cancelled;
};

static int run_query(struct listing *listing, struct query *query, struct weir_consumer *consumer)
{
	const struct list_offsets_request *in = listing->request->body;
	bool is_isolated = in->isolation_level == READ_COMMITTED &&
			   in->replica_id == CONSUMER_REPLICA_ID;
	struct time_search search = { .consumer = consumer,
				      .cancelled = &listing->cancelled,
				      .offset = -1,
				      .timestamp = -1 };
	struct weir_bounds bounds;
	int error = weir_cursor_open(&search.cursor, consumer, 0, query->in->partition_index);

	error = error ?: weir_cursor_bounds(search.cursor, &bounds);
	if (!error) {
		search.start = bounds.start;
		search.end = bounds.readable;
		if (query->in->timestamp == EARLIEST)
			search.offset = bounds.start;
		else if (query->in->timestamp == LATEST)
			search.offset = is_isolated ? bounds.readable : bounds.high_watermark;
		else if (query->in->timestamp == MAX_TIMESTAMP)
			error = search_latest_time(&search);
		else
			error = search_from_time(&search, query->in->timestamp);
	}
	weir_cursor_close(search.cursor);
	if (!error) {
		query->out->offset = search.offset;
		query->out->timestamp = search.timestamp;
	}
	return error;
}

/* Of a topic this reads only the name and the id, which never change. */
static void run_queries(void *context)
{
	struct listing *listing = context;
	struct weir_consumer *consumer = NULL;
	const struct topic *topic = NULL;
	int error = 0;

	for (struct query *query = listing->queries; query < listing->queries + listing->count;
	     query++) {
		if (listing->cancelled)
			query->error = -ECANCELED;
		if (!query->topic || query->error)
			continue;
		if (query->topic != topic) {
			topic = query->topic;
			weir_consumer_close(consumer);
			error = consumer_open(&consumer, topic->name, topic->id, query->replicated);
		}
		query->error = error ?: run_query(listing, query, consumer);
	}
	weir_consumer_close(consumer);
}

static void respond(void *context)
{
	struct listing *listing = context;

	for (struct query *query = listing->queries; query < listing->queries + listing->count;
	     query++) {
		struct listed_offset *out = query->out;

		if (!query->topic)
			continue;
		if (query->error == -ECANCELED)
			out->error_code = KAFKA_REQUEST_TIMED_OUT;
		else if (query->error)
			out->error_code = read_error(query->topic, out->partition_index,
						     query->error);
		else if (query->in->timestamp == LATEST)
			out->leader_epoch = topic_leader_epoch(query->topic, out->partition_index);
		else if (out->offset >= 0)
			out->leader_epoch = epoch_at(query->topic, out->partition_index,
						     out->offset);
		topic_put(query->topic);
	}
	request_reply(listing->request);
}

static void cancel(struct request *request)
{
	((struct listing *)request->context)->cancelled = true;
}

static int compare_queries(const void *a, const void *b)
{
	const struct query *first = a, *second = b;

	return bytes_compare(first->name, second->name) ?:
		       COMPARE(first->in->partition_index, second->in->partition_index);
}

static void gather(struct listing *listing, const struct list_offsets_request *in,
		   struct list_offsets_response *out)
{
	struct arena *arena = &listing->request->arena;
	size_t count = 0;

	for (size_t i = 0; i < in->topics.count; i++)
		count += in->topics.items[i].partitions.count;
	listing->queries = arena_alloc(arena, count * sizeof(*listing->queries));
	ALLOC_ITEMS(arena, out->topics, in->topics.count);
	for (size_t i = 0; i < in->topics.count; i++) {
		const struct list_offsets_topic *topic = &in->topics.items[i];
		struct listed_offset *answers = ALLOC_ITEMS(arena, out->topics.items[i].partitions,
							    topic->partitions.count);

		out->topics.items[i].name = topic->name;
		for (size_t j = 0; j < topic->partitions.count; j++) {
			answers[j] = (struct listed_offset){
				.partition_index = topic->partitions.items[j].partition_index,
				.timestamp = -1,
				.offset = -1,
				.leader_epoch = -1,
			};
			listing->queries[listing->count++] =
				(struct query){ .name = topic->name,
						.in = &topic->partitions.items[j],
						.out = &answers[j] };
		}
	}
	qsort(listing->queries, count, sizeof(*listing->queries), compare_queries);
}

static int check_query(struct listing *listing, struct query *query)
{
	int64_t lowest = listing->request->header.version < MAX_TIMESTAMP_SINCE ? EARLIEST :
										  MAX_TIMESTAMP;
	const struct list_offsets_request *in = listing->request->body;
	int32_t partition = query->in->partition_index;
	struct topic *topic;
	int error;

	if (!isolation_is_known(in->isolation_level))
		return KAFKA_UNKNOWN_SERVER_ERROR;
	if ((query > listing->queries && !compare_queries(query - 1, query)) ||
	    (query + 1 < listing->queries + listing->count && !compare_queries(query, query + 1)))
		return KAFKA_INVALID_REQUEST;
	if (query->in->timestamp < lowest)
		return KAFKA_UNSUPPORTED_VERSION;
	error = topic_find_partition(query->name, partition, TOPIC_READ, &topic);
	error = error ?: topic_check_epoch(topic, partition, query->in->current_leader_epoch);
	if (error)
		return error;
	query->topic = topic_get(topic);
	query->replicated = topic->followers && in->replica_id == CONSUMER_REPLICA_ID;
	return 0;
}

void handle_list_offsets(struct request *request, const struct list_offsets_request *in,
			 struct list_offsets_response *out)
{
	/* Searches have a thread of their own, so that no consumer's start waits behind one. */
	static struct background ends, searches;
	struct listing *listing = arena_alloc(&request->arena, sizeof(*listing));
	bool has_search = false;

	listing->request = request;
	gather(listing, in, out);
	for (struct query *query = listing->queries; query < listing->queries + listing->count;
	     query++) {
		query->out->error_code = check_query(listing, query);
		has_search |= query->topic && query->in->timestamp != LATEST &&
			      query->in->timestamp != EARLIEST;
	}
	request->context = listing;
	request->on_close = has_search ? cancel : NULL;
	background_run(has_search ? &searches : &ends, run_queries, respond, listing);
}
