// SPDX-License-Identifier: MIT
/* Fetching a partition's batches, which lend.c then reads. cursor.h says what a cursor is. */
#include <stdlib.h>

#include "cursor.h"
#include "sys.h"

#define NOT_CHECKED UINT32_MAX
/* The most fetches in one advance. An intact segment needs one, and one more to grow the buffer. */
#define FETCHES_MAX 4
/* fetch() returns this after passing offsets that a rewritten segment leaves out. */
#define FETCH_SKIPPED 1
/* For a jump of more records than this, a fetch by the kernel's index is quicker than a walk. */
#define JUMP_MAX 1024
/* Fetches that copy use a buffer for each cursor. All buffers of a consumer share this budget. */
#define BUFFERS_BUDGET (32U << 20)
#define BUFFER_MIN (1U << 10)
#define BUFFER_MAX (256U << 10)

void weir_cursor_forget(struct weir_cursor *cursor)
{
	cursor->walk = (struct weir_walk){ .next = cursor->walk.next };
	cursor->reference.length = 0;
	cursor->allows_short = false;
	cursor->tail = NULL;
	cursor->checked_at = NOT_CHECKED;
	cursor->pinned = false;
	cursor->drained = false;
}

void weir_buffer_free(struct weir_cursors *cursors, struct weir_cursor *cursor)
{
	cursors->buffered -= cursor->buffer.size;
	free(cursor->buffer.bytes);
	cursor->buffer = (struct weir_buffer){ 0 };
}

/* Free other cursors' buffers until @size bytes fit. Those cursors fetch again in their turn. */
static void evict(struct weir_cursors *cursors, uint32_t size)
{
	for (uint32_t i = 0; i < cursors->count && cursors->buffered + size > BUFFERS_BUDGET; i++) {
		struct weir_cursor *victim = cursors->all[cursors->victim++ % cursors->count];

		if (!victim->buffer.bytes || victim->buffer_lent == cursors->poll)
			continue;
		if (!victim->mapping.bytes && !victim->drained)
			weir_cursor_forget(victim);
		weir_buffer_free(cursors, victim);
	}
}

/* Give @cursor a buffer of at least @size bytes. -EBUSY if lent records take up the budget. */
static __attribute__((noinline)) int grow_buffer(struct weir_cursors *cursors,
						 struct weir_cursor *cursor, uint32_t size)
{
	uint64_t usual = weir_min(weir_max(BUFFERS_BUDGET / 2 / cursors->count, BUFFER_MIN),
				  BUFFER_MAX);
	/* Add some slack, or batches that grow little by little would each need a new buffer. */
	uint32_t ample = weir_pad(weir_max(usual, size + size / 8));

	if (cursor->buffer_lent == cursors->poll)
		return -EBUSY;
	weir_buffer_free(cursors, cursor);
	evict(cursors, ample);
	/* A batch that is larger than the whole budget gets its buffer, alone. */
	if (cursors->buffered && cursors->buffered + ample > BUFFERS_BUDGET)
		return -EBUSY;
	cursor->buffer.bytes = malloc(ample);
	if (!cursor->buffer.bytes)
		return -ENOMEM;
	cursor->buffer.size = ample;
	cursors->buffered += ample;
	return 0;
}

void weir_cursor_pass_gap(struct weir_cursor *cursor)
{
	cursor->walk.next += cursor->gap.count;
	cursor->gap.cause = WEIR_LOSS_NONE;
	weir_cursor_forget(cursor);
	weir_cursor_publish(cursor);
}

void weir_cursor_jump(struct weir_cursor *cursor, uint64_t offset)
{
	struct weir_walk *walk = &cursor->walk;
	bool near = !cursor->gap.cause && offset >= walk->next && offset - walk->next <= JUMP_MAX;

	walk->next = offset;
	cursor->gap.cause = WEIR_LOSS_NONE;
	if (near)
		weir_cursor_skip_records(cursor);
	else
		weir_cursor_forget(cursor);
}

