// SPDX-License-Identifier: GPL-2.0
/*
 * Trimming: moving a partition's start forward to any offset, its trim point.
 *
 *		+-----------+-----------+-----------+
 *		| x x x x x | x x x 8 9 | 10 11     |
 *		+-----------+-----------+-----------+
 *		  retires           ^ weir_partition_start()
 *
 * No segment changes. The point is saved in the topic's file first, and then every way out of the
 * log starts there. Segments below it retire, whoever holds the ring. The one that it cuts is
 * sealed, and served only by copy until it retires in its turn.
 */

#include <linux/slab.h>

#include "base/event.h"
#include "group/offsets.h"
#include "log/topic_file.h"
#include "read/locate.h"
#include "store/trim.h"

/* The longest that a trim waits to see its segments go. They go later all the same. */
#define RETIRE_WAIT HZ
/* The longest that it waits for the pending writes of a user's topic. */
#define PENDING_WAIT (3 * HZ)

/* A user can throttle its topic's appenders, and must not hold up a delete or a detach with that. */
static int await_pending(struct weir_partition *part, unsigned long deadline,
			 struct weir_reason *why)
{
	long timeout = part->topic->user ? max_t(long, deadline - jiffies, 0) :
					   MAX_SCHEDULE_TIMEOUT;
	int err = weir_pending_barrier_within(part, false, timeout);

	if (!err)
		return 0;
	if (err != -ETIMEDOUT)
		return weir_refuse(why, err, "partition %u cannot append what it has accepted",
				   part->index);
	return weir_refuse(
		why, -EBUSY,
		"partition %u is slow to append what it has accepted, as when its creator's cgroup is throttled; try again",
		part->index);
}

/* Work out the @trim that would start @part at @place, and have its records flushed meanwhile. */
static int plan(struct weir_partition *part, const struct weir_seek *place, struct weir_trim *trim,
		struct weir_reason *why)
{
	struct weir_seek seek = *place;
	int err = weir_seek_appended(part, &seek);

	if (err == -ERANGE)
		return weir_refuse(why, err, "offset %llu is past the end of partition %u, at %llu",
				   seek.value, part->index, seek.end);
	if (err)
		return weir_refuse(why, err, "partition %u cannot be read", part->index);
	spin_lock(&part->lock);
	*trim = part->ring.trim;
	if (seek.offset > trim->end) {
		/* Records have retired since the last trim, so this one does not extend it. */
		if (seek.start > trim->end)
			trim->first = min(seek.start, seek.offset);
		trim->end = seek.offset;
	}
	if (part->flusher.flushed < trim->end)
		weir_flush_now(part);
	spin_unlock(&part->lock);
	return 0;
}

/*
 * If a power cut took trimmed records, a producer's retry or the journal's replay would append them
 * again, above the trim point. So sync them. But a full disk must not keep a trim out, so a failure
 * stops it only where the journal would do that unasked.
 */
static int sync_trimmed(struct weir_partition *part, const struct weir_trim *trim,
			struct weir_reason *why)
{
	int err;

	if (!weir_topic_on_disk(part->topic))
		return 0;
	err = weir_flush_upto(part, trim->end, TASK_KILLABLE);
	if (!err && weir_locked(&part->lock, weir_flush_may_repeat(part, trim->first, trim->end)))
		err = -EIO;
	if (!err || !READ_ONCE(part->topic->journaled))
		return 0;
	return weir_refuse(why, err,
			   "a flush of partition %u failed, so its transactions could come back",
			   part->index);
}

/* Readers may have fetched the records already, into read()'s buffer or into their own memory. */
static void tell_cursors(struct weir_partition *part)
{
	u64 point = part->ring.trim.end;
	struct weir_cursor *cursor;

	list_for_each_entry(cursor, &part->cursors, link) {
		struct weir_position *position = READ_ONCE(cursor->position);

		WRITE_ONCE(cursor->first_visible, max(cursor->first_visible, point));
		if (position)
			WRITE_ONCE(position->trimmed, point);
	}
}

