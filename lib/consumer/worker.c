// SPDX-License-Identifier: MIT
/*
 * A queue worker's poll. A take leases a run of consecutive records from the kernel, and the
 * partition's cursor then reads that run as it would for any consumer.
 */
#include "consumer.h"
#include "core/sys.h"

/*
 * Tell the kernel which jobs a crash would interrupt. No job from ticket @started on has begun. If
 * @certain, only the job just before that ticket is running; otherwise any of this poll's may be.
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
	show_progress(consumer, weir_ticket_of(&consumer->batch.slots[index].record) + 1,
		      worker->settled >= index);
}

static bool look_is_stopped(const struct weir_consumer *consumer)
{
	return weir_admission_stopped(consumer->cursors.admission);
}

/* Ignore a failure: the records are another worker's by now, or will be when their lease ends. */
static void settle_range(struct weir_consumer *consumer, const struct weir_cursor *cursor,
			 uint32_t verdict, uint64_t first, uint64_t end)
{
	struct weir_settle settle = { .verdict = verdict, .first = first, .count = end - first };

	if (first < end)
		weir_settle(consumer, cursor, settle);
}

/*
 * Acknowledge what the cursor has passed since @next, but for the batch's records from @first on.
 */
static void ack_skipped(struct weir_consumer *consumer, const struct weir_cursor *cursor,
			uint32_t first, uint64_t next)
{
	for (uint32_t i = first; i < consumer->batch.count; i++) {
		uint64_t lent = consumer->batch.slots[i].record.offset;

		settle_range(consumer, cursor, WEIR_ACK, next, lent);
		next = lent + 1;
	}
	settle_range(consumer, cursor, WEIR_ACK, next, cursor->walk.next);
}

/* Lend up to the cursor's end, and move *@next along. Returns the state that stopped it. */
static int lend_run(struct weir_consumer *consumer, struct weir_cursor *cursor, uint64_t *next)
{
	struct weir_poll_batch *batch = &consumer->batch;

	for (;;) {
		int state = weir_cursor_advance(&consumer->cursors, cursor, WEIR_INSIST);
		uint64_t reached = weir_min(cursor->walk.next, cursor->end);
		uint32_t before = batch->count;

		/* Offsets that the log leaves out have no record to work on. */
		settle_range(consumer, cursor, WEIR_ACK, *next, reached);
		*next = weir_max(*next, reached);
		if (state != WEIR_CURSOR_READY || cursor->gap.cause || look_is_stopped(consumer))
			return state;
		batch->count += weir_cursor_lend(&consumer->cursors, cursor,
						 batch->slots + batch->count,
						 batch->capacity - batch->count, INT64_MAX);
		if (cursor->walk.next - *next != batch->count - before)
			ack_skipped(consumer, cursor, before, *next);
		*next = cursor->walk.next;
	}
}

/* Lend what can be lent of a run, and give the rest back. */
static int read_run(struct weir_consumer *consumer, struct weir_cursor *cursor,
		    const struct weir_take *take)
{
	uint64_t next = take->first, end = take->first + take->count;
	struct weir_poll_batch *batch = &consumer->batch;
	uint32_t before = batch->count;
	int state;

	if (consumer->cursors.admission)
		consumer->cursors.admission->deliveries = take->deliveries;
	cursor->end = end;
	weir_cursor_jump(cursor, next);
	state = lend_run(consumer, cursor, &next);
	cursor->end = WEIR_FOREVER;
	weir_cursor_publish(cursor);
	for (uint32_t i = before; i < batch->count; i++) {
		struct weir_record *record = &batch->slots[i].record;
		uint64_t ticket = take->ticket + (record->offset - take->first);

		record->deliveries = take->deliveries;
		record->generation = ticket << 1 | !!(take->flags & WEIR_TAKE_ALONE);
	}

	/*
	 * Settle a loss only when it is reported. If records are lent, a later poll meets it again.
	 */
	if (cursor->gap.cause && !batch->count) {
		settle_range(consumer, cursor, WEIR_LOSE, next, next + cursor->gap.count);
		next += cursor->gap.count;
		state = -EPIPE;
	} else if (cursor->gap.cause) {
		weir_cursor_jump(cursor, next);
	}
	settle_range(consumer, cursor, WEIR_RETURN, next, end);
	batch->closed = (next < end && !look_is_stopped(consumer)) ||
			(batch->count && (take->flags & WEIR_TAKE_ALONE));
	return state < 0 ? state : 0;
}

/* The kernel gives @error only once, so keep it for the next poll if this one returns records. */
static int hold_error(struct weir_consumer *consumer, int error)
{
	if (consumer->batch.count)
		consumer->worker.held_error = error;
	return error;
}

/*
 * Read the run that @take leased. Its jobs count as running meanwhile, since the admission hook may
 * call the program's code, and a job can crash the worker there too.
 */
