// SPDX-License-Identifier: GPL-2.0
/*
 * write() on a node, and the start of a record's way to disk:
 *
 *  1. dev/write.c	weir_writer_write() copies the bytes in, and take_some() frames them as
 *			records: whole lines, or one record for the write. A line with no newline
 *			yet is held back.
 *  2.			offer() checks the sender's rate limit, and submit_fill() passes the records
 *			on as a fill, which says how to encode them. For a short write of one whole
 *			record that needs no acks or rate limit, take_one() does both steps.
 *  3. log/pending.c	weir_pending_write() admits the records if there is room for them, encodes
 *			them into a chunk, and schedules the appender. Here write() returns, unless
 *			it was asked to wait for acknowledgement (dev/write_control.c).
 *  4. log/append.c	The appender, weir_append_run(), claims the tail and writes the chunk, as
 *			one batch, into the open segment's page cache.
 *  5. log/tail.c	weir_tail_publish() puts the new length in the tail word, wakes the readers
 *			and schedules the flusher. So a record can be read before it is on disk.
 *  6. log/flush.c	Within the topic's flush interval, weir_flush_run() syncs the segment.
 *
 * Staged records (dev/staging.c) and transactions (txn/) join at step 3. A direct producer does
 * steps 4 and 5 itself, in user space. The way back is laid out at the top of dev/read.c for
 * read(), and of lib/consumer/poll.c for a libweir consumer. dev/device.c has the node's file
 * operations, and docs/reference/glossary.md defines the terms.
 */

#include <linux/slab.h>
#include <linux/uio.h>
#include <weir/pieces.h>

#include "base/user.h"
#include "dev/stream.h"
#include "drops/drop_notice.h"
#include "record/framing.h"

#define ON_STACK 256
#define BUFFER_SIZE SZ_64K

/* An unfinished line. Processes share open files, so each has its own. */
struct line {
	struct list_head link;
	struct weir_sender *sender;
	struct weir_user *user;
	u8 *data;
	u32 length;
	u32 capacity;
	bool refused; /* it is too long for a job, so no more of it is taken */
	bool split; /* its last record was a piece, so readers expect more of it */
};

static struct line *find_line(struct weir_writer *writer, struct pid *process)
{
	struct line *line;

	list_for_each_entry(line, &writer->lines, link)
		if (line->sender->process == process)
			return line;
	return NULL;
}

static void free_line(struct line *line)
{
	if (!line)
		return;
	list_del(&line->link);
	weir_user_uncharge(line->user, WEIR_LINES, 1);
	weir_user_free(line->user, line->data, line->capacity);
	weir_user_put(line->user);
	weir_sender_put(line->sender);
	kfree(line);
}

static struct line *new_line(struct weir_writer *writer)
{
	struct weir_user *user = weir_user_current();
	struct line *line = kzalloc(sizeof(*line), GFP_KERNEL_ACCOUNT);

	if (!user || !line || weir_user_charge(user, WEIR_LINES, 1)) {
		kfree(line);
		weir_user_put(user);
		return NULL;
	}
	line->user = user;
	line->sender = weir_sender_get(writer->sender);
	list_add(&line->link, &writer->lines);
	return line;
}

static bool grow_line(struct line *line, u32 length)
{
	u32 capacity = roundup_pow_of_two(max_t(u32, length, ON_STACK));
	u8 *data;

	if (length <= line->capacity)
		return true;
	data = weir_user_alloc(line->user, capacity, GFP_KERNEL_ACCOUNT);
	if (IS_ERR(data))
		return false;
	if (line->length)
		memcpy(data, line->data, line->length);
	weir_user_free(line->user, line->data, line->capacity);
	line->data = data;
	line->capacity = capacity;
	return true;
}

/* Keep @text until its line ends. False past the user's limits. */
static bool hold(struct weir_writer *writer, struct line **line, const u8 *text, u32 size)
{
	if (!*line)
		*line = new_line(writer);
	if (!*line || !grow_line(*line, (*line)->length + size))
		return false;
	memcpy((*line)->data + (*line)->length, text, size);
	(*line)->length += size;
	return true;
}

static struct weir_span held_text(const struct line *line)
{
	return line ? (struct weir_span){ line->data, line->length } : (struct weir_span){};
}

