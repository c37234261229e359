// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "schedule.h"

/* How many tail words to read between two readings of the clock, which is slower. */
#define WATCH_LOOKS 32

int weir_schedule_reserve(struct weir_schedule *schedule)
{
	uint32_t count = schedule->cursors->count;

	if (weir_array_extend(&schedule->cursors->all, count, sizeof(void *)) ||
	    weir_array_extend(&schedule->ready, count, sizeof(void *)))
		return -ENOMEM;
	return weir_array_extend(&schedule->idle, count, sizeof(void *));
}

void weir_schedule_free(struct weir_schedule *schedule)
{
	free(schedule->cursors->all);
	free(schedule->ready);
	free(schedule->idle);
}

static void rebuild(struct weir_schedule *schedule)
{
	schedule->ready_count = 0;
	schedule->idle_count = 0;
	schedule->paused = 0;
	for (uint32_t i = 0; i < schedule->cursors->count; i++) {
		struct weir_cursor *cursor = schedule->cursors->all[i];

		if (weir_cursor_finished(cursor))
			continue;
		if (cursor->paused)
			schedule->paused++;
		else
			schedule->idle[schedule->idle_count++] = cursor;
	}
	schedule->stale = false;
	schedule->unswept = true;
}

/* A gap has no time, and is reported as soon as it is met. */
static void rank(struct weir_schedule *schedule, struct weir_cursor *cursor)
{
	if (!schedule->merge)
		cursor->rank = ++schedule->turn;
	else
		cursor->rank = cursor->gap.cause ? INT64_MIN : cursor->walk.time;
}

