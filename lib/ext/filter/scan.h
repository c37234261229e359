/* SPDX-License-Identifier: MIT */
/* From an SQL expression's bytes to its tokens. */
#ifndef WEIR_FILTER_SCAN_H
#define WEIR_FILTER_SCAN_H

#include "filter.h"

enum weir_token {
	WEIR_TOKEN_END,
	WEIR_TOKEN_BAD,
	WEIR_TOKEN_OPERAND,
	WEIR_TOKEN_COMPARISON,
	WEIR_TOKEN_OPEN,
	WEIR_TOKEN_CLOSE,
	WEIR_TOKEN_COMMA,
	WEIR_TOKEN_AND,
	WEIR_TOKEN_OR,
	WEIR_TOKEN_NOT,
	WEIR_TOKEN_BETWEEN,
	WEIR_TOKEN_IN,
	WEIR_TOKEN_IS,
	WEIR_TOKEN_CONTAINS,
	WEIR_TOKEN_STARTSWITH,
	WEIR_TOKEN_ENDSWITH,
};

struct weir_scanner {
	const char *rest;
	char *strings; /* takes names and strings, which are never longer than their source */

	/* The current token. */
	enum weir_token token;
	const char *start;
	struct weir_operand operand;
	unsigned int outcomes; /* of a comparison */
	const char *problem; /* about a bad one */
};

void weir_scan(struct weir_scanner *scanner);
/* A copy of @text that lasts as long as the filter. */
struct weir_value weir_scan_keep(struct weir_scanner *scanner, const char *text, size_t length);
/* Whether @text is the lower-case @word, in any case and in any locale. */
bool weir_is_word(const char *text, size_t length, const char *word);

static inline bool weir_is_space(char byte)
{
	return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

#endif /* WEIR_FILTER_SCAN_H */
