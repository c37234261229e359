// SPDX-License-Identifier: GPL-2.0
/* Comparing the headers that a filter names with those that records have. */
#include <weir/pieces.h>
#include <weir/severity.h>

#include "../../common/explain.h"
#include "name_watch.h"
#include "selection.h"

/* Comparing spellings is slow, so only so many records' headers are candidates. */
#define SUGGESTING_RECORDS 256

static bool is_text(const char *text, const void *bytes, size_t length)
{
	return bytes && strlen(text) == length && !memcmp(text, bytes, length);
}

static void consider(struct unseen_name *unseen, const char *name, size_t length)
{
	char *candidate = must(strndup(name, length));

	if (!unseen->value && is_closer(unseen->name, candidate, &unseen->closeness)) {
		free(unseen->suggestion);
		unseen->suggestion = candidate;
	} else {
		free(candidate);
	}
}

static void add_name(struct name_watch *watch, const struct weir_header *header)
{
	static const char *const fields[] = { "value", "size",	 "time", "partition", "offset",
					      "comm",  "cgroup", "unit", "attested",  "relayed" };
	struct unseen_name *unseen;

	/* weir's own headers, such as a drop notice's, are rare, so their absence is no mistake. */
	if (weir_header_starts_with(header->name, header->name_length, "weir."))
		return;
	for (size_t i = 0; i < watch->count; i++)
		if (is_text(watch->unseen[i].name, header->name, header->name_length))
			return;
	unseen = APPEND(watch->unseen, watch->count);
	*unseen = (struct unseen_name){ .name = must(strndup(header->name, header->name_length)) };
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		consider(unseen, fields[i], strlen(fields[i]));
}

void name_watch_start(struct name_watch *watch, const struct weir_filter *filter)
{
	struct weir_header header;
	size_t place = 0;

	*watch = (struct name_watch){ 0 };
	if (filter)
		watch->has_severity = compile_selection(
			&(struct selection){ .sql = WEIR_HEADER_SEVERITY " IS NOT NULL" });
	while (filter && weir_filter_header(filter, &place, &header) > 0) {
		if (!header.value)
			add_name(watch, &header);
		else
			*APPEND(watch->unseen, watch->count) = (struct unseen_name){
				.name = must(strndup(header.name, header.name_length)),
				.value = must(strndup(header.value, header.value_length)),
			};
	}
}

static void forget(struct name_watch *watch, size_t index)
{
	struct unseen_name *unseen = &watch->unseen[index];

	free(unseen->name);
	free(unseen->value);
	free(unseen->suggestion);
	memmove(unseen, unseen + 1, (--watch->count - index) * sizeof(*unseen));
}

static void see_header(struct name_watch *watch, const struct weir_header *header)
{
	for (size_t i = watch->count; i--;) {
		struct unseen_name *unseen = &watch->unseen[i];

		if (is_text(unseen->name, header->name, header->name_length) &&
		    (!unseen->value || is_text(unseen->value, header->value, header->value_length)))
			forget(watch, i);
		else if (watch->records <= SUGGESTING_RECORDS)
			consider(unseen, header->name, header->name_length);
	}
}

void name_watch_see(struct name_watch *watch, const struct record_view *view)
{
	struct weir_header header = { .name = WEIR_HEADER_SEVERITY,
				      .name_length = strlen(WEIR_HEADER_SEVERITY) };
	size_t place = 0;

	watch->records++;
	if (watch->count && weir_level_prefix(view->record->value, view->record->value_length) &&
	    view_passes(view, watch->has_severity))
		see_header(watch, &header);
	while (watch->count && view_next_header(view, &place, &header))
		see_header(watch, &header);
}

void name_watch_report(struct name_watch *watch)
{
	for (; watch->records && watch->count; forget(watch, 0)) {
		const struct unseen_name *unseen = watch->unseen;

		if (unseen->value)
			note("no record that was read had the severity '%s'; the usual ones are %s",
			     unseen->value,
			     "emerg, alert, crit, err, warning, notice, info and debug");
		else if (unseen->suggestion)
			note("no record that was read had a header '%s'; did you mean '%s'?",
			     unseen->name, unseen->suggestion);
		else
			note("no record that was read had a header '%s'", unseen->name);
	}
}

void name_watch_end(struct name_watch *watch)
{
	name_watch_report(watch);
	while (watch->count)
		forget(watch, 0);
	free(watch->unseen);
	weir_filter_free(watch->has_severity);
}
