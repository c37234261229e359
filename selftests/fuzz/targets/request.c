// SPDX-License-Identifier: GPL-2.0
/* A request to the gateway, less its length. What is decoded must survive being encoded again. */
#include "../../../tools/serve/wire/messages.h"
#include "fuzz/fuzz.h"

/* Above the largest item of an array, whose encoding takes at least a byte. */
#define ITEM_SIZE_MAX 256
#define ARENA_OVERHEAD (64 * KIB)

static void check_struct(const struct wire_field *layout, struct weir_span input, const char *first,
			 const char *second);

static void check_value(const struct wire_field *field, struct weir_span input, const void *first,
			const void *second)
{
	const struct bytes *a = first, *b = second;

	switch (field->kind) {
	case WIRE_STRUCT:
		check_struct(field->layout(), input, first, second);
		break;
	case WIRE_STRING:
	case WIRE_BYTES:
	case WIRE_RECORDS:
		CHECK(!a->length || lies_in(input, a->data, a->length));
		CHECK(a->data || field->nullable);
		CHECK(field->kind != WIRE_STRING || a->length <= INT16_MAX);
		CHECK(same_bytes(a->data, a->length, b->data, b->length));
		break;
	default:
		CHECK(!memcmp(first, second, field->size));
	}
}

static void check_struct(const struct wire_field *layout, struct weir_span input, const char *first,
			 const char *second)
{
	for (const struct wire_field *field = layout; field->name; field++) {
		struct wire_array a, b;

		if (!field->is_array) {
			check_value(field, input, first + field->offset, second + field->offset);
			continue;
		}
		memcpy(&a, first + field->offset, sizeof(a));
		memcpy(&b, second + field->offset, sizeof(b));
		CHECK(a.count == b.count && !a.items == !b.items);
		for (size_t i = 0; i < a.count; i++)
			check_value(field, input, (char *)a.items + i * field->size,
				    (char *)b.items + i * field->size);
	}
}

/* On the heap with no byte to spare, where the sanitizer sees a read past the end. */
static struct bytes join(struct wire_output output)
{
	char *bytes = must(malloc(output.length)), *end = bytes;

	for (size_t i = 0; i < output.count; i++)
		end = mempcpy(end, output.pieces[i].iov_base, output.pieces[i].iov_len);
	CHECK_EQ(output.length, end - bytes);
	return (struct bytes){ bytes, output.length };
}

static void check_round_trip(struct arena *arena, const struct request_header *header,
			     struct weir_span input, const void *body)
{
	const struct api *api = header->api;
	struct wire_version version = { header->version, header->version >= api->flexible_since };
	struct bytes encoded = join(wire_encode(arena, 0, api->request_layout(), version, body));
	void *again = arena_alloc(arena, api->request_size);
	struct bytes rest = encoded;

	CHECK(encoded.length < input.left);
	CHECK(!wire_decode(arena, &rest, api->request_layout(), version, again));
	CHECK(!rest.length);
	check_struct(api->request_layout(), input, body, again);
	bytes_free(&encoded);
}

static void check_reply(struct arena *arena, const struct request_header *header, const void *body)
{
	void *response = arena_alloc(arena, header->api->response_size);
	struct bytes frame;
	uint32_t start[2];

	if (header->api->key == API_api_versions)
		answer_api_versions(arena, header, body, response);
	frame = join(encode_response(arena, header, response));
	memcpy(start, frame.data, sizeof(start));
	CHECK_EQ(frame.length - sizeof(start[0]), be32toh(start[0]));
	CHECK_EQ(header->correlation_id, (int32_t)be32toh(start[1]));
	bytes_free(&frame);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct weir_span input = { data, size };
	struct request_header header;
	struct arena arena = {};
	const char *fault;
	void *body;

	fault = decode_request(&arena, (struct bytes){ (const char *)data, size }, &header, &body);
	CHECK(arena.bytes <= ARENA_OVERHEAD + size * ITEM_SIZE_MAX);
	if (!fault) {
		CHECK(lies_in(input, header.client_id.data, header.client_id.length));
		if (header.version >= header.api->oldest && header.version <= header.api->newest)
			check_round_trip(&arena, &header, input, body);
		else
			CHECK_EQ(API_api_versions, header.api->key);
		check_reply(&arena, &header, body);
	}
	arena_free(&arena);
	return !fault;
}
