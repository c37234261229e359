/* SPDX-License-Identifier: MIT */
/*
 * A consumer's filter and rate limit, behind the hooks of struct weir_admission. A look is stopped
 * when the rate is used up, or when filtering has taken so long that the poll must check its
 * time-out and its group.
 */
#ifndef WEIR_FILTER_THROTTLE_H
#define WEIR_FILTER_THROTTLE_H

#include "core/admission.h"

/* A token bucket, kept as the time at which it is out of debt. */
struct weir_bucket {
	uint64_t per_second; /* 0 for no limit */
	uint64_t due;
	uint64_t remainder; /* of a nanosecond, in units of 1/@per_second */
};

struct weir_filter_throttle {
	struct weir_admission admission; /* first, so that a hook can cast its argument */
	const struct weir_consumer_options *options;
	struct weir_bucket records;
	struct weir_bucket bytes;
	uint64_t sleep_max;
	bool waits; /* this poll may wait */
	uint64_t work; /* filtering done since the clock was last read */

	/* What the caller polls: an epoll set of the handle and a timer. -1 until it asks. */
	int poll_fd;
	int timer_fd;
	bool muted; /* the handle is out of the set, because the consumer is throttled */
	bool timer_set;
};

/* Returns whether @options, which must outlast @state, ask for a filter or a rate limit. */
bool weir_filter_throttle_init(struct weir_filter_throttle *state,
			       const struct weir_consumer_options *options);
void weir_filter_throttle_free(struct weir_filter_throttle *state);

#endif /* WEIR_FILTER_THROTTLE_H */