/* The partition has stopped. Keep the records of a caller that cannot wait for the next start. */
static noinline int carry_over(struct weir_writer *writer, struct weir_sender *sender,
			       const struct weir_fill *fill, enum weir_admission admission)
{
	bool last = admission == WEIR_ADMIT_LAST;
	int err;

	if (admission == WEIR_ADMIT_SURE ||
	    (!last && !weir_topic_has(writer->part->topic, WEIR_TOPIC_DROP)))
		return -ESHUTDOWN;
	err = weir_carryover_write(writer->part, sender, fill,
				   last ? WEIR_PENDING_LIMIT_CLOSING : WEIR_PENDING_LIMIT_DROPPING);
	writer->carried |= !err;
	return err;
}

static __always_inline int submit_fill(struct weir_writer *writer, struct weir_sender *sender,
				       const struct weir_fill *fill, enum weir_admission admission)
{
	u64 end;
	int err = weir_pending_write(writer->part, sender, fill, admission, &writer->sleeper, &end);

	if (unlikely(err == -ESHUTDOWN))
		err = carry_over(writer, sender, fill, admission);
	if (!err) {
		writer->unsynced = min(writer->unsynced, end);
		writer->written = true;
	}
	WRITE_ONCE(writer->refused, err == -EAGAIN ? sender->length + fill->length : 0);
	return err;
}

/* The next piece is lost. Without an end here, readers would join what follows across the hole. */
static void end_split_line(struct weir_writer *writer, struct line *line)
{
	struct weir_framed framed = weir_frame_one(writer->extras, held_text(NULL), NULL, 0,
						   WEIR_RECORD_UNTERMINATED);

	if (line->split && !submit_fill(writer, line->sender, &framed.fill, WEIR_ADMIT_LAST))
		line->split = false;
}

/* A piece has taken @length of what @line holds. What is left is the start of a character. */
static void trim_line(struct line *line, u32 length)
{
	line->length -= length;
	if (line->length)
		memmove(line->data, line->data + length, line->length);
}

/* Append an unfinished line as it stands, and free it. */
static void finish_line(struct weir_writer *writer, struct line *line)
{
	struct weir_framed framed = weir_frame_one(writer->extras, held_text(line), NULL, 0,
						   WEIR_RECORD_UNTERMINATED);

	if (line->length && !weir_rate_limit_take(writer->part->topic, line->sender, 1))
		weir_records_dropped(writer->part, line->sender, 1, WEIR_DROP_RATE);
	else if (line->length && submit_fill(writer, line->sender, &framed.fill, WEIR_ADMIT_LAST))
		weir_records_dropped(writer->part, line->sender, 1, WEIR_DROP_FULL);
	else if (line->length)
		line->split = false;
	/* A mere end is not worth a carryover, which keeps the module loaded. */
	if (writer->carried || !READ_ONCE(writer->part->dead))
		end_split_line(writer, line);
	free_line(line);
}

/* The caller's unfinished line. If its ids have changed since, the line ends under the old ones. */
static struct line *line_to_continue(struct weir_writer *writer)
{
	struct line *line = find_line(writer, writer->sender->process);

	if (!line || weir_sender_same_ids(line->sender, writer->sender))
		return line;
	finish_line(writer, line);
	return NULL;
}

static int refresh_sender(struct weir_writer *writer)
{
	struct weir_sender *sender;

	if (writer->sender && weir_sender_is_current(writer->sender))
		return 0;
	sender = weir_sender_capture();
	if (!sender)
		return -ENOMEM;
	weir_sender_put(writer->sender);
	writer->sender = sender;
	return 0;
}

/* The options of one write(), read once so that an alter cannot change them half way. */
struct write_opts {
	struct weir_topic *topic; /* with a reference */
	u32 max_record;
	bool whole;
	bool drop;
	bool nonblock;
	bool sync;
	bool replicate;
	bool sure; /* the caller must hear of every loss */
	bool dropped; /* out: set by each drop, with its @cause */
	u8 cause;
	/* For a relay: the sender, and the text is an encoded record. */
	struct weir_sender *relayed;
	u64 first; /* out: none of its records has a lower offset */
	struct weir_partition *part; /* out: where it submitted records, if it did */
	bool stopped; /* out: the rest must wait for a start of the store */
	struct weir_written *written; /* out, with @replicate: where they went, latest first */
};

