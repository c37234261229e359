// SPDX-License-Identifier: GPL-2.0
/* A frame as tables that fit a terminal, or as JSON. */
#include <langinfo.h>
#include <math.h>
#include <sys/param.h>
#include <time.h>

#include "frame.h"

#define NUMBERS 5
#define NUMBER_WIDTH 8
#define NAME_LEAST 12
#define SPARK_LEAST 8
#define SPARK_PLAIN 20
#define GAP 2
/* A blank line and the headings. */
#define SECTION_LINES 2

static const struct {
	const char *name;
	const char *numbers[NUMBERS];
	const char *spark;
} headings[ROW_KINDS] = {
	{ "TOPIC", { "REC/S", "BYTES/S", "DROP/S", "LAG", "USED" }, "RATE" },
	{ "GROUP", { "REC/S", "MEMBERS", "LOST", "LAG", "" }, "LAG" },
	{ "SENDER", { "REC/S", "BYTES/S", "DROP/S", "DROPPED", "PID" }, "RATE" },
};

struct layout {
	FILE *out;
	const char *bold;
	int name_width;
	int spark_width;
	size_t shown[ROW_KINDS];
};

static struct words count_words(double count)
{
	const char *prefix = "kMGTPE";

	if (count < 9.95 && count != floor(count))
		return format_words("%.1f", count);
	if (count < 9999.5)
		return format_words("%.0f", count);
	for (count /= 1000; count >= 999.95 && prefix[1]; prefix++)
		count /= 1000;
	return format_words("%.1f%c", count, *prefix);
}

static bool counts_bytes(const struct row *row)
{
	return row->sender || !(row->topic->topic.settings.flags & WEIR_TOPIC_DIRECT);
}

static void list_numbers(const struct row *row, struct words *numbers)
{
	const struct topic *topic = &row->topic->topic;
	const struct words unknown = { "-" };

	numbers[0] = row->history_count ? count_words(row->rate) : unknown;
	numbers[1] = size_words((uint64_t)row->byte_rate);
	if (!row->history_count || !counts_bytes(row))
		numbers[1] = unknown;
	numbers[2] = row->history_count ? count_words(row->drop_rate) : unknown;
	numbers[3] = row->topic->group_part_count ? count_words((double)row->lag) : unknown;
	numbers[4] = format_words("%.0f%%", 100.0 * (double)topic->status.bytes /
						    (double)topic->settings.budget);
	if (row->sender) {
		numbers[3] = count_words((double)row->dropped);
		numbers[4] = format_words("%u", row->sender->status.pid);
	} else if (row->group.count) {
		numbers[1] = count_words(row->group.members);
		numbers[2] = count_words((double)row->dropped);
		numbers[4] = (struct words){ "" };
	}
}

/* In ASCII, so that a byte is a column whatever the terminal makes of other characters. */
static char *name_row(const struct row *row)
{
	const char *topic = row->topic->topic.name;
	char *name, *to;

	if (row->sender && !strcmp(row->sender->name, "/"))
		name = format_text("%s in / > %s", row->sender->status.comm, topic);
	else if (row->sender)
		name = format_text("%s > %s", row->sender->name, topic);
	else
		name = format_text("%s%s%s", row->key, *row->key ? " < " : "", topic);
	to = name;
	for (const unsigned char *from = (unsigned char *)name; *from; from++)
		if (*from < 0x80 || *from >= 0xc0)
			*to++ = *from >= ' ' && *from < 0x7f ? *from : '?';
	*to = '\0';
	return name;
}

/* A name that is too long loses its middle, since both ends tell names apart. */
static void print_name(const struct layout *layout, const char *name)
{
	int length = (int)strlen(name), width = layout->name_width, head = width / 2;

	if (length <= width)
		fprintf(layout->out, "%-*s", width, name);
	else
		fprintf(layout->out, "%.*s~%s", head, name, name + length - (width - head - 1));
}

static void print_sparkline(const struct layout *layout, const struct row *row)
{
	static const char *const blocks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const marks[] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	bool unicode = !strcmp(nl_langinfo(CODESET), "UTF-8");
	unsigned int count = MIN(row->history_count, (unsigned int)layout->spark_width);
	const float *values = row->history + row->history_count - count;
	float most = 0;

	for (unsigned int i = 0; i < count; i++)
		most = MAX(most, values[i]);
	if (count)
		fprintf(layout->out, "%*s", GAP, "");
	/* The lowest mark is for nothing at all. */
	for (unsigned int i = 0; i < count; i++)
		fputs((unicode ? blocks : marks)[most > 0 ? (int)ceilf(values[i] / most * 7) : 0],
		      layout->out);
}

