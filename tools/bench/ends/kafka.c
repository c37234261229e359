// SPDX-License-Identifier: GPL-2.0
/*
 * One partition of a Kafka broker or of "weir serve", by librdkafka. An address is the broker's.
 * The receiver makes the topic. With synced=1, a record is acknowledged once it is on the disk.
 * With transaction=N, the sender commits a transaction for each N records.
 */
#include <error.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <unistd.h>

#include "end.h"

#define TOPIC text_option("topic", "bench")
#define READ_COUNT 1024
/* An emulated broker is slow to start. */
#define TIMEOUT_MS 600000

struct sender {
	rd_kafka_t *client;
	rd_kafka_topic_t *topic;
	uint64_t transaction_size; /* 0 for no transactions */
	uint64_t uncommitted;
};

struct receiver {
	rd_kafka_topic_t *topic;
	rd_kafka_message_t *messages[READ_COUNT];
};

/* By librdkafka's advice for throughput. */
static const char *const producer_settings[][2] = {
	{ "batch.size", "1000000" },
	{ "queue.buffering.max.messages", "200000" },
	{ "delivery.report.only.error", "true" },
	{ NULL },
};

static const char *const consumer_settings[][2] = {
	{ "fetch.wait.max.ms", "100" },
	{ "fetch.message.max.bytes", "4194304" },
	/* It pauses for a second once this many wait, so it must never get there. */
	{ "queued.min.messages", "10000000" },
	{ "queued.max.messages.kbytes", "1048576" },
	{ "fetch.error.backoff.ms", "10" },
	{ "check.crcs", "true" },
	{ "enable.auto.commit", "false" },
	{ "enable.auto.offset.store", "false" },
	{ NULL },
};

static void set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char reason[256];

	if (rd_kafka_conf_set(conf, name, value, reason, sizeof(reason)) != RD_KAFKA_CONF_OK)
		error(EXIT_FAILURE, 0, "%s", reason);
}

static void insist(rd_kafka_resp_err_t result)
{
	if (result)
		error(EXIT_FAILURE, 0, "%s", rd_kafka_err2str(result));
}

static void insist_on(rd_kafka_error_t *failure)
{
	if (failure)
		error(EXIT_FAILURE, 0, "%s", rd_kafka_error_string(failure));
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
	(void)client;
	(void)context;
	insist(message->err);
}

static rd_kafka_t *open_client(rd_kafka_type_t type, const char *address,
			       const char *const (*settings)[2])
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_t *client;
	char reason[256];

	set(conf, "bootstrap.servers", address);
	set(conf, "socket.nagle.disable", "true");
	for (; (*settings)[0]; settings++)
		set(conf, (*settings)[0], (*settings)[1]);
	if (type == RD_KAFKA_PRODUCER) {
		set(conf, "acks", number_option("synced", 0) ? "all" : "1");
		/* This is the default of librdkafka and of libweir. */
		set(conf, "linger.ms", text_option("linger", "5"));
		set(conf, "batch.num.messages", text_option("batch", "10000"));
		rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
	}
	if (type == RD_KAFKA_PRODUCER && number_option("transaction", 0)) {
		char id[64];

		snprintf(id, sizeof(id), "%s-%d", TOPIC, getpid());
		set(conf, "transactional.id", id);
		/* A commit waits for its records, and only their reports wake it. */
		set(conf, "delivery.report.only.error", "false");
	}
	client = rd_kafka_new(type, conf, reason, sizeof(reason));
	if (!client)
		error(EXIT_FAILURE, 0, "%s", reason);
	return client;
}

struct sender *open_sender(const char *address)
{
	struct sender *sender = need(calloc(1, sizeof(*sender)));

	sender->client = open_client(RD_KAFKA_PRODUCER, address, producer_settings);
	sender->topic = need(rd_kafka_topic_new(sender->client, TOPIC, NULL));
	sender->transaction_size = number_option("transaction", 0);
	if (sender->transaction_size)
		insist_on(rd_kafka_init_transactions(sender->client, TIMEOUT_MS));
	return sender;
}

static void commit(struct sender *sender)
{
	insist_on(rd_kafka_commit_transaction(sender->client, -1));
	sender->uncommitted = 0;
}

