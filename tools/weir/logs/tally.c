// SPDX-License-Identifier: GPL-2.0
/* Counting lines by a field's text. */
#include <search.h>
#include <sys/param.h>

#include "../../common/usage.h"
#include "../record/log_fields.h"
#include "tally.h"

struct tally_row {
	struct text value;
	uint64_t count;
};

void tally_start(struct tally *tally, const char *field)
{
	const struct weir_record nothing = { 0 };
	const struct weir_sender nobody = { 0 };
	char *sql = format_text("%s IS NULL", field), *text = NULL;
	size_t length;

	tally->field = field;
	if (strcmp(field, "topic") != 0 && strcmp(field, "application") != 0 &&
	    strcmp(field, "severity") != 0 &&
	    ((strpbrk(field, " (") && !strchr(field, '"')) ||
	     weir_filter_compile(&tally->filter, NULL, sql, NULL) ||
	     weir_filter_field(tally->filter, &nothing, NULL, &nobody, &text, &length) < 0))
		usage_error("--count-by takes one field, such as %s, not '%s'",
			    "unit, application, severity, topic, uid or json.status", field);
	free(text);
	free(sql);
}

/* Lines that lack the field come last. */
static int compare_values(const void *a, const void *b)
{
	struct text x = ((const struct tally_row *)a)->value,
		    y = ((const struct tally_row *)b)->value;

	if (!x.bytes || !y.bytes)
		return COMPARE(!x.bytes, !y.bytes);
	return memcmp(x.bytes, y.bytes, MIN(x.length, y.length)) ?: COMPARE(x.length, y.length);
}

static void count(struct tally *tally, struct text value)
{
	struct tally_row key = { value, 0 }, *row,
			 **found = tfind(&key, &tally->tree, compare_values);

	if (found) {
		(*found)->count++;
		return;
	}
	row = must(malloc(sizeof(*row) + value.length));
	*row = (struct tally_row){ value, 1 };
	if (value.bytes)
		row->value.bytes = memcpy(row + 1, value.bytes, value.length);
	must(tsearch(row, &tally->tree, compare_values));
	/* The array doubles at each power of two. */
	if (!(tally->count & (tally->count - 1)))
		tally->rows = must(reallocarray(tally->rows, 2 * tally->count + 1, sizeof(void *)));
	tally->rows[tally->count++] = row;
}

void tally_add(struct tally *tally, const struct log_entry *entry, const char *topic)
{
	const struct record_view view = entry_view(entry);
	struct log_fields fields;
	const char *name = topic;
	size_t length = 0;
	char *text;

	if (tally->filter) {
		if (weir_filter_field(tally->filter, &entry->record, entry->headers, &entry->sender,
				      &text, &length) < 0)
			must(NULL);
		count(tally, (struct text){ text, length });
		free(text);
		return;
	}
	fields = log_fields_of(&view);
	if (!strcmp(tally->field, "severity"))
		name = severity_names[fields.severity < 0 ? USUAL_SEVERITY : fields.severity];
	count(tally, strcmp(tally->field, "application") ? (struct text){ name, strlen(name) } :
							   log_program(&fields, &entry->sender));
}

static int compare_counts(const void *a, const void *b)
{
	const struct tally_row *x = *(struct tally_row *const *)a,
			       *y = *(struct tally_row *const *)b;

	return COMPARE(y->count, x->count) ?: compare_values(x, y);
}

void tally_print(struct tally *tally, bool json)
{
	if (tally->count)
		qsort(tally->rows, tally->count, sizeof(void *), compare_counts);
	for (size_t i = 0; i < tally->count; i++) {
		const struct tally_row *row = tally->rows[i];

		if (json) {
			print_json(must(json_pack("{sosI}", "value",
						  json_bytes(row->value.bytes, row->value.length),
						  "count", (json_int_t)row->count)));
			continue;
		}
		printf("%9" PRIu64 " ", row->count);
		put_escaped(stdout, row->value.bytes ?: "-",
			    row->value.bytes ? row->value.length : 1);
		putchar('\n');
	}
	tdestroy(tally->tree, free);
	free(tally->rows);
	weir_filter_free(tally->filter);
}
