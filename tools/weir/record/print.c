// SPDX-License-Identifier: GPL-2.0
/* Choosing a record's output format, for consume and dump. */
#include "../../common/usage.h"
#include "format.h"
#include "json.h"
#include "log_line.h"
#include "print.h"

void set_format(struct record_style *style, const char *text)
{
	if (!strcasecmp(text, "json") || !strcasecmp(text, "jsonl") ||
	    !strcasecmp(text, "ndjson")) {
		style->json = true;
	} else if (!strcasecmp(text, "log")) {
		style->format = "log";
	} else {
		check_format(text);
		style->format = text;
	}
}

void check_style(const struct record_style *style)
{
	if (style->json + !!style->format + (style->raw || !style->separator) > 1)
		usage_error("--json and --format go neither together nor with --raw or -0");
}

static bool wants_log_line(const struct record_style *style, const struct record_view *view)
{
	if (style->format)
		return !strcmp(style->format, "log");
	return style->detect_logs && is_log_record(view);
}

void print_record(const struct record_style *style, const struct record_view *view,
		  const char *topic)
{
	const struct weir_record *record = view->record;

	if (style->json) {
		print_json(record_json(view, topic));
	} else if (wants_log_line(style, view)) {
		print_log_line(view, record->time, style->hide_topic ? NULL : topic, style->colour);
	} else if (style->format) {
		print_formatted(style->format, view, topic);
	} else {
		print_bytes(record->value, record->value_length);
		if (!style->raw || !(record->flags & (WEIR_CONTINUED | WEIR_UNTERMINATED)))
			putchar_unlocked(style->separator);
	}
}
