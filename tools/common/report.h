/* SPDX-License-Identifier: MIT */
/* Messages and progress on standard error, and whether standard output still works. */
#ifndef WEIR_COMMON_REPORT_H
#define WEIR_COMMON_REPORT_H

#include "util.h"

/* Messages go to standard error, escaped. fail() returns EXIT_FAILURE. */
PRINTF_LIKE(1) void note(const char *format, ...);
#define fail(...) (note(__VA_ARGS__), EXIT_FAILURE)
/* Ends the program if an allocation gave NULL. */
void *must(void *allocated);
/* The caller frees it. */
PRINTF_LIKE(1) char *format_text(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *vformat_text(const char *format, va_list arguments);
/* Shown only on a terminal, and only once the work has lasted a while. @total may be 0. */
void progress_show(uint64_t records, uint64_t done, uint64_t total);
void progress_clear(void);
/* False once standard output has failed. */
bool output_ok(void);
bool output_flush(void);
/* The exit status, given the command's and what became of its output. */
int output_finish(int status);

#endif /* WEIR_COMMON_REPORT_H */
