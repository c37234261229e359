/* SPDX-License-Identifier: MIT */
/* Finding one field of a JSON text in place. No tree is built, and a number keeps its digits. */
#ifndef WEIR_FILTER_JSON_FIELD_H
#define WEIR_FILTER_JSON_FIELD_H

#include "core/base.h"

/* Objects and arrays within each other. A deeper text counts as no JSON. */
#define WEIR_JSON_DEPTH_MAX 128

/* A string's contents, or any other value as it is written. */
struct weir_json_field {
	const char *text; /* NULL if the field is missing or null, or the text is no JSON */
	size_t length;
	bool escaped; /* it is a string with a backslash in it */
};

/* @path is @path_length bytes of keys or indexes, each ended by a NUL. @text may be changing. */
struct weir_json_field weir_json_find(const char *text, size_t length, const char *path,
				      size_t path_length);
/* Resolve the escapes into @to, which has room for @field.length. Returns the new length. */
size_t weir_json_unescape(char *to, struct weir_json_field field);

#endif /* WEIR_FILTER_JSON_FIELD_H */
