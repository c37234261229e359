// SPDX-License-Identifier: GPL-2.0
/* Numbers, sizes, durations and times, read strictly. */
#include <ctype.h>
#include <time.h>

#include "command.h"
#include "parse.h"
#include "text.h"

static bool at_digit(const char *text)
{
	return isdigit((unsigned char)*text);
}

static bool take(const char **text, const char *any_of)
{
	if (!**text || !strchr(any_of, **text))
		return false;
	++*text;
	return true;
}

/* Too large a number reads as UINT64_MAX, which is above every caller's limit. */
static bool take_number(const char **text, uint64_t *number)
{
	char *end;

	if (!at_digit(*text))
		return false;
	*number = strtoull(*text, &end, 10);
	*text = end;
	return true;
}

/* Saturates likewise. */
static uint64_t add_scaled(uint64_t sum, uint64_t number, uint64_t scale)
{
	if (__builtin_mul_overflow(number, scale, &number) ||
	    __builtin_add_overflow(sum, number, &sum))
		return UINT64_MAX;
	return sum;
}

uint64_t parse_number(const char *option, const char *text, uint64_t least, uint64_t most)
{
	const char *rest = text;
	uint64_t number;

	if (!take_number(&rest, &number) || *rest || number < least || number > most)
		usage_error("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			    option, least, most, text);
	return number;
}

/* Rounds down. Worked from the last digit to the first, so that no digit is lost to an overflow. */
static uint64_t scale_decimals(const char *digits, uint64_t scale)
{
	uint64_t sum = 0;

	for (size_t i = strspn(digits, "0123456789"); i--;)
		sum = (sum + (digits[i] - '0') * scale) / 10;
	return sum;
}

/* One number and its unit, which must be smaller than *@scale and then replaces it. */
static bool take_size(const char **text, uint64_t *scale, uint64_t *bytes)
{
	static const char letters[] = "BKMGTPE";
	const char *decimals = "", *letter;
	uint64_t number, larger = *scale;

	if (!take_number(text, &number))
		return false;
	if (take(text, ".")) {
		decimals = *text;
		*text += strspn(*text, "0123456789");
	}
	*text += strspn(*text, " ");
	letter = **text ? strchr(letters, toupper((unsigned char)**text)) : NULL;
	*scale = letter ? 1ULL << 10 * (letter - letters) : 1;
	*text += !!letter;
	if (*scale > 1) {
		take(text, "iI");
		take(text, "Bb");
	}
	*text += strspn(*text, " ");
	*bytes = add_scaled(add_scaled(*bytes, number, *scale), scale_decimals(decimals, *scale),
			    1);
	return *scale < larger;
}

/* As systemd reads them: 256M, 1.5G, 64 M, or a sum such as 1G 512M. */
uint64_t parse_size(const char *option, const char *text, uint64_t most)
{
	const char *rest = text + strspn(text, " ");
	uint64_t bytes = 0, scale = UINT64_MAX;

	do {
		if (!take_size(&rest, &scale, &bytes))
			usage_error("%s takes a number of bytes, K, M, G or T, %s, not '%s'",
				    option, "such as 256M or 1.5G", text);
	} while (*rest);
	if (bytes > most)
		usage_error("%s %s is too large: the most is %s", option, text,
			    size_words(most).text);
	return bytes;
}

static bool read_duration(const char *text, uint64_t *ms)
{
	*ms = 0;
	if (!strcmp(text, "0"))
		return true;
	do {
		const struct unit *unit = duration_units;
		uint64_t number;
		size_t length;

		if (!take_number(&text, &number))
			return false;
		length = strcspn(text, "0123456789");
		while (unit->name &&
		       (strlen(unit->name) != length || strncmp(text, unit->name, length) != 0))
			unit++;
		if (!unit->name)
			return false;
		*ms = add_scaled(*ms, number, unit->scale);
		text += length;
	} while (*text);
	return true;
}

uint64_t parse_duration(const char *option, const char *text, uint64_t most)
{
	uint64_t ms;

	if (!read_duration(text, &ms))
		usage_error("%s takes a duration in ms, s, m, h, d or w, such as 1h30m, not '%s'",
			    option, text);
	if (ms > most)
		usage_error("%s %s is too long: the most is %s", option, text,
			    duration_words(most).text);
	return ms;
}

/* An optional fraction of a second. Digits past the ninth are dropped. */
static int64_t take_fraction(const char **text)
{
	int64_t ns = 0;

	if (!strspn(*text, ".,") || !at_digit(*text + 1))
		return 0;
	++*text;
	for (int64_t scale = NS_PER_SECOND / 10; at_digit(*text); scale /= 10)
		ns += (*(*text)++ - '0') * scale;
	return ns;
}

static bool join_time(int64_t seconds, int64_t fraction, int64_t *ns)
{
	/* The earliest second that fits does so only in part. */
	if (seconds < 0) {
		seconds++;
		fraction -= NS_PER_SECOND;
	}
	return !__builtin_mul_overflow(seconds, NS_PER_SECOND, ns) &&
	       !__builtin_add_overflow(*ns, fraction, ns);
}

/* glibc's %z reads Z, +hh, +hhmm and +hh:mm. */
static bool read_zone(const char *text, long *east)
{
	struct tm zone = { 0 };

	text = strptime(strcmp(text, "z") ? text : "Z", "%z", &zone);
	*east = zone.tm_gmtoff;
	return text && !*text;
}

bool read_date(const char *text, int64_t *ns)
{
	struct tm typed = { .tm_isdst = -1 }, parts;
	int64_t seconds, fraction = 0;
	long east;

	text = strspn(text, "0123456789") == 4 ? strptime(text, "%Y-%m-%d", &typed) : NULL;
	if (text && take(&text, "Tt ")) {
		text = strptime(text, "%H:%M", &typed);
		if (text && take(&text, ":")) {
			text = strptime(text, "%S", &typed);
			fraction = text ? take_fraction(&text) : 0;
		}
	}
	if (!text)
		return false;

	/* strptime() lets 30 February pass, and timegm() turns it into a day of March. */
	parts = typed;
	parts.tm_sec = 0;
	seconds = timegm(&parts) + typed.tm_sec;
	if (parts.tm_mday != typed.tm_mday)
		return false;
	if (!*text)
		return join_time(mktime(&typed), fraction, ns);
	return read_zone(text, &east) && join_time(seconds - east, fraction, ns);
}

static bool read_time(const char *text, int64_t *ns)
{
	int64_t fraction;
	uint64_t number;

	*ns = wall_time();
	if (!strcmp(text, "now"))
		return true;
	if (take(&text, "-")) {
		if (!read_duration(text, &number) || number > INT64_MAX / NS_PER_MS)
			return false;
		*ns -= (int64_t)number * NS_PER_MS;
		return true;
	}
	if (!take(&text, "@"))
		return read_date(text, ns);
	if (!take_number(&text, &number) || number > INT64_MAX)
		return false;
	fraction = take_fraction(&text);
	return !*text && join_time((int64_t)number, fraction, ns);
}

int64_t parse_time(const char *option, const char *text)
{
	int64_t ns;

	if (!read_time(text, &ns))
		usage_error("%s takes a time from 1678 to 2261, such as %s, not '%s'", option,
			    "2025-03-01T14:00:00Z, '2025-03-01 15:00', @1740837600 or -10m", text);
	return ns;
}

uint32_t parse_choice(const char *option, const char *text, const char *const *choices)
{
	char list[128] = "";

	for (uint32_t i = 0; choices[i]; i++) {
		const char *joint = choices[i + 1] ? ", " : " or ";
		size_t used = strlen(list);

		if (!strcmp(text, choices[i]))
			return i;
		snprintf(list + used, sizeof(list) - used, "%s%s", i ? joint : "", choices[i]);
	}
	usage_error("%s takes %s, not '%s'", option, list, text);
}

char take_escaped(const char **text)
{
	static const char letters[] = "nrt0\\", meanings[] = "\n\r\t\0\\";
	char byte = *(*text)++;

	if (byte != '\\' || !take(text, letters))
		return byte;
	return meanings[strchr(letters, (*text)[-1]) - letters];
}
