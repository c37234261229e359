// SPDX-License-Identifier: GPL-2.0
/* write() on a node: bytes into lines, and lines into records. */

#include <linux/slab.h>
#include <linux/uio.h>

#include "flush.h"
#include "queue.h"
#include "stream.h"
#include "user.h"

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
};

/* Records: @head's bytes and @first of @text, then each further line of @text. */
struct cut {
	struct weir_fill fill;
	const struct line *head;
	const u8 *text;
	u32 first;
	u32 flags; /* of the first */
	u32 taken; /* of @text, with newlines */
};

static u32 record_length(u32 value_length)
{
	return sizeof(struct weir_record_header) + weir_pad(value_length);
}

/* Returns where the value goes, with its padding already cleared. */
static u8 *start_record(void *to, u32 length, u32 flags)
{
	struct weir_record_header *header = to;

	*(u64 *)(to + record_length(length) - 8) = 0;
	header->value_length = cpu_to_le32(length);
	header->info = cpu_to_le32(flags);
	return to + sizeof(*header);
}

static void encode_cut(const struct weir_fill *fill, void *to)
{
	const struct cut *cut = container_of(fill, struct cut, fill);
	u32 held = cut->head ? cut->head->length : 0;
	u8 *value = start_record(to, held + cut->first, cut->flags);

	if (held)
		memcpy(value, cut->head->data, held);
	if (cut->first)
		memcpy(value + held, cut->text, cut->first);
	to += record_length(held + cut->first);

	for (u32 at = cut->first + 1; at < cut->taken;) {
		u32 length = (u8 *)memchr(cut->text + at, '\n', cut->taken - at) - (cut->text + at);

		memcpy(start_record(to, length, 0), cut->text + at, length);
		to += record_length(length);
		at += length + 1;
	}
}

static struct cut one_record(const struct line *head, const u8 *text, u32 length, u32 flags)
{
	return (struct cut){
		.fill = { record_length((head ? head->length : 0) + length), 1, encode_cut },
		.head = head,
		.text = text,
		.first = length,
		.flags = flags,
		.taken = length,
	};
}

/* Add the whole lines that follow, while they fit the batch. */
static void add_lines(struct cut *cut, u32 size, u32 max_record, u32 batch_limit)
{
	while (cut->taken < size) {
		const u8 *line = cut->text + cut->taken;
		const u8 *newline = memchr(line, '\n', size - cut->taken);

		if (!newline || newline - line > max_record ||
		    cut->fill.length + record_length(newline - line) > batch_limit)
			return;
		cut->fill.length += record_length(newline - line);
		cut->fill.count++;
		cut->taken += newline - line + 1;
	}
}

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

static int queue_cut(struct weir_writer *writer, struct weir_sender *sender, const struct cut *cut,
		     enum weir_admission admission)
{
	u64 end;
	int err = weir_queue_write(writer->part, sender, &cut->fill, admission, &writer->sleeper,
				   &end);

