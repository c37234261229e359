// SPDX-License-Identifier: GPL-2.0
/* filter-cases PART: what the filter language promises, case by case. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <weir-filter.h>

#include "common/check.h"
#include "core/cursor.h"
#include "ext/filter/decimal.h"
#include "ext/filter/filter.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HEADER(name, value)                                      \
	{                                                        \
		name, sizeof(name) - 1, value, sizeof(value) - 1 \
	}

static const struct weir_header headers[] = {
	HEADER("tag", "old"),
	HEADER("tag", "two words"),
	HEADER("severity", "3"),
	HEADER("price", "10.50"),
	HEADER("big", "9007199254740993"),
	HEADER("huge", "18446744073709551615"),
	HEADER("comma", "1,5"),
	HEADER("padded", " 3"),
	HEADER("flag", "True"),
	HEADER("empty", ""),
	HEADER("quote", "it's"),
	HEADER("odd \"name\"", "x"),
	HEADER("content-type", "text"),
	HEADER("weir.topic", "t"),
	HEADER("in", "1"),
	HEADER("", "nameless"),
	HEADER("uid", "0"),
	HEADER("UID", "0"),
	HEADER("sender.uid", "0"),
	HEADER("cgroup", "/system.slice"),
	HEADER("offset", "5"),
	{ "absent", 6, NULL, 0 },
};

static const struct weir_message message = {
	.size = sizeof(message),
	.value = "disk\0almost full",
	.value_length = 16,
	.headers = headers,
	.header_count = COUNT(headers),
	.flags = WEIR_TO_PARTITION,
	.partition = 7,
};

static const struct weir_sender sender = {
	.pid = 1, .uid = 1000, .gid = 100, .attested = 1, .comm = "cronjob", .comm_length = 4
};

static int match(const char *tags, const char *sql, const struct weir_sender *from)
{
	struct weir_filter_error error;
	struct weir_filter *filter;
	int result;

	if (weir_filter_compile(&filter, tags, sql, &error))
		FAIL("%s: column %zu: %s", error.expression, error.column, error.message);
	result = weir_filter_match_message(filter, &message, from);
	weir_filter_free(filter);
	return result;
}

/* NULL is what passes neither as it is nor negated. */
static void expect_truth(const char *const *sql, int plain, int negated)
{
	char opposite[256];

	for (; *sql; sql++) {
		snprintf(opposite, sizeof(opposite), "NOT (%s)", *sql);
		if (match(NULL, *sql, &sender) != plain ||
		    match(NULL, opposite, &sender) != negated)
			FAIL("wrong answer: %s", *sql);
	}
}

static void expect_unit(const char *cgroup, const char *sql)
{
	const struct weir_sender relayed = { .cgroup = cgroup,
					     .cgroup_length = strlen(cgroup),
					     .relayed = 1 };

	CHECK_EQ(1, match(NULL, "relayed AND NOT attested", &relayed));
	if (match(NULL, sql, &relayed) != 1)
		FAIL("not so of %s: %s", cgroup, sql);
}

static void units(void)
{
	expect_unit("/system.slice/a.service", "unit = 'a.service'");
	expect_unit("/init.scope", "sender.unit = 'init.scope'");
	expect_unit("/system.slice/_cpu.service/sub", "unit = 'cpu.service'");
	expect_unit("/user.slice/user-1.slice/user@1.service/app.slice/sshd.service",
		    "unit = 'user@1.service'");
	expect_unit("/docker/sshd.service", "unit IS NULL");
	expect_unit("/system.slice", "unit IS NULL");
	expect_unit("/system.slice/", "unit IS NULL");
	expect_unit("/", "unit IS NULL");
	expect_unit("", "unit IS NULL");
	CHECK_EQ(1, match(NULL, "unit IS NULL AND NOT relayed", &sender));
}

