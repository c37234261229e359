/* SPDX-License-Identifier: MIT */
/* What a poll does between two looks at its cursors: pause, spin, or sleep. */
#ifndef WEIR_WAIT_H
#define WEIR_WAIT_H

#include "consumer.h"

/*
 * Each look at the tail word costs a busy producer a cache miss. So the more records one look
 * finds, the longer the pause before the next.
 */
#define BACK_OFF_NS_EACH 500
#define BACK_OFF_NS_MAX (8 * NSEC_PER_USEC)
/* While other partitions are busy, ask the kernel this often about those with no tail word. */
#define PROBE_INTERVAL_NS (10 * NSEC_PER_MSEC)

/* Make the pause that was planned. Only a signal can make it fail. */
static inline int weir_wait_back_off(struct weir_consumer *consumer, struct weir_wait *wait)
{
	int error = weir_crowd_back_off(consumer, wait);

	while (weir_now(CLOCK_MONOTONIC) < consumer->quiet_until)
		weir_relax();
	consumer->quiet_until = 0;
	return error;
}

/*
 * Pause before the next look if this one @found several records, which suggests a stream. A lone
 * record may be a request or a reply, where a pause would add latency.
 */
static inline void weir_wait_plan_back_off(struct weir_consumer *consumer, uint32_t found)
{
	if (found <= 1)
		return;
	if (!consumer->crowd.streamed)
		consumer->crowd.stream_began = weir_now(CLOCK_MONOTONIC);
	consumer->crowd.streamed += found - 1;
	if (consumer->batch.count < consumer->batch.capacity)
		consumer->quiet_until = weir_now(CLOCK_MONOTONIC) +
					weir_min((found - 1ULL) * BACK_OFF_NS_EACH,
						 consumer->spin_ns ? BACK_OFF_NS_MAX : 0);
}

static inline enum weir_effort weir_wait_first_effort(struct weir_consumer *consumer)
{
	uint64_t now;

	if (likely(!consumer->schedule.unwatched))
		return WEIR_LOOK;
	now = weir_now(CLOCK_MONOTONIC_COARSE);
	if (now < consumer->next_probe)
		return WEIR_LOOK;
	consumer->next_probe = now + PROBE_INTERVAL_NS;
	return WEIR_PROBE;
}

/* Returns 0 when it is time to look again. */
static inline int weir_wait_for_records(struct weir_consumer *consumer, struct weir_wait *wait)
{
	const struct weir_schedule *schedule = &consumer->schedule;
	bool progress = consumer->batch.count != wait->count;
	uint64_t now;

	wait->count = consumer->batch.count;
	wait->effort = WEIR_LOOK;
	if (progress)
		wait->wakeups = 0;
	if (!wait->timeout_ms) {
		/*
		 * Arm the wake-up only if the poll is empty: a caller that gets records polls
		 * again.
		 */
		if (!schedule->unwatched && (!consumer->fd_in_use || wait->count))
			return -EAGAIN;
		return weir_consumer_sleep(consumer, wait);
	}

	now = weir_now(CLOCK_MONOTONIC);
	if (progress || !wait->deadline)
		wait->spin_until = now + consumer->spin_ns;
	if (!wait->deadline)
		wait->deadline = weir_deadline(wait->timeout_ms);
	if (progress && now >= wait->deadline)
		return -ETIMEDOUT;
	if (now >= weir_min(wait->spin_until, wait->deadline) ||
	    schedule->unwatched >= schedule->idle_count ||
	    unlikely(consumer->crowd.spins_to_skip | wait->nap_ns))
		return weir_crowd_sleep(consumer, wait);
	weir_schedule_watch(schedule);
	return 0;
}

#endif /* WEIR_WAIT_H */
