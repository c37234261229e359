/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* A compacted topic's keys. <linux/weir.h> has their commands and the rules for all. */
#ifndef _UAPI_LINUX_WEIR_KEY_H
#define _UAPI_LINUX_WEIR_KEY_H

#include <linux/types.h>
#include <linux/weir_loss.h>

/**
 * struct weir_get - WEIR_IOC_GET, on a readable node: copy a key's latest record
 * @partition: where to look; ENXIO if the topic has no such partition
 * @key_length: of @key
 * @key: points to it
 * @buffer: gets a batch with that record alone, and no CRC. It may be a tombstone.
 * @buffer_size: in: of @buffer; out: of the batch, or 0 if the key has no record. If the
 *	batch does not fit, the call gives EMSGSIZE and sets this to what would.
 * @epoch: out: the record's
 * @gap: out: with a cause, damaged records of which one may be the key's latest
 *
 * It sees every record that has been appended. EOPNOTSUPP unless the topic is compacted.
 */
struct weir_get {
	__u32 partition;
	__u32 key_length;
	__aligned_u64 key;
	__aligned_u64 buffer;
	__u32 buffer_size;
	__u32 epoch;
	struct weir_gap gap;
};

/**
 * struct weir_compact - WEIR_IOC_COMPACT, on a writable node: compact every partition now
 * @flags: none yet
 * @reserved: 0
 * @deadline: for the wait. Compaction goes on after it.
 *
 * Waits until all that was there at the call is compacted, up to the first segment that an open
 * transaction has records in. Some was left if it gives EBUSY, for records that a group or a
 * reader holds, or EBADMSG, for a damaged segment. EOPNOTSUPP unless the topic is compacted.
 */
struct weir_compact {
	__u32 flags;
	__u32 reserved;
	__aligned_u64 deadline;
};

#endif /* _UAPI_LINUX_WEIR_KEY_H */
