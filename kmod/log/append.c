// SPDX-License-Identifier: GPL-2.0
/* The job that appends: the only place where the kernel writes a batch into a segment. */

#include "dir.h"
#include "ends.h"
#include "event.h"
#include "flush.h"
#include "followers.h"
#include "keeper.h"
#include "queue.h"
#include "ring.h"
#include "scrub.h"
#include "tail.h"
#include "topic.h"
#include "trace.h"
#include "wait.h"

/* A direct producer can seal every segment under us, so give up the CPU in between. */
#define APPEND_TRIES 4
/* So many writes between two passes are no request that waits for its reply. */
#define STREAM_WRITES 16
/* Once they gather for a tick, it takes more to show that the delay is worth it. */
#define GATHERED_WRITES 128

/* The keeper's claim on the tail. NULL asks for a spare. */
static struct weir_segment *claim(struct weir_partition *part, const struct weir_chunk *chunk)
{
	struct weir_segment *segment = weir_tail_observe(part);

	if (segment && segment->writer_file) {
		atomic64_or(WEIR_TAIL_KERNEL_WANTS, weir_segment_tail(segment));
		if (weir_tail_contend(part))
			return ERR_PTR(-EINPROGRESS);
	}
	segment = weir_tail_make_room(part, chunk->length, chunk->count);
	if (!segment) {
		/* Direct producers must not get ahead of this chunk, nor wait on it here. */
		if (part->topic->direct)
			weir_tail_seal(part);
		return NULL;
	}
	if (segment->writer_file) {
		/* If it is new, no producer has a lease on it yet. */
		atomic64_or(WEIR_TAIL_KERNEL_WANTS, weir_segment_tail(segment));
		segment->kernel_writing = true;
	}
	return weir_segment_get(segment);
}

static void stamp(struct weir_chunk *chunk, const struct weir_segment *segment, u32 position,
		  u64 time)
{
	struct weir_batch_header *header = (void *)chunk->data;

	header->length = cpu_to_le32(chunk->length);
	header->offset = cpu_to_le64(chunk->offset);
	header->time = cpu_to_le64(time);
	header->count = cpu_to_le16(chunk->count);
	if (segment->writer_file)
		header->flags &= ~cpu_to_le16(WEIR_BATCH_ATTESTED);
	if (segment->checksums)
		header->crc =
			cpu_to_le32(weir_batch_crc(header, chunk->length, segment->id, position));
}

static void publish(struct weir_partition *part, struct weir_segment *segment,
		    const struct weir_chunk *chunk, u64 time)
{
	struct weir_mark at = { segment->length, segment->count };
	struct weir_mark next = { at.position + chunk->length, at.count + chunk->count };

	if (!segment->writer_file)
		weir_index_note(&segment->index, at, next, time);
	WRITE_ONCE(segment->max_time, max(segment->max_time, time));
	segment->stamp = max(segment->stamp, chunk->stamp);
	weir_tail_publish(part, segment, chunk->length, chunk->count, 0);
	part->last_append = jiffies;
	part->last_length = chunk->length;
}

static int write_batch(struct weir_segment *segment, const struct weir_chunk *chunk, u32 position)
{
	u32 end = position + chunk->length;
	const u64 zeros = 0;
	int err = 0;

	/* Recovery must not go on into what a longer batch left, where a value could pass for one. */
	if (end < segment->failed_end)
		err = weir_file_write(segment->file, &zeros, sizeof(zeros), end);
	err = err ?: weir_file_write(segment->file, chunk->data, chunk->length, position);
	if (err && segment->on_disk)
		segment->failed_end = max(segment->failed_end, end);
	return err;
}

/* -ESTALE if the chunk should be tried again at once. */
static int append_once(struct weir_partition *part, struct weir_chunk *chunk)
{
	struct weir_segment *segment;
	u32 position = 0;
	u64 time;
	int err;

	spin_lock(&part->lock);
	segment = claim(part, chunk);
	if (!IS_ERR_OR_NULL(segment))
		position = segment->length;
	chunk->offset = part->end;
	spin_unlock(&part->lock);
	if (IS_ERR(segment))
		return PTR_ERR(segment);
	if (!segment)
		return weir_ring_prepare(part, chunk->length) ?: -ESTALE;

	time = ktime_get_real_ns();
	stamp(chunk, segment, position, time);
	err = write_batch(segment, chunk, position);

	spin_lock(&part->lock);
	part->write_failing = err;
	if (segment->sealed)
		err = -ESTALE;
	else if (!err)
		publish(part, segment, chunk, time);
	else if (err != -ENOSPC && err != -ENOMEM && err != -EDQUOT)
		weir_tail_seal(part);
	else
		weir_tail_publish(part, segment, 0, 0, 0);
	spin_unlock(&part->lock);
	weir_segment_put(segment);
	if (err && err != -ESTALE)
		weir_ring_drop_empty(part);
	return err;
}

