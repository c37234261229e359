/* SPDX-License-Identifier: MIT */
/* The smallest steps of a parser. */
#ifndef WEIR_COMMON_TAKE_H
#define WEIR_COMMON_TAKE_H

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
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

/* @sum + @number * @scale. An overflow gives UINT64_MAX, which is above every caller's limit. */
static inline uint64_t add_scaled(uint64_t sum, uint64_t number, uint64_t scale)
{
	if (__builtin_mul_overflow(number, scale, &number) ||
	    __builtin_add_overflow(sum, number, &sum))
		return UINT64_MAX;
	return sum;
}

#endif /* WEIR_COMMON_TAKE_H */
