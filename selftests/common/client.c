// SPDX-License-Identifier: GPL-2.0
#include "client.h"

#include <string.h>

#include "check.h"

struct weir_producer *client_producer(const struct topic *topic,
				      const struct weir_producer_options *options)
{
	struct weir_producer *producer;

	CHECK_EQ(0, weir_producer_open(&producer, topic->name, options));
	return producer;
}

struct weir_consumer *client_consumer(const struct topic *topic,
				      const struct weir_consumer_options *options)
{
	struct weir_consumer *consumer;

	CHECK_EQ(0, weir_consumer_open(&consumer, topic->name, options));
	return consumer;
}

static const void *numbered(uint64_t number, size_t length)
{
	static uint8_t value[4 * MIB];

	CHECK(length >= sizeof(number) && length <= sizeof(value));
	memset(value, (uint8_t)number, length);
	return memcpy(value, &number, sizeof(number));
}

int send_numbered(struct weir_producer *producer, uint64_t number, size_t length)
{
	return weir_producer_send(producer, numbered(number, length), length);
}

void send_numbers(struct weir_producer *producer, uint32_t partition, uint64_t first,
		  uint64_t count, size_t length)
{
	struct weir_message *message = MESSAGE(.value_length = length, .flags = WEIR_TO_PARTITION,
					       .partition = partition);

	for (uint64_t i = 0; i < count; i++) {
		message->value = numbered(first + i, length);
		CHECK_EQ(0, weir_producer_send_message(producer, message));
	}
	CHECK_EQ(0, weir_producer_flush(producer, TIMEOUT_MS));
}

uint64_t number_in(const struct weir_record *record)
{
	uint64_t number;

	CHECK(record && record->value_length >= sizeof(number));
	CHECK((uintptr_t)record->value % 8 == 0);
	memcpy(&number, record->value, sizeof(number));
	CHECK(!memcmp(record->value, numbered(number, record->value_length), record->value_length));
	return number;
}

void expect_numbers(struct weir_consumer *consumer, uint64_t first, uint64_t count)
{
	uint64_t next = first;

	while (next < first + count) {
		int got = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

		for (int i = 0; i < got; i++)
			CHECK_EQ(next++, number_in(weir_consumer_record(consumer, i)));
	}
	CHECK_EQ(first + count, next);
}
