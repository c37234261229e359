// SPDX-License-Identifier: GPL-2.0
/* Three lines: tags, SQL, and the text that is in every part of the record to be matched. */
#include <weir-filter.h>

#include "fuzz/poll_batch.h"

static void check_error(const struct weir_filter_error *error, const char *tags, const char *sql)
{
	CHECK(error->message && *error->message);
	CHECK(error->expression && (error->expression == tags || error->expression == sql));
	CHECK(error->offset <= strlen(error->expression));
	CHECK(error->column >= 1 && error->column <= error->offset + 1);
}

/* Of @sql within parentheses, after @prefix. -1 if that takes it past a limit. */
static int match_wrapped(const char *prefix, const char *sql, const struct weir_record *record)
{
	char *wrapped = format_text("%s(%s)", prefix, sql);
	struct weir_filter_error error;
	struct weir_filter *filter;
	int result = -1;

	if (weir_filter_compile(&filter, NULL, wrapped, &error))
		CHECK(strstr(error.message, " than "));
	else
		result = weir_filter_match(filter, record);
	weir_filter_free(filter);
	free(wrapped);
	return result;
}

static void check_logic(const char *sql, const struct weir_record *record, bool passed)
{
	int plain = match_wrapped("", sql, record), twice = match_wrapped("NOT NOT ", sql, record);

	CHECK(!passed || plain);
	CHECK(twice < 0 || twice == plain);
	CHECK(plain < 1 || match_wrapped("NOT ", sql, record) < 1);
}

static void check_matching(const struct weir_filter *filter, const char *sql, const char *text)
{
	const size_t length = strlen(text);
	const struct weir_header headers[] = {
		{ "tag", 3, text, length },
		{ "severity", 8, text, length },
		/* A delay's header with no value would be refused. */
		{ text, strncmp(text, "weir.", 5) ? length : 4, NULL, 0 },
	};
	const struct weir_message message =
		WEIR_INIT(weir_message, .value = text, .value_length = length, .key = text,
			  .key_length = length, .headers = headers,
			  .header_count = ARRAY_SIZE(headers), .flags = WEIR_TO_PARTITION);
	struct poll_batch polled;
	const struct weir_record *record = poll_batch_message(&polled, &message, text);
	int passed = weir_filter_match(filter, record);

	CHECK(passed == 0 || passed == 1);
	/* Only a record has a time and an offset. */
	if (!sql || (!strcasestr(sql, "time") && !strcasestr(sql, "offset")))
		CHECK_EQ(passed,
			 weir_filter_match_message(filter, &message, weir_record_sender(record)));
	if (sql)
		check_logic(sql, record, passed);
	poll_batch_end(&polled);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct weir_span rest = { data, size };
	char *first = take_line(&rest), *second = take_line(&rest), *text = take_line(&rest);
	const char *tags = *first ? first : NULL, *sql = *second ? second : NULL;
	struct weir_filter_error error;
	struct weir_filter *filter;
	bool compiled = !weir_filter_compile(&filter, tags, sql, &error);

	if (compiled)
		check_matching(filter, sql, text);
	else
		check_error(&error, tags, sql);
	weir_filter_free(filter);
	free(text);
	free(second);
	free(first);
	return compiled && (tags || sql);
}
