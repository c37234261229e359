// SPDX-License-Identifier: GPL-2.0
/*
 * filter-oracle SEED COUNT: random expressions must be TRUE, FALSE or NULL just where SQLite's are.
 *
 * Both get the same text, but for the searches, which SQLite spells with GLOB. The languages
 * agree where like is compared with like, so a header that meets numbers is a NUMERIC column,
 * and NULL there if it is no number.
 */
#include <sqlite3.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weir-filter.h>

#include "common/check.h"

#define ROWS 48
#define DEPTH 4
#define TEXT_MAX 16000
#define PICK(array) ((array)[random_below(&state, sizeof(array) / sizeof((array)[0]))])

struct row {
	struct weir_message message;
	struct weir_header headers[4];
	struct weir_sender sender;
};

/* Reals are ones that a double holds exactly. */
static const char *const numbers[] = {
	"0",
	"1",
	"-1",
	"2",
	"3",
	"007",
	"10",
	"-10",
	"100",
	"1e2",
	"0.5",
	"-0.25",
	"2.50",
	"25e-1",
	"4294967295",
	"9007199254740992",
	"9007199254740993",
	"9223372036854775806",
	"9223372036854775807",
	"-9223372036854775807",
	"-9223372036854775808",
};

static const char *const texts[] = {
	"", "a", "A", "ab", "abc", "b", "bc", "cab", "a b", "it's", "'", "é", "aé", "10", "9",
};

static const char *const not_numbers[] = { "", "x", "1x", "1 ", "-", "1e", "0x1", "nan", "1,5" };
static const char *const number_fields[] = { "n", "m", "\"n\"", "size", "partition", "uid", "PID" };
static const char *const text_fields[] = { "s", "\"odd name\"", "key", "value", "comm" };

static uint64_t state;
static struct row rows[ROWS];
static char ours[TEXT_MAX], theirs[TEXT_MAX];

static bool one_in(uint32_t count)
{
	return !random_below(&state, count);
}

static __attribute__((format(printf, 2, 3))) void append(char *text, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, TEXT_MAX - used, format, arguments);
	va_end(arguments);
	CHECK(strlen(text) < TEXT_MAX - 1);
}

static void say(const char *words)
{
	append(ours, "%s ", words);
	append(theirs, "%s ", words);
}

/* As a string, with @before and @after within its quotes. */
static void append_quoted(char *text, const char *before, const char *string, const char *after)
{
	append(text, "'%s", before);
	for (; *string; string++)
		append(text, *string == '\'' ? "'%c" : "%c", *string);
	append(text, "%s' ", after);
}

static void say_literal(bool numeric)
{
	const char *text = PICK(texts);

	if (one_in(16)) {
		say("NULL");
	} else if (numeric) {
		say(PICK(numbers));
	} else {
		append_quoted(ours, "", text, "");
		append_quoted(theirs, "", text, "");
	}
}

static void say_field(bool numeric)
{
	say(numeric ? PICK(number_fields) : PICK(text_fields));
}

/* Two headers would be compared as text, so a number's field is one that is no header. */
static void say_comparand(bool numeric)
{
	if (!one_in(6))
		say_literal(numeric);
	else
		say(numeric ? "size" : PICK(text_fields));
}

static void say_maybe_not(void)
{
	if (one_in(3))
		say("not");
}

static void say_search(void)
{
	static const char *const names[] = { "CONTAINS", "StartsWith", "endswith" };
	uint32_t kind = random_below(&state, 3);
	const char *text = PICK(texts);

	say_field(false);
	say_maybe_not();
	append(ours, "%s ", names[kind]);
	append_quoted(ours, "", text, "");
	append(theirs, "GLOB ");
	append_quoted(theirs, kind == 1 ? "" : "*", text, kind == 2 ? "" : "*");
}

static void say_condition(void)
{
	static const char *const comparisons[] = { "=", "<>", "!=", "<", "<=", ">", ">=" };
	static const char *const truths[] = { "TRUE", "false", "attested", "attested <> TRUE" };
	bool numeric = one_in(2);

	switch (random_below(&state, 9)) {
	case 0:
		say_field(numeric);
		say_maybe_not();
		say("BETWEEN");
		say_comparand(numeric);
		say("AND");
		say_comparand(numeric);
		break;
	case 1:
		say_field(numeric);
		say_maybe_not();
		say("IN (");
		for (say_comparand(numeric); !one_in(3); say_comparand(numeric))
			say(",");
		say(")");
		break;
	case 2:
		say(one_in(4) ? "partition" : PICK(text_fields));
		say("IS");
		say_maybe_not();
		say("NULL");
		break;
	case 3:
		say_search();
		break;
	case 4:
		say(PICK(truths));
		break;
	case 5:
		say_literal(numeric);
		say(PICK(comparisons));
		say_field(numeric);
		break;
	default:
		say_field(numeric);
		say(PICK(comparisons));
		say_comparand(numeric);
	}
}

/* Mostly without parentheses, so that precedence is compared too. */
static void say_expression(int depth)
{
	uint32_t kind = depth ? random_below(&state, 6) : 0;

	if (kind == 0) {
		say_condition();
	} else if (kind == 1) {
		say("NOT");
		say_expression(depth - 1);
	} else if (kind == 2) {
		say("(");
		say_expression(depth - 1);
		say(")");
	} else {
		say_expression(depth - 1);
		say(one_in(2) ? "and" : "OR");
		say_expression(depth - 1);
	}
}

