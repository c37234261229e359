// SPDX-License-Identifier: GPL-2.0
#include "check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void fail_at(const char *file, int line, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "# %s:%d: %s\n", file, line, text);
	abort();
}

void check_equal(long long expected, long long seen, const char *text, const char *file, int line)
{
	if (expected != seen)
		fail_at(file, line, "%s is %lld, not %lld (errno: %m)", text, seen, expected);
}

long check_result(long result, const char *text, const char *file, int line)
{
	if (result < 0)
		fail_at(file, line, "%s gave %ld: %s", text, result,
			strerror(result == -1 ? errno : -result));
	return result;
}

void keep_waiting(uint64_t since, const char *text, const char *file, int line)
{
	if (now_ns() - since > TIMEOUT_MS * MS)
		fail_at(file, line, "gave up waiting for %s", text);
	sleep_ms(2);
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

uint64_t deadline_in(unsigned int ms)
{
	return now_ns() + ms * MS;
}

void sleep_ms(unsigned int ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * MS };

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

/* A counter, scrambled: every seed is as good as any other. */
uint64_t random_next(uint64_t *state)
{
	uint64_t bits = ++*state;

	for (int round = 0; round < 3; round++) {
		bits *= 0x9e3779b97f4a7c15ULL;
		bits ^= bits >> 29;
	}
	return bits;
}

uint32_t random_below(uint64_t *state, uint32_t limit)
{
	return random_next(state) % limit;
}

void random_fill(uint64_t *state, void *buffer, unsigned long size)
{
	for (unsigned long at = 0; at < size; at += 8) {
		uint64_t bits = random_next(state);

		memcpy((char *)buffer + at, &bits, size - at < 8 ? size - at : 8);
	}
}
