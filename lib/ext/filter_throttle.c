// SPDX-License-Identifier: MIT
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "filter/filter.h"
#include "filter_throttle.h"

/* The longest that one look may spend filtering, and so the longest poll that does not wait. */
#define SLICE_NS (5 * NSEC_PER_MSEC)
/* The clock is read after this many units of work. Filtering a small record is one unit. */
#define WORK_PER_CHECK 64
#define BYTES_PER_WORK 1024
#define WORK_OF_CALLBACK 8

/* A bucket saves up at most this much time's worth of tokens. */
#define BURST_NS NSEC_PER_SEC
/* The shortest pause, so that a high rate is met by batches rather than by single records. */
#define THROTTLE_MIN_NS NSEC_PER_MSEC
/* A throttled consumer does not watch its handle, so it wakes this often to notice a rebalance. */
#define SLEEP_MAX_NS (100 * NSEC_PER_MSEC)
#define SLEEPS_PER_POLL_INTERVAL 4

void weir_filter_throttle_free(struct weir_filter_throttle *state)
{
	if (state->poll_fd >= 0)
		close(state->poll_fd);
	if (state->timer_fd >= 0)
		close(state->timer_fd);
	state->poll_fd = -1;
	state->timer_fd = -1;
}

static void begin_poll(struct weir_admission *admission, int timeout_ms)
{
	struct weir_filter_throttle *state = (void *)admission;

	state->waits = timeout_ms;
	admission->deadline = weir_deadline(timeout_ms);
	if (!timeout_ms)
		admission->deadline = weir_now(CLOCK_MONOTONIC) + SLICE_NS;
}

/* A bucket starts empty, so that a short run keeps to the rate too. */
static void refill(struct weir_bucket *bucket, uint64_t now)
{
	if (!bucket->due)
		bucket->due = now;
	else if (bucket->due + BURST_NS < now)
		bucket->due = now - BURST_NS;
}

/* A bucket may go into debt, so that no record is too large to pass. */
static void spend(struct weir_bucket *bucket, uint64_t tokens)
{
	uint64_t cost = tokens * NSEC_PER_SEC + bucket->remainder;

	if (!bucket->per_second)
		return;
	bucket->due += cost / bucket->per_second;
	bucket->remainder = cost % bucket->per_second;
}

static void begin_look(struct weir_admission *admission)
{
	struct weir_filter_throttle *state = (void *)admission;
	uint64_t now = weir_now(CLOCK_MONOTONIC);

	refill(&state->records, now);
	refill(&state->bytes, now);
	admission->look_began = now;
	admission->skipped = 0;
	state->work = 0;
	admission->stopped = now < admission->stopped_until;
	if (!admission->stopped)
		admission->stopped_until = 0;
}

static void charge(struct weir_admission *admission, uint64_t bytes)
{
	struct weir_filter_throttle *state = (void *)admission;
	uint64_t due;

	spend(&state->records, 1);
	spend(&state->bytes, bytes);
	due = weir_max(state->records.due, state->bytes.due);
	if (due > admission->look_began) {
		admission->stopped_until = weir_max(due, admission->look_began + THROTTLE_MIN_NS);
		admission->stopped = true;
	}
}

static void count_filtered(struct weir_admission *admission, uint64_t bytes)
{
	struct weir_filter_throttle *state = (void *)admission;

	admission->skipped++;
	state->work += bytes / BYTES_PER_WORK + (state->options->accept ? WORK_OF_CALLBACK : 1);
	if (state->work >= WORK_PER_CHECK) {
		state->work = 0;
		admission->stopped = weir_now(CLOCK_MONOTONIC) >= admission->look_began + SLICE_NS;
	}
}

