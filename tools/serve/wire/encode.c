// SPDX-License-Identifier: MIT
/* From a struct to bytes. The struct is walked twice: once to measure, and once to write. */
#include <sys/param.h>

#include "codec.h"

/* Below this, a copy costs less than another piece does in writev(). */
#define LONG_RECORDS 2048

struct encoder {
	struct wire_version version;
	char *buffer; /* NULL while it measures */
	size_t used;
	size_t piece_start; /* in @buffer */
	struct wire_output output;
};

static void put(struct encoder *encoder, const void *bytes, size_t length)
{
	if (encoder->buffer && length)
		memcpy(encoder->buffer + encoder->used, bytes, length);
	encoder->used += length;
}

static void put_integer(struct encoder *encoder, int64_t value, size_t size)
{
	uint64_t big_endian = htobe64(value);

	put(encoder, (char *)(&big_endian + 1) - size, size);
}

static void put_length(struct encoder *encoder, int64_t length, size_t size)
{
	uint32_t varint = length + 1;

	if (!encoder->version.flexible) {
		put_integer(encoder, length, size);
		return;
	}
	for (; varint >= 0x80; varint >>= 7)
		put_integer(encoder, varint | 0x80, 1);
	put_integer(encoder, varint, 1);
}

static void add_piece(struct encoder *encoder, const char *bytes, size_t length)
{
	if (encoder->buffer)
		encoder->output.pieces[encoder->output.count] = (struct iovec){ (char *)bytes,
										length };
	encoder->output.count++;
	encoder->output.length += length;
}

static void end_piece(struct encoder *encoder)
{
	if (encoder->used > encoder->piece_start)
		add_piece(encoder, encoder->buffer ? encoder->buffer + encoder->piece_start : NULL,
			  encoder->used - encoder->piece_start);
	encoder->piece_start = encoder->used;
}

static void put_bytes(struct encoder *encoder, const struct wire_field *field, struct bytes bytes)
{
	bool is_string = field->kind == WIRE_STRING;
	bool is_null = !bytes.data && !field->is_array && wire_allows_null(encoder->version, field);

	if (is_string)
		bytes.length = MIN(bytes.length, INT16_MAX);
	put_length(encoder, is_null ? -1 : (int64_t)bytes.length, is_string ? 2 : 4);
	if (field->kind == WIRE_RECORDS && bytes.length >= LONG_RECORDS) {
		end_piece(encoder);
		add_piece(encoder, bytes.data, bytes.length);
	} else if (bytes.data) {
		put(encoder, bytes.data, bytes.length);
	}
}

static void encode_struct(struct encoder *encoder, const struct wire_field *layout,
			  const char *value);

static void encode_value(struct encoder *encoder, const struct wire_field *field, const void *value)
{
	switch (field->kind) {
	case WIRE_STRUCT:
		encode_struct(encoder, field->layout(), value);
		break;
	case WIRE_STRING:
	case WIRE_BYTES:
	case WIRE_RECORDS:
		put_bytes(encoder, field, *(const struct bytes *)value);
		break;
	case WIRE_INT16:
		encoder->output.has_error |= field->is_error_code && *(const int16_t *)value;
		put_integer(encoder, *(const int16_t *)value, field->size);
		break;
	case WIRE_INT32:
		put_integer(encoder, *(const int32_t *)value, field->size);
		break;
	case WIRE_INT64:
		put_integer(encoder, *(const int64_t *)value, field->size);
		break;
	default:
		put(encoder, value, field->size);
	}
}

static void encode_array(struct encoder *encoder, const struct wire_field *field, const void *value)
{
	struct wire_array array;
	bool is_null;

	memcpy(&array, value, sizeof(array));
	is_null = !array.items && wire_allows_null(encoder->version, field);
	put_length(encoder, is_null ? -1 : (int64_t)array.count, 4);
	for (size_t i = 0; array.items && i < array.count; i++)
		encode_value(encoder, field, (char *)array.items + i * field->size);
}

static void encode_struct(struct encoder *encoder, const struct wire_field *layout,
			  const char *value)
{
	for (const struct wire_field *field = layout; field->name; field++) {
		if (!wire_has_field(encoder->version, field))
			continue;
		if (field->is_array)
			encode_array(encoder, field, value + field->offset);
		else
			encode_value(encoder, field, value + field->offset);
	}
	/* The count of tagged fields. */
	if (encoder->version.flexible)
		put_integer(encoder, 0, 1);
}

struct wire_output wire_encode(struct arena *arena, size_t headroom,
			       const struct wire_field *layout, struct wire_version version,
			       const void *value)
{
	struct encoder measured = { .version = version, .used = headroom }, encoder = measured;

	encode_struct(&measured, layout, value);
	end_piece(&measured);
	encoder.buffer = arena_alloc(arena, measured.used);
	encoder.output.pieces = arena_alloc(arena, measured.output.count * sizeof(struct iovec));
	encode_struct(&encoder, layout, value);
	end_piece(&encoder);
	return encoder.output;
}

struct bytes wire_encode_bytes(struct arena *arena, const struct wire_field *layout,
			       const void *value)
{
	struct wire_output output = wire_encode(arena, 0, layout, (struct wire_version){}, value);

	return (struct bytes){ output.pieces->iov_base, output.length };
}
