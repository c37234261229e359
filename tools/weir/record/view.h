/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A record with its headers and its sender. libweir can parse those only for a record that a
 * consumer has lent, so one that is joined from pieces or read from a file brings its own.
 */
#ifndef WEIR_RECORD_VIEW_H
#define WEIR_RECORD_VIEW_H

#include <stdbool.h>

#include <weir-filter.h>

struct weir_batch_producer;

struct record_view {
	const struct weir_record *record;
	/* NULL for a lent record. Otherwise there are @record->header_count. */
	const struct weir_header *headers;
	/* May be NULL for a lent record, where nothing is going to print it. */
	const struct weir_sender *sender;
	/* NULL unless it was read from a file, and came with a producer id. */
	const struct weir_batch_producer *producer;
	/* For a lent record: its topic has WEIR_TOPIC_LEVEL_PREFIX. A copy has WEIR_LEVEL_PREFIX. */
	bool level_prefix;
};

static inline struct record_view view_of_lent(struct weir_consumer *consumer,
					      const struct weir_record *record)
{
	return (struct record_view){
		.record = record,
		.sender = weir_record_sender(record),
		.level_prefix = weir_consumer_topic(consumer, record->topic)->flags &
				WEIR_TOPIC_LEVEL_PREFIX,
	};
}

static inline bool view_has_level_prefix(const struct record_view *view)
{
	return view->level_prefix || (view->record->flags & WEIR_LEVEL_PREFIX);
}

static inline bool view_passes(const struct record_view *view, const struct weir_filter *filter)
{
	if (view->headers)
		return weir_filter_match_copy(filter, view->record, view->headers, view->sender) >
		       0;
	return weir_filter_match(filter, view->record) > 0;
}

/* Start with *@place at 0. False after the last. */
static inline bool view_next_header(const struct record_view *view, size_t *place,
				    struct weir_header *header)
{
	if (!view->headers)
		return weir_record_header(view->record, place, header) > 0;
	if (*place == view->record->header_count)
		return false;
	*header = view->headers[(*place)++];
	return true;
}

#endif /* WEIR_RECORD_VIEW_H */
