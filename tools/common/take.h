/* SPDX-License-Identifier: MIT */
/* The smallest steps of a parser. */
#ifndef WEIR_COMMON_TAKE_H
#define WEIR_COMMON_TAKE_H

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static inline bool at_digit(const char *text)
{
	return isdigit((unsigned char)*text);
}

/* Pass one character of *@text, if it is in @any_of. */
static inline bool take(const char **text, const char *any_of)
{
	if (!**text || !strchr(any_of, **text))
		return false;
	++*text;
	return true;
}

#endif /* WEIR_COMMON_TAKE_H */
