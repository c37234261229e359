/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* A queue's unfinished jobs on disk. <linux/weir_format.h> has the rest, and the rules for all. */
#ifndef _UAPI_LINUX_WEIR_FORMAT_JOBS_H
#define _UAPI_LINUX_WEIR_FORMAT_JOBS_H

#include <linux/types.h>

#define WEIR_BLOCK_TASKS 256
/* A block starts at a multiple of this in its job file. */
#define WEIR_BLOCK_ALIGN 4096

/**
 * struct weir_disk_block - WEIR_SECTION_TASKS: up to WEIR_BLOCK_TASKS unfinished jobs
 * @partition: which. Its blocks come by rising offset, and do not overlap.
 * @count: of its jobs, at least one
 * @failed: how many of them have failed
 * @first: the offset of the first
 * @last: and of the last
 * @due: when the first that waits is due: signed nanoseconds after the
 *	moment in struct weir_disk_group_state
 * @place: where they lie in the job file, in units of WEIR_BLOCK_ALIGN and counted
 *	from 1; or 0 if they follow in this section
 * @length: of the row of struct weir_disk_job
 * @crc: of that row
 * @delayed: how many of them have WEIR_DISK_JOB_DELAYED
 * @new_jobs: and WEIR_DISK_JOB_NEW
 * @wall_due: the lowest @delay of those with WEIR_DISK_JOB_BY_WALL, or 0 if there is none
 *
 * A place is not used again while either copy of the group's file names it.
 */
struct weir_disk_block {
	__le32 partition;
	__le16 count;
	__le16 failed;
	__le64 first;
	__le64 last;
	__le64 due;
	__le32 place;
	__le32 length;
	__le32 crc;
	__le16 delayed;
	__le16 new_jobs;
	__le64 wall_due;
};

/* Above the WEIR_TAKE_* flags. */
#define WEIR_DISK_JOB_FAILED (1U << 8)
/* A worker asked for it to be tried again. */
#define WEIR_DISK_JOB_RELEASED (1U << 9)
/* It has never been given out, and waits for the time that its producer set. */
#define WEIR_DISK_JOB_DELAYED (1U << 10)
/* Only with that flag: its @delay counts from 1970, by the wall clock. */
#define WEIR_DISK_JOB_BY_WALL (1U << 11)
/* It has never been given out, and waits only for a worker. */
#define WEIR_DISK_JOB_NEW (1U << 12)

/**
 * struct weir_disk_job - an unfinished job. One that was running is stored as waiting.
 * @offset: of its record; these rise
 * @delay: nanoseconds from its block's @due to its own
 * @deliveries: so far
 * @flags: WEIR_TAKE_* and WEIR_DISK_JOB_*
 * @reason_length: of the text that follows, with padding; only a failed one has any
 */
struct weir_disk_job {
	__le64 offset;
	__le64 delay;
	__le32 deliveries;
	__le16 flags;
	__le16 reason_length;
};

#endif /* _UAPI_LINUX_WEIR_FORMAT_JOBS_H */
