/* SPDX-License-Identifier: MIT */
/* Bytes, numbers and times as people should see them. */
#ifndef WEIR_COMMON_TEXT_H
#define WEIR_COMMON_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Returned by value, so that several can be arguments of one call. */
struct words {
	char text[48];
};

struct unit {
	const char *name;
	uint64_t scale;
};

/* In falling order, and ending with an empty entry. */
extern const struct unit size_units[];
/* By enum weir_when_full, and ending with NULL. */
extern const char *const when_full_names[];

/* Cut to fit. */
__attribute__((format(printf, 1, 2))) struct words format_words(const char *format, ...);
struct words size_words(uint64_t bytes);
struct words duration_words(uint64_t ms);
/* For a time that is running: in whole seconds, rounded up. */
struct words seconds_words(uint64_t ms);
/* RFC 3339, in UTC, to the nanosecond. */
struct words time_words(int64_t ns);

bool is_utf8(const void *bytes, size_t length);
/* Spells out whatever could drive a terminal. Tabs stay. */
void put_escaped(FILE *out, const void *bytes, size_t length);
/* The same for JSON text, with \u escapes. */
void put_escaped_json(FILE *out, const char *text);
/* As put_escaped() prints it, and so valid UTF-8. The caller frees it. */
char *escape_text(const char *text, size_t length);
/* To standard output: escaped on a terminal, and otherwise exact. */
void print_bytes(const void *bytes, size_t length);
bool output_is_terminal(void);

#endif /* WEIR_COMMON_TEXT_H */
