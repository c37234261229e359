// SPDX-License-Identifier: GPL-2.0
/* The same search as weir logs makes, by consume's own rules. */
#include "last_lines.h"

#include "../../common/report.h"
#include "../search/history.h"

struct wanted {
	const struct weir_filter *filter;
	int64_t since;
	int64_t until;
};

static bool is_wanted(const struct record_view *view, void *context)
{
	const struct wanted *wanted = context;

	return view->record->time >= wanted->since && view->record->time <= wanted->until &&
	       (!wanted->filter || view_passes(view, wanted->filter));
}

int find_last_lines(const struct sources *sources, const struct weir_filter *filter, int64_t until,
		    uint64_t count, struct places *places)
{
	bool has_since = sources->options.whence == WEIR_SEEK_TIME;
	struct wanted wanted = { filter, has_since ? (int64_t)sources->options.from : INT64_MIN,
				 until };
	struct history *history = must(calloc(1, sizeof(*history)));
	int status;

	history->sources = *sources;
	history->sources.quiet = true;
	history->search = (struct search){ is_wanted, &wanted, wanted.since, until,
					   .by_append = true };
	status = history_open(history);
	if (!status) {
		history_keep_last(history, count);
		history_places(history, places);
	}
	status |= history_close(history);
	free(history);
	return status;
}
