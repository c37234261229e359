// SPDX-License-Identifier: GPL-2.0
/* A message in JSON, whose headers meet the mirror as a local record's and as Kafka's. */
#include "../../../tools/mirror/headers.h"
#include "../../../tools/weir/record/json.h"
#include "fuzz/poll_batch.h"

struct mirror_options options = { .host = "here" };
static const struct weir_topic_info topic = { .id = 7, .partitions = 3, .name = "topic" };

/* Whoever wrote @headers, the result can be sent, and is never pushed back. */
static struct weir_message pull(const rd_kafka_headers_t *headers)
{
	struct weir_message message = WEIR_INIT(weir_message);
	void *kept = headers_restore(&message, headers, &topic);
	struct poll_batch polled;

	CHECK(message.partition < topic.partitions);
	CHECK_EQ(rd_kafka_header_cnt(headers) + 1, message.header_count);
	/* A poll batch's sender is named after its cgroup. */
	CHECK(was_pulled_into(poll_batch_message(&polled, &message, PULL_COMM), &topic));
	poll_batch_end(&polled);
	CHECK(!was_pulled_into(poll_batch_message(&polled, &message, "copier"), &topic));
	poll_batch_end(&polled);
	free(kept);
	return message;
}

static void check_as_kafkas(const struct weir_message *message)
{
	rd_kafka_headers_t *headers = must(rd_kafka_headers_new(message->header_count));

	for (size_t i = 0; i < message->header_count; i++) {
		const struct weir_header *header = &message->headers[i];

		rd_kafka_header_add(headers, header->name, header->name_length, header->value,
				    header->value_length);
	}
	pull(headers);
	rd_kafka_headers_destroy(headers);
}

static size_t count_named(const rd_kafka_headers_t *headers, const char *name)
{
	size_t count = 0, length;
	const void *value;

	while (!rd_kafka_header_get(headers, count, name, &value, &length))
		count++;
	return count;
}

/* None of a record's own headers can pass for the mirror's. */
static void check_as_local(const struct weir_record *record)
{
	rd_kafka_headers_t *headers = headers_for_kafka(record, &topic);
	rd_kafka_message_t pushed = {
		.key = (void *)record->key,
		.key_len = record->key_length,
		.payload = (void *)record->value,
		.len = record->value_length,
	};
	struct weir_message pulled = pull(headers);
	uint32_t ending = record->flags & (WEIR_CONTINUED | WEIR_UNTERMINATED);
	struct origin origin;

	CHECK_EQ(1, count_named(headers, "weir.origin.host"));
	CHECK_EQ(1, count_named(headers, "weir.sender.uid"));
	CHECK(was_pushed_from(&pushed, headers, &topic, &origin));
	CHECK_EQ(record->offset, origin.offset);
	CHECK_EQ(record->partition, pulled.partition);
	CHECK_EQ(record->flags & WEIR_HAS_EVENT_TIME ? record->event_time : record->time,
		 pulled.event_time);
	/* A line that goes on has not ended. */
	CHECK_EQ(ending & WEIR_CONTINUED ?: ending, pulled.flags & ~WEIR_HAS_EVENT_TIME);
	rd_kafka_headers_destroy(headers);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct parsed_message parsed;
	bool accepted = message_from_json(&parsed, (const char *)data, size);
	struct poll_batch polled;

	if (accepted)
		check_as_kafkas(&parsed.message);
	if (accepted && !has_bad_delay(&parsed.message)) {
		check_as_local(poll_batch_message(&polled, &parsed.message, "/init.scope"));
		poll_batch_end(&polled);
	}
	release_parsed(&parsed);
	return accepted;
}
