// SPDX-License-Identifier: MIT
/* The module knows the latest time in each zone of a segment, so most searches read one zone. */
#include <sys/param.h>

#include "../records/writer.h"
#include "time_search.h"

static int find_zone(const struct time_search *search, uint64_t offset, struct weir_zone *zone)
{
	int error = *search->cancelled ? -ECANCELED :
					 weir_cursor_zone(search->cursor, offset, zone);

	if (!error)
		zone->end = MIN(zone->end, search->end);
	return error;
}

/* Damage may hide the record, so the search stops there, and a consumer will be told of it. */
static int read_for_time(struct time_search *search, const struct weir_zone *zone,
			 int64_t timestamp, bool *found)
{
	for (uint64_t offset = zone->offset, before = WEIR_NO_OFFSET; offset != before;) {
		int count;

		before = offset;
		count = weir_cursor_read(search->cursor, &offset, zone->end);
		*found = count == -EBADMSG;
		if (*found) {
			search->offset = before;
			search->timestamp = timestamp;
			return 0;
		}
		if (count < 0 && count != -EPIPE)
			return count;
		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(search->consumer,
										i);

			*found = record_timestamp(record) >= timestamp;
			if (*found) {
				search->offset = record->offset;
				search->timestamp = record_timestamp(record);
				return 0;
			}
		}
	}
	return 0;
}

int search_from_time(struct time_search *search, int64_t timestamp)
{
	struct weir_zone zone = { .end = search->start };
	bool found = false;
	int error = 0;

	while (!error && !found && zone.end < search->end) {
		error = find_zone(search, zone.end, &zone);
		if (!error && timestamp_of(zone.max_time) >= timestamp)
			error = read_for_time(search, &zone, timestamp, &found);
	}
	return error;
}

static bool is_better(const struct time_search *search, int64_t timestamp, int64_t offset)
{
	return timestamp > search->timestamp ||
	       (timestamp == search->timestamp && offset < search->offset);
}

static int read_for_latest(struct time_search *search, const struct weir_zone *zone)
{
	for (uint64_t offset = zone->offset, before = WEIR_NO_OFFSET; offset != before;) {
		int count;

		before = offset;
		count = weir_cursor_read(search->cursor, &offset, zone->end);
		if (count < 0 && count != -EPIPE && count != -EBADMSG)
			return count;
		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(search->consumer,
										i);

			if (is_better(search, record_timestamp(record), record->offset)) {
				search->offset = record->offset;
				search->timestamp = record_timestamp(record);
			}
		}
	}
	return *search->cancelled ? -ECANCELED : 0;
}

static int compare_promise(const void *a, const void *b)
{
	const struct weir_zone *first = a, *second = b;

	return COMPARE(timestamp_of(second->max_time), timestamp_of(first->max_time)) ?:
		       COMPARE(first->offset, second->offset);
}

/* A zone's time may be that of a record which was trimmed, so the best zone need not have the answer. */
int search_latest_time(struct time_search *search)
{
	struct weir_zone *zones = NULL, zone = { .end = search->start };
	size_t count = 0;
	int error = 0;

	while (zone.end < search->end && !(error = find_zone(search, zone.end, &zone)))
		*APPEND(zones, count) = zone;
	if (count)
		qsort(zones, count, sizeof(*zones), compare_promise);
	for (size_t i = 0; !error && i < count; i++)
		if (is_better(search, timestamp_of(zones[i].max_time), zones[i].offset))
			error = read_for_latest(search, &zones[i]);
	free(zones);
	return error;
}
