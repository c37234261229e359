/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * weir's format, in segments and on disk. Everything is little-endian, 8-byte
 * aligned and padded with zeros. Every CRC is CRC-32C, started at ~0 and
 * inverted at the end.
 *
 *	STORE/lock			empty; flock()ed by whoever has the store attached
 *	STORE/store.0, store.1		the store, twice
 *	STORE/names.0, names.1		named producers' progress, twice
 *	STORE/journal-STAMP-KEY		transactions that may not be anywhere else yet
 *	STORE/ID/topic.0, topic.1	a topic, twice; ID is its id in 16 hex digits
 *	STORE/ID/group-GID.0, .1	a group's offsets in the topic; GID is a random id
 *	STORE/ID/tasks-GID		blocks of a queue's unfinished jobs
 *	STORE/ID/producers-P.0, .1	a snapshot of a partition's producer ids
 *	STORE/ID/keys-P			a compacted partition's key index; the module makes it again
 *	STORE/ID/P-SEQ-SEG.log		a segment: batches from byte 0, with no header
 *	STORE/ID/P-SEQ-SEG.idx		what is known of it; no client maps this
 *	STORE/ID/P-SEQ-SEG.pack		the segment compressed, in place of its .log
 *
 * P is the partition in decimal. SEQ orders its segments and SEG is the
 * segment's random id, each in 16 hex digits. A file that could not be read is
 * kept with "bad-" before its name, so that its blocks are not used again.
 *
 * In the names here a task is a queue's job, a share is a group's state in one
 * partition, and a claim is a transaction's input.
 */
#ifndef _UAPI_LINUX_WEIR_FORMAT_H
#define _UAPI_LINUX_WEIR_FORMAT_H

#include <linux/types.h>
#include <linux/weir_format_jobs.h>

#define WEIR_FORMAT_VERSION 2
#define WEIR_OFFSET_MAX (1ULL << 62)

/* The kernel vouches for the sender. Meaningless on a direct topic. */
#define WEIR_BATCH_ATTESTED (1U << 0)
/* A struct weir_batch_transaction follows the header, unless it has WEIR_BATCH_PRODUCER too. */
#define WEIR_BATCH_TRANSACTION (1U << 1)
/* A struct weir_batch_origin follows that. */
#define WEIR_BATCH_ORIGIN (1U << 2)
/* Offsets just before this batch were left out on purpose, and are no loss. */
#define WEIR_BATCH_AFTER_GAP (1U << 3)
/* A reader refuses a batch with an unknown flag among these, and ignores the others. */
#define WEIR_BATCH_REQUIRED 0x00ffU
/* The sender is the word of a privileged relay. Meaningless on a direct topic. */
#define WEIR_BATCH_RELAYED (1U << 8)
/* It may have a delayed job: see <linux/weir_delay.h>. A queue looks for them in no other batch. */
#define WEIR_BATCH_DELAYED (1U << 9)
/* The next batch belongs to the same atomic append. Meaningless in a rewritten segment. */
#define WEIR_BATCH_CONTINUES (1U << 10)
/*
 * With WEIR_BATCH_TRANSACTION: a struct weir_batch_producer takes the place of the stamps. It has
 * their size, so a reader of format 1 steps over it.
 */
#define WEIR_BATCH_PRODUCER (1U << 11)
/*
 * An open transaction appended it. Until that commits, its CRC is XORed with WEIR_CRC_UNCOMMITTED,
 * and it must not be given out. One that no transaction in the journal commits is aborted.
 */
#define WEIR_BATCH_OPEN (1U << 12)
#define WEIR_CRC_UNCOMMITTED 0xb7U

#define WEIR_BATCH_COUNT_MAX 0xffffU
/* The most that a batch adds to one record's value and extras. */
#define WEIR_BATCH_OVERHEAD 1024U
#define WEIR_CGROUP_MAX 768

