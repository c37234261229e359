// SPDX-License-Identifier: GPL-2.0
/*
 * --exactly-once: each of Kafka's transactions also stores how far it got, in the first
 * partition of a compacted topic. weir's own commit follows, so it can only lag behind that.
 */
#include <sys/param.h>

#include "../../common/signals.h"
#include "../../common/system.h"
#include "push.h"

/* Another host's transaction can hide what follows it for a minute. */
#define LOAD_TIMEOUT_NS (90 * NS_PER_SECOND)
#define LOAD_POLL_MS 100
/* Only full segments are compacted, and every start reads the others. */
#define POSITIONS_SEGMENT_BYTES "16777216"

/* The id depends only on the command line and the host, so each run fences the one before. */
char *transactional_id(void)
{
	const char *to = options.to ?: "";
	uint32_t hash = weir_key_partition(to, strlen(to), UINT32_MAX);

	for (char **topic = options.topics; *topic; topic++)
		hash += weir_key_partition(*topic, strlen(*topic), UINT32_MAX);
	return format_text("weir.%s.%s.%08x", options.host, options.group, hash);
}

static char *key_of(const struct local_partition *part)
{
	return format_text("%s/%s/%016" PRIx64 "/%u/%s", options.host, options.group,
			   (uint64_t)part->local->info.id, part->partition,
			   part->local->target->name);
}

/*
 * A power cut gives offsets out again, but in a later epoch. A store that is restored from a
 * backup gives out even epochs again, and only the time tells its new records from the old.
 */
bool position_covers(const struct position *position, const struct weir_record *record)
{
	if (!position->next || record->time > position->time)
		return false;
	if (record->epoch != position->epoch)
		return record->epoch < position->epoch;
	return record->offset < position->next;
}

/* Takes over @error. One that invites another try leaves the producer as it is. */
static bool succeeded(struct push *push, const char *action, rd_kafka_error_t *error)
{
	if (!error)
		return true;
	if (!rd_kafka_error_is_retriable(error))
		producer_fail(push, action, rd_kafka_error_string(error));
	rd_kafka_error_destroy(error);
	return false;
}

/* Create the topic of positions, which usually exists. If that fails, the first write says why. */
static void create_topic(struct push *push)
{
	rd_kafka_NewTopic_t *topic = must(rd_kafka_NewTopic_new(options.positions, 1, -1, NULL, 0));
	rd_kafka_queue_t *queue = must(rd_kafka_queue_new(push->producer));

	rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "compact");
	rd_kafka_NewTopic_set_config(topic, "segment.bytes", POSITIONS_SEGMENT_BYTES);
	rd_kafka_CreateTopics(push->producer, &topic, 1, NULL, queue);
	rd_kafka_event_destroy(rd_kafka_queue_poll(queue, ASK_TIMEOUT_MS));
	rd_kafka_queue_destroy(queue);
	rd_kafka_NewTopic_destroy(topic);
}

/* Produce a record to the topic of positions. Frees @key and @value. */
static void write_record(struct push *push, char *key, char *value)
{
	rd_kafka_resp_err_t error;

	error = rd_kafka_producev(push->producer, RD_KAFKA_V_TOPIC(options.positions),
				  RD_KAFKA_V_PARTITION(0), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
				  RD_KAFKA_V_KEY(key, strlen(key)),
				  RD_KAFKA_V_VALUE(value, value ? strlen(value) : 0),
				  RD_KAFKA_V_END);
	if (error)
		producer_fail(push, "store a position", rd_kafka_err2str(error));
	else
		push->in_flight++;
	free(value);
	free(key);
}

static void store_position(struct push *push, struct local_partition *part)
{
	struct position *position = &part->position;
	bool moved = false;

	for (struct entry *entry = part->first; entry != part->unsent; entry = entry->next) {
		if (position_covers(position, &entry->record))
			continue;
		position->epoch = entry->record.epoch;
		position->next = entry->record.offset + 1;
		position->time = MAX(position->time, entry->record.time);
		moved = true;
	}
	if (moved)
		write_record(push, key_of(part),
			     format_text("%" PRIu32 " %" PRIu64 " %" PRId64, position->epoch,
					 position->next, position->time));
}

