// SPDX-License-Identifier: GPL-2.0
/*
 * A log can only be read forwards, so a step backwards reads a window of records that ends where
 * the last began. Windows grow, so the time taken follows how far back the search has to go.
 *
 * A split line belongs to the window that has its last piece. Its earlier pieces are sought in a
 * margin before that.
 */
#include <sys/param.h>

#include "../../common/explain.h"
#include "../../common/group.h"
#include "../record/log_fields.h"
#include "scan.h"

#define MARGIN 256
#define WINDOW_MIN 256
#define WINDOW_MAX 65536
/* A window stops growing once its entries take this much. */
#define WINDOW_BYTES (4 << 20)

static void add_range(struct scan *scan, uint64_t first, uint64_t end)
{
	if (scan->range_count && first <= scan->ranges[scan->range_count - 1].end)
		scan->ranges[scan->range_count - 1].end = end;
	else
		*APPEND(scan->ranges, scan->range_count) = (struct offset_range){ first, end };
}

static bool may_be_wanted(const struct search *search, const struct weir_zone *zone)
{
	return zone->min_time <= search->until &&
	       (zone->max_time >= search->since ||
		(uint64_t)search->since - zone->max_time < LOG_TIME_SLACK_NS);
}

static int find_ranges(struct scan *scan, uint64_t start)
{
	const struct search *search = scan->search;
	struct weir_zone zone;

	if (search->by_append || (search->since == INT64_MIN && search->until == INT64_MAX)) {
		add_range(scan, start, scan->end);
		return 0;
	}
	for (uint64_t at = start; at < scan->end; at = zone.end) {
		int error = weir_cursor_zone(scan->cursor, at, &zone);

		if (error)
			return error;
		if (may_be_wanted(search, &zone))
			add_range(scan, at - MIN(at - start, MARGIN),
				  MIN(zone.end + MARGIN, scan->end));
	}
	return 0;
}

int scan_open(struct scan *scan, struct search *search, uint32_t topic, uint32_t partition)
{
	const struct weir_topic_info *info = weir_consumer_topic(search->consumer, topic);
	struct weir_bounds bounds;
	int error;

	scan->search = search;
	scan->level_prefix = info->flags & WEIR_TOPIC_LEVEL_PREFIX;
	error = weir_cursor_open(&scan->cursor, search->consumer, topic, partition) ?:
			weir_cursor_bounds(scan->cursor, &bounds);
	if (error)
		return error;
	scan->end = MAX(bounds.readable, bounds.start);
	return find_ranges(scan, bounds.start);
}

static void drop_entries(struct scan *scan)
{
	while (scan->count > scan->taken)
		free(scan->entries[--scan->count]);
	scan->taken = 0;
	scan->count = 0;
}

static void offer(struct scan *scan, struct record_view *view, uint64_t last_offset)
{
	const struct search *search = scan->search;

	if (search->accept && !search->accept(view, search->context))
		return;
	view->sender = view->sender ?: weir_record_sender(view->record);
	if (scan->count == scan->capacity) {
		scan->capacity = 2 * scan->capacity + 16;
		scan->entries = must(reallocarray(scan->entries, scan->capacity, sizeof(void *)));
	}
	scan->entries[scan->count++] = entry_copy(view, last_offset);
}

static bool was_joined(const struct scan *scan, uint64_t offset)
{
	for (size_t i = 0; i < scan->joined_count; i++)
		if (scan->joined[i] == offset)
			return true;
	return false;
}

/* Returns the lowest offset at which one of them began. */
static uint64_t offer_ended_lines(struct scan *scan)
{
	uint64_t lowest = UINT64_MAX;
	struct split_line *line;

	while ((line = pieces_take(&scan->pieces))) {
		struct record_view view = split_line_view(line);
		uint64_t last = split_line_last(line)->offset;

		if (last >= scan->first && !was_joined(scan, last)) {
			offer(scan, &view, last);
			lowest = MIN(lowest, line->whole.offset);
			/* Only the windows before this one look at these. */
			for (size_t i = 0; scan->window && i < line->count &&
					   line->pieces[i].record.offset < scan->first;
			     i++)
				*APPEND(scan->joined,
					scan->joined_count) = line->pieces[i].record.offset;
		}
		split_line_free(line);
	}
	return lowest;
}

static void take_error(struct scan *scan, int error)
{
	struct search *search = scan->search;
	const struct weir_loss *loss = weir_consumer_loss(search->consumer);

	if (error == -EPIPE || error == -EBADMSG) {
		pieces_give_up(&scan->pieces, 0, WEIR_ALL_PARTITIONS);
		if (!search->counting && loss->first + loss->count > scan->first)
			search->status |= report_loss(scan->topic, loss);
	} else if (error != -EINTR) {
		search->status = explain_node(scan->topic, error, "read");
		scan->range_count = 0;
		scan->finished = true;
	}
}

