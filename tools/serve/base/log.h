/* SPDX-License-Identifier: MIT */
/* Messages that a client can cause, and so must not be able to flood the log with. */
#ifndef WEIR_SERVE_LOG_H
#define WEIR_SERVE_LOG_H

#include "../../common/report.h"

struct log_limit {
	int64_t period_end;
	unsigned int printed, omitted;
	unsigned int lines; /* in ten seconds; 0 for ten */
};

/* Whether the next line would be left out. */
bool log_limit_is_spent(const struct log_limit *limit);
PRINTF_LIKE(2) void note_within(struct log_limit *limit, const char *format, ...);

/* As note(), cut to a line's length, and at most ten times in ten seconds from each call site. */
#define note_limited(...)                         \
	do {                                      \
		static struct log_limit limit;    \
		note_within(&limit, __VA_ARGS__); \
	} while (0)

#endif /* WEIR_SERVE_LOG_H */
