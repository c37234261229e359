// SPDX-License-Identifier: GPL-2.0
/* The Kafka producer: sending buffered records, and handling their delivery reports. */
#include <sys/param.h>

#include "../../common/system.h"
#include "push.h"

/*
 * How long a closing producer waits for delivery reports. Each that it misses becomes a duplicate.
 */
#define LAST_ANSWERS_MS 2000

void producer_fail(struct push *push, const char *action, const char *reason)
{
	if (push->broken)
		return;
	note("cannot %s: %s; starting over from what Kafka has confirmed", action, reason);
	push->broken = true;
	push->next_start = steady_time() + RETRY_INTERVAL_NS;
}

static void on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *context)
{
	struct entry *entry = message->_private;
	struct push *push = context;
	struct target_partition *remote;

	(void)producer;
	push->in_flight--;
	if (!entry) {
		push->position_offset = message->offset;
		if (message->err)
			producer_fail(push, "store a position", rd_kafka_err2str(message->err));
		return;
	}
	remote = &entry->part->local->target->parts[entry->target_partition];
	remote->in_flight--;
	remote->reserved = false;
	if (!message->err) {
		entry->state = ENTRY_DELIVERED;
		remote->proven = true;
	} else if (note_refusal(push, entry, message->err)) {
		push->broken = true;
	} else {
		producer_fail(push, "deliver a record", rd_kafka_err2str(message->err));
	}
}

static void producer_open(struct push *push)
{
	static const uint64_t one = 1;
	rd_kafka_conf_t *conf = settings_copy();
	char *text = format_text("%zu", push->batch_size);
	rd_kafka_queue_t *queue;

	settings_put(conf, "batch.size", text);
	free(text);
	settings_put(conf, "acks", "all");
	settings_put(conf, "enable.idempotence", "true");
	if (options.exactly_once) {
		text = transactional_id();
		settings_put(conf, "transactional.id", text);
		free(text);
	} else {
		/* No record may go on past one that failed or timed out. */
		settings_put(conf, "enable.gapless.guarantee", "true");
		settings_put(conf, "message.timeout.ms", "0");
	}
	rd_kafka_conf_set_opaque(conf, push);
	rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
	push->producer = client_open_producer(conf);
	push->stage = options.exactly_once ? STAGE_FENCING : STAGE_READY;
	queue = rd_kafka_queue_get_main(push->producer);
	rd_kafka_queue_io_event_enable(queue, push->wake_fd, &one, sizeof(one));
	rd_kafka_queue_destroy(queue);
}

/* The next producer asks again, since the topic may have been created anew with fewer. */
static void forget_partitions(struct push *push, struct target_topic *target)
{
	for (uint32_t i = 0; i < target->partitions; i++)
		if (target->parts[i].refused > 1)
			push->batch_size = MIN(push->batch_size, target->parts[i].refused_size / 2);
	target->partitions = 0;
	target->next_lookup = 0;
}

void producer_close(struct push *push)
{
	if (!push->producer)
		return;
	push->broken = true;
	rd_kafka_purge(push->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING);
	rd_kafka_flush(push->producer, LAST_ANSWERS_MS);
	rd_kafka_purge(push->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
					       RD_KAFKA_PURGE_F_NON_BLOCKING);
	rd_kafka_flush(push->producer, LAST_ANSWERS_MS);
	/* An open transaction would keep Kafka's readers waiting until it timed out. */
	if (push->stage >= STAGE_IN_TRANSACTION)
		rd_kafka_error_destroy(rd_kafka_abort_transaction(push->producer, LAST_ANSWERS_MS));
	rd_kafka_destroy(push->producer);
	push->producer = NULL;
	push->stage = STAGE_CLOSED;
	push->broken = false;
	push->in_flight = 0;
	for (struct target_topic *target = push->targets; target; target = target->next)
		forget_partitions(push, target);
	if (!options.exactly_once)
		buffer_commit(push);
	buffer_rewind(push);
}

static void count_partitions(struct push *push, struct target_topic *target, uint32_t partitions)
{
	if (partitions && partitions < target->partitions)
		producer_fail(push, "go on with this producer", "a topic has fewer partitions now");
	if (partitions <= target->partitions)
		return;
	target->parts = must(reallocarray(target->parts, partitions, sizeof(*target->parts)));
	while (target->partitions < partitions)
		target->parts[target->partitions++] = (struct target_partition){ 0 };
}

/* Returns false if Kafka did not answer. */
static bool look_up(struct push *push, struct target_topic *target)
{
	rd_kafka_topic_t *topic = must(rd_kafka_topic_new(push->producer, target->name, NULL));
	const struct rd_kafka_metadata *metadata;
	rd_kafka_resp_err_t error;
	bool answered;

	error = rd_kafka_metadata(push->producer, 0, topic, &metadata, ASK_TIMEOUT_MS);
	rd_kafka_topic_destroy(topic);
	answered = !error;
	if (answered) {
		if (metadata->topic_cnt) {
			error = metadata->topics->err;
			count_partitions(push, target, metadata->topics->partition_cnt);
		}
		rd_kafka_metadata_destroy(metadata);
	}
	if (error && error != target->last_error && !target->partitions)
		note("waiting for Kafka's topic '%s': %s", target->name, rd_kafka_err2str(error));
	target->last_error = error;
	target->next_lookup = steady_time() +
			      (target->partitions ? REFRESH_INTERVAL_NS : RETRY_INTERVAL_NS);
	return answered;
}

