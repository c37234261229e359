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

#include "../../common/explain.h"
#include "../../common/overwritten.h"
#include "../../common/signals.h"
#include "../../common/system.h"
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
struct overwriting_topic {
	struct overwriting_topic *next;
	struct weir_topic_info topic;
	struct sent_offsets offsets;
};

/* One of Kafka's partitions. */
struct source_partition {
	struct weir_producer *producer;
	struct weir_topic_info local;
	/* The next offset to fetch, and where the partition ended when it was started. */
	int64_t next, end;
	struct fingerprint fingerprint;
	/* See memory_epoch(). */
	uint32_t memory_epoch;
	/* How many partitions Kafka's topic had when it was first pulled. */
	uint32_t first_partitions;
	uint64_t age_limit_ms;
	/* In the open transaction. */
	uint64_t records;
	size_t bytes;
	/* Those among them that the local topic had lost, and their offsets in Kafka. */
	uint64_t restored;
	int64_t first_restored, last_restored;
	struct unsynced unsynced;
	const char *topic;
	int32_t partition;
	/* Pulling has begun, so whatever Kafka removes from @next on is a loss. */
	bool begun;
	/* The position has changed since it was stored. */
	bool moved;
	bool fetching;
	bool finished;
};

/* One of Kafka's topics. */
struct source_topic {
	struct source_topic *next;
	rd_kafka_topic_t *topic;
	struct source_partition *parts;
	int32_t partitions;
	/* When it last gave something, by steady_time(). */
	int64_t last_heard;
};

struct pull {
	rd_kafka_t *consumer;
	rd_kafka_queue_t *queue;
	char *cluster;
	struct source_topic *sources;
	struct overwriting_topic *overwriting;
	int64_t next_scan, last_progress;
	/* The last scan found and started all that was asked for. */
	bool complete;
	bool scanned;
	/* A partition cannot go on, and has said why. */
	bool stopped;
	bool overwrites_checked;
	bool own_unchecked;
	bool flush_failed;
	uint64_t pulled, skipped, refused, lost;
};

static const char *local_name(const char *topic)
{
	return options.to ?: topic;
}

static void on_receipt(const struct weir_receipt *receipt, void *context)
{
	struct overwriting_topic *local = context;

	if (!receipt->error)
		sent_offsets_add(&local->offsets, receipt);
}

static struct overwriting_topic *overwriting_topic_of(struct pull *pull,
						      const struct weir_topic_info *topic)
{
	struct overwriting_topic *local;

	for (local = pull->overwriting; local; local = local->next)
		if (local->topic.id == topic->id)
			return local;
	local = must(calloc(1, sizeof(*local)));
	local->topic = *topic;
	local->next = pull->overwriting;
	pull->overwriting = local;
	return local;
}

/*
 * The producer's name includes the local topic's id and Kafka's cluster, so a change of either
 * starts afresh.
 */
static int open_producer(struct pull *pull, struct source_partition *part)
{
	struct weir_producer_options wanted = WEIR_INIT(weir_producer_options);
	const char *topic = part->topic;
	char *path = node_path(local_name(topic)), *identity, *name;
	int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	int error = fd < 0 || ioctl(fd, WEIR_IOC_INFO, &part->local) ? -errno : 0;

	identity = format_text("%s/%s/%s", pull->cluster, options.group, topic);
	name = format_text("pull.%016" PRIx64 ".%08x.%.180s.%d", (uint64_t)part->local.id,
			   weir_key_partition(identity, strlen(identity), UINT32_MAX), topic,
			   part->partition);
	wanted.name = name;
	if (!error && part->local.when_full == WEIR_FULL_OVERWRITE &&
	    !(part->local.flags & WEIR_TOPIC_FREE_FINISHED)) {
		wanted.on_receipt = on_receipt;
		wanted.context = overwriting_topic_of(pull, &part->local);
	}
	if (!error && !(part->local.flags & WEIR_TOPIC_DIRECT))
		error = weir_producer_open_fd(&part->producer, fd, &wanted);
	if (fd >= 0)
		close(fd);
	free(name);
	free(identity);
	free(path);
	if (error)
		return explain_node(local_name(topic), error, "pull into");
	if (!part->producer)
		return fail("cannot pull into '%s': a direct topic takes no transactions",
			    local_name(topic));
	return EXIT_SUCCESS;
}