/**
 * struct weir_batch_header - records appended together
 * @crc: of the segment's id (8 bytes), the batch's position in the segment (8),
 *	and the batch from @length on; 0 on a topic without checksums
 * @length: of the whole batch
 * @offset: of its first record; the others follow one by one
 * @time: of the append, in nanoseconds since 1970
 * @count: its records, at least one
 * @flags: WEIR_BATCH_*
 * @pid: the sending process, in the initial namespace
 * @uid: its real user id, likewise
 * @gid: its real group id, likewise
 */
struct weir_batch_header {
	__le32 crc;
	__le32 length;
	__le64 offset;
	__le64 time;
	__le16 count;
	__le16 flags;
	__le32 pid;
	__le32 uid;
	__le32 gid;
};

/**
 * struct weir_batch_transaction - names a batch that went through the journal
 * @id: its transaction's stamp
 * @stamp: its own. Stamps rise through a store's life, and none is used twice.
 */
struct weir_batch_transaction {
	__le64 id;
	__le64 stamp;
};

/**
 * struct weir_batch_producer - names the idempotent append that a batch came with
 * @id: the producer id, which belongs to the header's user; 0 if a salvage could not believe it
 * @sequence: of the append's first record
 * @epoch: the producer id's
 * @batch: how many of the append's batches came before this one
 */
struct weir_batch_producer {
	__le64 id;
	__le32 sequence;
	__le16 epoch;
	__le16 batch;
};

/**
 * struct weir_batch_origin - what outlives a sender's numbers
 * @boot_id: the boot in which those numbers held; zeros if unknown
 * @comm: the name that the process gave itself, padded with NULs
 * @cgroup_length: up to WEIR_CGROUP_MAX; a longer path is cut there
 * @reserved: 0
 *
 * The cgroup's path in the unified hierarchy follows, with no NUL.
 */
struct weir_batch_origin {
	__u8 boot_id[16];
	char comm[16];
	__le32 cgroup_length;
	__le32 reserved;
};

#define WEIR_RECORD_NO_VALUE (1U << 0)
#define WEIR_RECORD_EVENT_TIME (1U << 1)
#define WEIR_RECORD_KEY (1U << 2)
#define WEIR_RECORD_HEADERS (1U << 3)
/* A piece of a line too long to keep whole; its sender's next record goes on with it. */
#define WEIR_RECORD_CONTINUED (1U << 4)
/* A last line that had no newline. */
#define WEIR_RECORD_UNTERMINATED (1U << 5)
/*
 * With WEIR_RECORD_NO_VALUE and nothing else: a placeholder, which stands for a record that
 * compaction removed. A reader steps over its offset. It is never first or last in a stored batch.
 */
#define WEIR_RECORD_REMOVED (1U << 6)

#define WEIR_RECORD_FLAGS 0xffU
#define WEIR_RECORD_EXTRAS_SHIFT 8
#define WEIR_ABSENT 0xffffffffU

/**
 * struct weir_record_header - one record
 * @value_length: without padding
 * @info: WEIR_RECORD_* flags, and above them the extras' length in 8-byte units
 *
 * The extras follow, then the value, each padded. The extras are, as flagged
 * and with no padding between them:
 *
 *	event time	le64, signed nanoseconds since 1970
 *	key		le32 length, bytes
 *	headers		le32 count; for each, le32 name length, le32 value length
 *			or WEIR_ABSENT, the name, the value
 */
struct weir_record_header {
	__le32 value_length;
	__le32 info;
};

/* In a short header's @info. No full batch has this bit in its length, which lies there. */
#define WEIR_SHORT_BATCH (1U << 31)
/* A short batch ends at most this many bytes after its reference starts. */
#define WEIR_SHORT_REACH (64U << 10)

/**
 * struct weir_short_header - starts a short batch: one record, with no batch header of its own
 * @value_length: without padding
 * @distance: in bytes, back to the start of its reference: an earlier full batch of the segment
 * @info: as in struct weir_record_header, with WEIR_SHORT_BATCH
 *
 * Mask WEIR_SHORT_BATCH out of @info. The extras and the value then follow as in any record, and
 * with checksums a struct weir_short_trailer ends the batch. The sender is the reference's, and so
 * is the time, but for the trailer's delay. The offset is the next. Only a direct topic in memory
 * has short batches, and a copy from it has full ones in their place. They are never in a store.
 */
