// SPDX-License-Identifier: GPL-2.0
/* Merging the partitions' scans. Each partition keeps its own order, whatever its times say. */
#include <sys/param.h>

#include "../../common/explain.h"
#include "../../common/signals.h"
#include "../record/log_fields.h"
#include "history.h"

struct partition_scan {
	struct scan scan;
	uint32_t topic;
	uint32_t partition;
	int64_t due; /* the time of its next line, or the earliest in the merge that it could have */
	struct place kept; /* where the lines that it has given backwards begin */
};

static struct log_entry *next_entry(const struct history *history, const struct scan *scan)
{
	if (scan->taken == scan->count)
		return NULL;
	return scan->entries[history->backwards ? scan->count - 1 : scan->taken];
}

/* Backwards, a partition with no match is read only as far back as the others have come. */
static void set_due(const struct history *history, struct partition_scan *one)
{
	const struct log_entry *entry = next_entry(history, &one->scan);

	if (entry)
		one->due = history->search.by_append ? entry->record.time :
						       log_time(&entry->record);
	else
		one->due = history->backwards ? one->scan.horizon : INT64_MIN;
}

static bool comes_first(const struct history *history, size_t a, size_t b)
{
	const struct partition_scan *x = history->heap[a], *y = history->heap[b];
	int order = COMPARE(x->due, y->due) ?: COMPARE(x, y);

	return history->backwards ? order > 0 : order < 0;
}

static void sift_down(struct history *history, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < history->heap_size; at = child) {
		struct partition_scan *sinking = history->heap[at];

		child += child + 1 < history->heap_size && comes_first(history, child + 1, child);
		if (!comes_first(history, child, at))
			break;
		history->heap[at] = history->heap[child];
		history->heap[child] = sinking;
	}
}

static void start_merge(struct history *history, bool backwards)
{
	history->backwards = backwards;
	history->heap_size = history->count;
	for (size_t i = 0; i < history->count; i++) {
		history->heap[i] = &history->scans[i];
		set_due(history, history->heap[i]);
	}
	for (size_t i = history->count / 2; i--;)
		sift_down(history, i);
}

static int add_scans(struct history *history, const struct source *source, uint32_t flags,
		     uint32_t only)
{
	uint32_t partitions =
		weir_consumer_topic(history->search.consumer, source->number)->partitions;

	for (uint32_t partition = 0; partition < partitions; partition++) {
		struct partition_scan *one;
		int error;

		if ((flags & WEIR_CONSUMER_ONE_PARTITION) && partition != only)
			continue;
		one = APPEND(history->scans, history->count);
		*one = (struct partition_scan){ .scan.topic = source->name,
						source->number,
						partition };
		error = scan_open(&one->scan, &history->search, source->number, partition);
		if (error)
			return explain_node(source->name, error, "read");
	}
	return EXIT_SUCCESS;
}

int history_open(struct history *history)
{
	struct sources *sources = &history->sources;
	const struct weir_consumer_options asked = sources->options;
	int status;

	sources->options = WEIR_INIT(weir_consumer_options, .max_records = 1024,
				     .flags = WEIR_CONSUMER_CURSORS |
					      (asked.flags & WEIR_CONSUMER_REPLICATED));
	status = sources_open(sources);
	history->search.consumer = sources->consumer;
	for (size_t i = 0; !status && i < sources->count; i++)
		if (sources->all[i].number >= 0)
			status = add_scans(history, &sources->all[i], asked.flags, asked.partition);
	history->heap = must(calloc(history->count + 1, sizeof(void *)));
	start_merge(history, false);
	return status;
}

void history_reverse(struct history *history)
{
	for (size_t i = 0; i < history->count; i++) {
		struct partition_scan *one = &history->scans[i];

		scan_start_backwards(&one->scan);
		one->kept = (struct place){ one->scan.end, one->scan.end, true };
	}
	start_merge(history, true);
}

static void take_entry(struct history *history, struct partition_scan *one)
{
	struct log_entry *entry = next_entry(history, &one->scan);

	history->given = entry;
	if (!history->backwards) {
		one->scan.taken++;
		return;
	}
	one->scan.count--;
	one->kept.read_from = MIN(one->kept.read_from, entry->record.offset);
	one->kept.first = entry->last_offset;
}

const struct log_entry *history_next(struct history *history)
{
	free(history->given);
	history->given = NULL;
	while (!history->given && history->heap_size && !stop_signal()) {
		struct partition_scan *top = history->heap[0];

		if (next_entry(history, &top->scan))
			take_entry(history, top);
		else if (top->scan.finished)
			history->heap[0] = history->heap[--history->heap_size];
		else if (history->backwards)
			scan_step_backwards(&top->scan);
		else
			scan_step_forwards(&top->scan);
		set_due(history, top);
		sift_down(history, 0);
	}
	return history->given;
}

void history_keep_last(struct history *history, uint64_t count)
{
	history->search.counting = true;
	history_reverse(history);
	while (count-- && history_next(history))
		continue;
	history->search.counting = false;
	for (size_t i = 0; i < history->count; i++) {
		struct partition_scan *one = &history->scans[i];

		scan_start_forwards(&one->scan, one->kept.read_from, one->kept.first);
	}
	start_merge(history, false);
}

void history_places(struct history *history, struct places *places)
{
	for (size_t i = 0; i < history->count; i++) {
		const struct partition_scan *one = &history->scans[i];
		const struct weir_record where = { .topic = one->topic,
						   .partition = one->partition };
		const struct scan *scan = &one->scan;
		uint64_t next = scan->finished ? scan->end : scan->position;

		*places_find(places, weir_consumer_topic(history->search.consumer, one->topic),
			     one->partition) = (struct place){
			.read_from = MIN(next, pieces_first_held(&scan->pieces, &where)),
			.first = MAX(next, scan->first),
			.known = true,
		};
	}
}

int history_close(struct history *history)
{
	for (size_t i = 0; i < history->count; i++)
		scan_close(&history->scans[i].scan);
	free(history->scans);
	free(history->heap);
	free(history->given);
	return history->search.status | sources_close(&history->sources);
}
