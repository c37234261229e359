// SPDX-License-Identifier: GPL-2.0
/* A partition's life, and the context in which its three works run. */

#include <linux/slab.h>

#include "base/user.h"
#include "base/workqueue.h"
#include "log/partition.h"

static void retry_in(struct weir_partition *part, struct weir_work *work, unsigned long delay)
{
	weir_with_lock(&part->lock, weir_work_kick_in(work, delay));
}

/*
 * Does @work need the creator's cgroup throughout? Only a cleaner that keeps a key index or segments
 * in memory does, and the journal never waits for one. An appender enters it to make a segment.
 */
static bool keeps_memory(struct weir_partition *part, struct weir_work *work)
{
	return work == &part->cleaner.work &&
	       (part->topic->in_memory || weir_topic_has(part->topic, WEIR_TOPIC_COMPACT));
}

static void run_work(struct weir_partition *part, struct weir_work *work,
		     void (*run)(struct weir_partition *part))
{
	bool on_disk = weir_topic_on_disk(part->topic);
	struct weir_scope scope;

	if (on_disk && !weir_io_begin(WEIR_IO_WRITER)) {
		retry_in(part, work, WEIR_SLEEP_RETRY);
		return;
	}
	scope = keeps_memory(part, work) ? weir_topic_enter(part->topic) :
					   weir_topic_enter_unthrottled(part->topic);
	run(part);
	weir_topic_leave(scope);
	if (on_disk)
		weir_io_end(WEIR_IO_WRITER);
}

/*
 * The works of a topic that a user made may allocate in that user's cgroup, so they take one of its
 * worker slots.
 */
static void run_in_worker_slot(struct weir_partition *part, struct weir_work *work,
			       enum weir_disk_work kind, void (*run)(struct weir_partition *part))
{
	bool on_disk = weir_topic_on_disk(part->topic);
	struct weir_user *user = part->topic->user;

	if (!(on_disk ? weir_disk_slot_get(user, kind) : weir_worker_slot_get(user))) {
		retry_in(part, work, WEIR_WORKER_SLOT_RETRY);
		return;
	}
	run_work(part, work, run);
	if (on_disk)
		weir_disk_slot_put(user, kind);
	else
		weir_worker_slot_put(user);
}

static void appender_work(struct work_struct *item)
{
	struct weir_partition *part = container_of(item, struct weir_partition, appender.work.item);

	run_in_worker_slot(part, &part->appender.work, WEIR_WORK_APPEND, weir_append_run);
}

static void flusher_work(struct work_struct *item)
{
	struct weir_partition *part = container_of(item, struct weir_partition, flusher.work.item);

	run_in_worker_slot(part, &part->flusher.work, WEIR_WORK_FLUSH, weir_flush_run);
}

static void cleaner_work(struct work_struct *item)
{
	struct weir_partition *part = container_of(item, struct weir_partition, cleaner.work.item);

	run_in_worker_slot(part, &part->cleaner.work, WEIR_WORK_CLEAN, part->cleaner.run);
}

struct weir_partition *weir_partition_create(struct weir_topic *topic, u32 index,
					     void (*clean)(struct weir_partition *part))
{
	struct weir_partition *part = kzalloc(sizeof(*part), GFP_KERNEL_ACCOUNT);
	struct workqueue_struct *wq = weir_topic_on_disk(topic) ? weir_disk_wq : weir_memory_wq;

	if (!part)
		return NULL;
	part->topic = topic;
	part->index = index;
	part->ring.nr_epochs = 1;
	part->retention.unclaimed = WEIR_NO_OFFSET;
	part->stable.unsynced_from = WEIR_NO_OFFSET;
	part->cleaner.rewrites = 1;
	part->cleaner.reclaim.due = true;
	part->cleaner.run = clean;
	part->appender.last_append = jiffies - HZ;
	spin_lock_init(&part->lock);
	INIT_LIST_HEAD(&part->space.undeleted);
	INIT_LIST_HEAD(&part->cursors);
	INIT_LIST_HEAD(&part->stable.appends);
	INIT_LIST_HEAD(&part->stable.committed);
	INIT_LIST_HEAD(&part->retention.groups);
	INIT_LIST_HEAD(&part->retention.readers);
	INIT_LIST_HEAD(&part->replication.followers);
	INIT_LIST_HEAD(&part->replication.limits);
	INIT_LIST_HEAD(&part->sleepers);
	INIT_LIST_HEAD(&part->pending.chunks);
	INIT_LIST_HEAD(&part->carryover.chunks);
	INIT_LIST_HEAD(&part->flusher.unsynced);
	INIT_LIST_HEAD(&part->replication.unconfirmed);
	INIT_LIST_HEAD(&part->pending.written);
	weir_producer_ids_init(&part->producer_ids);
	weir_snapshot_init(&part->snapshot, &topic->dir, index);
	INIT_WORK(&part->wake_work, weir_partition_wake_work);
	init_waitqueue_head(&part->wait);
	xa_init_flags(&part->tail.holders, XA_FLAGS_ALLOC1);
	weir_work_init(&part->appender.work, appender_work, wq, &part->lock);
	weir_work_init(&part->flusher.work, flusher_work, wq, &part->lock);
	weir_work_init(&part->cleaner.work, cleaner_work, wq, &part->lock);
	return part;
}

void weir_partition_pause(struct weir_partition *part, bool pause)
{
	spin_lock(&part->lock);
	part->appender.work.stopped = pause;
	part->flusher.work.stopped = pause;
	part->cleaner.work.stopped = pause || part->stable.loading;
	spin_unlock(&part->lock);
}

void weir_partition_stop(struct weir_partition *part, int reason, bool discard)
{
	weir_with_lock(&part->lock, part->dead = reason);

	/* The sleepers are woken below in any case. */
	cancel_work_sync(&part->wake_work);
	weir_work_stop(&part->cleaner.work);
	weir_work_stop(&part->appender.work);
	if (!discard)
		weir_append_run(part);
	weir_pending_fail(part, reason, true);
	weir_stable_abandon(part);
	weir_replication_answer(part);

	weir_with_lock(&part->lock, weir_tail_seal(part));

	weir_work_stop(&part->flusher.work);
	if (!discard && weir_topic_on_disk(part->topic)) {
		/*
		 * Even with no new append, the file must learn how long the ids have been idle. One
		 * that was never loaded must stay, though a refused append pins an id for a moment.
		 */
		if (!part->unread && (part->snapshot.nr || READ_ONCE(part->producer_ids.nr)))
			weir_with_lock(&part->lock, part->snapshot.wanted = true);
		weir_flush_run(part);
	}
	weir_flush_abandon(part, reason);
	weir_producer_ids_clear(&part->producer_ids);
	weir_space_release(part, discard);

	weir_with_lock(&part->lock, weir_partition_wake(part));
	wake_up_all(&part->wait);
}

void weir_partition_free(struct weir_partition *part)
{
	/* A queue's alarm may have rung since the stop. */
	cancel_work_sync(&part->wake_work);
	weir_producer_ids_clear(&part->producer_ids);
	put_pid(part->tail.fenced);
	xa_destroy(&part->tail.holders);
	weir_skips_free(&part->replication.skips);
	kfree(part->compaction.keys);
	kvfree(part->ring.segments);
	kfree(part);
}