struct weir_short_header {
	__le16 value_length;
	__le16 distance;
	__le32 info;
};

/**
 * struct weir_short_trailer - ends a short batch on a topic with checksums
 * @delay: nanoseconds to add to the reference's time
 * @crc: of the segment's id (8 bytes), the reference's position (8), every byte of the reference
 *	before its records, its own CRC too, and the short batch up to here. Before the short batch's
 *	first byte, the lower half of its offset is XORed into the running CRC.
 */
struct weir_short_trailer {
	__le32 delay;
	__le32 crc;
};

#define WEIR_META_MAGIC 0x6174656d72696577ULL /* "weirmeta" */
#define WEIR_META_MAX (16U << 20)

enum weir_meta_kind {
	WEIR_META_STORE = 1,
	WEIR_META_TOPIC,
	WEIR_META_INDEX,
	WEIR_META_PACK,
	WEIR_META_GROUP,
	WEIR_META_NAMES,
	WEIR_META_TRANSACTION,
	WEIR_META_PRODUCERS,
};

/**
 * struct weir_meta_header - starts every file but a .log and a job file (tasks-GID)
 * @magic: WEIR_META_MAGIC
 * @crc: of everything from @length to the end of the payload
 * @length: of the payload, which follows
 * @version: WEIR_FORMAT_VERSION; a later one is refused
 * @kind: enum weir_meta_kind
 * @required: features that a reader must know, or refuse the file; none yet
 * @generation: of a file that is kept twice, the valid copy with the higher
 *	one counts. It is written to copy @generation % 2, in place.
 */
struct weir_meta_header {
	__le64 magic;
	__le32 crc;
	__le32 length;
	__le16 version;
	__le16 kind;
	__le32 required;
	__le64 generation;
};

enum weir_section_type {
	WEIR_SECTION_STORE = 1,
	WEIR_SECTION_TOPIC,
	WEIR_SECTION_PARTITION,
	WEIR_SECTION_GROUP,
	WEIR_SECTION_SHARE,
	WEIR_SECTION_STAMP,
	WEIR_SECTION_NAME,
	WEIR_SECTION_PARCEL,
	WEIR_SECTION_CLAIM,
	WEIR_SECTION_FOLLOWER,
	WEIR_SECTION_GROUP_STATE,
	WEIR_SECTION_SHARE_STATE,
	WEIR_SECTION_TASKS,
	WEIR_SECTION_UNCLAIMED,
	WEIR_SECTION_RECOVERY,
	WEIR_SECTION_SYNCED,
	WEIR_SECTION_QUOTA,
	WEIR_SECTION_TRIM,
	WEIR_SECTION_PRODUCERS,
	WEIR_SECTION_ANNOTATION, /* in a topic's file, after the partitions: text, and a NUL */
	WEIR_SECTION_TAG,
	WEIR_SECTION_COMMIT,
};

/**
 * struct weir_section - the payload of a file that is kept twice is a row of these
 * @type: enum weir_section_type; an unknown one is skipped
 * @length: of what follows, a multiple of 8
 */
struct weir_section {
	__le32 type;
	__le32 length;
};

/**
 * struct weir_disk_store - WEIR_SECTION_STORE
 * @id: random
 * @next_minor: no topic has ever had this minor number, or a higher one
 * @major: the major number that its topics' nodes last had, or 0
 */
struct weir_disk_store {
	__le64 id;
	__le32 next_minor;
	__le32 major;
};

/**
 * struct weir_disk_quota - WEIR_SECTION_QUOTA: one for each user with a quota, in the store's file
 * @size: this and the next four are as in weir.yaml
 * @uid: not 0
 * @topics: the most at once
 * @partitions: the most at once
 * @creations: its allowance
 * @used_creations: rises in the same write as the store's next minor number
 * @reserved: 0
 * @prefix: NUL-terminated, and perhaps empty
 */
