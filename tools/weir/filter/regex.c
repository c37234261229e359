// SPDX-License-Identifier: GPL-2.0
/* A regular expression for one thread, which matches many lines and allocates for none. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "../../common/usage.h"
#include "regex.h"
#include "selection.h"

struct regex {
	const char *option;
	pcre2_code *code;
	pcre2_match_data *data;
	bool gave_up;
};

static NORETURN void refuse(const char *option, const char *text, int code, size_t offset)
{
	PCRE2_UCHAR message[256];
	struct weir_filter_error error = { (char *)message, text, offset, 1 };

	pcre2_get_error_message(code, message, sizeof(message));
	for (size_t i = 0; i < offset; i++)
		error.column += (text[i] & 0xc0) != 0x80;
	refuse_filter(option, &error);
}

struct regex *regex_compile(const char *option, const char *text, bool ignore_case)
{
	struct regex *regex = must(calloc(1, sizeof(*regex)));
	size_t offset;
	int code;

	regex->option = option;
	regex->code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
				    PCRE2_MATCH_INVALID_UTF | (ignore_case ? PCRE2_CASELESS : 0),
				    &code, &offset, NULL);
	if (!regex->code)
		refuse(option, text, code, offset);
	/* Where code may not be generated, the interpreter gives the same answers. */
	pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
	regex->data = must(pcre2_match_data_create(1, NULL));
	return regex;
}

bool regex_matches(struct regex *regex, const char *text, size_t length)
{
	PCRE2_SPTR subject = (PCRE2_SPTR)(text ?: "");
	int result = pcre2_match(regex->code, subject, length, 0, 0, regex->data, NULL);

	/* The compiled form has a small stack, and the interpreter uses the heap. */
	if (result == PCRE2_ERROR_JIT_STACKLIMIT)
		result = pcre2_match(regex->code, subject, length, 0, PCRE2_NO_JIT, regex->data,
				     NULL);
	if (result < PCRE2_ERROR_NOMATCH && !regex->gave_up) {
		note("%s backtracks too much on some lines, which count as no match",
		     regex->option);
		regex->gave_up = true;
	}
	return result >= 0;
}

bool regex_gave_up(const struct regex *regex)
{
	return regex && regex->gave_up;
}

void regex_free(struct regex *regex)
{
	if (!regex)
		return;
	pcre2_match_data_free(regex->data);
	pcre2_code_free(regex->code);
	free(regex);
}
