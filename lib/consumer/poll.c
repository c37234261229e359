// SPDX-License-Identifier: MIT
/*
 * Polling. A poll looks at the cursors for records, and while it has too few it spins on the tail
 * words for a moment, then sleeps, and looks again. A worker's poll is in worker.c.
 *
 * A record's way from its segment to the caller:
 *
 *  1. weir_consumer_poll() comes to look(), which calls weir_schedule_gather() in core/schedule.c.
 *  2. That calls weir_cursor_advance(), in core/cursor.c, on cursors that have no record ready.
 *  3. A cursor that has the open segment mapped learns of new batches from the tail word. When it
 *     needs another segment it sends WEIR_IOC_FETCH, and kmod/dev/consumer.c answers with a lease,
 *     which core/mapping.c maps, or with a copy.
 *  4. weir_cursor_lend(), in core/lend.c, points the poll batch's slots at the records without
 *     copying them, and weir_consumer_record() returns one.
 */
#include "wait.h"

static __always_inline int look(struct weir_consumer *consumer, enum weir_effort effort)
{
	struct weir_schedule *schedule = &consumer->schedule;
	uint32_t before = consumer->batch.count;
	int error;

	do {
		if (unlikely(consumer->out_of_date || weir_handle_changed(&consumer->handle))) {
			error = weir_consumer_catch_up(consumer);
			if (error)
				return error;
		}
		error = weir_schedule_gather(schedule, &consumer->batch, effort);
		if (likely(!error)) {
			weir_wait_plan_back_off(consumer, consumer->batch.count - before);
			return 0;
		}
		/* Return the records first. The next poll will meet the same gap or error. */
		if (consumer->batch.count)
			return error;
		error = weir_consumer_fail(consumer, schedule->failed, error);
	} while (!error);
	return error;
}

static int wait_for_admission(struct weir_consumer *consumer, struct weir_wait *wait)
{
	struct weir_admission *admission = consumer->cursors.admission;
	int error;

	weir_wait_plan_back_off(consumer, admission->skipped);
	error = admission->wait(admission);
	wait->effort = weir_wait_first_effort(consumer);
	wait->wakeups = 0;
	/* Keep the deadline from the start of the poll, rather than start a new one. */
	if (wait->timeout_ms) {
		wait->deadline = admission->deadline;
		wait->spin_until = admission->look_began + consumer->spin_ns;
	}
	return error;
}

/* The loop of a poll. It is inlined twice, so that a plain consumer pays nothing for the rest. */
static __always_inline int fill_batch(struct weir_consumer *consumer, unsigned int min,
				      int timeout_ms, bool member, struct weir_admission *admission)
{
	/* A member with no partition is not at an end: it may yet be given one. */
	bool may_end = !member || (consumer->options.flags & WEIR_CONSUMER_TO_END);
	struct weir_wait wait = { .timeout_ms = timeout_ms };
	const struct weir_poll_batch *batch = &consumer->batch;
	int error;

	weir_consumer_take_back(consumer);
	wait.effort = weir_wait_first_effort(consumer);
	do {
		if (member)
			weir_member_heartbeat(consumer->handle.control, true);
		error = consumer->quiet_until && timeout_ms ? weir_wait_back_off(consumer, &wait) :
							      0;
		if (error)
			break;
		if (admission)
			admission->begin_look(admission);
		error = look(consumer, wait.effort);
		/*
		 * Commit the skipped records now: this poll may never return, and a producer may be
		 * waiting for the group to advance.
		 */
		if (member && admission && admission->skipped && !error)
			weir_commit_automatically(consumer, true);
		if (error || batch->count >= min || (batch->closed && batch->count))
			break;
		if (may_end && weir_schedule_finished(&consumer->schedule))
			error = -ENODATA;
		else if (admission && weir_admission_cut_short(admission))
			error = wait_for_admission(consumer, &wait);
		else
			error = weir_wait_for_records(consumer, &wait);
	} while (!error);
	return batch->count ? (int)batch->count : error;
}

static __attribute__((noinline)) int poll_with_hooks(struct weir_consumer *consumer,
						     unsigned int min, int timeout_ms)
{
	struct weir_admission *admission = consumer->cursors.admission;
	bool member = consumer->role == WEIR_MEMBER;
	int result;

	if (consumer->member.in_callback)
		return -EBUSY;
	if (consumer->role == WEIR_STEERED)
		return -EINVAL;
	if (admission)
		admission->begin_poll(admission, timeout_ms);
	if (member)
		weir_member_begin_poll(consumer);
	if (consumer->role == WEIR_WORKER)
		result = weir_worker_poll(consumer, min, timeout_ms);
	else
		result = fill_batch(consumer, min, timeout_ms, member, admission);
	if (member)
		weir_member_end_poll(consumer);
	if (admission)
		admission->end_poll(admission, consumer->handle.fd, result);
	if (consumer->hooks.on_batch)
		consumer->hooks.on_batch(consumer);
	return result;
}

int weir_consumer_poll(struct weir_consumer *consumer, unsigned int min, int timeout_ms)
{
	int result = weir_consumer_enter(consumer);

	if (result)
		return result;
	min = weir_max(weir_min(min, consumer->batch.capacity), 1);
	if (unlikely(!consumer->plain))
		return poll_with_hooks(consumer, min, timeout_ms);
	result = fill_batch(consumer, min, timeout_ms, false, NULL);
	consumer->handle.owner->lent = consumer->batch.count;
	return result;
}

/* The next poll's cache misses then overlap with the caller's work on this one's records. */
static __always_inline const struct weir_record *give(const struct weir_consumer *consumer,
						      unsigned int index)
{
	const struct weir_record *record = &consumer->batch.slots[index].record;
	/* As a number, since the value may be NULL. */
	uintptr_t ahead = (uintptr_t)record->value + consumer->cursors.next_poll_ahead;

	weir_prefetch_batch((const uint8_t *)ahead, false);
	return record;
}

/*
 * Note that the caller has asked for a record. A member's close commits only such records, and a
 * worker's crash costs only such records an attempt.
 */
static __attribute__((noinline)) const struct weir_record *reach(struct weir_consumer *consumer,
								 unsigned int index)
{
	if (weir_consumer_enter(consumer) || index >= consumer->batch.count)
		return NULL;
	consumer->batch.slots[index].reached = consumer->cursors.poll;
	if (consumer->role == WEIR_WORKER)
		weir_worker_reach(consumer, index);
	return give(consumer, index);
}

const struct weir_record *weir_consumer_record(struct weir_consumer *consumer, unsigned int index)
{
	if (unlikely(!consumer || index >= consumer->handle.owner->lent))
		return reach(consumer, index);
	return give(consumer, index);
}