/* Is each write one record, rather than each line? */
static bool writes_whole(const struct weir_writer *writer, const struct weir_topic *topic)
{
	enum weir_framing framing = READ_ONCE(writer->framing);

	return framing ? framing == WEIR_FRAMING_WRITES :
			 weir_topic_has(topic, WEIR_TOPIC_WHOLE_WRITES);
}

static __always_inline struct write_opts write_opts_of(struct file *file, bool sync)
{
	struct weir_stream *stream = file->private_data;
	struct weir_topic *topic = weir_stream_topic(stream);
	enum weir_acks acks = READ_ONCE(stream->writer.acks);

	return (struct write_opts){
		.topic = topic,
		.max_record = READ_ONCE(topic->config.max_record),
		.whole = writes_whole(&stream->writer, topic),
		.drop = weir_topic_has(topic, WEIR_TOPIC_DROP) && !sync && acks == WEIR_ACKS_NONE,
		.nonblock = file->f_flags & O_NONBLOCK,
		.sync = sync || acks == WEIR_ACKS_SYNCED,
		.replicate = acks == WEIR_ACKS_REPLICATED,
		.sure = sync || acks != WEIR_ACKS_NONE,
		.first = U64_MAX,
	};
}

/*
 * May this write wait for room? One that wants acks always does, or a full ring would hold those
 * up.
 */
static bool may_wait(const struct write_opts *opts)
{
	return opts->sure || !(opts->drop || opts->nonblock);
}

static int drop(struct weir_writer *writer, struct write_opts *opts, struct weir_sender *sender,
		u32 count, enum weir_drop_cause cause)
{
	weir_records_dropped(writer->part, sender, count, cause);
	opts->dropped = true;
	opts->cause = cause;
	return 0;
}

/*
 * Submit @fill and note where its records go, so that the call waits only for its own to be
 * confirmed.
 */
static noinline int submit_tracked(struct weir_writer *writer, struct write_opts *opts,
				   struct weir_sender *sender, struct weir_fill *fill)
{
	struct weir_user *user = container_of(writer, struct weir_stream, writer)->user;
	struct weir_written *written = weir_user_alloc(user, sizeof(*written), GFP_KERNEL_ACCOUNT);
	int err;

	if (IS_ERR(written))
		return PTR_ERR(written);
	fill->written = written;
	err = submit_fill(writer, sender, fill, WEIR_ADMIT_SURE);
	if (err) {
		weir_user_free(user, written, sizeof(*written));
		return err;
	}
	written->next = opts->written;
	opts->written = written;
	return 0;
}

/* The partition has refused @count records with @err, so they do not count against the rate. */
static noinline int refused(struct weir_writer *writer, struct write_opts *opts,
			    struct weir_sender *sender, u32 count, int err)
{
	weir_rate_limit_adjust(writer->part->topic, sender, -(s32)count);
	if (!opts->drop || err == READ_ONCE(writer->part->dead))
		return err;
	return drop(writer, opts, sender, count, WEIR_DROP_FULL);
}

/* Step 2: submit as much of @framed as @sender's rate allows, or else drop all of it. */
static __always_inline int offer(struct weir_writer *writer, struct write_opts *opts,
				 struct weir_sender *sender, struct weir_framed *framed)
{
	struct weir_topic *topic = writer->part->topic;
	int err;

	if (READ_ONCE(topic->config.rate)) {
		u32 allowed = weir_rate_limit_take(topic, sender, framed->fill.count);

		if (!allowed && opts->sure)
			return -ENOSR;
		if (!allowed)
			return drop(writer, opts, sender, framed->fill.count, WEIR_DROP_RATE);
		weir_frame_trim(framed, allowed);
	}
	if (unlikely(opts->replicate))
		err = submit_tracked(writer, opts, sender, &framed->fill);
	else
		err = submit_fill(writer, sender, &framed->fill,
				  may_wait(opts) ? WEIR_ADMIT_SURE : WEIR_ADMIT_LIKELY);
	if (unlikely(err))
		return refused(writer, opts, sender, framed->fill.count, err);
	opts->first = min(opts->first, writer->unsynced);
	opts->part = writer->part;
	return 0;
}

