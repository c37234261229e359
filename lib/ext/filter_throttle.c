// SPDX-License-Identifier: MIT
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "gate.h"
#include "weir-filter.h"

/* How long one look may filter, and so a poll that does not wait. */
#define SLICE_NS (5 * NSEC_PER_MSEC)
/* The clock is read after this much work. A small record is 1. */
#define WORK_PER_CHECK 64
#define BYTES_PER_WORK 1024
#define WORK_OF_CALLBACK 8

/* What a bucket can save up. */
#define BURST_NS NSEC_PER_SEC
/* So that a high rate is met in batches. */
#define THROTTLE_MIN_NS NSEC_PER_MSEC
/* A throttled consumer does not watch its handle, and must still hear of a rebalance. */
#define NAP_MAX_NS (100 * NSEC_PER_MSEC)
#define NAPS_PER_POLL_INTERVAL 4

bool weir_gate_init(struct weir_gate *gate, const struct weir_consumer_options *options)
{
	uint64_t interval = options->poll_interval_ms * NSEC_PER_MSEC;

	*gate = (struct weir_gate){
		.options = options,
		/* Half the range is left for a record's cost, on top of a remainder. */
		.records.per_second = weir_min(options->records_per_second, INT64_MAX),
		.bytes.per_second = weir_min(options->bytes_per_second, INT64_MAX),
		.nap_max = NAP_MAX_NS,
		.poll_fd = -1,
		.timer_fd = -1,
	};
	if (interval)
		gate->nap_max = weir_min(NAP_MAX_NS, interval / NAPS_PER_POLL_INTERVAL);
	return options->filter || options->accept || options->records_per_second ||
	       options->bytes_per_second;
}

void weir_gate_free(struct weir_gate *gate)
{
	if (gate->poll_fd >= 0)
		close(gate->poll_fd);
	if (gate->timer_fd >= 0)
		close(gate->timer_fd);
	gate->poll_fd = -1;
	gate->timer_fd = -1;
}

void weir_gate_begin_poll(struct weir_gate *gate, int timeout_ms)
{
	gate->waits = timeout_ms;
	gate->deadline = weir_deadline(timeout_ms);
	if (!timeout_ms)
		gate->deadline = weir_now(CLOCK_MONOTONIC) + SLICE_NS;
}

/* It starts empty, so that a short run keeps to the rate too. */
static void refill(struct weir_bucket *bucket, uint64_t now)
{
	if (!bucket->due)
		bucket->due = now;
	else if (bucket->due + BURST_NS < now)
		bucket->due = now - BURST_NS;
}

/* It may go into debt, so no record is too large to pass. */
static void spend(struct weir_bucket *bucket, uint64_t tokens)
{
	uint64_t cost = tokens * NSEC_PER_SEC + bucket->remainder;

	if (!bucket->per_second)
		return;
	bucket->due += cost / bucket->per_second;
	bucket->remainder = cost % bucket->per_second;
}

void weir_gate_open(struct weir_gate *gate)
{
	uint64_t now = weir_now(CLOCK_MONOTONIC);

	refill(&gate->records, now);
	refill(&gate->bytes, now);
	gate->opened_at = now;
	gate->filtered = 0;
	gate->work = 0;
	gate->shut = now < gate->throttled_until;
	if (!gate->shut)
		gate->throttled_until = 0;
}

static void charge(struct weir_gate *gate, uint64_t bytes)
{
	uint64_t due;

	spend(&gate->records, 1);
	spend(&gate->bytes, bytes);
	due = weir_max(gate->records.due, gate->bytes.due);
	if (due > gate->opened_at) {
		gate->throttled_until = weir_max(due, gate->opened_at + THROTTLE_MIN_NS);
		gate->shut = true;
	}
}

static void count_filtered(struct weir_gate *gate, uint64_t bytes)
{
	gate->filtered++;
	gate->work += bytes / BYTES_PER_WORK + (gate->options->accept ? WORK_OF_CALLBACK : 1);
	if (gate->work >= WORK_PER_CHECK) {
		gate->work = 0;
		gate->shut = weir_now(CLOCK_MONOTONIC) >= gate->opened_at + SLICE_NS;
	}
}

bool weir_gate_admit(struct weir_gate *gate, const struct weir_record *record)
{
	const struct weir_consumer_options *options = gate->options;
	uint64_t bytes = (uint64_t)record->key_length + record->value_length;
	bool unfiltered = !options->filter || (options->flags & WEIR_CONSUMER_ACCEPT_FILTERS);
	bool passes = (unfiltered || weir_filter_match(options->filter, record)) &&
		      (!options->accept || options->accept(record, options->context));

	if (passes)
		charge(gate, bytes);
	else
		count_filtered(gate, bytes);
	return passes;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NSEC_PER_SEC), (long)(ns % NSEC_PER_SEC) };
}

static uint64_t end_of_nap(const struct weir_gate *gate, uint64_t now)
{
	return weir_min(gate->throttled_until, now + gate->nap_max);
}

int weir_gate_wait(struct weir_gate *gate)
{
	uint64_t now = weir_now(CLOCK_MONOTONIC);
	struct timespec until;

	if (!gate->waits && (gate->throttled_until || now >= gate->deadline))
		return -EAGAIN;
	if (now >= gate->deadline)
		return -ETIMEDOUT;
	if (now >= gate->throttled_until)
		return 0;
	until = timespec_of(weir_min(end_of_nap(gate, now), gate->deadline));
	return -clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static int watch(const struct weir_gate *gate, int operation, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(gate->poll_fd, operation, fd, &event) ? -errno : 0;
}

int weir_gate_fd(struct weir_gate *gate, int handle)
{
	int error;

	if (gate->poll_fd >= 0)
		return gate->poll_fd;
	gate->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (gate->poll_fd < 0)
		return -errno;
	gate->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	error = gate->timer_fd < 0 ? -errno : watch(gate, EPOLL_CTL_ADD, gate->timer_fd);
	if (!error)
		error = watch(gate, EPOLL_CTL_ADD, handle);
	if (error)
		weir_gate_free(gate);
	return error ? error : gate->poll_fd;
}

void weir_gate_end_poll(struct weir_gate *gate, int handle, int result)
{
	bool throttled = gate->throttled_until;
	struct itimerspec timer = { 0 };
	uint64_t ring_at = 0;

	if (gate->poll_fd < 0)
		return;
	if (throttled != gate->muted &&
	    !watch(gate, throttled ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, handle))
		gate->muted = throttled;

	if (throttled)
		ring_at = end_of_nap(gate, weir_now(CLOCK_MONOTONIC));
	else if (result < 0 && weir_gate_hindered(gate))
		ring_at = gate->opened_at; /* at once: with EPOLLET, no other edge is coming */
	else if (gate->muted)
		ring_at = gate->opened_at + gate->nap_max; /* no memory to watch it; try again */
	if (!ring_at && !gate->timer_set)
		return;
	timer.it_value = timespec_of(ring_at);
	timerfd_settime(gate->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
	gate->timer_set = ring_at;
}
