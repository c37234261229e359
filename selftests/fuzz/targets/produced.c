// SPDX-License-Identifier: GPL-2.0
/* A Kafka producer's batch, after a byte that chooses the topic's rules. Its CRC is corrected. */
#include <weir/format.h>

#include "../../../tools/serve/records/read.h"
#include "../../../tools/serve/records/unpack.h"
#include "fuzz/fuzz.h"

#define PRODUCE_VERSION 11
/* Larger results go unchecked, since a few bytes can ask for 64 MiB. */
#define UNPACKED_MAX (256 * KIB)

enum {
	LOG_APPEND_TIME = 1,
	NEEDS_KEYS = 2,
	KEEP_CRC = 4
};

/* These three read Kafka's records again, with none of the gateway's code. */
static uint64_t take_varlong(struct weir_span *input)
{
	const uint8_t *byte;
	uint64_t value = 0;
	int shift = 0;

	do {
		byte = weir_take(input, 1);
		CHECK(byte && shift < 64);
		value |= (uint64_t)(*byte & 0x7f) << shift;
		shift += 7;
	} while (*byte & 0x80);
	return value;
}

static struct weir_span take_sized(struct weir_span *input)
{
	uint32_t zigzag = take_varlong(input);
	struct weir_span taken = {};

	if (!(zigzag & 1)) {
		taken = (struct weir_span){ weir_take(input, zigzag / 2), zigzag / 2 };
		CHECK(taken.at);
	}
	return taken;
}

static void check_sized(struct weir_span *input, const void *stored, size_t length)
{
	struct weir_span sent = take_sized(input);

	CHECK(same_bytes(sent.at, sent.left, stored, length));
}

static void check_record(struct weir_span sent, struct weir_record_view *stored, uint64_t base_time,
			 const struct batch_rules *rules)
{
	const uint32_t allowed = WEIR_RECORD_KEY | WEIR_RECORD_HEADERS | WEIR_RECORD_NO_VALUE;
	struct weir_header_view header;
	uint64_t delta;

	CHECK(weir_take(&sent, 1));
	delta = take_varlong(&sent);
	CHECK_EQ(rules->log_append_time ? 0 : WEIR_RECORD_EVENT_TIME, stored->flags & ~allowed);
	if (!rules->log_append_time) {
		CHECK_EQ(0, stored->event_time % NS_PER_MS);
		CHECK_EQ(base_time + (delta & 1 ? ~(delta / 2) : delta / 2),
			 stored->event_time / NS_PER_MS);
	}
	take_varlong(&sent);
	CHECK(stored->key || !rules->needs_keys);
	check_sized(&sent, stored->key, stored->key_length);
	check_sized(&sent, stored->value, stored->value_length);
	CHECK_EQ((uint32_t)take_varlong(&sent), 2ULL * stored->header_count);
	while (weir_header_next(&stored->headers, &header)) {
		check_sized(&sent, header.name, header.name_length);
		check_sized(&sent, header.value, header.value_length);
	}
	CHECK(!sent.left);
}

static void check_records(const struct batch_header *header, struct weir_span sent,
			  const struct converted *converted, const struct batch_rules *rules)
{
	struct weir_span stored = { converted->records, converted->length };
	struct weir_record_view record;

	CHECK_EQ(be32toh(header->count), converted->count);
	CHECK(weir_records_valid(stored, converted->count));
	while (weir_record_next(&stored, &record))
		check_record(take_sized(&sent), &record, be64toh(header->base_timestamp), rules);
	CHECK(!sent.left);
}

/* The gateway's own buffers are mappings, in which the sanitizer would see no overrun. */
static struct weir_span unpack_exactly(enum codec codec, struct bytes packed)
{
	static char roomy[UNPACKED_MAX];
	ssize_t length = unpack(codec, packed, roomy, sizeof(roomy));
	char *exact;

	if (length <= 0)
		return (struct weir_span){};
	exact = must(malloc(length));
	CHECK(unpack(codec, packed, exact + 1, length - 1) < 0);
	memcpy(exact, roomy, length);
	return (struct weir_span){ (uint8_t *)exact, length };
}

static bool convert(struct bytes batch, const struct batch_rules *rules)
{
	const struct batch_header *header = (const void *)batch.data;
	struct bytes body = { batch.data + sizeof(*header), batch.length - sizeof(*header) };
	enum codec codec = be16toh(header->attributes) & BATCH_CODEC;
	struct weir_span records = { (const uint8_t *)body.data, body.length };
	struct produced_partition response = {};
	struct converted converted;
	struct arena arena = {};
	bool accepted;

	if (codec)
		records = unpack_exactly(codec, body);
	accepted = batch_convert(batch, rules, &converted, &arena, &response);
	CHECK(accepted == !response.error_code);
	if (accepted && records.at)
		check_records(header, records, &converted, rules);
	batch_release(&converted);
	arena_free(&arena);
	if (codec)
		free((void *)records.at);
	return accepted;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct batch_rules rules = { MIB, INT64_MAX, INT64_MAX, false, false };
	struct batch_header *header;
	struct bytes batch;
	bool accepted;

	if (size < 2)
		return false;
	rules.log_append_time = data[0] & LOG_APPEND_TIME;
	rules.needs_keys = data[0] & NEEDS_KEYS;
	header = memcpy(must(malloc(size - 1)), data + 1, size - 1);
	batch = (struct bytes){ (const char *)header, size - 1 };
	if (batch.length >= sizeof(*header) && !(data[0] & KEEP_CRC)) {
		header->length = htobe32(batch.length - BATCH_PREFIX);
		header->crc = htobe32(batch_crc(header, batch.length));
	}
	batch_is_transactional(batch);
	accepted = !batch_find(&batch, PRODUCE_VERSION) && convert(batch, &rules);
	free(header);
	return accepted;
}
