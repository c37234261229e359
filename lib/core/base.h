/* SPDX-License-Identifier: MIT */
/* Small things that all of the library uses. */
#ifndef WEIR_BASE_H
#define WEIR_BASE_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#include <weir/format.h>

#include "weir.h"

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
/* Make the compiler forget how @variable came by its value. */
#define weir_hide(variable) ({ __asm__ __volatile__("" : "+r"(variable)); })

#define NSEC_PER_USEC 1000ULL
#define NSEC_PER_MSEC 1000000ULL
#define NSEC_PER_SEC 1000000000ULL

/* Add a zeroed item to *@array, which has @count items of @size bytes. The caller counts it. */
int weir_array_extend(void *array, uint32_t count, size_t size);

static inline uint64_t weir_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t weir_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t weir_now(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NSEC_PER_SEC + (uint64_t)now.tv_nsec;
}

static inline struct timespec weir_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NSEC_PER_SEC), (long)(ns % NSEC_PER_SEC) };
}

/* Turn a caller's time-out into a deadline for the kernel, where 0 means not to wait. */
static inline uint64_t weir_deadline(int timeout_ms)
{
	if (timeout_ms <= 0)
		return timeout_ms ? WEIR_FOREVER : 0;
	return weir_now(CLOCK_MONOTONIC) + (uint64_t)timeout_ms * NSEC_PER_MSEC;
}

/* Did only the wait fail, so that the same call may yet succeed? */
static inline bool weir_wait_failed(int error)
{
	return error == -EAGAIN || error == -ETIMEDOUT || error == -EINTR;
}

static inline void weir_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ __volatile__("yield");
#endif
}

#define WEIR_CACHE_LINE 64

/* Prefetch the cache line at @at, which need not be a valid address. */
static __always_inline void weir_prefetch(const uint8_t *at, bool to_write)
{
	if (!to_write)
		__builtin_prefetch(at);
	else
#ifdef __x86_64__
		/* Compilers emit it only with -mprfchw, though older processors just ignore it. */
		__asm__ __volatile__("prefetchw %0" : : "m"(*at));
#else
		__builtin_prefetch(at, 1);
#endif
}

/* The size of a small batch. The processor prefetches the rest of a large one by itself. */
#define WEIR_PREFETCH_BYTES (3 * WEIR_CACHE_LINE)

static __always_inline void weir_prefetch_batch(const uint8_t *at, bool to_write)
{
#pragma GCC unroll 3
	for (int done = 0; done < WEIR_PREFETCH_BYTES; done += WEIR_CACHE_LINE)
		weir_prefetch(at + done, to_write);
}

/*
 * Check a caller's struct that starts with its size. It may be larger than the @known size, from a
 * later header, as long as the fields that this version lacks are zero.
 */
static inline int weir_check_size(const void *given, size_t known)
{
	const unsigned char *bytes = given;
	size_t size = *(const size_t *)given;

	if (size < known)
		return -EINVAL;
	for (size_t i = known; i < size; i++)
		if (bytes[i])
			return -E2BIG;
	return 0;
}

#endif /* WEIR_BASE_H */
