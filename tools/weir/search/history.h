/* SPDX-License-Identifier: GPL-2.0 */
/* The lines that some topics held when a search began, merged by time from either end. */
#ifndef WEIR_SEARCH_HISTORY_H
#define WEIR_SEARCH_HISTORY_H

#include "places.h"
#include "scan.h"

/* Fill in the first part of each of the first two, and zero the rest. */
struct history {
	struct sources sources;
	struct search search;

	struct partition_scan *scans;
	size_t count;
	/* The scans that have more, with the one that is due first at the top. */
	struct partition_scan **heap;
	size_t heap_size;
	bool backwards;
	struct log_entry *given;
};

/* Returns an exit status. It then goes forwards from the start. Close @history either way. */
int history_open(struct history *history);
/* Go backwards from the end. */
void history_reverse(struct history *history);
/* Go forwards over the last @count lines. */
void history_keep_last(struct history *history, uint64_t count);
/* It lasts until the next call. NULL after the last, and once a signal has asked to stop. */
const struct log_entry *history_next(struct history *history);
/* Note where a consumer must start to read what history_next() has yet to give, and all after. */
void history_places(struct history *history, struct places *places);
/* Returns an exit status: a failure if something could not be read. */
int history_close(struct history *history);

#endif /* WEIR_SEARCH_HISTORY_H */
