// SPDX-License-Identifier: GPL-2.0
/* An option's value, as a number, a size, a duration, a time, a rate and a place. */
#include <ctype.h>

#include "../../../tools/common/group.h"
#include "../../../tools/common/parse.h"
#include "../../../tools/weir/filter/selection.h"
#include "../../../tools/common/text.h"
#include "fuzz/fuzz.h"

#define OPTION "--option"
/* UINT64_MAX itself stands for too much. */
#define MOST (UINT64_MAX - 1)

/* Exact for any number that fits 64 bits; for a greater one, greater than those. */
static __uint128_t take_digits(const char **text)
{
	__uint128_t number = 0;

	CHECK(isdigit((unsigned char)**text));
	for (; isdigit((unsigned char)**text); ++*text)
		number = MIN(number * 10 + (**text - '0'), (__uint128_t)UINT64_MAX + 1);
	return number;
}

static void as_number(void *context)
{
	const char *text = context;
	uint64_t number = parse_number(OPTION, text, 0, MOST);

	CHECK(number == take_digits(&text) && !*text);
}

/* Floating point is an independent way to the sum. Each term may lose up to a byte. */
static void check_size(const char *text, uint64_t bytes)
{
	static const char letters[] = "BKMGTPE";
	double expected = 0, slack = 0;

	while (*(text += strspn(text, " "))) {
		double number = take_digits(&text), place = 1;
		const char *letter;

		for (text += *text == '.'; isdigit((unsigned char)*text); text++)
			number += (*text - '0') * (place /= 10);
		text += strspn(text, " ");
		letter = memchr(letters, toupper((unsigned char)*text), strlen(letters));
		expected += number * (1ULL << (letter ? 10 * (letter - letters) : 0));
		slack += 1 + expected / (1ULL << 40);
		text += strcspn(text, "0123456789");
	}
	CHECK(bytes <= expected + slack && bytes >= expected - slack);
}

static void as_size(void *text)
{
	check_size(text, parse_size(OPTION, text, MOST));
}

/* What is shown of a duration reads back as the same. */
static void as_duration(void *text)
{
	const uint64_t most = INT64_MAX / NS_PER_MS;
	uint64_t ms = parse_duration(OPTION, text, most);

	CHECK(ms == parse_duration(OPTION, duration_words(ms).text, most));
}

static void as_time(void *text)
{
	int64_t ns = parse_time(OPTION, text), again;

	CHECK(read_date(time_words(ns).text, &again));
	CHECK_EQ(ns, again);
}

static void as_rate(void *text)
{
	struct weir_consumer_options options = {};

	parse_rate(OPTION, text, &options);
	CHECK(!options.records_per_second != !options.bytes_per_second);
	check_size(text, options.records_per_second + options.bytes_per_second);
}

static void as_place(void *context)
{
	const char *text = context;
	uint32_t whence;
	uint64_t value;

	if (!parse_position(OPTION, text, &whence, &value))
		usage_error("not a place");
	CHECK_EQ(isdigit((unsigned char)*text) != 0, whence == WEIR_SEEK_OFFSET);
	text += *text == '-';
	CHECK(value == (isdigit((unsigned char)*text) ? take_digits(&text) : 0));
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	static void (*const readings[])(void *text) = {
		as_number, as_size, as_duration, as_time, as_rate, as_place,
	};
	char *text = must(strndup((const char *)data, size));
	bool understood = false;

	for (size_t i = 0; i < ARRAY_SIZE(readings); i++)
		understood |= is_understood(readings[i], text);
	free(text);
	return understood;
}