/* Put the saved trim in force. */
static void apply(struct weir_partition *part)
{
	u64 point = part->ring.saved_trim.end, start;
	const struct weir_segment *open;

	spin_lock(&part->lock);
	start = weir_partition_start(part);
	if (start < point) {
		weir_replication_skip(part, start, point);
		weir_event(TRIMMED, WEIR_EVENT_AT(part), .offset = start, .count = point - start);
	}
	part->ring.trim = part->ring.saved_trim;
	/* New records go to a segment that can be leased, and this one can leave the sooner. */
	open = weir_tail_observe(part);
	if (open && weir_ring_is_trimmed(&part->ring, open))
		weir_tail_seal(part);
	tell_cursors(part);
	weir_partition_wake(part);
	weir_work_kick(&part->appender.work);
	spin_unlock(&part->lock);
}

/* 1 while a segment is left that has only trimmed records. */
static int retired_verdict(struct weir_partition *part, u64 first, u64 end)
{
	return weir_locked(&part->lock, weir_ring_base(part) < end &&
						weir_segment_end(part->ring.segments[0]) <= end);
}

static void announce(struct weir_topic *topic, u32 first, u32 count)
{
	unsigned long deadline;

	for (u32 i = 0; i < count; i++)
		apply(weir_topic_partition(topic, first + i));
	weir_clients_notify(topic, WEIR_NOTICE_CHANGED);
	/* A trimmed job must not hold the rest of its segment until a worker comes. */
	weir_queues_expire(topic, first, count);

	deadline = jiffies + RETIRE_WAIT;
	for (u32 i = 0; i < count; i++) {
		struct weir_partition *part = weir_topic_partition(topic, first + i);

		weir_partition_await(part, retired_verdict, 0, part->ring.trim.end,
				     max_t(long, deadline - jiffies, 0), TASK_KILLABLE);
	}
}

static int trim_partitions(struct weir_topic *topic, const struct weir_seek *place, u32 first,
			   u32 count, struct weir_reason *why)
{
	struct weir_trim *trims = kvmalloc_array(count, sizeof(*trims), GFP_KERNEL_ACCOUNT);
	unsigned long deadline = jiffies + PENDING_WAIT;
	int err = trims ? 0 : -ENOMEM;

	for (u32 i = 0; i < count && !err; i++)
		err = await_pending(weir_topic_partition(topic, first + i), deadline, why);
	for (u32 i = 0; i < count && !err; i++)
		err = plan(weir_topic_partition(topic, first + i), place, &trims[i], why);
	for (u32 i = 0; i < count && !err; i++)
		err = sync_trimmed(weir_topic_partition(topic, first + i), &trims[i], why);
	if (!err) {
		err = weir_topic_save_trims(topic, first, count, trims);
		if (err)
			weir_refuse(why, err, "cannot record the trim in the store");
	}
	kvfree(trims);
	if (!err)
		announce(topic, first, count);
	return err;
}

int weir_trim(struct weir_topic *topic, const struct weir_seek *place, struct weir_reason *why)
{
	bool all = place->cursor == WEIR_ALL_PARTITIONS;
	u32 partitions = weir_topic_partitions(topic);
	struct weir_scope scope;
	int err;

	if (weir_seek_check(place))
		return weir_refuse(why, -EINVAL, "whence is at most %u", WEIR_SEEK_TIME);
	if (!all && place->cursor >= partitions)
		return weir_refuse(why, -ENXIO, "the topic has no partition %u; its last is %u",
				   place->cursor, partitions - 1);
	scope = weir_topic_enter_unthrottled(topic);
	err = trim_partitions(topic, place, all ? 0 : place->cursor, all ? partitions : 1, why);
	weir_topic_leave(scope);
	return err;
}
