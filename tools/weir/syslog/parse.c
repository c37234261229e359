// SPDX-License-Identifier: GPL-2.0
/*
 * Parsing RFC 3164 and RFC 5424. Each take_*() either consumes its whole part, or leaves it to be
 * the start of the message.
 */
#include <weir/severity.h>

#include "../../common/local_time.h"
#include "../../common/parse.h"
#include "../../common/util.h"
#include "parse.h"

#define PRIORITY_MAX 191
/* user.notice, which RFC 3164 gives a message that states none. */
#define PRIORITY_DEFAULT 13
#define FIELD_MAX 255
#define TIME_MAX 40
/* In seconds: how long a message may take to arrive, and how far ahead its stamp may be. */
#define DELAY_MAX 300
#define LEAD_MAX 2
#define A_LEAP_YEAR (2000 - 1900)
#define CISCO_HEADER_MAX 100

#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"

static const char *const facilities[] = {
	"kern",	  "user",   "mail",	"daemon", "auth",   "syslog", "lpr",	"news",
	"uucp",	  "cron",   "authpriv", "ftp",	  "ntp",    "audit",  "alert",	"clock",
	"local0", "local1", "local2",	"local3", "local4", "local5", "local6", "local7",
};

const char *syslog_facility(uint64_t number)
{
	return number < sizeof(facilities) / sizeof(*facilities) ? facilities[number] : NULL;
}

struct span {
	const char *at;
	size_t length;
};

struct stamp {
	struct span text;
	int64_t ns;
	bool known; /* @ns is the time that it stands for */
};

struct tag {
	struct span name;
	struct span process;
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

/* A stamp with no zone is believed only if, in the relay's zone or UTC, it fits the arrival. */
static void confirm_time(struct stamp *stamp, int64_t shown, const struct syslog_arrival *arrival)
{
	const long zones[] = { arrival->east, 0 };

	for (size_t i = 0; i < ARRAY_SIZE(zones); i++) {
		int64_t age = arrival->time - (shown / NS_PER_SECOND - zones[i]);

		if (!stamp->known && age >= -LEAD_MAX && age <= DELAY_MAX) {
			stamp->ns = shown - zones[i] * NS_PER_SECOND;
			stamp->known = true;
		}
	}
}

/* RFC 3339, perhaps without its zone, and a space. */
static bool take_full_time(struct span *rest, const struct syslog_arrival *arrival,
			   struct stamp *stamp)
{
	struct span ahead = *rest, word = take_word(&ahead, "");
	char text[TIME_MAX] = "";
	const char *clock;
	bool zoned;
	int64_t ns;

	if (word.length >= sizeof(text) - 1 || !take(&ahead, " "))
		return false;
	memcpy(text, word.at, word.length);
	clock = strchr(text, 'T');
	if (!clock)
		return false;
	zoned = strpbrk(clock, "Zz+-");
	if (!zoned)
		text[word.length] = 'Z';
	if (!read_date(text, &ns))
		return false;
	*stamp = (struct stamp){ word, ns, zoned };
	confirm_time(stamp, ns, arrival);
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

/* "Mar  1 14:00:00 " */
static bool take_short_time(struct span *rest, const struct syslog_arrival *arrival,
			    struct stamp *stamp)
{
	struct tm stated = { .tm_year = A_LEAP_YEAR }, today;
	time_t now = arrival->time, seconds;
	struct span ahead = *rest;
	int64_t ns;

	if (!take_month(&ahead, &stated.tm_mon) || !gmtime_r(&now, &today))
		return false;
	take(&ahead, " ");
	if (!take_number(&ahead, 31, &stated.tm_mday) || !take(&ahead, " ") ||
	    !take_number(&ahead, 23, &stated.tm_hour) || !take(&ahead, ":") ||
	    !take_number(&ahead, 59, &stated.tm_min) || !take(&ahead, ":") ||
	    !take_number(&ahead, 60, &stated.tm_sec) || !take(&ahead, " ") ||
	    !utc_seconds(&stated, &seconds))
		return false;

