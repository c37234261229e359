// SPDX-License-Identifier: GPL-2.0
/*
 * A consumer's handle: cursors, and the leases or copies that they read from.
 *
 * Records reach libweir through do_fetch(), which finds a batch with read/locate.c and leases its
 * segment for dev/mapping.c to map, or else copies from it. lib/consumer/poll.c has the steps.
 */

#include <linux/pagemap.h>

#include "dev/handle.h"
#include "group/checkpoint.h"
#include "log/scrub.h"
#include "read/locate.h"
#include "read/zone.h"
#include "segment/copy.h"
#include "txn/journal.h"

static bool has_partitions_assigned(const struct weir_handle *handle)
{
	return handle->membership.group && handle->membership.group->sharing != WEIR_SHARE_QUEUE;
}

static int do_attach(void *object, union weir_args *args)
{
	struct weir_attach *attach = &args->attach;
	struct weir_handle *handle = object;
	struct weir_partition *part = weir_handle_partition(handle, attach->topic,
							    attach->partition);
	struct weir_cursor *cursor;
	int err;

	if (attach->reserved || has_partitions_assigned(handle))
		return -EINVAL;
	if (IS_ERR(part))
		return PTR_ERR(part);
	cursor = weir_cursor_open(part, handle->user, &handle->wait, false);
	if (!IS_ERR(cursor) && handle->membership.group) {
		err = weir_group_attach(xa_load(&handle->topics, attach->topic), cursor);
		if (err) {
			weir_cursor_close(cursor);
			return err;
		}
	}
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

static int do_bounds(void *object, union weir_args *args)
{
	struct weir_bounds *bounds = &args->bounds;
	bool watch = bounds->flags & WEIR_BOUNDS_WATCH;
	struct weir_handle *handle = object;
	struct weir_cursor *cursor = xa_load(&handle->cursors, bounds->cursor);
	struct weir_partition *part;
	int err;

	if ((bounds->flags & ~WEIR_BOUNDS_WATCH) || bounds->reserved ||
	    (watch && handle->membership.group))
		return -EINVAL;
	if (!cursor)
		return -EBADF;
	part = cursor->part;
	err = watch ? 0 : weir_pending_barrier(part, false);
	spin_lock(&part->lock);
	weir_tail_observe(part);
	err = err ?: part->dead;
	bounds->epoch = weir_partition_epoch(part);
	bounds->start = weir_partition_start(part);
	bounds->readable = max(weir_cursor_end(cursor), bounds->start);
	bounds->end = part->tail.end;
	bounds->high_watermark = bounds->end;
	if (cursor->replicated)
		bounds->high_watermark = max(part->replication.high_watermark, bounds->start);
	if (watch && !err) {
		weir_cursor_lease(cursor, NULL);
		weir_cursor_move(cursor, bounds->readable);
	}
	spin_unlock(&part->lock);
	if (!watch || err)
		return err;
	weir_page_pins_release(&cursor->pins);
	/* If there is more already, no append will wake the poller for it. */
	if (weir_cursor_poll(cursor, bounds->readable))
		wake_up_all(&handle->wait);
	return 0;
}

static int do_zone(void *object, union weir_args *args)
{
	struct weir_handle *handle = object;
	struct weir_cursor *cursor = xa_load(&handle->cursors, args->zone.cursor);

	if (args->zone.reserved)
		return -EINVAL;
	return cursor ? weir_zone_find(cursor, &args->zone) : -EBADF;
}

/* Replace the header of the batch that was copied with one that vouches for nobody. */
static int copy_unattested_header(struct weir_walk *walk, void __user *to)
{
	struct weir_batch_header header;
	int err = weir_walk_unattested_header(walk, &header);

	if (err)
		return err == -EBADMSG ? -EIO : err;
	return copy_to_user_nofault(to, &header, sizeof(header));
}

/* Copy a batch from the wanted record on, and up to its next placeholder. */
static int copy_rest_of_batch(struct weir_walk *walk, struct weir_fetch *fetch, struct iov_iter *to)
{
	u64 offset = max(fetch->offset, walk->batch.offset);
	ssize_t copied = weir_walk_copy_from(walk, &offset, to);

	if (copied == -EBADMSG) {
		fetch->extent = (struct weir_extent){};
		fetch->gap.cause = WEIR_LOSS_DAMAGE;
		fetch->gap.first = fetch->offset;
		fetch->gap.count = walk->batch.offset + walk->batch.count - fetch->offset;
		return 0;
	}
	if (copied < 0)
		return copied;
	fetch->extent.flags = WEIR_EXTENT_COPIED;
	fetch->extent.length = walk->position + copied;
	fetch->extent.batch_offset = offset;
	return 0;
}

/* A reader of format 1 takes short batches and placeholders for damage, so it gets copies without. */
static bool needs_older_form(const struct weir_walk *walk, u32 format)
{
	return format < 2 && !weir_walk_done(walk) &&
	       (walk->short_batch.length || walk->segment->rewrite.compacted);
}

/* No record below @trimmed is copied. */
static int copy_extent(struct weir_walk *walk, struct weir_fetch *fetch, u64 trimmed, u32 format)
{
	struct iovec vector = { u64_to_user_ptr(fetch->buffer), fetch->buffer_size };
	/* No sender is attested on a direct topic. */
	bool unattest = walk->guessed && !weir_segment_allows_short(walk->segment);
	struct iov_iter to;
	ssize_t copied;

	if (weir_walk_done(walk)) {
		fetch->extent = (struct weir_extent){};
		return 0;
	}
	if (fetch->buffer_size < walk->full_length) {
		fetch->buffer_size = walk->full_length;
		return -EMSGSIZE;
	}
	if (!access_ok(vector.iov_base, vector.iov_len))
		return -EFAULT;
	if (unattest)
		vector.iov_len = walk->batch.length;
	iov_iter_init(&to, ITER_DEST, &vector, 1, vector.iov_len);
	if (walk->batch.offset < min(trimmed, fetch->offset) ||
	    (format < 2 && walk->segment->rewrite.compacted))
		return copy_rest_of_batch(walk, fetch, &to);
	copied = weir_walk_copy(walk, &to);
	/* A direct producer has spoilt the batch since it was found. The next fetch reports that. */
	if (!copied && weir_segment_allows_short(walk->segment)) {
		fetch->extent = (struct weir_extent){};
		return 0;
	}
	if (copied < walk->full_length)
		return copied < 0 ? copied : -EIO;
	fetch->extent.flags = WEIR_EXTENT_COPIED;
	fetch->extent.length = walk->position + copied;
	return unattest ? copy_unattested_header(walk, vector.iov_base) : 0;
}

/* Get the bytes from @walk's place on ready to be mapped, up to *@limit. False if it must copy. */
static bool prepare_lease(struct weir_cursor *cursor, struct weir_walk *walk, u32 *limit)
{
	struct weir_segment *segment = walk->segment;
	const struct weir_pin_range range = {
		.keep = walk->position,
		.position = walk->position,
		.needed = walk->position + (weir_walk_done(walk) ? 0 : walk->batch.length),
		.published = walk->length,
	};

	*limit = U32_MAX;
	if ((segment->rewrite.generation && !segment->rewrite.compacted) ||
	    segment->base < READ_ONCE(cursor->part->ring.trim.end))
		return false;
	if (!segment->on_disk)
		return !weir_scrub_for(cursor->part, segment, cursor->first_visible);
	if (segment->compressed || walk->guessed || segment->length > segment->size)
		return false;
	*limit = walk->position;
	if (!weir_walk_done(walk))
		*limit = weir_page_pins_move(&cursor->pins, segment, range);
	return *limit >= range.needed;
}

/* Show no byte from @limit on, nor the tail word, which would lead the reader there. */
static void limit_extent(struct weir_extent *extent, u32 limit)
{
	if (extent->length <= limit)
		return;
	extent->length = limit;
	extent->flags &= ~WEIR_EXTENT_OPEN;
}

/*
 * Format 1 has no way to say that offsets are gone and no loss, but it takes a batch that starts
 * later. May its reader be led on past @gap? If not, it is told of an overrun.
 */
static bool format_1_passes(struct weir_cursor *cursor, const struct weir_gap *gap, u64 stable)
{
	u64 end = gap->first + gap->count;

	if (weir_past_aborted(&cursor->aborted, gap->first) < end)
		return end < stable && weir_topic_has(cursor->part->topic, WEIR_TOPIC_COMPACT);
	/*
	 * With no batch to come yet it can only wait. But it may mean to stop at the end that its
	 * seek showed, and nothing but a loss would bring it there.
	 */
	return end < stable || cursor->aborted.first >= cursor->sought_end;
}

static int locate_for_format_1(struct weir_cursor *cursor, u64 offset, struct weir_walk *walk,
			       struct weir_gap *gap)
{
	struct weir_partition *part = cursor->part;
	u64 stable = weir_locked(&part->lock, weir_partition_stable(part));
	int err = weir_locate(cursor, weir_past_aborted(&cursor->aborted, offset), walk, gap);

	while (!err && gap->count && !gap->cause && format_1_passes(cursor, gap, stable))
		err = weir_locate(cursor, gap->first + gap->count, walk, gap);
	if (gap->count && !gap->cause)
		gap->cause = WEIR_LOSS_OVERRUN;
	return err;
}

static int fetch_once(struct weir_cursor *cursor, struct weir_fetch *fetch, u32 format)
{
	u64 aborted_end = cursor->aborted.end;
	struct weir_walk walk;
	bool leased;
	u64 trimmed;
	u32 limit;
	int err;

	fetch->extent = (struct weir_extent){};
	weir_page_pins_release(&cursor->pins);
	err = (format < 2 ? locate_for_format_1 : weir_locate)(cursor, fetch->offset, &walk,
							       &fetch->gap);
	leased = !err && walk.segment && !(fetch->flags & WEIR_FETCH_COPY) &&
		 !needs_older_form(&walk, format) && prepare_lease(cursor, &walk, &limit);

	spin_lock(&cursor->part->lock);
	/* Its group's last commit may count for more now. */
	if (cursor->aborted.end != aborted_end && cursor->group_pin && !cursor->worker)
		weir_gpart_watch(weir_gpart_of(cursor), cursor->notify_at);
	leased = leased && !weir_scrub_needed(walk.segment, cursor->first_visible);
	/* A mapping would show the whole segment. */
	leased = leased && !weir_ring_is_trimmed(&cursor->part->ring, walk.segment);
	trimmed = cursor->part->ring.trim.end;
	leased = weir_cursor_lease(cursor, leased ? walk.segment : NULL);
	if (!walk.segment || !walk.segment->retired)
		weir_replication_fetched(cursor->part, &cursor->limit);
	if (!err && walk.segment) {
		weir_cursor_describe(cursor, walk.segment, &fetch->extent);
		/* If a short batch has come since the walk, such a reader would report it as damage. */
		if (weir_walk_done(&walk) && format < 2)
			fetch->extent.length = walk.length;
		fetch->extent.position = walk.position;
		fetch->extent.batch_offset = weir_walk_done(&walk) ? walk.offset :
								     walk.batch.offset;
	}
	spin_unlock(&cursor->part->lock);

	if (leased)
		limit_extent(&fetch->extent, limit);
	else
		weir_page_pins_release(&cursor->pins);
	if (!err && walk.segment && !leased)
		err = copy_extent(&walk, fetch, trimmed, format);
	if (walk.copied_to.count)
		cursor->hint = walk.copied_to;
	if (!err && fetch->gap.cause)
		weir_gap_reported(cursor, &fetch->gap);
	weir_walk_end(&walk);
	return err;
}

/* A library of format 1 would take a cause that it does not know for damage. */
static void fit_cause(const struct weir_handle *handle, struct weir_gap *gap)
{
	if (handle->format < 2 && gap->cause == WEIR_LOSS_TRIMMED)
		gap->cause = WEIR_LOSS_OVERRUN;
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
	while ((err = fetch_once(cursor, fetch, handle->format)) == -EFAULT) {
		if (fault_in_writeable(u64_to_user_ptr(fetch->buffer),
				       min(fetch->buffer_size, WEIR_SEGMENT_MAX)))
			break;
		if (signal_pending(current))
			return -EINTR;
	}
	fit_cause(handle, &fetch->gap);
	/* With no tail word to watch, &weir_position.armed saves the reader from asking again. */
	if (!err && !fetch->extent.flags && !fetch->gap.count && !cursor->worker)
		weir_cursor_poll(cursor, fetch->offset);
	return err;
}

static int do_pin(void *object, union weir_args *args)
{
	struct weir_handle *handle = object;
	struct weir_pin *pin = &args->pin;
	struct weir_cursor *cursor = xa_load(&handle->cursors, pin->cursor);
	struct weir_pin_range range = { pin->keep, pin->position, pin->position };
	struct weir_segment *segment;

	if (!cursor)
		return -EBADF;
	spin_lock(&cursor->part->lock);
	weir_tail_observe(cursor->part);
	/* Only this handle's calls end the lease, and they take turns. */
	segment = cursor->lease;
	if (segment)
		weir_cursor_describe(cursor, segment, &pin->extent);
	spin_unlock(&cursor->part->lock);
	if (!segment)
		return -ENXIO;
	range.published = pin->extent.length;
	if (range.keep > range.position || range.position > range.published)
		return -EINVAL;

	pin->limit = segment->on_disk ? weir_page_pins_move(&cursor->pins, segment, range) :
					pin->extent.size;
	pin->extent.position = 0;
	pin->extent.batch_offset = 0;
	limit_extent(&pin->extent, pin->limit);
	return 0;
}

static int do_assignment(void *object, union weir_args *args)
{
	struct weir_handle *handle = object;

	return has_partitions_assigned(handle) && !handle->membership.group->coordinator ?
		       weir_group_next_assignment(handle, &args->assignment) :
		       -EINVAL;
}

static int do_commit(void *object, union weir_args *args)
{
	const struct weir_commit *commit = &args->commit;
	struct weir_handle *handle = object;
	struct weir_handle_topic *htopic;
	int result, err = 0;

	if ((commit->flags & ~WEIR_COMMIT_SYNC) || commit->reserved)
		return -EINVAL;
	result = weir_handle_lock(handle);
	if (result)
		return result;
	result = handle->membership.group ? weir_group_collect(handle) : -EINVAL;
	mutex_unlock(&handle->lock);
	if (result == -EINVAL || !(commit->flags & WEIR_COMMIT_SYNC))
		return result;

	weir_for_each(htopic, &handle->topics) {
		do
			err = weir_offsets_sync(htopic->subscription.offsets,
						weir_deadline_timeout(commit->deadline));
		while (err == -ETIMEDOUT && weir_deadline_timeout(commit->deadline));
		if (err)
			break;
	}
	return err == -ETIMEDOUT ? weir_deadline_missed(commit->deadline) : err ?: result;
}

static int do_set_offset(void *object, union weir_args *args)
{
	const struct weir_set_offset *set = &args->set_offset;
	struct weir_handle *handle = object;
	int err = weir_handle_lock(handle);

	if (err)
		return err;
	err = weir_group_set_offset(handle, set);
	mutex_unlock(&handle->lock);
	if (err || set->offset != WEIR_NO_OFFSET ||
	    !weir_topic_on_disk(weir_handle_topic_at(handle, set->topic)))
		return err;
	/* Checkpoint the journal, or a replay would bring the forgotten offset back. */
	return weir_journal_checkpoint();
}

static struct weir_cursor *find_worker(struct weir_handle *handle, u32 number)
{
	struct weir_cursor *cursor = xa_load(&handle->cursors, number);

	if (!cursor)
		return ERR_PTR(-EBADF);
	return cursor->worker ? cursor : ERR_PTR(-EINVAL);
}

static int take_once(struct weir_cursor *worker, struct weir_take *take)
{
	u64 next = weir_queue_next_undelivered(weir_gpart_of(worker));
	struct weir_gap removed;

	return weir_locate_removed(worker, next, &removed) ?:
							     weir_queue_take(worker, take, &removed);
}

static int do_take(void *object, union weir_args *args)
{
	struct weir_handle *handle = object;
	struct weir_cursor *worker = find_worker(handle, args->take.cursor);
	const struct weir_take asked = args->take;
	int err;

	if (IS_ERR(worker))
		return PTR_ERR(worker);
	/* A library of format 1 does not know to call again. */
	while ((err = take_once(worker, &args->take)) == -EINPROGRESS && handle->format < 2) {
		if (signal_pending(current))
			return -EINTR;
		args->take = asked;
	}
	fit_cause(handle, &args->take.gap);
	return err;
}

static int do_settle(void *handle, union weir_args *args)
{
	const struct weir_settle *settle = &args->settle;
	struct weir_cursor *worker = find_worker(handle, settle->cursor);
	char *reason = NULL;
	int err;

	if (IS_ERR(worker))
		return PTR_ERR(worker);
	if (settle->reason_length > WEIR_REASON_MAX)
		return -EINVAL;
	if (settle->reason_length)
		reason = memdup_user(u64_to_user_ptr(settle->reason), settle->reason_length);
	if (IS_ERR(reason))
		return PTR_ERR(reason);
	err = weir_queue_settle(worker, settle, reason);
	kfree(reason);
	return err;
}

static int do_skip(void *object, union weir_args *args)
{
	const struct weir_skip *skip = &args->skip;
	struct weir_handle *handle = object;
	struct weir_cursor *cursor = xa_load(&handle->cursors, skip->cursor);

	if (skip->reserved || !handle->membership.group)
		return -EINVAL;
	return cursor ? weir_gpart_skip(cursor, skip->first, skip->count) : -EBADF;
}

static const struct weir_ioctl consumer_ioctls[] = { { WEIR_IOC_ATTACH, 0, do_attach },
						     { WEIR_IOC_SEEK, 0, do_seek },
						     { WEIR_IOC_BOUNDS, 0, do_bounds },
						     { WEIR_IOC_ZONE, 0, do_zone },
						     { WEIR_IOC_FETCH, 0, do_fetch },
						     { WEIR_IOC_PIN, 0, do_pin },
						     { WEIR_IOC_ASSIGNMENT, 0, do_assignment },
						     { WEIR_IOC_COMMIT, WEIR_UNLOCKED, do_commit },
						     { WEIR_IOC_TAKE, 0, do_take },
						     { WEIR_IOC_SETTLE, 0, do_settle },
						     { WEIR_IOC_SKIP, 0, do_skip },
						     { WEIR_IOC_SET_OFFSET, WEIR_UNLOCKED,
						       do_set_offset },
						     {} };

/* One topic's end is no hang-up of a handle that has others. */
static bool all_ended(struct weir_handle *handle)
{
	struct weir_handle_topic *htopic;

	weir_for_each(htopic, &handle->topics)
		if (!READ_ONCE(htopic->client.topic->ended))
			return false;
	return true;
}

static bool cursor_has_news(struct weir_handle *handle, u32 number, u64 next)
{
	struct weir_cursor *cursor = xa_load(&handle->cursors, number);

	if (!cursor || next == WEIR_FOREVER)
		return false;
	return cursor->worker ? weir_queue_poll(cursor) : !!weir_cursor_poll(cursor, next);
}

/*
 * Most of a handle's many partitions may be idle. Their positions lie side by side and say so, which
 * saves finding each cursor and taking its lock. A client that forges one loses only its own wake-up.
 */
static bool has_news(struct weir_handle *handle)
{
	if (atomic_read(&handle->changes) != READ_ONCE(handle->control->changes_seen))
		return true;
	for (u32 first = 0; first < handle->nr_positions; first += WEIR_POSITIONS_PER_PAGE) {
		const struct weir_position *page = weir_handle_position(handle, first, false);
		u32 nr = min_t(u32, handle->nr_positions - first, WEIR_POSITIONS_PER_PAGE);

		for (const struct weir_position *at = page; at < page + nr; at++) {
			u64 next = READ_ONCE(at->next);

			if (READ_ONCE(at->armed) != next + 1 &&
			    cursor_has_news(handle, first + (at - page), next))
				return true;
		}
	}
	return false;
}

static __poll_t consumer_poll(struct weir_handle *handle)
{
	if (!has_news(handle))
		return 0;
	return EPOLLIN | EPOLLRDNORM | (all_ended(handle) ? EPOLLHUP : 0);
}

static int consumer_join(struct weir_handle *handle, struct weir_handle_topic *htopic)
{
	if (handle->membership.group)
		return weir_group_subscribe(handle, htopic);
	weir_handle_add_topic(handle, htopic);
	return 0;
}

static void consumer_detach(struct weir_handle *handle, struct weir_cursor *cursor)
{
	if (handle->membership.group)
		weir_group_detach(handle, cursor);
}

static void consumer_close(struct weir_handle *handle)
{
	if (handle->membership.group)
		weir_group_leave(handle);
	weir_handle_hang_up(handle);
}

/*
 * Release the groups' offsets here and not at the close, since a synced commit may still wait on
 * them.
 */
static void consumer_free(struct weir_handle *handle)
{
	struct weir_handle_topic *htopic;

	weir_for_each(htopic, &handle->topics)
		if (htopic->subscription.offsets)
			weir_offsets_put(htopic->subscription.offsets);
}

static const struct weir_role consumer_role = {
	.name = "[weir-consumer]",
	.end = WEIR_PIPE_READ,
	.ioctls = consumer_ioctls,
	.join = consumer_join,
	.detach = consumer_detach,
	.poll = consumer_poll,
	.close = consumer_close,
	.free = consumer_free,
};

static bool args_are_valid(const struct weir_consumer_args *args)
{
	if (args->reserved || args->format_reserved ||
	    !memchr(args->filter, 0, sizeof(args->filter)) || (args->filter[0] && args->format < 2))
		return false;
	if (args->flags == WEIR_READ_COORDINATE)
		return args->group[0] && !args->sharing && !args->poll_interval_ms &&
		       !args->filter[0];
	if (args->flags & ~(WEIR_READ_REPLICATED | WEIR_READ_CHANGE_GROUP))
		return false;
	return args->group[0] || (!args->sharing && !args->poll_interval_ms && !args->filter[0] &&
				  !(args->flags & WEIR_READ_CHANGE_GROUP));
}

int weir_consumer_create(struct file *node, const struct weir_consumer_args *args)
{
	struct weir_handle *handle;

	if (!args_are_valid(args) || (!node && args->flags != WEIR_READ_COORDINATE))
		return -EINVAL;
	handle = weir_handle_alloc(&consumer_role);
	if (IS_ERR(handle))
		return PTR_ERR(handle);
	handle->format = args->format;
	handle->replicated = args->flags & WEIR_READ_REPLICATED;
	return weir_handle_install(handle, node,
				   args->group[0] ? weir_group_join(handle, args) : 0);
}
