// SPDX-License-Identifier: GPL-2.0
/* The kernel's side of the tail word: watching it, publishing, sealing and fencing. */

#include "base/event.h"
#include "log/trace.h"

static struct weir_segment *open_segment(struct weir_partition *part)
{
	struct weir_segment *last = weir_ring_newest(&part->ring);

	lockdep_assert_held(&part->lock);
	return last && !last->sealed ? last : NULL;
}

static void grow(struct weir_partition *part, struct weir_segment *segment, u32 length, u32 count)
{
	ktime_t now = ktime_get_boottime();

	if (!segment->count) {
		segment->first_grew = now;
		if (READ_ONCE(part->topic->config.retain_ms))
			weir_work_kick(&part->appender.work);
	}
	WRITE_ONCE(segment->last_grew, now);
	segment->length = length;
	segment->count = count;
	part->tail.end = weir_segment_end(segment);
	if (segment->writer_file)
		WRITE_ONCE(segment->max_time, max(segment->max_time, ktime_get_real_ns()));
	/* The followers' lag counts from now, and the appender keeps that time. */
	if (!list_empty(&part->replication.followers))
		weir_work_kick_in(&part->appender.work, 1);
	weir_flush_soon(&part->flusher, part->topic);
}

/* Take in what direct producers have published. False if the segment must end here. */
static bool catch_up(struct weir_partition *part, struct weir_segment *segment)
{
	u32 length, count;
	u64 word;

	if (!segment->writer_file || segment->kernel_writing)
		return true;
	/* Pairs with a producer's release: its batch is there for our readers. */
	word = atomic64_read_acquire(weir_segment_tail(segment));
	length = WEIR_TAIL_LENGTH(word);
	count = WEIR_TAIL_COUNT(word);
	if (length != segment->length || count != segment->count) {
		if (length <= segment->length || length > segment->size ||
		    count <= segment->count ||
		    count - segment->count > (length - segment->length) / 8)
			return false;
		grow(part, segment, length, count);
	}
	return !(word & WEIR_TAIL_SEALED);
}

void weir_tail_seal(struct weir_partition *part)
{
	struct weir_segment *segment = open_segment(part);

	if (!segment)
		return;
	/* No publish succeeds past this, so the word that is read next is the last. */
	atomic64_or(WEIR_TAIL_SEALED, weir_segment_tail(segment));
	/* Order catch_up()'s read of the word after the setting of the flag. */
	smp_mb__after_atomic();
	catch_up(part, segment);
	/* Readers trust a sealed word, so overwrite it with the kernel's own length and count. */
	atomic64_set_release(weir_segment_tail(segment),
			     WEIR_TAIL(segment->length, segment->count, 0) | WEIR_TAIL_SEALED);
	segment->sealed = true;
	if (segment->size < segment->max_size)
		weir_ring_charge(part, segment, segment->size);
	part->tail.claim = 0;
	weir_ring_update_times(part, part->ring.nr - 1);
	weir_flush_soon(&part->flusher, part->topic);
	weir_compress_soon(part);
	weir_partition_wake(part);
	if (!list_empty(&part->pending.chunks) || READ_ONCE(part->topic->config.retain_ms))
		weir_work_kick(&part->appender.work);
}

struct weir_segment *weir_tail_observe(struct weir_partition *part)
{
	struct weir_segment *segment = open_segment(part);

	if (!segment || catch_up(part, segment))
		return segment;
	weir_tail_seal(part);
	return NULL;
}

struct weir_segment *weir_tail_watch(struct weir_partition *part)
{
	struct weir_segment *segment = open_segment(part);

	if (segment && segment->writer_file) {
		atomic64_or(WEIR_TAIL_WAITERS, weir_segment_tail(segment));
		/* A producer's swap either came before the flag and is seen, or fails on it. */
		smp_mb__after_atomic();
	}
	return weir_tail_observe(part);
}

