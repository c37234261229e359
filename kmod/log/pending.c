// SPDX-License-Identifier: GPL-2.0
/*
 * Pending writes: step 3 of a record's way to disk, which dev/write.c lays out.
 *
 * write() returns as soon as its records are in a chunk here, so that it costs no switch to a
 * worker. That is safe because admit() lets it in only when room has been allocated for it. A
 * caller that cannot wait may be let in without, and its records then stay here until there is.
 */

#include "base/workqueue.h"
#include "log/partition.h"

#define PENDING_LIMIT SZ_1M
/* This many write()s between two appender passes are a stream, not requests that await replies. */
#define BUSY_WRITES 16
/* Once writes are batched for a tick, it takes this many to show that the delay is worth it. */
#define GATHERED_WRITES 128

u32 weir_pending_batch_limit(const struct weir_partition *part)
{
	return min_t(u32, WEIR_BATCH_LIMIT - SZ_2K, READ_ONCE(part->topic->segment_size) / 8);
}

/* Only write()'s chunks count against the limit. The others' owners have limits of their own. */
static size_t memory_of(const struct weir_chunk *chunk)
{
	return chunk->done ? 0 : weir_chunk_memory(chunk);
}

static void enqueue(struct weir_partition *part, struct weir_chunk *chunk)
{
	list_add_tail(&chunk->link, &part->pending.chunks);
	chunk->ticket = ++part->pending.accepted;
	part->pending.bytes += chunk->length;
	part->pending.reserved_chunks += chunk->reserved;
	part->pending.memory += memory_of(chunk);
}

bool weir_pending_has_room(struct weir_partition *part, u32 length)
{
	struct weir_segment *last = weir_ring_newest(&part->ring);
	size_t total = part->pending.bytes + length;

	lockdep_assert_held(&part->lock);
	/* Only direct producers can have filled it unseen. */
	if (last && last->writer_file)
		weir_tail_observe(part);
	return (last && !last->sealed && total <= last->size - last->length) ||
	       (part->ring.spare && total <= part->ring.spare->size);
}

static __always_inline int admit(struct weir_partition *part, u32 length,
				 enum weir_admission admission)
{
	const struct weir_config *config = &part->topic->config;
	size_t limit = PENDING_LIMIT;

	lockdep_assert_held(&part->lock);
	if (part->dead)
		return part->dead;
	if (admission == WEIR_ADMIT_LAST)
		return part->pending.memory < WEIR_PENDING_LIMIT_CLOSING ? 0 : -EAGAIN;
	if (READ_ONCE(config->flags) & WEIR_TOPIC_DROP)
		limit = WEIR_PENDING_LIMIT_DROPPING;
	if (part->pending.memory < limit && weir_pending_has_room(part, length))
		return 0;
	if (admission == WEIR_ADMIT_SURE)
		return -EAGAIN;
	if (part->pending.memory < limit && part->appender.state < WEIR_APPEND_BLOCKED &&
	    !part->space.blocked)
		return 0;
	if (part->appender.wanted < length)
		weir_append_ask(&part->appender, length);
	return weir_append_refusal(&part->appender) ?: -EAGAIN;
}

bool weir_pending_ready(struct weir_partition *part, u32 length)
{
	return admit(part, length, WEIR_ADMIT_LIKELY) != -EAGAIN;
}

/* The last chunk, if it is @sender's and more may join it. */
static struct weir_chunk *open_chunk(struct weir_partition *part, struct weir_sender *sender)
{
	struct weir_chunk *last;

	if (list_empty(&part->pending.chunks))
		return NULL;
	last = list_last_entry(&part->pending.chunks, struct weir_chunk, link);
	return last->sender == sender && !last->taken && !last->done ? last : NULL;
}

/*
 * Note where @fill's records are, if the caller wants to know. They were the last to be accepted.
 */
static void track(struct weir_partition *part, const struct weir_chunk *chunk,
		  const struct weir_fill *fill)
{
	struct weir_written *written = fill->written;

	if (likely(!written))
		return;
	written->ticket = part->pending.accepted;
	written->offset = WEIR_NO_OFFSET;
	written->place = chunk->count - fill->count;
	written->count = fill->count;
	list_add_tail(&written->link, &part->pending.written);
}

/*
 * Is the appender unable to go on? A failure to make room does not stop what fits the open segment.
 */
static bool stuck(struct weir_partition *part)
{
	return part->appender.state >= WEIR_APPEND_BLOCKED &&
	       (part->compaction.blocked || !weir_pending_has_room(part, 0));
}

/*
 * Run the appender at once for a lone line, or a trickle that a reader waits for. Otherwise let
 * writes gather for a tick, or until they fill two batches.
 */
static __always_inline void schedule_append(struct weir_partition *part)
{
	part->pending.writes++;
	if (part->appender.state == WEIR_APPEND_BLOCKED && stuck(part))
		return;
	if ((!list_empty(&part->sleepers) && !part->pending.batching) ||
	    part->pending.bytes >= 2 * weir_pending_batch_limit(part) ||
	    time_after(jiffies, part->appender.last_append + 1))
		weir_work_kick(&part->appender.work);
	else
		weir_work_kick_in(&part->appender.work, 1);
}

