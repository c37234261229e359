/* SPDX-License-Identifier: MIT */
/* The patterns of LIKE and REGEXP. */
#ifndef WEIR_FILTER_PATTERN_H
#define WEIR_FILTER_PATTERN_H

#include "core/base.h"

/*
 * Matching goes through this, so that a program which links the static library and compiles no
 * filter needs no PCRE2.
 */
struct weir_pattern {
	/* 1 or 0; negative if it gave up, as with a pattern that backtracks without end. */
	int (*match)(const struct weir_pattern *pattern, const char *text, size_t length);
	void *code;
};

/* These give -EINVAL with a static *@problem, and its place in @text in *@at. */
int weir_pattern_regexp(struct weir_pattern *pattern, const char *text, size_t length,
			const char **problem, size_t *at);
/* @escape is a byte, or -1 for none. */
int weir_pattern_like(struct weir_pattern *pattern, const char *text, size_t length, int escape,
		      const char **problem, size_t *at);
void weir_pattern_free(struct weir_pattern *pattern);

#endif /* WEIR_FILTER_PATTERN_H */