	*stamp = (struct stamp){ .text = { rest->at, ahead.at - rest->at - 1 } };
	/* Around the new year, the sender's may be another. */
	for (stated.tm_year = today.tm_year - 1; stated.tm_year <= today.tm_year + 1;
	     stated.tm_year++)
		if (utc_seconds(&stated, &seconds) &&
		    !__builtin_mul_overflow(seconds, NS_PER_SECOND, &ns))
			confirm_time(stamp, ns, arrival);
	*rest = ahead;
	return true;
}

/* The record's own time says when a local message was sent, but not when another host's was. */
static void add_time(struct syslog_entry *entry, const struct stamp *stamp, bool has_host)
{
	if (stamp->known) {
		entry->message.event_time = stamp->ns;
		entry->message.flags |= WEIR_HAS_EVENT_TIME;
	} else if (has_host) {
		add_header(entry, "timestamp", stamp->text);
	}
}

/* Whether every byte of @text, which has no NUL, is one of @allowed. */
static bool consists_of(struct span text, const char *allowed)
{
	for (size_t i = 0; i < text.length; i++)
		if (!strchr(allowed, text.at[i]))
			return false;
	return true;
}

static bool ends_with(struct span text, const char *end)
{
	return text.length >= strlen(end) &&
	       !memcmp(text.at + text.length - strlen(end), end, strlen(end));
}

/* Cisco's "%FACILITY-5-MNEMONIC". What comes before it is a counter, a host, a time or a zone. */
static bool at_cisco_mnemonic(struct span text)
{
	struct span facility;

	if (!take(&text, "%"))
		return false;
	facility = take_word(&text, ":");
	for (size_t i = 1; i + 2 < facility.length; i++)
		if (facility.at[i] == '-' && strchr("01234567", facility.at[i + 1]) &&
		    facility.at[i + 2] == '-')
			return consists_of(facility, CAPITALS DIGITS "_-");
	return false;
}

static bool has_cisco_header(struct span text)
{
	for (int i = 0; i < CISCO_HEADER_MAX && text.length; i++) {
		if (at_cisco_mnemonic(text))
			return true;
		take_bytes(&text, 1);
	}
	return false;
}

/* Such as ERROR or ValueError, which start messages and name no program or host. */
static bool is_opening(struct span word)
{
	static const char *const openings[] = { "fatal", "exception", "note", "trace", "failed" };

	for (size_t i = 0; i < ARRAY_SIZE(openings); i++)
		if (word.length == strlen(openings[i]) &&
		    !strncasecmp(word.at, openings[i], word.length))
			return true;
	return weir_severity_level(word.at, word.length) >= 0 || ends_with(word, "Error") ||
	       ends_with(word, "Exception") || ends_with(word, "Warning");
}

/* Whether "@name: " is the start of the text: a level, a counter, or a part of Cisco's header. */
static bool starts_message(struct span name, struct span rest)
{
	return name.length &&
	       (is_opening(name) || consists_of(name, DIGITS ".") || has_cisco_header(rest));
}

/*
 * With no stamp before it, "word: " is a tag only by the sender's choice of format. Python's
 * SysLogHandler sends the bare message by default, so only a plain name is taken for one.
 */
static bool is_bare_tag(const struct tag *tag)
{
	struct span name = tag->name;

	return name.length && strchr(LETTERS "/_", *name.at) &&
	       consists_of(name, LETTERS DIGITS "/_-.@()") && consists_of(tag->process, DIGITS);
}

/* "name: " or "name[pid]: ". musl and journald leave the name out if they have none. */
static bool take_tag(struct span *rest, struct tag *tag)
{
	struct span ahead = *rest;

	/* These would be the start of JSON, of name=value pairs, or of Cisco's mnemonic. */
	*tag = (struct tag){ .name = take_word(&ahead, "[:{}\"=%") };
	if (take(&ahead, "[")) {
		tag->process = take_word(&ahead, "]\"");
		if (!tag->process.length || !take(&ahead, "]") ||
		    (!tag->name.length && !consists_of(tag->process, DIGITS)))
			return false;
	}
	if (!take(&ahead, ":") || (ahead.length && !take(&ahead, " ")) ||
	    (!tag->process.length &&
	     (at_cisco_mnemonic(ahead) || starts_message(tag->name, ahead))))
		return false;
	*rest = ahead;
	return true;
}

static bool is_own_pid(struct span process, const struct syslog_arrival *arrival)
{
	char pid[16];

	snprintf(pid, sizeof(pid), "%u", arrival->pid);
	return process.length && take(&process, pid) && !process.length;
}

/* "host name[pid]: " */
static bool take_host_and_tag(struct span *rest, const struct syslog_arrival *arrival,
			      struct span *host, struct tag *tag)
{
	struct span ahead = *rest, word = take_word(&ahead, "");

