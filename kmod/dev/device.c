// SPDX-License-Identifier: GPL-2.0
/* The char device: what opening a topic's node gives. */

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "base/user.h"
#include "dev/handle.h"
#include "dev/stream.h"
#include "keys/get.h"
#include "log/pipe_ends.h"
#include "store/catalog.h"
#include "store/restart.h"
#include "txn/journal.h"

static void stream_notify(struct weir_client *client, enum weir_notice notice)
{
	struct weir_stream *stream = container_of(client, struct weir_stream, client);

	if (notice == WEIR_NOTICE_STOPPING)
		weir_writer_split_lines(stream);
	else
		wake_up_all(&stream->wait);
}

static void stream_hold(struct weir_client *client, struct weir_topic *topic)
{
	weir_reader_hold(container_of(client, struct weir_stream, client), topic);
}

static void stream_resume(struct weir_client *client, struct weir_topic *topic)
{
	struct weir_stream *stream = container_of(client, struct weir_stream, client);

	mutex_lock(&stream->writer.lock);
	weir_writer_resume(&stream->writer, topic);
	weir_with_lock(&stream->topic_lock, WRITE_ONCE(client->topic, topic));
	mutex_unlock(&stream->writer.lock);
	wake_up_all(&stream->wait);
}

static struct weir_stream *stream_alloc(void)
{
	struct weir_stream *stream = kzalloc(sizeof(*stream), GFP_KERNEL_ACCOUNT);
	struct weir_user *user = weir_user_current();
	int err = stream && user ? weir_user_charge(user, WEIR_HANDLES, 1) : -ENOMEM;

	if (err) {
		weir_user_put(user);
		kfree(stream);
		return ERR_PTR(err);
	}
	stream->user = user;
	return stream;
}

static void stream_free(struct weir_stream *stream)
{
	weir_user_uncharge(stream->user, WEIR_HANDLES, 1);
	weir_user_put(stream->user);
	kfree(stream);
}

static void stream_attach(struct weir_stream *stream, struct file *file, struct weir_topic *topic,
			  enum weir_pipe_end end)
{
	stream->file = file;
	stream->end = end;
	/* The maker of an anonymous topic still has both ends, so this cannot fail. */
	weir_pipe_end_get(topic, end);
	spin_lock_init(&stream->topic_lock);
	init_waitqueue_head(&stream->wait);
	weir_writer_init(stream, topic, file->f_mode & FMODE_WRITE);
	weir_reader_init(stream);
	stream->client.hold = stream_hold;
	stream->client.resume = stream_resume;
	stream->client.keeps_node = file->f_mode & FMODE_WRITE;
	weir_client_attach(&stream->client, topic, stream_notify);
	file->private_data = stream;
	stream_open(file_inode(file), file);
	/* sendfile() demands this of its input, for bytes that it reads again: see splice.c. */
	file->f_mode |= FMODE_LSEEK;
	/* Or io_uring reads only what poll() announces, and that announces the end of file once. */
	if (file->f_mode & FMODE_READ)
		file->f_mode |= FMODE_NOWAIT;
}

struct file *weir_device_open_end(struct weir_topic *topic, enum weir_pipe_end end)
{
	int mode = end == WEIR_PIPE_READ ? O_RDONLY : topic->direct ? O_RDWR : O_WRONLY;
	struct file *file = anon_inode_getfile("[weir]", &weir_device_fops, NULL, mode);
	struct weir_stream *stream;

	if (IS_ERR(file))
		return file;
	stream = stream_alloc();
	if (IS_ERR(stream)) {
		fput(file);
		return ERR_CAST(stream);
	}
	stream_attach(stream, file, topic, end);
	return file;
}

