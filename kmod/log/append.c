// SPDX-License-Identifier: GPL-2.0
/*
 * The appender: steps 4 and 5 of a record's way to disk, which dev/write.c lays out. This is the
 * only place where the kernel adds a batch to the log.
 *
 * A pass starts at weir_append_run(), which log/partition.c calls from a workqueue. For each
 * pending chunk, append_once() claims the tail, fills in the batch's header, writes the batch into
 * the open segment's page cache, and publishes it to readers. append() then hands the chunk to
 * whoever acknowledges it: its owner at once, the flusher, or the followers. Whatever the acks,
 * publishing has scheduled a flush of a disk topic, in log/tail.c.
 *
 * A chunk with a producer id is checked first, and may be refused, or answered as a duplicate. One
 * of an open transaction is written uncommitted, and a later pass commits it: see log/stable.h.
 */

#include "base/clock.h"
#include "base/event.h"
#include "log/pipe_ends.h"
#include "log/scrub.h"
#include "log/trace.h"

/* A direct producer can seal each segment that the appender claims, so the tries are limited. */
#define APPEND_TRIES 4
/* A load scans what a snapshot of the producer ids lacks, which is at most about this much. */
#define SNAPSHOT_INTERVAL SZ_64M

/* Claim the tail for @chunk. Returns the segment with a reference, or NULL if a spare is needed. */
static struct weir_segment *claim(struct weir_partition *part, const struct weir_chunk *chunk)
{
	struct weir_segment *segment = weir_tail_observe(part);

	if (segment && segment->writer_file) {
		atomic64_or(WEIR_TAIL_KERNEL_WANTS, weir_segment_tail(segment));
		if (weir_tail_contend(part))
			return ERR_PTR(-EINPROGRESS);
	}
	/* More space in this segment would not help a chunk that has too many records for it. */
	if (segment && chunk->count > WEIR_TAIL_COUNT_MAX - segment->count)
		weir_tail_seal(part);
	segment = weir_tail_make_room(part, chunk->length, chunk->count);
	if (!segment) {
		/*
		 * Seal the segment, so that direct producers neither overtake this chunk nor wait
		 * on its claim. One that can be extended is about to have room.
		 */
		if (part->topic->direct && !weir_space_extendable(part, chunk->length))
			weir_tail_seal(part);
		return NULL;
	}
	if (segment->writer_file) {
		/*
		 * If the segment is new, no producer has a lease on it yet, so none can hold its
		 * word.
		 */
		atomic64_or(WEIR_TAIL_KERNEL_WANTS, weir_segment_tail(segment));
		segment->kernel_writing = true;
	}
	return weir_segment_get(segment);
}

/* The batch that starts @at bytes into @chunk. */
static struct weir_batch_header *batch_at(const struct weir_chunk *chunk, u32 at)
{
	return (void *)(chunk->data + at);
}

static void fill_headers(struct weir_chunk *chunk, const struct weir_segment *segment, u32 position,
			 u64 time)
{
	u64 offset = chunk->offset;

	if (!chunk->several) {
		batch_at(chunk, 0)->length = cpu_to_le32(chunk->length);
		batch_at(chunk, 0)->count = cpu_to_le16(chunk->count);
	}
	for (u32 at = 0, length; at < chunk->length; at += length) {
		struct weir_batch_header *header = batch_at(chunk, at);

		length = le32_to_cpu(header->length);
		header->offset = cpu_to_le64(offset);
		header->time = cpu_to_le64(time);
		if (segment->writer_file)
			header->flags &= ~cpu_to_le16(WEIR_BATCH_ATTESTED);
		if (segment->checksums)
			header->crc = cpu_to_le32(
				weir_batch_crc(header, length, segment->id, position + at));
		offset += le16_to_cpu(header->count);
	}
}

/* Make the CRCs that fill_headers() gave wrong, and keep the right ones for the commit. */
static void withhold_crcs(struct weir_chunk *chunk, const struct weir_segment *segment,
			  u32 position)
{
	struct weir_open_append *append = chunk->open_append;

	append->offset = chunk->offset;
	append->segment_id = segment->id;
	append->nr = 0;
	for (u32 at = 0; at < chunk->length; at += le32_to_cpu(batch_at(chunk, at)->length)) {
		struct weir_batch_header *header = batch_at(chunk, at);

		append->crcs[append->nr++] = (struct weir_disk_crc){ cpu_to_le32(position + at),
								     header->crc };
		header->crc ^= cpu_to_le32(WEIR_CRC_UNCOMMITTED);
	}
}

/* The times of the records in @chunk, which is appended at @time. See struct weir_zone. */
static struct weir_times record_times(const struct weir_chunk *chunk, u64 time)
{
	const struct weir_batch_header *header = (const void *)chunk->data;
	struct weir_times times = WEIR_NO_TIMES;

