/* SPDX-License-Identifier: GPL-2.0 */
/* Records as the library lends them, out of plain memory. */
#ifndef FUZZ_LOAN_H
#define FUZZ_LOAN_H

#include "core/cursor.h"
#include "fuzz.h"

struct loan {
	struct weir_cursors cursors;
	struct weir_cursor cursor;
	struct weir_position position;
	struct weir_slot slot;
	void *batch; /* loan_message()'s */
};

/* @offset is that of the segment's first record. */
void loan_begin(struct loan *loan, struct weir_span segment, uint64_t id, uint64_t offset);
/* NULL at the end, or at the first damage. */
const struct weir_record *loan_next(struct loan *loan);
/* Encode @message as a producer does, in a batch from @cgroup, and lend it. */
const struct weir_record *loan_message(struct loan *loan, const struct weir_message *message,
				       const char *cgroup);
void loan_end(struct loan *loan);

/* It has @message's value, key, headers, event time and flags. */
void check_holds(const struct weir_record *record, const struct weir_message *message);
/* It comes back whole from consume --json and produce --json, and is harmless as a log line. */
void check_printing(const struct weir_record *record);

#endif /* FUZZ_LOAN_H */
