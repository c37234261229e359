// SPDX-License-Identifier: GPL-2.0
/* write() on a node: bytes into lines, and lines into records. */

#include <linux/slab.h>
#include <linux/uio.h>
#include <weir/pieces.h>

#include "cut.h"
#include "flush.h"
#include "followers.h"
#include "stream.h"
#include "user.h"
#include "wait.h"

#define ON_STACK 256
#define PIECE SZ_64K

/* The start of a line. Processes share open files, so each has its own. */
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
	weir_user_uncharge(line->user, WEIR_MEMORY, line->capacity);
	weir_user_put(line->user);
	weir_sender_put(line->sender);
	kvfree(line->data);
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
	if (weir_user_charge(line->user, WEIR_MEMORY, capacity))
		return false;
	data = kvmalloc(capacity, GFP_KERNEL_ACCOUNT);
	weir_user_uncharge(line->user, WEIR_MEMORY, data ? line->capacity : capacity);
	if (!data)
		return false;
	if (line->length)
		memcpy(data, line->data, line->length);
	kvfree(line->data);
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

static int queue_fill(struct weir_writer *writer, struct weir_sender *sender,
		      const struct weir_fill *fill, enum weir_admission admission)
{
	u64 end;
	int err = weir_queue_write(writer->part, sender, fill, admission, &writer->sleeper, &end);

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
	struct weir_cut cut = weir_cut_one(writer->extras, held_text(NULL), NULL, 0,
					   WEIR_RECORD_UNTERMINATED);

	if (line->split && !queue_fill(writer, line->sender, &cut.fill, WEIR_ADMIT_LAST))
		line->split = false;
}

/* Append it as far as it got. */
static void finish_line(struct weir_writer *writer, struct line *line)
{
	struct weir_cut cut = weir_cut_one(writer->extras, held_text(line), NULL, 0,
					   WEIR_RECORD_UNTERMINATED);

	if (line->length && !weir_meter_take(writer->part->topic, line->sender, 1))
		weir_meter_dropped(writer->part, line->sender, 1, WEIR_DROP_RATE);
	else if (line->length && queue_fill(writer, line->sender, &cut.fill, WEIR_ADMIT_LAST))
		weir_meter_dropped(writer->part, line->sender, 1, WEIR_DROP_FULL);
	else if (line->length)
		line->split = false;
	end_split_line(writer, line);
	free_line(line);
}

/* A process that has become another user must not vouch for what it wrote before. */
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

/* What one call goes by, whatever is altered meanwhile. */
struct terms {
	u32 max_record;
	bool whole;
	bool drop;
	bool nonblock;
	bool sync;
	bool replicate;
	bool sure; /* the caller must hear of every loss */
	bool dropped; /* out: set by each drop, with its @cause */
	u8 cause;
	struct weir_sender *relayed; /* if so, the text is a record already */
	u64 first; /* out: none of its records has a lower offset */
	bool queued; /* out: it has some */
	struct weir_written *written; /* out, with @replicate: where they went, latest first */
};

static struct terms terms_of(struct file *file, bool sync)
{
	struct weir_stream *stream = file->private_data;
	struct weir_topic *topic = stream->client.topic;
	enum weir_framing framing = READ_ONCE(stream->writer.framing);
	enum weir_acks acks = READ_ONCE(stream->writer.acks);
	u32 flags = READ_ONCE(topic->config.flags);

	return (struct terms){
		.max_record = READ_ONCE(topic->config.max_record),
		.whole = framing ? framing == WEIR_FRAMING_WRITES : flags & WEIR_TOPIC_WHOLE_WRITES,
		.drop = (flags & WEIR_TOPIC_DROP) && !sync && acks == WEIR_ACKS_NONE,
		.nonblock = file->f_flags & O_NONBLOCK,
		.sync = sync || acks == WEIR_ACKS_SYNCED,
		.replicate = acks == WEIR_ACKS_REPLICATED,
		.sure = sync || acks != WEIR_ACKS_NONE,
		.first = U64_MAX,
	};
}

/* One who will wait for its acks anyway must not be let in where a reader could hold them up. */
static bool may_wait(const struct terms *terms)
{
	return terms->sure || !(terms->drop || terms->nonblock);
}

static int drop(struct weir_writer *writer, struct terms *terms, struct weir_sender *sender,
		u32 count, enum weir_drop_cause cause)
{
	weir_meter_dropped(writer->part, sender, count, cause);
	terms->dropped = true;
	terms->cause = cause;
	return 0;
}

