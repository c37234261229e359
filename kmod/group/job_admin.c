// SPDX-License-Identifier: GPL-2.0
/* Listing, retrying and discarding a queue's jobs, from outside its workers. */

#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "books.h"
#include "ledger.h"
#include "task_admin.h"

#define JOB_STATES (WEIR_JOB_WAITING | WEIR_JOB_RUNNING | WEIR_JOB_FAILED)
#define ENTRY_MAX (sizeof(struct weir_job_entry) + WEIR_REASON_MAX)
#define LIST_MAX SZ_64K

struct request {
	struct weir_jobs *jobs;
	struct weir_share *share;
	void *list; /* the kernel's own, since no user fault may come under the tasks' lock */
	u32 length;
	u32 size;
	bool full;
};

static u32 state_of(const struct weir_task *task)
{
	switch (task->state) {
	case WEIR_TASK_WAITING:
		return WEIR_JOB_WAITING;
	case WEIR_TASK_FAILED:
		return WEIR_JOB_FAILED;
	case WEIR_TASK_FINISHED:
		return 0;
	default:
		return WEIR_JOB_RUNNING;
	}
}

/* So that a list of a few failed jobs does not read the states of a million waiting ones. */
static bool may_match(const struct weir_task_block *block, u32 states)
{
	return ((states & WEIR_JOB_WAITING) && block->count[WEIR_TASK_WAITING]) ||
	       ((states & WEIR_JOB_RUNNING) && weir_block_is_leased(block)) ||
	       ((states & WEIR_JOB_FAILED) &&
		(block->count[WEIR_TASK_FAILED] || block->unreadable));
}

static void add_entry(struct request *request, struct weir_job_entry entry, const char *reason)
{
	void *at = request->list + request->length;

	memcpy(at, &entry, sizeof(entry));
	if (entry.reason_length)
		memcpy(at + sizeof(entry), reason, entry.reason_length);
	request->length += sizeof(entry) + weir_pad(entry.reason_length);
	request->full = request->size - request->length < ENTRY_MAX;
}

static void list_task(struct request *request, const struct weir_task *task)
{
	struct weir_job_entry entry = {
		.offset = task->offset,
		.attempts = task->deliveries - min_t(u32, task->alone, task->deliveries),
		.state = state_of(task),
		.reason_length = task->reason_length,
	};

	if (task->due != KTIME_MAX)
		entry.due = ktime_mono_to_real(max(task->due, ktime_get()));
	add_entry(request, entry, task->reason);
}

static void change_task(struct request *request, struct weir_task_block *block,
			struct weir_task *task)
{
	struct weir_share *share = request->share;

	if (request->jobs->action == WEIR_JOBS_DISCARD) {
		weir_task_set(&share->tasks.table, block, task, WEIR_TASK_FINISHED, KTIME_MAX);
		weir_tasks_give_up(share, task->offset, task->offset + 1, 0);
		return;
	}
	task->deliveries = 0;
	task->alone = false;
	task->abandoned = false;
	/* So that a great many of them do not keep new jobs out. */
	task->released = true;
	weir_task_set(&share->tasks.table, block, task, WEIR_TASK_WAITING, 0);
}

/* Which of its jobs are meant cannot be told, so it is discarded only if all are. They are lost. */
static int visit_unreadable(struct request *request, struct weir_task_block *block)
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
		weir_block_remove(&request->share->tasks.table, block);
		weir_tasks_give_up(request->share, first, end, count);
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
	struct weir_task_table *table = &request->share->tasks.table;
	struct weir_jobs *jobs = request->jobs;
	struct weir_task_block *block = weir_table_find(table, jobs->first);
	struct weir_task *task;
	u64 from = jobs->first;

	if (block && block->first < jobs->end && may_match(block, jobs->states))
		block = weir_block_open(request->share, from);
	if (IS_ERR(block))
		return PTR_ERR(block);
	if (!block || block->first >= jobs->end) {
		jobs->first = jobs->end;
		return 0;
	}
	if (!block->tasks && may_match(block, jobs->states))
		return visit_unreadable(request, block);
	jobs->first = block->last + 1;
	if (!block->tasks)
		return 0;
	weir_for_each_task(task, block) {
		if (task->offset < from || task->offset >= jobs->end ||
		    !(state_of(task) & jobs->states))
			continue;
		if (request->full) {
			jobs->first = task->offset;
			break;
		}
		if (request->list)
			list_task(request, task);
		else
			change_task(request, block, task);
		jobs->count++;
	}
	weir_block_tidy(table, block);
	return 0;
}

/* An unreadable block does not keep the others from being changed. */
static int visit_all(struct request *request)
{
	struct weir_jobs *jobs = request->jobs;
	struct weir_share *share = request->share;
	int result = 0;

	while (jobs->first < jobs->end && !request->full) {
		u64 before = jobs->count;
		int err = READ_ONCE(share->part->dead);

		if (fatal_signal_pending(current))
			return -EINTR;
		mutex_lock(&share->tasks.lock);
		if (READ_ONCE(share->ledger->sharing) != WEIR_SHARE_QUEUE)
			err = -ENOENT;
		err = err ?: weir_tasks_expire(share) ?: visit_block(request);
		if (!request->list && jobs->count != before)
			weir_tasks_update(share, true);
		mutex_unlock(&share->tasks.lock);
		if (err && err != -EIO)
			return err;
		if (err && READ_ONCE(share->part->dead))
			return err;
		result = result ?: err;
		if (!request->list)
			weir_books_throttle(share->ledger);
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
	struct weir_ledger *ledger;
	kuid_t uid;
	int err = is_valid(jobs) ? weir_ledger_user(jobs->uid, &uid) : -EINVAL;

	if (err)
		return err;
	if (!weir_topic_partition(topic, jobs->partition))
		return -ENXIO;
	ledger = weir_ledger_find(topic, uid, jobs->group);
	if (!ledger)
		return -ENOENT;
	jobs->count = 0;
	request.share = xa_load(&ledger->shares, jobs->partition);
	if (!request.share) {
		/* The partition is newer than the group's last worker. */
		jobs->first = jobs->end;
	} else if (jobs->action == WEIR_JOBS_LIST) {
		err = list(&request);
	} else {
		err = visit_all(&request);
		if (jobs->count)
			err = weir_books_sync(ledger, MAX_SCHEDULE_TIMEOUT) ?: err;
	}
	weir_ledger_unpin(ledger);
	return err;
}