/* Point the cursor's walk at the extent that @fetch returned. */
static int adopt(struct weir_cursors *cursors, struct weir_cursor *cursor,
		 const struct weir_fetch *fetch)
{
	const struct weir_extent *extent = &fetch->extent;
	struct weir_walk *walk = &cursor->walk;

	if (extent->flags & WEIR_EXTENT_LEASED) {
		uint32_t topic_flags = cursors->handle->topics[cursor->topic].info.flags;
		int error = weir_mapping_move(&cursors->mappings, &cursor->mapping, cursor->topic,
					      cursor->id, extent);

		if (error)
			return error;
		walk->at = cursor->mapping.bytes + extent->position;
		if (extent->flags & WEIR_EXTENT_OPEN)
			cursor->tail = cursor->mapping.tail;
		cursor->pinned = !(topic_flags & WEIR_TOPIC_MEMORY);
		cursor->allows_short = weir_topic_allows_short(topic_flags);
		cursor->readable = cursor->pinned ? extent->length : extent->size;
	} else if (extent->flags & WEIR_EXTENT_COPIED) {
		walk->at = cursor->buffer.bytes + cursor->buffer.used;
		cursor->buffer.used += weir_pad(extent->length - extent->position);
	} else {
		cursor->drained = true;
		return 0;
	}
	walk->position = extent->position;
	walk->length = extent->length;
	walk->due = extent->batch_offset;
	cursor->segment_id = extent->segment_id;
	cursor->epoch = extent->epoch;
	if (walk->position < walk->length)
		cursor->checked_at = walk->position;
	else
		cursor->drained = !cursor->tail;
	return 0;
}

/*
 * Have the kernel read in more of a disk segment, since a fault that the disk fails would be a
 * SIGBUS. Unlike a fetch, this leaves lent records in place. False if there is no more to be had.
 */
static bool pin_more(struct weir_cursors *cursors, struct weir_cursor *cursor)
{
	struct weir_walk *walk = &cursor->walk;
	struct weir_pin pin = {
		.cursor = cursor->id,
		.keep = cursor->mapping_lent == cursors->poll ? cursor->lent_from : walk->position,
		.position = walk->position,
	};

	if (weir_sys_ioctl(cursors->handle->fd, WEIR_IOC_PIN, &pin) ||
	    pin.extent.length <= walk->length || pin.extent.length > cursor->mapping.size)
		return false;
	walk->length = pin.extent.length;
	cursor->readable = weir_min(pin.limit, cursor->mapping.size);
	/* The size may have shrunk since, and must not make this a new mapping. */
	pin.extent.size = cursor->mapping.size;
	if ((pin.extent.flags & WEIR_EXTENT_OPEN) &&
	    !weir_mapping_move(&cursors->mappings, &cursor->mapping, cursor->topic, cursor->id,
			       &pin.extent))
		cursor->tail = cursor->mapping.tail;
	weir_cursor_read_ahead(cursor);
	return true;
}

/* A direct producer can lead the cursor past the end, with a batch whose count is too high. */
static int return_to_end(struct weir_cursors *cursors, struct weir_cursor *cursor)
{
	struct weir_seek seek = { .cursor = cursor->id, .whence = WEIR_SEEK_LATEST };
	int error = weir_sys_ioctl(cursors->handle->fd, WEIR_IOC_SEEK, &seek);

	if (error)
		return error;
	cursor->walk.next = weir_min(cursor->walk.next, seek.offset);
	weir_cursor_publish(cursor);
	return 0;
}

