/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_STREAM_H
#define WEIR_STREAM_H

#include <linux/poll.h>

#include "dev/eof.h"
#include "read/cursor.h"

/* What became of the earlier pieces of a relayed message. */
enum weir_relay_state {
	WEIR_RELAY_BETWEEN_MESSAGES,
	WEIR_RELAY_STORING,
	WEIR_RELAY_DROPPING,
};

/* What write() keeps for an open node. */
struct weir_writer {
	struct mutex lock; /* never held across a wait for room, or a user fault */
	struct weir_partition *part;
	enum weir_framing framing;
	enum weir_acks acks;
	u32 timeout_ms;
	struct weir_sender *sender; /* the last to write */
	struct weir_sender *relayed; /* the last that a relay spoke for */
	enum weir_relay_state relay_state;
	enum weir_drop_cause relay_cause; /* for WEIR_RELAY_DROPPING */
	struct weir_span extras; /* for every record; fixed once there is a sender */
	struct list_head lines; /* unfinished, one for each process */
	u64 unsynced; /* the lowest offset that a record written since the last fsync() can have */
	u32 syncing; /* fsync() calls under way */
	bool written; /* a record was written since the last fsync() began */
	bool carried; /* some of its records are in the stopped partition's carryover */
	bool lost; /* a stop failed to sync its records, and no fsync() has said so yet */
	u32 refused; /* the size that last met EAGAIN */
	struct weir_sleeper sleeper; /* for poll() */
};

/* Records that agree in all of these fields can be pieces of one line. */
struct weir_line_id {
	u32 partition;
	__le32 pid;
	__le32 uid;
	u32 headers_crc;
};

/* How far a reader has come in its buffer. */
struct weir_read_place {
	struct weir_span batches; /* still to be opened */
	struct weir_span records; /* still to be given */
	const struct weir_batch_header *batch; /* the batch and the record that @value is from */
	const struct weir_record_header *record;
	struct weir_span value;
	bool pending; /* @value, or at least its newline, is still to be given */
	bool mid_line; /* the last value was a piece of @line, and has had no newline */
	bool skipped; /* records were lost or sought past since that piece */
	struct weir_line_id line;
	u64 offset; /* of the first of @records */
	u64 wanted; /* records before this are skipped */
};

/* What the last splice() or sendfile() has left open. */
struct weir_spliced {
	/* sendfile() was given @length bytes from @place on, and may not have sent them all. */
	struct weir_read_place place;
	loff_t position; /* of the file, at @place */
	u32 length;
	/*
	 * The errno of a loss. sendfile() hides one that comes after its first bytes, so the next
	 * call gives it. A read() gives it even if it was told, since programs fall back to read()
	 * after any error.
	 */
	int loss;
	bool loss_told;
};

/* What read() keeps for an open node. */
struct weir_reader {
	struct mutex lock; /* never held across a wait for records */
	struct mutex attach_lock; /* for changing @cursors, and for poll() to use them */
	struct weir_topic *topic; /* of @cursors, with a reference; changes under both locks */
	struct xarray cursors;
	u32 attached;
	/* After a start: cursors that keep its place until it reads again. Under @attach_lock. */
	struct xarray successors;
	struct weir_topic *next_topic; /* of @successors, with a reference */
	bool started; /* it has attached once, so any further partition is a new one */
	u32 turn; /* the partition that @buffer came from */
	u8 *buffer; /* whole batches, validated */
	u32 buffer_size;
	struct weir_read_place place;
	struct weir_gap gap;
	struct weir_spliced spliced;
	struct weir_eof eof;
};

/* An open node. */
struct weir_stream {
	/* Its topic changes at a start of the store, under both @topic_lock and the writer's lock. */
	struct weir_client client;
	spinlock_t topic_lock;
	struct file *file;
	enum weir_pipe_end end; /* of an anonymous topic */
	struct weir_user *user;
	wait_queue_head_t wait;
	struct weir_writer writer;
	struct weir_reader reader;
};

/* In write.c. */