static int explain_store(const struct source_partition *part, int error)
{
	if (error == -EKEYREVOKED)
		return fail("another mirror has taken over pulling into '%s'", part->local.name);
	return fail("cannot pull into '%s': %s", part->local.name, weir_strerror(error));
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
static int forget_position(struct pull *pull, struct source_partition *part)
{
	int error = weir_producer_forget(part->producer);

	part->producer = NULL;
	part->next = 0;
	part->fingerprint = (struct fingerprint){ 0 };
	part->moved = true;
	return error ? explain_store(part, error) : open_producer(pull, part);
}

static int load_position(struct pull *pull, struct source_topic *source,
			 struct source_partition *part)
{
	const struct weir_progress *progress = weir_producer_progress(part->producer);
	struct stored_note stored;

	memcpy(&stored, progress->note, sizeof(stored));
	part->next = progress->sequence;
	part->fingerprint = (struct fingerprint){ le64toh(stored.end), le64toh(stored.time),
						  le32toh(stored.checksum) };
	/* Records were read whose timestamps were not noted. */
	if (part->next && !stored.first_partitions)
		part->fingerprint.time = wall_time() / NS_PER_MS;
	part->first_partitions = le32toh(stored.first_partitions) ?: (uint32_t)source->partitions;
	/* All of a partition that was added since the first pull was ours to get. */
	part->begun = progress->transactions ||
		      (uint32_t)part->partition >= source->parts->first_partitions;
	part->moved = !progress->transactions;
	part->memory_epoch = memory_epoch(&part->local);
	if (!stored.memory_epoch || !part->memory_epoch ||
	    le32toh(stored.memory_epoch) == part->memory_epoch)
		return EXIT_SUCCESS;
	if (!part->partition)
		note("'%s' is in memory and a crash has emptied it, so Kafka's '%s' is pulled again",
		     part->local.name, part->topic);
	part->begun = false;
	return forget_position(pull, part);
}

/*
 * The position stays before the record that stopped the partition, so the next run meets it again.
 */
static void stop_partition(struct pull *pull, struct source_partition *part)
{
	part->finished = true;
	pull->stopped = true;
}

static int start_over(struct pull *pull, struct source_partition *part)
{
	note("Kafka's '%s' partition %d no longer has what was pulled before offset %" PRId64
	     ": it was created again or truncated; %s",
	     part->topic, part->partition, part->next,
	     options.start_over ? "pulling it from its start" :
				  "to pull it from its start, add --start-over");
	if (options.start_over)
		return forget_position(pull, part);
	stop_partition(pull, part);
	return EXIT_SUCCESS;
}

static int start_fetching(struct pull *pull, struct source_topic *source, int32_t partition)
{
	enum comparison comparison = PARTITION_UNANSWERED;
	struct source_partition *part = &source->parts[partition];
	const char *topic = part->topic;
	int64_t start = 0;

	if (!part->producer && (open_producer(pull, part) || load_position(pull, source, part)))
		return EXIT_FAILURE;
	if (!rd_kafka_query_watermark_offsets(pull->consumer, topic, partition, &start, &part->end,
					      ASK_TIMEOUT_MS))
		comparison = part->next > part->end ? PARTITION_RECREATED :
						      fingerprint_compare(&part->fingerprint, topic,
									  partition, part->next);
	if (comparison == PARTITION_UNANSWERED) {
		pull->complete = false;
		return EXIT_SUCCESS;
	}
	if (comparison == PARTITION_RECREATED && start_over(pull, part))
		return EXIT_FAILURE;
	if (part->finished)
		return EXIT_SUCCESS;
	if (part->begun && part->next < start) {
		note("Kafka's '%s' partition %d: offsets %" PRId64 " to %" PRId64
		     " were removed before they were pulled",
		     topic, partition, part->next, start - 1);
		pull->lost += start - part->next;
	}
	if (part->next < start) {
		part->next = start;
		part->moved = true;
	}
	part->begun = true;
	if (rd_kafka_consume_start_queue(source->topic, partition, part->next, pull->queue))
		return fail("cannot fetch '%s': %s", topic,
			    rd_kafka_err2str(rd_kafka_last_error()));
	part->fetching = true;
	part->finished = !options.follow && part->next == part->end;
	pull->last_progress = steady_time();
	if (!source->last_heard)
		source->last_heard = pull->last_progress;
	return EXIT_SUCCESS;
}

static struct source_topic *source_named(struct pull *pull, const char *name)
{
	struct source_topic *source;

	for (source = pull->sources; source; source = source->next)
		if (!strcmp(rd_kafka_topic_name(source->topic), name))
			return source;
	source = must(calloc(1, sizeof(*source)));
	source->topic = must(rd_kafka_topic_new(pull->consumer, name, NULL));
	source->next = pull->sources;
	pull->sources = source;
	return source;
}

static int start_topic(struct pull *pull, const struct rd_kafka_metadata_topic *topic)
{
	struct source_topic *source = source_named(pull, topic->topic);

	if (topic->err)
		pull->complete = false;
	if (topic->partition_cnt > source->partitions)
		source->parts = must(reallocarray(source->parts, topic->partition_cnt,
						  sizeof(struct source_partition)));
	for (; source->partitions < topic->partition_cnt; source->partitions++)
		source->parts[source->partitions] = (struct source_partition){
			.topic = rd_kafka_topic_name(source->topic),
			.partition = source->partitions,
		};
	for (int32_t i = 0; i < source->partitions && !stop_signal(); i++)
		if (!source->parts[i].fetching && !source->parts[i].finished &&
		    start_fetching(pull, source, i))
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

static int add_position(struct source_partition *part)
{
	struct stored_note stored;
	int error = part->bytes ? 0 : weir_transaction_begin(part->producer);

	memset(&stored, 0, sizeof(stored));
	stored.end = htole64(part->fingerprint.end);
	stored.time = htole64(part->fingerprint.time);
	stored.checksum = htole32(part->fingerprint.checksum);
	stored.memory_epoch = htole32(part->memory_epoch);
	stored.first_partitions = htole32(part->first_partitions);
	return error ?: weir_transaction_mark(part->producer, part->next, &stored, sizeof(stored));
}

static int commit(struct pull *pull, struct source_partition *part)
{
	int error;

	own_records_release();
	/* Where Kafka has not answered yet, even the start is unknown. */
	if (!part->moved || !part->begun)
		return EXIT_SUCCESS;
	/*
	 * Own records were skipped because this host has them, so sync those before the position
	 * moves.
	 */
	error = own_records_sync(&part->unsynced, part->producer);
	if (error == -EIO) {
		note("a flush of '%s' has failed, so records that came from it may last only in Kafka",
		     part->local.name);
		pull->flush_failed = true;
		error = 0;
	}
	error = error ?: add_position(part);
	if (error)
		return explain_store(part, error);
	while ((error = weir_transaction_commit(part->producer, TICK_MS))) {
		if (stop_signal() || (error != -ETIMEDOUT && error != -EINTR && error != -ENOBUFS))
			return explain_store(part, error);
		/* The topic is full, and one that rejects does not wait for room. */
		rd_kafka_poll(pull->consumer, error == -ENOBUFS ? TICK_MS : 0);
	}
	if (part->restored)
		note("'%s' had lost %" PRIu64
		     " of its own records, which only Kafka's '%s' still had"
		     " (partition %d, offsets %" PRId64 " to %" PRId64 "); they are stored again",
		     part->local.name, part->restored, part->topic, part->partition,
		     part->first_restored, part->last_restored);
	pull->pulled += part->records;
	pull->last_progress = steady_time();
	part->records = 0;
	part->restored = 0;
	part->bytes = 0;
	part->moved = false;
	return EXIT_SUCCESS;
}

static int append(struct pull *pull, struct source_partition *part,
		  const struct weir_message *message, size_t size)
{
	int error = 0;

	/* To send such a record would fail the transaction, with the records before it. */
	if (!message->key && part->local.flags & WEIR_TOPIC_COMPACT)
		return -ENOKEY;
	if (outlasts_age_limit(message, part->local.name, &part->age_limit_ms))
		return -ETIME;
	/* max_record is the most that every topic is sure to take in one transaction. */
	if (part->bytes + size > part->local.max_record && commit(pull, part))
		return -ECANCELED;
	if (!part->bytes)
		error = weir_transaction_begin(part->producer);
	if (!error)
		error = weir_producer_send_message(part->producer, message);
	if (error && !part->bytes)
		weir_transaction_abort(part->producer);
	if (!error) {
		part->bytes += size;
		part->records++;
	}
	return error;
}

/* What would let the local topic take a record that it refused, or NULL for any other @error. */
static const char *remedy_for(int error)
{
	switch (-error) {
	case EMSGSIZE:
		return "raise that with 'weir alter --max-record'";
	case ETIME:
		return "raise that with 'weir alter --retain'";
	case ENOKEY:
		return "pull into another topic";
	default:
		return NULL;
	}
}

/* Returns 0, -ECANCELED once it has said why, or another error. */
static int store(struct pull *pull, struct source_partition *part, const rd_kafka_message_t *from,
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
		.partition = from->partition % part->local.partitions,
		.sequence = from->offset + 1,
	};
	size_t size = from->key_len + from->len + headers_size(headers);
	void *restored;
	int error;

	if (time >= 0 && time < INT64_MAX / NS_PER_MS) {
		message.event_time = time * NS_PER_MS;
		message.flags |= WEIR_HAS_EVENT_TIME;
	}
	restored = headers_restore(&message, headers, &part->local);
	error = append(pull, part, &message,
		       size + RECORD_OVERHEAD + message.header_count * HEADER_OVERHEAD);
	free(restored);
	if (remedy_for(error))
		note("Kafka's '%s' partition %d offset %" PRId64
		     ", of %zu bytes, is refused by '%s': %s",
		     part->topic, from->partition, from->offset, size, part->local.name,
		     weir_strerror(error));
	return error;
}

/* As own_record_find(), for a topic that this user may be unable to read. */
static int find_own(struct pull *pull, struct source_partition *part, const struct origin *origin)
{
	int result = own_record_find(&part->local, origin, &part->unsynced);

	if (result != -EACCES)
		return result;
	if (!pull->own_unchecked)
		note("cannot read '%s', so records that came from it are skipped even if it lost them",
		     part->local.name);
	pull->own_unchecked = true;
	return 1;
}

static void move_to(struct source_partition *part, int64_t next)
{
	part->moved |= next != part->next;
	part->next = next;
	part->finished = !options.follow && next >= part->end;
}

static void move_past(struct source_partition *part, const rd_kafka_message_t *message)
{
	fingerprint_add(&part->fingerprint, message);
	move_to(part, message->offset + 1);
}

/* For a record that cannot be stored, once it has been reported. @remedy may be NULL. */
static void refuse(struct pull *pull, struct source_partition *part,
		   const rd_kafka_message_t *message, const char *remedy)
{
	pull->refused++;
	if (options.skip_refused) {
		move_past(part, message);
		return;
	}
	note("stopping there: %s%sadd --skip-refused", remedy ?: "", remedy ? ", or " : "");
	stop_partition(pull, part);
}

static int take_record(struct pull *pull, struct source_partition *part,
		       const rd_kafka_message_t *message)
{
	rd_kafka_headers_t *headers = NULL;
	rd_kafka_resp_err_t error = rd_kafka_message_headers(message, &headers);
	struct origin origin;
	bool own;
	int result;

	pull->last_progress = steady_time();
	if (error && error != RD_KAFKA_RESP_ERR__NOENT) {
		note("Kafka's '%s' partition %d offset %" PRId64 ": cannot read its headers: %s",
		     part->topic, part->partition, message->offset, rd_kafka_err2str(error));
		refuse(pull, part, message, NULL);
		return EXIT_SUCCESS;
	}
	own = was_pushed_from(message, headers, &part->local, &origin);
	result = own ? find_own(pull, part, &origin) : 0;
	pull->skipped += result == 1;
	if (!result)
		result = store(pull, part, message, headers);
	if (remedy_for(result)) {
		refuse(pull, part, message, remedy_for(result));
		return EXIT_SUCCESS;
	}
	if (result < 0)
		return result == -ECANCELED ? EXIT_FAILURE : explain_store(part, result);
	if (own && !result) {
		if (!part->restored++)
			part->first_restored = message->offset;
		part->last_restored = message->offset;
	}
	move_past(part, message);
	return EXIT_SUCCESS;
}

/* The next scan finds out what has become of the partition. */
static void fetch_anew(struct pull *pull, struct source_topic *source,
		       struct source_partition *part)
{
	if (!part->fetching || part->finished)
		return;
	rd_kafka_consume_stop(source->topic, part->partition);
	part->fetching = false;
	pull->complete = false;
	pull->next_scan = 0;
}

/* Kafka deletes a topic's partitions together, so any that has given a record can tell. */
static bool is_same_topic(const struct source_topic *source, const struct source_partition *part)
{
	if (steady_time() - source->last_heard < QUIET_NS)
		return true;
	for (int32_t i = 0; i < source->partitions && !part->fingerprint.end; i++)
		if (!source->parts[i].finished && (source->parts[i].fingerprint.end || !part->next))
			part = &source->parts[i];
	return fingerprint_compare(&part->fingerprint, part->topic, part->partition, part->next) ==
	       PARTITION_SAME;
}

static int take(struct pull *pull, const rd_kafka_message_t *message)
{
	struct source_topic *source = NULL;
	struct source_partition *part;

	if (message->rkt)
		source = source_named(pull, rd_kafka_topic_name(message->rkt));
	if (!source || message->partition < 0 || message->partition >= source->partitions)
		return fail("cannot fetch: %s", rd_kafka_message_errstr(message));
	part = &source->parts[message->partition];
	if (part->finished || !part->fetching)
		return EXIT_SUCCESS;
	if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
		fetch_anew(pull, source, part);
		return EXIT_SUCCESS;
	}
	if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
		/* To go on might pass over a batch that could not be read. */
		note("cannot fetch '%s' partition %d: %s", part->topic, part->partition,
		     rd_kafka_message_errstr(message));
		stop_partition(pull, part);
		return EXIT_SUCCESS;
	}
	if (!message->err || message->offset > part->next) {
		if (!is_same_topic(source, part)) {
			for (int32_t i = 0; i < source->partitions; i++)
				fetch_anew(pull, source, &source->parts[i]);
			source->last_heard = 0;
			return EXIT_SUCCESS;
		}
		source->last_heard = steady_time();
	}
	if (!message->err)
		return take_record(pull, part, message);
	/* Transactions' markers and aborted records may lie between the last record and the end. */
	move_to(part, MAX(part->next, message->offset));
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
	for (struct source_topic *source = pull->sources; source && !status; source = source->next)
		for (int32_t i = 0; i < source->partitions && !status; i++)
			status = commit(pull, &source->parts[i]);
	return status;
}

