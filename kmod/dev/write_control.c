// SPDX-License-Identifier: GPL-2.0
/* An open node's writer, apart from write() itself: its options, poll(), and waiting for acks. */

#include <linux/slab.h>

#include "base/user.h"
#include "dev/stream.h"

int weir_writer_await_append(struct weir_partition *part)
{
	int err = weir_pending_barrier(part, true);

	/* Stopping the store fails what was still pending. */
	return !err && READ_ONCE(part->abandoned) ? READ_ONCE(part->dead) : err;
}

int weir_writer_await_start(struct weir_writer *writer, struct weir_topic *stopped, bool nonblock)
{
	struct weir_stream *stream = container_of(writer, struct weir_stream, writer);
	int err = -EAGAIN;

	if (!nonblock)
		err = wait_event_interruptible(stream->wait,
					       READ_ONCE(stream->client.topic) != stopped ||
						       !READ_ONCE(stopped->awaits_start));
	/* A start moves the open nodes before it clears the flag, so read both under the lock. */
	spin_lock(&stream->topic_lock);
	if (stream->client.topic != stopped)
		err = 0;
	else if (!READ_ONCE(stopped->awaits_start))
		err = -ESHUTDOWN;
	spin_unlock(&stream->topic_lock);
	return err;
}

/* Take the writer's lock, once it has no record in a carryover, which nothing can sync. */
static int lock_for_sync(struct weir_writer *writer)
{
	for (;;) {
		struct weir_topic *stopped;
		int err;

		if (mutex_lock_killable(&writer->lock))
			return -EINTR;
		if (!writer->carried)
			return 0;
		stopped = weir_topic_get(writer->part->topic);
		mutex_unlock(&writer->lock);
		err = weir_writer_await_start(writer, stopped, false);
		weir_topic_put(stopped);
		/* A write() that syncs must not be restarted: its records have been taken. */
		if (err)
			return err == -ERESTARTSYS ? -EINTR : err;
	}
}

/*
 * Sync what this writer has written, and the records from @first on. An unfinished line is no
 * record yet.
 */
int weir_writer_sync(struct weir_writer *writer, u64 first)
{
	struct weir_partition *part;
	int err = lock_for_sync(writer);

	if (err)
		return err;
	part = writer->part;
	weir_topic_get(part->topic);
	first = min(first, writer->unsynced);
	writer->syncing++;
	writer->written = false;
	mutex_unlock(&writer->lock);

	err = weir_writer_await_append(part);
	if (!err)
		err = weir_flush_wait(part, first, MAX_SCHEDULE_TIMEOUT, TASK_KILLABLE);

	/* Everybody who waited on a failure hears of it, and then it is forgotten. */
	mutex_lock(&writer->lock);
	if (!--writer->syncing && !writer->written && (!err || err == -EIO))
		writer->unsynced = U64_MAX;
	if (!err && writer->lost)
		err = -EIO;
	writer->lost &= writer->syncing || err != -EIO;
	mutex_unlock(&writer->lock);
	weir_topic_put(part->topic);
	return err;
}

/*
 * Wait for the followers to confirm the list @written, unless there is an @err already. Frees the
 * list.
 */
int weir_writer_await_followers(struct weir_writer *writer, struct weir_partition *part,
				struct weir_written *written, int err)
{
	u32 timeout_ms = READ_ONCE(writer->timeout_ms);
	long timeout = timeout_ms ? msecs_to_jiffies(timeout_ms) : MAX_SCHEDULE_TIMEOUT;
	unsigned long began = jiffies;
	struct weir_written *next;

	err = err ?: weir_pending_barrier_within(part, true, timeout);
	for (; written; written = next) {
		long left = timeout -
			    (timeout_ms ? min_t(unsigned long, timeout, jiffies - began) : 0);

		weir_with_lock(&part->lock, list_del(&written->link));
		/* A stop fails what was still pending. */
		if (!err && written->offset == WEIR_NO_OFFSET)
			err = -ENOLINK;
		if (!err)
			err = weir_replication_wait(part, written->offset,
						    written->offset + written->count, left,
						    TASK_KILLABLE);
		next = written->next;
		weir_user_free(container_of(writer, struct weir_stream, writer)->user, written,
			       sizeof(*written));
		cond_resched();
	}
	return err;
}

int weir_writer_fsync(struct file *file, loff_t start, loff_t end, int datasync)
{
	struct weir_stream *stream = file->private_data;
	bool durable = weir_locked(&stream->topic_lock, stream->client.topic->durable);

	if (!durable || !(file->f_mode & FMODE_WRITE))
		return -EINVAL;
	/* AIO calls from the kernel's shared workers, where no signal could end the wait. */
	if (current->flags & PF_KTHREAD)
		return -EINVAL;
	return weir_writer_sync(&stream->writer, U64_MAX);
}

static void set_partition(struct weir_writer *writer, struct weir_partition *part)
{
	if (writer->part)
		weir_with_lock(&writer->part->lock, list_del_init(&writer->sleeper.link));
	writer->part = part;
}

void weir_writer_resume(struct weir_writer *writer, struct weir_topic *topic)
{
	struct weir_partition *stopped = writer->part;

	lockdep_assert_held(&writer->lock);
	set_partition(writer, weir_topic_partition(topic, stopped->index));
	/* Here, so that its next write cannot overtake them. */
	weir_carryover_move(stopped, writer->part);
	writer->carried = false;
	writer->lost |= writer->unsynced != U64_MAX &&
			(stopped->abandoned || stopped->flusher.unclean ||
			 writer->unsynced < stopped->flusher.bad_end ||
			 READ_ONCE(writer->part->dead));
	/* The store may be an older copy. */
	if (writer->unsynced != U64_MAX)
		writer->unsynced = min(writer->unsynced, READ_ONCE(writer->part->tail.end));
}

static int copy_headers(const struct weir_stream_args *args, struct weir_span *extras)
{
	struct weir_record_view record = { .flags = WEIR_RECORD_HEADERS };
	u8 *copy = kzalloc(sizeof(args->headers), GFP_KERNEL_ACCOUNT);

	if (!copy)
		return -ENOMEM;
	memcpy(copy, args->headers, args->headers_length);
	*extras = (struct weir_span){ copy, weir_pad(args->headers_length) };
	if (!weir_extras_parse(*extras, &record))
		return -EBADMSG;
	return weir_headers_name_delay(record.headers) ? -EOPNOTSUPP : 0;
}

int weir_writer_configure(struct weir_stream *stream, struct weir_topic *topic,
			  const struct weir_stream_args *args)
{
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
	if (!err && topic != stream->client.topic)
		err = -ESHUTDOWN;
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
	bool ready;

	mutex_lock(&writer->lock);
	spin_lock(&writer->part->lock);
	ready = weir_topic_has(stream->client.topic, WEIR_TOPIC_DROP) ||
		(!READ_ONCE(stream->client.topic->awaits_start) &&
		 weir_pending_ready(writer->part, writer->refused ?: WEIR_BATCH_OVERHEAD));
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
	set_partition(&stream->writer, NULL);
	weir_sender_put(stream->writer.sender);
	weir_sender_put(stream->writer.relayed);
	kfree(stream->writer.extras.at);
}