static void severities(void)
{
	static const struct {
		const char *header, *sql;
		int passes;
	} cases[] = {
		{ "3", "severity = 'err'", 1 },
		{ "3", "severity <= 'ERROR'", 1 },
		{ "6", "severity <= 'err'", 0 },
		{ "2", "severity <= err", 1 },
		{ "6", "'warning' >= severity", 0 },
		{ "4", "severity BETWEEN 'crit' AND 'warn'", 1 },
		{ "7", "severity IN ('info', 'debug')", 1 },
		{ "10", "severity <= '3'", 0 },
		{ "Error", "severity <= 3", 1 },
		{ "error", "severity = 'error'", 1 },
		{ "high", "severity IN ('err', 'high')", 1 },
		{ "high", "severity <> 'err'", 1 },
		{ "high", "severity > 'err' OR severity <= 'err' OR severity <> 3", 0 },
	};
	struct weir_filter_error error;
	struct weir_filter *filter;

	for (size_t i = 0; i < COUNT(cases); i++) {
		const struct weir_header header = { "severity", 8, cases[i].header,
						    strlen(cases[i].header) };
		const struct weir_message logged = WEIR_INIT(weir_message, .headers = &header,
							     .header_count = 1);

		MUST(weir_filter_compile(&filter, NULL, cases[i].sql, NULL));
		if (weir_filter_match_message(filter, &logged, NULL) != cases[i].passes)
			FAIL("wrong answer for %s: %s", cases[i].header, cases[i].sql);
		weir_filter_free(filter);
	}
	CHECK_EQ(-EINVAL, weir_filter_compile(&filter, NULL, "severity <= 'eror'", &error));
	CHECK_EQ(13, error.column);
}

static void names(void)
{
	struct weir_filter *one, *other;
	char sql[400];

	MUST(weir_filter_compile(&one, "A || B", "size > 1", NULL));
	CHECK(!strcmp(one->name, "tag A || B where size > 1"));
	weir_filter_free(one);
	snprintf(sql, sizeof(sql), "value = '%300s'", "a");
	MUST(weir_filter_compile(&one, NULL, sql, NULL));
	snprintf(sql, sizeof(sql), "value = '%300s'", "b");
	MUST(weir_filter_compile(&other, NULL, sql, NULL));
	CHECK(strstr(one->name, "...#") && strcmp(one->name, other->name) != 0);
	weir_filter_free(one);
	weir_filter_free(other);
}

static void answers(void)
{
	static const char *const true_ones[] = {
		"severity <= 3",
		"severity = '3' and 4 > severity AnD severity != 2",
		"price = 10.5 AND price > 10 AND price = 1.05e1 AND price < '9'",
		"big > 9007199254740992 AND big < 9007199254740994.0",
		"huge > 18446744073709551614 AND -9223372036854775808 < -9223372036854775807",
		"-0 = 0 AND .5 = +0.50 AND 1e-400 > 0 AND 1e400 > huge",
		"flag = TRUE AND flag <> false AND attested AND sender.attested = TRUE",
		"empty = '' AND empty IS NOT NULL AND empty CONTAINS ''",
		"quote = 'it''s' AND \"odd \"\"name\"\"\" = 'x' AND \"\" = 'nameless'",
		"content-type = 'text' AND weir.topic = 't' AND \"in\" = 1 AND header.in = 1",
		"absent IS NULL AND Severity IS NULL AND key IS NULL",
		"value CONTAINS 'most' AND value STARTSWITH 'disk' AND value ENDSWITH 'full'",
		"size = 16 AND partition = 7 AND time IS NULL AND offset IS NULL",
		"pid = 1 AND uid = 1000 AND gid = 100 AND comm = 'cron' AND cgroup IS NULL",
		"header.uid = 0 AND header.\"UID\" = 0 AND header.sender.uid = 0",
		"severity < size AND severity IN (1, 'x', 3) AND severity BETWEEN 3 AND 3",
		"missing = 1 OR TRUE",
		"TRUE OR TRUE AND FALSE",
		NULL,
	};
	static const char *const false_ones[] = {
		"uid = 0 OR UID = 0 OR sender.uid = 0 OR Sender.Uid = 0",
		"big = 9007199254740992",
		"value = 'disk' OR value ENDSWITH 'disk' OR value CONTAINS 'Disk'",
		"quote STARTSWITH 'it''s long'",
		"missing = 1 AND FALSE",
		"severity BETWEEN 4 AND NULL",
		"NOT FALSE AND FALSE",
		NULL,
	};
	static const char *const null_ones[] = {
		"missing = 1",
		"missing NOT IN ('a')",
		"missing NOT CONTAINS 'a'",
		"quote > 1 OR empty = 0 OR comma = 1 OR padded = 3",
		"severity = TRUE",
		"severity IN (1, NULL)",
		"severity = NULL",
		"cgroup STARTSWITH '/system' OR offset = 5",
		"missing = 1 AND TRUE",
		NULL,
	};

	expect_truth(true_ones, 1, 0);
	expect_truth(false_ones, 0, 1);
	expect_truth(null_ones, 0, 0);
	units();
	CHECK_EQ(1, match(NULL, "uid IS NULL AND attested IS NULL", NULL));
	CHECK_EQ(1, match(NULL, NULL, NULL));
	CHECK_EQ(1, match(" * ", NULL, NULL));
	CHECK_EQ(1, match("a||  two words ||b", NULL, NULL));
	CHECK_EQ(0, match("old || two || two*", NULL, NULL));
	CHECK_EQ(0, match("two words", "severity = 4", NULL));
	CHECK_EQ(0, match("other", "severity = 3", NULL));
	CHECK_EQ(1, match("*", "severity = 3", NULL));
}

