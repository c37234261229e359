// SPDX-License-Identifier: GPL-2.0
/*
 * The queue between those who send and a partition's keeper.
 *
 * write() returns as soon as its records are here, so that it costs no trip to
 * a worker. That is safe because it is admitted only with room already set aside.
 */

#include <linux/slab.h>

#include "followers.h"
#include "queue.h"
#include "ring.h"
#include "tail.h"
#include "topic.h"
#include "wait.h"
#include "work.h"

#define QUEUE_LIMIT SZ_1M
/* Where the alternative is to lose records, ride out a slow disk for longer. */
#define QUEUE_LIMIT_DROPPING SZ_8M
#define QUEUE_LIMIT_CLOSING SZ_16M

u32 weir_queue_batch_limit(const struct weir_partition *part)
{
	return min_t(u32, WEIR_BATCH_LIMIT - SZ_2K, READ_ONCE(part->topic->segment_size) / 8);
}

struct weir_chunk *weir_chunk_alloc(struct weir_sender *sender, u32 room)
{
	u32 length = sender ? sender->length : 0, capacity = length + room;
	struct weir_chunk *chunk = kvmalloc(struct_size(chunk, data, capacity), GFP_KERNEL_ACCOUNT);

	if (!chunk)
		return NULL;
	*chunk = (struct weir_chunk){ .capacity = capacity, .length = length };
	if (sender) {
		chunk->sender = weir_sender_get(sender);
		memcpy(chunk->data, &sender->prefix, length);
	}
	return chunk;
}

void weir_chunk_free(struct weir_chunk *chunk)
{
	weir_sender_put(chunk->sender);
	kvfree(chunk);
}

void weir_chunk_finish(struct weir_chunk *chunk, int err)
{
	if (chunk->done)
		chunk->done(chunk, err);
	weir_chunk_free(chunk);
}

/* An owner bounds its own chunks, and must not use up the limit for write(). */
static size_t memory_of(const struct weir_chunk *chunk)
{
	return chunk->done ? 0 : sizeof(*chunk) + chunk->capacity;
}

static void enqueue(struct weir_partition *part, struct weir_chunk *chunk)
{
	list_add_tail(&chunk->link, &part->queue);
	chunk->ticket = ++part->accepted;
	part->queued += chunk->length;
	part->owed += chunk->promised;
	part->queue_memory += memory_of(chunk);
}

void weir_queue_remove(struct weir_partition *part, struct weir_chunk *chunk)
{
	if (list_is_first(&chunk->link, &part->queue))
		part->handled = list_is_singular(&part->queue) ? part->accepted : chunk->ticket;
	list_del(&chunk->link);
	part->queued -= chunk->length;
	part->owed -= chunk->promised;
	part->queue_memory -= memory_of(chunk);
}

void weir_queue_submit(struct weir_partition *part, struct weir_chunk *chunk)
{
	int err;

	spin_lock(&part->lock);
	err = part->dead;
	if (!err && chunk->acks == WEIR_ACKS_REPLICATED && !weir_followers_review(part))
		err = -EHOSTDOWN;
	if (!err) {
		enqueue(part, chunk);
		weir_job_kick(&part->keeper);
	}
	spin_unlock(&part->lock);
	if (err)
		weir_chunk_finish(chunk, err);
}

bool weir_queue_has_room(struct weir_partition *part, u32 length)
{
	struct weir_segment *open = weir_tail_observe(part);
	size_t total = part->queued + length;

	return (open && total <= open->size - open->length) ||
	       (part->spare && total <= part->spare->size);
}

u64 weir_queue_ask(struct weir_partition *part, u32 length)
{
	part->wanted = max(part->wanted, length);
	weir_job_kick(&part->keeper);
	return ++part->asked;
}

static int admit(struct weir_partition *part, u32 length, enum weir_admission admission)
{
	const struct weir_config *config = &part->topic->config;
	size_t limit = QUEUE_LIMIT;

	if (part->dead)
		return part->dead;
	if (admission == WEIR_ADMIT_LAST)
		return part->queue_memory < QUEUE_LIMIT_CLOSING ? 0 : -EAGAIN;
	if (READ_ONCE(config->flags) & WEIR_TOPIC_DROP)
		limit = QUEUE_LIMIT_DROPPING;
	if (part->queue_memory < limit && weir_queue_has_room(part, length))
		return 0;
	if (admission == WEIR_ADMIT_SURE)
		return -EAGAIN;
	if (part->queue_memory < limit && (!part->error || part->error == -EINPROGRESS) &&
	    !part->held)
		return 0;
	if (part->wanted < length)
		weir_queue_ask(part, length);
	return weir_is_refusal(part->error) ? part->error : -EAGAIN;
}

