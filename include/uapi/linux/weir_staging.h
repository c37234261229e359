/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* The staging ring's entries and calls. <linux/weir.h> has their commands and the rules for all. */
#ifndef _UAPI_LINUX_WEIR_STAGING_H
#define _UAPI_LINUX_WEIR_STAGING_H

#include <linux/types.h>

/**
 * struct weir_staged - an entry in the staging ring
 * @length: of this header and the one record that follows it; a multiple of 8
 * @topic: index in the handle
 * @partition: where the record goes
 * @cookie: the producer's own; the kernel ignores it
 * @result: written by the kernel: the record's offset, or a negative errno
 *
 * A bad topic (EBADF), partition (ENXIO), size (EMSGSIZE) or record (EBADMSG)
 * fails that entry alone. A bad @length or head breaks the ring for good, and
 * WEIR_IOC_DRAIN gives EPROTO.
 */
struct weir_staged {
	__u32 length;
	__u16 topic;
	__u16 partition;
	__aligned_u64 cookie;
	__s64 result;
};

/**
 * struct weir_stage - WEIR_IOC_STAGE: make the staging ring, or replace it
 * @size: a multiple of the page size, up to WEIR_STAGING_MAX
 * @reserved: 0
 *
 * EBUSY unless every entry is done. Positions carry on. A handle has no ring at
 * first, so a direct producer pays for none.
 */
struct weir_stage {
	__u32 size;
	__u32 reserved;
};

/* Only start the linger timer. */
#define WEIR_DRAIN_LINGER (1U << 0)

/**
 * struct weir_drain - WEIR_IOC_DRAIN: hand over what is staged
 * @flags: WEIR_DRAIN_*
 * @reserved: 0
 * @position: then wait until done reaches this; at most head
 * @deadline: for that wait
 */
struct weir_drain {
	__u32 flags;
	__u32 reserved;
	__aligned_u64 position;
	__aligned_u64 deadline;
};

#endif /* _UAPI_LINUX_WEIR_STAGING_H */