static void expect_error(const char *tags, const char *sql, size_t column, const char *part)
{
	struct weir_filter_error error;
	struct weir_filter *filter;

	CHECK_EQ(-EINVAL, weir_filter_compile(&filter, tags, sql, NULL));
	CHECK_EQ(-EINVAL, weir_filter_compile(&filter, tags, sql, &error));
	CHECK(!filter && error.expression == (sql ? sql : tags));
	if (error.column != column || !strstr(error.message, part))
		FAIL("%.80s: column %zu: %s", error.expression, error.column, error.message);
}

static void errors(void)
{
	expect_error("A", "", 1, "expected a condition");
	expect_error(NULL, "a = ", 5, "expected a value");
	expect_error(NULL, "a == 1", 4, "expected a value");
	expect_error(NULL, "a", 2, "expected an operator");
	expect_error(NULL, "a = 'é€' b", 10, "AND, OR or the end");
	expect_error(NULL, "a = 'open''", 5, "never closed");
	expect_error(NULL, "(a = 1", 7, "')'");
	expect_error(NULL, "a = 1 && b", 7, "within quotes");
	expect_error(NULL, "a = 0x10", 5, "decimal");
	expect_error(NULL, "a = 1e99999", 5, "decimal");
	expect_error(NULL, "a IN ()", 7, "expected a value");
	expect_error(NULL, "a IN (1 2)", 9, "','");
	expect_error(NULL, "a BETWEEN 1 OR 2", 13, "AND of BETWEEN");
	expect_error(NULL, "a IS 1", 6, "NULL");
	expect_error(NULL, "a NOT = 1", 7, "BETWEEN, IN");
	expect_error(NULL, "a CONTAINS b", 12, "single quotes");
	expect_error(NULL, "size CONTAINS '1'", 6, "only text");
	expect_error(NULL, "uid = 'root'", 7, "a number");
	expect_error(NULL, "attested = 1", 12, "TRUE or FALSE");
	expect_error(NULL, "a < TRUE", 5, "no order");
	expect_error(NULL, "\"uid\" = 0", 1, "header.NAME");
	expect_error(NULL, "\"Sender.uid\" = 0", 1, "header.NAME");
	expect_error(NULL, "sender.name = 'x'", 1, "a sender has");
	expect_error(NULL, "header. = 1", 1, "must follow");
	expect_error("", NULL, 1, "expected a tag");
	expect_error("A || ", NULL, 6, "expected a tag");
	expect_error("A | B", NULL, 3, "||");
	expect_error("A || *", NULL, 6, "alone");
	expect_error("* || A", NULL, 1, "alone");
	CHECK_EQ(-EINVAL, weir_filter_compile(NULL, "A", NULL, NULL));
	CHECK_EQ(-EINVAL, weir_filter_match(NULL, NULL));
	CHECK_EQ(-EINVAL, weir_filter_match_message(NULL, &message, NULL));
}

/* Lasts until the next call. */
static const char *nest(const char *before, size_t count, const char *middle, const char *after)
{
	static char text[2 * MIB];
	char *end = text;

	for (size_t i = 0; i < count; i++)
		end = stpcpy(end, before);
	end = stpcpy(end, middle);
	for (size_t i = 0; i < count; i++)
		end = stpcpy(end, after);
	return text;
}

