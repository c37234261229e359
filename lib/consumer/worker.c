// SPDX-License-Identifier: MIT
/* Taking runs of a queue's records, and reading them as any consumer does. */
#include "consumer.h"
#include "sys.h"

#define DEFAULT_LEASE_MS 30000

int weir_worker_start(struct weir_consumer *consumer, int node)
{
	struct weir_consumer_options *options = &consumer->options;

	if (!options->lease_ms)
		options->lease_ms = DEFAULT_LEASE_MS;
	consumer->worker.next_ticket = 1;
	if (!options->dead_letter)
		return 0;
	return weir_dead_letter_open(&consumer->worker, options->dead_letter, node);
}

/*
 * Tell the kernel what a crash from now on would have interrupted: no job of this poll from
 * ticket @started on, and if that is @certain, just the one before it.
 */
static void show_progress(struct weir_consumer *consumer, uint64_t started, bool certain)
{
	struct weir_control *control = consumer->handle.control;

	__atomic_store_n(&control->running, certain ? started : consumer->worker.first_ticket,
			 __ATOMIC_RELAXED);
	__atomic_store_n(&control->started, started, __ATOMIC_RELEASE);
}

void weir_worker_reach(struct weir_consumer *consumer, uint32_t index)
{
	struct weir_worker *worker = &consumer->worker;

	if (index < worker->reached)
		return;
	worker->reached = index + 1;
	show_progress(consumer, weir_ticket_of(&consumer->loan.slots[index].record) + 1,
		      worker->settled >= index);
}

static bool is_shut_out(const struct weir_consumer *consumer)
{
	return weir_gate_is_shut(consumer->cursors.gate);
}

/* Should this fail, the records are another's by now, or will be when their lease ends. */
static void settle_range(struct weir_consumer *consumer, const struct weir_cursor *cursor,
			 uint32_t verdict, uint64_t first, uint64_t end)
{
	struct weir_settle settle = { .verdict = verdict, .first = first, .count = end - first };

	if (first < end)
		weir_settle(consumer, cursor, settle);
}

/* Finish what the cursor has passed since @next, other than the loan's records from @first on. */
static void finish_filtered(struct weir_consumer *consumer, const struct weir_cursor *cursor,
			    uint32_t first, uint64_t next)
{
	for (uint32_t i = first; i < consumer->loan.count; i++) {
		uint64_t lent = consumer->loan.slots[i].record.offset;

		settle_range(consumer, cursor, WEIR_ACK, next, lent);
		next = lent + 1;
	}
	settle_range(consumer, cursor, WEIR_ACK, next, cursor->walk.next);
}

/* Lend up to the cursor's end, and move *@next along. Returns the state that stopped it. */
static int lend_run(struct weir_consumer *consumer, struct weir_cursor *cursor, uint64_t *next)
{
	struct weir_loan *loan = &consumer->loan;

	for (;;) {
		int state = weir_cursor_advance(&consumer->cursors, cursor, WEIR_INSIST);
		uint64_t reached = weir_min(cursor->walk.next, cursor->end);
		uint32_t before = loan->count;

		/* Offsets that the log leaves out have no record to work on. */
		settle_range(consumer, cursor, WEIR_ACK, *next, reached);
		*next = weir_max(*next, reached);
		if (state != WEIR_CURSOR_READY || cursor->gap.cause || is_shut_out(consumer))
			return state;
		loan->count += weir_cursor_lend(&consumer->cursors, cursor,
						loan->slots + loan->count,
						loan->capacity - loan->count, INT64_MAX);
		if (consumer->cursors.gate)
			finish_filtered(consumer, cursor, before, *next);
		*next = cursor->walk.next;
	}
}

