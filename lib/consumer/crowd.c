// SPDX-License-Identifier: MIT
/*
 * Waiting in a crowd: as one of so many readers of a partition that they and a producer cannot each
 * have a CPU. The kernel gives their number.
 *
 * A reader that spins there keeps a CPU from one that has work to do, and one that sleeps has to be
 * woken by the producer. So a reader that has caught up with a stream naps instead: it sleeps for a
 * set time with no wake-up armed, and then finds a long run of records. Lone records lead to no nap.
 * When naps find nothing, the reader arms its wake-up as usual, so an idle topic costs nothing.
 */
#include "consumer.h"

/* This many records without a sleep are a stream, not a request of a few parts. */
#define STREAM_RECORDS 16
/*
 * A nap lasts this many times as long as the whole crowd needs for the records that led to it. So
 * naps grow while the readers use more than that fraction of the CPUs, and otherwise die away.
 */
#define NAP_FACTOR 8
/* The limits on a nap: for each reader that shares a CPU, and in all. */
#define NAP_EACH_MAX_NS NSEC_PER_MSEC
#define NAP_MAX_NS (10 * NSEC_PER_MSEC)
/* A timer may be this late by default, so a shorter nap cannot be had. */
#define NAP_MIN_NS (50 * NSEC_PER_USEC)
/* A nap may find nothing only because the producer is waiting for a CPU, so a poll takes several. */
#define NAPS_MAX 3
/* After a spin in vain, sleep at once this many times before trying another. */
#define SPINS_SKIPPED 15

/* The number of readers of @cursor's partition, or 0 if they are no crowd. */
static uint32_t crowd_size(const struct weir_consumer *consumer, const struct weir_cursor *cursor)
{
	uint32_t readers = cursor ? weir_once(cursor->shared->readers) : 0;

	return readers > 1 && consumer->crowd.cpus && readers >= consumer->crowd.cpus ? readers : 0;
}

static int nap(struct weir_consumer *consumer, struct weir_wait *wait, uint64_t from)
{
	struct timespec until = weir_timespec(weir_min(from + wait->nap_ns, wait->deadline));

	consumer->crowd.streamed = 0;
	if (++wait->naps >= NAPS_MAX)
		wait->nap_ns = 0;
	return -clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

int weir_crowd_back_off(struct weir_consumer *consumer, struct weir_wait *wait)
{
	const struct weir_cursor *cursor = weir_schedule_last_read(&consumer->schedule);
	const struct weir_crowd *crowd = &consumer->crowd;
	uint32_t readers = crowd_size(consumer, cursor);
	uint64_t now, length;

	/* A look can end for other reasons than that it has caught up, as at a segment's end. */
	if (!readers || crowd->streamed < STREAM_RECORDS || !cursor->tail)
		return 0;
	now = weir_now(CLOCK_MONOTONIC);
	length = weir_min(NAP_FACTOR * (now - crowd->stream_began), NAP_EACH_MAX_NS);
	length = weir_min(length * readers / crowd->cpus, NAP_MAX_NS);
	/* A small ring must not fill meanwhile: even at 16 GB/s, this fills just four segments. */
	length = weir_min(length, cursor->mapping.size / 4);
	/* The time that the caller has spent on the last records counts as part of the nap. */
	if (consumer->quiet_until + length < now + NAP_MIN_NS)
		return 0;
	if (!wait->deadline)
		wait->deadline = weir_deadline(wait->timeout_ms);
	wait->nap_ns = length;
	return nap(consumer, wait, consumer->quiet_until);
}

int weir_crowd_sleep(struct weir_consumer *consumer, struct weir_wait *wait)
{
	struct weir_crowd *crowd = &consumer->crowd;

	if (wait->nap_ns) {
		uint64_t now = weir_now(CLOCK_MONOTONIC);

		if (now < wait->deadline)
			return nap(consumer, wait, now);
	}
	crowd->streamed = 0;
	if (crowd->spins_to_skip)
		crowd->spins_to_skip--;
	else if (crowd_size(consumer, weir_schedule_last_read(&consumer->schedule)) > crowd->cpus)
		crowd->spins_to_skip = SPINS_SKIPPED;
	return weir_consumer_sleep(consumer, wait);
}
