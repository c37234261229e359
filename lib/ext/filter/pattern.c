// SPDX-License-Identifier: MIT
/* REGEXP is PCRE2's. LIKE is translated for it, over bytes, since a log need not be UTF-8. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>

#include "pattern.h"

/* PCRE2 numbers its compile errors from 101 to about 200. */
#define FIRST_ERROR 100
#define ERRORS 128

static int match(const struct weir_pattern *pattern, const char *text, size_t length)
{
	pcre2_match_data *data = pcre2_match_data_create(1, NULL);
	int result;

	if (!data)
		return -ENOMEM;
	result = pcre2_match(pattern->code, (PCRE2_SPTR)text, length, 0, 0, data, NULL);
	/* The compiled form has a small stack, and the interpreter uses the heap. */
	if (result == PCRE2_ERROR_JIT_STACKLIMIT)
		result = pcre2_match(pattern->code, (PCRE2_SPTR)text, length, 0, PCRE2_NO_JIT, data,
				     NULL);
	pcre2_match_data_free(data);
	return result == PCRE2_ERROR_NOMATCH ? 0 : result >= 0 ? 1 : -E2BIG;
}

/* PCRE2 words an error into a buffer, and a filter's error must be static. */
static const char *word_error(int error)
{
	static const char *messages[ERRORS];
	const char **kept = &messages[(unsigned int)(error - FIRST_ERROR) % ERRORS];
	const char *message = __atomic_load_n(kept, __ATOMIC_ACQUIRE);
	PCRE2_UCHAR text[256];

	if (error < FIRST_ERROR)
		return "a regular expression must be UTF-8";
	if (!message && pcre2_get_error_message(error, text, sizeof(text)) > 0) {
		message = strdup((char *)text);
		__atomic_store_n(kept, message, __ATOMIC_RELEASE);
	}
	return message ?: "not a regular expression";
}

static int compile(struct weir_pattern *pattern, const char *text, size_t length, uint32_t options,
		   const char **problem, size_t *at)
{
	int error;

	pattern->match = match;
	pattern->code = pcre2_compile((PCRE2_SPTR)text, length, options, &error, at, NULL);
	if (!pattern->code) {
		*problem = word_error(error);
		return -EINVAL;
	}
	/* Where code may not be generated, the interpreter gives the same answers. */
	pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE);
	return 0;
}

int weir_pattern_regexp(struct weir_pattern *pattern, const char *text, size_t length,
			const char **problem, size_t *at)
{
	return compile(pattern, text, length, PCRE2_MATCH_INVALID_UTF, problem, at);
}

/* Each part after a % is matched as early as it can be, and for good, so nothing backtracks far. */
static bool translate(FILE *out, const char *text, size_t length, int escape, size_t *at)
{
	fputs("\\A(?>", out);
	for (*at = 0; *at < length; ++*at) {
		int byte = (uint8_t)text[*at];

		if (byte == escape && ++*at == length)
			return false;
		if (byte == escape)
			fprintf(out, "\\x%02x", (uint8_t)text[*at]);
		else if (byte == '%')
			fputs(")(?>.*?", out);
		else if (byte == '_')
			fputs(".[\\x80-\\xbf]*+", out);
		else
			fprintf(out, "\\x%02x", byte);
	}
	fputs("\\z)", out);
	return true;
}

int weir_pattern_like(struct weir_pattern *pattern, const char *text, size_t length, int escape,
		      const char **problem, size_t *at)
{
	char *translated = NULL;
	size_t size;
	FILE *out = open_memstream(&translated, &size);
	int error;

	if (!out)
		return -ENOMEM;
	*problem = "the pattern ends in its ESCAPE character";
	error = translate(out, text, length, escape, at) ? 0 : -EINVAL;
	if (fclose(out) || !translated)
		error = -ENOMEM;
	if (!error)
		error = compile(pattern, translated, size, PCRE2_DOTALL, problem, at);
	*at = 0;
	free(translated);
	return error;
}

void weir_pattern_free(struct weir_pattern *pattern)
{
	pcre2_code_free(pattern->code);
}
