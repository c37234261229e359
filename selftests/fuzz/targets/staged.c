// SPDX-License-Identifier: GPL-2.0
/* Entries in a staging ring. What becomes of them must not depend on where the ring wraps. */
#include <weir/staged.h>

#include "core/encode.h"
#include "fuzz/fuzz.h"

#define RING_SIZE 1024
#define MAX_RECORD 250

/* A record that the kernel takes is one that the library would send, within the same limit. */
static void check_resending(struct weir_span bytes)
{
	struct weir_header headers[RING_SIZE / 8];
	struct weir_message message = WEIR_INIT(weir_message, .headers = headers);
	struct weir_header_view header;
	struct weir_record_view record;
	struct weir_span rest = bytes;
	struct weir_prepared prepared;
	int result;

	CHECK(weir_record_next(&rest, &record) && !rest.left);
	message.value = record.value;
	message.value_length = record.value_length;
	message.key = record.key;
	message.key_length = record.key_length;
	message.flags = record.flags & WEIR_RECORD_EVENT_TIME;
	while (weir_header_next(&record.headers, &header))
		headers[message.header_count++] =
			(struct weir_header){ (const char *)header.name, header.name_length,
					      header.value, header.value_length };
	CHECK_EQ(record.header_count, message.header_count);
	result = weir_prepare_record(&prepared, &message, MAX_RECORD);
	/* The library refuses a delay that makes no sense, as the module does after this check. */
	if (result == -EDOM)
		return;
	CHECK(result >= 0);
	CHECK(weir_prepared_length(&prepared) <= bytes.left);
}

/* Returns how many bytes of @entries were in good ones, with their start at @at of the ring. */
static size_t drain(struct weir_span entries, uint32_t at)
{
	uint8_t *ring = must(calloc(1, RING_SIZE));
	size_t first = MIN(entries.left, RING_SIZE - at), good = 0;
	struct weir_staged header;

	memcpy(ring + at, entries.at, first);
	memcpy(ring, entries.at + first, entries.left - first);
	while (entries.left && weir_staged_parse(ring, RING_SIZE, at, entries.left, &header)) {
		const uint8_t *entry = weir_take(&entries, header.length);
		uint32_t length = header.length - sizeof(header);
		uint8_t *copy = must(malloc(length));
		bool timed = false;
		int error = weir_staged_take(ring, RING_SIZE, at, copy, length, MAX_RECORD, &timed);

		CHECK(entry && !memcmp(entry, &header, offsetof(struct weir_staged, cookie)));
		CHECK(!memcmp(entry + sizeof(header), copy, length));
		if (error >= 0) {
			check_resending((struct weir_span){ copy, length });
			good += header.length;
		}
		free(copy);
		at = (at + header.length) % RING_SIZE;
	}
	free(ring);
	return good;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	const struct weir_span entries = { data, MIN(size, RING_SIZE) };
	size_t good = drain(entries, 0);

	/* In each word of the first entry's header, and at the start of its record. */
	for (uint32_t before_end = 8; before_end <= WEIR_STAGED_MIN + 8; before_end += 8)
		CHECK_EQ(good, drain(entries, RING_SIZE - before_end));
	return good && good == entries.left;
}
