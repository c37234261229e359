// SPDX-License-Identifier: GPL-2.0
/* The log format: time, sender, severity and message, all escaped. */
#include <sys/param.h>
#include <time.h>

#include <weir/pieces.h>
#include <weir/sender.h>

#include "../../common/text.h"
#include "log_fields.h"
#include "log_line.h"

/* The application's name is cut to this, so that it cannot push the true pid off the screen. */
#define APPLICATION_SHOWN 48
#define INDENT "    "
#define PLAIN "\033[0m"
#define FAINT "\033[2m"

struct level {
	const char *name;
	const char *colour;
};

static const char *const severity_colours[SEVERITIES] = {
	"\033[1;31m", "\033[1;31m", "\033[1;31m", "\033[31m", "\033[33m", "\033[1m", NULL, FAINT,
};

bool is_log_record(const struct record_view *view)
{
	struct log_fields fields = log_fields_of(view);

	return fields.has_severity_header || fields.severity >= 0 || fields.stream.bytes ||
	       fields.is_drop_notice;
}

static struct level level_of(const struct log_fields *fields)
{
	if (fields->is_drop_notice)
		return (struct level){ "DROPPED", "\033[1;7;35m" };
	if (fields->severity >= 0)
		return (struct level){ severity_names[fields->severity],
				       severity_colours[fields->severity] };
	return (struct level){ text_is(fields->stream, "stderr") ? "stderr" : NULL, NULL };
}

static void put(const char *text)
{
	fputs_unlocked(text, stdout);
}

/* printf() would take as long as all the rest of a line. */
static void put_number(uint32_t number, size_t least_digits)
{
	char digits[sizeof("4294967295")], *end = digits + sizeof(digits), *at = end;

	for (; number || (size_t)(end - at) < least_digits; number /= 10)
		*--at = (char)('0' + number % 10);
	fwrite_unlocked(at, 1, end - at, stdout);
}

static void print_time(int64_t ns)
{
	time_t seconds = MAX(ns, 0) / NS_PER_SECOND;
	static time_t worded = -1;
	static struct words words;
	struct tm parts;

	if (seconds != worded)
		strftime(words.text, sizeof(words.text), "%F %T.", localtime_r(&seconds, &parts));
	worded = seconds;
	put(words.text);
	put_number(MAX(ns, 0) % NS_PER_SECOND / NS_PER_MS, 3);
}

static bool parts_fields(char byte)
{
	return byte == ' ' || byte == '\t' || byte == '[' || byte == ']';
}

/* A sender chooses its name, which must not pass for several fields. */
static void print_name(const char *name, size_t length)
{
	put(length ? " " : " -");
	for (size_t start = 0, end = 0; start < length; start = ++end) {
		while (end < length && !parts_fields(name[end]))
			end++;
		put_escaped(stdout, name + start, end - start);
		if (end < length)
			printf("\\x%02x", (uint8_t)name[end]);
	}
}

static void print_sender(const struct weir_sender *sender, struct text program)
{
	size_t length;
	const char *unit = weir_sender_unit(sender, &length);

	/* This mark comes before any text that the sender chose, which therefore cannot hide it. */
	if (!sender->attested && !sender->relayed)
		put(" (claimed)");
	print_name(unit, length);
	if (program.length > APPLICATION_SHOWN)
		program.length = APPLICATION_SHOWN -
				 weir_utf8_unfinished((const __u8 *)program.bytes,
						      APPLICATION_SHOWN);
	print_name(program.bytes, program.length);
	put("[");
	put_number(sender->pid, 1);
	put("]");
}

/* Later lines are indented, so that none can pass for another record. */
static void print_message(const char *text, size_t left)
{
	/* Many loggers end a message with some of these, or with NUL. */
	while (left && strchr("\r\n", text[left - 1]))
		left--;
	while (left) {
		const char *newline = memchr(text, '\n', left);
		size_t length = newline ? (size_t)(newline - text) : left;

		put_escaped(stdout, text, length - (length && text[length - 1] == '\r'));
		if (!newline)
			break;
		fputs("\n" INDENT, stdout);
		text += length + 1;
		left -= length + 1;
	}
}

void print_log_line(const struct record_view *view, int64_t time, const char *topic, bool colour)
{
	const struct log_fields fields = log_fields_of(view);
	const struct level level = level_of(&fields);

	if (colour)
		put(FAINT);
	print_time(time);
	if (colour)
		put(PLAIN);
	if (topic)
		print_name(topic, strlen(topic));
	print_sender(view->sender, log_program(&fields, view->sender));

	colour = colour && level.colour;
	if (level.name) {
		put(" ");
		put(colour ? level.colour : "");
		put(level.name);
	}
	put(": ");
	print_message(fields.message.bytes, fields.message.length);
	if (view->record->flags & WEIR_CONTINUED)
		put(" [continued]");
	put(colour ? PLAIN "\n" : "\n");
}

void print_lines(const char *text, size_t length)
{
	if (output_is_terminal())
		print_message(text, length);
	else
		print_bytes(text, length);
	putchar_unlocked('\n');
}