static int device_open(struct inode *inode, struct file *file)
{
	struct weir_stream *stream = stream_alloc();
	struct weir_topic *topic;
	int err = -ENODEV;

	if (IS_ERR(stream))
		return PTR_ERR(stream);
	if (down_read_killable(&weir_restart_lock)) {
		stream_free(stream);
		return -EINTR;
	}
	topic = weir_catalog_by_minor(iminor(inode)) ?: weir_restart_find(iminor(inode));
	/* A script opens /dev/stderr for each line, also while the store is stopped. */
	if (topic)
		err = topic->awaits_start && !(file->f_mode & FMODE_WRITE) ? -ESHUTDOWN : 0;
	if (!err)
		stream_attach(stream, file, topic, WEIR_PIPE_ENDS);
	up_read(&weir_restart_lock);
	if (topic)
		weir_topic_put(topic);
	if (err)
		stream_free(stream);
	return err;
}

static int device_flush(struct file *file, fl_owner_t table)
{
	struct weir_stream *stream = file->private_data;

	/* A shell closes a copy after every command, in the middle of a line or not. */
	if (!list_empty_careful(&stream->writer.lines) && weir_is_last_close(file, table))
		weir_writer_finish(stream, task_tgid(current));
	return 0;
}

static int device_release(struct inode *inode, struct file *file)
{
	struct weir_stream *stream = file->private_data;
	bool named = S_ISCHR(inode->i_mode);
	struct weir_topic *topic;

	if (!stream)
		return 0;

	/* Append its unfinished lines while it is still a client, so that a stop waits for them. */
	weir_writer_finish(stream, NULL);
	if (named)
		down_read(&weir_restart_lock);
	topic = weir_stream_topic(stream);
	weir_client_detach(&stream->client);
	if (named)
		up_read(&weir_restart_lock);
	weir_writer_release(stream);
	weir_reader_release(stream);
	weir_pipe_end_put(topic, stream->end);
	weir_topic_put(topic);
	stream_free(stream);
	return 0;
}

static loff_t device_llseek(struct file *file, loff_t offset, int whence)
{
	return -ESPIPE;
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct weir_stream *stream = file->private_data;
	__poll_t wanted = poll_requested_events(table), events = 0;
	bool reads = (file->f_mode & FMODE_READ) && (wanted & (EPOLLIN | EPOLLRDNORM));
	bool writes = file->f_mode & FMODE_WRITE, ended;

	poll_wait(file, &stream->wait, table);
	/* A stop is no end for a writer, whose event loop would close the node. */
	spin_lock(&stream->topic_lock);
	ended = READ_ONCE(stream->client.topic->dead) &&
		(reads || !writes || !READ_ONCE(stream->client.topic->awaits_start));
	spin_unlock(&stream->topic_lock);
	if (ended)
		return EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP;
	if (reads)
		events |= weir_reader_poll(stream);
	if (writes && (wanted & (EPOLLOUT | EPOLLWRNORM)))
		events |= weir_writer_poll(stream);
	return events;
}

/* An ioctl's object. It keeps one topic, even if the store is stopped and started meanwhile. */
struct call {
	struct file *file;
	struct weir_topic *topic;
};

static struct file *file_of(const struct call *call)
{
	return call->file;
}

static struct weir_stream *stream_of(const struct call *call)
{
	return call->file->private_data;
}

static struct weir_topic *topic_of(const struct call *call)
{
	return call->topic;
}

static int do_info(void *call, union weir_args *args)
{
	if (args->info.topic)
		return -EBADF;
	weir_topic_describe(topic_of(call), &args->info);
	return 0;
}

static int do_stream(void *call, union weir_args *args)
{
	return weir_writer_configure(stream_of(call), topic_of(call), &args->stream);
}

static int do_relay(void *call, union weir_args *args)
{
	return weir_writer_relay(file_of(call), &args->relay);
}

static int do_seek(void *call, union weir_args *args)
{
	/*
	 * A producer may ask for the oldest offset, to learn whether its records are still there.
	 */
	if (!(file_of(call)->f_mode & FMODE_READ) &&
	    (!(args->seek.flags & WEIR_SEEK_QUERY) || args->seek.whence != WEIR_SEEK_EARLIEST))
		return -EBADF;
	return weir_reader_seek(stream_of(call), topic_of(call), &args->seek);
}

