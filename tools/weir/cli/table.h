/* SPDX-License-Identifier: GPL-2.0 */
/* Tables with aligned columns. */
#ifndef WEIR_CLI_TABLE_H
#define WEIR_CLI_TABLE_H

#include <stddef.h>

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

#endif /* WEIR_CLI_TABLE_H */
