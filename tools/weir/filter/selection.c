// SPDX-License-Identifier: GPL-2.0
/* Parsing --tag, --where and --rate, and pointing at a mistake in an expression. */
#include <ctype.h>
#include <locale.h>
#include <sys/param.h>
#include <wchar.h>

#include "../../common/parse.h"
#include "../../common/text.h"
#include "../../common/usage.h"
#include "selection.h"

/* Bytes shown on each side of a mistake, so that the line does not wrap. */
#define SHOWN_BEFORE 48
#define SHOWN_AFTER 24
#define UTF8_TAIL_MAX 3

void set_expression(const char *option, const char *text, const char **expression)
{
	if (*expression)
		usage_error("%s can be given only once; join the two in one expression", option);
	*expression = text;
}

/* Move @offset back to where its character starts. */
static size_t whole_character(const char *text, size_t offset)
{
	for (int i = 0; i < UTF8_TAIL_MAX && offset && (text[offset] & 0xc0) == 0x80; i++)
		offset--;
	return offset;
}

/* On one line, and safe for a terminal. The caller frees it. */
static char *excerpt(const char *text, size_t start, size_t end)
{
	char *part = must(strndup(text + start, end - start)), *shown;
	size_t length;
	FILE *out = must(open_memstream(&shown, &length));

	for (char *space = part; (space = strpbrk(space, "\t\r\n"));)
		*space = ' ';
	put_escaped(out, part, end - start);
	fclose(out);
	free(part);
	return must(shown);
}

/* Terminal cells. Without a UTF-8 locale to ask, each character is taken as one. */
static int width_of(const char *text)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	locale_t usual = uselocale(utf8);
	int width = 0;

	for (; *text; text++) {
		wchar_t wide;

		if ((*text & 0xc0) == 0x80)
			continue;
		if (mbtowc(&wide, text, strlen(text)) > 0 && wcwidth(wide) >= 0)
			width += wcwidth(wide);
		else
			width++;
	}
	uselocale(usual);
	if (utf8)
		freelocale(utf8);
	return width;
}

void refuse_filter(const char *option, const struct weir_filter_error *error)
{
	const char *text = error->expression;
	size_t at = whole_character(text, error->offset);
	size_t start = whole_character(text, at - MIN(at, SHOWN_BEFORE));
	size_t end = whole_character(text, at + strnlen(text + at, SHOWN_AFTER));
	char *before = excerpt(text, start, at), *after = excerpt(text, at, MAX(at, end));
	const char *lead = start ? "..." : "";

	note("%s, column %zu: %s", option, error->column, error->message);
	fprintf(stderr, "  %s%s%s%s\n  %*s^\n", lead, before, after, text[end] ? "..." : "",
		(int)strlen(lead) + width_of(before), "");
	free(before);
	free(after);
	exit(EXIT_USAGE);
}

struct weir_filter *compile_selection(const struct selection *selection)
{
	struct weir_filter_error error;
	struct weir_filter *filter;

	if (!selection->tags && !selection->sql)
		return NULL;
	if (weir_filter_compile(&filter, selection->tags, selection->sql, &error) &&
	    error.expression)
		refuse_filter(error.expression == selection->tags ? "--tag" : "--where", &error);
	return must(filter);
}

void parse_rate(const char *option, const char *text, struct weir_consumer_options *options)
{
	size_t length = strcspn(text, "/");
	char *amount = must(strndup(text, length));
	bool formed = isdigit((unsigned char)*text) && !strcmp(text + length, "/s");
	uint64_t rate = 0;

	if (formed && strspn(text, "0123456789") == length)
		rate = options->records_per_second = parse_number(option, amount, 0, INT64_MAX);
	else if (formed && strspn(text, "0123456789. ") < length)
		rate = options->bytes_per_second = parse_size(option, amount, INT64_MAX);
	free(amount);
	if (!rate)
		usage_error("%s takes a whole number above 0 of %s, not '%s'", option,
			    "records, as in 100/s, or a size, as in 500B/s or 1.5M/s", text);
}
