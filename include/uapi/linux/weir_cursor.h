/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* What a consumer can ask about a cursor's partition. <linux/weir.h> includes this. */
#ifndef _UAPI_LINUX_WEIR_CURSOR_H
#define _UAPI_LINUX_WEIR_CURSOR_H

#include <linux/types.h>

/*
 * Never wait. Move the cursor to &weir_bounds.readable, end its lease, and arm its wake-up there.
 * Not for a group's member.
 */
#define WEIR_BOUNDS_WATCH (1U << 0)

/**
 * struct weir_bounds - WEIR_IOC_BOUNDS: which offsets a partition has
 * @cursor: a consumer's
 * @flags: WEIR_BOUNDS_*
 * @epoch: out: the partition's
 * @reserved: 0
 * @start: out: its oldest offset
 * @readable: out: @high_watermark, unless an open transaction holds it back; at least @start
 * @end: out: the offset that its next record will get
 * @high_watermark: out: the followers' with WEIR_READ_REPLICATED, or else @end; at least @start
 *
 * Without WEIR_BOUNDS_WATCH it first waits for the pending writes, as a seek does.
 */
struct weir_bounds {
	__u32 cursor;
	__u32 flags;
	__u32 epoch;
	__u32 reserved;
	__aligned_u64 start;
	__aligned_u64 readable;
	__aligned_u64 end;
	__aligned_u64 high_watermark;
};

/**
 * struct weir_zone - WEIR_IOC_ZONE: limits on the times of a run of records
 * @cursor: a consumer's; it stays where it is
 * @reserved: 0
 * @offset: where the run starts; ERANGE unless it is below the partition's end
 * @end: out: where it ends; above @offset
 * @max_time: out: no record in it has a later time, though perhaps none has this one
 * @min_time: out: nor an earlier time than this
 *
 * A record's time is its event time, or its append time if it has none. Such times come in any
 * order, so a search reads each zone that could have what it seeks. A zone is about a sixteenth of
 * a segment. The call may have to read a segment that was written directly or cut by a crash.
 */
struct weir_zone {
	__u32 cursor;
	__u32 reserved;
	__aligned_u64 offset;
	__aligned_u64 end;
	__s64 max_time;
	__s64 min_time;
};

#endif /* _UAPI_LINUX_WEIR_CURSOR_H */
