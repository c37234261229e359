/* SPDX-License-Identifier: GPL-2.0 */
/* Checks for helpers, which the harness's assertions cannot reach. A failure aborts the process. */
#ifndef COMMON_CHECK_H
#define COMMON_CHECK_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#define KIB 1024UL
#define MIB (1024 * KIB)
#define MS 1000000ULL

/* How long a test waits for something that must happen. It is ample even on the debug kernel. */
#define TIMEOUT_MS 60000

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not so: %s", #condition))
#define CHECK_EQ(expected, seen) check_equal(expected, seen, #seen, __FILE__, __LINE__)
/* The result of a call that must not be negative. */
#define MUST(call) check_result(call, #call, __FILE__, __LINE__)
/* The errno of a system call, or 0 if it succeeded. */
#define ERRNO(call) ((long)(call) == -1 ? errno : 0)

#define WAIT_UNTIL(condition)                                                        \
	do {                                                                         \
		uint64_t waiting_since = now_ns();                                   \
                                                                                     \
		while (!(condition))                                                 \
			keep_waiting(waiting_since, #condition, __FILE__, __LINE__); \
	} while (0)

void fail_at(const char *file, int line, const char *format, ...)
	__attribute__((noreturn, format(printf, 3, 4)));
void check_equal(long long expected, long long seen, const char *text, const char *file, int line);
long check_result(long result, const char *text, const char *file, int line);
void keep_waiting(uint64_t since, const char *text, const char *file, int line);

/* CLOCK_MONOTONIC, as weir's deadlines are. */
uint64_t now_ns(void);
uint64_t deadline_in(unsigned int ms);
void sleep_ms(unsigned int ms);

/* Random numbers, which repeat for the same first *@state. */
uint64_t random_next(uint64_t *state);
uint32_t random_below(uint64_t *state, uint32_t limit);
void random_fill(uint64_t *state, void *buffer, unsigned long size);

#endif /* COMMON_CHECK_H */
