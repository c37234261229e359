// SPDX-License-Identifier: MIT
/* Durations and times, as systemd.time(7) spells them. libsystemd does not export its parser. */
#include <sys/param.h>

#include "local_time.h"
#include "parse.h"
#include "system.h"
#include "take.h"
#include "text.h"
#include "usage.h"

#define DAY 86400
#define YEAR_NS (31557600 * NS_PER_SECOND)
#define DIGITS "0123456789"
#define SPACES " \t"

/* A time as it was typed, which may have had two meanings or none. */
struct reading {
	int64_t first;
	int64_t last;
	bool skipped;
};

static void skip_spaces(const char **text)
{
	*text += strspn(*text, SPACES);
}

/* Takes @word, in any case, if a space or the end follows it. */
static bool take_word(const char **text, const char *word)
{
	size_t length = strcspn(*text, SPACES);

	if (length != strlen(word) || strncasecmp(*text, word, length) != 0)
		return false;
	*text += length;
	skip_spaces(text);
	return true;
}

/* An optional fraction, in billionths. Digits past the ninth are dropped. */
static int64_t take_fraction(const char **text)
{
	int64_t billionths = 0;

	if (!strspn(*text, ".,") || !at_digit(*text + 1))
		return 0;
	++*text;
	for (int64_t scale = NS_PER_SECOND / 10; at_digit(*text); scale /= 10)
		billionths += (*(*text)++ - '0') * scale;
	return billionths;
}

/* The nanoseconds in the unit at *@text, or 0 if there is none. */
static int64_t take_unit(const char **text)
{
	static const struct {
		const char *names[4];
		int64_t ns;
	} units[] = {
		{ { "ns", "nsec" }, 1 },
		{ { "us", "usec", "\u00b5s", "\u03bcs" }, 1000 },
		{ { "ms", "msec" }, NS_PER_MS },
		{ { "s", "sec", "second", "seconds" }, NS_PER_SECOND },
		{ { "m", "min", "minute", "minutes" }, 60 * NS_PER_SECOND },
		{ { "h", "hr", "hour", "hours" }, 3600 * NS_PER_SECOND },
		{ { "d", "day", "days" }, DAY * NS_PER_SECOND },
		{ { "w", "week", "weeks" }, 7 * NS_PER_SECOND * DAY },
		{ { "M", "month", "months" }, YEAR_NS / 12 },
		{ { "y", "year", "years" }, YEAR_NS },
	};
	size_t length = strcspn(*text, DIGITS SPACES ".");

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(units[i].names) && units[i].names[j]; j++) {
			const char *name = units[i].names[j];

			if (strlen(name) == length && !strncmp(*text, name, length)) {
				*text += length;
				return units[i].ns;
			}
		}
	}
	return 0;
}

static bool at_number(const char *text)
{
	return at_digit(text + (*text == '.'));
}

/* Numbers with units. One without is of @bare_ns, or is refused if that is 0. */
static bool take_span(const char **text, int64_t bare_ns, uint64_t *ns)
{
	*ns = 0;
	skip_spaces(text);
	if (!at_number(*text))
		return false;
	while (at_number(*text)) {
		uint64_t whole = 0, billionths, unit;

		for (; at_digit(*text); ++*text)
			whole = add_scaled(**text - '0', whole, 10);
		/* 1,000s is more likely a thousand than one. */
		billionths = **text == '.' ? take_fraction(text) : 0;
		if (**text == '.')
			return false;
		skip_spaces(text);
		unit = take_unit(text) ?: bare_ns;
		if (!unit && (whole || billionths))
			return false;
		*ns = add_scaled(*ns, whole, unit);
		*ns = add_scaled(*ns, billionths, unit / NS_PER_SECOND);
		*ns = add_scaled(*ns, billionths * (unit % NS_PER_SECOND) / NS_PER_SECOND, 1);
		skip_spaces(text);
	}
	return true;
}

uint64_t parse_duration(const char *option, const char *text, uint64_t most)
{
	const char *rest = text;
	uint64_t ns = UINT64_MAX, ms;

	/* systemd would take 7 for seconds, which as a retention would destroy a week's records. */
	if ((!take_word(&rest, "infinity") && !take_span(&rest, 0, &ns)) || *rest)
		usage_error("%s takes a duration with units, such as %s, not '%s'", option,
			    "250ms, 90s, 1h30m or '7 days'", text);
	/* Round up, since 0 often means none or for ever. */
	ms = ns / NS_PER_MS + (ns % NS_PER_MS != 0);
	if (ns == UINT64_MAX || ms > most)
		usage_error("%s %s is too long: the most is %s", option, text,
			    duration_words(MIN(most, UINT64_MAX / NS_PER_MS)).text);
	return ms;
}

static bool join_time(int64_t seconds, int64_t fraction, int64_t *ns)
{
	/* Borrow a second, or the multiplication would overflow for the earliest time that fits. */
	if (seconds < 0) {
		seconds++;
		fraction -= NS_PER_SECOND;
	}
	return !__builtin_mul_overflow(seconds, NS_PER_SECOND, ns) &&
	       !__builtin_add_overflow(*ns, fraction, ns);
}

/* These two leave @parts as it was if they take nothing. */
static bool take_date(const char **text, struct tm *parts)
{
	size_t digits = strspn(*text, DIGITS);
	struct tm typed = *parts;
	const char *rest = NULL;

	if (digits == 4 || digits == 2)
		rest = strptime(*text, digits == 4 ? "%Y-%m-%d" : "%y-%m-%d", &typed);
	if (!rest || at_digit(rest))
		return false;
	*parts = typed;
	*text = rest;
	return true;
}

