// SPDX-License-Identifier: GPL-2.0
/*
 * weir mirror pull. Each of Kafka's partitions has a named producer whose sequence is the next
 * offset to fetch, so that records and position are committed in one step.
 */
#include <endian.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "../weir/overwritten.h"
#include "pull.h"

/* A round of transactions ends when nothing more has come, or at one of these. */
#define ROUND_RECORDS 10000
#define ROUND_BYTES (16 << 20)
/* More than weir adds to a record, and to each of its headers. */
#define RECORD_OVERHEAD 128
#define HEADER_OVERHEAD 8
/*
 * librdkafka waits half a second after a fetch from a deleted topic, and then goes on at the same
 * offset. So a topic that was quiet for nearly that long may have become another one.
 */
#define QUIET_NS (400 * NS_PER_MS)

/* The note that each name keeps beside its sequence. */
struct stored_note {
	__le64 end;
	__le64 time;
	__le32 checksum;
	__le32 memory_epoch;
	__le32 first_partitions;
};

/* What this run has stored in one local topic that overwrites. */
struct ring {
	struct ring *next;
	struct weir_topic_info topic;
	struct sent_offsets offsets;
};

/* One of Kafka's partitions. */
struct inlet {
	struct weir_producer *producer;
	struct weir_topic_info local;
	/* The next offset to fetch, and where the partition ended when it was started. */
	int64_t next, end;
	struct fingerprint print;
	/* See memory_epoch(). */
	uint32_t memory_epoch;
	/* How many partitions Kafka's topic had when it was first pulled. */
	uint32_t first_partitions;
	/* In the open transaction. */
	uint64_t records;
	size_t bytes;
	/* Those among them that the local topic had lost, and their offsets in Kafka. */
	uint64_t restored;
	int64_t first_restored, last_restored;
	struct unsynced unsynced;
	const char *topic;
	int32_t partition;
	/* Whatever Kafka removes from @next on is a loss. */
	bool begun;
	/* The position has changed since it was stored. */
	bool moved;
	bool fetching;
	bool finished;
};

/* One of Kafka's topics. */
struct stream {
	struct stream *next;
	rd_kafka_topic_t *topic;
	struct inlet *inlets;
	int32_t partitions;
	/* When it last gave something, by steady_time(). */
	int64_t last_heard;
};

struct pull {
	rd_kafka_t *consumer;
	rd_kafka_queue_t *queue;
	char *cluster;
	struct stream *streams;
	struct ring *rings;
	int64_t next_scan, last_progress;
	/* The last scan found and started all that was asked for. */
	bool complete;
	bool scanned;
	/* A partition cannot go on, and has said why. */
	bool stopped;
	bool rings_checked;
	bool own_unchecked;
	bool flush_failed;
	uint64_t pulled, skipped, too_large, lost;
};

static const char *local_name(const char *topic)
{
	return options.to ?: topic;
}

static void on_receipt(const struct weir_receipt *receipt, void *context)
{
	struct ring *ring = context;

	if (!receipt->error)
		sent_offsets_add(&ring->offsets, receipt);
}

static struct ring *ring_of(struct pull *pull, const struct weir_topic_info *topic)
{
	struct ring *ring;

	for (ring = pull->rings; ring; ring = ring->next)
		if (ring->topic.id == topic->id)
			return ring;
	ring = must(calloc(1, sizeof(*ring)));
	ring->topic = *topic;
	ring->next = pull->rings;
	pull->rings = ring;
	return ring;
}

