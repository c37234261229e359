// SPDX-License-Identifier: MIT
/*
 * The cursors that a caller opens and steers itself, under WEIR_CONSUMER_CURSORS. The schedule has
 * no part in them. Each is paused, and so muted, unless it is watching.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "consumer.h"
#include "core/sys.h"

#define UNMAP_STEP (1U << 20)

struct own_cursor {
	struct weir_cursor cursor; /* first, since the consumer frees its cursors */
	struct weir_consumer *consumer;
	uint32_t index; /* among the consumer's cursors */
	uint32_t changes; /* the handle's count when the watch began */
	uint32_t unmapped; /* the position below which its pages were last unmapped */
	/* Where the last read's records began, so that any can be read again with no fetch. */
	struct weir_walk mark;
};

/* Take in changes to the topics, and give the error of @topic if it is gone. */
static int enter_topic(struct weir_consumer *consumer, uint32_t topic)
{
	int error = weir_consumer_enter_as(consumer, WEIR_STEERED);
	struct weir_handle *handle;

	if (error)
		return error;
	handle = &consumer->handle;
	if (weir_handle_changed(handle) || consumer->out_of_date) {
		error = weir_consumer_refresh(consumer);
		if (error)
			return error;
		__atomic_store_n(&handle->control->changes_seen, handle->changes, __ATOMIC_RELAXED);
		consumer->out_of_date = false;
	}
	return topic < handle->topic_count ? handle->topics[topic].error : -EBADF;
}

static struct own_cursor *own(struct weir_cursor *cursor)
{
	return (struct own_cursor *)cursor;
}

static int enter(struct weir_cursor *cursor)
{
	return cursor ? enter_topic(own(cursor)->consumer, cursor->topic) : -EINVAL;
}

static int ask(struct weir_cursor *cursor, unsigned long command, void *arguments)
{
	return weir_sys_ioctl(own(cursor)->consumer->handle.fd, command, arguments);
}

static void set_muted(struct weir_cursor *cursor, bool muted)
{
	cursor->paused = muted;
	weir_cursor_publish(cursor);
}

static int attach(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	struct weir_attach attached = { .topic = cursor->topic, .partition = cursor->partition };
	int error = weir_schedule_reserve(&consumer->schedule);

	if (!error)
		error = ask(cursor, WEIR_IOC_ATTACH, &attached);
	if (error)
		return error;
	cursor->id = attached.cursor;
	error = weir_consumer_map_position(consumer, cursor);
	if (error)
		ask(cursor, WEIR_IOC_DETACH, &(struct weir_attach){ .cursor = cursor->id });
	return error;
}

int weir_cursor_open(struct weir_cursor **cursor, struct weir_consumer *consumer, uint32_t topic,
		     uint32_t partition)
{
	int error = cursor ? enter_topic(consumer, topic) : -EINVAL;
	struct own_cursor *made = error ? NULL : calloc(1, sizeof(*made));

	if (cursor)
		*cursor = NULL;
	if (!made)
		return error ? error : -ENOMEM;
	made->consumer = consumer;
	made->cursor.topic = topic;
	made->cursor.partition = partition;
	made->cursor.checksummed = !(consumer->handle.topics[topic].info.flags &
				     WEIR_TOPIC_NO_CHECKSUM);
	error = attach(consumer, &made->cursor);
	if (error) {
		free(made);
		return error;
	}
	*cursor = &made->cursor;
	weir_cursor_forget(*cursor);
	set_muted(*cursor, true);
	made->index = consumer->cursors.count++;
	consumer->cursors.all[made->index] = *cursor;
	return 0;
}

/* End the loan of any record, and let go of the bytes that @cursor has. */
static void drop_extent(struct weir_cursor *cursor)
{
	struct weir_consumer *consumer = own(cursor)->consumer;

	weir_consumer_take_back(consumer);
	weir_mapping_release(&consumer->cursors.mappings, &cursor->mapping);
	weir_buffer_free(&consumer->cursors, cursor);
	weir_cursor_forget(cursor);
	cursor->gap.cause = WEIR_LOSS_NONE;
}

void weir_cursor_close(struct weir_cursor *cursor)
{
	struct weir_cursors *cursors;
	struct weir_cursor *last;

	if (!cursor || weir_consumer_enter(own(cursor)->consumer))
		return;
	cursors = &own(cursor)->consumer->cursors;
	set_muted(cursor, true);
	drop_extent(cursor);
	ask(cursor, WEIR_IOC_DETACH, &(struct weir_attach){ .cursor = cursor->id });
	last = cursors->all[--cursors->count];
	own(last)->index = own(cursor)->index;
	cursors->all[own(last)->index] = last;
	free(cursor);
}

