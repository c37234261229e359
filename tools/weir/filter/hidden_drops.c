// SPDX-License-Identifier: GPL-2.0
/* Counting the records in drop notices that were not shown. */
#include "../../common/report.h"
#include "hidden_drops.h"

#define HINT "--where 'weir.dropped IS NOT NULL' shows the notices"

/* The header's number, or 0. Any producer can set the header, so it may hold anything. */
static uint64_t read_count(const struct weir_header *header)
{
	char digits[sizeof("999999999999999")] = "";

	if (!header->value || header->value_length >= sizeof(digits))
		return 0;
	memcpy(digits, header->value, header->value_length);
	if (strspn(digits, "0123456789") != header->value_length)
		return 0;
	return strtoull(digits, NULL, 10);
}

void hidden_drops_count(struct hidden_drops *drops, const struct record_view *view)
{
	struct weir_header header;
	size_t place = 0;
	uint64_t count;

	while (view_next_header(view, &place, &header)) {
		if (header.name_length != strlen(WEIR_HEADER_DROPPED) ||
		    memcmp(header.name, WEIR_HEADER_DROPPED, header.name_length) != 0)
			continue;
		count = read_count(&header);
		drops->records[view->record->topic] += count;
		drops->has_uncounted[view->record->topic] |= !count;
		drops->any = true;
		return;
	}
}

void hidden_drops_report(struct hidden_drops *drops, const char *const *topics)
{
	for (size_t i = 0; drops->any && i < ARRAY_SIZE(drops->records); i++) {
		if (drops->records[i])
			note("'%s' dropped %" PRIu64
			     " record%s that the filter could not look at; %s",
			     topics[i], drops->records[i], drops->records[i] == 1 ? "" : "s", HINT);
		if (drops->has_uncounted[i])
			note("'%s' may have lost an unknown number of records; %s", topics[i],
			     HINT);
		drops->records[i] = 0;
		drops->has_uncounted[i] = false;
	}
	drops->any = false;
}