/* The name is tied to both ends: a new local topic, or another cluster, starts afresh. */
static int open_producer(struct pull *pull, struct inlet *inlet)
{
	struct weir_producer_options wanted = WEIR_INIT(weir_producer_options);
	const char *topic = inlet->topic;
	char *path = node_path(local_name(topic)), *source, *name;
	int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	int error = fd < 0 || ioctl(fd, WEIR_IOC_INFO, &inlet->local) ? -errno : 0;

	source = format_text("%s/%s/%s", pull->cluster, options.group, topic);
	name = format_text("pull.%016" PRIx64 ".%08x.%.180s.%d", (uint64_t)inlet->local.id,
			   weir_key_partition(source, strlen(source), UINT32_MAX), topic,
			   inlet->partition);
	wanted.name = name;
	if (!error && inlet->local.when_full == WEIR_FULL_OVERWRITE &&
	    !(inlet->local.flags & WEIR_TOPIC_FREE_FINISHED)) {
		wanted.on_receipt = on_receipt;
		wanted.context = ring_of(pull, &inlet->local);
	}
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
	return EXIT_SUCCESS;
}

static int explain_store(const struct inlet *inlet, int error)
{
	if (error == -EKEYREVOKED)
		return fail("another mirror has taken over pulling into '%s'", inlet->local.name);
	return fail("cannot pull into '%s': %s", inlet->local.name, weir_strerror(error));
}

/*
 * A number that changes when a crash empties a memory topic, and 0 for any other topic or if it is
 * unknown. A clean stop retires the records instead, which their readers are told.
 */
static uint32_t memory_epoch(const struct weir_topic_info *topic)
{
	struct weir_seek seek = { .flags = WEIR_SEEK_QUERY };
	char *path = node_path(topic->name);
	int fd = topic->flags & WEIR_TOPIC_MEMORY ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	bool known = fd >= 0 && !ioctl(fd, WEIR_IOC_SEEK, &seek);

	if (fd >= 0)
		close(fd);
	free(path);
	return known ? seek.epoch + 1 : 0;
}

/* A name's sequence never falls, so the name is given up and taken again. */
static int forget_position(struct pull *pull, struct inlet *inlet)
{
	int error = weir_producer_forget(inlet->producer);

	inlet->producer = NULL;
	inlet->next = 0;
	inlet->print = (struct fingerprint){ 0 };
	inlet->moved = true;
	return error ? explain_store(inlet, error) : open_producer(pull, inlet);
}

static int load_position(struct pull *pull, struct stream *stream, struct inlet *inlet)
{
	const struct weir_progress *progress = weir_producer_progress(inlet->producer);
	struct stored_note stored;

	memcpy(&stored, progress->note, sizeof(stored));
	inlet->next = progress->sequence;
	inlet->print = (struct fingerprint){ le64toh(stored.end), le64toh(stored.time),
					     le32toh(stored.checksum) };
	/* Records were read whose timestamps were not noted. */
	if (inlet->next && !stored.first_partitions)
		inlet->print.time = wall_time() / NS_PER_MS;
	inlet->first_partitions = le32toh(stored.first_partitions) ?: (uint32_t)stream->partitions;
	/* All of a partition that was added since the first pull was ours to get. */
	inlet->begun = progress->transactions ||
		       (uint32_t)inlet->partition >= stream->inlets->first_partitions;
	inlet->moved = !progress->transactions;
	inlet->memory_epoch = memory_epoch(&inlet->local);
	if (!stored.memory_epoch || !inlet->memory_epoch ||
	    le32toh(stored.memory_epoch) == inlet->memory_epoch)
		return EXIT_SUCCESS;
	if (!inlet->partition)
		note("'%s' is in memory and a crash has emptied it, so Kafka's '%s' is pulled again",
		     inlet->local.name, inlet->topic);
	inlet->begun = false;
	return forget_position(pull, inlet);
}

/* Its position stays before whatever stopped it, so the next run meets that again. */
static void stop_partition(struct pull *pull, struct inlet *inlet)
{
	inlet->finished = true;
	pull->stopped = true;
}

