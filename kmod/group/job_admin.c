// SPDX-License-Identifier: GPL-2.0
/* Listing, retrying and discarding a queue's jobs, from outside its workers. */

#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "group/checkpoint.h"
#include "group/job_scan.h"
#include "group/offsets.h"

#define JOB_STATES (WEIR_JOB_WAITING | WEIR_JOB_RUNNING | WEIR_JOB_FAILED | WEIR_JOB_DELAYED)
#define ENTRY_MAX (sizeof(struct weir_job_entry) + WEIR_REASON_MAX)
#define LIST_MAX SZ_64K

struct request {
	struct weir_jobs *jobs;
	struct weir_group_partition *gpart;
	void *list; /* the kernel's own, since no user fault may come under the queue's lock */
	u32 length;
	u32 size;
	bool full;
};

static u32 state_of(const struct weir_job *job)
{
	switch (job->state) {
	case JOB_WAITING:
		return WEIR_JOB_WAITING;
	case JOB_FAILED:
		return WEIR_JOB_FAILED;
	case JOB_DELAYED:
		return WEIR_JOB_DELAYED;
	case JOB_NEW:
	case JOB_FINISHED:
		return 0;
	default:
		return WEIR_JOB_RUNNING;
	}
}

/*
 * Could @block have a job in @states? This spares reading a million waiting jobs to list a few
 * failed.
 */
static bool may_match(const struct weir_job_block *block, u32 states)
{
	return ((states & WEIR_JOB_WAITING) && block->count[JOB_WAITING]) ||
	       ((states & WEIR_JOB_DELAYED) && block->count[JOB_DELAYED]) ||
	       ((states & WEIR_JOB_RUNNING) && weir_block_is_leased(block)) ||
	       ((states & WEIR_JOB_FAILED) && (block->count[JOB_FAILED] || block->unreadable));
}

static void add_entry(struct request *request, struct weir_job_entry entry, const char *reason)
{
	void *at = request->list + request->length;

	memcpy(at, &entry, sizeof(entry));
	if (entry.reason_length && reason)
		memcpy(at + sizeof(entry), reason, entry.reason_length);
	request->length += sizeof(entry) + weir_pad(entry.reason_length);
	request->full = request->size - request->length < ENTRY_MAX;
}

static void list_job(struct request *request, const struct weir_job *job)
{
	struct weir_job_table *table = &request->gpart->queue.table;
	ktime_t now = weir_table_now(table);
	struct weir_job_entry entry = {
		.offset = job->offset,
		.attempts = job->deliveries - min_t(u32, job->alone, job->deliveries),
		.state = state_of(job),
		.reason_length = job->reason_length,
	};

	if (job->due != KTIME_MAX)
		entry.due = max(weir_job_due(table, job), now) + table->wall_offset;
	add_entry(request, entry, job->reason);
}

static void change_job(struct request *request, struct weir_job_block *block, struct weir_job *job)
{
	struct weir_group_partition *gpart = request->gpart;

	if (request->jobs->action == WEIR_JOBS_DISCARD) {
		weir_job_set(&gpart->queue.table, block, job, JOB_FINISHED, KTIME_MAX);
		weir_queue_give_up(gpart, job->offset, job->offset + 1, 0);
		return;
	}
	job->deliveries = 0;
	job->alone = false;
	job->abandoned = false;
	/* Mark it released, so that a great many retried jobs do not keep new ones out. */
	job->released = true;
	weir_job_set(&gpart->queue.table, block, job, JOB_WAITING, 0);
}

/*
 * An unreadable block's jobs are unknown, so it is discarded only whole. They then count as lost.
 */
static int visit_unreadable(struct request *request, struct weir_job_block *block)
{
	struct weir_jobs *jobs = request->jobs;
	u64 first = block->first, end = block->last + 1;
	u32 count = block->live;

	if (jobs->action == WEIR_JOBS_LIST) {
		add_entry(request,
			  (struct weir_job_entry){
				  .offset = first, .state = WEIR_JOB_FAILED, .unreadable = count },
			  NULL);
		count = 1;
	} else if (jobs->action == WEIR_JOBS_DISCARD && jobs->first <= first && end <= jobs->end) {
		weir_block_remove(&request->gpart->queue.table, block);
		weir_queue_give_up(request->gpart, first, end, count);
	} else {
		count = 0;
	}
	jobs->count += count;
	jobs->first = end;
	return count ? 0 : -EIO;
}