static bool admit(struct weir_admission *admission, const struct weir_record *record)
{
	struct weir_filter_throttle *state = (void *)admission;
	const struct weir_consumer_options *options = state->options;
	uint64_t bytes = (uint64_t)record->key_length + record->value_length;
	bool unfiltered = !options->filter || (options->flags & WEIR_CONSUMER_ACCEPT_FILTERS);
	bool passes = (unfiltered || weir_filter_match(options->filter, record)) &&
		      (!options->accept || options->accept(record, options->context));

	if (passes)
		charge(admission, bytes);
	else
		count_filtered(admission, bytes);
	return passes;
}

static uint64_t end_of_sleep(const struct weir_filter_throttle *state, uint64_t now)
{
	return weir_min(state->admission.stopped_until, now + state->sleep_max);
}

static int wait_to_look(struct weir_admission *admission)
{
	struct weir_filter_throttle *state = (void *)admission;
	uint64_t now = weir_now(CLOCK_MONOTONIC);
	struct timespec until;

	if (!state->waits && (admission->stopped_until || now >= admission->deadline))
		return -EAGAIN;
	if (now >= admission->deadline)
		return -ETIMEDOUT;
	if (now >= admission->stopped_until)
		return 0;
	until = weir_timespec(weir_min(end_of_sleep(state, now), admission->deadline));
	return -clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static int watch(const struct weir_filter_throttle *state, int operation, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(state->poll_fd, operation, fd, &event) ? -errno : 0;
}

static int open_poll_fd(struct weir_admission *admission, int handle)
{
	struct weir_filter_throttle *state = (void *)admission;
	int error;

	if (state->poll_fd >= 0)
		return state->poll_fd;
	state->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (state->poll_fd < 0)
		return -errno;
	state->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	error = state->timer_fd < 0 ? -errno : watch(state, EPOLL_CTL_ADD, state->timer_fd);
	if (!error)
		error = watch(state, EPOLL_CTL_ADD, handle);
	if (error)
		weir_filter_throttle_free(state);
	return error ? error : state->poll_fd;
}

/* Set the timer, so that the descriptor becomes readable when the caller should poll again. */
static void end_poll(struct weir_admission *admission, int handle, int result)
{
	struct weir_filter_throttle *state = (void *)admission;
	bool throttled = admission->stopped_until;
	struct itimerspec timer = { 0 };
	uint64_t wake_at = 0;

	if (state->poll_fd < 0)
		return;
	if (throttled != state->muted &&
	    !watch(state, throttled ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, handle))
		state->muted = throttled;

	if (throttled)
		wake_at = end_of_sleep(state, weir_now(CLOCK_MONOTONIC));
	else if (result < 0 && weir_admission_cut_short(admission))
		wake_at = admission->look_began; /* now: with EPOLLET, no other edge is coming */
	else if (state->muted)
		wake_at = admission->look_began + state->sleep_max; /* epoll_ctl() failed */
	if (!wake_at && !state->timer_set)
		return;
	timer.it_value = weir_timespec(wake_at);
	timerfd_settime(state->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
	state->timer_set = wake_at;
}

bool weir_filter_throttle_init(struct weir_filter_throttle *state,
			       const struct weir_consumer_options *options)
{
	uint64_t interval = options->poll_interval_ms * NSEC_PER_MSEC;

	*state = (struct weir_filter_throttle){
		.admission.begin_poll = begin_poll,
		.admission.begin_look = begin_look,
		.admission.admit = admit,
		.admission.wait = wait_to_look,
		.admission.end_poll = end_poll,
		.admission.fd = open_poll_fd,
		.admission.name = options->filter ? options->filter->name : NULL,
		.options = options,
		/* The cap keeps spend() from overflowing when it adds a cost to a remainder. */
		.records.per_second = weir_min(options->records_per_second, INT64_MAX),
		.bytes.per_second = weir_min(options->bytes_per_second, INT64_MAX),
		.sleep_max = SLEEP_MAX_NS,
		.poll_fd = -1,
		.timer_fd = -1,
	};
	if (interval)
		state->sleep_max = weir_min(SLEEP_MAX_NS, interval / SLEEPS_PER_POLL_INTERVAL);
	return options->filter || options->accept || options->records_per_second ||
	       options->bytes_per_second;
}
