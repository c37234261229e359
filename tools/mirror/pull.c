// SPDX-License-Identifier: GPL-2.0
/*
 * weir mirror pull. Each of Kafka's partitions has a named producer whose sequence is the next
 * offset to fetch, so that records and position are committed in one step.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/ioctl.h>

#include "headers.h"

#define TICK_MS 200
/* A round of transactions ends when nothing more has come, or at one of these. */
#define ROUND_RECORDS 10000
#define ROUND_BYTES (16 << 20)
/* More than weir adds to a record, and to each of its headers. */
#define RECORD_OVERHEAD 128
#define HEADER_OVERHEAD 8

/* One of Kafka's partitions. */
struct inlet {
	struct weir_producer *producer;
	struct weir_topic_info local;
	/* The next offset to fetch, and where the partition ended when it was started. */
	int64_t next, end;
	/* In the open transaction. */
	uint64_t records;
	size_t bytes;
	bool fetching;
	bool finished;
};

/* One of Kafka's topics. */
struct stream {
	struct stream *next;
	rd_kafka_topic_t *topic;
	struct inlet *inlets;
	int32_t partitions;
};

struct pull {
	rd_kafka_t *consumer;
	rd_kafka_queue_t *queue;
	char *cluster;
	struct stream *streams;
	int64_t next_scan, last_progress;
	/* The last scan found and started all that was asked for. */
	bool complete;
	bool scanned;
	uint64_t pulled, skipped, too_large, lost;
};

static const char *local_name(const char *topic)
{
	return options.to ?: topic;
}

/* The name is tied to both ends: a new local topic, or another cluster, starts afresh. */
static int open_producer(struct pull *pull, struct inlet *inlet, const char *topic,
			 int32_t partition)
{
	struct weir_producer_options wanted = WEIR_INIT(weir_producer_options);
	char *path = node_path(local_name(topic)), *source, *name;
	int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	int error = fd < 0 || ioctl(fd, WEIR_IOC_INFO, &inlet->local) ? -errno : 0;

	source = format_text("%s/%s/%s", pull->cluster, options.group, topic);
	name = format_text("pull.%016" PRIx64 ".%08x.%.180s.%d", (uint64_t)inlet->local.id,
			   weir_key_partition(source, strlen(source), UINT32_MAX), topic,
			   partition);
	wanted.name = name;
	if (!error && !(inlet->local.flags & WEIR_TOPIC_DIRECT))
		error = weir_producer_open_fd(&inlet->producer, fd, &wanted);
	if (fd >= 0)
		close(fd);
	free(name);
	free(source);
	free(path);
	if (error)
		return explain_node(local_name(topic), error, "pull into");
	if (!inlet->producer)
		return fail("cannot pull into '%s': a direct topic takes no transactions",
			    local_name(topic));
	inlet->next = weir_producer_progress(inlet->producer)->sequence;
	return EXIT_SUCCESS;
}

static int start_fetching(struct pull *pull, struct stream *stream, int32_t partition)
{
	const char *topic = rd_kafka_topic_name(stream->topic);
	struct inlet *inlet = &stream->inlets[partition];
	int64_t start;

	if (!inlet->producer && open_producer(pull, inlet, topic, partition))
		return EXIT_FAILURE;
	if (rd_kafka_query_watermark_offsets(pull->consumer, topic, partition, &start, &inlet->end,
					     ASK_TIMEOUT_MS)) {
		pull->complete = false;
		return EXIT_SUCCESS;
	}
	if (inlet->next > inlet->end)
		return fail("Kafka's '%s' partition %d ends at %" PRId64 ", but %" PRId64
			    " was pulled; if it was made anew, start again with another --group",
			    topic, partition, inlet->end, inlet->next - 1);
	if (inlet->next && inlet->next < start) {
		note("Kafka's '%s' partition %d: offsets %" PRId64 " to %" PRId64
		     " were removed before they were pulled",
		     topic, partition, inlet->next, start - 1);
		pull->lost += start - inlet->next;
	}
	if (inlet->next < start)
		inlet->next = start;
	if (rd_kafka_consume_start_queue(stream->topic, partition, inlet->next, pull->queue))
		return fail("cannot fetch '%s': %s", topic,
			    rd_kafka_err2str(rd_kafka_last_error()));
	inlet->fetching = true;
	inlet->finished = !options.follow && inlet->next == inlet->end;
	pull->last_progress = steady_time();
	return EXIT_SUCCESS;
}

static struct stream *stream_named(struct pull *pull, const char *name)
{
	struct stream *stream;

	for (stream = pull->streams; stream; stream = stream->next)
		if (!strcmp(rd_kafka_topic_name(stream->topic), name))
			return stream;
	stream = must(calloc(1, sizeof(*stream)));
	stream->topic = must(rd_kafka_topic_new(pull->consumer, name, NULL));
	stream->next = pull->streams;
	pull->streams = stream;
	return stream;
}