static struct weir_user *user_of(struct weir_writer *writer)
{
	return container_of(writer, struct weir_stream, writer)->user;
}

static void free_written(struct weir_writer *writer, struct weir_written *written)
{
	kfree(written);
	weir_user_uncharge(user_of(writer), WEIR_MEMORY, sizeof(*written));
}

/* Others' records may come in between, and a follower's failure with those is not this call's. */
static int queue_tracked(struct weir_writer *writer, struct terms *terms,
			 struct weir_sender *sender, struct weir_fill *fill)
{
	struct weir_written *written;
	int err = weir_user_charge(user_of(writer), WEIR_MEMORY, sizeof(*written));

	if (err)
		return err;
	written = kzalloc(sizeof(*written), GFP_KERNEL_ACCOUNT);
	fill->written = written;
	err = written ? queue_fill(writer, sender, fill, WEIR_ADMIT_SURE) : -ENOMEM;
	if (err) {
		free_written(writer, written);
		return err;
	}
	written->next = terms->written;
	terms->written = written;
	return 0;
}

/* Queue as much of @cut as @sender's rate allows, or else drop all of it. */
static int offer(struct weir_writer *writer, struct terms *terms, struct weir_sender *sender,
		 struct weir_cut *cut)
{
	struct weir_partition *part = writer->part;
	u32 allowed = weir_meter_take(part->topic, sender, cut->fill.count);
	int err;

	if (!allowed && terms->sure)
		return -ENOSR;
	if (!allowed)
		return drop(writer, terms, sender, cut->fill.count, WEIR_DROP_RATE);
	weir_cut_trim(cut, allowed);
	if (unlikely(terms->replicate))
		err = queue_tracked(writer, terms, sender, &cut->fill);
	else
		err = queue_fill(writer, sender, &cut->fill,
				 may_wait(terms) ? WEIR_ADMIT_SURE : WEIR_ADMIT_LIKELY);
	if (!err) {
		terms->first = min(terms->first, writer->unsynced);
		terms->queued = true;
		return 0;
	}
	weir_meter_adjust(part->topic, sender, -(s32)allowed);
	if (!terms->drop || READ_ONCE(part->dead))
		return err;
	return drop(writer, terms, sender, allowed, WEIR_DROP_FULL);
}

static bool is_drop_notice(const struct weir_record_view *record)
{
	struct weir_span headers = record->headers;
	struct weir_header_view first;

	return record->header_count && weir_header_next(&headers, &first) &&
	       weir_header_is_dropped(first.name, first.name_length);
}

/* A message in several pieces is stored or dropped whole: its first piece decides. */
static int offer_relayed(struct weir_writer *writer, struct terms *terms, struct weir_cut *cut,
			 const struct weir_record_view *record)
{
	struct weir_sender *sender = writer->relayed;
	int err;

	if (terms->sure)
		return offer(writer, terms, sender, cut);
	/* A dropped notice would count as one record, however many it told of. */
	if (is_drop_notice(record))
		return queue_fill(writer, sender, &cut->fill,
				  may_wait(terms) ? WEIR_ADMIT_SURE : WEIR_ADMIT_LIKELY);
	if (writer->relay_state == WEIR_RELAY_BETWEEN_MESSAGES)
		return offer(writer, terms, sender, cut);
	if (writer->relay_state == WEIR_RELAY_DROPPING)
		return drop(writer, terms, sender, 1, writer->relay_cause);
	err = queue_fill(writer, sender, &cut->fill, WEIR_ADMIT_LAST);
	if (!err)
		weir_meter_adjust(writer->part->topic, sender, 1);
	if (err == -EAGAIN && terms->drop)
		return drop(writer, terms, sender, 1, WEIR_DROP_FULL);
	return err;
}

