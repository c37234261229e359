/* SPDX-License-Identifier: GPL-2.0 */
/* A command that is run for one record. */
#ifndef WEIR_JOB_H
#define WEIR_JOB_H

#include "command.h"

struct job {
	pid_t pid;
	/* Readable once the command has ended. */
	int fd;
};

/* 0 if @program names a file that may be run, as execvp() would find it; or an errno. */
int job_check(const char *program);
/* Returns 0, or the errno that kept the command from starting. */
int job_start(struct job *job, char **command, const char *topic, const struct weir_record *record);
/* Returns the wait status. */
int job_finish(struct job *job);

#endif /* WEIR_JOB_H */
