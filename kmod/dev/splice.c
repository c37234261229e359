// SPDX-License-Identifier: GPL-2.0
/*
 * splice() and sendfile() from a node, which give the same bytes as read().
 *
 * The kernel's own helper is made for files. It would wait for records with the pipe locked, which
 * keeps out the pipe's reader. And sendfile() to anything but a pipe goes through a private pipe,
 * drops what the output does not take, and expects to read that again at the file's position.
 */

#include <linux/pipe_fs_i.h>
#include <linux/sched/signal.h>
#include <linux/splice.h>

#include "dev/stream.h"

static bool is_full(const struct pipe_inode_info *pipe)
{
	return pipe_full(pipe->head, pipe->tail, pipe->max_usage);
}

static bool is_private(const struct pipe_inode_info *pipe)
{
	return pipe == current->splice_pipe;
}

/* Copy up to @length bytes of the reader's buffer to @pipe, which has room and a reader. */
static ssize_t fill_pipe(struct weir_reader *reader, struct pipe_inode_info *pipe, size_t length)
{
	size_t total = 0;

	while (total < length && reader->place.pending && !is_full(pipe)) {
		struct pipe_buffer buffer = { .page = alloc_page(GFP_KERNEL_ACCOUNT),
					      .ops = &nosteal_pipe_buf_ops };
		struct kvec vector = { .iov_len = min_t(size_t, length - total, PAGE_SIZE) };
		struct iov_iter to;

		if (!buffer.page)
			return total ?: -ENOMEM;
		vector.iov_base = page_address(buffer.page);
		iov_iter_kvec(&to, ITER_DEST, &vector, 1, vector.iov_len);
		buffer.len = weir_reader_copy(reader, &to);
		total += buffer.len;
		if (buffer.len)
			add_to_pipe(pipe, &buffer);
		else
			put_page(buffer.page);
	}
	return total;
}

/* @midway is for a sendfile() that has sent some bytes already, and so will return only those. */
static ssize_t splice_once(struct weir_stream *stream, loff_t *position,
			   struct pipe_inode_info *pipe, size_t length, bool midway)
{
	struct weir_reader *reader = &stream->reader;
	struct weir_spliced *spliced = &reader->spliced;
	struct iov_iter limit;
	ssize_t result;

	weir_reader_take_back(reader, *position);
	if (spliced->loss_told)
		spliced->loss = 0;
	iov_iter_discard(&limit, ITER_DEST, length);
	do {
		result = spliced->loss ?: weir_reader_prepare(stream, &limit, !midway);
		if (result == -EPIPE || result == -EBADMSG) {
			spliced->loss = result;
			spliced->loss_told = !midway;
		}
		if (result)
			return result;
		spliced->place = reader->place;
		result = fill_pipe(reader, pipe, iov_iter_count(&limit));
	} while (!result);
	if (result < 0)
		return result;
	spliced->position = *position;
	WRITE_ONCE(spliced->length, is_private(pipe) ? result : 0);
	*position += result;
	return result;
}

/* Sleep until there may be records. After a result of 0, @pipe has room. */
static int wait_unlocked(struct weir_stream *stream, struct pipe_inode_info *pipe, bool nonblock)
{
	/*
	 * Some kernels keep the output's file system from freezing throughout a sendfile(). To let a
	 * freeze in, that call is restarted every second.
	 */
	long timeout = is_private(pipe) ? HZ : MAX_SCHEDULE_TIMEOUT;
	int err;

	pipe_unlock(pipe);
	err = weir_reader_wait(stream, nonblock ? 0 : timeout);
	pipe_lock(pipe);
	/* io_uring's workers restart no call. */
	if (nonblock || (current->flags & PF_IO_WORKER))
		return err ?: (is_full(pipe) ? -EAGAIN : 0);
	/* If another writer has filled the pipe, the restarted call waits for room. */
	return err == -EAGAIN || (!err && is_full(pipe)) ? restart_syscall() : err;
}

ssize_t weir_splice_read(struct file *file, loff_t *position, struct pipe_inode_info *pipe,
			 size_t length, unsigned int flags)
{
	bool nonblock = (file->f_flags & O_NONBLOCK) || (flags & SPLICE_F_NONBLOCK);
	bool midway = is_private(pipe) && *position != READ_ONCE(file->f_pos);
	struct weir_stream *stream = file->private_data;
	ssize_t result = 0;

	while (length && !result) {
		if (!pipe->readers) {
			send_sig(SIGPIPE, current, 0);
			return -EPIPE;
		}
		if (mutex_lock_interruptible(&stream->reader.lock))
			return -ERESTARTSYS;
		result = splice_once(stream, position, pipe, length, midway);
		mutex_unlock(&stream->reader.lock);
		if (result == -ENODATA || (result == -EAGAIN && midway))
			return 0;
		if (result == -EAGAIN)
			result = wait_unlocked(stream, pipe, nonblock);
	}
	return result;
}