bool weir_queue_ready(struct weir_partition *part, u32 length)
{
	return admit(part, length, WEIR_ADMIT_LIKELY) != -EAGAIN;
}

/* The last chunk, if it is @sender's and more may join it. */
static struct weir_chunk *open_chunk(struct weir_partition *part, struct weir_sender *sender)
{
	struct weir_chunk *last;

	if (list_empty(&part->queue))
		return NULL;
	last = list_last_entry(&part->queue, struct weir_chunk, link);
	return last->sender == sender && !last->taken && !last->done ? last : NULL;
}

static void encode(struct weir_chunk *chunk, const struct weir_fill *fill)
{
	fill->encode(fill, chunk->data + chunk->length);
	chunk->length += fill->length;
	chunk->count += fill->count;
}

/* @fill's records are the last in @chunk, and the last that the queue accepted. */
static void track(struct weir_partition *part, const struct weir_chunk *chunk,
		  const struct weir_fill *fill)
{
	struct weir_written *written = fill->written;

	if (likely(!written))
		return;
	written->ticket = part->accepted;
	written->offset = WEIR_NO_OFFSET;
	written->place = chunk->count - fill->count;
	written->count = fill->count;
	list_add_tail(&written->link, &part->queued_writes);
}

/* The ring may be held against one writer while the open segment still takes another's lines. */
static bool stuck(struct weir_partition *part)
{
	return part->error && part->error != -EINPROGRESS && !weir_queue_has_room(part, 0);
}

/* A lone line is appended at once, and so is a trickle that a reader waits for. Others gather. */
static void nudge_keeper(struct weir_partition *part)
{
	part->writes++;
	if (part->error == -EAGAIN && stuck(part))
		return;
	if ((!list_empty(&part->sleepers) && !part->streaming) ||
	    part->queued >= 2 * weir_queue_batch_limit(part) ||
	    time_after(jiffies, part->last_append + 1))
		weir_job_kick(&part->keeper);
	else
		weir_job_kick_in(&part->keeper, 1);
}

/* A kernel may zero what it allocates, so a chunk should be about as large as it will get. */
static u32 likely_room(const struct weir_partition *part, const struct weir_chunk *full)
{
	u32 room = SZ_256;

	if (full)
		room = 2 * full->capacity;
	else if (list_empty(&part->queue))
		room = part->last_length;
	return clamp_t(u32, 2 * room, SZ_256, weir_queue_batch_limit(part));
}

int weir_queue_write(struct weir_partition *part, struct weir_sender *sender,
		     const struct weir_fill *fill, enum weir_admission admission,
		     struct weir_sleeper *sleeper, u64 *end)
{
	u32 length = sender->length + fill->length;
	struct weir_chunk *chunk;
	u32 room;
	int err;

	spin_lock(&part->lock);
	*end = part->end;
	err = admit(part, length, admission);
	chunk = err ? NULL : open_chunk(part, sender);
	if (chunk && fill->length <= chunk->capacity - chunk->length) {
		encode(chunk, fill);
		chunk->ticket = ++part->accepted;
		part->queued += fill->length;
		track(part, chunk, fill);
		nudge_keeper(part);
		spin_unlock(&part->lock);
		return 0;
	}
	room = max(fill->length, likely_room(part, chunk));
	if (err == -EAGAIN && sleeper)
		weir_partition_arm(part, sleeper);
	spin_unlock(&part->lock);
	if (err)
		return err;

	chunk = weir_chunk_alloc(sender, room);
	if (!chunk)
		return -ENOMEM;
	encode(chunk, fill);
	spin_lock(&part->lock);
	err = admit(part, length, admission);
	if (!err) {
		enqueue(part, chunk);
		track(part, chunk, fill);
		nudge_keeper(part);
	} else if (err == -EAGAIN && sleeper) {
		weir_partition_arm(part, sleeper);
	}
	spin_unlock(&part->lock);
	if (err)
		weir_chunk_free(chunk);
	return err;
}

