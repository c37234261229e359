// SPDX-License-Identifier: MIT
/* Comparing the offsets that a producer was given with the oldest that the topic still has. */
#include <sys/ioctl.h>
#include <sys/param.h>

#include "overwritten.h"
#include "report.h"

void sent_offsets_add(struct sent_offsets *sent, const struct weir_receipt *receipt)
{
	struct sent_range *range;

	if (receipt->offset == WEIR_NO_OFFSET)
		return;
	while (sent->partitions <= receipt->partition)
		*APPEND(sent->ranges, sent->partitions) = (struct sent_range){ 0 };
	range = &sent->ranges[receipt->partition];
	if (!range->count++)
		range->first = receipt->offset;
	range->last = receipt->offset;
	sent->count++;
}

/* The fewest of @range's records that can lie below @start. */
static uint64_t count_below(const struct sent_range *range, uint64_t start)
{
	uint64_t left = start > range->last ? 0 : range->last + 1 - start;

	if (start <= range->first)
		return 0;
	return range->count - MIN(left, range->count - 1);
}

/* This ioctl works on a write-only node, and a producer may have no right to read. */
static uint64_t oldest_offset(int node, uint32_t partition)
{
	struct weir_seek seek = { .cursor = partition, .flags = WEIR_SEEK_QUERY };

	return ioctl(node, WEIR_IOC_SEEK, &seek) ? 0 : seek.start;
}

void warn_of_overwritten(const struct sent_offsets *sent, const char *topic)
{
	int node = sent->count > 1 ? weir_stream_open(topic, NULL) : -1;
	uint64_t gone = 0;
	bool exact = true;

	if (node < 0)
		return;
	for (uint32_t i = 0; i < sent->partitions; i++) {
		const struct sent_range *range = &sent->ranges[i];
		uint64_t below = range->count ? count_below(range, oldest_offset(node, i)) : 0;

		gone += below;
		exact &= !below || below == range->count ||
			 range->last - range->first + 1 == range->count;
	}
	close(node);
	if (gone)
		note("'%s' has already overwritten %s%" PRIu64 " of these %" PRIu64 " records; %s",
		     topic, exact ? "" : "at least ", gone, sent->count,
		     "to keep them all, raise its --size, or any --retain, with 'weir alter'");
}
