/* SPDX-License-Identifier: MIT */
/*
 * What stands between a cursor and the loan, for a consumer with a filter or a rate
 * limit. It opens for each look, and shuts when the rate is spent, or when filtering
 * has gone on for so long that the poll must see to its time-out and its group.
 */
#ifndef WEIR_GATE_H
#define WEIR_GATE_H

#include "base.h"

/* A token bucket, kept as the time at which it is out of debt. */
struct weir_bucket {
	uint64_t per_second; /* 0 for no limit */
	uint64_t due;
	uint64_t remainder; /* of a nanosecond, in 1/per_second */
};

struct weir_gate {
	const struct weir_consumer_options *options;
	struct weir_bucket records;
	struct weir_bucket bytes;
	uint64_t throttled_until; /* 0 unless the rate has shut it */
	uint64_t nap_max;
	uint32_t deliveries; /* of the run that a worker is reading */

	/* This poll's. */
	uint64_t deadline;
	bool waits;

	/* This look's. */
	uint64_t opened_at;
	uint32_t filtered;
	uint64_t work; /* since the clock was read */
	bool shut;

	/* What the caller polls: an epoll set of the handle and a timer. -1 until it asks. */
	int poll_fd;
	int timer_fd;
	bool muted; /* the handle is out of the set */
	bool timer_set;
};

/* Returns whether @options, which must outlast it, need a gate at all. */
bool weir_gate_init(struct weir_gate *gate, const struct weir_consumer_options *options);
void weir_gate_free(struct weir_gate *gate);

void weir_gate_begin_poll(struct weir_gate *gate, int timeout_ms);
void weir_gate_open(struct weir_gate *gate);
/* Whether to lend @record. Only while the gate is not shut. */
bool weir_gate_admit(struct weir_gate *gate, const struct weir_record *record);
/* After a look that the gate hindered. Returns 0 when it is time to look again. */
int weir_gate_wait(struct weir_gate *gate);
/* Have the caller's descriptor say when to come back, after a poll that gave @result. */
void weir_gate_end_poll(struct weir_gate *gate, int handle, int result);
int weir_gate_fd(struct weir_gate *gate, int handle);

/* If so, a look that lent too little does not show that the partitions are read to their ends. */
static inline bool weir_gate_hindered(const struct weir_gate *gate)
{
	return gate->shut || gate->filtered;
}

static inline bool weir_gate_is_shut(const struct weir_gate *gate)
{
	return unlikely(gate) && gate->shut;
}

#endif /* WEIR_GATE_H */
