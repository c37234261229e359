// SPDX-License-Identifier: GPL-2.0
/*
 * read() on a node, which gives each record's value and a newline. The pieces of a long line are
 * joined again. This is the way back for a record that dev/write.c has followed to the disk:
 *
 *  1. weir_reader_read() calls give(). If there is nothing to give it sleeps, or else gives the end
 *     of file (dev/eof.c).
 *  2. With the buffer empty, refill() tries the partitions in turn. weir_locate(), in
 *     read/locate.c, finds the batch at a partition's cursor.
 *  3. load() copies batches from the segment into the buffer. It checks the copy, since a direct
 *     producer could change the original.
 *  4. weir_reader_copy() copies the values from the buffer to the caller.
 *
 * Segments are read through the page cache, so a reader does not wait for the flusher.
 */

#include <weir/pieces.h>

#include "base/user.h"
#include "dev/stream.h"
#include "group/group_partition.h"
#include "read/locate.h"
#include "segment/copy.h"

#define BUFFER_SIZE SZ_64K

/*
 * Open a cursor in each partition that lacks one. A cursor can keep segments from retiring, so an
 * open file gets none until it first reads, polls or seeks.
 */
static int attach_locked(struct weir_stream *stream)
{
	struct weir_reader *reader = &stream->reader;
	struct weir_topic *topic;
	int err = 0;

	lockdep_assert_held(&reader->attach_lock);
	if (!reader->topic)
		WRITE_ONCE(reader->topic, weir_stream_topic(stream));
	topic = reader->topic;
	while (!err && reader->attached < weir_topic_partitions(topic)) {
		struct weir_cursor *cursor =
			weir_cursor_open(weir_topic_partition(topic, reader->attached),
					 stream->user, &stream->wait, false);

		err = PTR_ERR_OR_ZERO(cursor);
		if (err)
			break;
		/*
		 * A partition that was added while it read is read from offset 0, so that any loss
		 * is reported.
		 */
		if (reader->started)
			weir_with_lock(&cursor->part->lock, weir_cursor_move(cursor, 0));
		err = xa_insert(&reader->cursors, reader->attached, cursor, GFP_KERNEL_ACCOUNT);
		if (err)
			weir_cursor_close(cursor);
		else
			reader->attached++;
	}
	reader->started |= !err;
	return err ?: reader->attached;
}

/* Returns how many cursors it has. */
static int attach(struct weir_stream *stream)
{
	int result;

	mutex_lock(&stream->reader.attach_lock);
	result = attach_locked(stream);
	mutex_unlock(&stream->reader.attach_lock);
	return result;
}

/* Has a start of the store given the node another topic than its cursors are in? */
static bool is_stale(const struct weir_stream *stream)
{
	const struct weir_topic *topic = READ_ONCE(stream->reader.topic);

	return topic && topic != READ_ONCE(stream->client.topic);
}

static void close_cursors(struct xarray *cursors)
{
	struct weir_cursor *cursor;

	weir_for_each(cursor, cursors)
		weir_cursor_close(cursor);
	xa_destroy(cursors);
}

static void drop_successors(struct weir_reader *reader)
{
	close_cursors(&reader->successors);
	if (reader->next_topic)
		weir_topic_put(reader->next_topic);
	reader->next_topic = NULL;
}