static void limits(void)
{
	const size_t depth = WEIR_FILTER_DEPTH_MAX, length = WEIR_FILTER_LENGTH_MAX;

	CHECK_EQ(1, match(NULL, nest("FALSE OR TRUE AND (", depth, "TRUE", ")"), NULL));
	CHECK_EQ(1, match(NULL, nest("NOT ", depth, "TRUE", ""), NULL));
	expect_error(NULL, nest("(", depth + 1, "TRUE", ")"), depth + 1, "64 deep");
	expect_error(NULL, nest("(", length, "", ""), depth + 1, "64 deep");
	expect_error(NULL, nest("NOT ", depth + 1, "TRUE", ""), 4 * depth + 1, "64 deep");
	CHECK_EQ(1, match(NULL, nest("(a=1)OR ", length / 8 - 1, "size=16 ", ""), NULL));
	expect_error(NULL, nest(" ", length - 3, "TRUE", ""), length + 1, "16384 bytes");
	expect_error(nest("A", MIB, "", ""), NULL, length + 1, "16384 bytes");
	CHECK_EQ(1, match(NULL, nest("9", WEIR_DECIMAL_LENGTH_MAX, " > huge", ""), NULL));
	expect_error(NULL, nest("9", WEIR_DECIMAL_LENGTH_MAX + 1, " > huge", ""), 1, "too long");
}

static void garbage(void)
{
	static const char *const pieces[] = {
		"(",	  ")",	     "'",     "\"",    "NOT ",	"AND ",	    "OR ",
		"IN ",	  "IS ",     "NULL ", "TRUE ", "size ", "BETWEEN ", "CONTAINS ",
		"price ", "header.", "=",     "<",     ",",	"1 ",	    "-",
		"e",	  "'a' ",    "\xff",  "|",     "||",	"*",	    " ",
	};
	unsigned int compiled = 0;
	uint64_t state = 1;

	for (int i = 0; i < 100000; i++) {
		struct weir_filter_error error;
		struct weir_filter *filter;
		char draft[256] = "", *text;

		for (uint32_t left = random_below(&state, 8); left; left--)
			strcat(draft, pieces[random_below(&state, COUNT(pieces))]);
		/* An exact fit, so that the sanitizer sees a read past its end. */
		text = strdup(draft);
		if (weir_filter_compile(&filter, i % 8 ? NULL : text, i % 8 ? text : NULL,
					&error)) {
			CHECK(error.offset <= strlen(text) && error.column && *error.message);
		} else {
			CHECK(weir_filter_match_message(filter, &message, &sender) >= 0);
			compiled += i % 8 != 0;
		}
		weir_filter_free(filter);
		free(text);
	}
	CHECK(compiled > 100);
}

static const uint8_t honest[] = "\1\0\0\0\6\0\0\0a-1.5e3\1\0\0\0\4\0\0\0btrue";
static bool stop;

static void *scribble(void *argument)
{
	volatile uint8_t *bytes = argument;
	uint64_t state = 2;

	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		uint32_t at = random_below(&state, sizeof(honest) - 1);

		bytes[at] = random_next(&state);
		bytes[at] = honest[at];
	}
	return NULL;
}

/* The same bytes stand for a lent record's headers, key, value and batch. */
static void changing(void)
{
	struct weir_handle_topic topic = { .info.flags = WEIR_TOPIC_DIRECT };
	struct weir_handle handle = { .topics = &topic };
	struct weir_cursors cursors = { .handle = &handle };
	const size_t length = sizeof(honest) - 1;
	uint8_t *bytes = memcpy(malloc(length), honest, length);
	struct weir_slot slot = {
		.record = { bytes, length, bytes, length, .time = INT64_MIN, .offset = UINT64_MAX },
		.headers = bytes,
		.batch = bytes,
		.headers_length = length,
		.batch_length = length,
		.cursors = &cursors,
	};
	struct weir_filter *filter;
	unsigned int misses = 0;
	pthread_t thread;

	MUST(weir_filter_compile(
		&filter, NULL,
		"a = -1500 AND b = TRUE AND value CONTAINS 'true' AND key = value AND "
		"NOT attested AND time = -9223372036854775808 AND "
		"offset = 18446744073709551615",
		NULL));
	CHECK_EQ(1, weir_filter_match(filter, &slot.record));
	CHECK_EQ(0, pthread_create(&thread, NULL, scribble, bytes));
	for (uint64_t i = 0; i < 100000 || !misses; i++)
		misses += !MUST(weir_filter_match(filter, &slot.record));
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	CHECK_EQ(1, weir_filter_match(filter, &slot.record));
	weir_filter_free(filter);
	free(bytes);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} parts[] = {
		{ "answers", answers }, { "errors", errors },	  { "limits", limits },
		{ "garbage", garbage }, { "changing", changing }, { "severities", severities },
		{ "names", names },
	};

	for (size_t i = 0; argc == 2 && i < COUNT(parts); i++) {
		if (!strcmp(argv[1], parts[i].name)) {
			parts[i].run();
			return 0;
		}
	}
	FAIL("no such part");
}
