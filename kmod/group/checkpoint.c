// SPDX-License-Identifier: GPL-2.0
/*
 * The offset checkpoint: a topic's work that collects commits and saves each group to its own file.
 */

#include "base/workqueue.h"
#include "group/checkpoint.h"
#include "group/holds.h"
#include "group/job_scan.h"

/* What one pass may scan for all groups together, since other groups' commits wait for it. */
#define SCAN_BUDGET 32768

static int save_if_changed(struct weir_group_offsets *offsets)
{
	struct weir_topic *topic = offsets->topic;
	struct weir_group_partition *gpart;
	u64 changes;
	int err;

	/*
	 * Have each member notify the kernel at its next commit, so that an idle topic needs no
	 * timer.
	 */
	weir_for_each(gpart, &offsets->gparts) {
		weir_with_lock(&gpart->part->lock, weir_gpart_watch(gpart, 0));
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
	/* ETIMEDOUT from a disk would read as the waiter's own time-out. */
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

/* A ring retires only what its groups have saved as finished, so let each look again. */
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
	struct weir_scope scope = weir_topic_enter_unthrottled(topic);
	struct weir_group_offsets *offsets;
	long budget = SCAN_BUDGET;
	unsigned long serial = 0;

	while ((offsets = weir_offsets_get_next(topic, serial))) {
		weir_scan_group_ahead(offsets, &budget);
		weir_offsets_save(offsets);
		serial = offsets->serial + 1;
		weir_offsets_put(offsets);
		cond_resched();
	}
	if (budget <= 0)
		weir_checkpoint_now(topic);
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
	weir_with_lock(&topic->checkpoint.lock, topic->checkpoint.stopped = true);
	cancel_delayed_work_sync(&topic->checkpoint.work);
	if (!discard && !topic->checkpoint.closed) {
		topic->checkpoint.failed = false;
		run_checkpoint(topic);
	}
	close_job_files(topic);
	weir_with_lock(&topic->checkpoint.lock, topic->checkpoint.closed = true);
	wake_up_all(&topic->checkpoint.wait);
}

int weir_offsets_load(struct weir_topic *topic)
{
	int err;

	/* The checkpoint must not save a group that is half loaded. */
	topic->checkpoint.stopped = true;
	err = weir_holds_declare(topic, &topic->config) ?: weir_offsets_files_load(topic);
	if (err)
		return err;
	weir_holds_review(topic);
	topic->checkpoint.stopped = false;
	weir_checkpoint_soon(topic);
	return 0;
}
