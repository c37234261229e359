// SPDX-License-Identifier: GPL-2.0
#include "appends.h"

#include <stdlib.h>
#include <string.h>

#include "common/records.h"

/* What it points to lasts until the next call. */
static struct weir_append build(const struct numbered_append *append)
{
	static struct weir_message *messages;
	static char *values;
	size_t count = append->count ?: 1, length = append->length ?: sizeof(uint64_t);

	free(messages);
	free(values);
	messages = calloc(count, sizeof(*messages));
	values = calloc(count, length);
	CHECK(messages && values);
	for (size_t i = 0; i < count; i++) {
		uint64_t number = append->sequence + i;

		memcpy(values + i * length, &number, sizeof(number));
		messages[i] = *MESSAGE(.value = values + i * length, .value_length = length);
	}
	return WEIR_INIT(weir_append, .messages = messages, .count = count,
			 .partition = append->partition, .acks = append->acks,
			 .flags = append->flags, .producer_id = append->id, .epoch = append->epoch,
			 .sequence = append->id ? append->sequence : 0, .cookie = append->cookie);
}

struct weir_append_result append_numbered(struct weir_producer *producer,
					  const struct numbered_append *append)
{
	const struct weir_append built = build(append);
	struct weir_append_result result;
	int error = weir_producer_append(producer, &built, TIMEOUT_MS, &result);

	CHECK_EQ(error, result.error);
	return result;
}

int start_numbered(struct weir_producer *producer, const struct numbered_append *append)
{
	const struct weir_append built = build(append);

	return weir_producer_append_start(producer, &built);
}

struct weir_append_result next_result(struct weir_producer *producer)
{
	struct weir_append_result result;

	CHECK_EQ(1, weir_producer_append_results(producer, &result, 1, TIMEOUT_MS));
	return result;
}

struct weir_append_result expect_stored(uint64_t offset, struct weir_append_result result)
{
	CHECK_EQ(0, result.error);
	CHECK_EQ(0, result.flags);
	CHECK_EQ(offset, result.offset);
	CHECK(result.time > 0);
	return result;
}

void expect_repeat(struct weir_append_result first, struct weir_append_result result)
{
	CHECK_EQ(0, result.error);
	CHECK_EQ(WEIR_APPENDED_DUPLICATE, result.flags);
	CHECK_EQ(first.offset, result.offset);
	CHECK_EQ(first.time, result.time);
}

void expect_sequences(const struct topic *topic, uint64_t count)
{
	struct weir_consumer *consumer = CONSUMER(topic, .flags = WEIR_CONSUMER_ONE_PARTITION);

	CHECK_EQ(count, topic_end(topic, 0));
	for (uint64_t due = 0; due < count;) {
		int nr = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

		for (int i = 0; i < nr; i++, due++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			CHECK_EQ(due, record->offset);
			CHECK_EQ(due, *(const uint64_t *)record->value);
		}
	}
	weir_consumer_close(consumer);
}