static int accept_run(struct weir_consumer *consumer, struct weir_cursor *cursor,
		      const struct weir_take *take)
{
	struct weir_worker *worker = &consumer->worker;
	int error;

	worker->next_ticket += take->count;
	if ((take->flags & WEIR_TAKE_ALONE) && consumer->batch.count) {
		settle_range(consumer, cursor, WEIR_RETURN, take->first, take->first + take->count);
		consumer->batch.closed = true;
		/*
		 * This job must be alone in its batch, so start the next poll with its partition.
		 */
		worker->turn--;
		return 0;
	}
	show_progress(consumer, worker->next_ticket, take->count == 1 && !consumer->batch.count);
	error = read_run(consumer, cursor, take);
	show_progress(consumer, worker->first_ticket, true);
	return error;
}

/* Take and read one run. Returns 1 if the partition may have more, 0 if not, or an error. */
static int take_from(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	const struct weir_admission *admission = consumer->cursors.admission;
	const struct weir_poll_batch *batch = &consumer->batch;
	uint32_t before = batch->count, skipped = admission ? admission->skipped : 0;
	struct weir_take take = {
		.cursor = cursor->id,
		.count = weir_min(batch->capacity - before, WEIR_TASKS_MAX),
		.lease_ms = consumer->options.lease_ms,
		.ticket = consumer->worker.next_ticket,
	};
	int error = weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_TAKE, &take);

	consumer->worker.scanning |= error == -EINPROGRESS;
	if (error == -EAGAIN || error == -EINPROGRESS)
		return 0;
	if (!error && take.gap.cause)
		return hold_error(consumer,
				  weir_consumer_note_loss(consumer, cursor->topic, &take.gap));
	if (!error)
		error = accept_run(consumer, cursor, &take);
	if (batch->count > before && consumer->hooks.on_take) {
		int removed = consumer->hooks.on_take(consumer, before, &take);

		if (removed)
			return removed < 0 ? hold_error(consumer, removed) : 1;
	}
	if (error && !batch->count)
		return weir_consumer_fail(consumer, cursor, error);
	/* A run that a rewritten segment leaves out gives nothing, but the next may. */
	return error ? error :
		       !batch->closed || batch->count > before ||
			       (admission && admission->skipped > skipped);
}

/* Go round the partitions until the batch is full, or none has a job. */
static int take_round(struct weir_consumer *consumer)
{
	const struct weir_cursors *cursors = &consumer->cursors;
	const struct weir_poll_batch *batch = &consumer->batch;
	uint32_t empty = 0;

	consumer->worker.scanning = false;
	while (empty < cursors->count && batch->count < batch->capacity &&
	       !(batch->closed && batch->count) && !look_is_stopped(consumer)) {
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
	if (!(consumer->options.flags & WEIR_CONSUMER_TO_END) || consumer->batch.closed)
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

	/* A wake-up counts as false only if a job was taken and could not be read. */
	if (!consumer->batch.closed)
		wait->wakeups = weir_min(wait->wakeups, 1);
	wait->count = consumer->batch.count;
	wait->deadline = deadline;
	/* The kernel has more to look through, and poll() says so too. */
	if (consumer->worker.scanning) {
		wait->wakeups = 0;
		if (looked_at >= deadline)
			return deadline ? -ETIMEDOUT : -EAGAIN;
	} else if (may_end(consumer)) {
		if (looked_at >= consumer->worker.due_by)
			return -ENODATA;
		/* Another worker may get what this one released, and then nothing wakes it. */
		wait->deadline = weir_min(deadline, consumer->worker.due_by);
	}
	if (!deadline && (!consumer->fd_in_use || wait->count))
		return -EAGAIN;
	if (deadline && wait->wakeups && looked_at >= deadline)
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

/* The first job counts as begun. With an on_batch hook, which is about to see them, all do. */
static int end_poll(struct weir_consumer *consumer)
{
	const struct weir_poll_batch *batch = &consumer->batch;
	uint32_t last = consumer->hooks.on_batch ? batch->count - 1 : 0;

	consumer->worker.reached = 0;
	consumer->worker.settled = 0;
	show_progress(consumer, weir_ticket_of(&batch->slots[last].record) + 1, !last);
	return (int)batch->count;
}

int weir_worker_poll(struct weir_consumer *consumer, unsigned int min, int timeout_ms)
{
	uint64_t deadline = weir_deadline(timeout_ms);
	const struct weir_poll_batch *batch = &consumer->batch;
	struct weir_admission *admission = consumer->cursors.admission;
	int error = consumer->worker.held_error;
	struct weir_wait wait = { 0 };

	begin_poll(consumer);
	while (!error) {
		uint64_t now = weir_now(CLOCK_MONOTONIC);

		if (admission)
			admission->begin_look(admission);
		if (consumer->out_of_date || weir_handle_changed(&consumer->handle))
			error = weir_consumer_catch_up(consumer);
		if (!error)
			error = take_round(consumer);
		if (error || batch->count >= min || (batch->closed && batch->count))
			break;
		/* Return the jobs at once, so that their leases do not run down during the wait. */
		if (admission && admission->stopped_until && batch->count)
			break;
		if (admission && admission->skipped)
			wait.wakeups = 0;
		/* Unless the look was stopped, the round went on until nothing was on offer. */
		if (admission &&
		    (admission->stopped || (admission->skipped && now >= admission->deadline)))
			error = admission->wait(admission);
		else
			error = wait_for_work(consumer, &wait, deadline, now);
	}
	return batch->count ? end_poll(consumer) : error;
}
