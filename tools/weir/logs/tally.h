/* SPDX-License-Identifier: GPL-2.0 */
/* weir logs --count-by: how many lines have each value of a field. */
#ifndef WEIR_LOGS_TALLY_H
#define WEIR_LOGS_TALLY_H

#include <weir-filter.h>

#include "../record/entry.h"

/* Start with zeros. */
struct tally {
	const char *field;
	struct weir_filter *filter; /* names the field, unless weir logs reads that itself */
	void *tree;
	struct tally_row **rows;
	size_t count;
};

/* A @field that no filter could name ends the program. */
void tally_start(struct tally *tally, const char *field);
void tally_add(struct tally *tally, const struct log_entry *entry, const char *topic);
/* Prints the commonest value first, and frees them all. */
void tally_print(struct tally *tally, bool json);

#endif /* WEIR_LOGS_TALLY_H */
