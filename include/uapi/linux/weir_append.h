/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* Atomic appends. <linux/weir.h> has their commands and the rules for all. */
#ifndef _UAPI_LINUX_WEIR_APPEND_H
#define _UAPI_LINUX_WEIR_APPEND_H

#include <linux/types.h>

/* The most bytes of records in one append, and the most records. */
#define WEIR_APPEND_MAX (64U << 20)
#define WEIR_APPEND_COUNT_MAX 4000000U
/* A handle may have this many appends whose results it has not taken. */
#define WEIR_APPENDS_OWED_MAX 16384
/* It starts no append while this many bytes of its earlier ones are unfinished. */
#define WEIR_APPENDS_BYTES_MAX (64U << 20)

/* A producer id's sequence numbers count records, and go on from this one to 0. */
#define WEIR_SEQUENCE_MAX 0x7fffffffU
#define WEIR_PRODUCER_EPOCH_MAX 0x7fffU
/* How many of a producer id's latest appends a partition can answer again. */
#define WEIR_APPENDS_KEPT 5
/*
 * The most producer ids that a partition remembers. From the second number on, it takes new ones
 * only from users who have fewer than the third there.
 */
#define WEIR_PRODUCER_IDS_MAX 100000
#define WEIR_PRODUCER_IDS_CROWDED 90000
#define WEIR_PRODUCER_IDS_FEW 1000

/* It repeated an earlier append, whose answer this is. Nothing was stored. */
#define WEIR_APPENDED_DUPLICATE (1U << 0)

/**
 * struct weir_append_result - what became of an append
 * @cookie: as it was given
 * @offset: of its first record, or WEIR_NO_OFFSET if it is not in the log
 * @time: of the append, in nanoseconds since 1970; 0 if it is not in the log
 * @error: 0, or a negative errno. With an offset too, it did not reach its acks level.
 * @flags: WEIR_APPENDED_*
 * @topic: index in the handle
 * @partition: as it was given
 * @count: likewise
 * @reserved: 0
 */
struct weir_append_result {
	__aligned_u64 cookie;
	__aligned_u64 offset;
	__s64 time;
	__s32 error;
	__u32 flags;
	__u32 topic;
	__u32 partition;
	__u32 count;
	__u32 reserved;
};

/* A producer id that the partition does not know may start at any sequence number. */
#define WEIR_APPEND_ANY_START (1U << 0)
/*
 * Part of the producer id's open transaction: see <linux/weir_open.h>. ENOPROTOOPT if the topic
 * takes none, and EINVAL with WEIR_ACKS_REPLICATED, since followers too wait for the commit.
 * Its result is ECANCELED if it repeats an append that is not this transaction's.
 */
#define WEIR_APPEND_IN_TRANSACTION (1U << 1)
/* Wait for the result, which then does not come from WEIR_IOC_APPEND_RESULTS. */
#define WEIR_APPEND_WAIT (1U << 16)

/**
 * struct weir_append_args - WEIR_IOC_APPEND: give records consecutive offsets, or none
 * @flags: WEIR_APPEND_*
 * @acks: enum weir_acks: when the result is due, which is never before the append
 * @topic: index in the producer's handle
 * @partition: where the records go
 * @records: points to them, as <linux/weir_format.h> lays them out
 * @length: theirs. EFBIG past WEIR_APPEND_MAX, or past half of the partition's budget.
 * @count: how many they are; at least one
 * @producer_id: any number but 0 makes the append idempotent. Each real user id has its own.
 * @epoch: the producer id's, up to WEIR_PRODUCER_EPOCH_MAX
 * @sequence: of the first record, up to WEIR_SEQUENCE_MAX
 * @cookie: comes back in the result
 * @deadline: for earlier appends to finish, and with WEIR_APPEND_WAIT for this one's result.
 *	An append that has started goes on after ETIMEDOUT or EINTR, and after its handle's end.
 * @result: out, with WEIR_APPEND_WAIT
 *
 * If the call returns 0 there is exactly one result. A partition judges appends in the order in
 * which they started, and these are the results of those that it refuses for their producer id:
 *
 *	EKEYREVOKED	the id has appended with a later epoch
 *	EILSEQ		the sequence is not the next, or a new epoch does not start at 0
 *	EALREADY	these sequence numbers are stored, but not as one of the last five appends
 *	EIDRM		the id is not known, and the sequence is not 0
 *
 * The call itself gives EUSERS if there is no room for another id, and EMEDIUMTYPE for an id on a
 * direct topic, where any producer could forge one.
 */
struct weir_append_args {
	__u32 flags;
	__u32 acks;
	__u32 topic;
	__u32 partition;
	__aligned_u64 records;
	__u32 length;
	__u32 count;
	__aligned_u64 producer_id;
	__u32 epoch;
	__u32 sequence;
	__aligned_u64 cookie;
	__aligned_u64 deadline;
	struct weir_append_result result;
};

/**
 * struct weir_append_results - WEIR_IOC_APPEND_RESULTS: take the results that are due
 * @results: points to an array of struct weir_append_result
 * @count: its size; at least one
 * @reserved: 0
 * @deadline: for the first result
 *
 * Returns how many it took, which is 0 only if none is owed. poll() gives EPOLLIN while one is due.
 */
struct weir_append_results {
	__aligned_u64 results;
	__u32 count;
	__u32 reserved;
	__aligned_u64 deadline;
};

#endif /* _UAPI_LINUX_WEIR_APPEND_H */