/* A kernel may zero what it allocates, so a chunk should be about as large as it will get. */
static u32 likely_room(const struct weir_partition *part, const struct weir_chunk *full)
{
	u32 room = SZ_256;

	if (full)
		room = 2 * full->capacity;
	else if (list_empty(&part->pending.chunks))
		room = part->appender.last_length;
	return clamp_t(u32, 2 * room, SZ_256, weir_pending_batch_limit(part));
}

/* The rest of weir_pending_write(), for records that need a new chunk with @room. */
static noinline int write_new_chunk(struct weir_partition *part, struct weir_sender *sender,
				    const struct weir_fill *fill, enum weir_admission admission,
				    struct weir_sleeper *sleeper, u32 room)
{
	struct weir_chunk *chunk = weir_chunk_alloc(sender, room);
	int err;

	if (!chunk)
		return -ENOMEM;
	weir_chunk_encode(chunk, fill);
	spin_lock(&part->lock);
	err = admit(part, chunk->length, admission);
	if (!err) {
		enqueue(part, chunk);
		track(part, chunk, fill);
		schedule_append(part);
	} else if (err == -EAGAIN && sleeper) {
		weir_partition_arm(part, sleeper);
	}
	spin_unlock(&part->lock);
	if (err)
		weir_chunk_free(chunk);
	return err;
}

int weir_pending_write(struct weir_partition *part, struct weir_sender *sender,
		       const struct weir_fill *fill, enum weir_admission admission,
		       struct weir_sleeper *sleeper, u64 *end)
{
	struct weir_chunk *chunk;
	u32 room;
	int err;

	spin_lock(&part->lock);
	*end = part->tail.end;
	err = admit(part, sender->length + fill->length, admission);
	chunk = err ? NULL : open_chunk(part, sender);
	if (chunk && fill->length <= chunk->capacity - chunk->length) {
		weir_chunk_encode(chunk, fill);
		chunk->ticket = ++part->pending.accepted;
		part->pending.bytes += fill->length;
		track(part, chunk, fill);
		schedule_append(part);
		spin_unlock(&part->lock);
		return 0;
	}
	room = max(fill->length, likely_room(part, chunk));
	if (err == -EAGAIN && sleeper)
		weir_partition_arm(part, sleeper);
	spin_unlock(&part->lock);
	return err ?: write_new_chunk(part, sender, fill, admission, sleeper, room);
}

void weir_pending_submit(struct weir_partition *part, struct weir_chunk *chunk)
{
	int err;

	spin_lock(&part->lock);
	err = part->dead;
	if (!err && chunk->acks == WEIR_ACKS_REPLICATED && !weir_replication_review(part))
		err = -EHOSTDOWN;
	if (!err) {
		enqueue(part, chunk);
		weir_work_kick(&part->appender.work);
	}
	spin_unlock(&part->lock);
	if (err)
		weir_chunk_finish(chunk, err);
}

u64 weir_pending_begin_pass(struct weir_partition *part)
{
	struct weir_pending *pending = &part->pending;

	lockdep_assert_held(&part->lock);
	if (pending->writes)
		pending->batching = pending->writes >=
				    (pending->batching ? GATHERED_WRITES : BUSY_WRITES);
	pending->writes = 0;
	return pending->accepted;
}

struct weir_chunk *weir_pending_take(struct weir_partition *part, u64 ticket)
{
	struct weir_chunk *chunk = list_first_entry_or_null(&part->pending.chunks,
							    struct weir_chunk, link);

	lockdep_assert_held(&part->lock);
	if (!chunk || part->pending.handled >= ticket)
		return NULL;
	chunk->taken = true;
	return chunk;
}

static void dequeue(struct weir_partition *part, struct weir_chunk *chunk)
{
	if (list_is_first(&chunk->link, &part->pending.chunks))
		part->pending.handled = list_is_singular(&part->pending.chunks) ?
						part->pending.accepted :
						chunk->ticket;
	list_del(&chunk->link);
	part->pending.bytes -= chunk->length;
	part->pending.reserved_chunks -= chunk->reserved;
	part->pending.memory -= memory_of(chunk);
}

void weir_pending_appended(struct weir_partition *part, struct weir_chunk *chunk)
{
	struct weir_written *written, *next;

	lockdep_assert_held(&part->lock);
	dequeue(part, chunk);
	list_for_each_entry_safe(written, next, &part->pending.written, link) {
		if (written->ticket > chunk->ticket)
			break;
		written->offset = chunk->offset + written->place;
		list_del_init(&written->link);
	}
}

