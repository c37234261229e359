// SPDX-License-Identifier: GPL-2.0
/* syslog-cases PART: what becomes of each form of datagram. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../tools/weir/syslog_parse.h"
#include "common/check.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* 2025-03-01T14:00:00Z */
#define NOW 1740837600

/* Each is a datagram, then its headers' values, its time in ms from NOW, and its value. */
static const char *const cases[][2] = {
	{ "<14>app: a", "6 user application=app |a" },
	{ "<14>Mar  1 15:00:01 app[12]: a: b", "6 user application=app procid=12 @1000|a: b" },
	{ "<0>Mar 01 15:00:00 box a(b)[1]:  c", "0 kern host=box application=a(b) procid=1 @0| c" },
	{ "<14>Mar  1 15:00:00 ::1 app:", "6 user host=::1 application=app @0|" },
	{ "<191>Mar  1 15:00:00 no tag here", "7 local7 @0|no tag here" },
	{ "<14>Dec 31 15:00:00 x", "6 user @-5184000000|x" },
	{ "<14>Feb 30 15:00:00 a: x", "6 user |Feb 30 15:00:00 a: x" },
	{ "<14>2025-03-01T14:00:00.25Z box a: x", "6 user host=box application=a @250|x" },
	{ "<14>two words: x", "6 user |two words: x" },
	{ "<14>http://x", "6 user |http://x" },
	{ "<14>a[1: x", "6 user |a[1: x" },
	{ "<11>a: one\n\ttwo\xff\n", "3 user application=a |one\n\ttwo\xff\n" },
	{ "<34>1 2025-03-01T13:00:00.003-01:00 box su 7 ID47 - \xef\xbb\xbfhi",
	  "2 auth host=box application=su procid=7 msgid=ID47 @3|hi" },
	{ "<14>1 - - - - - -", "6 user |" },
	{ "<14>1 - - a - - [x y=\"\\\"] \"][z] [m]",
	  "6 user application=a structured-data=[x y=\"\\\"] \"][z] |[m]" },
	{ "<14>1 - - a - - [x y=\"] m", "6 user |1 - - a - - [x y=\"] m" },
	{ "<14>1 9999-01-01T00:00:00Z - - - - - m", "6 user |1 9999-01-01T00:00:00Z - - - - - m" },
	{ "<14>1 apple", "6 user |1 apple" },
	{ "<999>x", "5 user |<999>x" },
	{ "<192>a: x", "5 user |<192>a: x" },
	{ "<>x", "5 user |<>x" },
	{ "<14", "5 user |<14" },
	{ "a: x", "5 user |a: x" },
	{ "", "5 user |" },
};

static void forms(void)
{
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct syslog_entry entry;
		const struct weir_message *message = &entry.message;
		char seen[512];
		FILE *out = fmemopen(seen, sizeof(seen), "w");

		syslog_parse(&entry, cases[i][0], strlen(cases[i][0]), NOW, 3600);
		for (size_t j = 0; j < message->header_count; j++) {
			const struct weir_header *header = &message->headers[j];

			if (j >= SYSLOG_PRIORITY_HEADERS)
				fprintf(out, "%s=", header->name);
			fprintf(out, "%.*s ", (int)header->value_length,
				(const char *)header->value);
		}
		if (message->flags & WEIR_HAS_EVENT_TIME)
			fprintf(out, "@%lld", message->event_time / 1000000 - NOW * 1000LL);
		fprintf(out, "|%.*s", (int)message->value_length, (const char *)message->value);
		fclose(out);
		if (strcmp(seen, cases[i][1]) != 0)
			FAIL("%s gave %s", cases[i][0], seen);
	}
}

/* Each is cut and spoilt, in a buffer of its exact size, where the sanitizer sees any overrun. */
static void garbage(void)
{
	static const char bytes[] = "<>[]\"\\:- 019TZ+.\n\xff";
	uint64_t seed = 1;

	for (int round = 0; round < 100000; round++) {
		const char *form = cases[round % COUNT(cases)][0];
		size_t length = round % 5 ? strlen(form) : random_below(&seed, strlen(form) + 1);
		char *datagram = malloc(length);
		struct syslog_entry entry;

		for (size_t i = 0; i < length; i++) {
			datagram[i] = form[i];
			if (!random_below(&seed, 30))
				datagram[i] = bytes[random_below(&seed, sizeof(bytes))];
		}
		syslog_parse(&entry, datagram, length, NOW, 0);
		CHECK(entry.message.value_length <= length);
		CHECK(entry.message.value == datagram + length - entry.message.value_length);
		CHECK(entry.message.header_count >= SYSLOG_PRIORITY_HEADERS &&
		      entry.message.header_count <= SYSLOG_HEADERS_MAX);
		free(datagram);
	}
}

int main(int argc, char **argv)
{
	CHECK_EQ(2, argc);
	if (!strcmp(argv[1], "forms"))
		forms();
	else
		garbage();
	return 0;
}
