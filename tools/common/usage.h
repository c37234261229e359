/* SPDX-License-Identifier: MIT */
/* Refusing a wrong command line. */
#ifndef WEIR_COMMON_USAGE_H
#define WEIR_COMMON_USAGE_H

#include "report.h"

#define EXIT_USAGE 2

/* Name the command whose --help a usage_error() points to. */
void usage_set_command(const char *name);
NORETURN PRINTF_LIKE(1) void usage_error(const char *format, ...);
/* Runs @work, which a usage_error() ends in place of the program. Returns its message, or NULL. */
char *catch_usage_error(void (*work)(void *context), void *context);

#endif /* WEIR_COMMON_USAGE_H */
