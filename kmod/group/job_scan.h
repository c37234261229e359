/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_JOB_SCAN_H
#define WEIR_JOB_SCAN_H

#include "log/partition.h"

struct weir_cursor;
struct weir_group_offsets;
struct weir_group_partition;

/* Below this offset a job may be delayed or aborted, and only a scan can tell. */
static inline u64 weir_scan_needed_end(const struct weir_partition *part)
{
	return max(READ_ONCE(part->appender.delays.end), READ_ONCE(part->stable.aborted_end));
}

/* These read the log, so the caller holds no lock of the queue's. */

/* Scan a little, if @worker cannot be given a new job without that. */
int weir_scan_for_worker(struct weir_cursor *worker);
/* Scan a little before any worker asks. A failure is left for the workers to meet. */
void weir_scan_ahead(struct weir_group_partition *gpart);
/* The same in every partition, until *@budget is used up. It counts about one for each job. */
void weir_scan_group_ahead(struct weir_group_offsets *offsets, long *budget);
/*
 * Scan until every delayed job before @end is in the table. This waits for the checkpoint, and stops
 * with -EIO at a batch that the disk cannot read.
 */
int weir_scan_upto(struct weir_group_partition *gpart, u64 end);
/* The same during a replay, where nothing is saved and an unreadable batch must not stop it. */
int weir_scan_for_replay(struct weir_group_partition *gpart, u64 end);

#endif /* WEIR_JOB_SCAN_H */
