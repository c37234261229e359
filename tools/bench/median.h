/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_BENCH_MEDIAN_H
#define WEIR_BENCH_MEDIAN_H

#include <stdlib.h>

static inline int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* It leaves @values in order. */
static inline double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return values[count / 2];
}

#endif /* WEIR_BENCH_MEDIAN_H */