static int start_topic(struct pull *pull, const struct rd_kafka_metadata_topic *topic)
{
	struct stream *stream = stream_named(pull, topic->topic);

	if (topic->err)
		pull->complete = false;
	if (topic->partition_cnt > stream->partitions)
		stream->inlets = must(
			reallocarray(stream->inlets, topic->partition_cnt, sizeof(struct inlet)));
	while (stream->partitions < topic->partition_cnt)
		stream->inlets[stream->partitions++] = (struct inlet){ 0 };
	for (int32_t i = 0; i < stream->partitions && !stop_signal(); i++)
		if (!stream->inlets[i].fetching && start_fetching(pull, stream, i))
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

/* A glob passes over Kafka's own topics, and those that have nowhere to go. */
static bool matches(const struct pull *pull, const char *pattern, const char *topic)
{
	char *path;
	bool exists;

	if (!strcmp(pattern, topic))
		return true;
	if (fnmatch(pattern, topic, 0) || !strncmp(topic, "__", 2) ||
	    !strcmp(topic, options.positions))
		return false;
	path = node_path(local_name(topic));
	exists = !access(path, F_OK);
	free(path);
	if (!exists && !pull->scanned)
		note("passing over Kafka's '%s': there is no local topic '%s'", topic,
		     local_name(topic));
	return exists;
}

static int start_matches(struct pull *pull, const char *pattern,
			 const struct rd_kafka_metadata *metadata)
{
	bool found = false;

	for (int i = 0; i < metadata->topic_cnt; i++) {
		if (!matches(pull, pattern, metadata->topics[i].topic))
			continue;
		found = true;
		if (start_topic(pull, &metadata->topics[i]))
			return EXIT_FAILURE;
	}
	if (!found && !options.follow)
		return fail("Kafka shows no topic to pull for '%s'", pattern);
	if (!found && !pull->scanned)
		note("Kafka shows no topic to pull for '%s' yet; waiting for one", pattern);
	pull->complete &= found;
	return EXIT_SUCCESS;
}

static int scan(struct pull *pull)
{
	const struct rd_kafka_metadata *metadata;
	int status = EXIT_SUCCESS;

	if (steady_time() < pull->next_scan || (pull->complete && !options.follow))
		return EXIT_SUCCESS;
	pull->complete = false;
	if (!rd_kafka_metadata(pull->consumer, 1, NULL, &metadata, ASK_TIMEOUT_MS)) {
		if (!pull->cluster)
			pull->cluster = rd_kafka_clusterid(pull->consumer, ASK_TIMEOUT_MS);
		pull->complete = pull->cluster;
		for (char **pattern = options.topics; *pattern && pull->cluster && !status;
		     pattern++)
			status = start_matches(pull, *pattern, metadata);
		pull->scanned = true;
		rd_kafka_metadata_destroy(metadata);
	}
	pull->next_scan = steady_time() +
			  (pull->complete ? REFRESH_INTERVAL_NS : RETRY_INTERVAL_NS);
	return status;
}

static int explain_store(const struct inlet *inlet, int error)
{
	if (error == -EKEYREVOKED)
		return fail("another mirror has taken over pulling into '%s'", inlet->local.name);
	return fail("cannot pull into '%s': %s", inlet->local.name, weir_strerror(error));
}

static int commit(struct pull *pull, struct inlet *inlet)
{
	int error;

	if (!inlet->bytes)
		return EXIT_SUCCESS;
	while ((error = weir_transaction_commit(inlet->producer, TICK_MS))) {
		if (stop_signal() || (error != -ETIMEDOUT && error != -EINTR && error != -ENOBUFS))
			return explain_store(inlet, error);
		/* The topic is full, and one that rejects does not wait for room. */
		rd_kafka_poll(pull->consumer, error == -ENOBUFS ? TICK_MS : 0);
	}
	pull->pulled += inlet->records;
	pull->last_progress = steady_time();
	inlet->records = 0;
	inlet->bytes = 0;
	return EXIT_SUCCESS;
}

static int append(struct pull *pull, struct inlet *inlet, const struct weir_message *message,
		  size_t size)
{
	int error = 0;

	/* That much is all that every topic is sure to take in one transaction. */
	if (inlet->bytes + size > inlet->local.max_record && commit(pull, inlet))
		return -ECANCELED;
	if (!inlet->bytes)
		error = weir_transaction_begin(inlet->producer);
	if (!error)
		error = weir_producer_send_message(inlet->producer, message);
	if (error && !inlet->bytes)
		weir_transaction_abort(inlet->producer);
	if (!error) {
		inlet->bytes += size;
		inlet->records++;
	}
	return error;
}

static int store(struct pull *pull, struct inlet *inlet, const rd_kafka_message_t *from,
		 const rd_kafka_headers_t *headers)
{
	int64_t time = rd_kafka_message_timestamp(from, NULL);
	struct weir_message message = {
		.size = sizeof(message),
		.key = from->key,
		.key_length = from->key_len,
		.value = from->payload,
		.value_length = from->len,
		.flags = WEIR_TO_PARTITION,
		.partition = from->partition % inlet->local.partitions,
		.sequence = from->offset + 1,
	};
	size_t size = from->key_len + from->len + headers_size(headers);
	void *restored;
	int error;

	if (time >= 0 && time < INT64_MAX / NS_PER_MS) {
		message.event_time = time * NS_PER_MS;
		message.flags |= WEIR_HAS_EVENT_TIME;
	}
	restored = headers_restore(&message, headers, &inlet->local);
	error = append(pull, inlet, &message,
		       size + RECORD_OVERHEAD + message.header_count * HEADER_OVERHEAD);
	free(restored);
	if (error == -ECANCELED)
		return EXIT_FAILURE;
	if (error != -EMSGSIZE)
		return error ? explain_store(inlet, error) : EXIT_SUCCESS;
	note("Kafka's '%s' partition %d offset %" PRId64
	     " is left out: its %zu bytes are too large for '%s'; see its --max-record",
	     rd_kafka_topic_name(from->rkt), from->partition, from->offset, size,
	     inlet->local.name);
	pull->too_large++;
	return EXIT_SUCCESS;
}

static int take_record(struct pull *pull, struct inlet *inlet, const rd_kafka_message_t *message)
{
	rd_kafka_headers_t *headers = NULL;

	pull->last_progress = steady_time();
	inlet->next = message->offset + 1;
	inlet->finished = !options.follow && inlet->next >= inlet->end;
	rd_kafka_message_headers(message, &headers);
	if (!was_pushed_from(headers, &inlet->local))
		return store(pull, inlet, message, headers);
	pull->skipped++;
	return EXIT_SUCCESS;
}

static int take(struct pull *pull, const rd_kafka_message_t *message)
{
	struct stream *stream = NULL;
	struct inlet *inlet;

	if (message->rkt)
		stream = stream_named(pull, rd_kafka_topic_name(message->rkt));
	if (!stream || message->partition < 0 || message->partition >= stream->partitions)
		return fail("cannot fetch: %s", rd_kafka_message_errstr(message));
	inlet = &stream->inlets[message->partition];
	if (inlet->finished || !inlet->fetching)
		return EXIT_SUCCESS;
	switch (message->err) {
	case RD_KAFKA_RESP_ERR_NO_ERROR:
		return take_record(pull, inlet, message);
	case RD_KAFKA_RESP_ERR__PARTITION_EOF:
		inlet->finished = !options.follow && message->offset >= inlet->end;
		return EXIT_SUCCESS;
	case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
		/* The next scan finds out which end has moved. */
		rd_kafka_consume_stop(stream->topic, message->partition);
		inlet->fetching = false;
		pull->complete = false;
		pull->next_scan = 0;
		return EXIT_SUCCESS;
	default:
		/* To go on might pass over a batch that could not be read. */
		return fail("cannot fetch '%s' partition %d: %s", rd_kafka_topic_name(message->rkt),
			    message->partition, rd_kafka_message_errstr(message));
	}
}

static int take_round(struct pull *pull)
{
	int status = EXIT_SUCCESS;
	size_t bytes = 0;

	for (int i = 0; i < ROUND_RECORDS && bytes < ROUND_BYTES && !status; i++) {
		rd_kafka_message_t *message = rd_kafka_consume_queue(pull->queue, i ? 0 : TICK_MS);

		if (!message)
			break;
		bytes += message->key_len + message->len;
		status = take(pull, message);
		rd_kafka_message_destroy(message);
	}
	for (struct stream *stream = pull->streams; stream && !status; stream = stream->next)
		for (int32_t i = 0; i < stream->partitions && !status; i++)
			status = commit(pull, &stream->inlets[i]);
	return status;
}

static bool is_finished(const struct pull *pull)
{
	for (const struct stream *stream = pull->streams; stream; stream = stream->next)
		for (int32_t i = 0; i < stream->partitions; i++)
			if (!stream->inlets[i].finished)
				return false;
	return pull->complete && !options.follow;
}

int run_pull(void)
{
	static struct pull pull;
	int status = EXIT_SUCCESS;

	pull.consumer = client_open_consumer();
	pull.queue = must(rd_kafka_queue_new(pull.consumer));
	pull.last_progress = steady_time();
	while (!status && !stop_signal() && !is_finished(&pull)) {
		status = scan(&pull) || take_round(&pull);
		rd_kafka_poll(pull.consumer, 0);
		/* A topic that is merely quiet keeps no follower waiting. */
		if (options.follow && pull.complete)
			pull.last_progress = steady_time();
		if (!status && !is_finished(&pull) && out_of_patience(pull.last_progress))
			status = EXIT_FAILURE;
	}
	/* Kafka keeps nothing for this client, and open transactions vanish with the process. */
	note("pulled %" PRIu64 ", skipped %" PRIu64 ", too large %" PRIu64 ", lost %" PRIu64,
	     pull.pulled, pull.skipped, pull.too_large, pull.lost);
	return status || pull.too_large || pull.lost;
}