struct weir_disk_quota {
	__le64 size;
	__le32 uid;
	__le32 topics;
	__le32 partitions;
	__le32 creations;
	__le32 used_creations;
	__le32 reserved;
	char prefix[];
};

enum weir_disk_state {
	WEIR_DISK_OPEN = 1, /* found at load, it means an unclean stop */
	WEIR_DISK_CLOSED,
	WEIR_DISK_DELETED, /* its files are being removed */
};

/* Further access to a topic's node, as in weir.yaml. Unused ones have no @access, and come last. */
struct weir_disk_grant {
	__le32 id;
	__le16 is_group;
	__le16 access;
};

/*
 * WEIR_SECTION_TOPIC, the first in its file. The settings are as in weir.yaml.
 *
 * The section may go on with an le64 for each netlink attribute after WEIR_A_TOPIC_DISCARD, in
 * order: the value of a setting, or else 0. A setting beyond the section's end has its default.
 */
struct weir_disk_topic {
	__le64 id;
	__le32 minor;
	__le32 state;
	__le64 size;
	__le64 retain_ms;
	__le32 flags;
	__le32 when_full;
	__le32 partitions;
	__le32 max_record;
	__le32 flush_ms;
	__le32 stall_ms;
	__le32 uid;
	__le32 gid;
	__le32 mode;
	__le32 rate;
	__le32 burst;
	__le32 min_in_sync;
	__le32 lag_ms;
	__le32 creator; /* the user who made it under a quota, or 0 */
	struct weir_disk_grant grants[16];
	char name[256];
};

#define WEIR_EPOCHS_MAX 32

/* Records from @start on belong to @epoch, until a later epoch starts. */
struct weir_disk_epoch {
	__le64 start;
	__le32 epoch;
	__le32 reserved;
};

/**
 * struct weir_disk_partition - WEIR_SECTION_PARTITION, one for each, in order
 * @floor: the partition's end is at least this, even with no segment left
 * @floor_stamp: the highest stamp among the batches that have retired
 * @dropped: records dropped so far
 * @epochs: how many struct weir_disk_epoch follow, oldest first; at least one
 * @reserved: 0
 */
struct weir_disk_partition {
	__le64 floor;
	__le64 floor_stamp;
	__le64 dropped;
	__le32 epochs;
	__le32 reserved;
};

/**
 * struct weir_disk_trim - WEIR_SECTION_TRIM, after the partitions: one for each that was trimmed
 * @partition: which
 * @reserved: 0
 * @first: the records from here to before @end left by a trim, and not by retiring
 * @end: nothing before this is given out, though a segment may still have it. The
 *	partition's end is at least this.
 */
struct weir_disk_trim {
	__le32 partition;
	__le32 reserved;
	__le64 first;
	__le64 end;
};

/* The journal may hold a transaction that touches the topic. */
#define WEIR_RECOVERY_JOURNALED (1U << 0)

/**
 * struct weir_disk_recovery - WEIR_SECTION_RECOVERY, in a topic's file after the partitions
 * @directory: the inode's number of the topic's directory, with its generation XORed into the
 *	upper half. Any other value means that the topic was restored from a copy.
 * @flags: WEIR_RECOVERY_*
 * @reserved: 0
 *
 * An le64 for each partition follows: every input from it with a lower stamp has reached its
 * group's file, and is not applied again, even if that group has been deleted since.
 */
struct weir_disk_recovery {
	__le64 directory;
	__le32 flags;
	__le32 reserved;
};

/**
 * struct weir_disk_group - WEIR_SECTION_GROUP
 * @uid: its user
 * @sharing: enum weir_sharing, as its members last had it
 * @name: NUL-terminated
 *
 * The first section of a group's file. In a topic's file, after the partitions,
 * each one declares a group that holds the ring, and each WEIR_SECTION_FOLLOWER
 * of the same form one that is a follower.
 */
struct weir_disk_group {
	__le32 uid;
	__le32 sharing;
	char name[256];
};