static int take_relayed(struct weir_writer *writer, struct terms *terms, const u8 *record, u32 size)
{
	struct weir_sender *last = writer->relayed, *sender = terms->relayed;
	struct weir_cut cut = weir_cut_encoded(record, size);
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
	err = offer_relayed(writer, terms, &cut, &view);
	if (err)
		return err;
	if (view.flags & WEIR_RECORD_CONTINUED)
		writer->relay_state = terms->dropped ? WEIR_RELAY_DROPPING : WEIR_RELAY_STORING;
	else
		writer->relay_state = WEIR_RELAY_BETWEEN_MESSAGES;
	writer->relay_cause = terms->cause;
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
static noinline int take_piece(struct weir_writer *writer, struct terms *terms, struct line *line,
			       const u8 *text, u32 size)
{
	struct weir_cut cut = weir_cut_piece(writer->extras, held_text(line), text, size);
	int err;

	terms->dropped = false;
	err = offer(writer, terms, writer->sender, &cut);
	if (err)
		return err;
	line = line ?: new_line(writer);
	if (!line)
		return cut.taken;
	/* What is left is the start of a character. */
	line->length -= cut.head.left;
	if (line->length)
		memmove(line->data, line->data + cut.head.left, line->length);
	if (terms->dropped)
		end_split_line(writer, line);
	else
		line->split = true;
	return cut.taken;
}

/* Take one batch's worth of @text, or nothing. Returns how much. */
static int take_some(struct weir_writer *writer, struct terms *terms, const u8 *text, u32 size)
{
	u32 most = terms->max_record - min_t(u32, writer->extras.left, terms->max_record - 1);
	struct line *line = NULL;
	struct weir_cut cut;
	int err;

	if (terms->replicate && !weir_followers_suffice(writer->part))
		return -EHOSTDOWN;
	if (terms->relayed)
		return take_relayed(writer, terms, text, size);
	err = refresh_sender(writer);
	if (err)
		return err;
	if (terms->whole) {
		if (size > most)
			return -EMSGSIZE;
		cut = weir_cut_one(writer->extras, held_text(NULL), text, size, 0);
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
		    (READ_ONCE(writer->part->topic->config.flags) & WEIR_TOPIC_FREE_FINISHED))
			return first > room ? refuse_job(line) : -EDQUOT;
		if (first > room || !newline)
			return take_piece(writer, terms, line, text, min(first, room));
		cut = weir_cut_one(writer->extras, held_text(line), text, first, 0);
		weir_cut_add_lines(&cut, size, most, weir_queue_batch_limit(writer->part));
	}
	terms->dropped = false;
	err = offer(writer, terms, writer->sender, &cut);
	if (err)
		return err;
	if (line && terms->dropped)
		end_split_line(writer, line);
	free_line(line);
	return cut.taken;
}