static void print_section(const struct layout *layout, const struct rows *rows, enum row_kind kind)
{
	size_t shown = layout->shown[kind];
	struct words title = format_words("%s", headings[kind].name), numbers[NUMBERS];

	if (!shown)
		return;
	if (shown < rows->count)
		title = format_words("%s %zu/%zu", headings[kind].name, shown, rows->count);
	fprintf(layout->out, "\n%s", layout->bold);
	print_name(layout, title.text);
	for (int i = 0; i < NUMBERS; i++)
		fprintf(layout->out, "%*s", NUMBER_WIDTH, headings[kind].numbers[i]);
	fprintf(layout->out, "%*s%s\n", GAP, "",
		layout->spark_width >= (int)strlen("RATE") ? headings[kind].spark : "");

	for (size_t i = 0; i < shown; i++) {
		char *name = name_row(rows->ranked[i]);

		print_name(layout, name);
		list_numbers(rows->ranked[i], numbers);
		for (int j = 0; j < NUMBERS; j++)
			fprintf(layout->out, " %*s", NUMBER_WIDTH - 1, numbers[j].text);
		print_sparkline(layout, rows->ranked[i]);
		fputc('\n', layout->out);
		free(name);
	}
}

/* The sections take turns at the lines, so that each shows its busiest. */
static void share_lines(struct layout *layout, const struct frame *frame, size_t lines)
{
	for (bool more = true; more;) {
		more = false;
		for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
			size_t cost = layout->shown[kind] ? 1 : 1 + SECTION_LINES;

			if (layout->shown[kind] == frame->rows[kind].count || cost > lines)
				continue;
			layout->shown[kind]++;
			lines -= cost;
			more = true;
		}
	}
}

static void share_columns(struct layout *layout, const struct frame *frame,
			  const struct screen_size *size)
{
	int longest = NAME_LEAST, left;

	for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
		for (size_t i = 0; i < layout->shown[kind]; i++) {
			char *name = name_row(frame->rows[kind].ranked[i]);

			longest = MAX(longest, (int)strlen(name));
			free(name);
		}
	}
	layout->name_width = longest;
	layout->spark_width = SPARK_PLAIN;
	if (!size)
		return;
	left = (int)size->columns - NUMBERS * NUMBER_WIDTH - GAP;
	layout->name_width = MIN(longest, MAX(left - SPARK_LEAST, NAME_LEAST));
	layout->spark_width = MAX(left - layout->name_width, 0);
}

static void print_summary(const struct frame *frame, FILE *out, bool on_screen)
{
	const struct rows *topics = &frame->rows[ROWS_TOPICS];
	time_t seconds = frame->time / NS_PER_SECOND;
	double rate = 0, drop_rate = 0;
	struct words clock;
	struct tm parts;

	for (size_t i = 0; i < topics->count; i++) {
		rate += topics->all[i].rate;
		drop_rate += topics->all[i].drop_rate;
	}
	strftime(clock.text, sizeof(clock.text), "%T", localtime_r(&seconds, &parts));
	fprintf(out, "weir %s  ", clock.text);
	if (!frame->snapshot.store.attached)
		fputs("the store is not attached", out);
	else
		fprintf(out, "%zu topic%s", topics->count, topics->count == 1 ? "" : "s");
	if (topics->count && frame->seconds > 0)
		fprintf(out, ", %s records/s, %s dropped/s", count_words(rate).text,
			count_words(drop_rate).text);
	fputs(on_screen ? "  (q quits)\n" : "\n", out);
}

void frame_print(const struct frame *frame, FILE *out, const struct screen_size *size)
{
	struct layout layout = { .out = out, .bold = size ? "\b" : "" };

	share_lines(&layout, frame, size ? size->rows - 1 : SIZE_MAX);
	share_columns(&layout, frame, size);
	print_summary(frame, out, size);
	for (enum row_kind kind = 0; kind < ROW_KINDS; kind++)
		print_section(&layout, &frame->rows[kind], kind);
}

static void put_rate(json_t *object, const char *name, double rate, bool known)
{
	json_put(object, name, known ? json_real(rate) : json_null());
}

static json_t *row_json(const struct row *row)
{
	const struct topic *topic = &row->topic->topic;
	json_t *object = row->sender ? sender_json(row->sender) : must(json_object());
	bool known = row->history_count;

	json_put(object, "topic", json_string(topic->name));
	put_rate(object, "records_per_second", row->rate, known);
	if (row->group.count) {
		json_put(object, "group", json_string(row->group.parts->name));
		json_put_number(object, "uid", row->group.parts->uid);
		json_put_number(object, "members", row->group.members);
		json_put_number(object, "lag", row->lag);
		json_put_number(object, "lost", row->dropped);
		return object;
	}
	put_rate(object, "bytes_per_second", row->byte_rate, known && counts_bytes(row));
	put_rate(object, "dropped_per_second", row->drop_rate, known);
	if (row->sender)
		return object;
	json_put_number(object, "appended", row->records);
	json_put_number(object, "dropped", row->dropped);
	json_put_number(object, "lag", row->lag);
	json_put_number(object, "bytes", topic->status.bytes);
	json_put_number(object, "size", topic->settings.budget);
	return object;
}

json_t *frame_json(const struct frame *frame)
{
	static const char *const names[ROW_KINDS] = { "topics", "groups", "senders" };
	json_t *object = must(json_object());

	json_put(object, "time", json_string(time_words(frame->time).text));
	json_put(object, "seconds", json_real(frame->seconds));
	json_put(object, "attached", json_boolean(frame->snapshot.store.attached));
	for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
		json_t *array = must(json_array());

		for (size_t i = 0; i < frame->rows[kind].count; i++)
			json_push(array, row_json(frame->rows[kind].ranked[i]));
		json_put(object, names[kind], array);
	}
	return object;
}
