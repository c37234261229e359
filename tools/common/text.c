// SPDX-License-Identifier: MIT
/* Text that is safe on a terminal, and sizes and times in words. */
#include <time.h>

#include "report.h"
#include "text.h"

const struct unit size_units[] = {
	{ "T", 1ULL << 40 }, { "G", 1 << 30 }, { "M", 1 << 20 }, { "K", 1 << 10 }, { 0 },
};

/* In milliseconds. */
static const struct unit duration_units[] = {
	{ "d", 86400000 }, { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 }, { 0 },
};

const char *const when_full_names[] = { "overwrite", "block", "reject", NULL };

struct words format_words(const char *format, ...)
{
	va_list arguments;
	struct words words;

	va_start(arguments, format);
	vsnprintf(words.text, sizeof(words.text), format, arguments);
	va_end(arguments);
	return words;
}

struct words size_words(uint64_t bytes)
{
	const struct unit *unit = size_units;
	struct words words;

	while (unit->name && bytes < unit->scale)
		unit++;
	if (unit->name)
		snprintf(words.text, sizeof(words.text), "%.*f%s", bytes % unit->scale != 0,
			 (double)bytes / (double)unit->scale, unit->name);
	else
		snprintf(words.text, sizeof(words.text), "%" PRIu64, bytes);
	return words;
}

struct words duration_words(uint64_t ms)
{
	/* Weeks are understood but not shown: people think of retention in days. */
	const struct unit *unit = duration_units;
	struct words words;

	while (ms % unit->scale)
		unit++;
	snprintf(words.text, sizeof(words.text), "%" PRIu64 "%s", ms / unit->scale,
		 ms ? unit->name : "");
	return words;
}

struct words seconds_words(uint64_t ms)
{
	return format_words("%" PRIu64 "s", (ms + 999) / 1000);
}

struct words time_words(int64_t ns)
{
	int64_t fraction = ns % NS_PER_SECOND;
	time_t seconds = ns / NS_PER_SECOND - (fraction < 0);
	struct words words;
	struct tm parts;
	size_t length;

	length = strftime(words.text, sizeof(words.text), "%FT%T", gmtime_r(&seconds, &parts));
	snprintf(words.text + length, sizeof(words.text) - length, ".%09dZ",
		 (int)(fraction < 0 ? fraction + NS_PER_SECOND : fraction));
	return words;
}

/* The length of the character at @bytes, or 0. libc's decoder would depend on the locale. */
static size_t decode_utf8(const uint8_t *bytes, size_t left, uint32_t *code)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length;

	*code = bytes[0];
	if (*code < 0x80)
		return 1;
	length = 2 + (*code >= 0xe0) + (*code >= 0xf0);
	if (*code < 0xc0 || *code > 0xf4 || length > left)
		return 0;
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

/* C0 but tab, DEL, C1, the line and paragraph separators, and what reorders text. */
static bool is_control(uint32_t code)
{
	return (code < 0x20 && code != '\t') || (code >= 0x7f && code <= 0x9f) || code == 0x61c ||
	       code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

bool is_utf8(const void *bytes, size_t length)
{
	const uint8_t *at = bytes, *end = at + length;
	uint32_t code;

	for (size_t step; at < end; at += step) {
		step = *at < 0x80 ? 1 : decode_utf8(at, end - at, &code);
		if (!step)
			return false;
	}
	return true;
}

/* Print the printable ASCII that @bytes starts with, or some of it. Returns how much. */
static size_t put_plain(FILE *out, const uint8_t *bytes, size_t left)
{
	uint8_t copy[256];
	size_t length = 0, most = left < sizeof(copy) ? left : sizeof(copy);

	memcpy(copy, bytes, most);
	while (length < most && (uint8_t)(copy[length] - ' ') < 0x7f - ' ')
		length++;
	return fwrite_unlocked(copy, 1, length, out) ? length : 0;
}

static void escape(FILE *out, const uint8_t *bytes, size_t left, bool as_json)
{
	while (left) {
		/* A copy: on a direct topic, a producer could change the bytes once checked. */
		uint8_t character[4];
		size_t length = *bytes < 0x7f && *bytes >= ' ' ? put_plain(out, bytes, left) : 0;
		uint32_t code;

		bytes += length;
		left -= length;
		if (length)
			continue;
		length = left < sizeof(character) ? left : sizeof(character);
		memcpy(character, bytes, length);
		length = decode_utf8(character, length, &code);
		if (length && !is_control(code))
			fwrite_unlocked(character, 1, length, out);
		else if (as_json || length > 1)
			fprintf(out, "\\u%04x", code);
		else if (character[0] == '\n' || character[0] == '\r')
			fputs(character[0] == '\n' ? "\\n" : "\\r", out);
		else
			fprintf(out, "\\x%02x", character[0]);
		bytes += length ?: 1;
		left -= length ?: 1;
	}
}

void put_escaped(FILE *out, const void *bytes, size_t length)
{
	escape(out, bytes, length, false);
}

void put_escaped_json(FILE *out, const char *text)
{
	escape(out, (const uint8_t *)text, strlen(text), true);
}

char *escape_text(const char *text, size_t length)
{
	char *copy = NULL;
	size_t size;
	FILE *out = must(open_memstream(&copy, &size));

	put_escaped(out, text, length);
	fclose(out);
	return must(copy);
}

bool output_is_terminal(void)
{
	static int answer = -1;

	if (answer < 0)
		answer = isatty(STDOUT_FILENO);
	return answer;
}

void print_bytes(const void *bytes, size_t length)
{
	if (output_is_terminal())
		put_escaped(stdout, bytes, length);
	else if (length)
		fwrite_unlocked(bytes, 1, length, stdout);
}
