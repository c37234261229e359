/* SPDX-License-Identifier: MIT */
/* Numbers kept as their digits, so that comparing them neither rounds nor needs a locale. */
#ifndef WEIR_DECIMAL_H
#define WEIR_DECIMAL_H

#include "core/base.h"

#define WEIR_DECIMAL_LENGTH_MAX 64

/* sign * 0.digits * 10^exponent, with no zero at either end of the digits. */
struct weir_decimal {
	int sign; /* 0 for zero */
	int exponent;
	unsigned int count;
	char digits[WEIR_DECIMAL_LENGTH_MAX];
};

/* False unless all of @text is a number. Reads each byte once, so they may be changing. */
bool weir_decimal_parse(struct weir_decimal *number, const char *text, size_t length);
void weir_decimal_set(struct weir_decimal *number, bool negative, uint64_t magnitude);
/* As memcmp() does. */
int weir_decimal_compare(const struct weir_decimal *a, const struct weir_decimal *b);

static inline bool weir_is_digit(int byte)
{
	return byte >= '0' && byte <= '9';
}

#endif /* WEIR_DECIMAL_H */
