// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <weir/delay.h>

#include "encode.h"

#define RECORD_FLAGS (WEIR_HAS_EVENT_TIME | WEIR_CONTINUED | WEIR_UNTERMINATED)
#define DELAY_FLAGS (WEIR_AFTER_DELAY | WEIR_AT_TIME)

/* The header that says when a message with one of DELAY_FLAGS is due. */
struct delay_header {
	struct weir_header header;
	char digits[sizeof("18446744073709551615")];
};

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

/* False if the delay is over its limit. */
static bool make_delay_header(struct delay_header *made, const struct weir_message *message)
{
	bool is_time = message->flags & WEIR_AT_TIME;
	const char *name = is_time ? WEIR_HEADER_AT : WEIR_HEADER_DELAY;
	uint64_t ms = is_time ? 0 : message->delay_ms;

	/* Round up, so that it is never early. */
	if (is_time && message->due_time > 0)
		ms = (message->due_time - 1) / NSEC_PER_MSEC + 1;
	made->header = (struct weir_header){
		name,
		strlen(name),
		made->digits,
		snprintf(made->digits, sizeof(made->digits), "%" PRIu64, ms),
	};
	return ms <= weir_delay_limit(is_time);
}

/* For a message with further flags: the bytes that they add to its extras, or an error. */
static __attribute__((noinline)) int measure_delay(const struct weir_message *message)
{
	uint32_t flags = message->flags & ~(RECORD_FLAGS | WEIR_TO_PARTITION);
	struct delay_header made;

	if ((flags != WEIR_AFTER_DELAY && flags != WEIR_AT_TIME) ||
	    message->size < sizeof(*message))
		return -EINVAL;
	if (!make_delay_header(&made, message))
		return -EDOM;
	return (int)((message->header_count ? 2 : 3) * sizeof(__le32) + made.header.name_length +
		     made.header.value_length);
}

/* For a header that gives a delay, and that the caller has made itself. */
static __attribute__((noinline)) bool is_valid_delay(const struct weir_header *header)
{
	const struct weir_header_view view = {
		.value = header->value,
		.name_length = header->name_length,
		.value_length = weir_min(header->value_length, WEIR_RECORD_MAX),
	};

	return weir_delay_parse(&view, &(struct weir_delay){ 0 });
}

int weir_prepare_record(struct weir_prepared *prepared, const struct weir_message *message,
			uint32_t limit)
{
	uint32_t flags = message->flags & RECORD_FLAGS;
	uint64_t extras = flags & WEIR_HAS_EVENT_TIME ? sizeof(__le64) : 0;
	int delayed = 0;

	if (unlikely(message->flags & ~(RECORD_FLAGS | WEIR_TO_PARTITION))) {
		int length = measure_delay(message);

		if (length < 0)
			return length;
		flags |= WEIR_RECORD_HEADERS;
		extras += length;
		delayed = 1;
	}
	if ((!message->value && message->value_length) || (!message->key && message->key_length) ||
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
		if (unlikely(weir_names_delay(header->name, header->name_length))) {
			if (!is_valid_delay(header))
				return -EDOM;
			delayed = 1;
		}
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
	return delayed;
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

static __always_inline uint8_t *put_header(uint8_t *at, const struct weir_header *header)
{
	at = put_u32(at, header->name_length);
	at = put_u32(at, header->value ? header->value_length : WEIR_ABSENT);
	at = put(at, header->name, header->name_length);
	return put(at, header->value, header->value_length);
}

static __attribute__((noinline)) void put_delay(uint8_t *at, const struct weir_message *message)
{
	struct delay_header made;

	make_delay_header(&made, message);
	put_header(at, &made.header);
}

/* The delay comes last, so that it counts in place of any that the caller's headers give. */
static void put_headers(uint8_t *at, const struct weir_message *message)
{
	bool delayed = message->flags & DELAY_FLAGS;

	at = put_u32(at, message->header_count + delayed);
	for (size_t i = 0; i < message->header_count; i++)
		at = put_header(at, &message->headers[i]);
	if (unlikely(delayed))
		put_delay(at, message);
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
		put_headers(at, message);
}
