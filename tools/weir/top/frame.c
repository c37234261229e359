// SPDX-License-Identifier: GPL-2.0
/* Rates and their history, from the difference between two snapshots. */
#include <sys/param.h>

#include "../../common/group.h"
#include "frame.h"

static struct row *add_row(struct rows *rows, const struct topic_snapshot *topic, char *key)
{
	struct row *row = APPEND(rows->all, rows->count);

	*row = (struct row){ .topic = topic, .key = key };
	return row;
}

static void add_rows(struct frame *frame, const struct topic_snapshot *topic)
{
	struct row *whole = add_row(&frame->rows[ROWS_TOPICS], topic, must(strdup(""))), *row;
	struct group_sum sum = { 0 };

	whole->dropped = topic->topic.status.dropped;
	for (size_t i = 0; i < topic->partition_count; i++)
		whole->records += topic->partitions[i].end;
	while (snapshot_next_group(topic, &sum)) {
		row = add_row(&frame->rows[ROWS_GROUPS], topic,
			      format_text("%s:%s", user_name(sum.parts->uid), sum.parts->name));
		row->group = sum;
		row->lag = sum.lag;
		row->dropped = sum.lost;
		for (size_t i = 0; i < sum.count; i++)
			row->records += sum.parts[i].end - MIN(sum.parts[i].end, sum.parts[i].lag);
		whole->lag = MAX(whole->lag, sum.lag);
	}
	for (size_t i = 0; i < topic->sender_count; i++) {
		const struct sender *sender = &topic->senders[i];

		row = add_row(&frame->rows[ROWS_SENDERS], topic, must(strdup(sender->key)));
		row->sender = sender;
		row->records = sender->status.records;
		row->bytes = sender->status.bytes;
		row->dropped = sender->status.dropped;
	}
}

static int by_key(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return strcmp(a->topic->topic.name, b->topic->topic.name) ?: strcmp(a->key, b->key);
}

static int by_activity(const void *left, const void *right)
{
	const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
	int order = a->group.count ? COMPARE(b->lag, a->lag) : 0;

	order = order ?: COMPARE(b->rate + b->drop_rate, a->rate + a->drop_rate);
	if (!order && a->sender)
		order = COMPARE(b->records + b->dropped, a->records + a->dropped);
	return order ?: by_key(a, b);
}

/* A count falls when a group is reset or the store is attached again, which is no traffic. */
static double per_second(uint64_t now, uint64_t before, double seconds)
{
	return now > before ? (double)(now - before) / seconds : 0;
}

/* What to measure @row against: its earlier self, zero if all of it is new, or else NULL. */
static const struct row *find_earlier(const struct frame *before, enum row_kind kind,
				      const struct row *row)
{
	static const struct row nothing;
	const struct topic_snapshot *topic = snapshot_find(&before->snapshot,
							   row->topic->topic.name);
	const struct rows *rows = &before->rows[kind];
	const struct row *earlier = NULL;

	if (!topic || topic->topic.status.id != row->topic->topic.status.id)
		return NULL;
	if (rows->count)
		earlier = bsearch(row, rows->all, rows->count, sizeof(*row), by_key);
	return earlier || kind != ROWS_SENDERS ? earlier : &nothing;
}

static void measure(struct row *row, const struct row *earlier, double seconds)
{
	unsigned int kept = MIN(earlier->history_count, HISTORY - 1);

	row->rate = per_second(row->records, earlier->records, seconds);
	row->byte_rate = per_second(row->bytes, earlier->bytes, seconds);
	row->drop_rate = per_second(row->dropped, earlier->dropped, seconds);
	memcpy(row->history, earlier->history + earlier->history_count - kept,
	       kept * sizeof(*row->history));
	row->history[kept] = (float)(row->group.count ? (double)row->lag : row->rate);
	row->history_count = kept + 1;
}

static void rank(struct frame *frame, const struct frame *before, enum row_kind kind)
{
	struct rows *rows = &frame->rows[kind];

	if (!rows->count)
		return;
	qsort(rows->all, rows->count, sizeof(*rows->all), by_key);
	rows->ranked = must(calloc(rows->count, sizeof(*rows->ranked)));
	for (size_t i = 0; i < rows->count; i++) {
		const struct row *earlier = find_earlier(before, kind, &rows->all[i]);

		if (earlier)
			measure(&rows->all[i], earlier, frame->seconds);
		rows->ranked[i] = &rows->all[i];
	}
	qsort(rows->ranked, rows->count, sizeof(*rows->ranked), by_activity);
}

int frame_take(struct frame *frame, const struct frame *before, struct weir_admin *admin)
{
	int error;

	*frame = (struct frame){ .time = wall_time(), .steady_time = steady_time() };
	if (before->steady_time)
		frame->seconds = (double)(frame->steady_time - before->steady_time) / NS_PER_SECOND;
	error = snapshot_take(&frame->snapshot, admin, NULL, SNAPSHOT_ALL);
	if (error)
		return error;
	for (size_t i = 0; i < frame->snapshot.count; i++)
		add_rows(frame, &frame->snapshot.topics[i]);
	for (enum row_kind kind = 0; kind < ROW_KINDS; kind++)
		rank(frame, before, kind);
	/*
	 * Only senders count bytes, so add theirs up. The topics' rows are in the snapshot's order.
	 */
	for (size_t i = 0; i < frame->rows[ROWS_SENDERS].count; i++) {
		const struct row *row = &frame->rows[ROWS_SENDERS].all[i];

		frame->rows[ROWS_TOPICS].all[row->topic - frame->snapshot.topics].byte_rate +=
			row->byte_rate;
	}
	return 0;
}

void frame_free(struct frame *frame)
{
	for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
		struct rows *rows = &frame->rows[kind];

		for (size_t i = 0; i < rows->count; i++)
			free(rows->all[i].key);
		free(rows->all);
		free(rows->ranked);
	}
	snapshot_free(&frame->snapshot);
}
