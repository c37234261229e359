// SPDX-License-Identifier: GPL-2.0
/* The bookkeeper: a topic's job that collects commits and saves each ledger to its own file. */

#include <linux/sizes.h>

#include "books.h"
#include "group_file.h"
#include "holds.h"
#include "ledger.h"
#include "reclaim.h"
#include "work.h"

/* Waiting and failed jobs leave memory as they are saved, so this many bring the save forward. */
#define UNSAVED_BYTES SZ_128K

static void schedule_books(struct weir_topic *topic, unsigned long delay)
{
	struct workqueue_struct *wq = weir_topic_is_anonymous(topic) ? weir_memory_wq :
								       weir_disk_wq;

	lockdep_assert_held(&topic->books_lock);
	if (topic->books_stopped)
		return;
	if (delay)
		queue_delayed_work(wq, &topic->bookkeeper, delay);
	else
		mod_delayed_work(wq, &topic->bookkeeper, 0);
}

void weir_books_soon(struct weir_topic *topic)
{
	spin_lock(&topic->books_lock);
	schedule_books(topic, weir_topic_flush_delay(topic));
	spin_unlock(&topic->books_lock);
}

u64 weir_books_changed(struct weir_ledger *ledger)
{
	u64 changes;

	spin_lock(&ledger->topic->books_lock);
	changes = ++ledger->changes;
	schedule_books(ledger->topic, weir_topic_flush_delay(ledger->topic));
	spin_unlock(&ledger->topic->books_lock);
	return changes;
}

/* 1 while there is still something to wait for. */
static int sync_verdict(struct weir_ledger *ledger, u64 changes)
{
	struct weir_topic *topic = ledger->topic;
	int verdict = 1;

	spin_lock(&topic->books_lock);
	if (ledger->saved >= changes)
		verdict = 0;
	else if (ledger->attempted >= changes)
		verdict = ledger->error;
	else if (topic->books_closed)
		verdict = READ_ONCE(topic->dead);
	spin_unlock(&topic->books_lock);
	return verdict;
}

int weir_books_sync(struct weir_ledger *ledger, long timeout)
{
	struct weir_topic *topic = ledger->topic;
	u64 changes;
	int verdict;
	long left;

	spin_lock(&topic->books_lock);
	/* An earlier failure is no answer to this caller. */
	if (ledger->saved < ledger->attempted)
		ledger->changes++;
	changes = ledger->changes;
	if (ledger->saved < changes)
		schedule_books(topic, 0);
	spin_unlock(&topic->books_lock);

	left = wait_event_interruptible_timeout(topic->books_wait,
						(verdict = sync_verdict(ledger, changes)) != 1,
						timeout);
	if (left <= 0)
		return left ?: -ETIMEDOUT;
	return verdict;
}

void weir_books_hurry(struct weir_topic *topic)
{
	spin_lock(&topic->books_lock);
	schedule_books(topic, 0);
	spin_unlock(&topic->books_lock);
}

void weir_books_throttle(struct weir_ledger *ledger)
{
	long unsaved = atomic_long_read(&ledger->task_account.unsaved);

	if (unsaved > 4 * UNSAVED_BYTES)
		weir_books_sync(ledger, HZ);
	else if (unsaved > UNSAVED_BYTES)
		weir_books_hurry(ledger->topic);
}

static int keep_ledger(struct weir_ledger *ledger)
{
	struct weir_topic *topic = ledger->topic;
	struct weir_share *share;
	unsigned long index;
	u64 changes;
	int err;

	/* From here on a commit rings, so an idle topic needs no timer. */
	xa_for_each(&ledger->shares, index, share) {
		spin_lock(&share->part->lock);
		weir_share_watch(share, 0);
		spin_unlock(&share->part->lock);
	}

	spin_lock(&topic->books_lock);
	changes = ledger->changes;
	spin_unlock(&topic->books_lock);
	atomic_long_set(&ledger->task_account.unsaved, 0);
	if (changes == ledger->saved)
		return 0;
	err = weir_group_file_save(ledger);
	if (err)
		pr_warn_ratelimited("%s: cannot save the offsets of group %s: %d\n", topic->name,
				    ledger->name, err);

	spin_lock(&topic->books_lock);
	ledger->attempted = changes;
	/* A disk's time-out would read as the caller's own. */
	ledger->error = err == -ETIMEDOUT ? -EIO : err;
	topic->books_failed |= !!err;
	if (err)
		schedule_books(topic, WEIR_RETRY_DELAY);
	else
		ledger->saved = changes;
	spin_unlock(&topic->books_lock);
	wake_up_all(&topic->books_wait);
	return err;
}

