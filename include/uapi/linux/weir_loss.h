/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* How a reader is told of records that it will never get. <linux/weir.h> includes this. */
#ifndef _UAPI_LINUX_WEIR_LOSS_H
#define _UAPI_LINUX_WEIR_LOSS_H

#include <linux/types.h>

enum weir_loss_cause {
	WEIR_LOSS_NONE,
	WEIR_LOSS_OVERRUN, /* read() gave EPIPE */
	WEIR_LOSS_DAMAGE, /* read() gave EBADMSG */
	WEIR_LOSS_REWOUND, /* a power cut took records that the group had committed */
	WEIR_LOSS_TRIMMED, /* read() gave EPIPE; a handle of format 1 is told of an overrun */
};

/**
 * struct weir_gap - records that a reader will never get
 * @cause: enum weir_loss_cause
 * @partition: where
 * @first: the first offset lost
 * @count: how many
 *
 * WEIR_IOC_GAP, on a node, gives the gap that read() last reported.
 */
struct weir_gap {
	__u32 cause;
	__u32 partition;
	__aligned_u64 first;
	__aligned_u64 count;
};

#endif /* _UAPI_LINUX_WEIR_LOSS_H */
