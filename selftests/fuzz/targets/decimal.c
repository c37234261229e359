// SPDX-License-Identifier: GPL-2.0
/* Two lines, each a number as filters read it. libc must read and order them in the same way. */
#include "ext/filter/decimal.h"
#include "fuzz/fuzz.h"

struct number {
	long double rounded;
	struct weir_decimal exact;
};

static bool take_number(struct weir_span *rest, struct number *number)
{
	char *text = take_line(rest), *end;
	size_t length = strlen(text);
	bool valid = weir_decimal_parse(&number->exact, text, length);
	bool decimal = length && !text[strspn(text, "0123456789+-.eE")];

	number->rounded = strtold(text, &end);
	if (valid)
		CHECK(decimal && !*end);
	else if (!strpbrk(text, "eE"))
		CHECK(!decimal || *end || length > WEIR_DECIMAL_LENGTH_MAX);
	if (valid && length < 20 && !text[strspn(text, "0123456789")]) {
		struct weir_decimal whole;

		weir_decimal_set(&whole, false, strtoull(text, NULL, 10));
		CHECK_EQ(0, weir_decimal_compare(&whole, &number->exact));
	}
	free(text);
	return valid;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct weir_span rest = { data, size };
	struct number a, b;
	int order;

	if (!take_number(&rest, &a) || !take_number(&rest, &b))
		return false;
	order = weir_decimal_compare(&a.exact, &b.exact);
	CHECK_EQ(COMPARE(order, 0), COMPARE(0, weir_decimal_compare(&b.exact, &a.exact)));
	/* Rounding can make them equal, but cannot turn them round. */
	if (a.rounded != b.rounded)
		CHECK_EQ(COMPARE(a.rounded, b.rounded), COMPARE(order, 0));
	return true;
}