/* Give the cursor at @index a successor in the next topic, at the same offset. */
static int place_successor(struct weir_stream *stream, u32 index)
{
	struct weir_reader *reader = &stream->reader;
	const struct weir_cursor *old = xa_load(&reader->cursors, index);
	struct weir_partition *part = weir_topic_partition(reader->next_topic, index);
	struct weir_cursor *cursor = xa_load(&reader->successors, index);
	u64 first_visible, next;

	if (!cursor) {
		cursor = weir_cursor_open(part, stream->user, &stream->wait, false);
		if (IS_ERR(cursor))
			return PTR_ERR(cursor);
		if (xa_insert(&reader->successors, index, cursor, GFP_KERNEL_ACCOUNT)) {
			weir_cursor_close(cursor);
			return -ENOMEM;
		}
	}
	/* A memory topic starts afresh, and a restored one may have fewer records. */
	if (!weir_topic_on_disk(part->topic))
		return 0;
	spin_lock(&old->part->lock);
	first_visible = old->first_visible;
	next = weir_cursor_next(old);
	spin_unlock(&old->part->lock);

	spin_lock(&part->lock);
	/* Records in the buffer may have retired since, but only a trim takes them back. */
	WRITE_ONCE(cursor->first_visible,
		   min(cursor->first_visible, max(first_visible, part->ring.trim.end)));
	weir_cursor_move(cursor, min(next, part->tail.end));
	spin_unlock(&part->lock);
	return 0;
}

static int place_successors(struct weir_stream *stream, struct weir_topic *topic)
{
	struct weir_reader *reader = &stream->reader;
	int err = 0;

	lockdep_assert_held(&reader->attach_lock);
	reader->next_topic = reader->next_topic ?: weir_topic_get(topic);
	/* @topic has been stopped as well, and yet another start is under way. */
	if (reader->next_topic != topic)
		return -ESHUTDOWN;
	for (u32 i = 0; !err && i < reader->attached; i++)
		err = place_successor(stream, i);
	return err;
}

void weir_reader_hold(struct weir_stream *stream, struct weir_topic *topic)
{
	mutex_lock(&stream->reader.attach_lock);
	drop_successors(&stream->reader);
	/* After a failure the next read() tries again, and reports whatever it has missed. */
	if (stream->reader.topic)
		place_successors(stream, topic);
	mutex_unlock(&stream->reader.attach_lock);
}

/* Move the reader to the topic that has taken the stopped one's place, all of it or nothing. */
static noinline int follow_start(struct weir_stream *stream)
{
	struct weir_reader *reader = &stream->reader;
	struct weir_topic *topic;
	int err;

	lockdep_assert_held(&reader->lock);
	mutex_lock(&reader->attach_lock);
	topic = weir_stream_topic(stream);
	err = place_successors(stream, topic);
	/* Both have an entry at each index, so these stores cannot fail. */
	for (u32 i = 0; !err && i < reader->attached; i++)
		xa_store(&reader->successors, i,
			 xa_store(&reader->cursors, i, xa_load(&reader->successors, i), GFP_KERNEL),
			 GFP_KERNEL);
	if (!err) {
		reader->next_topic = reader->topic;
		WRITE_ONCE(reader->topic, topic);
		drop_successors(reader);
	}
	mutex_unlock(&reader->attach_lock);
	weir_topic_put(topic);
	return err;
}

/* Give the reader cursors in the node's present topic. */
static int bring_up_to_date(struct weir_stream *stream)
{
	if (unlikely(is_stale(stream)))
		return follow_start(stream);
	return READ_ONCE(stream->reader.topic) ? 0 : min(attach(stream), 0);
}

static int resize_buffer(struct weir_stream *stream, u32 size)
{
	struct weir_reader *reader = &stream->reader;
	u8 *buffer;

	if (size == reader->buffer_size)
		return 0;
	weir_user_free(stream->user, reader->buffer, reader->buffer_size);
	buffer = size ? weir_user_alloc(stream->user, size, GFP_KERNEL_ACCOUNT) : NULL;
	reader->buffer = IS_ERR(buffer) ? NULL : buffer;
	reader->buffer_size = IS_ERR(buffer) ? 0 : size;
	return PTR_ERR_OR_ZERO(buffer);
}