	if (!err) {
		writer->unsynced = min(writer->unsynced, end);
		writer->written = true;
	}
	WRITE_ONCE(writer->refused, err == -EAGAIN ? sender->length + cut->fill.length : 0);
	return err;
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

/* What one write() goes by, whatever is altered meanwhile. */
struct terms {
	u32 max_record;
	bool whole;
	bool drop;
	bool nonblock;
	u64 first; /* out: none of its records has a lower offset */
};

/* Take one batch's worth of @text, or nothing. Returns how much. */
static int take_some(struct weir_writer *writer, struct terms *terms, const u8 *text, u32 size)
{
	struct cut cut = one_record(NULL, text, size, 0);
	struct line *line = NULL;
	int err = refresh_sender(writer);

	if (err)
		return err;
	if (!terms->whole) {
		const u8 *newline = memchr(text, '\n', size);
		u32 first = newline ? newline - text : size;
		u32 room = terms->max_record;

		line = find_line(writer, writer->sender->process);
		room -= line ? min(line->length, room) : 0;
		if (first <= room && !newline && hold(writer, &line, text, size))
			return size;
		if (first > room || !newline) {
			cut = one_record(line, text, min(first, room), WEIR_RECORD_CONTINUED);
		} else {
			cut = one_record(line, text, first, 0);
			cut.taken++;
			add_lines(&cut, size, terms->max_record,
				  weir_queue_batch_limit(writer->part));
		}
	}
	err = queue_cut(writer, writer->sender, &cut,
			terms->drop || terms->nonblock ? WEIR_ADMIT_LIKELY : WEIR_ADMIT_SURE);
	if (err && terms->drop && !READ_ONCE(writer->part->dead)) {
		weir_queue_count_dropped(writer->part, cut.fill.count);
		err = 0;
	}
	if (err)
		return err;
	terms->first = min(terms->first, writer->unsynced);
	free_line(line);
	return cut.taken;
}

/* Returns an error only if nothing was taken; else it will come again. */
static ssize_t take_all(struct weir_writer *writer, struct terms *terms, const u8 *text, u32 size)
{
	u32 done = 0;
	int result;

	do {
		struct weir_partition *part;
		u32 refused;

		if (mutex_lock_killable(&writer->lock))
			return done ?: -EINTR;
		result = take_some(writer, terms, text + done, size - done);
		part = writer->part;
		refused = writer->refused;
		mutex_unlock(&writer->lock);

		if (result >= 0)
			done += result;
		else if (result == -EAGAIN && !terms->nonblock)
			result = weir_queue_wait_room(part, refused) ?: -EAGAIN;
		else
			break;
	} while (result == -EAGAIN || (result >= 0 && done < size));
	return done ?: (ssize_t)min(result, 0);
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
		if (taken < 0)
			return total ?: taken;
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

	err = weir_queue_barrier(part, true);
	if (!err)
		err = weir_flush_wait(part, first, MAX_SCHEDULE_TIMEOUT, TASK_KILLABLE);
	/* Stopping the store fails what was still queued. */
	if (!err && READ_ONCE(part->abandoned))
		err = READ_ONCE(part->dead);

	/* Everybody who waited on a failure hears of it, and then it is forgotten. */
	mutex_lock(&writer->lock);
	if (!--writer->syncing && !writer->written && (!err || err == -EIO))
		writer->unsynced = U64_MAX;
	mutex_unlock(&writer->lock);
	return err;
}

ssize_t weir_writer_write(struct kiocb *iocb, struct iov_iter *from)
{
	struct weir_stream *stream = iocb->ki_filp->private_data;
	struct weir_topic *topic = stream->client.topic;
	enum weir_framing framing = READ_ONCE(stream->writer.framing);
	u32 flags = READ_ONCE(topic->config.flags);
	struct terms terms = {
		.max_record = READ_ONCE(topic->config.max_record),
		.whole = framing ? framing == WEIR_FRAMING_WRITES : flags & WEIR_TOPIC_WHOLE_WRITES,
		/* One who asks for durability has chosen to wait. */
		.drop = (flags & WEIR_TOPIC_DROP) && !iocb_is_dsync(iocb),
		.nonblock = iocb->ki_filp->f_flags & O_NONBLOCK,
		.first = U64_MAX,
	};
	ssize_t written = READ_ONCE(topic->dead);

	if (written)
		return written;
	if (iocb_is_dsync(iocb) && !weir_topic_on_disk(topic))
		return -EINVAL;
	if (terms.whole && iov_iter_count(from) > terms.max_record)
		return -EMSGSIZE;
	if (!terms.whole && !iov_iter_count(from))
		return 0;
	written = write_buffered(stream, &terms, from);
	if (written < 0 || !iocb_is_dsync(iocb))
		return written;
	return sync_from(&stream->writer, terms.first) ?: written;
}

int weir_writer_fsync(struct file *file, loff_t start, loff_t end, int datasync)
{
	struct weir_stream *stream = file->private_data;

	if (!weir_topic_on_disk(stream->client.topic) || !(file->f_mode & FMODE_WRITE))
		return -EINVAL;
	return sync_from(&stream->writer, U64_MAX);
}

void weir_writer_finish(struct weir_stream *stream, struct pid *process)
{
	struct weir_writer *writer = &stream->writer;
	struct line *line, *next;

	mutex_lock(&writer->lock);
	list_for_each_entry_safe(line, next, &writer->lines, link) {
		struct cut cut = one_record(line, NULL, 0, WEIR_RECORD_UNTERMINATED);

		if (process && line->sender->process != process)
			continue;
		if (line->length && queue_cut(writer, line->sender, &cut, WEIR_ADMIT_LAST))
			weir_queue_count_dropped(writer->part, 1);
		free_line(line);
	}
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

int weir_writer_configure(struct weir_stream *stream, const struct weir_stream_args *args)
{
	struct weir_partition *part = weir_topic_partition(stream->client.topic, args->partition);
	struct weir_writer *writer = &stream->writer;
	int err = 0;

	if (args->framing > WEIR_FRAMING_WRITES)
		return -EINVAL;
	if (!part && args->partition != WEIR_ALL_PARTITIONS)
		return -ENXIO;
	mutex_lock(&writer->lock);
	/* Its lines stay in one partition, which is also all that fsync() covers. */
	if (part && part != writer->part && writer->sender)
		err = -EBUSY;
	else if (part)
		set_partition(writer, part);
	if (!err)
		WRITE_ONCE(writer->framing, args->framing);
	mutex_unlock(&writer->lock);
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
}