	if (!chunk->event_times && !(le16_to_cpu(header->flags) & WEIR_BATCH_RELAYED))
		return (struct weir_times){ time, time };
	for (u32 at = 0; at < chunk->length;) {
		struct weir_span records = weir_chunk_records(chunk, at);

		at = records.at + records.left - chunk->data;
		times = weir_times_add(times, records, time);
	}
	return times;
}

static void index_batches(struct weir_segment *segment, const struct weir_chunk *chunk, u64 time,
			  struct weir_times times)
{
	struct weir_mark at = weir_segment_mark(segment);

	while (at.position - segment->length < chunk->length) {
		struct weir_batch_header *header = batch_at(chunk, at.position - segment->length);
		struct weir_mark next = { at.position + le32_to_cpu(header->length),
					  at.count + le16_to_cpu(header->count) };

		weir_index_note(&segment->index, at, next, time);
		at = next;
	}
	weir_zones_note(&segment->zones, segment->max_size, weir_segment_mark(segment), at, times);
}

/* Keep count of what the snapshot of the producer ids lacks, now that @chunk is in @segment. */
static void outdate_snapshot(struct weir_partition *part, struct weir_segment *segment,
			     const struct weir_chunk *chunk)
{
	struct weir_snapshot *snapshot = &part->snapshot;

	if (chunk->sequenced) {
		if (weir_snapshot_covers(snapshot, U64_MAX))
			snapshot->covered = chunk->offset;
		snapshot->end = chunk->offset + chunk->count;
		WRITE_ONCE(segment->has_producer_ids, true);
	}
	if (weir_snapshot_covers(snapshot, U64_MAX))
		return;
	snapshot->bytes += chunk->length;
	/* Ask early, so that the ring need not wait for the snapshot when it has gone round. */
	if (snapshot->bytes >= min_t(u64, READ_ONCE(part->topic->budget) / 2, SNAPSHOT_INTERVAL))
		weir_flush_cover_ids(part, U64_MAX);
}

static void note_delayed(struct weir_partition *part, struct weir_segment *segment,
			 const struct weir_chunk *chunk)
{
	struct weir_delays *delays = &part->appender.delays;
	ktime_t wall_offset = weir_wall_offset();

	WRITE_ONCE(segment->delayed, true);
	WRITE_ONCE(delays->end, chunk->offset + chunk->count);
	if (wall_offset != delays->wall_offset) {
		delays->wall_offset = wall_offset;
		delays->since = chunk->offset;
	}
	weir_retention_delayed(part);
}

static void publish(struct weir_partition *part, struct weir_segment *segment,
		    struct weir_chunk *chunk, u64 time, struct weir_times times)
{
	chunk->time = time;
	if (!segment->writer_file)
		index_batches(segment, chunk, time, times);
	if (segment->on_disk)
		outdate_snapshot(part, segment, chunk);
	WRITE_ONCE(segment->max_time, max(segment->max_time, time));
	segment->stamp = max(segment->stamp, chunk->stamp);
	if (le16_to_cpu(((const struct weir_batch_header *)chunk->data)->flags) &
	    WEIR_BATCH_DELAYED)
		note_delayed(part, segment, chunk);
	if (weir_topic_has(part->topic, WEIR_TOPIC_COMPACT))
		part->compaction.nr_unmerged += chunk->count;
	if (chunk->open_append) {
		WRITE_ONCE(segment->has_open_batches, true);
		weir_stable_hold(&chunk->open_append, chunk->offset + chunk->count);
	}
	weir_tail_publish(part, segment, chunk->length, chunk->count, 0);
	part->appender.last_append = jiffies;
	part->appender.last_length = chunk->length;
}

static int write_batch(struct weir_segment *segment, const struct weir_chunk *chunk, u32 position)
{
	u32 end = position + chunk->length;
	const u64 zeros = 0;
	int err = 0;

	/*
	 * A longer write failed here before. Zeros keep recovery from taking its remains for a
	 * batch.
	 */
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
	struct weir_times times;
	u32 position = 0;
	u64 time;
	int err;

	spin_lock(&part->lock);
	segment = claim(part, chunk);
	if (!IS_ERR_OR_NULL(segment))
		position = segment->length;
	chunk->offset = part->tail.end;
	spin_unlock(&part->lock);
	if (IS_ERR(segment))
		return PTR_ERR(segment);
	if (!segment)
		return weir_space_prepare(part, chunk->length) ?: -ESTALE;

	time = ktime_get_real_ns();
	fill_headers(chunk, segment, position, time);
	if (chunk->open_append)
		withhold_crcs(chunk, segment, position);
	times = record_times(chunk, time);
	err = write_batch(segment, chunk, position);

	spin_lock(&part->lock);
	part->appender.write_failing = err;
	if (segment->sealed)
		err = -ESTALE;
	else if (!err)
		publish(part, segment, chunk, time, times);
	else if (err != -ENOSPC && err != -ENOMEM && err != -EDQUOT)
		weir_tail_seal(part);
	else
		weir_tail_publish(part, segment, 0, 0, 0);
	spin_unlock(&part->lock);
	weir_segment_put(segment);
	if (err && err != -ESTALE)
		weir_space_drop_empty(part);
	return err;
}