/* Step @walk over the good batches at the start of @copy, and return their length. */
static u32 validate(struct weir_walk *walk, const u8 *copy, u32 size, bool verify)
{
	const struct weir_segment *segment = walk->segment;
	struct weir_batch_view *batch = &walk->batch;
	struct weir_batch_parts parts;
	u32 good = 0;

	while (weir_batch_parse(copy + good, size - good, batch) &&
	       weir_batch_follows(batch, walk->offset) &&
	       batch->offset + batch->count <= walk->end &&
	       (!verify || batch->crc == weir_batch_crc(copy + good, batch->length, segment->id,
							walk->position)) &&
	       weir_batch_open(copy + good, batch, &parts) &&
	       weir_records_valid(parts.records, batch->count)) {
		good += batch->length;
		weir_walk_advance(walk);
	}
	return good;
}

static void move(struct weir_cursor *cursor, u64 next)
{
	weir_with_lock(&cursor->part->lock, weir_cursor_move(cursor, next));
}

/* Fill the buffer from the batch that @walk has found, or else set @gap. */
static int load(struct weir_stream *stream, struct weir_cursor *cursor, struct weir_walk *walk,
		struct weir_gap *gap)
{
	/* Each refill decompresses whole slices, so take more of them at a time. */
	u32 usual = walk->segment->compressed ? 4 * WEIR_PACK_SLICE : BUFFER_SIZE;
	u64 first_end = walk->batch.offset + walk->batch.count;
	struct weir_reader *reader = &stream->reader;
	int err = resize_buffer(stream, max(usual, walk->full_length));
	struct kvec vector = { reader->buffer, reader->buffer_size };
	bool by_batch = weir_segment_allows_short(walk->segment);
	struct iov_iter to;
	ssize_t size;

	if (err)
		return err;
	iov_iter_kvec(&to, ITER_DEST, &vector, 1, vector.iov_len);
	size = by_batch ? weir_walk_copy_each(walk, false, &to) : weir_walk_copy(walk, &to);
	if (size < 0)
		return size;
	reader->place.batches.at = reader->buffer;
	reader->place.batches.left = validate(walk, reader->buffer, size,
					      walk->segment->checksums && !by_batch);
	if (!reader->place.batches.left) {
		gap->cause = WEIR_LOSS_DAMAGE;
		gap->first = cursor->next;
		gap->count = first_end - cursor->next;
		return 0;
	}
	reader->place.wanted = cursor->next;
	WRITE_ONCE(reader->place.pending, true);
	/* A copy that made short batches full has other positions than its source. */
	cursor->hint = by_batch ? walk->copied_to : weir_walk_mark(walk);
	move(cursor, max(walk->offset, cursor->next));
	return 0;
}

/* -EAGAIN if the partition has nothing. A loss counts as told only with @may_report. */
static int refill_from(struct weir_stream *stream, struct weir_cursor *cursor, bool may_report)
{
	struct weir_walk walk;
	struct weir_gap gap;
	int err = weir_locate(cursor, cursor->next, &walk, &gap);

	/* Offsets that a rewritten segment leaves out, and that are no loss. */
	while (!err && gap.count && !gap.cause)
		err = weir_locate(cursor, gap.first + gap.count, &walk, &gap);
	if (!err && !gap.cause)
		err = walk.segment && !weir_walk_done(&walk) ? load(stream, cursor, &walk, &gap) :
							       -EAGAIN;
	weir_walk_end(&walk);
	if (err == -ENOTCONN)
		return -EAGAIN;
	if (err || !gap.cause)
		return err;
	if (may_report) {
		stream->reader.gap = gap;
		stream->reader.place.skipped = true;
		move(cursor, gap.first + gap.count);
		weir_gap_reported(cursor, &gap);
	}
	return gap.cause == WEIR_LOSS_DAMAGE ? -EBADMSG : -EPIPE;
}

/*
 * Is the partition known to have nothing for the reader? A chunk is taken off the pending list only
 * after its append has cleared the mark, so the list is looked at first.
 */
static bool is_idle(const struct weir_cursor *cursor)
{
	return list_empty_careful(&cursor->part->pending.chunks) &&
	       weir_cursor_armed(cursor, READ_ONCE(cursor->next));
}