static bool is_finished(const struct pull *pull)
{
	if (options.follow)
		return pull->stopped;
	for (const struct source_topic *source = pull->sources; source; source = source->next)
		for (int32_t i = 0; i < source->partitions; i++)
			if (!source->parts[i].finished)
				return false;
	return pull->complete;
}

static bool has_caught_up(const struct pull *pull)
{
	for (const struct source_topic *source = pull->sources; source; source = source->next)
		for (int32_t i = 0; i < source->partitions; i++)
			if (source->parts[i].next < source->parts[i].end)
				return false;
	return pull->complete;
}

/* Warn only once, on catching up: a topic that is fed for ever is meant to overwrite. */
static void check_overwrites(struct pull *pull)
{
	for (const struct overwriting_topic *local = pull->overwriting;
	     local && !pull->overwrites_checked; local = local->next)
		warn_of_overwritten(&local->offsets, local->topic.name);
	pull->overwrites_checked = true;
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
		if (!pull.overwrites_checked && has_caught_up(&pull))
			check_overwrites(&pull);
		/* With --follow, a topic that is merely quiet does not count against --timeout. */
		if (options.follow && pull.complete)
			pull.last_progress = steady_time();
		if (!status && !is_finished(&pull) && has_timed_out(pull.last_progress))
			status = EXIT_FAILURE;
	}
	check_overwrites(&pull);
	/*
	 * Nothing needs closing: Kafka keeps no state for this client, and open transactions end
	 * with the process.
	 */
	note("pulled %" PRIu64 ", skipped %" PRIu64 ", refused %" PRIu64 ", lost %" PRIu64,
	     pull.pulled, pull.skipped, pull.refused, pull.lost);
	return status || pull.stopped || pull.flush_failed || pull.refused || pull.lost;
}
