// SPDX-License-Identifier: GPL-2.0
/* Each take_*() either takes its part whole, or leaves it to be the start of the message. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "parse.h"
#include "syslog_parse.h"

#define PRIORITY_MAX 191
/* user.notice, which RFC 3164 gives a message that states none. */
#define PRIORITY_DEFAULT 13
#define FIELD_MAX 255
#define TIME_MAX 40
#define HALF_YEAR (183 * 86400L)

static const char *const facilities[] = {
	"kern",	  "user",   "mail",	"daemon", "auth",   "syslog", "lpr",	"news",
	"uucp",	  "cron",   "authpriv", "ftp",	  "ntp",    "audit",  "alert",	"clock",
	"local0", "local1", "local2",	"local3", "local4", "local5", "local6", "local7",
};

struct span {
	const char *at;
	size_t length;
};

static struct span take_bytes(struct span *rest, size_t length)
{
	struct span taken = { rest->at, length };

	rest->at += length;
	rest->length -= length;
	return taken;
}

static bool take(struct span *rest, const char *text)
{
	if (rest->length < strlen(text) || memcmp(rest->at, text, strlen(text)) != 0)
		return false;
	take_bytes(rest, strlen(text));
	return true;
}

/* Up to a space, a control character or one of @stops. Empty if it is too long for a field. */
static struct span take_word(struct span *rest, const char *stops)
{
	size_t length = 0;

	while (length < rest->length && (unsigned char)rest->at[length] > ' ' &&
	       !strchr(stops, rest->at[length]))
		length++;
	return take_bytes(rest, length <= FIELD_MAX ? length : 0);
}

/* Of one to three digits. */
static bool take_number(struct span *rest, int most, int *number)
{
	size_t digits = 0;
	int value = 0;

	while (digits < 3 && digits < rest->length && rest->at[digits] >= '0' &&
	       rest->at[digits] <= '9')
		value = value * 10 + rest->at[digits++] - '0';
	if (!digits || value > most)
		return false;
	take_bytes(rest, digits);
	*number = value;
	return true;
}

static void add_header(struct syslog_entry *entry, const char *name, struct span value)
{
	if (value.length)
		entry->headers[entry->message.header_count++] =
			(struct weir_header){ name, strlen(name), value.at, value.length };
}

static void set_time(struct syslog_entry *entry, int64_t ns)
{
	entry->message.event_time = ns;
	entry->message.flags |= WEIR_HAS_EVENT_TIME;
}

static bool take_priority(struct syslog_entry *entry, struct span *rest)
{
	static const char digits[] = "01234567";
	struct span ahead = *rest;
	const char *facility;
	int priority;
	bool found = take(&ahead, "<") && take_number(&ahead, PRIORITY_MAX, &priority) &&
		     take(&ahead, ">");

	if (found)
		*rest = ahead;
	else
		priority = PRIORITY_DEFAULT;
	facility = facilities[priority / 8];
	add_header(entry, "severity", (struct span){ digits + priority % 8, 1 });
	add_header(entry, "facility", (struct span){ facility, strlen(facility) });
	return found;
}

/* RFC 3339, and a space. */
static bool take_full_time(struct span *rest, int64_t *ns)
{
	struct span ahead = *rest, word = take_word(&ahead, "");
	char text[TIME_MAX] = "";

	if (word.length >= sizeof(text) || !take(&ahead, " "))
		return false;
	memcpy(text, word.at, word.length);
	if (!strchr(text, 'T') || !read_date(text, ns))
		return false;
	*rest = ahead;
	return true;
}

static bool take_month(struct span *rest, int *month)
{
	static const char *const months[] = { "Jan ", "Feb ", "Mar ", "Apr ", "May ", "Jun ",
					      "Jul ", "Aug ", "Sep ", "Oct ", "Nov ", "Dec " };

	for (*month = 0; *month < 12; ++*month)
		if (take(rest, months[*month]))
			return true;
	return false;
}

