/* SPDX-License-Identifier: GPL-2.0 */
/* An entry: a whole line of a log, copied out of its consumer into one allocation. */
#ifndef WEIR_RECORD_ENTRY_H
#define WEIR_RECORD_ENTRY_H

#include "../cli/json.h"
#include "view.h"

struct log_entry {
	struct weir_record record;
	struct weir_sender sender;
	uint64_t last_offset; /* of its last piece */
	size_t size; /* of the allocation */
	struct weir_header headers[];
};

/* @view needs its sender. The caller frees the entry. */
struct log_entry *entry_copy(const struct record_view *view, uint64_t last_offset);
/* As record_json(), with "severity" if the line has one. */
json_t *entry_json(const struct record_view *view, const char *topic);

static inline struct record_view entry_view(const struct log_entry *entry)
{
	return (struct record_view){ .record = &entry->record,
				     .headers = entry->headers,
				     .sender = &entry->sender };
}

#endif /* WEIR_RECORD_ENTRY_H */