/* A text or none, as both the row's next column and the result. */
static const char *add_text(size_t *length)
{
	const char *text = one_in(5) ? NULL : PICK(texts);

	*length = text ? strlen(text) : 0;
	append(theirs, ", ");
	if (text)
		append_quoted(theirs, "", text, "");
	else
		append(theirs, "NULL");
	return text;
}

static void add_header(struct row *row, const char *name, bool numeric)
{
	struct weir_header header = { .name = name, .name_length = strlen(name) };

	if (numeric) {
		bool readable = !one_in(4);
		const char *text = readable ? PICK(numbers) : PICK(not_numbers);

		append(theirs, ", %s", readable ? text : "NULL");
		header.value = readable || one_in(2) ? text : NULL;
		header.value_length = header.value ? strlen(text) : 0;
	} else {
		header.value = add_text(&header.value_length);
	}
	if (header.value || one_in(2))
		row->headers[row->message.header_count++] = header;
}

static void add_row(sqlite3 *database, int number)
{
	struct row *row = &rows[number];
	struct weir_message *message = &row->message;
	struct weir_sender *sender = &row->sender;

	*message = WEIR_INIT(weir_message, .headers = row->headers);
	snprintf(theirs, sizeof(theirs), "INSERT INTO records VALUES (%d", number);
	add_header(row, "n", true);
	add_header(row, "m", true);
	add_header(row, "s", false);
	add_header(row, "odd name", false);
	message->key = add_text(&message->key_length);
	message->value = add_text(&message->value_length);
	sender->comm = add_text(&sender->comm_length);
	message->flags = one_in(4) ? 0 : WEIR_TO_PARTITION;
	message->partition = random_below(&state, 4);
	sender->uid = one_in(3) ? UINT32_MAX : random_below(&state, 4);
	sender->pid = random_below(&state, 12);
	sender->attested = one_in(2);
	append(theirs, ", %d, iif(%u, %u, NULL), %u, %u, %d)", (int)message->value_length,
	       message->flags, message->partition, sender->uid, sender->pid, sender->attested);
	CHECK_EQ(SQLITE_OK, sqlite3_exec(database, theirs, NULL, NULL, NULL));
}

static struct weir_filter *compile(const char *before, const char *after)
{
	struct weir_filter_error error;
	struct weir_filter *filter;
	char text[TEXT_MAX] = "";

	append(text, "%s%s%s", before, ours, after);
	if (weir_filter_compile(&filter, NULL, text, &error))
		FAIL("%s: column %zu: %s", text, error.column, error.message);
	return filter;
}

static const char *const answers[] = { "NULL", "TRUE", "FALSE", "both" };

/* Counts SQLite's answers in @tally, and returns whether all are ours too. */
static bool agree(sqlite3 *database, unsigned int *tally)
{
	struct weir_filter *plain = compile("", ""), *negated = compile("NOT (", ")");
	sqlite3_stmt *query;
	bool same = true;

	append(theirs, "FROM records ORDER BY id");
	if (sqlite3_prepare_v2(database, theirs, -1, &query, NULL))
		FAIL("%s: %s", theirs, sqlite3_errmsg(database));
	for (const struct row *row = rows; same && row < rows + ROWS; row++) {
		int expected = 0, got;

		CHECK_EQ(SQLITE_ROW, sqlite3_step(query));
		if (sqlite3_column_type(query, 0) != SQLITE_NULL)
			expected = sqlite3_column_int(query, 0) ? 1 : 2;
		got = MUST(weir_filter_match_message(plain, &row->message, &row->sender)) +
		      2 * MUST(weir_filter_match_message(negated, &row->message, &row->sender));
		tally[expected]++;
		same = got == expected;
		if (!same)
			fprintf(stderr, "row %td: SQLite says %s, and weir %s: %s\n", row - rows,
				answers[expected], answers[got], ours);
	}
	sqlite3_finalize(query);
	weir_filter_free(plain);
	weir_filter_free(negated);
	return same;
}

int main(int argc, char **argv)
{
	static const char schema[] =
		"CREATE TABLE records (id INTEGER PRIMARY KEY, n NUMERIC, m NUMERIC, s TEXT, \"odd name\" TEXT, key TEXT, value TEXT, comm TEXT, size INT, partition INT, uid INT, pid INT, attested INT)";
	unsigned int tally[3] = { 0 };
	unsigned long count;
	sqlite3 *database;
	bool same = true;

	CHECK(argc == 3);
	state = strtoull(argv[1], NULL, 10);
	count = strtoul(argv[2], NULL, 10);
	CHECK_EQ(SQLITE_OK, sqlite3_open(":memory:", &database));
	CHECK_EQ(SQLITE_OK, sqlite3_exec(database, schema, NULL, NULL, NULL));
	for (int i = 0; i < ROWS; i++)
		add_row(database, i);
	for (unsigned long i = 0; same && i < count; i++) {
		ours[0] = '\0';
		strcpy(theirs, "SELECT ");
		say_expression(random_below(&state, DEPTH + 1));
		same = agree(database, tally);
	}
	sqlite3_close(database);
	/* Agreement shows little unless each answer is common. */
	for (int i = 0; same && i < 3; i++) {
		printf("%s %u\n", answers[i], tally[i]);
		CHECK(tally[i] > count * ROWS / 10);
	}
	return !same;
}
