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
#include "txn/journal.h"

static void stream_notify(struct weir_client *client, enum weir_notice notice)
{
	struct weir_stream *stream = container_of(client, struct weir_stream, client);

	if (notice == WEIR_NOTICE_STOPPING)
		weir_writer_finish(stream, NULL);
	else
		wake_up_all(&stream->wait);
}

static int open_stream(struct file *file, struct weir_topic *topic, enum weir_pipe_end end)
{
	struct weir_stream *stream = kzalloc(sizeof(*stream), GFP_KERNEL_ACCOUNT);
	struct weir_user *user = weir_user_current();
	int err = stream && user ? weir_user_charge(user, WEIR_HANDLES, 1) : -ENOMEM;

	if (err) {
		weir_user_put(user);
		kfree(stream);
		return err;
	}
	stream->file = file;
	stream->user = user;
	stream->end = end;
	/* The maker of an anonymous topic still has both ends, so this cannot fail. */
	weir_pipe_end_get(topic, end);
	init_waitqueue_head(&stream->wait);
	weir_writer_init(stream, topic, file->f_mode & FMODE_WRITE);
	weir_reader_init(stream);
	weir_client_attach(&stream->client, topic, stream_notify);
	file->private_data = stream;
	stream_open(file_inode(file), file);
	/* sendfile() demands this of its input, for bytes that it reads again: see splice.c. */
	file->f_mode |= FMODE_LSEEK;
	return 0;
}

struct file *weir_device_open_end(struct weir_topic *topic, enum weir_pipe_end end)
{
	int mode = end == WEIR_PIPE_READ ? O_RDONLY : topic->direct ? O_RDWR : O_WRONLY;
	struct file *file = anon_inode_getfile("[weir]", &weir_device_fops, NULL, mode);
	int err = IS_ERR(file) ? 0 : open_stream(file, topic, end);

	if (!err)
		return file;
	fput(file);
	return ERR_PTR(err);
}

static int device_open(struct inode *inode, struct file *file)
{
	struct weir_topic *topic = weir_catalog_by_minor(iminor(inode));
	int err;

	if (!topic)
		return -ENODEV;
	err = open_stream(file, topic, WEIR_PIPE_ENDS);
	weir_topic_put(topic);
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
	struct weir_topic *topic;

	if (!stream)
		return 0;
	topic = weir_topic_get(stream->client.topic);

	/* Append its unfinished lines while it is still a client, so that a stop waits for them. */
	weir_writer_finish(stream, NULL);
	weir_client_detach(&stream->client);
	weir_writer_release(stream);
	weir_reader_release(stream);
	weir_pipe_end_put(topic, stream->end);
	weir_topic_put(topic);
	weir_user_uncharge(stream->user, WEIR_HANDLES, 1);
	weir_user_put(stream->user);
	kfree(stream);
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

	poll_wait(file, &stream->wait, table);
	if (READ_ONCE(stream->client.topic->dead))
		return EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP;
	if ((file->f_mode & FMODE_READ) && (wanted & (EPOLLIN | EPOLLRDNORM)))
		events |= weir_reader_poll(stream);
	if ((file->f_mode & FMODE_WRITE) && (wanted & (EPOLLOUT | EPOLLWRNORM)))
		events |= weir_writer_poll(stream);
	return events;
}

static struct weir_stream *stream_of(struct file *file)
{
	return file->private_data;
}

static int do_info(void *file, union weir_args *args)
{
	if (args->info.topic)
		return -EBADF;
	weir_topic_describe(weir_stream_topic(file), &args->info);
	return 0;
}

static int do_stream(void *file, union weir_args *args)
{
	return weir_writer_configure(stream_of(file), &args->stream);
}

static int do_relay(void *file, union weir_args *args)
{
	return weir_writer_relay(file, &args->relay);
}

static int do_seek(void *file, union weir_args *args)
{
	/*
	 * A producer may ask for the oldest offset, to learn whether its records are still there.
	 */
	if (!(((struct file *)file)->f_mode & FMODE_READ) &&
	    (!(args->seek.flags & WEIR_SEEK_QUERY) || args->seek.whence != WEIR_SEEK_EARLIEST))
		return -EBADF;
	return weir_reader_seek(stream_of(file), &args->seek);
}

static int do_gap(void *file, union weir_args *args)
{
	return weir_reader_gap(stream_of(file), &args->gap);
}

static int do_producer(void *file, union weir_args *args)
{
	return weir_producer_create(file, &args->producer);
}

static int do_consumer(void *file, union weir_args *args)
{
	return weir_consumer_create(file, &args->consumer);
}

static int do_jobs(void *file, union weir_args *args)
{
	return weir_jobs(weir_stream_topic(file), &args->jobs);
}

static int do_committed(void *file, union weir_args *args)
{
	return weir_offsets_committed(weir_stream_topic(file), &args->committed);
}

static int do_get(void *file, union weir_args *args)
{
	return weir_key_get(weir_stream_topic(file), stream_of(file)->user, &args->get);
}

static int do_compact(void *file, union weir_args *args)
{
	return weir_compact_now(weir_stream_topic(file), &args->compact);
}

static int do_reset(void *file, union weir_args *args)
{
	struct weir_topic *topic = weir_stream_topic(file);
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
	NEEDS_WRITE = 2
};

static const struct weir_ioctl ioctls[] = { { WEIR_IOC_INFO, 0, do_info },
					    { WEIR_IOC_STREAM, NEEDS_WRITE, do_stream },
					    { WEIR_IOC_RELAY, NEEDS_WRITE, do_relay },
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

	if (!ioctl)
		return -ENOTTY;
	if (((ioctl->needs & NEEDS_READ) && !(file->f_mode & FMODE_READ)) ||
	    ((ioctl->needs & NEEDS_WRITE) && !(file->f_mode & FMODE_WRITE)))
		return -EBADF;
	return READ_ONCE(weir_stream_topic(file)->dead) ?: weir_ioctl_call(ioctl, file, cmd, arg);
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
