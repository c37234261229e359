// SPDX-License-Identifier: MIT
/* Messages that a client can cause. */
#include "log.h"
#include "loop.h"

#define PERIOD_MS 10000
#define LINES_IN_PERIOD 10
#define LONGEST_LINE 1024

bool log_limit_is_spent(const struct log_limit *limit)
{
	return limit->printed == (limit->lines ?: LINES_IN_PERIOD) &&
	       loop_now() < limit->period_end;
}

void note_within(struct log_limit *limit, const char *format, ...)
{
	char line[LONGEST_LINE];
	va_list arguments;

	if (log_limit_is_spent(limit)) {
		limit->omitted++;
		return;
	}
	if (loop_now() >= limit->period_end) {
		limit->period_end = loop_now() + PERIOD_MS;
		limit->printed = 0;
	}
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	if (limit->omitted)
		note("%s (after %u more like it)", line, limit->omitted);
	else
		note("%s", line);
	limit->printed++;
	limit->omitted = 0;
}