static bool is_drop_notice(const struct weir_record_view *record)
{
	struct weir_span headers = record->headers;
	struct weir_header_view first;

	return record->header_count && weir_header_next(&headers, &first) &&
	       weir_header_is_dropped(first.name, first.name_length);
}

/* A message in several pieces is stored or dropped whole: its first piece decides. */
static int offer_relayed(struct weir_writer *writer, struct write_opts *opts,
			 struct weir_framed *framed, const struct weir_record_view *record)
{
	struct weir_sender *sender = writer->relayed;
	int err;

	/* A dropped notice would count as one record, however many it told of. */
	if (!opts->sure && is_drop_notice(record))
		return submit_fill(writer, sender, &framed->fill,
				   may_wait(opts) ? WEIR_ADMIT_SURE : WEIR_ADMIT_LIKELY);
	if (opts->sure || writer->relay_state == WEIR_RELAY_BETWEEN_MESSAGES)
		return offer(writer, opts, sender, framed);
	if (writer->relay_state == WEIR_RELAY_DROPPING)
		return drop(writer, opts, sender, 1, writer->relay_cause);
	err = submit_fill(writer, sender, &framed->fill, WEIR_ADMIT_LAST);
	if (!err)
		weir_rate_limit_adjust(writer->part->topic, sender, 1);
	if (err == -EAGAIN && opts->drop)
		return drop(writer, opts, sender, 1, WEIR_DROP_FULL);
	return err;
}

static noinline int take_relayed(struct weir_writer *writer, struct write_opts *opts,
				 const u8 *record, u32 size)
{
	struct weir_sender *last = writer->relayed, *sender = opts->relayed;
	struct weir_framed framed = weir_frame_encoded(record, size);
	struct weir_record_view view;
	int err;

	/* Records share a batch only if they have the very same sender. */
	if (!last || last->length != sender->length ||
	    memcmp(&last->prefix, &sender->prefix, sender->length)) {
		writer->relayed = weir_sender_get(sender);
		weir_sender_put(last);
		writer->relay_state = WEIR_RELAY_BETWEEN_MESSAGES;
	}
	if (!weir_record_next(&(struct weir_span){ record, size }, &view))
		return -EBADMSG;
	err = offer_relayed(writer, opts, &framed, &view);
	if (err)
		return err;
	if (view.flags & WEIR_RECORD_CONTINUED)
		writer->relay_state = opts->dropped ? WEIR_RELAY_DROPPING : WEIR_RELAY_STORING;
	else
		writer->relay_state = WEIR_RELAY_BETWEEN_MESSAGES;
	writer->relay_cause = opts->cause;
	return size;
}

/* Each piece would run as a job of its own, so a queue takes none of such a line. */
static int refuse_job(struct line *line)
{
	if (line) {
		line->length = 0;
		line->refused = true;
	}
	return -EMSGSIZE;
}

/* Make a piece of what @line holds and up to @size of @text. Returns how much of @text it took. */
static noinline int take_piece(struct weir_writer *writer, struct write_opts *opts,
			       struct line *line, const u8 *text, u32 size)
{
	struct weir_framed framed = weir_frame_piece(writer->extras, held_text(line), text, size);
	int err;

	opts->dropped = false;
	err = offer(writer, opts, writer->sender, &framed);
	if (err)
		return err;
	line = line ?: new_line(writer);
	if (!line)
		return framed.taken;
	trim_line(line, framed.head.left);
	if (opts->dropped)
		end_split_line(writer, line);
	else
		line->split = true;
	return framed.taken;
}