static int do_gap(void *call, union weir_args *args)
{
	return weir_reader_gap(stream_of(call), &args->gap);
}

static int do_producer(void *call, union weir_args *args)
{
	return weir_producer_create(file_of(call), &args->producer);
}

static int do_consumer(void *call, union weir_args *args)
{
	return weir_consumer_create(file_of(call), &args->consumer);
}

static int do_jobs(void *call, union weir_args *args)
{
	return weir_jobs(topic_of(call), &args->jobs);
}

static int do_committed(void *call, union weir_args *args)
{
	return weir_offsets_committed(topic_of(call), &args->committed);
}

static int do_get(void *call, union weir_args *args)
{
	return weir_key_get(topic_of(call), stream_of(call)->user, &args->get);
}

static int do_compact(void *call, union weir_args *args)
{
	return weir_compact_now(topic_of(call), &args->compact);
}

static int do_reset(void *call, union weir_args *args)
{
	struct weir_topic *topic = topic_of(call);
	bool deletes = args->reset.flags & WEIR_RESET_DELETE;
	int err;

	/*
	 * Refuse an unread partition: a later replay could apply transaction inputs over the reset.
	 */
	for (u32 i = 0; i < weir_topic_partitions(topic); i++)
		if (weir_topic_partition(topic, i)->unread &&
		    (args->reset.partition == WEIR_ALL_PARTITIONS || args->reset.partition == i))
			return -EIO;
	err = weir_reset(topic, &args->reset);
	if (err || !deletes || !weir_topic_on_disk(topic))
		return err;
	/* Checkpoint the journal, or a replay would bring the deleted group back. */
	return weir_journal_checkpoint();
}

enum {
	NEEDS_READ = 1,
	NEEDS_WRITE = 2,
	LIKE_WRITE = 4, /* it goes on through a stop as write() does */
};

static const struct weir_ioctl ioctls[] = { { WEIR_IOC_INFO, 0, do_info },
					    { WEIR_IOC_STREAM, NEEDS_WRITE, do_stream },
					    { WEIR_IOC_RELAY, NEEDS_WRITE | LIKE_WRITE, do_relay },
					    { WEIR_IOC_SEEK, 0, do_seek },
					    { WEIR_IOC_GAP, NEEDS_READ, do_gap },
					    { WEIR_IOC_PRODUCER, NEEDS_WRITE, do_producer },
					    { WEIR_IOC_CONSUMER, NEEDS_READ, do_consumer },
					    { WEIR_IOC_RESET, NEEDS_READ, do_reset },
					    { WEIR_IOC_JOBS, NEEDS_READ, do_jobs },
					    { WEIR_IOC_COMMITTED, NEEDS_READ, do_committed },
					    { WEIR_IOC_GET, NEEDS_READ, do_get },
					    { WEIR_IOC_COMPACT, NEEDS_WRITE, do_compact },
					    {} };

static long device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	const struct weir_ioctl *ioctl = weir_ioctl_find(ioctls, cmd);
	struct call call = { file };
	long result;

	if (!ioctl)
		return -ENOTTY;
	if (((ioctl->needs & NEEDS_READ) && !(file->f_mode & FMODE_READ)) ||
	    ((ioctl->needs & NEEDS_WRITE) && !(file->f_mode & FMODE_WRITE)))
		return -EBADF;
	call.topic = weir_stream_topic(file->private_data);
	result = ioctl->needs & LIKE_WRITE ? 0 : READ_ONCE(call.topic->dead);
	result = result ?: weir_ioctl_call(ioctl, &call, cmd, arg);
	weir_topic_put(call.topic);
	return result;
}

const struct file_operations weir_device_fops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.flush = device_flush,
	.release = device_release,
	.llseek = device_llseek,
	.read_iter = weir_reader_read,
	.write_iter = weir_writer_write,
	.splice_read = weir_splice_read,
	.splice_write = iter_file_splice_write,
	.fsync = weir_writer_fsync,
	.poll = device_poll,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};