static void push(struct weir_schedule *schedule, struct weir_cursor *cursor)
{
	struct weir_cursor **heap = schedule->ready;
	uint32_t at = schedule->ready_count++;

	for (; at && heap[(at - 1) / 2]->rank > cursor->rank; at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = cursor;
}

/* The better ranked child of @at, or 0 if it has none. */
static uint32_t best_child(const struct weir_schedule *schedule, uint32_t at)
{
	uint32_t child = 2 * at + 1;

	if (child >= schedule->ready_count)
		return 0;
	return child + (child + 1 < schedule->ready_count &&
			schedule->ready[child + 1]->rank < schedule->ready[child]->rank);
}

static void replace_top(struct weir_schedule *schedule, struct weir_cursor *cursor)
{
	struct weir_cursor **heap = schedule->ready;
	uint32_t at = 0;

	for (;;) {
		uint32_t child = best_child(schedule, at);

		if (!child || heap[child]->rank >= cursor->rank)
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = cursor;
}

static void retire_top(struct weir_schedule *schedule)
{
	struct weir_cursor *top = schedule->ready[0];

	replace_top(schedule, schedule->ready[--schedule->ready_count]);
	if (weir_cursor_finished(top))
		return;
	schedule->idle[schedule->idle_count++] = top;
	schedule->unwatched += !top->tail;
}

static int advance(struct weir_schedule *schedule, struct weir_cursor *cursor,
		   struct weir_poll_batch *batch, enum weir_effort effort)
{
	int state = weir_cursor_advance(schedule->cursors, cursor, effort);

	cursor->looked = schedule->probes;
	cursor->caught_up = state == WEIR_CURSOR_IDLE &&
			    cursor->walk.next < weir_cursor_limit(cursor);
	if (state == WEIR_CURSOR_BLOCKED)
		batch->closed = true;
	if (state < 0)
		schedule->failed = cursor;
	return state;
}

/*
 * Is it plain that an advance would find nothing? That is so if the kernel says that the partition
 * has not changed, or the tail word does.
 */
static __always_inline bool unchanged(const struct weir_cursor *cursor, enum weir_effort effort)
{
	if (!cursor->caught_up)
		return false;
	if (__atomic_load_n(&cursor->shared->armed, __ATOMIC_RELAXED) == cursor->walk.next + 1)
		return true;
	return cursor->tail && effort < WEIR_INSIST && !weir_cursor_tail_moved(cursor);
}

/* Pass over the unchanged idle cursors from index @at on. Returns the index of the next other. */
static __attribute__((noinline)) uint32_t pass_unchanged(struct weir_schedule *schedule,
							 uint32_t at, enum weir_effort effort)
{
	struct weir_cursor **idle = schedule->idle;
	uint32_t count = schedule->idle_count, watched = 0, first = at;

	for (; at < count && unchanged(idle[at], effort); at++)
		watched += !!idle[at]->tail;
	schedule->unwatched += at - first - watched;
	return at;
}

/* Move the idle cursors that now have a record or a gap into the heap. */
static int sweep(struct weir_schedule *schedule, struct weir_poll_batch *batch,
		 enum weir_effort effort)
{
	uint32_t still_idle = 0;
	int error = 0;

	if (schedule->merge && effort >= WEIR_PROBE) {
		schedule->probes++;
		schedule->probed_at = (int64_t)weir_now(CLOCK_REALTIME);
	}
	schedule->unwatched = 0;
	for (uint32_t i = 0; i < schedule->idle_count; i++) {
		struct weir_cursor *cursor;
		int state;

		if (schedule->idle_count > 1 && !schedule->unswept) {
			uint32_t passed = pass_unchanged(schedule, i, effort) - i;

			if (passed && still_idle != i)
				memmove(schedule->idle + still_idle, schedule->idle + i,
					passed * sizeof(void *));
			still_idle += passed;
			i += passed;
			if (i == schedule->idle_count)
				break;
		}
		cursor = schedule->idle[i];
		state = error ? error : advance(schedule, cursor, batch, effort);
		if (state == WEIR_CURSOR_READY) {
			rank(schedule, cursor);
			push(schedule, cursor);
		} else if (state != WEIR_CURSOR_FINISHED) {
			schedule->idle[still_idle++] = cursor;
			schedule->unwatched += !cursor->tail;
		}
		if (state < 0)
			error = state;
	}
	schedule->idle_count = still_idle;
	schedule->unswept = error || batch->closed;
	return error;
}

/*
 * The latest append time up to which a merge may lend @cursor's records. An idle partition may have
 * received an earlier record since it was last checked. It cannot have if @cursor's record is older
 * than the last probe, or was fetched before it. So reading a backlog needs no sweeps.
 */
static int64_t safe_until(const struct weir_schedule *schedule, const struct weir_cursor *cursor)
{
	if (!schedule->idle_count || cursor->looked != schedule->probes)
		return INT64_MAX;
	return schedule->probed_at - 1;
}

static void lend(struct weir_schedule *schedule, struct weir_cursor *top,
		 struct weir_poll_batch *batch, int64_t until)
{
	batch->count += weir_cursor_lend(schedule->cursors, top, batch->slots + batch->count,
					 batch->capacity - batch->count, until);
	if (weir_cursor_finished(top) || top->walk.next >= weir_cursor_limit(top)) {
		retire_top(schedule);
	} else if (top->walk.left) {
		rank(schedule, top);
		replace_top(schedule, top);
	} else if (!schedule->merge) {
		/* Looking again at once would take the tail word's cache line from the producer. */
		retire_top(schedule);
	}
}

/* One step with the best ranked cursor. */
static int serve(struct weir_schedule *schedule, struct weir_poll_batch *batch)
{
	struct weir_cursor *top = schedule->ready[0];
	int64_t until = INT64_MAX;

	if (top->gap.cause) {
		schedule->failed = top;
		return -EPIPE;
	}
	if (!top->walk.left) {
		int state = advance(schedule, top, batch, WEIR_PROBE);

		if (state < 0)
			return state;
		if (state == WEIR_CURSOR_READY) {
			/* Without a merge, the cursor keeps its turn. */
			if (schedule->merge)
				rank(schedule, top);
			replace_top(schedule, top);
		} else if (state != WEIR_CURSOR_BLOCKED || !schedule->merge) {
			retire_top(schedule);
		}
		return 0;
	}
	if (schedule->merge) {
		uint32_t second = best_child(schedule, 0);

		until = safe_until(schedule, top);
		if (top->walk.time > until)
			return sweep(schedule, batch, WEIR_PROBE);
		if (second && schedule->ready[second]->rank < until)
			until = schedule->ready[second]->rank;
	}
	lend(schedule, top, batch, until);
	return 0;
}

/*
 * With one partition there is nothing to rank, so records behind its tail word are lent at once.
 * That shortens a round trip. The cursor stays among the idle, where a sweep finds what is left.
 */
static bool lend_alone(struct weir_schedule *schedule, struct weir_poll_batch *batch)
{
	struct weir_cursors *cursors = schedule->cursors;
	struct weir_cursor *cursor;
	uint32_t count;

	if (cursors->count != 1 || !schedule->idle_count || schedule->merge || cursors->admission)
		return false;
	cursor = schedule->idle[0];
	if (!cursor->tail || cursor->gap.cause || !weir_cursor_has_bytes(cursor))
		return false;
	count = weir_cursor_lend(cursors, cursor, batch->slots + batch->count,
				 batch->capacity - batch->count, INT64_MAX);
	batch->count += count;
	return count && cursor->tail && !cursor->gap.cause && !weir_cursor_finished(cursor);
}

int weir_schedule_gather(struct weir_schedule *schedule, struct weir_poll_batch *batch,
			 enum weir_effort effort)
{
	int error = 0;

	if (schedule->stale)
		rebuild(schedule);
	else if (lend_alone(schedule, batch))
		return 0;
	if (!schedule->merge)
		error = sweep(schedule, batch, effort);
	else if (schedule->unswept || !schedule->ready_count)
		error = sweep(schedule, batch, schedule->unswept ? WEIR_PROBE : effort);
	/* A merge cannot go on while any partition's next record is unknown. */
	while (!error && schedule->ready_count && batch->count < batch->capacity &&
	       !(schedule->merge && batch->closed) &&
	       !weir_admission_stopped(schedule->cursors->admission))
		error = serve(schedule, batch);
	return error;
}

void weir_schedule_watch(const struct weir_schedule *schedule)
{
	for (uint32_t looks = 0; looks < WATCH_LOOKS; looks += weir_max(schedule->idle_count, 1)) {
		weir_relax();
		for (uint32_t i = 0; i < schedule->idle_count; i++)
			if (weir_cursor_tail_moved(schedule->idle[i]))
				return;
	}
}