/* Hand a chunk that is in the log to whoever acknowledges it. False if it is finished already. */
static bool await_acks(struct weir_partition *part, struct weir_chunk *chunk)
{
	if (chunk->acks == WEIR_ACKS_SYNCED)
		weir_flush_for(part, chunk);
	else if (chunk->acks == WEIR_ACKS_REPLICATED)
		weir_replication_for(part, chunk);
	return chunk->acks > WEIR_ACKS_APPENDED;
}

/* A repeat of an earlier transaction's append gets no offset, since that one may have aborted. */
static int check_repeat(struct weir_partition *part, struct weir_chunk *chunk)
{
	const struct weir_open_append *append = chunk->open_append;

	lockdep_assert_held(&part->lock);
	if (!append || (append->open_part->end && chunk->offset >= append->open_part->first))
		return 0;
	chunk->time = 0;
	return -ECANCELED;
}

void weir_append_repeat(struct weir_partition *part, struct weir_chunk *chunk)
{
	bool waits;
	int err;

	spin_lock(&part->lock);
	err = check_repeat(part, chunk) ?: part->dead;
	if (chunk->acks == WEIR_ACKS_REPLICATED)
		weir_work_kick(&part->appender.work);
	waits = !err && await_acks(part, chunk);
	spin_unlock(&part->lock);
	if (!waits)
		weir_chunk_finish(chunk, err);
}

static int store(struct weir_partition *part, struct weir_chunk *chunk)
{
	const struct weir_sequenced *sequenced = chunk->sequenced;
	int err = -ESTALE;

	for (int i = 0; i < APPEND_TRIES && err == -ESTALE; i++)
		err = append_once(part, chunk);
	if (err)
		return err;
	trace_weir_append(part, chunk);
	weir_rate_limit_appended(part->topic, chunk->sender, chunk->count, chunk->length);
	if (sequenced)
		weir_producer_id_note(&part->producer_ids, sequenced->producer, sequenced->epoch,
				      &(struct weir_appended){ chunk->offset, chunk->time,
							       sequenced->sequence, chunk->count },
				      0);
	return 0;
}

/* Refuse @chunk's records of one @kind with @err. Returns @err if that fails the whole chunk. */
static int refuse_kind(struct weir_partition *part, struct weir_chunk *chunk, u32 kind, int err)
{
	u32 length = chunk->length;

	if (!chunk->sift)
		return err;
	chunk->sift(chunk, kind, err);
	weir_with_lock(&part->lock, part->pending.bytes -= length - chunk->length);
	return chunk->count ? 0 : err;
}

/* A compacted topic takes only records with a key, and once it is full only tombstones. */
static int admit_keyed(struct weir_partition *part, struct weir_chunk *chunk)
{
	u32 kinds = weir_chunk_kinds(chunk);
	int err = kinds & WEIR_KEYLESS ? refuse_kind(part, chunk, WEIR_KEYLESS, -ENOKEY) : 0;

	if (err)
		return err;
	err = weir_locked(&part->lock,
			  weir_compaction_admit(part, chunk->length, !(kinds & WEIR_KEYED_VALUE)));
	if (err != -ENOBUFS || !(kinds & WEIR_KEYED_VALUE) || !(kinds & WEIR_TOMBSTONE))
		return err;
	return refuse_kind(part, chunk, WEIR_KEYED_VALUE, err) ?:
		       weir_locked(&part->lock, weir_compaction_admit(part, chunk->length, true));
}

static int append(struct weir_partition *part, struct weir_chunk *chunk)
{
	int verdict = chunk->sequenced ? weir_producer_id_check(&part->producer_ids, chunk) : 0;
	bool waits;
	int err;

	/* A chunk that has been acknowledged, or committed, can no longer be refused. */
	if (weir_topic_has(part->topic, WEIR_TOPIC_COMPACT) && !verdict && chunk->done &&
	    !chunk->reserved) {
		verdict = admit_keyed(part, chunk);
		if (verdict == -EINPROGRESS || verdict == -EAGAIN)
			return verdict;
	}
	err = verdict ? 0 : store(part, chunk);
	if (err)
		return err;
	spin_lock(&part->lock);
	weir_pending_appended(part, chunk);
	if (verdict > 0)
		verdict = check_repeat(part, chunk);
	waits = verdict >= 0 && await_acks(part, chunk);
	spin_unlock(&part->lock);
	if (!waits)
		weir_chunk_finish(chunk, min(verdict, 0));
	return 0;
}

