/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* Transactions and named producers. <linux/weir.h> has their commands and the rules for all. */
#ifndef _UAPI_LINUX_WEIR_TRANSACTION_H
#define _UAPI_LINUX_WEIR_TRANSACTION_H

#include <linux/types.h>

/* Bytes of its own that a name stores with each commit. */
#define WEIR_NOTE_SIZE 32

/* Let go of the name, and durably forget what it has committed. */
#define WEIR_NAME_FORGET (1U << 0)

/**
 * struct weir_name_args - WEIR_IOC_NAME: give a producer a name that outlives it
 * @flags: WEIR_NAME_*
 * @reserved: 0
 * @transactions: out: how many the name has committed
 * @sequence: out: as the last of those gave it
 * @name: spelled like a topic. Each effective user id has its own names.
 * @note: out: as the last of its transactions gave it
 *
 * Fences whoever had the name, and waits for a commit of theirs that is under way.
 * A handle has one name for life (EBUSY), and may ask again until it is fenced
 * (EKEYREVOKED). Only its transactions are named. Its first topic must not be
 * anonymous (EOPNOTSUPP).
 */
struct weir_name_args {
	__u32 flags;
	__u32 reserved;
	__aligned_u64 transactions;
	__aligned_u64 sequence;
	char name[256];
	__u8 note[WEIR_NOTE_SIZE];
};

/**
 * struct weir_parcel - a transaction's records for one partition
 * @topic: index in the handle; EOPNOTSUPP if it is direct
 * @partition: of that topic
 * @length: of @records; EFBIG over both a segment and half of the partition's budget
 * @records: points to one or more, as <linux/weir_format.h> lays them out
 * @offset: out: of the first, and the others follow one by one. WEIR_NO_OFFSET if
 *	they still wait for a disk that is full or frozen.
 */
struct weir_parcel {
	__u16 topic;
	__u16 partition;
	__u32 length;
	__aligned_u64 records;
	__aligned_u64 offset;
};

/**
 * struct weir_claim - input that a transaction finishes
 * @fd: a consumer of the calling process, in no call of another thread's (EBUSY)
 * @cursor: one of its cursors; ESTALE if that has lost its partition
 * @offset: a member's new offset, or the first of a worker's records
 * @count: 0 for a member. ESTALE unless the worker still has all of them.
 * @reserved: 0
 * @tag: for a coordinator, as in struct weir_set_offset. Its @cursor is a partition of its first topic.
 *
 * Success sets a member's &weir_position.commit to WEIR_NO_OFFSET. After a failure,
 * a worker's records may have been offered again.
 */
struct weir_claim {
	__s32 fd;
	__u32 cursor;
	__aligned_u64 offset;
	union {
		struct {
			__u32 count;
			__u32 reserved;
		};
		__aligned_u64 tag;
	};
};

/**
 * struct weir_transact - WEIR_IOC_TRANSACT: append records and finish input, all or none
 * @flags: none yet
 * @reserved: 0
 * @nr_parcels: how many @parcels
 * @nr_claims: how many @claims
 * @parcels: points to struct weir_parcel, by rising topic and partition
 * @claims: points to struct weir_claim
 * @number: a named producer's count of transactions, this one included. EALREADY if
 *	the name has come that far. 0 without a name.
 * @sequence: for the name to remember; it never falls. 0 without a name.
 * @deadline: for room in every partition
 * @note: for the name to remember too; ignored without a name
 * @producer_id: unless this is 0, also commit its open transaction, which an error leaves open.
 *	EBUSY while that has an unfinished append. See <linux/weir_open.h>.
 * @epoch: the producer id's
 * @nr_relays: how many @relays; 0 if the records are in the caller's own name
 * @relays: points to struct weir_relay, which needs CAP_SYS_ADMIN. Each names the sender of the
 *	next &weir_relay.length bytes of one parcel's records, and has 0 for &weir_relay.record.
 *	Together they cover all. The records count against the caller's own rate.
 *
 * Its topics are all on disk or all in memory (EXDEV). On disk it is durable on
 * return. Once there is room, only a fatal signal ends the call, and the
 * transaction then goes on without its caller. An error means that nothing was
 * done, but after EIO a crash may still apply it, until any later commit succeeds.
 */
struct weir_transact {
	__u32 flags;
	__u32 reserved;
	__u32 nr_parcels;
	__u32 nr_claims;
	__aligned_u64 parcels;
	__aligned_u64 claims;
	__aligned_u64 number;
	__aligned_u64 sequence;
	__aligned_u64 deadline;
	__u8 note[WEIR_NOTE_SIZE];
	__aligned_u64 producer_id;
	__u32 epoch;
	__u32 nr_relays;
	__aligned_u64 relays;
};

#endif /* _UAPI_LINUX_WEIR_TRANSACTION_H */