/* Lend what can be lent of a run, and give the rest back. */
static int read_run(struct weir_consumer *consumer, struct weir_cursor *cursor,
		    const struct weir_take *take)
{
	uint64_t next = take->first, end = take->first + take->count;
	struct weir_loan *loan = &consumer->loan;
	uint32_t before = loan->count;
	int state;

	consumer->gate.deliveries = take->deliveries;
	cursor->end = end;
	weir_cursor_jump(cursor, next);
	state = lend_run(consumer, cursor, &next);
	cursor->end = WEIR_FOREVER;
	weir_cursor_share(cursor);
	for (uint32_t i = before; i < loan->count; i++) {
		struct weir_record *record = &loan->slots[i].record;
		uint64_t ticket = take->ticket + (record->offset - take->first);

		record->deliveries = take->deliveries;
		record->generation = ticket << 1 | !!(take->flags & WEIR_TAKE_ALONE);
	}

	/* A loss is settled only as it is reported. Behind lent records, it will be met again. */
	if (cursor->gap.cause && !loan->count) {
		settle_range(consumer, cursor, WEIR_LOSE, next, next + cursor->gap.count);
		next += cursor->gap.count;
		state = -EPIPE;
	} else if (cursor->gap.cause) {
		weir_cursor_jump(cursor, next);
	}
	settle_range(consumer, cursor, WEIR_RETURN, next, end);
	loan->closed = (next < end && !is_shut_out(consumer)) ||
		       (loan->count && (take->flags & WEIR_TAKE_ALONE));
	return state < 0 ? state : 0;
}

/* Reject the loan's records from @first on, which have come round with their attempts spent. */
static int reject_from(struct weir_consumer *consumer, uint32_t first, const struct weir_take *take)
{
	const char *reason = take->flags & WEIR_TAKE_ABANDONED ?
				     "its worker died or stalled during the last attempt" :
				     "its attempts are spent";
	struct weir_loan *loan = &consumer->loan;
	int error = 0;

	for (uint32_t i = first; !error && i < loan->count; i++) {
		error = weir_settle_reject(consumer, &loan->slots[i].record, reason,
					   WEIR_SETTLE_UNTRIED);
		if (error == -ESTALE)
			error = 0;
	}
	loan->count = first;
	if (!first)
		weir_consumer_take_back(consumer);
	return error;
}

/* An error that the kernel will not give again. */
static int hold_error(struct weir_consumer *consumer, int error)
{
	if (consumer->loan.count)
		consumer->worker.held_error = error;
	return error;
}

/* Reading a run calls the program's filter, so that too may be where a job kills its worker. */
static int accept_run(struct weir_consumer *consumer, struct weir_cursor *cursor,
		      const struct weir_take *take)
{
	struct weir_worker *worker = &consumer->worker;
	int error;

	worker->next_ticket += take->count;
	if ((take->flags & WEIR_TAKE_ALONE) && consumer->loan.count) {
		settle_range(consumer, cursor, WEIR_RETURN, take->first, take->first + take->count);
		consumer->loan.closed = true;
		/* The next poll starts with it. */
		worker->turn--;
		return 0;
	}
	show_progress(consumer, worker->next_ticket, take->count == 1 && !consumer->loan.count);
	error = read_run(consumer, cursor, take);
	show_progress(consumer, worker->first_ticket, true);
	return error;
}

/* Returns 1 if the partition may have more. */
static int take_from(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	const struct weir_consumer_options *options = &consumer->options;
	const struct weir_loan *loan = &consumer->loan;
	uint32_t before = loan->count, filtered = consumer->gate.filtered;
	struct weir_take take = {
		.cursor = cursor->id,
		.count = weir_min(loan->capacity - before, WEIR_TASKS_MAX),
		.lease_ms = options->lease_ms,
		.ticket = consumer->worker.next_ticket,
	};
	int error = weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_TAKE, &take);

	if (error == -EAGAIN)
		return 0;
	if (!error && take.gap.cause)
		return hold_error(consumer,
				  weir_consumer_note_loss(consumer, cursor->topic, &take.gap));
	if (!error)
		error = accept_run(consumer, cursor, &take);
	if (loan->count > before && options->attempts &&
	    weir_attempt_of(&loan->slots[before].record) > options->attempts) {
		error = reject_from(consumer, before, &take);
		return error ? hold_error(consumer, error) : 1;
	}
	if (error && !loan->count)
		return weir_consumer_fail(consumer, cursor, error);
	/* A run that a rewritten segment leaves out gives nothing, but the next may. */
	return error ? error :
		       !loan->closed || loan->count > before || consumer->gate.filtered > filtered;
}