/* @filter is known. It is not for a group whose members have all been of format 1. */
#define WEIR_GROUP_HAS_FILTER (1U << 0)
/* As WEIR_COMMITTED_COORDINATED: @partitions does not count. */
#define WEIR_GROUP_COORDINATED (1U << 1)

/**
 * struct weir_disk_group_state - WEIR_SECTION_GROUP_STATE, the second in a group's file
 * @wall: when the file was written, in nanoseconds since 1970
 * @boottime: the same moment by CLOCK_BOOTTIME
 * @boot_id: the boot in which @boottime holds
 * @partitions: the topic's when the group began. It is due all of any later one.
 * @flags: WEIR_GROUP_*
 * @filter: as in struct weir_consumer_args
 */
struct weir_disk_group_state {
	__le64 wall;
	__le64 boottime;
	__u8 boot_id[16];
	__le32 partitions;
	__le32 flags;
	char filter[224];
};

/* The most jobs in a group partition's section, and that one input of a replay may add. */
#define WEIR_DISK_TASKS_MAX (1U << 18)

/* An unfinished record of a queue, in format 1. */
struct weir_disk_task {
	__le64 offset;
	__le32 deliveries;
	__le32 reserved;
};

/**
 * struct weir_disk_share - WEIR_SECTION_SHARE: a group's place in one partition
 * @partition: which
 * @epoch: when this was written. Offsets past the start of any later epoch name
 *	records that a power cut took, and are pulled back to there.
 * @next: all before this is finished, but for the jobs that follow
 * @lost: records that the group lost to overruns
 * @rewound: finished records that a power cut took, if no member has been told yet
 * @stamp: of the last transaction input that it includes
 * @tasks: how many struct weir_disk_task follow, by rising offset; 0 from format 2 on
 * @reserved: 0
 */
struct weir_disk_share {
	__le32 partition;
	__le32 epoch;
	__le64 next;
	__le64 lost;
	__le64 rewound;
	__le64 stamp;
	__le32 tasks;
	__le32 reserved;
};

/**
 * struct weir_disk_share_state - WEIR_SECTION_SHARE_STATE: further state, if any is not 0
 * @partition: which
 * @reserved: 0
 * @reset_end: gaps below this were there when the group was moved or declared
 * @untold_first: the first of @untold
 * @untold: lost jobs that no worker has been told of
 * @lost_end: losses below this are counted already, though the offset has not passed them
 * @trimmed: how many of &weir_disk_share.lost were trimmed
 * @untold_trimmed_first: the first of @untold_trimmed
 * @untold_trimmed: trimmed jobs that no worker has been told of; they are not in @untold
 */
struct weir_disk_share_state {
	__le32 partition;
	__le32 reserved;
	__le64 reset_end;
	__le64 untold_first;
	__le64 untold;
	__le64 lost_end;
	__le64 trimmed;
	__le64 untold_trimmed_first;
	__le64 untold_trimmed;
};

/*
 * WEIR_SECTION_TAG: the tag of a group's offset in one partition, if it is not 0. In the journal one
 * follows each claim of a coordinator's, and @partition is that claim's place among the claims.
 */
struct weir_disk_tag {
	__le32 partition;
	__le32 reserved;
	__le64 tag;
};

/*
 * WEIR_SECTION_UNCLAIMED, last in a topic's file: records from @offset on left @partition
 * while it was held for a group that had yet to come. They count as that group's loss.
 */
struct weir_disk_unclaimed {
	__le32 partition;
	__le32 reserved;
	__le64 offset;
};

/* WEIR_SECTION_STAMP, the first in the names' file: none from @next on has been used. */
struct weir_disk_stamp {
	__le64 next;
};

/*
 * WEIR_SECTION_NAME: a named producer, and what it has committed. If @note_length is 0,
 * the section may end before @note; otherwise that is the size of @note.
 */
struct weir_disk_name {
	__le64 transactions;
	__le64 sequence;
	__le32 uid;
	__le32 note_length;
	char name[256];
	__u8 note[32];
};