static int start_over(struct pull *pull, struct inlet *inlet)
{
	note("Kafka's '%s' partition %d no longer has what was pulled before offset %" PRId64
	     ": it was created again or truncated; %s",
	     inlet->topic, inlet->partition, inlet->next,
	     options.start_over ? "pulling it from its start" :
				  "to pull it from its start, add --start-over");
	if (options.start_over)
		return forget_position(pull, inlet);
	stop_partition(pull, inlet);
	return EXIT_SUCCESS;
}

static int start_fetching(struct pull *pull, struct stream *stream, int32_t partition)
{
	enum comparison comparison = PARTITION_UNANSWERED;
	struct inlet *inlet = &stream->inlets[partition];
	const char *topic = inlet->topic;
	int64_t start = 0;

	if (!inlet->producer && (open_producer(pull, inlet) || load_position(pull, stream, inlet)))
		return EXIT_FAILURE;
	if (!rd_kafka_query_watermark_offsets(pull->consumer, topic, partition, &start, &inlet->end,
					      ASK_TIMEOUT_MS))
		comparison = inlet->next > inlet->end ? PARTITION_RECREATED :
							fingerprint_compare(&inlet->print, topic,
									    partition, inlet->next);
	if (comparison == PARTITION_UNANSWERED) {
		pull->complete = false;
		return EXIT_SUCCESS;
	}
	if (comparison == PARTITION_RECREATED && start_over(pull, inlet))
		return EXIT_FAILURE;
	if (inlet->finished)
		return EXIT_SUCCESS;
	if (inlet->begun && inlet->next < start) {
		note("Kafka's '%s' partition %d: offsets %" PRId64 " to %" PRId64
		     " were removed before they were pulled",
		     topic, partition, inlet->next, start - 1);
		pull->lost += start - inlet->next;
	}
	if (inlet->next < start) {
		inlet->next = start;
		inlet->moved = true;
	}
	inlet->begun = true;
	if (rd_kafka_consume_start_queue(stream->topic, partition, inlet->next, pull->queue))
		return fail("cannot fetch '%s': %s", topic,
			    rd_kafka_err2str(rd_kafka_last_error()));
	inlet->fetching = true;
	inlet->finished = !options.follow && inlet->next == inlet->end;
	pull->last_progress = steady_time();
	if (!stream->last_heard)
		stream->last_heard = pull->last_progress;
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
	for (; stream->partitions < topic->partition_cnt; stream->partitions++)
		stream->inlets[stream->partitions] = (struct inlet){
			.topic = rd_kafka_topic_name(stream->topic),
			.partition = stream->partitions,
		};
	for (int32_t i = 0; i < stream->partitions && !stop_signal(); i++)
		if (!stream->inlets[i].fetching && !stream->inlets[i].finished &&
		    start_fetching(pull, stream, i))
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

static int add_position(struct inlet *inlet)
{
	struct stored_note stored;
	int error = inlet->bytes ? 0 : weir_transaction_begin(inlet->producer);

	memset(&stored, 0, sizeof(stored));
	stored.end = htole64(inlet->print.end);
	stored.time = htole64(inlet->print.time);
	stored.checksum = htole32(inlet->print.checksum);
	stored.memory_epoch = htole32(inlet->memory_epoch);
	stored.first_partitions = htole32(inlet->first_partitions);
	return error ?:
		       weir_transaction_mark(inlet->producer, inlet->next, &stored, sizeof(stored));
}

static int commit(struct pull *pull, struct inlet *inlet)
{
	int error;

	own_records_release();
	/* Where Kafka has not answered yet, even the start is unknown. */
	if (!inlet->moved || !inlet->begun)
		return EXIT_SUCCESS;
	/* The position passes them only because this host has them. */
	error = own_records_sync(&inlet->unsynced, inlet->producer);
	if (error == -EIO) {
		note("a flush of '%s' has failed, so records that came from it may last only in Kafka",
		     inlet->local.name);
		pull->flush_failed = true;
		error = 0;
	}
	error = error ?: add_position(inlet);
	if (error)
		return explain_store(inlet, error);
	while ((error = weir_transaction_commit(inlet->producer, TICK_MS))) {
		if (stop_signal() || (error != -ETIMEDOUT && error != -EINTR && error != -ENOBUFS))
			return explain_store(inlet, error);
		/* The topic is full, and one that rejects does not wait for room. */
		rd_kafka_poll(pull->consumer, error == -ENOBUFS ? TICK_MS : 0);
	}
	if (inlet->restored)
		note("'%s' had lost %" PRIu64
		     " of its own records, which only Kafka's '%s' still had"
		     " (partition %d, offsets %" PRId64 " to %" PRId64 "); they are stored again",
		     inlet->local.name, inlet->restored, inlet->topic, inlet->partition,
		     inlet->first_restored, inlet->last_restored);
	pull->pulled += inlet->records;
	pull->last_progress = steady_time();
	inlet->records = 0;
	inlet->restored = 0;
	inlet->bytes = 0;
	inlet->moved = false;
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

/* Returns 0, -ECANCELED once it has said why, or another error. */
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
	if (error != -EMSGSIZE)
		return error;
	note("Kafka's '%s' partition %d offset %" PRId64
	     ": its %zu bytes are too large for '%s'; %s",
	     inlet->topic, from->partition, from->offset, size, inlet->local.name,
	     options.skip_too_large ?
		     "it is left out" :
		     "stopping there: raise that with 'weir alter --max-record', or add --skip-too-large");
	pull->too_large++;
	return error;
}

/* As own_record_find(), for a topic that this user may be unable to read. */
static int find_own(struct pull *pull, struct inlet *inlet, const struct origin *origin)
{
	int result = own_record_find(&inlet->local, origin, &inlet->unsynced);

	if (result != -EACCES)
		return result;
	if (!pull->own_unchecked)
		note("cannot read '%s', so records that came from it are skipped even if it lost them",
		     inlet->local.name);
	pull->own_unchecked = true;
	return 1;
}

static void move_to(struct inlet *inlet, int64_t next)
{
	inlet->moved |= next != inlet->next;
	inlet->next = next;
	inlet->finished = !options.follow && next >= inlet->end;
}

static int take_record(struct pull *pull, struct inlet *inlet, const rd_kafka_message_t *message)
{
	rd_kafka_headers_t *headers = NULL;
	rd_kafka_resp_err_t error = rd_kafka_message_headers(message, &headers);
	struct origin origin;
	bool own;
	int result;

	pull->last_progress = steady_time();
	if (error && error != RD_KAFKA_RESP_ERR__NOENT) {
		note("Kafka's '%s' partition %d offset %" PRId64 ": cannot read its headers: %s",
		     inlet->topic, inlet->partition, message->offset, rd_kafka_err2str(error));
		stop_partition(pull, inlet);
		return EXIT_SUCCESS;
	}
	own = was_pushed_from(message, headers, &inlet->local, &origin);
	result = own ? find_own(pull, inlet, &origin) : 0;
	pull->skipped += result == 1;
	if (!result)
		result = store(pull, inlet, message, headers);
	if (result == -EMSGSIZE && !options.skip_too_large) {
		stop_partition(pull, inlet);
		return EXIT_SUCCESS;
	}
	if (result < 0 && result != -EMSGSIZE)
		return result == -ECANCELED ? EXIT_FAILURE : explain_store(inlet, result);
	if (own && !result) {
		if (!inlet->restored++)
			inlet->first_restored = message->offset;
		inlet->last_restored = message->offset;
	}
	fingerprint_add(&inlet->print, message);
	move_to(inlet, message->offset + 1);
	return EXIT_SUCCESS;
}

/* The next scan finds out what has become of the partition. */
static void fetch_anew(struct pull *pull, struct stream *stream, struct inlet *inlet)
{
	if (!inlet->fetching || inlet->finished)
		return;
	rd_kafka_consume_stop(stream->topic, inlet->partition);
	inlet->fetching = false;
	pull->complete = false;
	pull->next_scan = 0;
}

/* Kafka deletes a topic's partitions together, so any that has given a record can tell. */
static bool is_same_topic(const struct stream *stream, const struct inlet *inlet)
{
	if (steady_time() - stream->last_heard < QUIET_NS)
		return true;
	for (int32_t i = 0; i < stream->partitions && !inlet->print.end; i++)
		if (!stream->inlets[i].finished && (stream->inlets[i].print.end || !inlet->next))
			inlet = &stream->inlets[i];
	return fingerprint_compare(&inlet->print, inlet->topic, inlet->partition, inlet->next) ==
	       PARTITION_SAME;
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
	if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
		fetch_anew(pull, stream, inlet);
		return EXIT_SUCCESS;
	}
	if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
		/* To go on might pass over a batch that could not be read. */
		note("cannot fetch '%s' partition %d: %s", inlet->topic, inlet->partition,
		     rd_kafka_message_errstr(message));
		stop_partition(pull, inlet);
		return EXIT_SUCCESS;
	}
	if (!message->err || message->offset > inlet->next) {
		if (!is_same_topic(stream, inlet)) {
			for (int32_t i = 0; i < stream->partitions; i++)
				fetch_anew(pull, stream, &stream->inlets[i]);
			stream->last_heard = 0;
			return EXIT_SUCCESS;
		}
		stream->last_heard = steady_time();
	}
	if (!message->err)
		return take_record(pull, inlet, message);
	/* Transactions' markers and aborted records may lie between the last record and the end. */
	move_to(inlet, MAX(inlet->next, message->offset));
	return EXIT_SUCCESS;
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
	if (options.follow)
		return pull->stopped;
	for (const struct stream *stream = pull->streams; stream; stream = stream->next)
		for (int32_t i = 0; i < stream->partitions; i++)
			if (!stream->inlets[i].finished)
				return false;
	return pull->complete;
}

