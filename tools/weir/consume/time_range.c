// SPDX-License-Identifier: GPL-2.0
/* Tracking, for each partition, where --until first left a record out and where reading ends. */
#include <sys/param.h>

#include "../../common/report.h"
#include "time_range.h"

static struct partition_marks *marks_of(struct time_range *range, uint32_t topic)
{
	size_t size = WEIR_PARTITIONS_MAX * sizeof(struct partition_marks);

	if (!range->marks[topic])
		range->marks[topic] = memset(must(malloc(size)), 0xff, size);
	return range->marks[topic];
}

void time_range_note_late(struct time_range *range, const struct weir_record *record)
{
	struct partition_marks *marks = marks_of(range, record->topic) + record->partition;

	marks->first_late = MIN(marks->first_late, record->offset);
}

uint64_t time_range_first_late(const struct time_range *range, const struct weir_record *record)
{
	const struct partition_marks *marks = range->marks[record->topic];

	return marks ? marks[record->partition].first_late : UINT64_MAX;
}

static bool topic_is_read(struct time_range *range, struct weir_consumer *consumer, uint32_t topic)
{
	uint32_t partitions = weir_consumer_topic(consumer, topic)->partitions;
	struct partition_marks *marks = marks_of(range, topic);
	bool is_read = true;
	uint64_t position;

	for (uint32_t i = 0; i < partitions; i++) {
		/* These fail for a partition that is not ours to read. */
		if (weir_consumer_position(consumer, topic, i, &position) ||
		    (marks[i].end == UINT64_MAX &&
		     weir_consumer_find(consumer, topic, i, WEIR_SEEK_LATEST, 0, &marks[i].end)))
			continue;
		is_read &= position >= marks[i].end;
	}
	return is_read;
}

bool time_range_is_read(struct time_range *range, const struct sources *sources)
{
	bool is_read = true;

	for (size_t i = 0; i < sources->count; i++)
		if (sources->all[i].number >= 0)
			is_read &= topic_is_read(range, sources->consumer, sources->all[i].number);
	return is_read;
}

void time_range_free(struct time_range *range)
{
	for (size_t i = 0; i < ARRAY_SIZE(range->marks); i++)
		free(range->marks[i]);
}