static int refill(struct weir_stream *stream, bool first)
{
	struct weir_reader *reader = &stream->reader;
	int nr = attach(stream), err = nr < 0 ? nr : -EAGAIN;
	/* A node that ends waits only once every partition is empty: see weir_reader_prepare(). */
	bool waits = first && !weir_topic_has(reader->topic, WEIR_TOPIC_EOF);
	u32 last = reader->turn;

	/* The partition with the rest of a line goes first. */
	if (reader->place.mid_line && nr > 0)
		reader->turn = (reader->place.line.partition + nr - 1) % nr;
	for (int i = 0; i < nr && err == -EAGAIN; i++) {
		struct weir_cursor *cursor = xa_load(&reader->cursors, (reader->turn + 1) % nr);

		if (is_idle(cursor)) {
			reader->turn = cursor->part->index;
			continue;
		}
		err = refill_from(stream, cursor, first);
		/* A reader must see what write() has accepted, so wait for the pending writes. */
		if (err == -EAGAIN && waits && !list_empty_careful(&cursor->part->pending.chunks)) {
			err = weir_pending_barrier(cursor->part, false);
			if (!err)
				err = refill_from(stream, cursor, first);
		}
		/*
		 * Arm it, so that later refills pass over it. Not the one that is being read, whose
		 * producer would pay for a wake-up that nobody waits for.
		 */
		if (err == -EAGAIN && cursor->part->index != last)
			weir_cursor_poll(cursor, cursor->next);
		if (!err || err == -EAGAIN)
			reader->turn = cursor->part->index;
	}
	return err;
}

/* Move on to the buffer's next value, if it has one. */
static void next_value(struct weir_reader *reader)
{
	struct weir_record_view record;
	struct weir_batch_parts parts;
	struct weir_batch_view batch;

	do {
		if (!reader->place.records.left) {
			reader->place.batch = (const void *)reader->place.batches.at;
			if (!weir_batch_parse(reader->place.batches.at, reader->place.batches.left,
					      &batch) ||
			    !weir_batch_open(weir_take(&reader->place.batches, batch.length),
					     &batch, &parts))
				goto empty;
			reader->place.records = parts.records;
			reader->place.offset = batch.offset;
		}
		reader->place.record = (const void *)reader->place.records.at;
		if (!weir_record_next(&reader->place.records, &record))
			goto empty;
	} while (reader->place.offset++ < reader->place.wanted || weir_record_removed(&record));
	reader->place.value = (struct weir_span){ record.value, record.value_length };
	return;
empty:
	WRITE_ONCE(reader->place.pending, false);
}

static struct weir_line_id current_line(const struct weir_reader *reader)
{
	struct weir_line_id line = { reader->turn, reader->place.batch->pid,
				     reader->place.batch->uid };
	const u8 *start = (const u8 *)reader->place.record;
	struct weir_span bytes = { start, reader->place.records.at - start };
	struct weir_header_view header;
	struct weir_record_view record;

	if (!weir_record_next(&bytes, &record))
		return line;
	for (u32 i = 0; i < record.header_count && weir_header_next(&record.headers, &header); i++)
		if (weir_header_marks_line(header.name, header.name_length))
			line.headers_crc = weir_crc32c(line.headers_crc, header.name,
						       record.headers.at - header.name);
	return line;
}

/* After a piece, a value that does not go on with it starts a new line. Returns what it copied. */
static size_t end_other_line(struct weir_reader *reader, struct iov_iter *to)
{
	struct weir_line_id line;

	if (!reader->place.mid_line || !reader->place.pending)
		return 0;
	reader->place.mid_line = false;
	line = current_line(reader);
	if (!reader->place.skipped && !memcmp(&line, &reader->place.line, sizeof(line)))
		return 0;
	return copy_to_iter("\n", 1, to);
}