	if (!word.length || !consists_of(word, LETTERS DIGITS ".-_:") || ends_with(word, ":") ||
	    is_opening(word) || !take(&ahead, " ") || !take_tag(&ahead, tag) || !tag->name.length)
		return false;
	*host = word;
	*rest = ahead;
	/*
	 * A local process would not name another host, so the word was part of a tag with a space.
	 */
	if (is_own_pid(tag->process, arrival) && arrival->host &&
	    strncasecmp(arrival->host, word.at, strcspn(arrival->host, ".")) != 0) {
		tag->name = (struct span){ word.at, word.length + 1 + tag->name.length };
		host->length = 0;
	}
	return true;
}

/* Every part is optional. A word is a host's name only between a time and a tag. */
static void take_rfc3164(struct syslog_entry *entry, struct span *rest,
			 const struct syslog_arrival *arrival)
{
	struct span ahead = *rest, host = { 0 };
	struct stamp stamp;
	struct tag tag;

	if (take_short_time(&ahead, arrival, &stamp) || take_full_time(&ahead, arrival, &stamp)) {
		bool tagged = take_tag(&ahead, &tag) ||
			      take_host_and_tag(&ahead, arrival, &host, &tag);

		/* With neither a plausible time nor a tag, this may be the message's own text. */
		if (!tagged && !stamp.known)
			return;
		add_time(entry, &stamp, host.length);
		*rest = ahead;
		if (!tagged)
			return;
	} else if (take_tag(&ahead, &tag) && is_bare_tag(&tag)) {
		*rest = ahead;
	} else {
		return;
	}
	add_header(entry, "host", host);
	add_header(entry, "application", tag.name);
	add_header(entry, "procid", tag.process);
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

static bool take_rfc5424(struct syslog_entry *entry, struct span *rest,
			 const struct syslog_arrival *arrival)
{
	static const char *const names[] = { "host", "application", "procid", "msgid" };
	struct span ahead = *rest, fields[4], elements = { 0 };
	struct stamp stamp = { 0 };

	if (!take(&ahead, "1 "))
		return false;
	if (!take_full_time(&ahead, arrival, &stamp) && !take(&ahead, "- "))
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

	add_time(entry, &stamp, true);
	for (int i = 0; i < 4; i++)
		if (fields[i].length > 1 || *fields[i].at != '-')
			add_header(entry, names[i], fields[i]);
	add_header(entry, "structured-data", elements);
	*rest = ahead;
	return true;
}

/* Python ends a message with NUL; Go, musl and HAProxy with a newline; Perl with both. */
static struct span without_terminator(struct span text)
{
	if (text.length && !text.at[text.length - 1])
		text.length--;
	if (ends_with(text, "\n"))
		text.length -= ends_with(text, "\r\n") ? 2 : 1;
	return text;
}

void syslog_parse(struct syslog_entry *entry, const char *datagram, size_t length,
		  const struct syslog_arrival *arrival)
{
	struct span rest = without_terminator((struct span){ datagram, length });

	entry->message = WEIR_INIT(weir_message, .headers = entry->headers);
	if (take_priority(entry, &rest) && !take_rfc5424(entry, &rest, arrival))
		take_rfc3164(entry, &rest, arrival);
	entry->message.value = rest.at;
	entry->message.value_length = rest.length;
}
