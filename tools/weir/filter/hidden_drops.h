/* SPDX-License-Identifier: GPL-2.0 */
/* Drop notices that a filter leaves out. The reader is still told how many records they count. */
#ifndef WEIR_FILTER_HIDDEN_DROPS_H
#define WEIR_FILTER_HIDDEN_DROPS_H

#include "../../common/util.h"
#include "../record/view.h"

/* Start with zeros. */
struct hidden_drops {
	/* By the topic's number in the consumer. */
	uint64_t records[WEIR_HANDLE_TOPICS_MAX];
	bool has_uncounted[WEIR_HANDLE_TOPICS_MAX]; /* a notice could not say how many */
	bool any;
};

/* For each record that the filter left out. */
void hidden_drops_count(struct hidden_drops *drops, const struct record_view *view);
/* Report those that were counted since the last call. @topics has the names, by number. */
void hidden_drops_report(struct hidden_drops *drops, const char *const *topics);

#endif /* WEIR_FILTER_HIDDEN_DROPS_H */
