// SPDX-License-Identifier: GPL-2.0
/* A producer's interceptors and partitioner. */
#include "common/kernel.h"

#include "common/client.h"

TOPIC_FIXTURE(hooks)

FIXTURE_VARIANT(hooks)
{
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(hooks, staged){ 0 };
FIXTURE_VARIANT_ADD(hooks, direct){ IPC_FLAGS };

static char calls[256];

static void note(const char *what, const char *link)
{
	snprintf(calls + strlen(calls), sizeof(calls) - strlen(calls), "%s%s ", what, link);
}

static int stamp_key(struct weir_message *message, void *link)
{
	note(message->key ? "keyed" : "send", link);
	if (message->value_length == 2)
		return -EDOM;
	message->key = link;
	message->key_length = 1;
	return 0;
}

static void on_receipt(const struct weir_receipt *receipt, void *link)
{
	note(receipt->error ? "failed" : "receipt", link);
}

static void on_close(void *link)
{
	note("close", link);
}

TEST_F(hooks, links_run_in_order_and_can_change_or_refuse)
{
	struct weir_interceptor links[] = {
		WEIR_INIT(weir_interceptor, .on_send = stamp_key, .on_receipt = on_receipt,
			  .on_close = on_close, .context = "A"),
		WEIR_INIT(weir_interceptor),
		WEIR_INIT(weir_interceptor, .on_send = stamp_key, .on_receipt = on_receipt,
			  .on_close = on_close, .context = "B"),
	};
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags));
	producer = PRODUCER(&self->topic, .interceptors = links, .interceptor_count = 3,
			    .on_receipt = on_receipt, .context = "own");
	memset(links, 0, sizeof(links));
	CHECK_EQ(-EDOM, weir_producer_send(producer, "no", 2));
	CHECK_EQ(0, weir_producer_send(producer, "yes", 3));
	CHECK_EQ(0, weir_producer_close(producer));
	EXPECT_STREQ("sendA sendA keyedB receiptA receiptB receiptown closeA closeB ", calls);
	CHECK_EQ(1, topic_end(&self->topic, 0));
	CHECK_EQ('B', *(const char *)topic_record(&self->topic, 0)->key);
}

static uint32_t by_length(const struct weir_message *message, uint32_t partitions, void *count)
{
	CHECK_EQ(4, partitions);
	++*(int *)count;
	return message->value_length;
}

TEST_F(hooks, a_partitioner_sees_each_unplaced_message_once)
{
	struct weir_message batch[] = {
		*MESSAGE(.value = "abc", .value_length = 3),
		*MESSAGE(.value = "abc", .value_length = 3, .key = "", .key_length = 0),
		*MESSAGE(.value = "abc", .value_length = 3, .flags = WEIR_TO_PARTITION,
			 .partition = 2),
	};
	struct weir_producer *producer;
	int count = 0;
	void *value;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags, .partitions = 4));
	producer = PRODUCER(&self->topic, .partitioner = by_length, .context = &count);
	CHECK_EQ(3, weir_producer_send_batch(producer, batch, 3));
	CHECK_EQ(0, weir_producer_send(producer, "a", 1));
	CHECK_EQ(-ENXIO, weir_producer_send(producer, "abcd", 4));
	CHECK_EQ(0, weir_producer_reserve(producer, NULL, 3, &value));
	CHECK_EQ(0, weir_producer_commit(producer, 0));
	CHECK_EQ(0, weir_producer_close(producer));
	CHECK_EQ(5, count);
	for (uint32_t i = 0; i < 4; i++)
		CHECK_EQ(i == 3 ? 2 : 1, topic_end(&self->topic, i));
}

TEST_HARNESS_MAIN
