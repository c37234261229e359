// SPDX-License-Identifier: GPL-2.0
/* The bookkeeper: a topic's job that collects commits and saves each ledger to its own file. */

#include "base/workqueue.h"
#include "group/checkpoint.h"
#include "group/holds.h"

static int save_if_changed(struct weir_group_offsets *offsets)
{
	struct weir_topic *topic = offsets->topic;
	struct weir_group_partition *gpart;
	unsigned long index;
	u64 changes;
	int err;

	/* From here on a commit rings, so an idle topic needs no timer. */
	xa_for_each(&offsets->gparts, index, gpart) {
		spin_lock(&gpart->part->lock);
		weir_gpart_watch(gpart, 0);
		spin_unlock(&gpart->part->lock);
	}

	changes = weir_locked(&topic->checkpoint.lock, offsets->changes);
	atomic_long_set(&offsets->job_account.unsaved, 0);
	if (changes == offsets->saved)
		return 0;
	err = weir_offsets_file_save(offsets);
	if (err)
		pr_warn_ratelimited("%s: cannot save the offsets of group %s: %d\n", topic->name,
				    offsets->name, err);

	spin_lock(&topic->checkpoint.lock);
	offsets->attempted = changes;
	/* A disk's time-out would read as the caller's own. */
	offsets->error = err == -ETIMEDOUT ? -EIO : err;
	topic->checkpoint.failed |= !!err;
	if (err)
		weir_checkpoint_in(topic, WEIR_RETRY_DELAY);
	else
		offsets->saved = changes;
	spin_unlock(&topic->checkpoint.lock);
	wake_up_all(&topic->checkpoint.wait);
	return err;
}

int weir_offsets_save(struct weir_group_offsets *offsets)
{
	int err;

	mutex_lock(&offsets->topic->checkpoint.save_lock);
	err = save_if_changed(offsets);
	mutex_unlock(&offsets->topic->checkpoint.save_lock);
	return err;
}

/* The ring lets go only of what its groups are known on the disk to have finished. */
static void offer_finished(struct weir_topic *topic)
{
	for (u32 i = 0; i < weir_topic_partitions(topic); i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);

		spin_lock(&part->lock);
		if (part->ring.nr && !list_empty(&part->retention.groups))
			weir_work_kick(&part->appender.work);
		weir_reclaim_soon(part);
		spin_unlock(&part->lock);
	}
}

static void run_checkpoint(struct weir_topic *topic)
{
	struct weir_scope scope = weir_topic_enter(topic);
	struct weir_group_offsets *offsets;
	unsigned long serial = 0;

	while ((offsets = weir_offsets_get_next(topic, serial))) {
		weir_offsets_save(offsets);
		serial = offsets->serial + 1;
		weir_offsets_put(offsets);
		cond_resched();
	}
	offer_finished(topic);
	weir_topic_leave(scope);
}

static void checkpoint_work(struct work_struct *work)
{
	struct weir_topic *topic = container_of(work, struct weir_topic, checkpoint.work.work);

	if (weir_topic_is_anonymous(topic)) {
		run_checkpoint(topic);
	} else if (weir_io_begin(WEIR_IO_WRITER)) {
		run_checkpoint(topic);
		weir_io_end(WEIR_IO_WRITER);
	} else {
		spin_lock(&topic->checkpoint.lock);
		weir_checkpoint_in(topic, WEIR_SLEEP_RETRY);
		spin_unlock(&topic->checkpoint.lock);
	}
}

void weir_checkpoint_init(struct weir_topic *topic)
{
	spin_lock_init(&topic->checkpoint.lock);
	init_waitqueue_head(&topic->checkpoint.wait);
	mutex_init(&topic->checkpoint.save_lock);
	INIT_DELAYED_WORK(&topic->checkpoint.work, checkpoint_work);
}

/* A stopped topic must not keep the store's file system busy. */
static void close_job_files(struct weir_topic *topic)
{
	struct weir_group_offsets *offsets;

	mutex_lock(&topic->offsets_lock);
	list_for_each_entry(offsets, &topic->offsets_list, link)
		weir_job_file_close(offsets);
	mutex_unlock(&topic->offsets_lock);
}

void weir_checkpoint_close(struct weir_topic *topic, bool discard)
{
	spin_lock(&topic->checkpoint.lock);
	topic->checkpoint.stopped = true;
	spin_unlock(&topic->checkpoint.lock);
	cancel_delayed_work_sync(&topic->checkpoint.work);
	if (!discard && !topic->checkpoint.closed) {
		topic->checkpoint.failed = false;
		run_checkpoint(topic);
	}
	close_job_files(topic);
	spin_lock(&topic->checkpoint.lock);
	topic->checkpoint.closed = true;
	spin_unlock(&topic->checkpoint.lock);
	wake_up_all(&topic->checkpoint.wait);
}

int weir_offsets_load(struct weir_topic *topic)
{
	int err;

	/* The bookkeeper must not meet a ledger that is half loaded. */
	topic->checkpoint.stopped = true;
	err = weir_holds_declare(topic, &topic->config) ?: weir_offsets_files_load(topic);
	if (err)
		return err;
	weir_holds_review(topic);
	topic->checkpoint.stopped = false;
	weir_checkpoint_soon(topic);
	return 0;
}
