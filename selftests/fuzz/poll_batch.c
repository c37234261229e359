// SPDX-License-Identifier: GPL-2.0
#include "poll_batch.h"

#include "../../tools/weir/record/log_fields.h"
#include "../../tools/weir/record/log_line.h"
#include "../../tools/weir/record/json.h"
#include "core/encode.h"

#define MESSAGE_SEGMENT 1
#define STORED_FLAGS (WEIR_HAS_EVENT_TIME | WEIR_CONTINUED | WEIR_UNTERMINATED)

void poll_batch_begin(struct poll_batch *polled, struct weir_span segment, uint64_t id,
		      uint64_t offset)
{
	static struct weir_handle_topic topic;
	static struct weir_handle handle = { .topics = &topic };
	static struct weir_cursors lender = { .handle = &handle };

	*polled = (struct poll_batch){ .position.limit = WEIR_FOREVER, .slot.cursors = &lender };
	polled->cursor = (struct weir_cursor){
		.walk = { .at = segment.at, .length = segment.left, .due = offset, .next = offset },
		.shared = &polled->position,
		.end = WEIR_FOREVER,
		.segment_id = id,
		.checksummed = true,
		.drained = true,
	};
}

const struct weir_record *poll_batch_next(struct poll_batch *polled)
{
	struct weir_cursor *cursor = &polled->cursor;

	/* So that it reports a bad batch itself, with no kernel to ask. */
	cursor->checked_at = cursor->walk.position;
	if (weir_cursor_advance(&polled->cursors, cursor, WEIR_LOOK) != WEIR_CURSOR_READY ||
	    cursor->gap.cause ||
	    !weir_cursor_lend(&polled->cursors, cursor, &polled->slot, 1, INT64_MAX))
		return NULL;
	return &polled->slot.record;
}

bool has_bad_delay(const struct weir_message *message)
{
	return weir_prepare_record(&(struct weir_prepared){ 0 }, message, WEIR_RECORD_MAX) == -EDOM;
}

const struct weir_record *poll_batch_message(struct poll_batch *polled,
					     const struct weir_message *message, const char *cgroup)
{
	size_t cgroup_length = strnlen(cgroup, WEIR_CGROUP_MAX), length;
	struct weir_batch_header *header;
	struct weir_batch_origin *origin;
	const struct weir_record *record;
	struct weir_prepared prepared;
	uint8_t *end;

	CHECK(weir_prepare_record(&prepared, message, WEIR_RECORD_MAX) >= 0);
	length = sizeof(*header) + sizeof(*origin) + weir_pad(cgroup_length) +
		 weir_prepared_length(&prepared);
	header = must(calloc(1, length));
	header->length = weir_to_le32(length);
	header->count = weir_to_le16(1);
	header->flags = weir_to_le16(WEIR_BATCH_ORIGIN | WEIR_BATCH_ATTESTED);
	origin = (void *)(header + 1);
	origin->cgroup_length = weir_to_le32(cgroup_length);
	memcpy(origin->comm, cgroup, MIN(cgroup_length, sizeof(origin->comm)));
	memcpy(origin + 1, cgroup, cgroup_length);
	end = weir_encode((uint8_t *)(origin + 1) + weir_pad(cgroup_length), &prepared);
	CHECK_EQ(length, end - (uint8_t *)header);
	header->crc = weir_to_le32(weir_batch_crc(header, length, MESSAGE_SEGMENT, 0));

	poll_batch_begin(polled, (struct weir_span){ (uint8_t *)header, length }, MESSAGE_SEGMENT,
			 0);
	polled->batch = header;
	record = poll_batch_next(polled);
	CHECK(record);
	check_holds(record, message);
	return record;
}

void poll_batch_end(struct poll_batch *polled)
{
	free(polled->batch);
}

void check_holds(const struct weir_record *record, const struct weir_message *message)
{
	struct weir_header header;
	size_t place = 0;

	CHECK(same_bytes(record->value, record->value_length, message->value,
			 message->value_length));
	CHECK(same_bytes(record->key, record->key_length, message->key, message->key_length));
	CHECK_EQ(message->flags & STORED_FLAGS, record->flags);
	if (record->flags & WEIR_HAS_EVENT_TIME)
		CHECK_EQ(message->event_time, record->event_time);
	CHECK_EQ(message->header_count, record->header_count);
	for (size_t i = 0; i < message->header_count; i++) {
		const struct weir_header *sent = &message->headers[i];

		CHECK_EQ(1, weir_record_header(record, &place, &header));
		CHECK(same_bytes(header.name, header.name_length, sent->name, sent->name_length));
		CHECK(same_bytes(header.value, header.value_length, sent->value,
				 sent->value_length));
	}
	CHECK_EQ(0, weir_record_header(record, &place, &header));
}

void check_printing(const struct weir_record *record)
{
	const struct record_view view = { .record = record, .sender = weir_record_sender(record) };
	struct parsed_message parsed;
	struct weir_span text;

	capture_begin();
	print_json(record_json(&view, "topic"));
	text = capture_end();
	if (!message_from_json(&parsed, (const char *)text.at, text.left))
		FAIL("%s: %s", parsed.problem, text.at);
	if (!(record->flags & WEIR_HAS_EVENT_TIME)) {
		CHECK_EQ(record->time, parsed.message.event_time);
		parsed.message.flags &= ~WEIR_HAS_EVENT_TIME;
		parsed.message.event_time = 0;
	}
	check_holds(record, &parsed.message);
	release_parsed(&parsed);

	capture_begin();
	print_log_line(&view, log_time(view.record), "topic", false);
	text = capture_end();
	check_harmless(text);
	/* No later line can pass for another record's. */
	for (size_t i = 0; i + 1 < text.left; i++)
		CHECK(text.at[i] != '\n' || text.at[i + 1] == ' ');
}
