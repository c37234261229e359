/* SPDX-License-Identifier: MIT */
/* Finding a record by its own time, which may be out of order. It blocks, so it needs a thread. */
#ifndef WEIR_SERVE_LOG_TIME_SEARCH_H
#define WEIR_SERVE_LOG_TIME_SEARCH_H

#include <stdatomic.h>

#include "../../common/report.h"

struct time_search {
	struct weir_consumer *consumer;
	struct weir_cursor *cursor;
	uint64_t start, end; /* the offsets to search */
	const atomic_bool *cancelled;

	/* What was found. They stay as they were if nothing was. */
	int64_t offset, timestamp;
};

/* These two return libweir's errors. The first record with @timestamp or a later one. */
int search_from_time(struct time_search *search, int64_t timestamp);
/* The first record with the greatest timestamp, if that is above the search's. */
int search_latest_time(struct time_search *search);

#endif /* WEIR_SERVE_LOG_TIME_SEARCH_H */
