/* SPDX-License-Identifier: GPL-2.0 */
/* An option's regular expression, by PCRE2. A bad one ends the program, as in parse.h. */
#ifndef WEIR_FILTER_REGEX_H
#define WEIR_FILTER_REGEX_H

#include <stdbool.h>
#include <stddef.h>

struct regex;

struct regex *regex_compile(const char *option, const char *text, bool ignore_case);
/* @text need not be UTF-8. If PCRE2 gives up on it, that is said once, and it does not match. */
bool regex_matches(struct regex *regex, const char *text, size_t length);
bool regex_gave_up(const struct regex *regex);
/* NULL is fine. */
void regex_free(struct regex *regex);

#endif /* WEIR_FILTER_REGEX_H */
