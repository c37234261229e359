// SPDX-License-Identifier: MIT
/* Waiting for records: look, spin, then sleep. */
#include "consumer.h"
#include "sys.h"

/*
 * Each look at the tail word costs a busy producer a cache miss. So the more records one look
 * finds, the longer the pause before the next.
 */
#define BACK_OFF_NS_EACH 500
#define BACK_OFF_NS_MAX (8 * NSEC_PER_USEC)
/* How long busy partitions may keep us from asking after those with no tail word. */
#define PROBE_INTERVAL_NS (10 * NSEC_PER_MSEC)
/* If the kernel sees records this often and we find none, a tail word is lying. */
#define FALSE_ALARMS_MAX 4
#define FALSE_ALARM_NAP_NS NSEC_PER_MSEC

static void back_off(struct weir_consumer *consumer)
{
	while (weir_now(CLOCK_MONOTONIC) < consumer->quiet_until)
		weir_relax();
	consumer->quiet_until = 0;
}

/* Several records since the last look make a stream. A lone one may be a request or a reply. */
static void note_pace(struct weir_consumer *consumer, uint32_t found)
{
	if (found > 1 && consumer->spin_ns && consumer->loan.count < consumer->loan.capacity)
		consumer->quiet_until = weir_now(CLOCK_MONOTONIC) +
					weir_min((found - 1ULL) * BACK_OFF_NS_EACH,
						 BACK_OFF_NS_MAX);
}

static enum weir_effort first_effort(struct weir_consumer *consumer)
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

int weir_consumer_sleep(struct weir_consumer *consumer, struct weir_wait *wait)
{
	int error;

	if (wait->alarms >= FALSE_ALARMS_MAX) {
		struct timespec nap = { .tv_nsec = FALSE_ALARM_NAP_NS };

		if (!wait->deadline)
			return -EAGAIN;
		if (weir_now(CLOCK_MONOTONIC) >= wait->deadline)
			return -ETIMEDOUT;
		if (nanosleep(&nap, NULL))
			return -errno;
	}
	error = weir_sys_wait(consumer->handle.fd, wait->deadline);
	wait->effort = wait->alarms++ ? WEIR_INSIST : WEIR_PROBE;
	return error;
}

/* Returns 0 when it is time to look again. */
static int wait_for_records(struct weir_consumer *consumer, struct weir_wait *wait)
{
	const struct weir_schedule *schedule = &consumer->schedule;
	bool progress = consumer->loan.count != wait->count;
	uint64_t now;

	wait->count = consumer->loan.count;
	wait->effort = WEIR_LOOK;
	if (progress)
		wait->alarms = 0;
	if (!wait->timeout_ms) {
		/* Tell a caller with records to come back; only an empty poll must arm. */
		if (!schedule->unwatched && (!consumer->polled || wait->count))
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
	    schedule->unwatched >= schedule->idle_count)
		return weir_consumer_sleep(consumer, wait);
	weir_schedule_watch(schedule);
	return 0;
}

int weir_consumer_note_loss(struct weir_consumer *consumer, uint32_t topic,
			    const struct weir_gap *gap)
{
	consumer->loss = (struct weir_loss){
		.cause = gap->cause,
		.topic = topic,
		.partition = gap->partition,
		.first = gap->first,
		.count = gap->count,
	};
	if (gap->cause == WEIR_LOSS_REWOUND)
		return -ESTALE;
	return gap->cause == WEIR_LOSS_OVERRUN ? -EPIPE : -EBADMSG;
}

static int report_gap(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	int error = weir_consumer_note_loss(consumer, cursor->topic, &cursor->gap);

	weir_cursor_pass_gap(cursor);
	if (cursor->outrun)
		weir_member_start_over(consumer, cursor);
	return error;
}

/* Nothing more can come to @cursor. Is that so for all of its topic? */
static bool hang_up(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	const struct weir_inlet *inlet = &consumer->inlets[cursor->topic];

	cursor->end = cursor->walk.next;
	weir_cursor_share(cursor);
	consumer->schedule.stale = true;
	for (uint32_t i = 0; i < inlet->partitions; i++)
		if (inlet->cursors[i] && !weir_cursor_finished(inlet->cursors[i]))
			return false;
	return true;
}

int weir_consumer_fail(struct weir_consumer *consumer, struct weir_cursor *cursor, int error)
{
	if (cursor->gap.cause)
		return report_gap(consumer, cursor);
	if (error == -ENOTCONN && !hang_up(consumer, cursor))
		return 0;
	if (error != -ENOTCONN && !weir_topic_is_gone(error))
		return error;
	consumer->handle.topics[cursor->topic].error = error;
	consumer->behind = true;
	return weir_consumer_catch_up(consumer);
}