static noinline size_t pass_piece(struct weir_reader *reader, struct iov_iter *to)
{
	reader->place.line = current_line(reader);
	reader->place.mid_line = true;
	reader->place.skipped = false;
	next_value(reader);
	return end_other_line(reader, to);
}

static bool value_is_begun(const struct weir_reader *reader)
{
	u32 extras = (le32_to_cpu(reader->place.record->info) >> WEIR_RECORD_EXTRAS_SHIFT) * 8;

	return reader->place.value.at > (const u8 *)(reader->place.record + 1) + extras;
}

/*
 * Pass over the records that were trimmed since the buffer was filled. One that is begun is
 * finished first, in a read of its own, so that no line is torn.
 */
static int pass_trimmed(struct weir_reader *reader, struct iov_iter *to)
{
	struct weir_cursor *cursor = xa_load(&reader->cursors, reader->turn);
	bool piece = reader->place.record->info & cpu_to_le32(WEIR_RECORD_CONTINUED);
	bool begun = value_is_begun(reader);
	u64 first = reader->place.offset - !begun, end = READ_ONCE(cursor->first_visible);

	if (first >= end)
		return 0;
	if (begun && (reader->place.value.left || !piece)) {
		iov_iter_truncate(to, reader->place.value.left + !piece);
		return 0;
	}
	if (begun) {
		reader->place.line = current_line(reader);
		reader->place.mid_line = true;
	}
	reader->place.skipped = true;
	reader->place.wanted = end;
	next_value(reader);
	/* More than the buffer may be trimmed, and the next refill reports all of it at once. */
	if (!reader->place.pending) {
		move(cursor, first);
		return 0;
	}
	reader->gap = (struct weir_gap){ WEIR_LOSS_TRIMMED, reader->turn, first, end - first };
	return -EPIPE;
}

static int next_buffer(struct weir_stream *stream, bool first)
{
	int err = fatal_signal_pending(current) ? -EINTR : refill(stream, first);

	if (!err)
		next_value(&stream->reader);
	return err;
}

int weir_reader_prepare(struct weir_stream *stream, struct iov_iter *to, bool tell_end)
{
	struct weir_reader *reader = &stream->reader;
	bool ended, eof, caught_up = false;
	int err = bring_up_to_date(stream);
	struct weir_topic *topic;

	if (err)
		return err;
	topic = reader->topic;
	/* Once it has ended, nothing more can come, so nothing to read is the end of file. */
	ended = READ_ONCE(topic->ended);
	eof = weir_topic_has(topic, WEIR_TOPIC_EOF);
	if (reader->place.pending)
		err = pass_trimmed(reader, to);
	while (!err && !reader->place.pending) {
		err = next_buffer(stream, true);
		if (err == -EAGAIN && eof && !caught_up) {
			err = weir_eof_catch_up(&reader->eof, topic, &reader->cursors);
			caught_up = true;
		}
	}
	/* An open transaction is in the way, so this is not the end. */
	if (err == -EBUSY) {
		WRITE_ONCE(reader->eof.reached, true);
		return -EAGAIN;
	}
	if (err != -EAGAIN || !(ended || eof)) {
		WRITE_ONCE(reader->eof.reached, false);
		return err;
	}
	if (eof && tell_end) {
		weir_eof_reach(&reader->eof, &stream->wait);
		/* This arms the wake-up, unless there is more already. */
		if (weir_reader_poll(stream))
			wake_up_all(&stream->wait);
	}
	return -ENODATA;
}

size_t weir_reader_copy(struct weir_reader *reader, struct iov_iter *to)
{
	size_t total = end_other_line(reader, to), copied = 1;

	while (copied && reader->place.pending && iov_iter_count(to)) {
		if (reader->place.value.left) {
			copied = copy_to_iter(reader->place.value.at, reader->place.value.left, to);
			weir_take(&reader->place.value, copied);
		} else if (reader->place.record->info & cpu_to_le32(WEIR_RECORD_CONTINUED)) {
			total += pass_piece(reader, to);
			continue;
		} else {
			copied = copy_to_iter("\n", 1, to);
			if (copied)
				next_value(reader);
		}
		total += copied;
	}
	return total;
}

