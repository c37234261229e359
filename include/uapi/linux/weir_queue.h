/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* A queue's jobs. <linux/weir.h> has their commands and the rules for all. */
#ifndef _UAPI_LINUX_WEIR_QUEUE_H
#define _UAPI_LINUX_WEIR_QUEUE_H

#include <linux/types.h>
#include <linux/weir_loss.h>

/* Bytes that say why a job failed. */
#define WEIR_REASON_MAX 2048

/* One of the job's deliveries does not count as an attempt. It must be run by itself. */
#define WEIR_TAKE_ALONE (1U << 0)
/* The last attempt ended with no verdict: its worker died or stalled, or the store stopped. */
#define WEIR_TAKE_ABANDONED (1U << 1)

/**
 * struct weir_take - WEIR_IOC_TAKE: lease a run of a queue's records
 * @cursor: a worker attaches one to each partition, and reads as any consumer does
 * @count: in: at most this many; out: how many, which is 0 with a @gap
 * @lease_ms: after this long, or when the cursor ends, they are offered again
 * @deliveries: out: how often each has been taken, this time included
 * @first: out: the offset of the first
 * @gap: out: records that retired unfinished, or a rewind; told to one worker
 * @ticket: the caller's own number for the first; the others follow one by one
 * @flags: out: WEIR_TAKE_*
 * @reserved: 0
 *
 * EAGAIN if there is none to take. No new record is given while WEIR_TASKS_MAX of the
 * partition are leased. Those that are due again come first, but cannot keep new ones out.
 *
 * A delayed job is given once it is due: see <linux/weir_delay.h>. One call passes only some
 * thousands that are not, and then gives EINPROGRESS: call again. Format 1 never gets that.
 *
 * When a lease ends with no verdict, the job's ticket is compared with &weir_control.
 * A job that was not begun gets its delivery back. One that may not have been running
 * is excused once, and from then on is given out with WEIR_TAKE_ALONE.
 */
struct weir_take {
	__u32 cursor;
	__u32 count;
	__u32 lease_ms;
	__u32 deliveries;
	__aligned_u64 first;
	struct weir_gap gap;
	__aligned_u64 ticket;
	__u32 flags;
	__u32 reserved;
};

enum weir_verdict {
	WEIR_ACK, /* finished */
	WEIR_RELEASE, /* offer them again after @ms */
	WEIR_EXTEND, /* keep them for @ms from now */
	WEIR_RETURN, /* never looked at: offer them again now, and count no delivery */
	WEIR_FAIL, /* keep them as failed, until WEIR_IOC_JOBS retries or discards them */
	WEIR_LOSE, /* they cannot be read: count them as lost */
};

/* With WEIR_FAIL: they were not run this time, so count no delivery. */
#define WEIR_SETTLE_UNTRIED (1U << 0)

/**
 * struct weir_settle - WEIR_IOC_SETTLE: say what became of leased records
 * @cursor: that took them
 * @verdict: enum weir_verdict
 * @first: their first offset
 * @count: how many
 * @ms: see enum weir_verdict; otherwise 0
 * @reason: with WEIR_FAIL and a @count of 1, points to text that is kept with the job
 * @reason_length: up to WEIR_REASON_MAX; 0 for none
 * @flags: WEIR_SETTLE_*
 *
 * ESTALE, with nothing changed, unless all are still this worker's. One whose
 * lease has run out is, until another takes it.
 */
struct weir_settle {
	__u32 cursor;
	__u32 verdict;
	__aligned_u64 first;
	__u32 count;
	__u32 ms;
	__aligned_u64 reason;
	__u32 reason_length;
	__u32 flags;
};

/* The states of an unfinished job that a queue has given out, or that its producer has delayed. */
#define WEIR_JOB_WAITING (1U << 0)
#define WEIR_JOB_RUNNING (1U << 1)
#define WEIR_JOB_FAILED (1U << 2)
#define WEIR_JOB_DELAYED (1U << 3)

/**
 * struct weir_job_entry - one job in a list
 * @offset: of its record
 * @due: when it is offered or its lease ends, in nanoseconds since 1970; 0 if failed
 * @attempts: how many it has had
 * @state: one of WEIR_JOB_*
 * @reason_length: of the text that follows, which is padded to 8 bytes
 * @unreadable: if not 0, the entry stands for so many jobs from @offset on, whose states
 *	the disk does not give back. They count as failed for as long as that lasts.
 */
struct weir_job_entry {
	__aligned_u64 offset;
	__s64 due;
	__u32 attempts;
	__u32 state;
	__u32 reason_length;
	__u32 unreadable;
};

enum weir_jobs_action {
	WEIR_JOBS_LIST,
	WEIR_JOBS_RETRY, /* offer them now, with no attempt counted */
	WEIR_JOBS_DISCARD, /* count them as finished */
};

/**
 * struct weir_jobs - WEIR_IOC_JOBS, on a readable node: list or change a queue's jobs
 * @action: enum weir_jobs_action
 * @states: WEIR_JOB_*, for the jobs that are meant; running ones can only be listed
 * @uid: the group's user, or ~0 for the caller. Another's needs CAP_SYS_ADMIN.
 * @partition: which
 * @first: the lowest offset that is meant; out: where a list goes on, or @end
 * @end: the offset after the highest
 * @count: out: how many jobs were listed or changed
 * @buffer: for a list: gets a row of struct weir_job_entry
 * @buffer_size: at least one entry's with WEIR_REASON_MAX; otherwise 0
 * @reserved: 0
 * @group: its name
 *
 * A change is durable on return. ENOENT if the topic has no such queue group.
 */
struct weir_jobs {
	__u32 action;
	__u32 states;
	__u32 uid;
	__u32 partition;
	__aligned_u64 first;
	__aligned_u64 end;
	__aligned_u64 count;
	__aligned_u64 buffer;
	__u32 buffer_size;
	__u32 reserved;
	char group[256];
};

#endif /* _UAPI_LINUX_WEIR_QUEUE_H */