/* Step 1: frame one batch's worth of @text, and offer it. Returns the bytes taken, or an error. */
static int take_some(struct weir_writer *writer, struct write_opts *opts, const u8 *text, u32 size)
{
	u32 most = opts->max_record - min_t(u32, writer->extras.left, opts->max_record - 1);
	struct line *line = NULL;
	struct weir_framed framed;
	int err;

	/* A start has given the writer another topic since this call began. */
	if (writer->part->topic != opts->topic)
		return -ESHUTDOWN;
	err = READ_ONCE(opts->topic->dead);
	if (err && !(opts->drop && READ_ONCE(opts->topic->awaits_start)))
		return err;
	/* A relayed record may have a key, but nothing could refuse it later if the topic is full. */
	if (weir_topic_has(writer->part->topic, WEIR_TOPIC_COMPACT))
		return opts->relayed ? -EOPNOTSUPP : -ENOKEY;
	if (opts->replicate && !weir_replication_suffice(writer->part))
		return -EHOSTDOWN;
	if (opts->relayed)
		return take_relayed(writer, opts, text, size);
	err = refresh_sender(writer);
	if (err)
		return err;
	if (opts->whole) {
		if (size > most)
			return -EMSGSIZE;
		framed = weir_frame_one(writer->extras, held_text(NULL), text, size, 0);
	} else {
		const u8 *newline = weir_find_newline(text, size);
		u32 first = newline ? newline - text : size;
		u32 room = most;

		line = line_to_continue(writer);
		if (line && line->refused)
			return -EMSGSIZE;
		room -= line ? min(line->length, room) : 0;
		if (first <= room && !newline && hold(writer, &line, text, size))
			return size;
		if ((first > room || !newline) &&
		    weir_topic_has(writer->part->topic, WEIR_TOPIC_FREE_FINISHED))
			return first > room ? refuse_job(line) : -EDQUOT;
		if (first > room || !newline)
			return take_piece(writer, opts, line, text, min(first, room));
		framed = weir_frame_one(writer->extras, held_text(line), text, first, 0);
		if (++framed.taken < size)
			weir_frame_add_lines(&framed, size, most,
					     weir_pending_batch_limit(writer->part));
	}
	opts->dropped = false;
	err = offer(writer, opts, writer->sender, &framed);
	if (err)
		return err;
	if (line) {
		if (opts->dropped)
			end_split_line(writer, line);
		free_line(line);
	}
	return framed.taken;
}

/*
 * Take all of @text, waiting for room if allowed. After some is taken, an error waits for the next
 * call.
 */
static ssize_t take_all(struct weir_writer *writer, struct write_opts *opts, const u8 *text,
			u32 size)
{
	u32 done = 0;
	int result, err;

	do {
		struct weir_partition *part;
		u32 wanted;

		if (mutex_lock_killable(&writer->lock))
			return done ?: -EINTR;
		result = take_some(writer, opts, text + done, size - done);
		part = writer->part;
		wanted = writer->refused;
		mutex_unlock(&writer->lock);

		err = min(result, 0);
		if (!err)
			done += result;
		else if (err == -EAGAIN && may_wait(opts))
			err = weir_pending_wait_room(part, wanted, !opts->nonblock);
	} while (!err && (result < 0 || done < size));
	opts->stopped = err == -ESHUTDOWN;
	return done ?: (ssize_t)err;
}

/*
 * A write has failed on a line too long for a job, and nothing of it is stored. Unless it ended a
 * line, the process's next write starts within one, and must fail too. @last is as far as @from
 * has been read.
 */
static noinline void discard_write(struct weir_writer *writer, struct iov_iter *from, u8 last)
{
	struct line *line;

	if (iov_iter_count(from)) {
		iov_iter_advance(from, iov_iter_count(from) - 1);
		if (!copy_from_iter(&last, 1, from))
			last = 0;
	}
	if (mutex_lock_killable(&writer->lock))
		return;
	line = find_line(writer, task_tgid(current));
	if (last == '\n')
		free_line(line);
	else if (line || !refresh_sender(writer))
		refuse_job(line ?: new_line(writer));
	mutex_unlock(&writer->lock);
}

static __always_inline ssize_t copy_and_frame(struct weir_writer *writer, struct write_opts *opts,
					      struct iov_iter *from, u8 *buffer, u32 capacity)
{
	ssize_t total = 0;

	do {
		u32 wanted = min_t(size_t, iov_iter_count(from), capacity);
		u32 size = copy_from_iter(buffer, wanted, from);
		ssize_t taken = -EFAULT;

		if (size == wanted || (size && !opts->whole))
			taken = take_all(writer, opts, buffer, size);
		if (taken < 0) {
			if (taken == -EMSGSIZE && !opts->whole && !total)
				discard_write(writer, from, buffer[size - 1]);
			return total ?: taken;
		}
		total += taken;
		if (taken < wanted || fatal_signal_pending(current))
			break;
		if (iov_iter_count(from))
			cond_resched();
	} while (iov_iter_count(from));
	return total;
}