static __always_inline int look(struct weir_consumer *consumer, enum weir_effort effort)
{
	struct weir_schedule *schedule = &consumer->schedule;
	uint32_t before = consumer->loan.count;
	int error;

	do {
		if (unlikely(consumer->behind || weir_handle_changed(&consumer->handle))) {
			error = weir_consumer_catch_up(consumer);
			if (error)
				return error;
		}
		error = weir_schedule_gather(schedule, &consumer->loan, effort);
		if (likely(!error)) {
			note_pace(consumer, consumer->loan.count - before);
			return 0;
		}
		/* The records before it come first. Whatever it is will be met again. */
		if (consumer->loan.count)
			return error;
		error = weir_consumer_fail(consumer, schedule->culprit, error);
	} while (!error);
	return error;
}

static int wait_at_gate(struct weir_consumer *consumer, struct weir_wait *wait)
{
	struct weir_gate *gate = consumer->cursors.gate;
	int error;

	note_pace(consumer, gate->filtered);
	error = weir_gate_wait(gate);
	wait->effort = first_effort(consumer);
	wait->alarms = 0;
	/* The time-out has been running all along. */
	if (wait->timeout_ms) {
		wait->deadline = gate->deadline;
		wait->spin_until = gate->opened_at + consumer->spin_ns;
	}
	return error;
}

/* Inlined twice, so that a plain consumer pays nothing for groups and gates. */
static __always_inline int borrow(struct weir_consumer *consumer, unsigned int min, int timeout_ms,
				  bool member, struct weir_gate *gate)
{
	/* A member with no partition is not at an end: it may yet be given one. */
	bool may_end = !member || (consumer->options.flags & WEIR_CONSUMER_TO_END);
	struct weir_wait wait = { .timeout_ms = timeout_ms };
	const struct weir_loan *loan = &consumer->loan;
	int error;

	weir_consumer_take_back(consumer);
	wait.effort = first_effort(consumer);
	do {
		if (member)
			weir_member_pulse(consumer->handle.control, true);
		if (consumer->quiet_until && timeout_ms)
			back_off(consumer);
		if (gate)
			weir_gate_open(gate);
		error = look(consumer, wait.effort);
		/* This poll may never return, and a producer may be waiting for the group. */
		if (member && gate && gate->filtered && !error)
			weir_commit_filtered(consumer);
		if (error || loan->count >= min || (loan->closed && loan->count))
			break;
		if (may_end && weir_schedule_finished(&consumer->schedule))
			error = -ENODATA;
		else if (gate && weir_gate_hindered(gate))
			error = wait_at_gate(consumer, &wait);
		else
			error = wait_for_records(consumer, &wait);
	} while (!error);
	return loan->count ? (int)loan->count : error;
}

static void tell_consume(const struct weir_consumer *consumer)
{
	const struct weir_chain *chain = &consumer->chain;

	for (uint32_t i = 0; chain->count && i < consumer->loan.count; i++)
		for (size_t j = 0; j < chain->count; j++)
			if (chain->links[j].on_consume)
				chain->links[j].on_consume(&consumer->loan.slots[i].record,
							   chain->links[j].context);
}

static __attribute__((noinline)) int poll_in_full(struct weir_consumer *consumer, unsigned int min,
						  int timeout_ms)
{
	struct weir_gate *gate = consumer->cursors.gate;
	bool member = consumer->role == WEIR_MEMBER;
	int result;

	if (consumer->member.in_callback)
		return -EBUSY;
	if (gate)
		weir_gate_begin_poll(gate, timeout_ms);
	if (member)
		weir_member_begin_poll(consumer);
	if (consumer->role == WEIR_WORKER)
		result = weir_worker_poll(consumer, min, timeout_ms);
	else
		result = borrow(consumer, min, timeout_ms, member, gate);
	if (member)
		weir_member_end_poll(consumer);
	if (gate)
		weir_gate_end_poll(gate, consumer->handle.fd, result);
	tell_consume(consumer);
	return result;
}

int weir_consumer_poll(struct weir_consumer *consumer, unsigned int min, int timeout_ms)
{
	int error = weir_consumer_enter(consumer);

	if (error)
		return error;
	min = weir_max(weir_min(min, consumer->loan.capacity), 1);
	if (likely(consumer->plain))
		return borrow(consumer, min, timeout_ms, false, NULL);
	return poll_in_full(consumer, min, timeout_ms);
}

const struct weir_loss *weir_consumer_loss(struct weir_consumer *consumer)
{
	return weir_consumer_enter(consumer) ? NULL : &consumer->loss;
}