/* 1 while there is still something to wait for. */
static int room_verdict(struct weir_partition *part, u32 length, u64 *ticket, bool wait_for_pins)
{
	int verdict;

	spin_lock(&part->lock);
	verdict = admit(part, length, WEIR_ADMIT_SURE);
	if (verdict == -EAGAIN) {
		bool answered = *ticket && part->appender.answered >= *ticket;

		verdict = answered && weir_append_refusal(&part->appender) ? part->appender.error :
									     1;
		if (verdict == 1 && (!*ticket || (answered && part->appender.wanted < length)))
			*ticket = weir_append_ask(&part->appender, length);
		else if (!wait_for_pins && answered && part->appender.state == WEIR_APPEND_BLOCKED)
			verdict = -EAGAIN;
	}
	spin_unlock(&part->lock);
	return verdict;
}

int weir_pending_wait_room(struct weir_partition *part, u32 length, bool wait_for_pins)
{
	u64 ticket = 0;
	int verdict, err;

	err = wait_event_interruptible(part->wait, (verdict = room_verdict(part, length, &ticket,
									   wait_for_pins)) != 1);
	return err ?: verdict;
}

/* Can the budget take @total reserved bytes? 1 means ask again. */
static int budget_verdict(struct weir_partition *part, u64 total, bool all_tombstones)
{
	int err;

	if (weir_topic_has(part->topic, WEIR_TOPIC_COMPACT)) {
		err = weir_compaction_admit(part, part->pending.bytes + total, all_tombstones);
		return err == -EINPROGRESS || err == -EAGAIN ? 1 : err;
	}
	if (weir_pending_has_room(part, min_t(u64, total, S32_MAX)) ||
	    weir_space_can_fit(part, part->pending.bytes + total))
		return 0;
	return READ_ONCE(part->topic->config.when_full) == WEIR_FULL_REJECT ? -ENOBUFS : 1;
}

int weir_pending_reserve(struct weir_partition *part, u32 length, bool all_tombstones, u64 *ticket,
			 bool take)
{
	/*
	 * Have the first part allocated, so that a full disk fails the commit and not a later
	 * append.
	 */
	int verdict = room_verdict(part, min(length, READ_ONCE(part->topic->segment_size) / 2),
				   ticket, true);

	if (verdict)
		return verdict;
	spin_lock(&part->lock);
	verdict = budget_verdict(part, (u64)part->pending.reserved + length, all_tombstones);
	if (!verdict && take)
		part->pending.reserved += length;
	spin_unlock(&part->lock);
	return verdict;
}

void weir_pending_use_reserved(struct weir_partition *part, u32 reserved, struct list_head *chunks)
{
	struct weir_chunk *chunk, *next;
	int err;

	spin_lock(&part->lock);
	part->pending.reserved -= reserved;
	err = part->dead;
	if (!err && !list_empty(chunks)) {
		list_for_each_entry_safe(chunk, next, chunks, link)
			enqueue(part, chunk);
		INIT_LIST_HEAD(chunks);
		weir_work_kick(&part->appender.work);
	}
	spin_unlock(&part->lock);
	list_for_each_entry_safe(chunk, next, chunks, link) {
		list_del(&chunk->link);
		weir_chunk_finish(chunk, err);
	}
}

bool weir_pending_moving(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	return !list_empty(&part->pending.chunks) && !part->dead && !stuck(part) &&
	       !part->appender.write_failing && !weir_topic_frozen(part->topic);
}

/* 1 while there is still something to wait for. */
static int barrier_verdict(struct weir_partition *part, u64 ticket, bool surely)
{
	int verdict = 1;

	spin_lock(&part->lock);
	if (part->pending.handled >= ticket || list_empty(&part->pending.chunks))
		verdict = 0;
	else if (!surely && !weir_pending_moving(part))
		verdict = 0;
	else if (part->appender.state == WEIR_APPEND_FAILED)
		verdict = part->appender.error;
	spin_unlock(&part->lock);
	return verdict;
}

int weir_pending_barrier_within(struct weir_partition *part, bool surely, long timeout)
{
	unsigned long began = jiffies;
	u64 ticket;
	int verdict;

	spin_lock(&part->lock);
	ticket = part->pending.accepted;
	if (!list_empty(&part->pending.chunks))
		weir_work_kick(&part->appender.work);
	spin_unlock(&part->lock);

	for (;;) {
		/* Nothing signals a file system freeze, so poll for one. */
		long left = weir_wait_killable_timeout(
			part->wait, (verdict = barrier_verdict(part, ticket, surely)) != 1,
			HZ / 10);

		if (left)
			return left < 0 ? -EINTR : verdict;
		if (jiffies - began >= timeout)
			return -ETIMEDOUT;
	}
}

void weir_pending_fail(struct weir_partition *part, int err, bool all)
{
	struct weir_chunk *chunk, *next;
	LIST_HEAD(failed);

	spin_lock(&part->lock);
	list_for_each_entry_safe(chunk, next, &part->pending.chunks, link) {
		if ((!chunk->done || chunk->reserved) && !all)
			continue;
		if (!chunk->done) {
			part->counters.dropped += chunk->count;
			WRITE_ONCE(part->abandoned, true);
		}
		dequeue(part, chunk);
		list_add_tail(&chunk->link, &failed);
	}
	spin_unlock(&part->lock);
	list_for_each_entry_safe(chunk, next, &failed, link)
		weir_chunk_finish(chunk, err);
}
