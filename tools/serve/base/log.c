// SPDX-License-Identifier: MIT
/* Messages that a client can cause. */
#include "log.h"
#include "loop.h"

#define PERIOD_MS 10000
#define LINES_IN_PERIOD 10
#define LONGEST_LINE 1024

void note_within(struct log_limit *limit, const char *format, ...)
{
	char line[LONGEST_LINE];
	va_list arguments;

	if (loop_now() >= limit->period_end) {
		limit->period_end = loop_now() + PERIOD_MS;
		limit->printed = 0;
	}
	if (limit->printed == LINES_IN_PERIOD) {
		limit->omitted++;
		return;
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
