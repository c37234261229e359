// SPDX-License-Identifier: GPL-2.0
/* syslog-cases PART: what becomes of each form of datagram. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../tools/common/util.h"
#include "../../tools/weir/syslog/parse.h"
#include "common/check.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* 2025-03-01T14:00:00Z */
#define NOW 1740837600

static const struct syslog_arrival arrival = { NOW, 3600, 12, "here.example" };

/* Each is a datagram, then its headers' values, its time in ms from NOW, and its value. */
static const char *const cases[][2] = {
	{ "<14>app: a", "6 user application=app |a" },
	{ "<14>Mar  1 15:00:01 app[12]: a: b", "6 user application=app procid=12 @1000|a: b" },
	{ "<0>Mar 01 15:00:00 box a(b)[1]:  c", "0 kern host=box application=a(b) procid=1 @0| c" },
	{ "<14>Mar  1 15:00:00 ::1 app:", "6 user host=::1 application=app @0|" },
	{ "<191>Mar  1 15:00:00 no tag here", "7 local7 @0|no tag here" },
	{ "<14>Dec 31 15:00:00 x", "6 user |Dec 31 15:00:00 x" },
	{ "<14>Feb 30 15:00:00 a: x", "6 user |Feb 30 15:00:00 a: x" },
	{ "<14>2025-03-01T14:00:00.25Z box a: x", "6 user host=box application=a @250|x" },
	{ "<14>two words: x", "6 user |two words: x" },
	{ "<14>http://x", "6 user |http://x" },
	{ "<14>a[1: x", "6 user |a[1: x" },
	{ "<11>a: one\n\ttwo\xff\n", "3 user application=a |one\n\ttwo\xff" },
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

	/* Python, with no format or with one of its user's. */
	{ "<11>{\"level\": \"error\"}", "3 user |{\"level\": \"error\"}" },
	{ "<11>\"a: b\"", "3 user |\"a: b\"" },
	{ "<11>[1]: x", "3 user |[1]: x" },
	{ "<11>ERROR: x", "3 user |ERROR: x" },
	{ "<11>ValueError: x", "3 user |ValueError: x" },
	{ "<11>level=error: x", "3 user |level=error: x" },
	{ "<11>10.0.0.1: down", "3 user |10.0.0.1: down" },
	{ "<11>row[id]: x", "3 user |row[id]: x" },
	{ "<11>@cee: {}", "3 user |@cee: {}" },
	{ "<11>my.app[7]: x", "3 user application=my.app procid=7 |x" },
	/* Go, locally and not; HAProxy; nginx; systemd's and a shell's names. */
	{ "<14>Mar  1 15:00:00 ./app[7]: x\n", "6 user application=./app procid=7 @0|x" },
	{ "<14>2025-03-01T15:00:00+01:00 here a[12]: x\n",
	  "6 user host=here application=a procid=12 @0|x" },
	{ "<134>Mar  1 15:00:00 haproxy[7]: x\r\n", "6 local0 application=haproxy procid=7 @0|x" },
	{ "<190>Mar  1 15:00:00 web nginx: {\"a\": 1}",
	  "6 local7 host=web application=nginx @0|{\"a\": 1}" },
	{ "<14>Mar  1 15:00:00 (sd-pam)[7]: x", "6 user application=(sd-pam) procid=7 @0|x" },
	{ "<14>Mar  1 15:00:00 -bash: x\n\n", "6 user application=-bash @0|x\n" },
	{ "<14>Mar  1 15:00:00 my app[12]: x", "6 user application=my app procid=12 @0|x" },
	{ "<14>Mar  1 15:00:00 {\"a\": 1}", "6 user @0|{\"a\": 1}" },
	{ "<14>Mar  1 15:00:00 [1, {\"a\": 1}]", "6 user @0|[1, {\"a\": 1}]" },
	/* musl stamps in UTC, and has no name unless it was given one. */
	{ "<14>Mar  1 14:00:00 a: x\n", "6 user application=a @0|x" },
	{ "<14>Mar  1 13:59:58 : {}\n", "6 user @-2000|{}" },
	{ "<14>Mar  1 14:00:00 [7]: x\n", "6 user procid=7 @0|x" },
	/* Stamps in some other zone, or of some other day. */
	{ "<14>Mar  1 09:00:00 a: x", "6 user application=a |x" },
	{ "<14>Mar  1 16:00:00 a: x", "6 user application=a |x" },
	{ "<14>Jun 14 15:16:01 box a: x",
	  "6 user timestamp=Jun 14 15:16:01 host=box application=a |x" },
	{ "<14>2025-03-01T14:00:00.5 a: x", "6 user application=a @500|x" },
	{ "<14>1 2025-03-01T09:00:00 - - - - - x", "6 user timestamp=2025-03-01T09:00:00 |x" },
	/* A level after a stamp. */
	{ "<14>2025-03-01T14:00:00Z ERROR: x", "6 user @0|ERROR: x" },
	{ "<14>2025-03-01T14:00:00Z ERROR root: x", "6 user @0|ERROR root: x" },
	{ "<14>2025-03-01T14:00:00Z box KeyError: x", "6 user @0|box KeyError: x" },
	{ "<14>2025-03-01T14:00:00Z info[7]: x", "6 user application=info procid=7 @0|x" },
	/* Cisco. */
	{ "<189>Mar  1 14:00:00 r1 83: *Feb 28 00:20:10.663: %SYS-5-CONFIG_I: x",
	  "5 local7 @0|r1 83: *Feb 28 00:20:10.663: %SYS-5-CONFIG_I: x" },
	{ "<189>Mar  1 14:00:00 r1 83: x", "5 local7 @0|r1 83: x" },
	{ "<189>83: *Feb 28 00:20:10.663: %SYS-5-CONFIG_I: x",
	  "5 local7 |83: *Feb 28 00:20:10.663: %SYS-5-CONFIG_I: x" },
	{ "<189>r1: *Mar  1 14:00:00: %SYS-5-A: x", "5 local7 |r1: *Mar  1 14:00:00: %SYS-5-A: x" },
	{ "<189>Mar  1 14:00:00 UTC: %SYS-5-A: x", "5 local7 @0|UTC: %SYS-5-A: x" },
	{ "<166>Mar  1 14:00:00 fw %ASA-6-302013: x", "6 local4 @0|fw %ASA-6-302013: x" },
	{ "<166>%ASA-6-302013: x", "6 local4 |%ASA-6-302013: x" },
};

