// SPDX-License-Identifier: MIT
/* Listing, retrying and discarding a queue's jobs, from outside its workers. */
#include <stdlib.h>

#include "node.h"
#include "sys.h"

#define KNOWN_FLAGS (WEIR_JOBS_OF_USER | WEIR_JOBS_IN_PARTITION | WEIR_JOBS_AT_OFFSET)
#define LIST_BYTES (64 << 10)

struct request {
	uint32_t action;
	uint64_t count;
	/* For a list. */
	int (*each)(const struct weir_job *job, void *context);
	void *context;
	uint8_t *buffer;
};

static int pass_on(const struct request *request, const struct weir_jobs *jobs)
{
	char reason[WEIR_REASON_MAX + 1];
	const uint8_t *at = request->buffer;
	int result = 0;

	for (uint64_t i = 0; i < jobs->count && !result; i++) {
		const struct weir_job_entry *entry = (const void *)at;
		const struct weir_job job = {
			.offset = entry->offset,
			.due = entry->due,
			.reason = reason,
			.partition = jobs->partition,
			.state = entry->state,
			.attempts = entry->attempts,
			.unreadable = entry->unreadable,
		};

		memcpy(reason, entry + 1, entry->reason_length);
		reason[entry->reason_length] = '\0';
		result = request->each(&job, request->context);
		at += sizeof(*entry) + weir_pad(entry->reason_length);
	}
	return result;
}

static int ask_partition(int fd, struct request *request, struct weir_jobs jobs)
{
	int result = 0;

	while (!result && jobs.first < jobs.end) {
		result = weir_sys_ioctl(fd, WEIR_IOC_JOBS, &jobs);
		if (!result || result == -EIO)
			request->count += jobs.count;
		if (result)
			return result == -ENOENT ? -ESRCH : result;
		if (request->each)
			result = pass_on(request, &jobs);
	}
	return result;
}

static int ask_topic(int fd, struct request *request, const struct weir_job_selection *selection)
{
	bool one_offset = selection->flags & WEIR_JOBS_AT_OFFSET;
	struct weir_jobs jobs = {
		.action = request->action,
		.states = selection->states ? selection->states : WEIR_JOB_FAILED,
		.uid = selection->flags & WEIR_JOBS_OF_USER ? selection->uid : UINT32_MAX,
		.first = one_offset ? selection->offset : 0,
		.end = one_offset ? selection->offset + 1 : WEIR_NO_OFFSET,
		.buffer = (uintptr_t)request->buffer,
		.buffer_size = request->buffer ? LIST_BYTES : 0,
	};
	struct weir_topic_info info;
	int unreadable = 0, result = weir_node_info(fd, &info);

	memcpy(jobs.group, selection->group, strlen(selection->group));
	if (!result && (selection->flags & WEIR_JOBS_IN_PARTITION)) {
		jobs.partition = selection->partition;
		return ask_partition(fd, request, jobs);
	}
	for (; !result && jobs.partition < info.partitions; jobs.partition++) {
		result = ask_partition(fd, request, jobs);
		/* An unreadable block must not keep other partitions' jobs from being changed. */
		if (result == -EIO && !request->each) {
			unreadable = result;
			result = 0;
		}
	}
	return result ? result : unreadable;
}

static int ask(const char *topic, struct request *request,
	       const struct weir_job_selection *selection)
{
	int result = selection ? weir_check_size(selection, sizeof(*selection)) : -EINVAL;
	int fd;

	if (result)
		return result;
	if ((selection->flags & ~KNOWN_FLAGS) || !selection->group ||
	    !weir_name_valid(selection->group, WEIR_NAME_MAX + 1))
		return -EINVAL;
	fd = weir_node_open(topic, O_RDONLY);
	return fd < 0 ? fd : weir_node_close(fd, ask_topic(fd, request, selection));
}

int weir_jobs_list(const char *topic, const struct weir_job_selection *selection,
		   int (*each)(const struct weir_job *job, void *context), void *context)
{
	struct request request = { .action = WEIR_JOBS_LIST, .each = each, .context = context };
	int result;

	if (!each)
		return -EINVAL;
	request.buffer = malloc(LIST_BYTES);
	result = request.buffer ? ask(topic, &request, selection) : -ENOMEM;
	free(request.buffer);
	return result;
}

static int change(const char *topic, const struct weir_job_selection *selection, uint32_t action,
		  uint64_t *count)
{
	struct request request = { .action = action };
	int error = ask(topic, &request, selection);

	if (count)
		*count = request.count;
	return error;
}

int weir_jobs_retry(const char *topic, const struct weir_job_selection *selection, uint64_t *count)
{
	return change(topic, selection, WEIR_JOBS_RETRY, count);
}

int weir_jobs_discard(const char *topic, const struct weir_job_selection *selection,
		      uint64_t *count)
{
	return change(topic, selection, WEIR_JOBS_DISCARD, count);
}