static void go_to(struct weir_cursor *cursor, uint64_t offset)
{
	struct weir_walk *mark = &own(cursor)->mark;

	/* A walk that has been forgotten has no place, and its extent may be gone. */
	if (offset < cursor->walk.next && mark->at && cursor->walk.at && offset >= mark->next &&
	    offset >= __atomic_load_n(&cursor->shared->trimmed, __ATOMIC_RELAXED)) {
		cursor->walk = *mark;
		cursor->gap.cause = WEIR_LOSS_NONE;
	}
	if (offset != cursor->walk.next)
		weir_cursor_jump(cursor, offset);
	mark->at = NULL;
}

/* A server has many cursors, and each would otherwise keep a whole disk segment in its resident set. */
static void unmap_behind(struct weir_cursor *cursor)
{
	uint32_t to = cursor->walk.position / UNMAP_STEP * UNMAP_STEP;
	uint32_t from = own(cursor)->unmapped <= to ? own(cursor)->unmapped : 0;

	if (!cursor->pinned)
		return;
	if (from < to)
		madvise(cursor->mapping.bytes + from, to - from, MADV_DONTNEED);
	own(cursor)->unmapped = to;
}

/* Returns how many records it lent, which is 0 only at an end or a loss. */
static int lend_next(struct weir_consumer *consumer, struct weir_cursor *cursor, uint64_t offset)
{
	struct weir_cursors *cursors = &consumer->cursors;
	uint32_t count = 0;

	/* At its limit, an advance only asks the kernel to raise that. */
	if (offset >= weir_cursor_limit(cursor))
		weir_cursor_advance(cursors, cursor, WEIR_INSIST);
	while (!count) {
		int state = weir_cursor_advance(cursors, cursor, WEIR_INSIST);

		if (state < 0)
			return state;
		if (cursor->walk.next < offset)
			return -ERANGE;
		if (state != WEIR_CURSOR_READY || cursor->gap.cause)
			break;
		own(cursor)->mark = cursor->walk;
		count = weir_cursor_lend(cursors, cursor, consumer->batch.slots,
					 consumer->batch.capacity, INT64_MAX);
		if (!count)
			own(cursor)->mark.at = NULL;
	}
	return (int)count;
}

int weir_cursor_read(struct weir_cursor *cursor, uint64_t *offset, uint64_t end)
{
	int result = offset ? enter(cursor) : -EINVAL;
	struct weir_consumer *consumer;

	if (result)
		return result;
	consumer = own(cursor)->consumer;
	weir_consumer_take_back(consumer);
	if (*offset >= end)
		return 0;
	set_muted(cursor, true);
	cursor->end = end;
	go_to(cursor, *offset);
	unmap_behind(cursor);
	result = lend_next(consumer, cursor, *offset);
	if (result < 0)
		return result;
	consumer->batch.count = result;
	consumer->handle.owner->lent = result;
	/* A loss gets a read of its own, after the offsets that were passed on the way to it. */
	if (cursor->gap.cause && cursor->walk.next == *offset) {
		result = weir_consumer_note_loss(consumer, cursor->topic, &cursor->gap);
		weir_cursor_pass_gap(cursor);
	}
	*offset = weir_min(cursor->walk.next, end);
	return result;
}

static int ask_bounds(struct weir_cursor *cursor, uint32_t flags, struct weir_bounds *bounds)
{
	int error = bounds ? enter(cursor) : -EINVAL;

	if (error)
		return error;
	*bounds = (struct weir_bounds){ .cursor = cursor->id, .flags = flags };
	return ask(cursor, WEIR_IOC_BOUNDS, bounds);
}

int weir_cursor_bounds(struct weir_cursor *cursor, struct weir_bounds *bounds)
{
	return ask_bounds(cursor, 0, bounds);
}

int weir_cursor_watch(struct weir_cursor *cursor, struct weir_bounds *bounds)
{
	int error = ask_bounds(cursor, WEIR_BOUNDS_WATCH, bounds);

	if (error)
		return error;
	drop_extent(cursor);
	own(cursor)->changes = own(cursor)->consumer->handle.changes;
	cursor->walk.next = bounds->readable;
	cursor->end = WEIR_FOREVER;
	set_muted(cursor, false);
	return 0;
}

int weir_cursor_changed(struct weir_cursor *cursor)
{
	int error = enter(cursor);

	if (error)
		return error;
	if (cursor->paused)
		return 1;
	if (own(cursor)->changes == own(cursor)->consumer->handle.changes &&
	    __atomic_load_n(&cursor->shared->armed, __ATOMIC_RELAXED) == cursor->walk.next + 1)
		return 0;
	set_muted(cursor, true);
	return 1;
}

int weir_cursor_zone(struct weir_cursor *cursor, uint64_t offset, struct weir_zone *zone)
{
	int error = zone ? enter(cursor) : -EINVAL;

	if (error)
		return error;
	*zone = (struct weir_zone){ .cursor = cursor->id, .offset = offset };
	return ask(cursor, WEIR_IOC_ZONE, zone);
}
