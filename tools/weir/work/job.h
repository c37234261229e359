/* SPDX-License-Identifier: GPL-2.0 */
/* A command that is run for one record, under a guard process that ends all of it together. */
#ifndef WEIR_WORK_JOB_H
#define WEIR_WORK_JOB_H

#include <sys/types.h>

#include "../../common/util.h"

enum job_end {
	JOB_ENDED, /* by itself */
	JOB_TIMED_OUT,
	JOB_CANCELLED, /* by job_cancel(), or for a later run of the same record */
	JOB_UNGUARDED, /* something killed its guard */
};

struct job_result {
	enum job_end end;
	int status; /* as wait() gives it */
	int error; /* the errno that kept the command from starting */
	pid_t pid; /* the command's, which is also its process group */
};

/* What all the jobs of one worker share. */
struct job_setup {
	char **command;
	const char *topic;
	const char *group;
	int node; /* the topic's, open for reading */
	uint64_t timeout_ms; /* 0 for none */
};

struct job {
	pid_t guard;
	/* Readable once the command and all of its children have ended. */
	int fd;
	struct job_result *result; /* shared with the guard */
};

/* 0 if @program names a file that may be run, as execvp() would find it; or an errno. */
int job_check(const char *program);
/* Returns 0, or an errno. The record's bytes are not needed afterwards. */
int job_start(struct job *job, const struct job_setup *setup, const struct weir_record *record);
/* End the job with SIGTERM, and with SIGKILL if that is not enough. */
void job_cancel(const struct job *job);
/* Waits for the job to end. */
struct job_result job_finish(struct job *job);

#endif /* WEIR_WORK_JOB_H */
