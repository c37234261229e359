// SPDX-License-Identifier: GPL-2.0
#include "jobs.h"

#include <stdio.h>

static int keep_job(const struct weir_job *job, void *context)
{
	static char reason[WEIR_REASON_MAX + 1];
	struct weir_job *kept = context;

	*kept = *job;
	snprintf(reason, sizeof(reason), "%s", job->reason);
	kept->reason = reason;
	return 1;
}

struct weir_job job_at(const struct topic *topic, uint64_t offset)
{
	const struct weir_job_selection *selection = JOBS(.flags = WEIR_JOBS_IN_PARTITION |
								   WEIR_JOBS_AT_OFFSET,
							  .states = ANY_STATE, .offset = offset);
	struct weir_job job;

	CHECK_EQ(1, weir_jobs_list(topic->name, selection, keep_job, &job));
	return job;
}

struct count {
	struct weir_job last;
	uint64_t jobs;
};

static int count_job(const struct weir_job *job, void *context)
{
	struct count *count = context;

	CHECK(!count->jobs || job->partition > count->last.partition ||
	      job->offset > count->last.offset);
	count->last = *job;
	count->jobs++;
	return 0;
}

uint64_t count_jobs(const struct topic *topic, const struct weir_job_selection *selection)
{
	struct count count = { 0 };

	CHECK_EQ(0, weir_jobs_list(topic->name, selection, count_job, &count));
	return count.jobs;
}
