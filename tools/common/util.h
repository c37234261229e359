/* SPDX-License-Identifier: MIT */
/* The C library's usual headers, and small macros that all the tools use. */
#ifndef WEIR_COMMON_UTIL_H
#define WEIR_COMMON_UTIL_H

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weir-admin.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))
#define NORETURN __attribute__((noreturn))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
/* Evaluates to the new element. */
#define APPEND(array, count) \
	((array) = must(reallocarray(array, (count) + 1, sizeof(*(array)))), &(array)[(count)++])

/* The first @index below @count at which @condition holds, as it must from there on; or @count. */
#define FIRST_WHERE(index, count, condition)                 \
	({                                                   \
		size_t low_ = 0, high_ = (count), index;     \
		while (low_ < high_) {                       \
			(index) = low_ + (high_ - low_) / 2; \
			if (condition)                       \
				high_ = (index);             \
			else                                 \
				low_ = (index) + 1;          \
		}                                            \
		low_;                                        \
	})

#define NS_PER_MS 1000000LL
#define NS_PER_SECOND 1000000000LL

#endif /* WEIR_COMMON_UTIL_H */