/* How many of the bytes that sendfile() was last given lie from the file's @position on. */
static u32 unsent(const struct weir_spliced *spliced, loff_t position)
{
	u64 sent = position - spliced->position;
	u32 length = READ_ONCE(spliced->length);

	return sent < length ? length - sent : 0;
}

void weir_reader_take_back(struct weir_reader *reader, loff_t position)
{
	struct weir_spliced *spliced = &reader->spliced;
	u32 left = unsent(spliced, position);
	struct iov_iter sent;

	lockdep_assert_held(&reader->lock);
	if (left) {
		reader->place = spliced->place;
		iov_iter_discard(&sent, ITER_DEST, spliced->length - left);
		if (iov_iter_count(&sent))
			weir_reader_copy(reader, &sent);
	}
	WRITE_ONCE(spliced->length, 0);
}

static ssize_t give(struct weir_stream *stream, struct iov_iter *to)
{
	struct weir_reader *reader = &stream->reader;
	int err = reader->spliced.loss;
	ssize_t total = 0;

	reader->spliced.loss = 0;
	weir_reader_take_back(reader, READ_ONCE(stream->file->f_pos));
	while (!err && iov_iter_count(to)) {
		err = total ? next_buffer(stream, false) : weir_reader_prepare(stream, to, true);
		if (err)
			break;
		total += weir_reader_copy(reader, to);
		if (reader->place.pending && iov_iter_count(to))
			err = -EFAULT;
	}
	return total ?: err;
}

/* Is there something for a read other than new records: an end of file, or what splice.c left? */
static bool has_unfinished(const struct weir_stream *stream)
{
	const struct weir_spliced *spliced = &stream->reader.spliced;
	const struct weir_topic *topic = stream->reader.topic;

	/* The end counts only until it is read, so that a program that follows the node can sleep. */
	if (weir_topic_has(topic, WEIR_TOPIC_EOF) && !READ_ONCE(stream->reader.eof.reached))
		return true;
	/* A torn view only makes one poll() wrong while a read is under way. */
	return data_race(unsent(spliced, stream->file->f_pos) ||
			 (spliced->loss && !spliced->loss_told));
}

static __poll_t poll_locked(struct weir_stream *stream)
{
	struct weir_reader *reader = &stream->reader;
	int nr = attach_locked(stream);

	if (nr < 0)
		return EPOLLERR;
	/* Only a read() may replace the cursors, and so find out whether there is a record. */
	if (READ_ONCE(reader->place.pending) || is_stale(stream))
		return EPOLLIN | EPOLLRDNORM;
	for (int i = 0; i < nr; i++) {
		struct weir_cursor *cursor = xa_load(&reader->cursors, i);
		__poll_t events;

		if (is_idle(cursor))
			continue;
		events = weir_cursor_poll(cursor, READ_ONCE(cursor->next));
		spin_lock(&cursor->part->lock);
		if (weir_pending_moving(cursor->part))
			events |= EPOLLIN | EPOLLRDNORM;
		spin_unlock(&cursor->part->lock);
		if (events)
			return events;
	}
	return has_unfinished(stream) ? EPOLLIN | EPOLLRDNORM : 0;
}

__poll_t weir_reader_poll(struct weir_stream *stream)
{
	__poll_t events;

	mutex_lock(&stream->reader.attach_lock);
	events = poll_locked(stream);
	mutex_unlock(&stream->reader.attach_lock);
	return events;
}

