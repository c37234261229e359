/* SPDX-License-Identifier: MIT */
/* Options' values. A bad one ends the program with a message that names @option. */
#ifndef WEIR_COMMON_PARSE_H
#define WEIR_COMMON_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t parse_number(const char *option, const char *text, uint64_t least, uint64_t most);
uint64_t parse_size(const char *option, const char *text, uint64_t most);
/* In milliseconds. */
uint64_t parse_duration(const char *option, const char *text, uint64_t most);
/* In nanoseconds since 1970. A local time with two meanings gets a note, and the earlier one. */
int64_t parse_time(const char *option, const char *text);
/* The same with the later one, for the end of a range. */
int64_t parse_end_time(const char *option, const char *text);
/* The index of @text in @choices, which ends with NULL. */
uint32_t parse_choice(const char *option, const char *text, const char *const *choices);
bool parse_yes(const char *option, const char *text);

/* RFC 3339, or a local date with or without a time. False if it is neither. */
bool read_date(const char *text, int64_t *ns);
/* Takes one byte from *@text, where \n, \r, \t, \0 and \\ each count as one. */
char take_escaped(const char **text);

#endif /* WEIR_COMMON_PARSE_H */
