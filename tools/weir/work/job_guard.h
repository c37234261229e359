/* SPDX-License-Identifier: GPL-2.0 */
/* The process between a worker and one job's command. */
#ifndef WEIR_WORK_JOB_GUARD_H
#define WEIR_WORK_JOB_GUARD_H

#include <signal.h>

#include "job.h"

/* The signals that tell a guard to kill its job at once, or to send it SIGTERM first. */
#define GUARD_KILL SIGUSR1
#define GUARD_CANCEL SIGUSR2

struct guard {
	const struct job_setup *setup;
	struct job_result *result;
	pid_t worker;
	int input;
	off_t lock; /* the byte of the node that stands for this job */
	bool repeated; /* an earlier run may still be alive */
	sigset_t usual; /* the signal mask for the command */
};

/* Call it in a new child of the worker, with every signal blocked. */
NORETURN void guard_job(const struct guard *guard);

#endif /* WEIR_WORK_JOB_GUARD_H */
