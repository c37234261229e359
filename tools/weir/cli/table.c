// SPDX-License-Identifier: GPL-2.0
/* Columns as wide as their widest cell. */
#include "../../common/report.h"
#include "../../common/text.h"
#include "table.h"

#define COLUMN_GAP 2

void table_add(struct table *table, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	*APPEND(table->cells, table->count) = vformat_text(format, arguments);
	va_end(arguments);
}

void table_add_headings(struct table *table, const char *headings)
{
	while (*headings) {
		int length = (int)strcspn(headings, " ");

		table_add(table, "%.*s", length, headings);
		headings += length + (headings[length] == ' ');
	}
}

void table_print(struct table *table)
{
	size_t columns = strlen(table->alignment);
	size_t *widths = must(calloc(columns, sizeof(*widths)));

	for (size_t i = 0; i < table->count; i++)
		if (strlen(table->cells[i]) > widths[i % columns])
			widths[i % columns] = strlen(table->cells[i]);

	for (size_t i = 0; i < table->count; i++) {
		size_t column = i % columns, length = strlen(table->cells[i]);
		int padding = (int)(widths[column] - length);
		bool right = table->alignment[column] == 'r';

		printf("%*s", right ? padding : 0, "");
		put_escaped(stdout, table->cells[i], length);
		if (column == columns - 1)
			putchar('\n');
		else
			printf("%*s", (right ? 0 : padding) + COLUMN_GAP, "");
		free(table->cells[i]);
	}
	free(widths);
	free(table->cells);
}