static bool has_caught_up(const struct pull *pull)
{
	for (const struct stream *stream = pull->streams; stream; stream = stream->next)
		for (int32_t i = 0; i < stream->partitions; i++)
			if (stream->inlets[i].next < stream->inlets[i].end)
				return false;
	return pull->complete;
}

/* Only once: a ring that is fed for ever is meant to go round. */
static void check_rings(struct pull *pull)
{
	for (const struct ring *ring = pull->rings; ring && !pull->rings_checked; ring = ring->next)
		warn_of_overwritten(&ring->offsets, ring->topic.name);
	pull->rings_checked = true;
}

int run_pull(void)
{
	static struct pull pull;
	int status = EXIT_SUCCESS;

	/* Push knows pulled records by this, whatever the program's file is called. */
	prctl(PR_SET_NAME, PULL_COMM);
	pull.consumer = client_open_consumer(settings_copy());
	pull.queue = must(rd_kafka_queue_new(pull.consumer));
	pull.last_progress = steady_time();
	while (!status && !stop_signal() && !is_finished(&pull)) {
		status = scan(&pull) || take_round(&pull);
		rd_kafka_poll(pull.consumer, 0);
		if (!pull.rings_checked && has_caught_up(&pull))
			check_rings(&pull);
		/* A topic that is merely quiet keeps no follower waiting. */
		if (options.follow && pull.complete)
			pull.last_progress = steady_time();
		if (!status && !is_finished(&pull) && out_of_patience(pull.last_progress))
			status = EXIT_FAILURE;
	}
	check_rings(&pull);
	/* Kafka keeps nothing for this client, and open transactions vanish with the process. */
	note("pulled %" PRIu64 ", skipped %" PRIu64 ", too large %" PRIu64 ", lost %" PRIu64,
	     pull.pulled, pull.skipped, pull.too_large, pull.lost);
	return status || pull.stopped || pull.flush_failed || pull.too_large || pull.lost;
}