static void look_up_targets(struct push *push)
{
	for (struct local_partition *part = push->parts; part; part = part->next) {
		struct target_topic *target = part->local->target;

		if (part->first && steady_time() >= target->next_lookup && !look_up(push, target))
			return;
	}
}

static rd_kafka_resp_err_t produce(struct push *push, struct entry *entry)
{
	rd_kafka_headers_t *headers = must(rd_kafka_headers_copy(entry->headers));
	const struct weir_record *record = &entry->record;
	rd_kafka_resp_err_t error;

	error = rd_kafka_producev(push->producer,
				  RD_KAFKA_V_TOPIC(entry->part->local->target->name),
				  RD_KAFKA_V_PARTITION(entry->target_partition),
				  RD_KAFKA_V_KEY(record->key, record->key_length),
				  RD_KAFKA_V_VALUE((void *)record->value, record->value_length),
				  RD_KAFKA_V_TIMESTAMP(timestamp_choose(entry)),
				  RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(entry),
				  RD_KAFKA_V_END);
	if (error)
		rd_kafka_headers_destroy(headers);
	return error;
}

/*
 * A broker keeps a producer's batches in order only once it has accepted one of them: if it
 * refused the first, it would take the second. So a partition's first record goes alone.
 */
static bool try_send(struct push *push, struct entry *entry)
{
	struct target_topic *target = entry->part->local->target;
	const struct weir_record *record = &entry->record;
	rd_kafka_resp_err_t error;
	struct target_partition *remote;

	if (!target->partitions)
		return false;
	entry->target_partition = record->partition % target->partitions;
	if (record->key)
		entry->target_partition = weir_key_partition(record->key, record->key_length,
							     target->partitions);
	remote = &target->parts[entry->target_partition];
	entry->alone = entry->suspect || !remote->proven;
	if (remote->reserved || (entry->alone && remote->in_flight))
		return false;

	error = produce(push, entry);
	if (error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
		entry->refusal = error;
		return true;
	}
	if (error && error != RD_KAFKA_RESP_ERR__QUEUE_FULL)
		producer_fail(push, "send a record", rd_kafka_err2str(error));
	if (error)
		return false;
	entry->state = ENTRY_SENT;
	remote->reserved = entry->alone;
	remote->in_flight++;
	push->in_flight++;
	return true;
}

static void send_partition(struct push *push, struct local_partition *part)
{
	struct entry *entry;

	while ((entry = part->unsent) && !push->broken && !push->fatal) {
		/*
		 * Records read since the transaction began wait for the next, or it would never
		 * end.
		 */
		if (options.exactly_once && (!part->has_position || entry->round == push->round))
			return;
		if (entry->state != ENTRY_WAITING) {
			part->unsent = entry->next;
		} else if (position_covers(&part->position, &entry->record)) {
			entry->state = ENTRY_SKIPPED;
			push->skipped++;
		} else if (entry->refusal) {
			if (!set_aside(push, entry))
				return;
		} else if (!try_send(push, entry)) {
			return;
		}
	}
}

static bool has_work(const struct push *push)
{
	for (const struct local_partition *part = push->parts; part; part = part->next)
		if (part->unsent && part->local->target->partitions)
			return true;
	return false;
}

static void send_partitions(struct push *push)
{
	for (struct local_partition *part = push->parts; part; part = part->next)
		send_partition(push, part);
}

static bool work_in_transactions(struct push *push)
{
	if (push->stage < STAGE_IN_TRANSACTION && (!has_work(push) || !transaction_open(push)))
		return false;
	if (push->stage == STAGE_IN_TRANSACTION) {
		send_partitions(push);
		if (push->in_flight || push->broken || push->fatal)
			return false;
	}
	if (!transaction_commit(push))
		return false;
	buffer_commit(push);
	return true;
}

bool producer_work(struct push *push)
{
	char reason[512];

	if (!push->producer) {
		if (steady_time() < push->next_start)
			return false;
		producer_open(push);
	}
	rd_kafka_poll(push->producer, 0);
	if (rd_kafka_fatal_error(push->producer, reason, sizeof(reason)))
		producer_fail(push, "go on with this producer", reason);
	if (push->broken) {
		producer_close(push);
		return true;
	}
	if (!options.exactly_once)
		buffer_commit(push);
	look_up_targets(push);
	if (options.exactly_once)
		return work_in_transactions(push) || push->broken;
	send_partitions(push);
	buffer_commit(push);
	return push->broken;
}