void send_records(struct sender *sender, struct progress *progress, uint64_t count)
{
	while (count--) {
		const struct sample *sample = next_sample(progress);

		if (sender->transaction_size && !sender->uncommitted++)
			insist_on(rd_kafka_begin_transaction(sender->client));
		while (rd_kafka_produce(sender->topic, 0, RD_KAFKA_MSG_F_COPY, sample->record,
					sample->length, NULL, 0, NULL)) {
			if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL)
				insist(rd_kafka_last_error());
			rd_kafka_poll(sender->client, 5);
		}
		if (sender->uncommitted && sender->uncommitted == sender->transaction_size)
			commit(sender);
	}
}

/* rd_kafka_flush() is woken by delivery reports, and a success makes none. */
void flush_sender(struct sender *sender)
{
	if (sender->uncommitted)
		commit(sender);
	for (int waited = 0; rd_kafka_flush(sender->client, 1); waited++)
		if (waited == TIMEOUT_MS)
			insist(RD_KAFKA_RESP_ERR__TIMED_OUT);
}

static void create_topic(rd_kafka_t *client)
{
	rd_kafka_NewTopic_t *topic = need(rd_kafka_NewTopic_new(TOPIC, 1, 1, NULL, 0));
	rd_kafka_AdminOptions_t *options =
		rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_CREATETOPICS);
	rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
	const rd_kafka_topic_result_t **results;
	rd_kafka_event_t *event;
	size_t count;

	insist(rd_kafka_NewTopic_set_config(topic, "retention.bytes", "1073741824"));
	/* Kafka's acks=all alone syncs nothing. */
	if (number_option("synced", 0))
		insist(rd_kafka_NewTopic_set_config(topic, "flush.messages", "1"));
	insist(rd_kafka_AdminOptions_set_request_timeout(options, TIMEOUT_MS, NULL, 0));
	insist(rd_kafka_AdminOptions_set_operation_timeout(options, TIMEOUT_MS, NULL, 0));
	rd_kafka_CreateTopics(client, &topic, 1, options, queue);
	event = rd_kafka_queue_poll(queue, -1);
	insist(rd_kafka_event_error(event));
	results = rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event),
						      &count);
	insist(rd_kafka_topic_result_error(*results));
	rd_kafka_event_destroy(event);
	rd_kafka_queue_destroy(queue);
	rd_kafka_AdminOptions_destroy(options);
	rd_kafka_NewTopic_destroy(topic);
}

static void await_topic(rd_kafka_t *client, rd_kafka_topic_t *topic)
{
	for (bool led = false; !led; rd_kafka_poll(client, led ? 0 : 100)) {
		const struct rd_kafka_metadata *metadata;

		insist(rd_kafka_metadata(client, 0, topic, &metadata, TIMEOUT_MS));
		led = metadata->topics->partition_cnt && metadata->topics->partitions->leader >= 0;
		rd_kafka_metadata_destroy(metadata);
	}
}

struct receiver *open_receiver(const char *address)
{
	rd_kafka_t *client = open_client(RD_KAFKA_CONSUMER, address, consumer_settings);
	struct receiver *receiver = need(calloc(1, sizeof(*receiver)));

	create_topic(client);
	receiver->topic = need(rd_kafka_topic_new(client, TOPIC, NULL));
	await_topic(client, receiver->topic);
	MUST(rd_kafka_consume_start(receiver->topic, 0, 0));
	return receiver;
}

void receive_records(struct receiver *receiver, struct sink *sink)
{
	while (sink->owed) {
		/* The call waits until it has all that it is asked for. */
		size_t most = sink->arrivals ? 1 : READ_COUNT;
		size_t wanted = sink->owed < most ? sink->owed : most;
		long count = MUST(rd_kafka_consume_batch(receiver->topic, 0, 100,
							 receiver->messages, wanted));

		for (long i = 0; i < count; i++) {
			insist(receiver->messages[i]->err);
			check(sink, receiver->messages[i]->payload, receiver->messages[i]->len);
			rd_kafka_message_destroy(receiver->messages[i]);
		}
	}
}
