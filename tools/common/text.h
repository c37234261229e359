/* SPDX-License-Identifier: GPL-2.0 */
/* Bytes, numbers and times as people and JSON readers should see them. */
#ifndef WEIR_TEXT_H
#define WEIR_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <jansson.h>

/* Returned by value, so that several can be arguments of one call. */
struct words {
	char text[48];
};

struct unit {
	const char *name;
	uint64_t scale;
};

/* Each is in falling order and ends with an empty entry. Durations are in milliseconds. */
extern const struct unit size_units[], duration_units[];
/* By enum weir_when_full, and ending with NULL. */
extern const char *const when_full_names[];

/* Cut to fit. */
__attribute__((format(printf, 1, 2))) struct words format_words(const char *format, ...);
struct words size_words(uint64_t bytes);
struct words duration_words(uint64_t ms);
/* RFC 3339, in UTC, to the nanosecond. */
struct words time_words(int64_t ns);

/* Spells out whatever could drive a terminal. Tabs stay. */
void put_escaped(FILE *out, const void *bytes, size_t length);
/* As put_escaped() prints it, and so valid UTF-8. The caller frees it. */
char *escape_text(const char *text, size_t length);
/* To standard output: escaped on a terminal, and otherwise exact. */
void print_bytes(const void *bytes, size_t length);
bool output_is_terminal(void);

/* A string if @bytes is UTF-8, else {"base64": ...}; null for NULL. */
json_t *json_bytes(const void *bytes, size_t length);
/* Both take over @value. */
void json_put(json_t *object, const char *name, json_t *value);
void json_push(json_t *array, json_t *value);
void json_put_number(json_t *object, const char *name, uint64_t number);
/* Prints @value on one line of standard output, and frees it. */
void print_json(json_t *value);

/* Cells are added row by row. */
struct table {
	/* A letter a column: l for left-aligned, r for right-aligned. */
	const char *alignment;
	char **cells;
	size_t count;
};

__attribute__((format(printf, 2, 3))) void table_add(struct table *table, const char *format, ...);
/* Adds each of the words, which single spaces part. */
void table_add_headings(struct table *table, const char *headings);
/* Prints the table, and frees its cells. */
void table_print(struct table *table);

#endif /* WEIR_TEXT_H */
