/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Open transactions. <linux/weir.h> has their commands and the rules for all.
 *
 * An open transaction appends as it goes, so each record has its offset at once. It belongs to a
 * user and a producer id, and to no process:
 *
 *  1. WEIR_IOC_OPEN_TRANSACTION begins it.
 *  2. WEIR_IOC_APPEND with WEIR_APPEND_IN_TRANSACTION adds records, to topics that allow that.
 *  3. WEIR_IOC_TRANSACT with its producer id commits it, with that call's parcels and claims.
 *
 * No reader gets past its first record in a partition until it ends. It is aborted on request, at
 * its time-out, and when the store stops. Readers then pass its offsets, which are no loss.
 */
#ifndef _UAPI_LINUX_WEIR_OPEN_H
#define _UAPI_LINUX_WEIR_OPEN_H

#include <linux/types.h>

/* The most that one may try to append, and in how many partitions. Then an append gives EFBIG. */
#define WEIR_OPEN_APPENDS_MAX 100000
#define WEIR_OPEN_BYTES_MAX (4ULL << 30)
#define WEIR_OPEN_PARTITIONS_MAX 16384

#define WEIR_OPEN_LABEL_SIZE 128

enum weir_open_action {
	WEIR_OPEN_BEGIN = 1, /* EEXIST if the producer id has one */
	WEIR_OPEN_ABORT,
	WEIR_OPEN_QUERY, /* do nothing, but give the errors */
};

/**
 * struct weir_open_args - WEIR_IOC_OPEN_TRANSACTION, on any producer
 * @action: enum weir_open_action
 * @epoch: the producer id's. Every later call must give the same, or gets EKEYREVOKED.
 * @producer_id: not 0. Each user has its own.
 * @timeout_ms: to begin: not 0. A topic with a lower limit shortens it, from the first append there.
 * @reserved: 0
 * @label: to begin: text that whoever may read a partition is shown while this holds it
 *
 * Whatever names an open transaction gives ECANCELED if there is none, and EBUSY while it is being
 * committed. After a commit that gave EIO it stays so until the journal works again, and is then
 * aborted.
 */
struct weir_open_args {
	__u32 action;
	__u32 epoch;
	__aligned_u64 producer_id;
	__u32 timeout_ms;
	__u32 reserved;
	char label[WEIR_OPEN_LABEL_SIZE];
};

#endif /* _UAPI_LINUX_WEIR_OPEN_H */