ssize_t weir_writer_write(struct kiocb *iocb, struct iov_iter *from);
int weir_writer_relay(struct file *file, const struct weir_relay *relay);
/* Append the unfinished line of @process, or of everybody. */
void weir_writer_finish(struct weir_stream *stream, struct pid *process);
/* The store is stopping: append what there is of each line, as a piece that the rest will join. */
void weir_writer_split_lines(struct weir_stream *stream);

/* In write_control.c. */

void weir_writer_init(struct weir_stream *stream, struct weir_topic *topic, bool writable);
int weir_writer_configure(struct weir_stream *stream, struct weir_topic *topic,
			  const struct weir_stream_args *args);
__poll_t weir_writer_poll(struct weir_stream *stream);
int weir_writer_await_append(struct weir_partition *part);
int weir_writer_sync(struct weir_writer *writer, u64 first);
int weir_writer_await_followers(struct weir_writer *writer, struct weir_partition *part,
				struct weir_written *written, int err);
int weir_writer_fsync(struct file *file, loff_t start, loff_t end, int datasync);
/* Wait for a start to replace the @stopped topic. -ESHUTDOWN if none will. */
int weir_writer_await_start(struct weir_writer *writer, struct weir_topic *stopped, bool nonblock);
/* Go on in @topic, which takes the stopped one's place. Needs the writer's lock. */
void weir_writer_resume(struct weir_writer *writer, struct weir_topic *topic);
/* Its unfinished lines must be gone: see weir_writer_finish(). */
void weir_writer_release(struct weir_stream *stream);

/* In read.c. */

void weir_reader_init(struct weir_stream *stream);
ssize_t weir_reader_read(struct kiocb *iocb, struct iov_iter *to);
int weir_reader_seek(struct weir_stream *stream, struct weir_topic *topic, struct weir_seek *seek);
int weir_reader_gap(struct weir_stream *stream, struct weir_gap *gap);
__poll_t weir_reader_poll(struct weir_stream *stream);
/* Keep the reader's place in @topic, which is about to replace the stopped one. */
void weir_reader_hold(struct weir_stream *stream, struct weir_topic *topic);
void weir_reader_release(struct weir_stream *stream);
/* Sleep until there may be something to read. -EAGAIN after @timeout, which may be 0. */
int weir_reader_wait(struct weir_stream *stream, long timeout);

/* The steps of a read, for splice.c. They need the reader's lock. */

/* Return to the buffer what the last sendfile() did not send, as the file's @position shows. */
void weir_reader_take_back(struct weir_reader *reader, loff_t position);
/*
 * Have a value in the buffer; this may shorten @to. -EAGAIN if there is none yet. -ENODATA at the
 * end of file, which with @tell_end the caller passes on.
 */
int weir_reader_prepare(struct weir_stream *stream, struct iov_iter *to, bool tell_end);
/* Copy values until the buffer is empty, @to is full, or it faults. */
size_t weir_reader_copy(struct weir_reader *reader, struct iov_iter *to);

/* In splice.c. */

ssize_t weir_splice_read(struct file *file, loff_t *position, struct pipe_inode_info *pipe,
			 size_t length, unsigned int flags);

/* The open node's topic as it is now, with a reference. */
static inline struct weir_topic *weir_stream_topic(struct weir_stream *stream)
{
	return weir_locked(&stream->topic_lock, weir_topic_get(stream->client.topic));
}

/* NULL unless @file is an open node. */
static inline struct weir_stream *weir_stream_of(struct file *file)
{
	return file->f_op->read_iter == weir_reader_read ? file->private_data : NULL;
}

/* In compact.c. */

int weir_compact_now(struct weir_topic *topic, const struct weir_compact *args);

/* In device.c. */

extern const struct file_operations weir_device_fops;

/* A file for one end of an anonymous topic, which works as an open node does. */
struct file *weir_device_open_end(struct weir_topic *topic, enum weir_pipe_end end);

/* In anonymous.c. */

/* /dev/weir-control, which makes them. */
extern const struct file_operations weir_control_fops;

#endif /* WEIR_STREAM_H */