static noinline ssize_t write_large(struct weir_stream *stream, struct write_opts *opts,
				    struct iov_iter *from)
{
	u32 capacity = opts->whole ? iov_iter_count(from) :
				     min_t(size_t, iov_iter_count(from), BUFFER_SIZE);
	u32 charge = capacity > BUFFER_SIZE ? capacity : 0;
	ssize_t result;
	u8 *buffer;

	result = charge ? weir_user_charge(stream->user, WEIR_MEMORY, charge) : 0;
	if (result)
		return result;
	buffer = kvmalloc(capacity, GFP_KERNEL_ACCOUNT);
	result = buffer ? copy_and_frame(&stream->writer, opts, from, buffer, capacity) : -ENOMEM;
	kvfree(buffer);
	weir_user_uncharge(stream->user, WEIR_MEMORY, charge);
	return result;
}

/*
 * Wait for the acks that @opts asks for. Every call that may have submitted a record must end with
 * this.
 */
static int await_acks(struct weir_writer *writer, const struct write_opts *opts, ssize_t result)
{
	int err = min_t(ssize_t, result, 0);

	if (!err && opts->sync)
		err = weir_writer_sync(writer, opts->first);
	if (opts->written)
		return weir_writer_await_followers(writer, opts->part, opts->written, err);
	/* With no record taken there is nothing to confirm, and the partition may yet change. */
	if (err || !opts->sure || !opts->part)
		return err;
	return opts->sync ? 0 : weir_writer_await_append(opts->part);
}

/* Write to the topic of @opts, until that stops. @on_stack is a buffer of ON_STACK bytes. */
static ssize_t write_to_topic(struct weir_stream *stream, struct write_opts *opts,
			      struct iov_iter *from, u8 *on_stack)
{
	int err = READ_ONCE(opts->topic->dead);
	ssize_t written;

	if (err && err != -ESHUTDOWN)
		return err;
	if (opts->sync && !opts->topic->durable)
		return -EINVAL;
	if (opts->whole && iov_iter_count(from) > opts->max_record)
		return -EMSGSIZE;
	if (!opts->whole && !iov_iter_count(from))
		return 0;
	if (iov_iter_count(from) <= ON_STACK)
		written = copy_and_frame(&stream->writer, opts, from, on_stack, ON_STACK);
	else
		written = write_large(stream, opts, from);
	err = opts->sure ? await_acks(&stream->writer, opts, written) : 0;
	/* Records that were taken and not confirmed must not be written again. */
	if (err && written >= 0)
		opts->stopped = false;
	return err ?: written;
}

/* Any write. */
static noinline ssize_t write_general(struct kiocb *iocb, struct iov_iter *from, u8 *on_stack)
{
	struct weir_stream *stream = iocb->ki_filp->private_data;
	size_t size = iov_iter_count(from), done = 0;

	for (;;) {
		struct write_opts opts = write_opts_of(iocb->ki_filp, iocb_is_dsync(iocb));
		ssize_t result;

		/* io_uring tries in the caller's thread first, and after -EAGAIN in one of its own. */
		if ((iocb->ki_flags & IOCB_NOWAIT) && !opts.nonblock) {
			opts.nonblock = true;
			if (opts.sure) {
				weir_topic_put(opts.topic);
				return done ?: -EAGAIN;
			}
		}
		result = write_to_topic(stream, &opts, from, on_stack);
		if (result > 0)
			done += result;
		if (opts.stopped) {
			iov_iter_revert(from, size - done - iov_iter_count(from));
			result = weir_writer_await_start(&stream->writer, opts.topic,
							 opts.nonblock);
		}
		weir_topic_put(opts.topic);
		if (!opts.stopped && opts.sure && opts.part && result < 0)
			return result;
		if (!opts.stopped || result)
			return done ?: result;
	}
}

/*
 * Steps 1 and 2 for the commonest write: exactly one record, from the last write's sender, when
 * there is room. False for any other, of which nothing has then been taken.
 */