/* "Mar  1 14:00:00 ", in whichever year puts it nearest to @now. */
static bool take_short_time(struct span *rest, time_t now, long east, int64_t *ns)
{
	struct span ahead = *rest;
	struct tm stated = { 0 }, today;

	if (!take_month(&ahead, &stated.tm_mon) || !gmtime_r(&now, &today))
		return false;
	take(&ahead, " ");
	if (!take_number(&ahead, 31, &stated.tm_mday) || !take(&ahead, " ") ||
	    !take_number(&ahead, 23, &stated.tm_hour) || !take(&ahead, ":") ||
	    !take_number(&ahead, 59, &stated.tm_min) || !take(&ahead, ":") ||
	    !take_number(&ahead, 60, &stated.tm_sec) || !take(&ahead, " "))
		return false;

	for (int year = today.tm_year - 1; year <= today.tm_year + 1; year++) {
		struct tm parts = stated;
		int64_t seconds;

		parts.tm_year = year;
		parts.tm_sec = 0;
		seconds = timegm(&parts) + stated.tm_sec - east;
		/* timegm() turns 30 February into a day of March. */
		if (parts.tm_mday == stated.tm_mday && llabs(seconds - now) <= HALF_YEAR &&
		    !__builtin_mul_overflow(seconds, 1000000000, ns)) {
			*rest = ahead;
			return true;
		}
	}
	return false;
}

/* "name: " or "name[pid]: ", which came after @host. */
static bool take_tag(struct syslog_entry *entry, struct span *rest, struct span host)
{
	struct span ahead = *rest, name = take_word(&ahead, "[:"), process = { 0 };

	if (take(&ahead, "[")) {
		process = take_word(&ahead, "]");
		if (!process.length || !take(&ahead, "]"))
			return false;
	}
	if (!name.length || !take(&ahead, ":") || (ahead.length && !take(&ahead, " ")))
		return false;
	add_header(entry, "host", host);
	add_header(entry, "application", name);
	add_header(entry, "procid", process);
	*rest = ahead;
	return true;
}

/* Every part is optional. A word is a host's name only between a time and a tag. */
static void take_rfc3164(struct syslog_entry *entry, struct span *rest, int64_t now, long east)
{
	struct span ahead, host = { 0 };
	int64_t ns;
	bool timed = take_short_time(rest, now, east, &ns) || take_full_time(rest, &ns);

	if (timed)
		set_time(entry, ns);
	if (take_tag(entry, rest, host) || !timed)
		return;
	ahead = *rest;
	host = take_word(&ahead, "[");
	if (host.length && take(&ahead, " ") && take_tag(entry, &ahead, host))
		*rest = ahead;
}

/* The length of the [id name="value"] elements at the start of @text; 0 if one has no end. */
static size_t measure_elements(struct span text)
{
	bool inside = false, quoted = false;
	size_t at;

	for (at = 0; at < text.length && (inside || text.at[at] == '['); at++) {
		if (quoted && text.at[at] == '\\')
			at++;
		else if (text.at[at] == '"')
			quoted = !quoted;
		else if (!quoted)
			inside = text.at[at] != ']';
	}
	return inside ? 0 : at;
}

static bool take_rfc5424(struct syslog_entry *entry, struct span *rest)
{
	static const char *const names[] = { "host", "application", "procid", "msgid" };
	struct span ahead = *rest, fields[4], elements = { 0 };
	bool timed;
	int64_t ns;

	if (!take(&ahead, "1 "))
		return false;
	timed = take_full_time(&ahead, &ns);
	if (!timed && !take(&ahead, "- "))
		return false;
	for (int i = 0; i < 4; i++) {
		fields[i] = take_word(&ahead, "");
		if (!fields[i].length || !take(&ahead, " "))
			return false;
	}
	if (!take(&ahead, "-")) {
		elements = take_bytes(&ahead, measure_elements(ahead));
		if (!elements.length)
			return false;
	}
	if (ahead.length && !take(&ahead, " "))
		return false;
	/* The byte order mark only says that the message is UTF-8. */
	take(&ahead, "\xef\xbb\xbf");

	if (timed)
		set_time(entry, ns);
	for (int i = 0; i < 4; i++)
		if (fields[i].length > 1 || *fields[i].at != '-')
			add_header(entry, names[i], fields[i]);
	add_header(entry, "structured-data", elements);
	*rest = ahead;
	return true;
}

void syslog_parse(struct syslog_entry *entry, const char *datagram, size_t length, int64_t now,
		  long east)
{
	struct span rest = { datagram, length };

	entry->message = WEIR_INIT(weir_message, .headers = entry->headers);
	if (take_priority(entry, &rest) && !take_rfc5424(entry, &rest))
		take_rfc3164(entry, &rest, now, east);
	entry->message.value = rest.at;
	entry->message.value_length = rest.length;
}