static int append(struct weir_partition *part, struct weir_chunk *chunk)
{
	bool finished;
	int err = -ESTALE;

	for (int i = 0; i < APPEND_TRIES && err == -ESTALE; i++)
		err = append_once(part, chunk);
	if (err)
		return err;
	trace_weir_append(part, chunk);
	weir_meter_appended(part->topic, chunk->sender, chunk->count, chunk->length);

	spin_lock(&part->lock);
	weir_queue_remove(part, chunk);
	if (unlikely(!list_empty(&part->queued_writes)))
		weir_followers_appended(part, chunk);
	finished = chunk->acks <= WEIR_ACKS_APPENDED;
	if (chunk->acks == WEIR_ACKS_SYNCED)
		weir_flush_for(part, chunk);
	else if (!finished)
		list_add_tail(&chunk->link, &part->unconfirmed);
	spin_unlock(&part->lock);
	if (finished)
		weir_chunk_finish(chunk, 0);
	return 0;
}

/* Only up to @ticket, so that a busy queue keeps no request waiting. */
static int append_queue(struct weir_partition *part, u64 ticket)
{
	for (;;) {
		struct weir_chunk *chunk = NULL;
		int err;

		spin_lock(&part->lock);
		if (part->handled < ticket)
			chunk = list_first_entry_or_null(&part->queue, struct weir_chunk, link);
		if (chunk)
			chunk->taken = true;
		spin_unlock(&part->lock);
		if (!chunk)
			return 0;
		err = append(part, chunk);
		if (err)
			return err;
		cond_resched();
	}
}

static int provide_room(struct weir_partition *part)
{
	u32 length;

	spin_lock(&part->lock);
	length = part->wanted;
	/* A direct producer may be short of record numbers, not bytes. */
	if (!part->topic->direct && weir_queue_has_room(part, length))
		length = 0;
	spin_unlock(&part->lock);
	return length ? weir_ring_prepare(part, length) : 0;
}

static void answer(struct weir_partition *part, u64 asked, int err)
{
	if (err == -ESTALE) {
		err = -EINPROGRESS;
		weir_job_kick_in(&part->keeper, 1);
	}
	/* The file system's word for a quota would read as weir's own limit. */
	if (err == -EDQUOT)
		err = -ENOSPC;
	if (weir_is_refusal(err) && err != -ENOBUFS && err != part->error)
		weir_event(STALLED, .part = part, .offset = part->end, .error = -err);
	part->error = err;
	part->answered = asked;
	if (err != -EAGAIN && err != -EINPROGRESS && part->asked == asked)
		part->wanted = 0;
	if (weir_is_refusal(err) && err != -ENOBUFS && !list_empty(&part->queue))
		weir_job_kick_in(&part->keeper, WEIR_RETRY_DELAY);
	if (!list_empty(&part->queue) &&
	    (!err || (weir_queue_has_room(part, 0) && !part->write_failing && err != -EINPROGRESS)))
		weir_job_kick_in(&part->keeper, 1);
	if (part->claim)
		weir_tail_contend(part);
	weir_partition_wake(part);
}

void weir_keeper_run(struct weir_partition *part)
{
	u64 asked, ticket;
	bool stopping, drained;
	int err;

	spin_lock(&part->lock);
	asked = part->asked;
	ticket = part->accepted;
	if (part->writes)
		part->streaming = part->writes >=
				  (part->streaming ? GATHERED_WRITES : STREAM_WRITES);
	part->writes = 0;
	stopping = part->dead;
	spin_unlock(&part->lock);

	if (!stopping) {
		weir_ring_expire(part);
		weir_scrub_run(part);
	}
	err = append_queue(part, ticket);
	if (!err && !stopping)
		err = provide_room(part);
	if (weir_is_refusal(err))
		weir_queue_fail(part, err == -EDQUOT ? -ENOSPC : err, false);
	weir_followers_answer(part);

	spin_lock(&part->lock);
	drained = part->draining && list_empty(&part->queue);
	if (drained) {
		part->draining = false;
		weir_tail_seal(part);
	}
	answer(part, asked, err);
	spin_unlock(&part->lock);
	wake_up_all(&part->wait);
	if (drained)
		weir_end_drained(part->topic);

	if (!err)
		weir_ring_prepare_ahead(part);
}
