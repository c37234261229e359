// SPDX-License-Identifier: GPL-2.0
/* Reading a log's usual headers, and the severity that a prefix gives. */
#include <weir/severity.h>

#include "log_fields.h"

const char *const severity_names[SEVERITIES] = { "emerg",   "alert",  "crit", "err",
						 "warning", "notice", "info", "debug" };

int severity_of_text(const char *text, size_t length)
{
	unsigned int digit = length == 1 ? *text - '0' : SEVERITIES;

	return digit < SEVERITIES ? (int)digit : weir_severity_level(text, length);
}

struct text view_header(const struct record_view *view, const char *name)
{
	struct weir_header header;
	struct text found = { 0 };
	size_t place = 0;

	while (view_next_header(view, &place, &header))
		if (text_is((struct text){ header.name, header.name_length }, name))
			found = (struct text){ header.value, header.value_length };
	return found;
}

struct log_fields log_fields_of(const struct record_view *view)
{
	const struct weir_record *record = view->record;
	struct log_fields fields = { -1, .message = { record->value, record->value_length } };
	struct weir_header header;
	size_t place = 0, prefix;

	while (record->header_count && view_next_header(view, &place, &header)) {
		struct text name = { header.name, header.name_length };
		struct text value = { header.value, header.value_length };

		if (text_is(name, WEIR_HEADER_SEVERITY)) {
			fields.has_severity_header = value.bytes;
			fields.severity = severity_of_text(value.bytes, value.length);
		} else if (text_is(name, "application")) {
			fields.application = value;
		} else if (text_is(name, HEADER_PATH)) {
			fields.path = value;
		} else if (text_is(name, "stream")) {
			fields.stream = value;
		} else if (text_is(name, WEIR_HEADER_DROPPED)) {
			fields.is_drop_notice = value.bytes;
		}
	}
	if (fields.has_severity_header || !view_has_level_prefix(view))
		return fields;
	prefix = weir_level_prefix(record->value, record->value_length);
	if (prefix) {
		fields.severity = severity_of_text(fields.message.bytes + prefix - 2, 1);
		fields.message.bytes += prefix;
		fields.message.length -= prefix;
	}
	return fields;
}

struct text log_program(const struct log_fields *fields, const struct weir_sender *sender)
{
	struct text path = fields->path;
	const char *slash = path.length ? memrchr(path.bytes, '/', path.length) : NULL;

	if (fields->application.length)
		return fields->application;
	if (slash)
		return (struct text){ slash + 1, path.bytes + path.length - slash - 1 };
	return (struct text){ sender->comm, sender->comm_length };
}