static void expire_producer_ids(struct weir_partition *part)
{
	unsigned long wait = weir_producer_ids_expire(&part->producer_ids);

	spin_lock(&part->lock);
	if (wait)
		weir_work_kick_in(&part->appender.work, wait);
	/* Give back the disk space of those that have gone. */
	if (READ_ONCE(part->producer_ids.nr) < part->snapshot.nr / 2 && !part->snapshot.wanted) {
		part->snapshot.wanted = true;
		weir_work_kick(&part->flusher.work);
	}
	spin_unlock(&part->lock);
}

/* Append only up to @ticket, so that a stream of writes cannot delay the requests for room. */
static int append_pending(struct weir_partition *part, u64 ticket)
{
	for (;;) {
		struct weir_chunk *chunk = weir_locked(&part->lock,
						       weir_pending_take(part, ticket));
		int err;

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
	length = part->appender.wanted;
	/*
	 * A direct producer may have run out of the tail word's count, so it gets a spare
	 * regardless.
	 */
	if (!part->topic->direct && weir_pending_has_room(part, length))
		length = 0;
	spin_unlock(&part->lock);
	return length ? weir_space_prepare(part, length) : 0;
}

static enum weir_append_state state_of(int err)
{
	switch (err) {
	case 0:
		return WEIR_APPEND_OK;
	case -EINPROGRESS:
	case -ESTALE:
		return WEIR_APPEND_WAITING;
	case -EAGAIN:
		return WEIR_APPEND_BLOCKED;
	default:
		return err == -ENOBUFS ? WEIR_APPEND_REJECTING : WEIR_APPEND_FAILED;
	}
}

/* Record how the pass ended, schedule the next if one is needed, and wake the sleepers. */
static void answer(struct weir_partition *part, u64 asked, int err)
{
	enum weir_append_state state = state_of(err);
	struct weir_appender *appender = &part->appender;
	bool more = !list_empty(&part->pending.chunks);

	if (err == -ESTALE)
		weir_work_kick_in(&appender->work, 1);
	if (state == WEIR_APPEND_FAILED && err != appender->error)
		weir_event(STALLED, WEIR_EVENT_AT(part), .offset = part->tail.end, .error = -err);
	appender->state = state;
	appender->error = state == WEIR_APPEND_WAITING ? 0 : err;
	appender->answered = asked;
	if (state != WEIR_APPEND_BLOCKED && state != WEIR_APPEND_WAITING &&
	    appender->asked == asked)
		appender->wanted = 0;
	if (more && state == WEIR_APPEND_FAILED)
		weir_work_kick_in(&appender->work, WEIR_RETRY_DELAY);
	if (more && (state == WEIR_APPEND_OK ||
		     (weir_pending_has_room(part, 0) && !part->compaction.blocked &&
		      !appender->write_failing && state != WEIR_APPEND_WAITING)))
		weir_work_kick_in(&appender->work, 1);
	if (part->tail.claim)
		weir_tail_contend(part);
	weir_compaction_soon(part);
	weir_partition_wake(part);
}

void weir_append_run(struct weir_partition *part)
{
	u64 asked, ticket;
	bool stopping, drained;
	int err;

	spin_lock(&part->lock);
	asked = part->appender.asked;
	ticket = weir_pending_begin_pass(part);
	stopping = part->dead;
	spin_unlock(&part->lock);

	weir_stable_write(part);
	if (!stopping) {
		weir_space_expire(part);
		weir_scrub_run(part);
	}
	err = append_pending(part, ticket);
	if (!err && !stopping)
		err = provide_room(part);
	/* The file system's errno for a quota would read as weir's own limit. */
	if (err == -EDQUOT)
		err = -ENOSPC;
	if (state_of(err) >= WEIR_APPEND_REJECTING)
		weir_pending_fail(part, err, false);
	weir_replication_answer(part);
	if (READ_ONCE(part->producer_ids.nr))
		expire_producer_ids(part);

	spin_lock(&part->lock);
	drained = part->draining && list_empty(&part->pending.chunks);
	if (drained) {
		part->draining = false;
		weir_tail_seal(part);
	}
	answer(part, asked, err);
	spin_unlock(&part->lock);
	wake_up_all(&part->wait);
	if (drained)
		weir_pipe_drained(part->topic);

	if (!err)
		weir_space_prepare_ahead(part);
}
