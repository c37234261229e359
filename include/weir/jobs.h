/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The validator's rules for the blocks in which a queue's unfinished jobs are stored. */
#ifndef WEIR_JOBS_FORMAT_H
#define WEIR_JOBS_FORMAT_H

#include <weir/meta.h>

#define WEIR_BLOCK_LENGTH_MAX (WEIR_BLOCK_TASKS * (sizeof(struct weir_disk_job) + WEIR_REASON_MAX))
/* In nanoseconds. A few such spans and a clock's reading add up without overflow. */
#define WEIR_DELAY_MAX (1LL << 60)
#define WEIR_WALL_DUE_MAX (WEIR_AT_MS_MAX * 1000000)

/* The next block's section, or NULL. @jobs gets what follows it there. */
static inline const struct weir_disk_block *weir_block_parse(struct weir_span *payload,
							     struct weir_span *jobs)
{
	if (!weir_section_next(payload, WEIR_SECTION_TASKS, jobs))
		return NULL;
	return weir_take(jobs, sizeof(struct weir_disk_block));
}

static inline bool weir_block_valid(const struct weir_disk_block *block)
{
	__u64 first = weir_le64(block->first), last = weir_le64(block->last);
	__s64 due = (__s64)weir_le64(block->due);
	__u32 count = weir_le16(block->count);
	__u32 not_waiting = weir_le16(block->failed) + weir_le16(block->delayed) +
			    weir_le16(block->new_jobs);

	return count && count <= WEIR_BLOCK_TASKS && not_waiting <= count &&
	       weir_le64(block->wall_due) <= WEIR_WALL_DUE_MAX && first <= last &&
	       last < WEIR_OFFSET_MAX && last - first >= count - 1 && due >= -WEIR_DELAY_MAX &&
	       due <= WEIR_DELAY_MAX && weir_le32(block->length) <= WEIR_BLOCK_LENGTH_MAX;
}

/* Take the next job out of @jobs. Its reason follows it. */
static inline const struct weir_disk_job *weir_job_next(struct weir_span *jobs)
{
	const struct weir_disk_job *job = weir_take(jobs, sizeof(*job));

	return job && weir_take(jobs, weir_pad(weir_le16(job->reason_length))) ? job : NULL;
}

static inline bool weir_job_valid(const struct weir_disk_job *job)
{
	__u32 flags = weir_le16(job->flags);
	__u32 state = flags & (WEIR_DISK_JOB_FAILED | WEIR_DISK_JOB_DELAYED | WEIR_DISK_JOB_NEW);

	if ((state & (state - 1)) ||
	    weir_le16(job->reason_length) > (state == WEIR_DISK_JOB_FAILED ? WEIR_REASON_MAX : 0))
		return false;
	if (flags & WEIR_DISK_JOB_BY_WALL)
		return state == WEIR_DISK_JOB_DELAYED && weir_le64(job->delay) <= WEIR_WALL_DUE_MAX;
	return weir_le64(job->delay) <= WEIR_DELAY_MAX;
}

/* Is this private copy the row of jobs that the valid @block describes? */
static inline bool weir_jobs_valid(const struct weir_disk_block *block, struct weir_span jobs)
{
	__u64 least = weir_le64(block->first);
	__u32 failed = 0, delayed = 0, new_jobs = 0;

	if (jobs.left != weir_le32(block->length) ||
	    weir_le32(block->crc) != ~weir_crc32c(~0U, jobs.at, jobs.left))
		return false;
	for (__u32 i = 0; i < weir_le16(block->count); i++) {
		const struct weir_disk_job *job = weir_job_next(&jobs);

		if (!job || weir_le64(job->offset) < least || (!i && job->offset != block->first) ||
		    weir_le64(job->offset) > weir_le64(block->last) || !weir_job_valid(job))
			return false;
		least = weir_le64(job->offset) + 1;
		failed += !!(weir_le16(job->flags) & WEIR_DISK_JOB_FAILED);
		delayed += !!(weir_le16(job->flags) & WEIR_DISK_JOB_DELAYED);
		new_jobs += !!(weir_le16(job->flags) & WEIR_DISK_JOB_NEW);
	}
	return !jobs.left && least == weir_le64(block->last) + 1 &&
	       failed == weir_le16(block->failed) && delayed == weir_le16(block->delayed) &&
	       new_jobs == weir_le16(block->new_jobs);
}

#endif /* WEIR_JOBS_FORMAT_H */