/* One fetch, which may only prepare the next. -EBUSY if lent records are in the way. */
static int fetch(struct weir_cursors *cursors, struct weir_cursor *cursor, bool *copy)
{
	struct weir_buffer *buffer = &cursor->buffer;
	struct weir_fetch fetch = {
		.cursor = cursor->id,
		.flags = *copy ? WEIR_FETCH_COPY : 0,
		.offset = cursor->walk.next,
	};
	int error;

	if (cursor->mapping_lent == cursors->poll)
		return -EBUSY;
	if (cursor->buffer_lent != cursors->poll)
		buffer->used = 0;
	fetch.buffer = (uintptr_t)buffer->bytes + buffer->used;
	fetch.buffer_size = buffer->size - buffer->used;
	weir_cursor_forget(cursor);
	error = weir_sys_ioctl(cursors->handle->fd, WEIR_IOC_FETCH, &fetch);
	if (error || !(fetch.extent.flags & WEIR_EXTENT_LEASED))
		weir_mapping_release(&cursors->mappings, &cursor->mapping);
	if (error == -EMSGSIZE)
		return grow_buffer(cursors, cursor, fetch.buffer_size);
	if (error == -ERANGE)
		return return_to_end(cursors, cursor);
	if (error)
		return error;
	if (fetch.gap.cause) {
		weir_cursor_note_gap(cursor, fetch.gap.cause,
				     fetch.gap.first + fetch.gap.count - cursor->walk.next);
		return 0;
	}
	if (fetch.gap.count) {
		cursor->walk.next = weir_min(fetch.gap.first + fetch.gap.count, cursor->end);
		weir_cursor_publish(cursor);
		return FETCH_SKIPPED;
	}
	error = adopt(cursors, cursor, &fetch);
	/* If the process is out of address space, mappings or offsets, fetch again by copying. */
	if (error != -ENOMEM && error != -EOVERFLOW)
		return error;
	*copy = true;
	return 0;
}

/*
 * Fetch again for a cursor that is at its limit. The kernel does not raise the limit while the
 * cursor's extent may hold bytes that the followers have not confirmed.
 */
static int refetch(struct weir_cursors *cursors, struct weir_cursor *cursor)
{
	bool copy = cursors->copy;
	int error = cursor->gap.cause ? 0 : fetch(cursors, cursor, &copy);

	if (error < 0)
		return error == -EBUSY ? WEIR_CURSOR_BLOCKED : error;
	return cursor->gap.cause ? WEIR_CURSOR_READY : WEIR_CURSOR_IDLE;
}

int weir_cursor_advance(struct weir_cursors *cursors, struct weir_cursor *cursor,
			enum weir_effort effort)
{
	struct weir_walk *walk = &cursor->walk;
	bool copy = cursors->copy;
	int fetches = 0;

	for (;;) {
		int error;

		if (weir_cursor_finished(cursor)) {
			weir_cursor_publish(cursor);
			return WEIR_CURSOR_FINISHED;
		}
		if (unlikely(walk->next >= weir_cursor_limit(cursor))) {
			weir_cursor_publish(cursor);
			return effort < WEIR_INSIST ? WEIR_CURSOR_IDLE : refetch(cursors, cursor);
		}
		if (walk->left || cursor->gap.cause)
			return WEIR_CURSOR_READY;
		if (weir_cursor_has_bytes(cursor)) {
			if (weir_cursor_enter_batch(cursor))
				continue;
		} else if (cursor->tail ? effort < WEIR_INSIST :
					  cursor->drained && effort < WEIR_PROBE) {
			return WEIR_CURSOR_IDLE;
		}

		if (cursor->pinned && !cursor->tail && pin_more(cursors, cursor))
			continue;
		if (fetches++ == FETCHES_MAX) {
			weir_cursor_forget(cursor);
			cursor->drained = true;
			return WEIR_CURSOR_IDLE;
		}
		error = fetch(cursors, cursor, &copy);
		if (error < 0)
			return error == -EBUSY ? WEIR_CURSOR_BLOCKED : error;
		if (error == FETCH_SKIPPED)
			fetches = 0;
		effort = WEIR_LOOK;
	}
}
