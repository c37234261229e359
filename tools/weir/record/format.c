// SPDX-License-Identifier: GPL-2.0
/* Checking and expanding --format. A token that kcat also has means the same here. */
#include <weir/sender.h>

#include "../../common/parse.h"
#include "../../common/text.h"
#include "../../common/usage.h"
#include "format.h"

void check_format(const char *format)
{
	/*
	 * Refuse a bare word such as csv: it would be printed in place of each record, and a group
	 * would commit those records as read.
	 */
	if (!strchr(format, '%') && !strchr(format, '\\'))
		usage_error("--format takes json, log, or tokens such as '%%o %%s\\n', not '%s'",
			    format);
	while (*format) {
		if (take_escaped(&format) != '%')
			continue;
		if (!*format || !strchr("sSkKtpoTdhPugcCUar%", *format))
			usage_error("--format has no token '%%%.1s'", format);
		format++;
	}
}

static void print_headers(const struct record_view *view)
{
	struct weir_header header;
	size_t place = 0;

	for (bool first = true; view_next_header(view, &place, &header); first = false) {
		if (!first)
			putchar(',');
		print_bytes(header.name, header.name_length);
		if (header.value) {
			putchar('=');
			print_bytes(header.value, header.value_length);
		}
	}
}

static void print_sender_token(char token, const struct weir_sender *sender)
{
	const char *unit;
	size_t length;

	switch (token) {
	case 'U':
		unit = weir_sender_unit(sender, &length);
		print_bytes(unit, length);
		break;
	case 'a':
		fputs(sender->attested ? "true" : "false", stdout);
		break;
	case 'r':
		fputs(sender->relayed ? "true" : "false", stdout);
		break;
	case 'P':
		printf("%u", sender->pid);
		break;
	case 'u':
		printf("%u", sender->uid);
		break;
	case 'g':
		printf("%u", sender->gid);
		break;
	case 'c':
		print_bytes(sender->comm, sender->comm_length);
		break;
	default:
		print_bytes(sender->cgroup, sender->cgroup_length);
	}
}

static void print_token(char token, const struct record_view *view, const char *topic)
{
	const struct weir_record *record = view->record;

	switch (token) {
	case 's':
		print_bytes(record->value, record->value_length);
		break;
	case 'S':
		printf("%zd", record->value ? (ssize_t)record->value_length : -1);
		break;
	case 'k':
		print_bytes(record->key, record->key_length);
		break;
	case 'K':
		printf("%zd", record->key ? (ssize_t)record->key_length : -1);
		break;
	case 't':
		print_bytes(topic, strlen(topic));
		break;
	case 'p':
		printf("%u", record->partition);
		break;
	case 'o':
		printf("%" PRIu64, record->offset);
		break;
	case 'T':
		printf("%lld", record->time / NS_PER_MS);
		break;
	case 'd':
		fputs(time_words(record->time).text, stdout);
		break;
	case 'h':
		print_headers(view);
		break;
	case '%':
		putchar('%');
		break;
	default:
		print_sender_token(token, view->sender);
	}
}

void print_formatted(const char *format, const struct record_view *view, const char *topic)
{
	while (*format) {
		char byte = take_escaped(&format);

		if (byte == '%')
			print_token(*format++, view, topic);
		else
			putchar_unlocked(byte);
	}
}
