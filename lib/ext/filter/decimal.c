// SPDX-License-Identifier: MIT
#include "decimal.h"

#define EXPONENT_MAX 9999
#define END (-1)

struct reader {
	const char *at;
	const char *end;
	int byte; /* the one before @at, or END */
};

static void step(struct reader *reader)
{
	reader->byte = END;
	if (reader->at < reader->end) {
		reader->byte = (unsigned char)weir_once(*reader->at);
		reader->at++;
	}
}

static int take_sign(struct reader *reader)
{
	int sign = reader->byte == '-' ? -1 : 1;

	if (reader->byte == '-' || reader->byte == '+')
		step(reader);
	return sign;
}

static bool take_digits(struct reader *reader, struct weir_decimal *number, bool fraction)
{
	bool any = weir_is_digit(reader->byte);

	for (; weir_is_digit(reader->byte); step(reader)) {
		if (number->count || reader->byte != '0') {
			number->digits[number->count++] = (char)reader->byte;
			number->exponent += !fraction;
		} else {
			number->exponent -= fraction;
		}
	}
	return any;
}

static bool take_exponent(struct reader *reader, struct weir_decimal *number)
{
	int sign = take_sign(reader), exponent = 0;

	if (!weir_is_digit(reader->byte))
		return false;
	for (; weir_is_digit(reader->byte); step(reader)) {
		exponent = 10 * exponent + reader->byte - '0';
		if (exponent > EXPONENT_MAX)
			return false;
	}
	number->exponent += sign * exponent;
	return true;
}

static void trim(struct weir_decimal *number)
{
	while (number->count && number->digits[number->count - 1] == '0')
		number->count--;
	if (!number->count)
		number->sign = 0;
}

bool weir_decimal_parse(struct weir_decimal *number, const char *text, size_t length)
{
	struct reader reader = { text, text + length, END };
	bool valid;

	if (length > WEIR_DECIMAL_LENGTH_MAX)
		return false;
	step(&reader);
	number->sign = take_sign(&reader);
	number->exponent = 0;
	number->count = 0;
	valid = take_digits(&reader, number, false);
	if (reader.byte == '.') {
		step(&reader);
		valid |= take_digits(&reader, number, true);
	}
	if (valid && (reader.byte == 'e' || reader.byte == 'E')) {
		step(&reader);
		valid = take_exponent(&reader, number);
	}
	trim(number);
	return valid && reader.byte == END;
}

void weir_decimal_set(struct weir_decimal *number, bool negative, uint64_t magnitude)
{
	number->sign = negative ? -1 : 1;
	number->count = 0;
	for (uint64_t rest = magnitude; rest; rest /= 10)
		number->count++;
	number->exponent = (int)number->count;
	for (unsigned int i = number->count; i--; magnitude /= 10)
		number->digits[i] = (char)('0' + magnitude % 10);
	trim(number);
}

int weir_decimal_compare(const struct weir_decimal *a, const struct weir_decimal *b)
{
	int order;

	if (a->sign != b->sign || !a->sign)
		return a->sign - b->sign;
	order = a->exponent - b->exponent;
	if (!order)
		order = memcmp(a->digits, b->digits, weir_min(a->count, b->count));
	if (!order)
		order = (int)a->count - (int)b->count;
	return order < 0 ? -a->sign : (order > 0) * a->sign;
}
