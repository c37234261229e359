/* SPDX-License-Identifier: GPL-2.0 */
/* Shorthand for the suites that test a queue's failed and waiting jobs. */
#ifndef GROUPS_JOBS_H
#define GROUPS_JOBS_H

#include "common/members.h"

#define HOUR_MS 3600000
#define QUEUE .flags = WEIR_TOPIC_FREE_FINISHED, .when_full = WEIR_FULL_BLOCK
#define JOBS(...) (&WEIR_INIT(weir_job_selection, .group = GROUP, __VA_ARGS__))
#define ANY_STATE (WEIR_JOB_WAITING | WEIR_JOB_RUNNING | WEIR_JOB_FAILED)

/* The one job that GROUP has at @offset of partition 0. Its reason lasts until the next call. */
struct weir_job job_at(const struct topic *topic, uint64_t offset);
/* How many jobs a list has. They must come in order. */
uint64_t count_jobs(const struct topic *topic, const struct weir_job_selection *selection);

/* Copy GROUP's files as they are now, for the call below. */
void keep_group_files(const struct topic *topic);
/*
 * Commit @producer's transaction, and close both clients. Then stop the store, and leave it as a
 * crash would with that commit in the journal, and the group's files as they were kept.
 */
void commit_and_crash(const struct topic *topic, struct weir_producer *producer,
		      struct weir_consumer *worker);

#endif /* GROUPS_JOBS_H */