int weir_books_save(struct weir_ledger *ledger)
{
	int err;

	mutex_lock(&ledger->topic->groups_save_lock);
	err = keep_ledger(ledger);
	mutex_unlock(&ledger->topic->groups_save_lock);
	return err;
}

/* The ring lets go only of what its groups are known on the disk to have finished. */
static void offer_finished(struct weir_topic *topic)
{
	for (u32 i = 0; i < weir_topic_partitions(topic); i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);

		spin_lock(&part->lock);
		if (part->nr && !list_empty(&part->holds))
			weir_job_kick(&part->keeper);
		weir_reclaim_soon(part);
		spin_unlock(&part->lock);
	}
}

static void keep_books(struct weir_topic *topic)
{
	struct weir_scope scope = weir_topic_enter(topic);
	struct weir_ledger *ledger;
	unsigned long serial = 0;

	while ((ledger = weir_ledger_pin_next(topic, serial))) {
		weir_books_save(ledger);
		serial = ledger->serial + 1;
		weir_ledger_unpin(ledger);
		cond_resched();
	}
	offer_finished(topic);
	weir_topic_leave(scope);
}

static void bookkeeper_work(struct work_struct *work)
{
	struct weir_topic *topic = container_of(work, struct weir_topic, bookkeeper.work);

	if (weir_topic_is_anonymous(topic)) {
		keep_books(topic);
	} else if (weir_work_begin(WEIR_WORK_WRITER)) {
		keep_books(topic);
		weir_work_end(WEIR_WORK_WRITER);
	} else {
		spin_lock(&topic->books_lock);
		schedule_books(topic, WEIR_SLEEP_RETRY);
		spin_unlock(&topic->books_lock);
	}
}

void weir_books_init(struct weir_topic *topic)
{
	spin_lock_init(&topic->books_lock);
	init_waitqueue_head(&topic->books_wait);
	mutex_init(&topic->groups_save_lock);
	INIT_DELAYED_WORK(&topic->bookkeeper, bookkeeper_work);
}

/* A stopped topic must not keep the store's file system busy. */
static void close_task_files(struct weir_topic *topic)
{
	struct weir_ledger *ledger;

	mutex_lock(&topic->ledgers_lock);
	list_for_each_entry(ledger, &topic->ledgers, link)
		weir_task_file_close(ledger);
	mutex_unlock(&topic->ledgers_lock);
}

void weir_books_close(struct weir_topic *topic, bool discard)
{
	spin_lock(&topic->books_lock);
	topic->books_stopped = true;
	spin_unlock(&topic->books_lock);
	cancel_delayed_work_sync(&topic->bookkeeper);
	if (!discard && !topic->books_closed) {
		topic->books_failed = false;
		keep_books(topic);
	}
	close_task_files(topic);
	spin_lock(&topic->books_lock);
	topic->books_closed = true;
	spin_unlock(&topic->books_lock);
	wake_up_all(&topic->books_wait);
}

int weir_books_load(struct weir_topic *topic)
{
	int err;

	/* The bookkeeper must not meet a ledger that is half loaded. */
	topic->books_stopped = true;
	err = weir_ledgers_declare(topic, &topic->config) ?: weir_group_files_load(topic);
	if (err)
		return err;
	weir_ledgers_review(topic);
	topic->books_stopped = false;
	weir_books_soon(topic);
	return 0;
}