void weir_tail_publish(struct weir_partition *part, struct weir_segment *segment, u32 length,
		       u32 count, u32 holder)
{
	atomic64_t *tail = weir_segment_tail(segment);
	u64 word = segment->writer_file ? atomic64_read(tail) : 0;
	u64 wants = holder ? word & WEIR_TAIL_KERNEL_WANTS : 0;
	/*
	 * After an abort WAITERS stays set, since the flusher and the age limit still await a
	 * record.
	 */
	u64 waiters = count ? 0 : word & WEIR_TAIL_WAITERS;

	lockdep_assert_held(&part->lock);
	if (count)
		grow(part, segment, segment->length + length, segment->count + count);
	/* Once the word lacks WAITERS, another producer can append without calling the kernel. */
	if (word & WEIR_TAIL_WAITERS)
		weir_partition_unmark(part);
	/*
	 * The claim is ours to end, so no honest producer is changing the word.
	 * Pairs with a reader's acquire: the batch is there once the length is.
	 */
	atomic64_set_release(tail, WEIR_TAIL(segment->length, segment->count, 0) | wants | waiters);
	segment->kernel_writing = false;
	part->tail.claim = 0;
	weir_partition_wake(part);
	if (wants)
		weir_work_kick(&part->appender.work);
}

int weir_tail_add_holder(struct weir_partition *part, u32 *holder)
{
	int err = xa_alloc(&part->tail.holders, holder, task_tgid(current),
			   XA_LIMIT(1, WEIR_TAIL_HOLDER_MAX), GFP_KERNEL);

	return err == -EBUSY ? -EDQUOT : err;
}

void weir_tail_remove_holder(struct weir_partition *part, u32 holder)
{
	lockdep_assert_held(&part->lock);
	xa_erase(&part->tail.holders, holder);
}

struct pid *weir_tail_holder_pid(struct weir_partition *part, u32 holder)
{
	lockdep_assert_held(&part->lock);
	return xa_load(&part->tail.holders, holder);
}

u32 weir_tail_holder(const struct weir_segment *segment)
{
	if (!segment || !segment->writer_file || segment->sealed)
		return 0;
	return WEIR_TAIL_HOLDER(atomic64_read(weir_segment_tail(segment)));
}

void weir_tail_fence(struct weir_partition *part, struct pid *holder)
{
	weir_tail_seal(part);
	part->tail.fences++;
	put_pid(part->tail.fenced);
	part->tail.fenced = get_pid(holder);
	weir_event(FENCED, WEIR_EVENT_AT(part), .offset = part->tail.end, .pid = pid_nr(holder));
}

bool weir_tail_contend(struct weir_partition *part)
{
	unsigned long limit = msecs_to_jiffies(READ_ONCE(part->topic->config.stall_ms)) + 1;
	struct weir_segment *segment = weir_tail_watch(part);
	u32 holder = weir_tail_holder(segment);
	u64 claim;

	if (!holder) {
		part->tail.claim = 0;
		return false;
	}
	claim = WEIR_TAIL(segment->length, segment->count, holder);
	if (claim != part->tail.claim) {
		part->tail.claim = claim;
		part->tail.claim_since = jiffies;
	}
	if (!part->dead && time_before(jiffies, part->tail.claim_since + limit)) {
		weir_work_kick_in(&part->appender.work, part->tail.claim_since + limit - jiffies);
		return true;
	}
	weir_tail_fence(part, weir_tail_holder_pid(part, holder));
	return false;
}

static struct weir_segment *activate_spare(struct weir_partition *part)
{
	struct weir_segment *segment = part->ring.spare;
	bool watched = segment->on_disk || READ_ONCE(part->topic->config.retain_ms) ||
		       !list_empty(&part->sleepers);

	segment->base = part->tail.end;
	segment->epoch = weir_partition_epoch(part);
	segment->last_grew = ktime_get_boottime();
	/* The flusher, the age limit and sleeping readers all need to learn of its first record. */
	atomic64_set(weir_segment_tail(segment),
		     segment->writer_file && watched ? WEIR_TAIL_WAITERS : 0);
	weir_ring_add_spare(part);
	trace_weir_roll(part, segment);
	if (segment->writer_file)
		weir_work_kick(&part->appender.work);
	return segment;
}

struct weir_segment *weir_tail_make_room(struct weir_partition *part, u32 length, u32 count)
{
	struct weir_segment *segment = weir_tail_observe(part);

	if (segment && weir_ring_file_missing(part, segment))
		weir_tail_seal(part);
	else if (segment && length <= segment->size - segment->length &&
		 count <= WEIR_TAIL_COUNT_MAX - segment->count)
		return segment;
	/* Until there is a successor, a smaller batch may yet use what is left. */
	if (!part->ring.spare || part->ring.spare->size < length ||
	    weir_ring_file_missing(part, part->ring.spare))
		return NULL;
	weir_tail_seal(part);
	return activate_spare(part);
}
