// SPDX-License-Identifier: MIT
#include "encode.h"

#define RECORD_FLAGS (WEIR_HAS_EVENT_TIME | WEIR_CONTINUED | WEIR_UNTERMINATED)

_Static_assert(RECORD_FLAGS ==
		       (WEIR_RECORD_UNTERMINATED | WEIR_RECORD_CONTINUED | WEIR_RECORD_EVENT_TIME),
	       "flags are stored as given");

/*
 * Add a field's length word and bytes to *@total. Each field counts for at most just over the
 * limit, so the sum cannot wrap. Returns false if the field has a length but no bytes.
 */
static bool count_field(uint64_t *total, const void *bytes, size_t length)
{
	*total += sizeof(__le32) + weir_min(length, WEIR_RECORD_MAX + 1);
	return bytes || !length;
}

int weir_prepare_record(struct weir_prepared *prepared, const struct weir_message *message,
			uint32_t limit)
{
	uint32_t flags = message->flags & RECORD_FLAGS;
	uint64_t extras = flags & WEIR_HAS_EVENT_TIME ? sizeof(__le64) : 0;

	if ((message->flags & ~(RECORD_FLAGS | WEIR_TO_PARTITION)) ||
	    (!message->value && message->value_length) || (!message->key && message->key_length) ||
	    (!message->headers && message->header_count))
		return -EINVAL;
	if (!message->value)
		flags |= WEIR_RECORD_NO_VALUE;
	if (message->key) {
		flags |= WEIR_RECORD_KEY;
		count_field(&extras, message->key, message->key_length);
	}
	if (message->header_count) {
		flags |= WEIR_RECORD_HEADERS;
		extras += sizeof(__le32);
	}
	for (size_t i = 0; i < message->header_count && extras <= limit; i++) {
		const struct weir_header *header = &message->headers[i];

		if (!count_field(&extras, header->name, header->name_length) ||
		    !count_field(&extras, header->value, header->value_length))
			return -EINVAL;
	}
	extras = weir_pad(extras);
	if (extras > limit || message->value_length > limit - extras)
		return -EMSGSIZE;

	*prepared = (struct weir_prepared){
		.message = message,
		.value = message->value,
		.cookie = message->cookie,
		.sequence = message->sequence,
		.value_length = message->value_length,
		.info = flags | (extras / 8) << WEIR_RECORD_EXTRAS_SHIFT,
	};
	return 0;
}

static uint8_t *put(uint8_t *at, const void *bytes, size_t length)
{
	return bytes ? mempcpy(at, bytes, length) : at;
}

static uint8_t *put_u32(uint8_t *at, uint32_t value)
{
	__le32 raw = weir_to_le32(value);

	return put(at, &raw, sizeof(raw));
}

void weir_encode_extras(uint8_t *at, const struct weir_prepared *prepared)
{
	const struct weir_message *message = prepared->message;
	uint32_t length = weir_prepared_extras_length(prepared);

	if (prepared->extras) {
		memcpy(at, prepared->extras, length);
		return;
	}
	memset(at + length - 8, 0, 8);
	if (prepared->info & WEIR_RECORD_EVENT_TIME) {
		__le64 time = weir_to_le64(message->event_time);

		at = put(at, &time, sizeof(time));
	}
	if (prepared->info & WEIR_RECORD_KEY) {
		at = put_u32(at, message->key_length);
		at = put(at, message->key, message->key_length);
	}
	if (prepared->info & WEIR_RECORD_HEADERS)
		at = put_u32(at, message->header_count);
	for (size_t i = 0; i < message->header_count; i++) {
		const struct weir_header *header = &message->headers[i];

		at = put_u32(at, header->name_length);
		at = put_u32(at, header->value ? header->value_length : WEIR_ABSENT);
		at = put(at, header->name, header->name_length);
		at = put(at, header->value, header->value_length);
	}
}
