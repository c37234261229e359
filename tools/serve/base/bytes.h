/* SPDX-License-Identifier: MIT */
/* A client's string or bytes, which may hold a NUL and do not end with one. */
#ifndef WEIR_SERVE_BYTES_H
#define WEIR_SERVE_BYTES_H

#include "../../common/report.h"

/* NULL @data is the protocol's null, which differs from empty. */
struct bytes {
	const char *data;
	size_t length;
};

/* The two arguments of a "%.*s". */
#define BYTES_ARGS(bytes) (int)(bytes).length, (bytes).data ?: ""

static inline struct bytes bytes_of(const char *text)
{
	return (struct bytes){ text, text ? strlen(text) : 0 };
}

/* To these three, null is the same as empty. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
	size_t common = a.length < b.length ? a.length : b.length;

	return (common ? memcmp(a.data, b.data, common) : 0) ?: COMPARE(a.length, b.length);
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
	return a.length == b.length && !bytes_compare(a, b);
}

static inline bool bytes_are(struct bytes bytes, const char *text)
{
	return bytes_equal(bytes, bytes_of(text));
}

/* A copy on the heap, with a NUL after it. Null stays null. */
static inline struct bytes bytes_copy(struct bytes bytes)
{
	char *copy;

	if (!bytes.data)
		return bytes;
	copy = must(malloc(bytes.length + 1));
	*(char *)mempcpy(copy, bytes.data, bytes.length) = '\0';
	return (struct bytes){ copy, bytes.length };
}

static inline void bytes_free(struct bytes *bytes)
{
	free((char *)bytes->data);
	*bytes = (struct bytes){};
}

#endif /* WEIR_SERVE_BYTES_H */
