// SPDX-License-Identifier: MIT
/* A commit is a store to the cursor's shared position, and a call only if the kernel asks. */
#include "consumer.h"
#include "sys.h"

void weir_consumer_tell_commit(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
			       uint64_t next)
{
	for (size_t i = 0; i < consumer->chain.count; i++) {
		const struct weir_interceptor *link = &consumer->chain.links[i];

		if (link->on_commit)
			link->on_commit(topic, partition, next, link->context);
	}
}

int weir_commit_collect(struct weir_consumer *consumer)
{
	struct weir_commit commit = { 0 };

	return weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_COMMIT, &commit);
}

/* Returns whether to ring. The kernel lowers ring_at, has a full barrier, and loads the commit. */
static bool store(struct weir_cursor *cursor, uint64_t offset)
{
	cursor->committed = offset;
	cursor->untold = true;
	__atomic_store_n(&cursor->shared->commit, offset, __ATOMIC_SEQ_CST);
	return offset >= __atomic_load_n(&cursor->shared->ring_at, __ATOMIC_SEQ_CST);
}

/* With news waiting, only the kernel knows whether the partitions are still ours. */
static bool in_doubt(const struct weir_consumer *consumer)
{
	return consumer->behind || weir_handle_changed(&consumer->handle);
}

/* After the stores. The interceptors hear of them only if they counted. */
static int finish(struct weir_consumer *consumer, bool ring)
{
	int error = ring ? weir_commit_collect(consumer) : 0;

	for (uint32_t i = 0; consumer->chain.count && i < consumer->cursors.count; i++) {
		struct weir_cursor *cursor = consumer->cursors.all[i];

		if (cursor->untold && !error)
			weir_consumer_tell_commit(consumer, cursor->topic, cursor->partition,
						  cursor->committed);
		cursor->untold = false;
	}
	return error;
}

void weir_commit_start(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	if (store(cursor, cursor->walk.next))
		weir_commit_collect(consumer);
	/* The group has finished nothing, so there is nothing to tell interceptors. */
	cursor->untold = false;
}

/*
 * All that lies before a cursor was given, filtered out, reported lost, or sought past,
 * unless it has lent to a poll that is still @gathering.
 */
static bool store_positions(struct weir_consumer *consumer, bool gathering)
{
	uint64_t poll = consumer->cursors.poll;
	bool ring = false;

	for (uint32_t i = 0; i < consumer->cursors.count; i++) {
		struct weir_cursor *cursor = consumer->cursors.all[i];

		if (gathering && (cursor->mapping_lent == poll || cursor->buffer_lent == poll))
			continue;
		if (cursor->walk.next != cursor->committed && !cursor->unplaced)
			ring |= store(cursor, cursor->walk.next);
	}
	return ring;
}

static int commit_unasked(struct weir_consumer *consumer, bool gathering)
{
	if (consumer->options.flags & WEIR_CONSUMER_MANUAL_COMMIT)
		return 0;
	/* Only interceptors need to know now whether it counted. */
	return finish(consumer, store_positions(consumer, gathering) ||
					(consumer->chain.count && in_doubt(consumer)));
}

int weir_commit_automatically(struct weir_consumer *consumer)
{
	return commit_unasked(consumer, false);
}

int weir_commit_filtered(struct weir_consumer *consumer)
{
	return commit_unasked(consumer, true);
}

int weir_consumer_commit(struct weir_consumer *consumer)
{
	int error = weir_consumer_enter_as(consumer, WEIR_MEMBER);

	if (error)
		return error;
	return finish(consumer, store_positions(consumer, false) || in_doubt(consumer));
}

int weir_consumer_commit_record(struct weir_consumer *consumer, const struct weir_record *record)
{
	int error = record ? weir_consumer_enter_as(consumer, WEIR_MEMBER) : -EINVAL;
	struct weir_cursor *cursor;

	if (error)
		return error;
	cursor = weir_consumer_cursor(consumer, record->topic, record->partition);
	if (!cursor || cursor->generation != record->generation)
		return -ESTALE;
	return finish(consumer, store(cursor, record->offset + 1) || in_doubt(consumer));
}

int weir_consumer_skip(struct weir_consumer *consumer, const struct weir_record *record)
{
	int error = record ? weir_consumer_enter(consumer) : -EINVAL;
	struct weir_skip skip = { .count = 1 };
	struct weir_cursor *cursor;

	if (error)
		return error;
	if (consumer->role == WEIR_ALONE)
		return -EINVAL;
	cursor = weir_consumer_cursor(consumer, record->topic, record->partition);
	if (!cursor || (consumer->role == WEIR_MEMBER && cursor->generation != record->generation))
		return -ESTALE;
	skip.cursor = cursor->id;
	skip.first = record->offset;
	return weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_SKIP, &skip);
}

int weir_consumer_sync(struct weir_consumer *consumer, int timeout_ms)
{
	struct weir_commit commit = {
		.flags = WEIR_COMMIT_SYNC,
		.deadline = weir_deadline(timeout_ms),
	};
	int error = weir_consumer_enter(consumer);

	if (error)
		return error;
	if (consumer->role == WEIR_ALONE)
		return -EINVAL;
	return weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_COMMIT, &commit);
}
