// SPDX-License-Identifier: GPL-2.0
/* A consumer's handle: cursors, and the leases or copies that they read from. */

#include <linux/pagemap.h>

#include "handle.h"
#include "locate.h"

static int do_attach(void *object, union weir_args *args)
{
	struct weir_attach *attach = &args->attach;
	struct weir_handle *handle = object;
	struct weir_partition *part = weir_handle_partition(handle, attach->topic,
							    attach->partition);
	struct weir_cursor *cursor;
	int err;

	if (attach->reserved)
		return -EINVAL;
	if (IS_ERR(part))
		return PTR_ERR(part);
	cursor = weir_cursor_open(part, handle->user, &handle->wait, false);
	err = weir_handle_add_cursor(handle, cursor, &attach->cursor);
	if (!err)
		attach->offset = cursor->next;
	return err;
}

static int do_seek(void *object, union weir_args *args)
{
	struct weir_handle *handle = object;
	struct weir_cursor *cursor = xa_load(&handle->cursors, args->seek.cursor);

	return weir_seek_check(&args->seek) ?: cursor ? weir_seek(cursor, &args->seek) : -EBADF;
}

static int copy_extent(struct weir_walk *walk, struct weir_fetch *fetch)
{
	struct iovec vector = { u64_to_user_ptr(fetch->buffer), fetch->buffer_size };
	struct iov_iter to;
	ssize_t copied;

	if (weir_walk_done(walk)) {
		fetch->extent = (struct weir_extent){};
		return 0;
	}
	if (fetch->buffer_size < walk->batch.length) {
		fetch->buffer_size = walk->batch.length;
		return -EMSGSIZE;
	}
	if (!access_ok(vector.iov_base, vector.iov_len))
		return -EFAULT;
	iov_iter_init(&to, ITER_DEST, &vector, 1, vector.iov_len);
	copied = weir_walk_copy(walk, &to);
	if (copied < walk->batch.length)
		return copied < 0 ? copied : -EIO;
	fetch->extent.flags = WEIR_EXTENT_COPIED;
	fetch->extent.length = walk->position + copied;
	return 0;
}

/* Past the end of its file, a mapping would give the reader a SIGBUS. */
static bool can_map(const struct weir_segment *segment)
{
	return !segment->packed && segment->length <= segment->size;
}

static int fetch_once(struct weir_cursor *cursor, struct weir_fetch *fetch)
{
	struct weir_walk walk;
	bool leased;
	int err;

	fetch->extent = (struct weir_extent){};
	err = weir_locate(cursor, fetch->offset, &walk, &fetch->gap);

	spin_lock(&cursor->part->lock);
	leased = !err && walk.segment && !(fetch->flags & WEIR_FETCH_COPY) && can_map(walk.segment);
	leased = weir_cursor_lease(cursor, leased ? walk.segment : NULL);
	if (!err && walk.segment) {
		weir_cursor_describe(cursor, walk.segment, &fetch->extent);
		fetch->extent.position = walk.position;
		fetch->extent.batch_offset = weir_walk_done(&walk) ? walk.offset :
								     walk.batch.offset;
	}
	spin_unlock(&cursor->part->lock);

	if (!err && walk.segment && !leased)
		err = copy_extent(&walk, fetch);
	if (!err && fetch->gap.cause)
		weir_gap_reported(cursor->part, &fetch->gap);
	weir_walk_end(&walk);
	return err;
}

static int do_fetch(void *object, union weir_args *args)
{
	struct weir_fetch *fetch = &args->fetch;
	struct weir_handle *handle = object;
	struct weir_cursor *cursor = xa_load(&handle->cursors, fetch->cursor);
	int err;

	if ((fetch->flags & ~WEIR_FETCH_COPY) || fetch->reserved)
		return -EINVAL;
	if (!cursor)
		return -EBADF;
	while ((err = fetch_once(cursor, fetch)) == -EFAULT) {
		if (fault_in_writeable(u64_to_user_ptr(fetch->buffer),
				       min(fetch->buffer_size, WEIR_SEGMENT_MAX)))
			break;
		if (signal_pending(current))
			return -EINTR;
	}
	return err;
}

static const struct weir_ioctl consumer_ioctls[] = { { WEIR_IOC_ATTACH, 0, do_attach },
						     { WEIR_IOC_SEEK, 0, do_seek },
						     { WEIR_IOC_FETCH, 0, do_fetch },
						     {} };

static __poll_t consumer_poll(struct weir_handle *handle)
{
	struct weir_cursor *cursor;
	unsigned long number;

	if (atomic_read(&handle->changes) != READ_ONCE(handle->control->changes_seen))
		return EPOLLIN | EPOLLRDNORM;
	xa_for_each(&handle->cursors, number, cursor) {
		u64 next = READ_ONCE(weir_handle_position(handle, number, false)->next);

		/* One topic's end is no hang-up of a handle that may have others. */
		if (next != WEIR_FOREVER && weir_cursor_poll(cursor, next))
			return EPOLLIN | EPOLLRDNORM;
	}
	return 0;
}

static const struct weir_role consumer_role = {
	.name = "[weir-consumer]",
	.needs = FMODE_READ,
	.ioctls = consumer_ioctls,
	.poll = consumer_poll,
};

int weir_consumer_create(struct file *node, const struct weir_consumer_args *args)
{
	struct weir_handle *handle;

	if (args->flags || args->reserved)
		return -EINVAL;
	handle = weir_handle_alloc(&consumer_role);
	return IS_ERR(handle) ? PTR_ERR(handle) : weir_handle_install(handle, node, 0);
}