static bool take_clock(const char **text, struct tm *parts, int64_t *fraction)
{
	struct tm typed = *parts;
	const char *rest = at_digit(*text) ? strptime(*text, "%H:%M", &typed) : NULL;

	if (rest && take(&rest, ":")) {
		rest = strptime(rest, "%S", &typed);
		*fraction = rest ? take_fraction(&rest) : 0;
	}
	if (!rest)
		return false;
	*parts = typed;
	*text = rest;
	return true;
}

/* @zone is the rest of what was typed. */
static bool resolve(time_t shown, int64_t fraction, const char *zone, struct reading *reading)
{
	struct moments moments;

	if (!zone_moments(*zone ? zone : NULL, shown, &moments))
		return false;
	reading->skipped = moments.skipped;
	if (moments.skipped)
		fraction = 0;
	return join_time(moments.first, fraction, &reading->first) &&
	       join_time(moments.last, fraction, &reading->last);
}

bool read_date(const char *text, int64_t *ns)
{
	struct reading reading;
	struct tm parts = { 0 };
	int64_t fraction = 0;
	time_t shown;

	if (strspn(text, DIGITS) != 4 || !take_date(&text, &parts) ||
	    (take(&text, "Tt ") && !take_clock(&text, &parts, &fraction)))
		return false;
	skip_spaces(&text);
	/*
	 * The text may be untrusted, and a zone's name would make us open a file, so take only
	 * offsets.
	 */
	if (*text && !strchr("+-", *text) && strcasecmp(text, "z") != 0)
		return false;
	if (!utc_seconds(&parts, &shown) || !resolve(shown, fraction, text, &reading))
		return false;
	*ns = reading.first;
	return true;
}

/* From 0 for Sunday, or -1 if there is none. */
static int take_weekday(const char **text)
{
	struct tm parts = { 0 };
	const char *rest = strptime(*text, "%a", &parts);

	if (!rest || !strspn(rest, SPACES))
		return -1;
	*text = rest;
	skip_spaces(text);
	return parts.tm_wday;
}

/* [WEEKDAY] [DATE | today | yesterday | tomorrow] [TIME] [ZONE] */
static bool read_calendar(const char *text, int64_t now, struct reading *reading)
{
	static const char *const near_days[] = { "yesterday", "today", "tomorrow" };
	int weekday = take_weekday(&text), days = 0;
	bool dated, named = false, timed;
	struct tm parts = { 0 }, today;
	int64_t fraction = 0;
	time_t shown;

	dated = take_date(&text, &parts);
	for (int i = 0; i < 3 && !dated && !named; i++) {
		named = take_word(&text, near_days[i]);
		days = named ? i - 1 : 0;
	}
	if (dated && strspn(text, "Tt") && at_digit(text + 1))
		text++;
	skip_spaces(&text);
	timed = take_clock(&text, &parts, &fraction);
	skip_spaces(&text);
	if (!dated && !named && !timed)
		return false;
	if (!dated) {
		if (!zone_calendar(*text ? text : NULL, now / NS_PER_SECOND, &today))
			return false;
		parts.tm_year = today.tm_year;
		parts.tm_mon = today.tm_mon;
		parts.tm_mday = today.tm_mday;
	}
	if (!utc_seconds(&parts, &shown))
		return false;
	shown += (time_t)days * DAY;
	if (weekday >= 0 && (!gmtime_r(&shown, &parts) || parts.tm_wday != weekday))
		return false;
	return resolve(shown, fraction, text, reading);
}

/* now, @SPAN, +SPAN, -SPAN, SPAN left or SPAN ago */
static bool read_relative(const char *text, int64_t now, int64_t *ns)
{
	char sign = *text;
	bool prefixed = take(&text, "@+-");
	uint64_t span = 0;

	if (prefixed || !take_word(&text, "now")) {
		if (!take_span(&text, NS_PER_SECOND, &span))
			return false;
		if (!prefixed && take_word(&text, "ago"))
			sign = '-';
		else if (!prefixed && !take_word(&text, "left"))
			return false;
	}
	if (*text)
		return false;
	if (sign == '-')
		return !__builtin_sub_overflow(now, span, ns);
	return !__builtin_add_overflow(sign == '@' ? 0 : now, span, ns);
}

static int64_t parse_moment(const char *option, const char *text, bool last)
{
	/* Two options of one command mean the same by "now". */
	static int64_t now;
	struct reading reading;
	int64_t ns;

	now = now ?: wall_time();
	if (read_relative(text, now, &ns))
		return ns;
	if (!read_calendar(text, now, &reading))
		usage_error(
			"%s takes a time from 1678 to 2261, such as %s, not '%s'", option,
			"-10m, '1 hour ago', 10:00, yesterday, '2025-03-01 15:00 UTC' or @1740837600",
			text);
	ns = last ? reading.last : reading.first;
	if (reading.skipped)
		note("the clocks skipped '%s'; taking the moment when they did, %.19sZ", text,
		     time_words(ns).text);
	else if (reading.first != reading.last)
		note("'%s' is ambiguous: the clocks showed it twice, at %.19sZ and %.19sZ; %s %s",
		     text, time_words(reading.first).text, time_words(reading.last).text,
		     last ? "taking the later." : "taking the earlier.",
		     "Add an offset from UTC to choose");
	return ns;
}

int64_t parse_time(const char *option, const char *text)
{
	return parse_moment(option, text, false);
}

int64_t parse_end_time(const char *option, const char *text)
{
	return parse_moment(option, text, true);
}
