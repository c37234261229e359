/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Warns of headers that a filter names and that no record had. A misspelt header is no error, and
 * silently matches nothing.
 */
#ifndef WEIR_FILTER_NAME_WATCH_H
#define WEIR_FILTER_NAME_WATCH_H

#include <weir-filter.h>

#include "../../common/util.h"
#include "../record/view.h"

struct unseen_name {
	char *name;
	/* If not NULL, the header must have this value: text that was compared with a severity. */
	char *value;
	char *suggestion;
	size_t closeness;
};

struct name_watch {
	struct unseen_name *unseen;
	size_t count;
	uint64_t records;
	/* A prefix such as <3> stands for the header in some topics, and a filter knows in which. */
	struct weir_filter *has_severity;
};

/* @filter may be NULL. */
void name_watch_start(struct name_watch *watch, const struct weir_filter *filter);
/* For each record that the filter looks at. */
void name_watch_see(struct name_watch *watch, const struct record_view *view);
/* Mention what none of the records had, once. Does nothing while there has been no record. */
void name_watch_report(struct name_watch *watch);
/* Reports, and frees it. */
void name_watch_end(struct name_watch *watch);

#endif /* WEIR_FILTER_NAME_WATCH_H */
