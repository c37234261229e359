/* SPDX-License-Identifier: GPL-2.0 */
/* consume -n: where the last records that match begin, found by reading from the end. */
#ifndef WEIR_CONSUME_LAST_LINES_H
#define WEIR_CONSUME_LAST_LINES_H

#include <weir-filter.h>

#include "../search/places.h"

/* @sources has yet to be opened, and @filter may be NULL. Returns an exit status. */
int find_last_lines(const struct sources *sources, const struct weir_filter *filter, int64_t until,
		    uint64_t count, struct places *places);

#endif /* WEIR_CONSUME_LAST_LINES_H */