static void take_position(struct local_partition *part, const rd_kafka_message_t *message)
{
	struct position read;
	char text[80];

	snprintf(text, sizeof(text), "%.*s", (int)message->len, (char *)message->payload ?: "");
	if (sscanf(text, "%" SCNu32 " %" SCNu64 " %" SCNd64, &read.epoch, &read.next, &read.time) !=
	    3)
		read = (struct position){ 0 };
	part->position = read;
}

static void offer_position(struct push *push, const rd_kafka_message_t *message)
{
	size_t length = strlen(options.host);

	/* Skip other hosts' positions quickly, since they are the majority. */
	if (message->key_len <= length || memcmp(message->key, options.host, length))
		return;
	for (struct local_partition *part = push->parts; part; part = part->next) {
		char *key = part->has_position ? NULL : key_of(part);

		if (key && strlen(key) == message->key_len &&
		    !memcmp(key, message->key, message->key_len))
			take_position(part, message);
		free(key);
	}
}

static bool may_wait(const struct push *push, int64_t deadline)
{
	int64_t now = steady_time();

	return !push->broken && !stop_signal() && now < deadline &&
	       (!options.timeout_ns || now - push->last_progress < options.timeout_ns);
}

/* Read up to our own marker record. Every earlier transaction is committed or aborted by then. */
static bool read_positions(struct push *push, int64_t deadline)
{
	rd_kafka_t *consumer = client_open_consumer(settings_copy());
	rd_kafka_topic_t *topic = must(rd_kafka_topic_new(consumer, options.positions, NULL));
	bool reached = false;

	rd_kafka_consume_start(topic, 0, RD_KAFKA_OFFSET_BEGINNING);
	while (!reached && may_wait(push, deadline)) {
		rd_kafka_message_t *message = rd_kafka_consume(topic, 0, LOAD_POLL_MS);

		rd_kafka_poll(consumer, 0);
		if (!message)
			continue;
		if (!message->err) {
			offer_position(push, message);
			reached = message->offset >= push->position_offset;
		} else if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
			producer_fail(push, "read the positions", rd_kafka_message_errstr(message));
		}
		rd_kafka_message_destroy(message);
	}
	rd_kafka_consume_stop(topic, 0);
	rd_kafka_topic_destroy(topic);
	rd_kafka_destroy(consumer);
	return reached;
}

static bool enter_transaction(struct push *push)
{
	if (!succeeded(push, "begin a transaction", rd_kafka_begin_transaction(push->producer)))
		return false;
	push->stage = STAGE_IN_TRANSACTION;
	return true;
}

static bool leave_transaction(struct push *push)
{
	push->stage = STAGE_COMMITTING;
	if (push->broken || !succeeded(push, "commit a transaction",
				       rd_kafka_commit_transaction(push->producer, ASK_TIMEOUT_MS)))
		return false;
	push->stage = STAGE_READY;
	return true;
}

static bool load_positions(struct push *push)
{
	int64_t deadline = steady_time() + LOAD_TIMEOUT_NS;
	bool wanted = false;

	for (struct local_partition *part = push->parts; part; part = part->next) {
		if (!part->has_position)
			part->position = (struct position){ 0 };
		wanted |= !part->has_position;
	}
	if (!wanted)
		return true;
	if (!enter_transaction(push))
		return false;
	write_record(push, transactional_id(), NULL);
	while (!leave_transaction(push) && may_wait(push, deadline))
		rd_kafka_poll(push->producer, 0);
	/* librdkafka may not know the offset of a record that it sent twice. */
	if (push->stage == STAGE_READY && push->position_offset < 0) {
		producer_fail(push, "read the positions", "their end is not known");
		return false;
	}
	if (push->stage != STAGE_READY || !read_positions(push, deadline)) {
		producer_fail(push, "read the positions", "it took too long");
		return false;
	}
	for (struct local_partition *part = push->parts; part; part = part->next)
		part->has_position = true;
	return true;
}

bool transaction_open(struct push *push)
{
	if (push->stage == STAGE_FENCING) {
		if (!succeeded(push, "start transactions",
			       rd_kafka_init_transactions(push->producer, ASK_TIMEOUT_MS)))
			return false;
		push->stage = STAGE_READY;
		create_topic(push);
	}
	if (!load_positions(push) || !enter_transaction(push))
		return false;
	push->round++;
	return true;
}

bool transaction_commit(struct push *push)
{
	if (push->stage == STAGE_IN_TRANSACTION)
		for (struct local_partition *part = push->parts; part; part = part->next)
			store_position(push, part);
	return leave_transaction(push);
}
