/* SPDX-License-Identifier: GPL-2.0 */
/* As much of Protocol Buffers' wire format as OTLP's logs need. */
#ifndef WEIR_SHIP_PROTOBUF_H
#define WEIR_SHIP_PROTOBUF_H

#include "../weir/record/log_fields.h"

/* Start with zeros, and free @bytes when done. */
struct protobuf {
	uint8_t *bytes;
	size_t length;
	size_t capacity;
};

void protobuf_put_varint(struct protobuf *out, unsigned int field, uint64_t value);
void protobuf_put_fixed64(struct protobuf *out, unsigned int field, uint64_t value);
void protobuf_put_bytes(struct protobuf *out, unsigned int field, struct text bytes);
/* Start a message within another. Give the result to protobuf_end(). */
size_t protobuf_begin(struct protobuf *out, unsigned int field);
void protobuf_end(struct protobuf *out, size_t start);

/* The last such @field of @message. None, or 0, if it is missing or @message is malformed. */
struct text protobuf_get_bytes(struct text message, unsigned int field);
uint64_t protobuf_get_varint(struct text message, unsigned int field);

#endif /* WEIR_SHIP_PROTOBUF_H */