int weir_reader_wait(struct weir_stream *stream, long timeout)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	bool ready;

	add_wait_queue(&stream->wait, &wait);
	/* This arms the wake-up, which an edge-triggered poller needs too. */
	ready = weir_reader_poll(stream) ||
		(timeout && wait_woken(&wait, TASK_INTERRUPTIBLE, timeout));
	remove_wait_queue(&stream->wait, &wait);
	if (!ready)
		return -EAGAIN;
	cond_resched();
	return signal_pending(current) ? -ERESTARTSYS : 0;
}

ssize_t weir_reader_read(struct kiocb *iocb, struct iov_iter *to)
{
	bool nonblock = (iocb->ki_filp->f_flags & O_NONBLOCK) || (iocb->ki_flags & IOCB_NOWAIT);
	long timeout = nonblock ? 0 : MAX_SCHEDULE_TIMEOUT;
	struct weir_stream *stream = iocb->ki_filp->private_data;
	ssize_t result;

	do {
		if (mutex_lock_interruptible(&stream->reader.lock))
			return -ERESTARTSYS;
		result = give(stream, to);
		mutex_unlock(&stream->reader.lock);
		if (result != -EAGAIN)
			return result == -ENODATA ? 0 : result;
		result = weir_reader_wait(stream, timeout);
	} while (!result);
	return result;
}

static int seek_partition(struct weir_reader *reader, u32 index, struct weir_seek *seek)
{
	int err = weir_seek(xa_load(&reader->cursors, index), seek);

	if (!err && reader->place.line.partition == index)
		reader->place.skipped = true;
	if (!err && reader->turn == index) {
		reader->place.batches.left = 0;
		reader->place.records.left = 0;
		WRITE_ONCE(reader->place.pending, false);
	}
	return err;
}

int weir_reader_seek(struct weir_stream *stream, struct weir_topic *topic, struct weir_seek *seek)
{
	bool all = seek->cursor == WEIR_ALL_PARTITIONS;
	u32 first = all ? 0 : seek->cursor;
	u32 end = all ? weir_topic_partitions(topic) : first + 1;
	int err = weir_seek_check(seek);

	if (!err && !weir_topic_partition(topic, first))
		err = -ENXIO;
	/* Try them all first, so that an offset that one lacks moves none. */
	for (u32 i = first; i < end && !err; i++)
		err = weir_seek_resolve(weir_topic_partition(topic, i), seek);
	if (err || (seek->flags & WEIR_SEEK_QUERY))
		return err;

	if (mutex_lock_killable(&stream->reader.lock))
		return -EINTR;
	weir_reader_take_back(&stream->reader, READ_ONCE(stream->file->f_pos));
	stream->reader.eof.outruns = 0;
	stream->reader.eof.held = false;
	WRITE_ONCE(stream->reader.eof.reached, false);
	err = bring_up_to_date(stream) ?: min(attach(stream), 0);
	for (u32 i = first; i < end && !err; i++)
		err = seek_partition(&stream->reader, i, seek);
	mutex_unlock(&stream->reader.lock);
	return err;
}

int weir_reader_gap(struct weir_stream *stream, struct weir_gap *gap)
{
	if (mutex_lock_killable(&stream->reader.lock))
		return -EINTR;
	*gap = stream->reader.gap;
	mutex_unlock(&stream->reader.lock);
	return 0;
}

void weir_reader_init(struct weir_stream *stream)
{
	mutex_init(&stream->reader.lock);
	mutex_init(&stream->reader.attach_lock);
	xa_init(&stream->reader.cursors);
	xa_init(&stream->reader.successors);
	stream->reader.turn = U32_MAX;
	weir_eof_init(&stream->reader.eof, file_inode(stream->file));
}

void weir_reader_release(struct weir_stream *stream)
{
	weir_eof_release(&stream->reader.eof, &stream->wait);
	close_cursors(&stream->reader.cursors);
	drop_successors(&stream->reader);
	if (stream->reader.topic)
		weir_topic_put(stream->reader.topic);
	resize_buffer(stream, 0);
}
