// SPDX-License-Identifier: GPL-2.0
/* A partition's life, and its jobs. */

#include <linux/slab.h>

#include "flush.h"
#include "followers.h"
#include "keeper.h"
#include "pack.h"
#include "queue.h"
#include "reclaim.h"
#include "ring.h"
#include "tail.h"
#include "topic.h"
#include "user.h"
#include "wait.h"
#include "work.h"

static void retry_in(struct weir_partition *part, struct weir_job *job, unsigned long delay)
{
	spin_lock(&part->lock);
	weir_job_kick_in(job, delay);
	spin_unlock(&part->lock);
}

static void run_job(struct weir_partition *part, struct weir_job *job,
		    void (*run)(struct weir_partition *part))
{
	bool on_disk = weir_topic_on_disk(part->topic);
	struct weir_scope scope;

	if (on_disk && !weir_work_begin(WEIR_WORK_WRITER)) {
		retry_in(part, job, WEIR_SLEEP_RETRY);
		return;
	}
	scope = weir_topic_enter(part->topic);
	run(part);
	weir_topic_leave(scope);
	if (on_disk)
		weir_work_end(WEIR_WORK_WRITER);
}

/* An anonymous topic's jobs allocate in its user's cgroup, and so count among that user's workers. */
static void run_hired(struct weir_partition *part, struct weir_job *job,
		      void (*run)(struct weir_partition *part))
{
	if (!weir_user_hire(part->topic->user)) {
		retry_in(part, job, WEIR_HIRE_DELAY);
		return;
	}
	run_job(part, job, run);
	weir_user_dismiss(part->topic->user);
}

static void keeper_work(struct work_struct *work)
{
	struct weir_partition *part = container_of(work, struct weir_partition, keeper.work);

	run_hired(part, &part->keeper, weir_keeper_run);
}

static void flusher_work(struct work_struct *work)
{
	struct weir_partition *part = container_of(work, struct weir_partition, flusher.work);

	run_job(part, &part->flusher, weir_flush_run);
}

static void rewrite_or_pack(struct weir_partition *part)
{
	if (!weir_reclaim_run(part))
		weir_pack_run(part);
}

static void packer_work(struct work_struct *work)
{
	struct weir_partition *part = container_of(work, struct weir_partition, packer.work);

	run_hired(part, &part->packer, rewrite_or_pack);
}

struct weir_partition *weir_partition_create(struct weir_topic *topic, u32 index)
{
	struct weir_partition *part = kzalloc(sizeof(*part), GFP_KERNEL_ACCOUNT);
	struct workqueue_struct *wq = weir_topic_on_disk(topic) ? weir_disk_wq : weir_memory_wq;

	if (!part)
		return NULL;
	part->topic = topic;
	part->index = index;
	part->nr_epochs = 1;
	part->unclaimed = WEIR_NO_OFFSET;
	part->rewrites = 1;
	part->reclaim.due = true;
	part->last_append = jiffies - HZ;
	spin_lock_init(&part->lock);
	INIT_LIST_HEAD(&part->kept);
	INIT_LIST_HEAD(&part->cursors);
	INIT_LIST_HEAD(&part->holds);
	INIT_LIST_HEAD(&part->sleepers);
	INIT_LIST_HEAD(&part->queue);
	INIT_LIST_HEAD(&part->unsynced);
	INIT_LIST_HEAD(&part->unconfirmed);
	INIT_LIST_HEAD(&part->queued_writes);
	init_waitqueue_head(&part->wait);
	ida_init(&part->holders);
	weir_job_init(&part->keeper, keeper_work, wq);
	weir_job_init(&part->flusher, flusher_work, wq);
	weir_job_init(&part->packer, packer_work, wq);
	return part;
}

void weir_partition_pause(struct weir_partition *part, bool pause)
{
	spin_lock(&part->lock);
	part->keeper.stopped = pause;
	part->flusher.stopped = pause;
	part->packer.stopped = pause;
	spin_unlock(&part->lock);
}

void weir_partition_stop(struct weir_partition *part, int reason, bool discard)
{
	spin_lock(&part->lock);
	part->dead = reason;
	spin_unlock(&part->lock);

	weir_job_stop(&part->packer, &part->lock);
	weir_job_stop(&part->keeper, &part->lock);
	if (!discard)
		weir_keeper_run(part);
	weir_queue_fail(part, reason, true);
	weir_followers_answer(part);

	spin_lock(&part->lock);
	weir_tail_seal(part);
	spin_unlock(&part->lock);

	weir_job_stop(&part->flusher, &part->lock);
	if (!discard && weir_topic_on_disk(part->topic))
		weir_flush_run(part);
	weir_flush_abandon(part, reason);
	weir_ring_release(part, discard);

	spin_lock(&part->lock);
	weir_partition_wake(part);
	spin_unlock(&part->lock);
	wake_up_all(&part->wait);
}

void weir_partition_free(struct weir_partition *part)
{
	put_pid(part->fenced);
	ida_destroy(&part->holders);
	weir_skips_free(&part->skips);
	kvfree(part->ring);
	kfree(part);
}
