/* SPDX-License-Identifier: GPL-2.0 */
/*
 * consume --until. The clock can be set back, so a record that is too late says nothing of those
 * after it, and each partition is read to its end.
 */
#ifndef WEIR_CONSUME_TIME_RANGE_H
#define WEIR_CONSUME_TIME_RANGE_H

#include "../../common/sources.h"

struct partition_marks {
	uint64_t first_late;
	uint64_t end;
};

/* Start with zeros. */
struct time_range {
	/* By topic's number, then partition. UINT64_MAX stands for not yet known. */
	struct partition_marks *marks[WEIR_HANDLE_TOPICS_MAX];
};

/* @record is after the range, so a group must still get it. */
void time_range_note_late(struct time_range *range, const struct weir_record *record);
/* The first such offset in @record's partition, or UINT64_MAX. */
uint64_t time_range_first_late(const struct time_range *range, const struct weir_record *record);
/* Whether every partition has been read as far as it went when this was first asked. */
bool time_range_is_read(struct time_range *range, const struct sources *sources);
void time_range_free(struct time_range *range);

#endif /* WEIR_CONSUME_TIME_RANGE_H */
