// SPDX-License-Identifier: MIT
/*
 * Committing a group's offsets. A commit is a store to the position that the cursor shares with the
 * kernel, and a system call only if the kernel has asked to be notified.
 */
#include "consumer.h"
#include "core/sys.h"

int weir_commit_collect(struct weir_consumer *consumer)
{
	struct weir_commit commit = { 0 };

	return weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_COMMIT, &commit);
}

/*
 * Store a commit, and return whether to notify the kernel. The kernel lowers ring_at, has a full
 * barrier, and loads the commit, so one side sees the other's store.
 */
static bool store(struct weir_cursor *cursor, uint64_t offset)
{
	cursor->committed = offset;
	cursor->commit_unreported = true;
	__atomic_store_n(&cursor->shared->commit, offset, __ATOMIC_SEQ_CST);
	return offset >= __atomic_load_n(&cursor->shared->ring_at, __ATOMIC_SEQ_CST);
}

/* While a change is waiting, only the kernel knows whether the partitions are still ours. */
static bool may_be_stale(const struct weir_consumer *consumer)
{
	return consumer->out_of_date || weir_handle_changed(&consumer->handle);
}

/* Finish the stored commits. The on_commit hook hears of them only if the kernel accepted them. */
static int finish(struct weir_consumer *consumer, bool notify)
{
	int error = notify ? weir_commit_collect(consumer) : 0;

	for (uint32_t i = 0; consumer->hooks.on_commit && i < consumer->cursors.count; i++) {
		struct weir_cursor *cursor = consumer->cursors.all[i];

		if (cursor->commit_unreported && !error)
			consumer->hooks.on_commit(consumer, cursor->topic, cursor->partition,
						  cursor->committed);
		cursor->commit_unreported = false;
	}
	return error;
}

void weir_commit_start(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	if (store(cursor, cursor->walk.next))
		weir_commit_collect(consumer);
	/* The group has finished no record, so there is nothing to tell the on_commit hook. */
	cursor->commit_unreported = false;
}

/*
 * Store each cursor's position, and return whether to notify the kernel. Every record before a
 * position was returned, skipped, reported lost or sought past. The exception is a cursor that has
 * lent to a poll that has not yet returned, so @mid_poll leaves those out.
 */
static bool store_positions(struct weir_consumer *consumer, bool mid_poll)
{
	uint64_t poll = consumer->cursors.poll;
	bool notify = false;

	for (uint32_t i = 0; i < consumer->cursors.count; i++) {
		struct weir_cursor *cursor = consumer->cursors.all[i];

		if (mid_poll && (cursor->mapping_lent == poll || cursor->buffer_lent == poll))
			continue;
		if (cursor->walk.next != cursor->committed && !cursor->needs_seek)
			notify |= store(cursor, cursor->walk.next);
	}
	return notify;
}

int weir_commit_automatically(struct weir_consumer *consumer, bool mid_poll)
{
	if (consumer->options.flags & WEIR_CONSUMER_MANUAL_COMMIT)
		return 0;
	/* Only the on_commit hook needs to know at once whether the kernel accepted the commit. */
	return finish(consumer, store_positions(consumer, mid_poll) ||
					(consumer->hooks.on_commit && may_be_stale(consumer)));
}

int weir_consumer_commit(struct weir_consumer *consumer)
{
	int error = weir_consumer_enter_as(consumer, WEIR_MEMBER);

	if (error)
		return error;
	return finish(consumer, store_positions(consumer, false) || may_be_stale(consumer));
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
	return finish(consumer, store(cursor, record->offset + 1) || may_be_stale(consumer));
}

int weir_consumer_skip(struct weir_consumer *consumer, const struct weir_record *record)
{
	int error = record ? weir_consumer_enter(consumer) : -EINVAL;
	struct weir_skip skip = { .count = 1 };
	struct weir_cursor *cursor;

	if (error || !consumer->group[0])
		return error ? error : -EINVAL;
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

	if (error || !consumer->group[0])
		return error ? error : -EINVAL;
	return weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_COMMIT, &commit);
}