/* Read one batch from *@at, and advance that. Returns as offer_ended_lines() does. */
static uint64_t read_batch(struct scan *scan, uint64_t *at, uint64_t end)
{
	uint64_t from = *at, lowest = UINT64_MAX;
	int count = weir_cursor_read(scan->cursor, at, end);

	if (count < 0)
		take_error(scan, count);
	/* All that is left was removed by compaction, or lies in an aborted transaction. */
	if (scan->finished || (!count && *at == from))
		*at = end;
	for (int i = 0; i < count; i++) {
		const struct weir_record *record = weir_consumer_record(scan->search->consumer, i);
		struct record_view view = { .record = record, .level_prefix = scan->level_prefix };

		if (record->offset >= scan->first)
			scan->horizon = MIN(scan->horizon, record->time);
		if (pieces_concern(&scan->pieces, record)) {
			view.sender = weir_record_sender(record);
			if (pieces_add(&scan->pieces, &view)) {
				uint64_t began = offer_ended_lines(scan);

				lowest = MIN(lowest, began);
				continue;
			}
		}
		if (record->offset >= scan->first)
			offer(scan, &view, record->offset);
	}
	return lowest;
}

void scan_start_forwards(struct scan *scan, uint64_t read_from, uint64_t first)
{
	drop_entries(scan);
	scan->position = read_from;
	scan->first = first;
	scan->finished = false;
	scan->window = 0;
	scan->joined_count = 0;
}

void scan_step_forwards(struct scan *scan)
{
	const struct offset_range *range = scan->ranges, *after = range + scan->range_count;

	drop_entries(scan);
	while (range < after && range->end <= scan->position)
		range++;
	if (range < after) {
		scan->position = MAX(scan->position, range->first);
		read_batch(scan, &scan->position, range->end);
	}
	if ((range == after || scan->position >= range->end) &&
	    !(scan->search->will_follow && scan->position == scan->end))
		pieces_give_up(&scan->pieces, 0, WEIR_ALL_PARTITIONS);
	offer_ended_lines(scan);
	scan->finished |= range == after;
}

void scan_start_backwards(struct scan *scan)
{
	scan->position = scan->end;
	scan->horizon = INT64_MAX;
	scan->window = WINDOW_MIN;
}

static int compare_entries(const void *a, const void *b)
{
	return COMPARE((*(struct log_entry *const *)a)->last_offset,
		       (*(struct log_entry *const *)b)->last_offset);
}

/* Read from @from to @end. False if a line may have pieces before @from, and so was given short. */
static bool read_window(struct scan *scan, uint64_t from, uint64_t end)
{
	uint64_t lowest = UINT64_MAX, began;

	for (uint64_t at = from; at < end; lowest = MIN(lowest, began))
		began = read_batch(scan, &at, end);
	if (scan->pieces.count) {
		pieces_give_up(&scan->pieces, 0, WEIR_ALL_PARTITIONS);
		began = offer_ended_lines(scan);
		lowest = MIN(lowest, began);
		if (scan->count)
			qsort(scan->entries, scan->count, sizeof(void *), compare_entries);
	}
	return lowest >= from + (scan->first - from) / 2;
}

static void forget_joined_from(struct scan *scan, uint64_t offset)
{
	size_t kept = 0;

	for (size_t i = 0; i < scan->joined_count; i++)
		if (scan->joined[i] < offset)
			scan->joined[kept++] = scan->joined[i];
	scan->joined_count = kept;
}

void scan_step_backwards(struct scan *scan)
{
	const struct search *search = scan->search;
	size_t index = scan->range_count, joined, bytes = 0;
	struct offset_range range;

	drop_entries(scan);
	while (index && scan->ranges[index - 1].first >= scan->position)
		index--;
	scan->finished |= !index || (search->by_append && scan->horizon < search->since);
	if (scan->finished)
		return;
	range = scan->ranges[index - 1];
	range.end = MIN(range.end, scan->position);
	scan->first = range.end - MIN(range.end - range.first, scan->window);
	forget_joined_from(scan, range.end);
	joined = scan->joined_count;
	for (uint64_t margin = MARGIN;; margin *= 4) {
		uint64_t from = scan->first - MIN(scan->first - range.first, margin);

		if (read_window(scan, from, range.end) || from == range.first)
			break;
		drop_entries(scan);
		scan->joined_count = joined;
	}
	scan->position = scan->first;
	for (size_t i = 0; i < scan->count; i++)
		bytes += scan->entries[i]->size;
	scan->window = bytes < WINDOW_BYTES ? MIN(2 * scan->window, WINDOW_MAX) :
					      MAX(scan->window / 2, WINDOW_MIN);
}

void scan_close(struct scan *scan)
{
	drop_entries(scan);
	pieces_free(&scan->pieces);
	free(scan->entries);
	free(scan->ranges);
	free(scan->joined);
}