static bool take_one(struct weir_writer *writer, const u8 *text, u32 size)
{
	struct weir_topic *topic = writer->part->topic;
	struct weir_framed framed;

	lockdep_assert_held(&writer->lock);
	if (!writes_whole(writer, topic)) {
		size--;
		if (text[size] != '\n' || weir_find_newline(text, size))
			return false;
	}
	if (READ_ONCE(topic->checks_writes) || !list_empty(&writer->lines) || !writer->sender ||
	    !weir_sender_is_current(writer->sender) ||
	    size + writer->extras.left > READ_ONCE(topic->config.max_record))
		return false;
	framed = weir_frame_one(writer->extras, held_text(NULL), text, size, 0);
	return !submit_fill(writer, writer->sender, &framed.fill, WEIR_ADMIT_SURE);
}

ssize_t weir_writer_write(struct kiocb *iocb, struct iov_iter *from)
{
	struct weir_stream *stream = iocb->ki_filp->private_data;
	struct weir_writer *writer = &stream->writer;
	size_t size = iov_iter_count(from), copied;
	/* Only what has been copied in is ever read, so the compiler need not clear it. */
	u8 on_stack[ON_STACK] __uninitialized;

	if (size && size <= ON_STACK && READ_ONCE(writer->acks) == WEIR_ACKS_NONE &&
	    !iocb_is_dsync(iocb)) {
		/* The test above bounds the size, so the plain form's run-time check is not needed. */
		copied = _copy_from_iter(on_stack, size, from);
		if (copied == size && !mutex_lock_killable(&writer->lock)) {
			bool taken = take_one(writer, on_stack, size);

			mutex_unlock(&writer->lock);
			if (taken)
				return size;
		}
		iov_iter_revert(from, copied);
	}
	return write_general(iocb, from, on_stack);
}

static int relay_to_topic(struct weir_writer *writer, struct write_opts *opts,
			  const struct weir_relay *relay)
{
	ssize_t result;
	u8 *record;

	if (relay->length > sizeof(struct weir_record_header) + weir_pad(opts->max_record))
		return -EMSGSIZE;
	record = vmemdup_user(u64_to_user_ptr(relay->record), relay->length);
	if (IS_ERR(record))
		return PTR_ERR(record);
	result = weir_record_check((struct weir_span){ record, relay->length }, opts->max_record);
	/* It may share its batch with write()s, which look for no delay. */
	if (result > 0)
		result = -EOPNOTSUPP;
	opts->relayed = result ? ERR_PTR(result) : weir_sender_relayed(relay);
	result = PTR_ERR_OR_ZERO(opts->relayed);
	if (!result) {
		result = take_all(writer, opts, record, relay->length);
		weir_sender_put(opts->relayed);
	}
	kvfree(record);
	return await_acks(writer, opts, result);
}

int weir_writer_relay(struct file *file, const struct weir_relay *relay)
{
	struct weir_stream *stream = file->private_data;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (relay->reserved)
		return -EINVAL;
	for (;;) {
		struct write_opts opts = write_opts_of(file, false);
		int err = relay_to_topic(&stream->writer, &opts, relay);

		if (opts.stopped)
			err = weir_writer_await_start(&stream->writer, opts.topic, opts.nonblock);
		weir_topic_put(opts.topic);
		if (!opts.stopped || err)
			return err;
	}
}

void weir_writer_split_lines(struct weir_stream *stream)
{
	struct weir_writer *writer = &stream->writer;
	struct line *line;

	mutex_lock(&writer->lock);
	list_for_each_entry(line, &writer->lines, link) {
		struct weir_framed framed = weir_frame_piece(writer->extras, held_text(line), NULL,
							     0);

		/* A piece is no whole job, so in a queue the line stays as it is. */
		if (!line->length ||
		    weir_topic_has(writer->part->topic, WEIR_TOPIC_FREE_FINISHED) ||
		    submit_fill(writer, line->sender, &framed.fill, WEIR_ADMIT_LAST))
			continue;
		trim_line(line, framed.head.left);
		line->split = true;
	}
	mutex_unlock(&writer->lock);
}

void weir_writer_finish(struct weir_stream *stream, struct pid *process)
{
	struct weir_writer *writer = &stream->writer;
	struct line *line, *next;

	mutex_lock(&writer->lock);
	list_for_each_entry_safe(line, next, &writer->lines, link)
		if (!process || line->sender->process == process)
			finish_line(writer, line);
	mutex_unlock(&writer->lock);
}