/* 1 while there is still something to wait for. */
static int room_verdict(struct weir_partition *part, u32 length, u64 *ticket, bool patient)
{
	int verdict;

	spin_lock(&part->lock);
	verdict = admit(part, length, WEIR_ADMIT_SURE);
	if (verdict == -EAGAIN) {
		bool answered = *ticket && part->answered >= *ticket;

		verdict = answered && weir_is_refusal(part->error) ? part->error : 1;
		if (verdict == 1 && (!*ticket || (answered && part->wanted < length)))
			*ticket = weir_queue_ask(part, length);
		else if (!patient && answered && part->error == -EAGAIN)
			verdict = -EAGAIN;
	}
	spin_unlock(&part->lock);
	return verdict;
}

int weir_queue_wait_room(struct weir_partition *part, u32 length, bool patient)
{
	u64 ticket = 0;
	int verdict, err;

	err = wait_event_interruptible(part->wait, (verdict = room_verdict(part, length, &ticket,
									   patient)) != 1);
	return err ?: verdict;
}

int weir_queue_promise(struct weir_partition *part, u32 length, u64 *ticket, bool take)
{
	/* With its start allocated, a full disk is the commit's own error. */
	int verdict = room_verdict(part, min(length, READ_ONCE(part->topic->segment_size) / 2),
				   ticket, true);
	u64 total;

	if (verdict)
		return verdict;
	spin_lock(&part->lock);
	total = (u64)part->promised + length;
	if (weir_queue_has_room(part, min_t(u64, total, S32_MAX)) ||
	    weir_ring_has_way(part, part->queued + total))
		part->promised += take ? length : 0;
	else
		verdict = READ_ONCE(part->topic->config.when_full) == WEIR_FULL_REJECT ? -ENOBUFS :
											 1;
	spin_unlock(&part->lock);
	return verdict;
}

void weir_queue_redeem(struct weir_partition *part, u32 promised, struct list_head *chunks)
{
	struct weir_chunk *chunk, *next;
	int err;

	spin_lock(&part->lock);
	part->promised -= promised;
	err = part->dead;
	if (!err && !list_empty(chunks)) {
		list_for_each_entry_safe(chunk, next, chunks, link)
			enqueue(part, chunk);
		INIT_LIST_HEAD(chunks);
		weir_job_kick(&part->keeper);
	}
	spin_unlock(&part->lock);
	list_for_each_entry_safe(chunk, next, chunks, link) {
		list_del(&chunk->link);
		weir_chunk_finish(chunk, err);
	}
}

bool weir_queue_moving(struct weir_partition *part)
{
	return !list_empty(&part->queue) && !part->dead && !stuck(part) && !part->write_failing &&
	       !weir_topic_frozen(part->topic);
}

/* 1 while there is still something to wait for. */
static int barrier_verdict(struct weir_partition *part, u64 ticket, bool surely)
{
	int verdict = 1;

	spin_lock(&part->lock);
	if (part->handled >= ticket || list_empty(&part->queue))
		verdict = 0;
	else if (!surely && !weir_queue_moving(part))
		verdict = 0;
	else if (weir_is_refusal(part->error) && part->error != -ENOBUFS)
		verdict = part->error;
	spin_unlock(&part->lock);
	return verdict;
}

int weir_queue_barrier_within(struct weir_partition *part, bool surely, long timeout)
{
	unsigned long began = jiffies;
	u64 ticket;
	int verdict;

	spin_lock(&part->lock);
	ticket = part->accepted;
	if (!list_empty(&part->queue))
		weir_job_kick(&part->keeper);
	spin_unlock(&part->lock);

	for (;;) {
		/* Nothing tells us of a freeze, so look now and then. */
		long left = weir_wait_killable_timeout(
			part->wait, (verdict = barrier_verdict(part, ticket, surely)) != 1,
			HZ / 10);

		if (left)
			return left < 0 ? -EINTR : verdict;
		if (jiffies - began >= timeout)
			return -ETIMEDOUT;
	}
}

void weir_queue_fail(struct weir_partition *part, int err, bool all)
{
	struct weir_chunk *chunk, *next;
	LIST_HEAD(failed);

	spin_lock(&part->lock);
	list_for_each_entry_safe(chunk, next, &part->queue, link) {
		if ((!chunk->done || chunk->promised) && !all)
			continue;
		if (!chunk->done) {
			part->dropped += chunk->count;
			WRITE_ONCE(part->abandoned, true);
		}
		weir_queue_remove(part, chunk);
		list_add_tail(&chunk->link, &failed);
	}
	spin_unlock(&part->lock);
	list_for_each_entry_safe(chunk, next, &failed, link)
		weir_chunk_finish(chunk, err);
}