/*
 * A journal file is a row of transactions. Each is a header whose generation is
 * its stamp; sections for its name, parcels and claims; and then the parcels'
 * batches, with CRCs seeded by that stamp and position 0. Its batches and then its
 * claims take the stamps that follow, and the next transaction the one after
 * those. The file is named after the stamp before its first, and has these limits.
 */
#define WEIR_JOURNAL_MAX (256U << 20)
#define WEIR_JOURNAL_STAMPS (1U << 22)

/**
 * struct weir_disk_synced - WEIR_SECTION_SYNCED, the first in a transaction from format 2 on
 * @key: random, as in the file's name. No client knows it, so no value can pass for this.
 * @length: this much of the file was synced before the transaction was written. What is
 *	invalid there is damage, and no torn write.
 */
struct weir_disk_synced {
	__le64 key;
	__le64 length;
};

/**
 * struct weir_disk_parcel - WEIR_SECTION_PARCEL: a transaction's batches for one partition
 * @topic: its id
 * @from: they were not appended below this offset, as @epoch counted them
 * @partition: which
 * @epoch: the partition's, at the commit
 * @batches: how many
 * @reserved: 0
 */
struct weir_disk_parcel {
	__le64 topic;
	__le64 from;
	__le32 partition;
	__le32 epoch;
	__le32 batches;
	__le32 reserved;
};

/**
 * struct weir_disk_claim - WEIR_SECTION_CLAIM: input that a transaction finishes
 * @topic: its id
 * @next: the group has finished with all before this
 * @first: and a queue with @count records from here
 * @partition: which
 * @count: 0 unless the group is a queue
 * @group: whose
 */
struct weir_disk_claim {
	__le64 topic;
	__le64 next;
	__le64 first;
	__le32 partition;
	__le32 count;
	struct weir_disk_group group;
};

/**
 * struct weir_disk_commit - WEIR_SECTION_COMMIT: an append that the transaction made while it was open
 * @topic: its id
 * @segment: likewise. If that is gone, compressed or rewritten, there is nothing left to do.
 * @offset: of the append, which was synced before this was written
 * @partition: which
 * @batches: how many struct weir_disk_crc follow, in this section
 */
struct weir_disk_commit {
	__le64 topic;
	__le64 segment;
	__le64 offset;
	__le32 partition;
	__le32 batches;
};

/* The right CRC for the batch at @position. */
struct weir_disk_crc {
	__le32 position;
	__le32 crc;
};

/**
 * struct weir_disk_producers - WEIR_SECTION_PRODUCERS, the first in a partition's snapshot
 * @end: it has every append with a producer id below this offset, and all were synced before it
 * @epoch: the partition's. Appends past the start of any later one were lost, and do not count.
 * @reserved: 0
 *
 * A struct weir_disk_producer follows for each producer id, the longest idle first.
 */
struct weir_disk_producers {
	__le64 end;
	__le32 epoch;
	__le32 reserved;
};

/**
 * struct weir_disk_producer - what a partition remembers of a producer id
 * @id: never 0
 * @uid: its user
 * @idle: seconds since its last append, not counting those while the store was not attached
 * @stored: this many sequence numbers before its next one are known to be its records'
 * @epoch: its latest
 * @appends: how many struct weir_disk_append follow, oldest first; from one to five
 */
struct weir_disk_producer {
	__le64 id;
	__le32 uid;
	__le32 idle;
	__le32 stored;
	__le16 epoch;
	__le16 appends;
};

/* An append's answer, and the sequence numbers that it is the answer for. */
struct weir_disk_append {
	__le64 offset;
	__le64 time;
	__le32 sequence;
	__le32 count;
};

/* @length and @count are final. */
#define WEIR_SEGMENT_SEALED (1U << 0)
/* A flush failed: records from @bad_offset on may never have reached the disk. */
#define WEIR_SEGMENT_BAD (1U << 1)

/*
 * It was made from other segments, less some of their records, and a struct
 * weir_disk_rewrite follows in the payload. Offsets may be left out after its last batch too.
 */
