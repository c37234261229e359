// SPDX-License-Identifier: GPL-2.0
/* The log format: time, sender, severity and message, all escaped. */
#include <sys/param.h>
#include <time.h>

#include <weir/pieces.h>
#include <weir/sender.h>
#include <weir/severity.h>

#include "../../common/text.h"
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

static const struct level severities[] = {
	{ "emerg", "\033[1;31m" }, { "alert", "\033[1;31m" }, { "crit", "\033[1;31m" },
	{ "err", "\033[31m" },	   { "warning", "\033[33m" }, { "notice", "\033[1m" },
	{ "info", NULL },	   { "debug", FAINT },
};

static const struct level drop_notice = { "DROPPED", "\033[1;7;35m" };
static const struct level standard_error = { "stderr", NULL };
static const struct level no_level;

/* Of several with one name the last counts, as in a filter. Its value is NULL if there is none. */
static struct weir_header find_header(const struct record_view *view, const char *name)
{
	struct weir_header header, found = { 0 };
	size_t place = 0;

	while (view_next_header(view, &place, &header))
		if (header.name_length == strlen(name) && !memcmp(header.name, name, strlen(name)))
			found = header;
	return found;
}

bool is_log_record(const struct record_view *view)
{
	return find_header(view, "severity").value || find_header(view, "stream").value ||
	       find_header(view, WEIR_HEADER_DROPPED).value;
}

static const struct level *level_of(const struct record_view *view)
{
	struct weir_header severity = find_header(view, "severity");
	struct weir_header stream = find_header(view, "stream");
	size_t digit = SIZE_MAX;

	if (find_header(view, WEIR_HEADER_DROPPED).value)
		return &drop_notice;
	if (severity.value && severity.value_length == 1)
		digit = *(const uint8_t *)severity.value - (size_t)'0';
	else if (severity.value)
		digit = weir_severity_level(severity.value, severity.value_length);
	if (digit < ARRAY_SIZE(severities))
		return &severities[digit];
	if (stream.value && stream.value_length == strlen("stderr") &&
	    !memcmp(stream.value, "stderr", strlen("stderr")))
		return &standard_error;
	return &no_level;
}

static void print_time(int64_t ns)
{
	time_t seconds = MAX(ns, 0) / NS_PER_SECOND;
	struct words words;
	struct tm parts;

	strftime(words.text, sizeof(words.text), "%F %T", localtime_r(&seconds, &parts));
	printf("%s.%03lld", words.text, MAX(ns, 0) % NS_PER_SECOND / NS_PER_MS);
}

/* A sender chooses its name, which must not pass for several fields. */
static void print_name(const char *name, size_t length)
{
	putchar(' ');
	if (!length)
		putchar('-');
	for (size_t start = 0, end = 0; start < length; start = ++end) {
		while (end < length && !strchr(" \t[]", name[end]))
			end++;
		put_escaped(stdout, name + start, end - start);
		if (end < length)
			printf("\\x%02x", (uint8_t)name[end]);
	}
}

static void print_sender(const struct record_view *view)
{
	const struct weir_sender *sender = view->sender;
	struct weir_header application = find_header(view, "application");
	size_t length;
	const char *unit = weir_sender_unit(sender, &length);

	/* This mark comes before any text that the sender chose, which therefore cannot hide it. */
	if (!sender->attested && !sender->relayed)
		fputs(" (claimed)", stdout);
	print_name(unit, length);
	if (application.value_length > APPLICATION_SHOWN)
		application.value_length = APPLICATION_SHOWN -
					   weir_utf8_unfinished(application.value,
								APPLICATION_SHOWN);
	if (application.value && application.value_length)
		print_name(application.value, application.value_length);
	else
		print_name(sender->comm, sender->comm_length);
	printf("[%u]", sender->pid);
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

void print_log_line(const struct record_view *view, const char *topic, bool colour)
{
	const struct level *level = level_of(view);
	const struct weir_record *record = view->record;

	fputs(colour ? FAINT : "", stdout);
	print_time(record->time);
	fputs(colour ? PLAIN : "", stdout);
	if (topic)
		print_name(topic, strlen(topic));
	print_sender(view);

	colour = colour && level->colour;
	if (level->name)
		printf(" %s%s", colour ? level->colour : "", level->name);
	fputs(": ", stdout);
	print_message(record->value, record->value_length);
	if (record->flags & WEIR_CONTINUED)
		fputs(" [continued]", stdout);
	puts(colour ? PLAIN : "");
}
