/* SPDX-License-Identifier: MIT */
/* Kafka's encoding of a struct, driven by the struct's layout. */
#ifndef WEIR_SERVE_CODEC_H
#define WEIR_SERVE_CODEC_H

#include <sys/uio.h>

#include "../base/arena.h"

/* The most items in all of one message's arrays. A decoded item is far larger than its bytes. */
#define WIRE_ITEMS_MAX 200000

struct uuid {
	uint8_t bytes[16];
};

enum wire_kind {
	WIRE_BOOL,
	WIRE_INT8,
	WIRE_INT16,
	WIRE_INT32,
	WIRE_INT64,
	WIRE_UUID,
	WIRE_STRING,
	WIRE_BYTES,
	WIRE_RECORDS,
	WIRE_STRUCT,
};

/* A layout is an array of these, which ends with one that has no name. */
struct wire_field {
	const char *name;
	const struct wire_field *(*layout)(void); /* of a WIRE_STRUCT */
	uint16_t offset; /* in the C struct */
	uint16_t size; /* of the C value, or of one item */
	uint8_t kind;
	uint8_t since, until, nullable_since;
	int8_t default_value;
	bool is_array, is_error_code, ends, nullable;
};

/* How every array is declared. NULL @items is null; where null is not allowed, it is empty. */
struct wire_array {
	void *items;
	size_t count;
};

/* A flexible version has short lengths, and tagged fields after each struct. */
struct wire_version {
	int16_t number;
	bool flexible;
};

static inline bool wire_has_field(struct wire_version version, const struct wire_field *field)
{
	return version.number >= field->since && (!field->ends || version.number <= field->until);
}

static inline bool wire_allows_null(struct wire_version version, const struct wire_field *field)
{
	return field->nullable && version.number >= field->nullable_since;
}

/*
 * Fill @value from the start of @input, and move @input past it. Strings and bytes point into the
 * input, and arrays into @arena. Returns NULL, or what is wrong with the input.
 */
const char *wire_decode(struct arena *arena, struct bytes *input, const struct wire_field *layout,
			struct wire_version version, void *value);

/* Encoded bytes, in pieces for writev(). */
struct wire_output {
	struct iovec *pieces;
	size_t count;
	size_t length;
	bool has_error; /* some ERROR_CODE field is not 0 */
};

/*
 * Encode @value into @arena, after @headroom zeroed bytes. Long RECORDS fields become pieces of
 * their own and are not copied; without one there is a single piece. A string is cut at 32,767.
 */
struct wire_output wire_encode(struct arena *arena, size_t headroom,
			       const struct wire_field *layout, struct wire_version version,
			       const void *value);
/* The same in one piece, for a layout that has no versions and no RECORDS field. */
struct bytes wire_encode_bytes(struct arena *arena, const struct wire_field *layout,
			       const void *value);

#endif /* WEIR_SERVE_CODEC_H */
