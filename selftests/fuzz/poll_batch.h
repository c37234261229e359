/* SPDX-License-Identifier: GPL-2.0 */
/* Records as the library lends them, out of plain memory. */
#ifndef FUZZ_POLL_BATCH_H
#define FUZZ_POLL_BATCH_H

#include "core/cursor.h"
#include "fuzz.h"

struct poll_batch {
	struct weir_cursors cursors;
	struct weir_cursor cursor;
	struct weir_position position;
	struct weir_slot slot;
	void *batch; /* poll_batch_message()'s */
};

/* @offset is that of the segment's first record. */
void poll_batch_begin(struct poll_batch *polled, struct weir_span segment, uint64_t id,
		      uint64_t offset);
/* NULL at the end, or at the first damage. */
const struct weir_record *poll_batch_next(struct poll_batch *polled);
/* Encode @message as a producer does, in a batch from @cgroup, and lend it. */
const struct weir_record *poll_batch_message(struct poll_batch *polled,
					     const struct weir_message *message,
					     const char *cgroup);
void poll_batch_end(struct poll_batch *polled);
/* JSON can say such a message, and the library then refuses to send it. */
bool has_bad_delay(const struct weir_message *message);

/* It has @message's value, key, headers, event time and flags. */
void check_holds(const struct weir_record *record, const struct weir_message *message);
/* It comes back whole from consume --json and produce --json, and is harmless as a log line. */
void check_printing(const struct weir_record *record);

#endif /* FUZZ_POLL_BATCH_H */
