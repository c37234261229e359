// SPDX-License-Identifier: GPL-2.0
/* Each field is a varint of its number and its wire type, and then its value. */
#include <endian.h>

#include "../common/report.h"
#include "protobuf.h"

#define VARINT_MAX 10

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5,
};

static void append(struct protobuf *out, const void *bytes, size_t length)
{
	if (length > out->capacity - out->length) {
		out->capacity = 2 * (out->length + length);
		out->bytes = must(realloc(out->bytes, out->capacity));
	}
	if (length)
		memcpy(out->bytes + out->length, bytes, length);
	out->length += length;
}

static size_t encode_varint(uint8_t *to, uint64_t value)
{
	size_t length = 0;

	for (; value >= 0x80; value >>= 7)
		to[length++] = value | 0x80;
	to[length++] = value;
	return length;
}

static void append_varint(struct protobuf *out, uint64_t value)
{
	uint8_t bytes[VARINT_MAX];

	append(out, bytes, encode_varint(bytes, value));
}

void protobuf_put_varint(struct protobuf *out, unsigned int field, uint64_t value)
{
	append_varint(out, field << 3 | WIRE_VARINT);
	append_varint(out, value);
}

void protobuf_put_fixed64(struct protobuf *out, unsigned int field, uint64_t value)
{
	append_varint(out, field << 3 | WIRE_FIXED64);
	value = htole64(value);
	append(out, &value, sizeof(value));
}

void protobuf_put_bytes(struct protobuf *out, unsigned int field, struct text bytes)
{
	append_varint(out, field << 3 | WIRE_BYTES);
	append_varint(out, bytes.length);
	append(out, bytes.bytes, bytes.length);
}

/* Most messages are short, so one byte is left for the length. */
size_t protobuf_begin(struct protobuf *out, unsigned int field)
{
	protobuf_put_bytes(out, field, (struct text){ 0 });
	return out->length;
}

void protobuf_end(struct protobuf *out, size_t start)
{
	size_t length = out->length - start;
	uint8_t prefix[VARINT_MAX];
	size_t count = encode_varint(prefix, length);

	append(out, prefix, count - 1);
	memmove(out->bytes + start + count - 1, out->bytes + start, length);
	memcpy(out->bytes + start - 1, prefix, count);
}

static bool take_varint(struct text *in, uint64_t *value)
{
	*value = 0;
	for (unsigned int shift = 0; in->length && shift < 64; shift += 7) {
		uint8_t byte = *in->bytes++;

		in->length--;
		*value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return true;
	}
	return false;
}

static void find(struct text in, uint64_t wanted, struct text *bytes, uint64_t *number)
{
	while (in.length) {
		uint64_t tag, value = 0, length = 0;
		bool valid = take_varint(&in, &tag);

		if ((tag & 7) == WIRE_VARINT)
			valid &= take_varint(&in, &value);
		else if ((tag & 7) == WIRE_BYTES)
			valid &= take_varint(&in, &length);
		else if ((tag & 7) == WIRE_FIXED64 || (tag & 7) == WIRE_FIXED32)
			length = (tag & 7) == WIRE_FIXED64 ? 8 : 4;
		else
			valid = false;
		if (!valid || length > in.length) {
			*bytes = (struct text){ 0 };
			*number = 0;
			return;
		}
		if (tag == wanted) {
			*bytes = (struct text){ in.bytes, length };
			*number = value;
		}
		in.bytes += length;
		in.length -= length;
	}
}

struct text protobuf_get_bytes(struct text message, unsigned int field)
{
	struct text bytes = { 0 };
	uint64_t unused;

	find(message, field << 3 | WIRE_BYTES, &bytes, &unused);
	return bytes;
}

uint64_t protobuf_get_varint(struct text message, unsigned int field)
{
	uint64_t number = 0;
	struct text unused;

	find(message, field << 3 | WIRE_VARINT, &unused, &number);
	return number;
}