/* Returns an error only if nothing was taken; else it will come again. */
static ssize_t take_all(struct weir_writer *writer, struct terms *terms, const u8 *text, u32 size)
{
	u32 done = 0;
	int result, err;

	do {
		struct weir_partition *part;
		u32 refused;

		if (mutex_lock_killable(&writer->lock))
			return done ?: -EINTR;
		result = take_some(writer, terms, text + done, size - done);
		part = writer->part;
		refused = writer->refused;
		mutex_unlock(&writer->lock);

		err = min(result, 0);
		if (!err)
			done += result;
		else if (err == -EAGAIN && may_wait(terms))
			err = weir_queue_wait_room(part, refused, !terms->nonblock);
	} while (!err && (result < 0 || done < size));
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

static ssize_t write_pieces(struct weir_writer *writer, struct terms *terms, struct iov_iter *from,
			    u8 *buffer, u32 capacity)
{
	ssize_t total = 0;

	do {
		u32 wanted = min_t(size_t, iov_iter_count(from), capacity);
		u32 size = copy_from_iter(buffer, wanted, from);
		ssize_t taken = -EFAULT;

		if (size == wanted || (size && !terms->whole))
			taken = take_all(writer, terms, buffer, size);
		if (taken < 0) {
			if (taken == -EMSGSIZE && !terms->whole && !total)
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

static ssize_t write_buffered(struct weir_stream *stream, struct terms *terms,
			      struct iov_iter *from)
{
	u32 capacity = terms->whole ? iov_iter_count(from) :
				      min_t(size_t, iov_iter_count(from), PIECE);
	u32 charge = capacity > PIECE ? capacity : 0;
	u8 on_stack[ON_STACK], *buffer;
	ssize_t result;

	if (capacity <= ON_STACK)
		return write_pieces(&stream->writer, terms, from, on_stack, ON_STACK);
	result = charge ? weir_user_charge(stream->user, WEIR_MEMORY, charge) : 0;
	if (result)
		return result;
	buffer = kvmalloc(capacity, GFP_KERNEL_ACCOUNT);
	result = buffer ? write_pieces(&stream->writer, terms, from, buffer, capacity) : -ENOMEM;
	kvfree(buffer);
	weir_user_uncharge(stream->user, WEIR_MEMORY, charge);
	return result;
}

static int await_append(struct weir_partition *part)
{
	int err = weir_queue_barrier(part, true);

	/* Stopping the store fails what was still queued. */
	return !err && READ_ONCE(part->abandoned) ? READ_ONCE(part->dead) : err;
}

/* Covers the records from @first on too. An unfinished line is no record yet. */
static int sync_from(struct weir_writer *writer, u64 first)
{
	struct weir_partition *part;
	int err;

	if (mutex_lock_killable(&writer->lock))
		return -EINTR;
	part = writer->part;
	first = min(first, writer->unsynced);
	writer->syncing++;
	writer->written = false;
	mutex_unlock(&writer->lock);

	err = await_append(part);
	if (!err)
		err = weir_flush_wait(part, first, MAX_SCHEDULE_TIMEOUT, TASK_KILLABLE);

	/* Everybody who waited on a failure hears of it, and then it is forgotten. */
	mutex_lock(&writer->lock);
	if (!--writer->syncing && !writer->written && (!err || err == -EIO))
		writer->unsynced = U64_MAX;
	mutex_unlock(&writer->lock);
	return err;
}

/* Frees @written, and waits only if there is no @err yet. */
static int await_followers(struct weir_writer *writer, struct weir_written *written, int err)
{
	u32 timeout_ms = READ_ONCE(writer->timeout_ms);
	long timeout = timeout_ms ? msecs_to_jiffies(timeout_ms) : MAX_SCHEDULE_TIMEOUT;
	struct weir_partition *part = writer->part;
	unsigned long began = jiffies;
	struct weir_written *next;

	err = err ?: weir_queue_barrier_within(part, true, timeout);
	for (; written; written = next) {
		long left = timeout -
			    (timeout_ms ? min_t(unsigned long, timeout, jiffies - began) : 0);

		spin_lock(&part->lock);
		list_del(&written->link);
		spin_unlock(&part->lock);
		/* A stop fails what was still queued. */
		if (!err && written->offset == WEIR_NO_OFFSET)
			err = -ENOLINK;
		if (!err)
			err = weir_followers_wait(part, written->offset,
						  written->offset + written->count, left,
						  TASK_KILLABLE);
		next = written->next;
		free_written(writer, written);
		cond_resched();
	}
	return err;
}

/* Every call that may have queued a record must end with this. Returns an error or 0. */
static int await_acks(struct weir_writer *writer, const struct terms *terms, ssize_t result)
{
	int err = min_t(ssize_t, result, 0);

	if (!err && terms->sync)
		err = sync_from(writer, terms->first);
	if (terms->written)
		return await_followers(writer, terms->written, err);
	/* With no record taken there is nothing to confirm, and the partition may yet change. */
	if (err || !terms->sure || !terms->queued)
		return err;
	return terms->sync ? 0 : await_append(writer->part);
}

ssize_t weir_writer_write(struct kiocb *iocb, struct iov_iter *from)
{
	struct weir_stream *stream = iocb->ki_filp->private_data;
	struct weir_topic *topic = stream->client.topic;
	struct terms terms = terms_of(iocb->ki_filp, iocb_is_dsync(iocb));
	ssize_t written = READ_ONCE(topic->dead);

	if (written)
		return written;
	if (iocb_is_dsync(iocb) && !topic->durable)
		return -EINVAL;
	if (terms.whole && iov_iter_count(from) > terms.max_record)
		return -EMSGSIZE;
	if (!terms.whole && !iov_iter_count(from))
		return 0;
	written = write_buffered(stream, &terms, from);
	return await_acks(&stream->writer, &terms, written) ?: written;
}

int weir_writer_relay(struct file *file, const struct weir_relay *relay)
{
	struct weir_stream *stream = file->private_data;
	struct terms terms = terms_of(file, false);
	ssize_t result;
	u8 *record;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (relay->reserved)
		return -EINVAL;
	if (relay->length > sizeof(struct weir_record_header) + weir_pad(terms.max_record))
		return -EMSGSIZE;
	record = vmemdup_user(u64_to_user_ptr(relay->record), relay->length);
	if (IS_ERR(record))
		return PTR_ERR(record);
	result = weir_record_check((struct weir_span){ record, relay->length }, terms.max_record);
	terms.relayed = result ? ERR_PTR(result) : weir_sender_relayed(relay);
	result = PTR_ERR_OR_ZERO(terms.relayed);
	if (!result) {
		result = take_all(&stream->writer, &terms, record, relay->length);
		weir_sender_put(terms.relayed);
	}
	kvfree(record);
	return await_acks(&stream->writer, &terms, result);
}

int weir_writer_fsync(struct file *file, loff_t start, loff_t end, int datasync)
{
	struct weir_stream *stream = file->private_data;

	if (!stream->client.topic->durable || !(file->f_mode & FMODE_WRITE))
		return -EINVAL;
	/* AIO calls from the kernel's shared workers, where no signal could end the wait. */
	if (current->flags & PF_KTHREAD)
		return -EINVAL;
	return sync_from(&stream->writer, U64_MAX);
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

static void set_partition(struct weir_writer *writer, struct weir_partition *part)
{
	if (writer->part) {
		spin_lock(&writer->part->lock);
		list_del_init(&writer->sleeper.link);
		spin_unlock(&writer->part->lock);
	}
	writer->part = part;
}

static int copy_headers(const struct weir_stream_args *args, struct weir_span *extras)
{
	struct weir_record_view record = { .flags = WEIR_RECORD_HEADERS };
	u8 *copy = kzalloc(sizeof(args->headers), GFP_KERNEL_ACCOUNT);

	if (!copy)
		return -ENOMEM;
	memcpy(copy, args->headers, args->headers_length);
	*extras = (struct weir_span){ copy, weir_pad(args->headers_length) };
	return weir_extras_parse(*extras, &record) ? 0 : -EBADMSG;
}

int weir_writer_configure(struct weir_stream *stream, const struct weir_stream_args *args)
{
	struct weir_topic *topic = stream->client.topic;
	struct weir_partition *part = weir_topic_partition(topic, args->partition);
	struct weir_writer *writer = &stream->writer;
	struct weir_span extras = {};
	int err;

	if (args->framing > WEIR_FRAMING_WRITES || args->acks > WEIR_ACKS_REPLICATED ||
	    args->reserved || args->headers_length > sizeof(args->headers))
		return -EINVAL;
	if (!part && args->partition != WEIR_ALL_PARTITIONS)
		return -ENXIO;
	if (args->acks == WEIR_ACKS_SYNCED && !topic->durable)
		return -EOPNOTSUPP;
	if (weir_pad(args->headers_length) >= READ_ONCE(topic->config.max_record))
		return -EMSGSIZE;
	err = args->headers_length ? copy_headers(args, &extras) : 0;

	mutex_lock(&writer->lock);
	/* Its lines stay in one partition, which is also all that fsync() covers. */
	if (!err && (writer->sender || writer->relayed) &&
	    (extras.left || (part && part != writer->part)))
		err = -EBUSY;
	if (!err && part)
		set_partition(writer, part);
	if (!err && extras.left)
		swap(extras, writer->extras);
	if (!err) {
		WRITE_ONCE(writer->framing, args->framing);
		WRITE_ONCE(writer->acks, args->acks);
		WRITE_ONCE(writer->timeout_ms, args->timeout_ms);
	}
	mutex_unlock(&writer->lock);
	kfree(extras.at);
	return err;
}

__poll_t weir_writer_poll(struct weir_stream *stream)
{
	struct weir_writer *writer = &stream->writer;
	bool ready = READ_ONCE(stream->client.topic->config.flags) & WEIR_TOPIC_DROP;

	mutex_lock(&writer->lock);
	spin_lock(&writer->part->lock);
	ready = ready || weir_queue_ready(writer->part, writer->refused ?: WEIR_BATCH_OVERHEAD);
	if (!ready)
		weir_partition_arm(writer->part, &writer->sleeper);
	spin_unlock(&writer->part->lock);
	mutex_unlock(&writer->lock);
	return ready ? EPOLLOUT | EPOLLWRNORM : 0;
}

void weir_writer_init(struct weir_stream *stream, struct weir_topic *topic, bool writable)
{
	struct weir_writer *writer = &stream->writer;
	u32 turn = writable ? atomic_fetch_inc(&topic->turn) : 0;

	mutex_init(&writer->lock);
	INIT_LIST_HEAD(&writer->lines);
	INIT_LIST_HEAD(&writer->sleeper.link);
	writer->sleeper.wait = &stream->wait;
	writer->unsynced = U64_MAX;
	writer->part = weir_topic_partition(topic, turn % weir_topic_partitions(topic));
}

void weir_writer_release(struct weir_stream *stream)
{
	weir_writer_finish(stream, NULL);
	set_partition(&stream->writer, NULL);
	weir_sender_put(stream->writer.sender);
	weir_sender_put(stream->writer.relayed);
	kfree(stream->writer.extras.at);
}