/* The command's own would bring in all of its reporting. */
void *must(void *allocated)
{
	CHECK(allocated);
	return allocated;
}

static void forms(void)
{
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct syslog_entry entry;
		const struct weir_message *message = &entry.message;
		char seen[512];
		FILE *out = fmemopen(seen, sizeof(seen), "w");

		syslog_parse(&entry, cases[i][0], strlen(cases[i][0]), &arrival);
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

/* Each is cut and corrupted, in a buffer of its exact size, so the sanitizer sees any overrun. */
static void garbage(void)
{
	static const char bytes[] = "<>[]\"\\:- 019TZ+.\n\xff";
	uint64_t seed = 1;

	for (int round = 0; round < 100000; round++) {
		const char *form = cases[round % COUNT(cases)][0];
		size_t length = round % 5 ? strlen(form) : random_below(&seed, strlen(form) + 1);
		char *datagram = malloc(length);
		struct syslog_entry entry;
		const char *end;

		for (size_t i = 0; i < length; i++) {
			datagram[i] = form[i];
			if (!random_below(&seed, 30))
				datagram[i] = bytes[random_below(&seed, sizeof(bytes))];
		}
		syslog_parse(&entry, datagram, length, &arrival);
		CHECK(entry.message.value_length <= length);
		end = (const char *)entry.message.value + entry.message.value_length;
		CHECK(end <= datagram + length && datagram + length - end <= 3);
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
