/* SPDX-License-Identifier: GPL-2.0 */
/* The stored states of a queue's jobs. */
#ifndef WEIR_OFFLINE_JOB_STATES_H
#define WEIR_OFFLINE_JOB_STATES_H

#include "files.h"
#include "finding.h"

/* Report each block of job states that the group's valid @file names and that is damaged. */
void check_job_states(struct findings *findings, struct finding what, int dir,
		      const struct blob *file);

#endif /* WEIR_OFFLINE_JOB_STATES_H */