/* Go round the partitions until the loan is full, or none has anything. */
static int take_round(struct weir_consumer *consumer)
{
	const struct weir_cursors *cursors = &consumer->cursors;
	const struct weir_loan *loan = &consumer->loan;
	uint32_t empty = 0;

	while (empty < cursors->count && loan->count < loan->capacity &&
	       !(loan->closed && loan->count) && !is_shut_out(consumer)) {
		struct weir_cursor *cursor = cursors->all[consumer->worker.turn++ % cursors->count];
		int found = 0;

		if (!cursor->paused && !weir_cursor_finished(cursor))
			found = take_from(consumer, cursor);
		if (found < 0)
			return found;
		empty = found ? 0 : empty + 1;
	}
	return 0;
}

static bool may_end(const struct weir_consumer *consumer)
{
	if (!(consumer->options.flags & WEIR_CONSUMER_TO_END) || consumer->loan.closed)
		return false;
	for (uint32_t i = 0; i < consumer->cursors.count; i++)
		if (consumer->cursors.all[i]->paused)
			return false;
	return true;
}

/* Nothing was on offer at @looked_at. Returns 0 when it is time to look again. */
static int wait_for_work(struct weir_consumer *consumer, struct weir_wait *wait, uint64_t deadline,
			 uint64_t looked_at)
{
	int error;

	/* To lose a race for a record is no false alarm. To take one and fail to read it is. */
	if (!consumer->loan.closed)
		wait->alarms = weir_min(wait->alarms, 1);
	wait->count = consumer->loan.count;
	wait->deadline = deadline;
	if (may_end(consumer)) {
		if (looked_at >= consumer->worker.due_by)
			return -ENODATA;
		/* Another worker may get what this one released, and then nothing wakes it. */
		wait->deadline = weir_min(deadline, consumer->worker.due_by);
	}
	if (!deadline && (!consumer->polled || wait->count))
		return -EAGAIN;
	if (deadline && wait->alarms && looked_at >= deadline)
		return -ETIMEDOUT;
	error = weir_consumer_sleep(consumer, wait);
	return error == -ETIMEDOUT && wait->deadline < deadline ? 0 : error;
}

static void begin_poll(struct weir_consumer *consumer)
{
	struct weir_worker *worker = &consumer->worker;

	worker->held_error = 0;
	worker->first_ticket = worker->next_ticket;
	show_progress(consumer, worker->first_ticket, true);
	weir_consumer_take_back(consumer);
}

/* The first job counts as begun, but interceptors are about to see them all. */
static int end_poll(struct weir_consumer *consumer)
{
	const struct weir_loan *loan = &consumer->loan;
	uint32_t last = consumer->chain.count ? loan->count - 1 : 0;

	consumer->worker.reached = 0;
	consumer->worker.settled = 0;
	show_progress(consumer, weir_ticket_of(&loan->slots[last].record) + 1, !last);
	return (int)loan->count;
}

int weir_worker_poll(struct weir_consumer *consumer, unsigned int min, int timeout_ms)
{
	uint64_t deadline = weir_deadline(timeout_ms);
	const struct weir_loan *loan = &consumer->loan;
	struct weir_gate *gate = consumer->cursors.gate;
	int error = consumer->worker.held_error;
	struct weir_wait wait = { 0 };

	begin_poll(consumer);
	while (!error) {
		uint64_t now = weir_now(CLOCK_MONOTONIC);

		if (gate)
			weir_gate_open(gate);
		if (consumer->behind || weir_handle_changed(&consumer->handle))
			error = weir_consumer_catch_up(consumer);
		if (!error)
			error = take_round(consumer);
		if (error || loan->count >= min || (loan->closed && loan->count))
			break;
		/* Leases must not run down while the rate limit is waited for. */
		if (gate && gate->throttled_until && loan->count)
			break;
		if (gate && gate->filtered)
			wait.alarms = 0;
		/* Unless the gate shut, the round went on until nothing was on offer. */
		if (gate && (gate->shut || (gate->filtered && now >= gate->deadline)))
			error = weir_gate_wait(gate);
		else
			error = wait_for_work(consumer, &wait, deadline, now);
	}
	return loan->count ? end_poll(consumer) : error;
}
