// SPDX-License-Identifier: GPL-2.0
/*
 * A topic that Kafka has deleted and created again gives out the same offsets, and librdkafka
 * does not say so. Pull tells by looking again at what it has already read.
 */
#include <sys/param.h>

#include "../../common/signals.h"
#include "../../common/system.h"
#include "pull.h"

#define PROBE_TIMEOUT_NS (15 * NS_PER_SECOND)

/* The first thing that a fetch gave. */
struct probe {
	rd_kafka_resp_err_t error;
	int64_t offset;
	struct fingerprint fingerprint;
};

void fingerprint_add(struct fingerprint *fingerprint, const rd_kafka_message_t *message)
{
	int64_t time = rd_kafka_message_timestamp(message, NULL);

	fingerprint->end = message->offset + 1;
	fingerprint->time = MAX(fingerprint->time, time);
	fingerprint->checksum = (uint32_t)time ^ content_checksum(message->key, message->key_len,
								  message->payload, message->len);
}

/* A client of its own, whose requests do not queue behind the fetches that wait for records. */
static rd_kafka_t *probe_client(void)
{
	static rd_kafka_t *client;

	if (!client) {
		rd_kafka_conf_t *conf = settings_copy();

		settings_put(conf, "fetch.wait.max.ms", "10");
		settings_put(conf, "queued.min.messages", "1");
		client = client_open_consumer(conf);
	}
	return client;
}

/* Returns false unless Kafka gave a record, the partition's end, or that @offset is outside it. */
static bool probe_at(struct probe *probe, const char *name, int32_t partition, int64_t offset)
{
	rd_kafka_topic_t *topic = must(rd_kafka_topic_new(probe_client(), name, NULL));
	int64_t deadline = steady_time() + PROBE_TIMEOUT_NS;
	rd_kafka_message_t *message = NULL;
	bool answered = false;

	if (!rd_kafka_consume_start(topic, partition, offset)) {
		while (!message && !stop_signal() && steady_time() < deadline) {
			message = rd_kafka_consume(topic, partition, TICK_MS);
			rd_kafka_poll(probe_client(), 0);
		}
		rd_kafka_consume_stop(topic, partition);
	}
	if (message) {
		*probe = (struct probe){ .error = message->err, .offset = message->offset };
		answered = !probe->error || probe->error == RD_KAFKA_RESP_ERR__PARTITION_EOF ||
			   probe->error == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET;
		if (!probe->error)
			fingerprint_add(&probe->fingerprint, message);
		else if (!answered)
			note("cannot check Kafka's '%s' partition %d: %s", name, partition,
			     rd_kafka_message_errstr(message));
		rd_kafka_message_destroy(message);
	}
	rd_kafka_topic_destroy(topic);
	return answered;
}

/* No record was there to read before @next, so the same partition still has none. */
static enum comparison compare_unread(const char *topic, int32_t partition, int64_t next)
{
	struct probe oldest;

	if (!probe_at(&oldest, topic, partition, RD_KAFKA_OFFSET_BEGINNING) ||
	    oldest.error == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
		return PARTITION_UNANSWERED;
	return !oldest.error && oldest.offset < next ? PARTITION_RECREATED : PARTITION_SAME;
}

enum comparison fingerprint_compare(const struct fingerprint *fingerprint, const char *topic,
				    int32_t partition, int64_t next)
{
	struct probe last, oldest;
	bool outside;

	/* With a time and no end, records were read and not noted, so nothing can be told. */
	if (!fingerprint->end)
		return next && !fingerprint->time ? compare_unread(topic, partition, next) :
						    PARTITION_SAME;
	if (!probe_at(&last, topic, partition, fingerprint->end - 1))
		return PARTITION_UNANSWERED;
	if (last.fingerprint.end == fingerprint->end)
		return last.fingerprint.checksum == fingerprint->checksum ? PARTITION_SAME :
									    PARTITION_RECREATED;
	/* Between the last record and @next there was neither a record nor the end. */
	outside = last.error == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET;
	if (!outside && last.offset < next)
		return PARTITION_RECREATED;

	/* Retention or compaction may have removed that record, so go by the oldest one. */
	if (!probe_at(&oldest, topic, partition, RD_KAFKA_OFFSET_BEGINNING) ||
	    oldest.error == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
		return PARTITION_UNANSWERED;
	if (oldest.offset < next && (outside || oldest.fingerprint.time > fingerprint->time))
		return PARTITION_RECREATED;
	return PARTITION_SAME;
}
