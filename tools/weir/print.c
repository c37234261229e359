// SPDX-License-Identifier: GPL-2.0
/* What consume and dump have in common. */
#include "format.h"
#include "print.h"
#include "record_json.h"

void check_style(const struct record_style *style)
{
	if (style->json + !!style->format + (style->raw || !style->separator) > 1)
		usage_error("--json and --format go neither together nor with --raw or -0");
}

void print_record(const struct record_style *style, const struct weir_record *record,
		  const char *topic, const struct weir_sender *sender)
{
	if (style->json) {
		print_json(record_json(record, topic, sender));
	} else if (style->format) {
		print_formatted(style->format, record, topic, sender);
	} else {
		print_bytes(record->value, record->value_length);
		if (!style->raw || !(record->flags & (WEIR_CONTINUED | WEIR_UNTERMINATED)))
			putchar_unlocked(style->separator);
	}
}