/* Deal with the next block, and move the request's range past it. */
static int visit_block(struct request *request)
{
	struct weir_job_table *table = &request->gpart->queue.table;
	struct weir_jobs *jobs = request->jobs;
	struct weir_job_block *block = weir_table_find(table, jobs->first);
	struct weir_job *job;
	u64 from = jobs->first;

	if (block && block->first < jobs->end && may_match(block, jobs->states))
		block = weir_block_open(request->gpart, from);
	if (IS_ERR(block))
		return PTR_ERR(block);
	if (!block || block->first >= jobs->end) {
		jobs->first = jobs->end;
		return 0;
	}
	if (!block->jobs && may_match(block, jobs->states))
		return visit_unreadable(request, block);
	jobs->first = block->last + 1;
	if (!block->jobs)
		return 0;
	weir_for_each_job(job, block) {
		if (job->offset < from || job->offset >= jobs->end ||
		    !(state_of(job) & jobs->states))
			continue;
		if (request->full) {
			jobs->first = job->offset;
			break;
		}
		if (request->list)
			list_job(request, job);
		else
			change_job(request, block, job);
		jobs->count++;
	}
	weir_block_tidy(table, block);
	return 0;
}

/* An unreadable block does not keep the others from being changed. */
static int visit_all(struct request *request)
{
	struct weir_jobs *jobs = request->jobs;
	struct weir_group_partition *gpart = request->gpart;
	int result = jobs->states & WEIR_JOB_DELAYED ? weir_scan_upto(gpart, jobs->end) : 0;

	if (result && result != -EIO)
		return result;
	while (jobs->first < jobs->end && !request->full) {
		u64 before = jobs->count;
		int err = READ_ONCE(gpart->part->dead);

		if (fatal_signal_pending(current))
			return -EINTR;
		mutex_lock(&gpart->queue.lock);
		if (READ_ONCE(gpart->offsets->sharing) != WEIR_SHARE_QUEUE)
			err = -ENOENT;
		err = err ?: weir_queue_expire(gpart) ?: visit_block(request);
		if (!request->list && jobs->count != before)
			weir_queue_update(gpart, true);
		mutex_unlock(&gpart->queue.lock);
		if (err && err != -EIO)
			return err;
		if (err && READ_ONCE(gpart->part->dead))
			return err;
		result = result ?: err;
		if (!request->list)
			weir_offsets_throttle(gpart->offsets);
		cond_resched();
	}
	jobs->first = min(jobs->first, jobs->end);
	return result;
}

static int list(struct request *request)
{
	int err;

	request->size = min_t(u32, request->jobs->buffer_size, LIST_MAX);
	request->list = kvzalloc(request->size, GFP_KERNEL_ACCOUNT);
	if (!request->list)
		return -ENOMEM;
	err = visit_all(request);
	if (!err &&
	    copy_to_user(u64_to_user_ptr(request->jobs->buffer), request->list, request->length))
		err = -EFAULT;
	kvfree(request->list);
	return err;
}

static bool is_valid(const struct weir_jobs *jobs)
{
	if (jobs->action > WEIR_JOBS_DISCARD || !jobs->states || (jobs->states & ~JOB_STATES) ||
	    jobs->reserved || !weir_name_valid(jobs->group, sizeof(jobs->group)))
		return false;
	if (jobs->action == WEIR_JOBS_LIST)
		return jobs->buffer_size >= ENTRY_MAX;
	return !(jobs->states & WEIR_JOB_RUNNING) && !jobs->buffer && !jobs->buffer_size;
}

int weir_jobs(struct weir_topic *topic, struct weir_jobs *jobs)
{
	struct request request = { jobs };
	struct weir_group_offsets *offsets;
	kuid_t uid;
	int err = is_valid(jobs) ? weir_offsets_user(jobs->uid, &uid) : -EINVAL;

	if (err)
		return err;
	if (!weir_topic_partition(topic, jobs->partition))
		return -ENXIO;
	offsets = weir_offsets_find(topic, uid, jobs->group);
	if (!offsets)
		return -ENOENT;
	jobs->count = 0;
	request.gpart = xa_load(&offsets->gparts, jobs->partition);
	if (!request.gpart) {
		/* The partition is newer than the group's last worker. */
		jobs->first = jobs->end;
	} else if (jobs->action == WEIR_JOBS_LIST) {
		err = list(&request);
	} else {
		err = visit_all(&request);
		if (jobs->count)
			err = weir_offsets_sync(offsets, MAX_SCHEDULE_TIMEOUT) ?: err;
	}
	weir_offsets_put(offsets);
	return err;
}
