// SPDX-License-Identifier: GPL-2.0
#include "jobs.h"

#include <linux/fs.h>
#include <stdio.h>

#include "common/disk.h"
#include "common/faulty_disk.h"
#include "common/system.h"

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

void keep_group_files(const struct topic *topic)
{
	shell("rm -rf /tmp/early && mkdir /tmp/early && cp -a $(find %s %s) /tmp/early",
	      topic_directory(STORE, topic_status(topic).id).text,
	      "-name 'group-*' -o -name 'tasks-*'");
}

void commit_and_crash(const struct topic *topic, struct weir_producer *producer,
		      struct weir_consumer *worker)
{
	struct path dir = topic_directory(STORE, topic_status(topic).id);

	/* The journal's checkpoint saves the group before it removes the journal, and now cannot. */
	set_both_copies(dir, "group-*", FS_IMMUTABLE_FL);
	MUST(weir_transaction_commit(producer, TIMEOUT_MS));
	/* A copy of a store that is attached is what a crash leaves. */
	shell("cp -a %s /tmp/crashed && ls /tmp/crashed/journal-* >/dev/null", STORE);
	set_both_copies(dir, "group-*", 0);
	MUST(weir_producer_close(producer));
	MUST(weir_consumer_close(worker));
	MUST(weir_admin_detach(admin()));
	shell("rm -r %s/* && cp -a /tmp/crashed/* %s && cp /tmp/early/* %s && %s", STORE, STORE,
	      dir.text, "rm -r /tmp/crashed /tmp/early");
}