#define WEIR_SEGMENT_REWRITTEN (1U << 2)
/* With that flag: compaction made it, so what it leaves out is no loss to any reader. */
#define WEIR_SEGMENT_COMPACTED (1U << 3)
/* The most offsets that a rewritten segment spans. */
#define WEIR_REWRITTEN_COUNT_MAX 0x7fffffffU

/* It may have a batch with WEIR_BATCH_DELAYED. */
#define WEIR_SEGMENT_DELAYED (1U << 4)
/* Some batch within @length has WEIR_BATCH_PRODUCER, and may be newer than the snapshot. */
#define WEIR_SEGMENT_PRODUCERS (1U << 5)
/* It may have an uncommitted batch: see WEIR_BATCH_OPEN. */
#define WEIR_SEGMENT_OPEN_BATCHES (1U << 6)

#define WEIR_INDEX_MAX 512

/**
 * struct weir_disk_segment - the payload of an .idx file
 * @id: as in the file's name
 * @base_offset: of its first record
 * @bad_offset: see WEIR_SEGMENT_BAD
 * @max_time: no record in it was appended later
 * @grew_wall: when it last grew, in nanoseconds since 1970
 * @grew_boot: the same moment by CLOCK_BOOTTIME
 * @boot_id: the boot in which @grew_boot holds
 * @flags: WEIR_SEGMENT_*
 * @epoch: of its records
 * @length: this much is known to be synced; damage there is skipped, never cut
 * @count: the offsets that @length spans
 * @entries: how many struct weir_index_entry follow the payload
 * @entries_crc: theirs. The payload lies in one sector, so a torn write can
 *	cost only the entries, which can be rebuilt.
 */
struct weir_disk_segment {
	__le64 id;
	__le64 base_offset;
	__le64 bad_offset;
	__le64 max_time;
	__le64 grew_wall;
	__le64 grew_boot;
	__u8 boot_id[16];
	__le32 flags;
	__le32 epoch;
	__le32 length;
	__le32 count;
	__le32 entries;
	__le32 entries_crc;
};

/**
 * struct weir_disk_rewrite - what a rewritten segment stands for
 * @last_sequence: it replaces the segments from its own SEQ to this one that have a lower
 * @generation: which is 0 for one that was never rewritten, or that has no valid index
 * @records: how many it holds
 * @needed: how many of those a group still needed
 *
 * Its index is written last, and the others are removed only after that.
 */
struct weir_disk_rewrite {
	__le64 last_sequence;
	__le64 generation;
	__le32 records;
	__le32 needed;
};

/*
 * An index's payload may go on, after a struct weir_disk_rewrite, with this many zones. Each has the
 * batches from the last one's end up to @length and @count, and unused ones are zeros. The times are
 * signed, and as in struct weir_zone. Zones may cover more of the segment than the index, or less.
 */
#define WEIR_ZONES_MAX 16

struct weir_disk_zone {
	__le32 length;
	__le32 count;
	__le64 max_time;
	__le64 min_time;
};

/**
 * struct weir_index_entry - a place where a batch starts
 * @position: in the segment
 * @count: the offsets before it in the segment
 * @max_time: the latest append time before it in the segment
 */
struct weir_index_entry {
	__le32 position;
	__le32 count;
	__le64 max_time;
};

/* A compressed segment is cut into slices of this size, each one zstd frame. */
#define WEIR_PACK_SLICE (128U << 10)
#define WEIR_PACK_FRAME_MAX (WEIR_PACK_SLICE + 1024)

/**
 * struct weir_disk_pack - the payload of a .pack file
 * @id: the segment's
 * @length: of the segment decompressed
 * @slices: how many. One le32 for each ends the payload: the place in the file
 *	where its frame ends. The first frame starts after the padded payload.
 */
struct weir_disk_pack {
	__le64 id;
	__le32 length;
	__le32 slices;
};

#endif /* _UAPI_LINUX_WEIR_FORMAT_H */
