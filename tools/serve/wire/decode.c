// SPDX-License-Identifier: MIT
/* From a client's bytes to a struct. */
#include "codec.h"

struct decoder {
	struct arena *arena;
	struct bytes input;
	struct wire_version version;
	size_t items;
	const char *fault; /* the first; from then on the input is empty, and reads give 0 */
};

static void refuse(struct decoder *decoder, const char *fault)
{
	decoder->fault = decoder->fault ?: fault;
	decoder->input.length = 0;
}

static const char *take(struct decoder *decoder, size_t length)
{
	const char *taken = decoder->input.data;

	if (length > decoder->input.length) {
		refuse(decoder, "it ends inside a field");
		return NULL;
	}
	decoder->input.data += length;
	decoder->input.length -= length;
	return taken;
}

static int64_t take_integer(struct decoder *decoder, size_t size)
{
	const char *bytes = take(decoder, size);
	uint64_t value;

	if (!bytes)
		return 0;
	value = bytes[0] & 0x80 ? UINT64_MAX : 0;
	for (size_t i = 0; i < size; i++)
		value = value << 8 | (uint8_t)bytes[i];
	return value;
}

static uint32_t take_varint(struct decoder *decoder)
{
	uint32_t value = 0;

	for (int shift = 0; shift < 32; shift += 7) {
		uint8_t byte = take_integer(decoder, 1);

		value |= (uint32_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	refuse(decoder, "a varint is longer than five bytes");
	return 0;
}

/* Negative for null, or after a fault. Every item takes a byte, so this bounds counts too. */
static int64_t take_length(struct decoder *decoder, size_t size, bool allows_null)
{
	int64_t length = decoder->version.flexible ? (int64_t)take_varint(decoder) - 1 :
						     take_integer(decoder, size);

	if (length < 0 && !allows_null)
		refuse(decoder, "a field is null that must not be");
	else if (length > (int64_t)decoder->input.length)
		refuse(decoder, "a field is longer than the message");
	return decoder->fault ? -1 : length;
}

static struct bytes take_bytes(struct decoder *decoder, const struct wire_field *field)
{
	bool is_string = field->kind == WIRE_STRING;
	int64_t length = take_length(decoder, is_string ? 2 : 4,
				     !field->is_array && wire_allows_null(decoder->version, field));

	if (is_string && length > INT16_MAX)
		refuse(decoder, "a string is longer than 32,767 bytes");
	if (length < 0 || decoder->fault)
		return (struct bytes){};
	return (struct bytes){ take(decoder, length), length };
}

static void store_integer(const struct wire_field *field, int64_t integer, void *value)
{
	switch (field->kind) {
	case WIRE_BOOL:
		*(bool *)value = integer;
		break;
	case WIRE_INT8:
		*(int8_t *)value = integer;
		break;
	case WIRE_INT16:
		*(int16_t *)value = integer;
		break;
	case WIRE_INT32:
		*(int32_t *)value = integer;
		break;
	case WIRE_INT64:
		*(int64_t *)value = integer;
		break;
	}
}

static void decode_struct(struct decoder *decoder, const struct wire_field *layout, char *value);

static void decode_value(struct decoder *decoder, const struct wire_field *field, void *value)
{
	const char *bytes;

	switch (field->kind) {
	case WIRE_STRUCT:
		decode_struct(decoder, field->layout(), value);
		break;
	case WIRE_STRING:
	case WIRE_BYTES:
	case WIRE_RECORDS:
		*(struct bytes *)value = take_bytes(decoder, field);
		break;
	case WIRE_UUID:
		bytes = take(decoder, field->size);
		if (bytes)
			memcpy(value, bytes, field->size);
		break;
	default:
		store_integer(field, take_integer(decoder, field->size), value);
	}
}

static struct wire_array decode_array(struct decoder *decoder, const struct wire_field *field)
{
	int64_t count = take_length(decoder, 4, wire_allows_null(decoder->version, field));
	char *items;

	if (count > (int64_t)(WIRE_ITEMS_MAX - decoder->items))
		refuse(decoder, "its arrays have more than 200,000 items");
	if (count < 0 || decoder->fault)
		return (struct wire_array){};
	decoder->items += count;
	items = arena_alloc(decoder->arena, count * field->size);
	for (int64_t i = 0; i < count && !decoder->fault; i++)
		decode_value(decoder, field, items + i * field->size);
	return (struct wire_array){ items, count };
}

static void store_default(const struct wire_field *field, void *value)
{
	if (field->is_array)
		memset(value, 0, sizeof(struct wire_array));
	else if (field->kind == WIRE_STRING || field->kind == WIRE_BYTES)
		*(struct bytes *)value = bytes_of(field->nullable ? NULL : "");
	else
		store_integer(field, field->default_value, memset(value, 0, field->size));
}

static void skip_tagged_fields(struct decoder *decoder)
{
	uint32_t count = take_varint(decoder);

	if (count > WIRE_ITEMS_MAX - decoder->items)
		refuse(decoder, "it has more than 200,000 items and tagged fields");
	for (; count && !decoder->fault; count--) {
		decoder->items++;
		take_varint(decoder);
		take(decoder, take_varint(decoder));
	}
}

static void decode_struct(struct decoder *decoder, const struct wire_field *layout, char *value)
{
	for (const struct wire_field *field = layout; field->name; field++) {
		struct wire_array array;

		if (!wire_has_field(decoder->version, field)) {
			store_default(field, value + field->offset);
		} else if (field->is_array) {
			/* Copied, since each array is declared with a type of its own. */
			array = decode_array(decoder, field);
			memcpy(value + field->offset, &array, sizeof(array));
		} else {
			decode_value(decoder, field, value + field->offset);
		}
	}
	if (decoder->version.flexible)
		skip_tagged_fields(decoder);
}

const char *wire_decode(struct arena *arena, struct bytes *input, const struct wire_field *layout,
			struct wire_version version, void *value)
{
	struct decoder decoder = { .arena = arena, .input = *input, .version = version };

	decode_struct(&decoder, layout, value);
	*input = decoder.input;
	return decoder.fault;
}
