// SPDX-License-Identifier: GPL-2.0
/* Asking for a topic's offset checkpoint, and waiting for it. checkpoint.c is the work itself. */

#include <linux/sizes.h>

#include "base/workqueue.h"
#include "group/checkpoint.h"
#include "group/offsets.h"

/* Waiting and failed jobs leave memory as they are saved, so this many bring the save forward. */
#define UNSAVED_BYTES SZ_128K

void weir_checkpoint_in(struct weir_topic *topic, unsigned long delay)
{
	struct workqueue_struct *wq = weir_topic_is_anonymous(topic) ? weir_memory_wq :
								       weir_disk_wq;

	lockdep_assert_held(&topic->checkpoint.lock);
	if (!topic->checkpoint.stopped)
		weir_run_in(wq, &topic->checkpoint.work, delay);
}

void weir_checkpoint_soon(struct weir_topic *topic)
{
	spin_lock(&topic->checkpoint.lock);
	weir_checkpoint_in(topic, weir_topic_flush_delay(topic));
	spin_unlock(&topic->checkpoint.lock);
}

u64 weir_offsets_changed(struct weir_group_offsets *offsets)
{
	u64 changes;

	spin_lock(&offsets->topic->checkpoint.lock);
	changes = ++offsets->changes;
	weir_checkpoint_in(offsets->topic, weir_topic_flush_delay(offsets->topic));
	spin_unlock(&offsets->topic->checkpoint.lock);
	return changes;
}

/* 1 while there is still something to wait for. */
static int sync_verdict(struct weir_group_offsets *offsets, u64 changes)
{
	struct weir_topic *topic = offsets->topic;
	int verdict = 1;

	spin_lock(&topic->checkpoint.lock);
	if (offsets->saved >= changes)
		verdict = 0;
	else if (offsets->attempted >= changes)
		verdict = offsets->error;
	else if (topic->checkpoint.closed)
		verdict = READ_ONCE(topic->dead);
	spin_unlock(&topic->checkpoint.lock);
	return verdict;
}

int weir_offsets_sync(struct weir_group_offsets *offsets, long timeout)
{
	struct weir_topic *topic = offsets->topic;
	u64 changes;
	int verdict;
	long left;

	spin_lock(&topic->checkpoint.lock);
	/* The last save failed. Count a change, so that this caller waits for a new try. */
	if (offsets->saved < offsets->attempted)
		offsets->changes++;
	changes = offsets->changes;
	if (offsets->saved < changes)
		weir_checkpoint_in(topic, 0);
	spin_unlock(&topic->checkpoint.lock);

	left = wait_event_interruptible_timeout(topic->checkpoint.wait,
						(verdict = sync_verdict(offsets, changes)) != 1,
						timeout);
	if (left <= 0)
		return left ?: -ETIMEDOUT;
	return verdict;
}

void weir_checkpoint_now(struct weir_topic *topic)
{
	weir_with_lock(&topic->checkpoint.lock, weir_checkpoint_in(topic, 0));
}

void weir_offsets_throttle(struct weir_group_offsets *offsets)
{
	long unsaved = atomic_long_read(&offsets->job_account.unsaved);

	if (unsaved > 4 * UNSAVED_BYTES)
		weir_offsets_sync(offsets, HZ);
	else if (unsaved > UNSAVED_BYTES)
		weir_checkpoint_now(offsets->topic);
}
