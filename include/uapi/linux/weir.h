/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * weir's data plane: ioctls and shared pages.
 *
 * A topic is a node, /dev/weir/NAME. read() and write() work on it, and an
 * ioctl on it returns a handle: a close-on-exec descriptor for one producer or
 * one consumer. A handle owns its mappings, can be polled, and serves only the
 * process that made it; any other gets EPERM. It ends when that process closes
 * its last descriptor for it or dies, whoever else holds a copy.
 *
 * A cursor is a handle's place in one partition. It holds at most one lease: a
 * segment that the kernel will neither reuse nor shrink until the cursor moves.
 *
 * Rules for every ioctl:
 *  - The size in the command is the size of the caller's struct. Structs grow
 *    at the end, and bytes that the kernel does not know must be zero (E2BIG).
 *  - Unknown flags and non-zero reserved fields are refused (EINVAL).
 *  - A deadline is an absolute CLOCK_MONOTONIC time in nanoseconds. 0 does not
 *    wait (EAGAIN); a deadline that passes gives ETIMEDOUT.
 *  - A deleted topic gives ENODEV, and one whose store was detached ESHUTDOWN.
 *  - A limit per user gives EDQUOT.
 *  - A sender over the topic's rate gets ENOSR, where its record is not just dropped.
 */
#ifndef _UAPI_LINUX_WEIR_H
#define _UAPI_LINUX_WEIR_H

#include <linux/ioctl.h>
#include <linux/types.h>
#include <linux/weir_delay.h>
#include <linux/weir_append.h>
#include <linux/weir_cursor.h>
#include <linux/weir_group.h>
#include <linux/weir_key.h>
#include <linux/weir_loss.h>
#include <linux/weir_open.h>
#include <linux/weir_queue.h>
#include <linux/weir_staging.h>
#include <linux/weir_transaction.h>

/* Rises with each release that changes the ABI. */
#define WEIR_ABI_VERSION 2

#define WEIR_NAME_MAX 249
#define WEIR_PARTITIONS_MAX 4096
#define WEIR_RECORD_MAX (64U << 20)
#define WEIR_SEGMENT_MAX (128U << 20)
#define WEIR_STAGING_MAX (256U << 20)
#define WEIR_HANDLE_TOPICS_MAX 1024
#define WEIR_HANDLE_CURSORS_MAX 16384
#define WEIR_HOLDS_MAX 16
#define WEIR_GRANTS_MAX 16
#define WEIR_RATE_MAX 100000000
/* Jobs of one partition that a queue's workers can have at once. */
#define WEIR_TASKS_MAX 4096
#define WEIR_GROUP_FILTER_SIZE 224
/* A topic's annotation, with its NUL. */
#define WEIR_ANNOTATION_SIZE 2048
/* Bytes of records in a transaction, and how many parcels and claims it may have, each. */
#define WEIR_TRANSACTION_MAX (128U << 20)
#define WEIR_TRANSACTION_PARTS 16384

#define WEIR_FOREVER (~0ULL)
#define WEIR_NO_OFFSET (~0ULL)
#define WEIR_ALL_PARTITIONS (~0U)

/* Segments are shmem files, not files in the store. */
#define WEIR_TOPIC_MEMORY (1U << 0)
/* Producers with a read-write descriptor may build records in the segment. */
#define WEIR_TOPIC_DIRECT (1U << 1)
/* Batches carry no CRC. Memory topics only. */
#define WEIR_TOPIC_NO_CHECKSUM (1U << 2)
/* Sealed segments are compressed with zstd. Disk topics only. */
#define WEIR_TOPIC_COMPRESS (1U << 3)
/* Under "block" or "reject", every attached reader holds producers back. */
#define WEIR_TOPIC_HOLD_READERS (1U << 4)
/* A logger that would have to wait drops its records, which are counted. */
#define WEIR_TOPIC_DROP (1U << 5)
/* write() makes one record of each call, unless the descriptor says otherwise. */
#define WEIR_TOPIC_WHOLE_WRITES (1U << 6)
/* A queue: records are removed once every group that holds the ring has finished them. */
#define WEIR_TOPIC_FREE_FINISHED (1U << 7)
/* Made by WEIR_IOC_ANONYMOUS; it has no name. */
#define WEIR_TOPIC_ANONYMOUS (1U << 8)
/* Senders are told apart by their user id, not by their cgroup. */
#define WEIR_TOPIC_RATE_BY_UID (1U << 9)
/* Only each key's latest record is sure to stay. A record with no key gives ENOKEY. */
#define WEIR_TOPIC_COMPACT (1U << 10)
/* read() gives 0 at the end of the records, as on a file, and does not wait for more. */
#define WEIR_TOPIC_EOF (1U << 11)
/* No record is removed to make room, whoever has read it. Needs "block" or "reject". */
#define WEIR_TOPIC_KEEP (1U << 12)
/* Readers take "<3>" at the start of a value for its severity. The kernel only keeps the flag. */
#define WEIR_TOPIC_LEVEL_PREFIX (1U << 13)

/*
 * A topic that drops, or limits each sender's rate, says what was lost. Within a
 * second, or once there is room, the kernel appends a record in that sender's name
 * with these headers: the count in decimal, and "rate" or "full".
 */
#define WEIR_HEADER_DROPPED "weir.dropped"
#define WEIR_HEADER_CAUSE "weir.cause"

enum weir_when_full {
	WEIR_FULL_OVERWRITE,
	WEIR_FULL_BLOCK,
	WEIR_FULL_REJECT, /* producers get ENOBUFS */
};

/*
 * WEIR_ACKS_REPLICATED waits until every in-sync follower has committed past a
 * record, and at least the topic's minimum. It does not wait for the local disk.
 * With too few in sync, a record that the kernel would append is refused (EHOSTDOWN).
 * ENOLINK means that it was appended, but too few are left to confirm it, a follower
 * had to skip it, or the topic stopped.
 */
enum weir_acks {
	WEIR_ACKS_NONE,
	WEIR_ACKS_APPENDED,
	WEIR_ACKS_SYNCED,
	WEIR_ACKS_REPLICATED,
};

/**
 * struct weir_topic_info - WEIR_IOC_INFO, on a node or a handle
 * @topic: in: the topic's index in the handle; 0 on a node
 * @abi_version: the module's WEIR_ABI_VERSION
 * @id: random, and fixed for the topic's life
 * @flags: WEIR_TOPIC_*
 * @when_full: enum weir_when_full
 * @partitions: their count, which only grows
 * @max_record: limit on a record's value and extras together, in bytes
 * @name: NUL-terminated
 */
struct weir_topic_info {
	__u32 topic;
	__u32 abi_version;
	__aligned_u64 id;
	__u32 flags;
	__u32 when_full;
	__u32 partitions;
	__u32 max_record;
	char name[256];
};

enum weir_framing {
	WEIR_FRAMING_DEFAULT, /* as the topic says */
	WEIR_FRAMING_LINES,
	WEIR_FRAMING_WRITES,
};

/**
 * struct weir_stream_args - WEIR_IOC_STREAM: how write() treats this open file
 * @framing: enum weir_framing
 * @partition: where its records go; WEIR_ALL_PARTITIONS keeps the kernel's choice.
 * @acks: enum weir_acks: what a write() waits for. That covers its whole lines; an
 *	unfinished one is no record yet. It waits with O_NONBLOCK too, but a ring that
 *	readers hold is then EAGAIN.
 * @timeout_ms: for WEIR_ACKS_REPLICATED, or 0 for none. After ETIMEDOUT, as after
 *	ENOLINK, the call's records are in the log.
 * @headers_length: of @headers; 0 keeps what there is
 * @reserved: 0
 * @headers: for every record, as they lie in its extras: a count, and each in turn
 *
 * The partition and the headers cannot change once something was written (EBUSY).
 */
struct weir_stream_args {
	__u32 framing;
	__u32 partition;
	__u32 acks;
	__u32 timeout_ms;
	__u32 headers_length;
	__u32 reserved;
	__u8 headers[256];
};

/**
 * struct weir_relay - WEIR_IOC_RELAY, on a writable node: append in another's name
 * @pid: the sender, as in struct weir_batch_header
 * @uid: likewise
 * @gid: likewise
 * @length: of @record
 * @record: points to one, as <linux/weir_format.h> lays it out
 * @cgroup: points to the sender's cgroup path, with no NUL
 * @cgroup_length: a longer one than WEIR_CGROUP_MAX is cut
 * @reserved: 0
 * @comm: padded with NULs
 *
 * Needs CAP_SYS_ADMIN. The batch is marked as relayed, not attested. The call waits,
 * drops and counts as a write() would, against the rate of the sender that it names.
 */
struct weir_relay {
	__u32 pid;
	__u32 uid;
	__u32 gid;
	__u32 length;
	__aligned_u64 record;
	__aligned_u64 cgroup;
	__u32 cgroup_length;
	__u32 reserved;
	char comm[16];
};

enum weir_whence {
	WEIR_SEEK_EARLIEST,
	WEIR_SEEK_LATEST, /* @value records before the end, or the earliest */
	WEIR_SEEK_OFFSET, /* ERANGE past the end; before the start, an overrun follows */
	WEIR_SEEK_TIME, /* the first record appended at or after @value (ns since 1970) */
};

/* Report the offset and leave the reader where it is. */
#define WEIR_SEEK_QUERY (1U << 0)
/* Do not wait for pending writes to be appended. They may then lie past @end. */
#define WEIR_SEEK_NO_WAIT (1U << 1)

/**
 * struct weir_seek - WEIR_IOC_SEEK, on a readable node or a consumer
 * @cursor: on a node, a partition or WEIR_ALL_PARTITIONS
 * @whence: enum weir_whence
 * @flags: WEIR_SEEK_*
 * @epoch: out: the partition's epoch
 * @value: see enum weir_whence
 * @offset: out: where the reader now is
 * @start: out: the partition's oldest offset
 * @end: out: the offset that its next record will get
 *
 * Whatever write() or a drain accepted before the call lies below @end, unless
 * the ring is full or its file system is frozen. A move ends the cursor's lease.
 * A node that is open only to write takes WEIR_SEEK_QUERY with WEIR_SEEK_EARLIEST.
 */
struct weir_seek {
	__u32 cursor;
	__u32 whence;
	__u32 flags;
	__u32 epoch;
	__aligned_u64 value;
	__aligned_u64 offset;
	__aligned_u64 start;
	__aligned_u64 end;
};

/**
 * struct weir_producer_args - WEIR_IOC_PRODUCER, on a writable node
 * @flags: none yet
 * @acks: enum weir_acks: when a staged record counts as done. A memory topic
 *	refuses WEIR_ACKS_SYNCED with EOPNOTSUPP.
 * @linger_us: the longest that a staged record waits for a drain; up to a minute
 * @reserved: 0
 *
 * Returns the handle. The node's topic has index 0 in it.
 */
struct weir_producer_args {
	__u32 flags;
	__u32 acks;
	__u32 linger_us;
	__u32 reserved;
};

enum weir_sharing {
	WEIR_SHARE_DEFAULT, /* as the group's other members do, but no queue; else sticky */
	WEIR_SHARE_STICKY,
	WEIR_SHARE_RANGE,
	WEIR_SHARE_ROUND_ROBIN,
	WEIR_SHARE_QUEUE, /* record by record: see struct weir_take */
};

/* Have only records below the high watermark: see &weir_position.limit. */
#define WEIR_READ_REPLICATED (1U << 0)
/* Give the group this member's filter and kind, in each topic where it has no other member. */
#define WEIR_READ_CHANGE_GROUP (1U << 1)
/* Stand for all of the group's consumers: see struct weir_set_offset. */
#define WEIR_READ_COORDINATE (1U << 2)

/**
 * struct weir_consumer_args - WEIR_IOC_CONSUMER, on a readable node
 * @flags: WEIR_READ_*
 * @reserved: 0
 * @sharing: enum weir_sharing; EPROTOTYPE if the group's members use another, or
 *	if this would make a queue of a group that has begun as none, or the reverse
 * @poll_interval_ms: a member that has work, and whose &weir_control.polls
 *	stands still for this long, loses its partitions; 0 is five minutes
 * @group: empty for none, and then the two above are 0. Named like a topic.
 *	Each effective user id has its own groups.
 * @filter: text that names the records which this member passes over, or empty
 *	for none; ENOMSG if the group has begun with another. Needs @format 2.
 * @format: the WEIR_FORMAT_VERSION that the caller knows; 0 stands for 1
 * @format_reserved: 0
 *
 * Returns the handle. The node's topic has index 0 in it. A member of a group
 * is subscribed to each topic that joins its handle. A topic that blocks or rejects
 * and declares no group is held for its owner's groups and root's; another user's
 * gets ECONNREFUSED.
 */
struct weir_consumer_args {
	__u32 flags;
	__u32 reserved;
	__u32 sharing;
	__u32 poll_interval_ms;
	char group[256];
	char filter[WEIR_GROUP_FILTER_SIZE];
	__u32 format;
	__u32 format_reserved;
};

/**
 * struct weir_join - WEIR_IOC_JOIN: add a topic to a handle
 * @fd: its node, open for what the handle does (EBADF); may be closed afterwards
 * @topic: out: its index. A topic that has joined already gives EEXIST.
 */
struct weir_join {
	__s32 fd;
	__u32 topic;
};

/**
 * struct weir_attach - WEIR_IOC_ATTACH makes a cursor; WEIR_IOC_DETACH ends one
 * @topic: index in the handle
 * @partition: ENXIO if the topic has no such partition
 * @cursor: out, and the only input of WEIR_IOC_DETACH; the lowest free number
 * @reserved: 0
 * @offset: out: the partition's oldest offset, where a consumer's cursor starts
 *
 * A producer needs cursors only to write directly, which takes a direct topic
 * (EOPNOTSUPP) that joined by a read-write descriptor (EACCES).
 */
struct weir_attach {
	__u32 topic;
	__u32 partition;
	__u32 cursor;
	__u32 reserved;
	__aligned_u64 offset;
};

/*
 * Offsets for mmap() on a handle. Every mapping must be MAP_SHARED. They name
 * regions, not bytes: a mapping always starts at its region's first byte. A
 * region that is not there yet, or no longer, gives ENXIO.
 */
#define WEIR_MAP(region, n) ((((__u64)(n) << 3) | (region)) << 16)
/* One page: struct weir_control. */
#define WEIR_MAP_CONTROL WEIR_MAP(0, 0)
/* The staging ring. A mapping of twice its size shows it twice, so no entry wraps. */
#define WEIR_MAP_STAGING WEIR_MAP(1, 0)
/* Page @n of a consumer's array of struct weir_position, once a cursor lies in it. */
#define WEIR_MAP_POSITIONS(n) WEIR_MAP(2, n)
/* The leased segment, and the page that starts with its tail word. Read-only to a consumer. */
#define WEIR_MAP_SEGMENT(cursor) WEIR_MAP(3, cursor)
#define WEIR_MAP_TAIL(cursor) WEIR_MAP(4, cursor)
/* The read-only page that starts with the tick word: see WEIR_TICK_NS. */
#define WEIR_MAP_TICK WEIR_MAP(5, 0)

/*
 * Loading the tick word, a __u64, is a cheap way to learn that little time has passed. It is 0
 * while the ticker is stopped. Any other value never comes back, and is replaced after this time,
 * as punctually as the kernel's timers allow.
 * WEIR_IOC_TICK, on a producer, keeps the ticker running for the next second.
 */
#define WEIR_TICK_NS 4000000

/* The linger timer is off: notify the kernel with WEIR_IOC_DRAIN after moving @head. */
#define WEIR_NEED_WAKEUP (1U << 0)

/**
 * struct weir_control - a handle's own page
 * @changes: rises when a topic of the handle is altered, trimmed, deleted or stopped,
 *	and when WEIR_IOC_ASSIGNMENT has news
 * @flags: WEIR_NEED_WAKEUP. Store @head, then a full barrier, then load this.
 * @done: staged entries below this position have their results (release)
 * @failed: how many staged records have failed so far
 * @error: the negative errno of the latest of those
 * @kernel_reserved: 0
 * @head: entries below this position are complete (release); never goes back
 * @wanted: poll() gives EPOLLOUT only once @done has reached this
 * @reaped: poll() gives a producer EPOLLIN while @done is above this
 * @dropped: how many records the producer has dropped for lack of room
 *	(release). Notify the kernel of them as for @head.
 * @changes_seen: poll() gives a consumer EPOLLIN while @changes differs from this
 * @polls: a group's member raises this whenever it asks for records
 * @idle: and sets this while it holds none and has found none
 * @idle_reserved: 0
 * @running: see @started
 * @started: a queue's worker has not begun the jobs whose tickets are this or higher,
 *	and is surely running those below @running. Of those in between, it cannot
 *	tell. 0 means that it is running all. See struct weir_take.
 * @dropped_topic: the index of the topic in which the kernel counts new drops
 * @dropped_partition: and the partition. Before changing either, have the drops
 *	so far counted by a WEIR_IOC_DRAIN with no flags.
 * @user_reserved: 0
 *
 * The kernel writes the first 128 bytes and the owner the rest. Positions count
 * bytes from the handle's creation; the place in the ring is the position modulo
 * its size.
 */
struct weir_control {
	__u32 changes;
	__u32 flags;
	__aligned_u64 done;
	__aligned_u64 failed;
	__s32 error;
	__u32 kernel_reserved[25];

	__aligned_u64 head;
	__aligned_u64 wanted;
	__aligned_u64 reaped;
	__aligned_u64 dropped;
	__u32 changes_seen;
	__u32 polls;
	__u32 idle;
	__u32 idle_reserved;
	__aligned_u64 running;
	__aligned_u64 started;
	__u16 dropped_topic;
	__u16 dropped_partition;
	__u32 user_reserved[15];
};

/**
 * struct weir_position - what a consumer tells the kernel about one cursor
 * @next: poll() gives EPOLLIN when the partition's end is above this, or the
 *	leased segment is sealed. WEIR_FOREVER mutes the cursor. For a queue's
 *	worker, any other value asks whether WEIR_IOC_TAKE would give something.
 * @commit: the group has finished with all before this. It starts as
 *	WEIR_NO_OFFSET with each assignment, and counts only while that lasts.
 * @ring_at: written by the kernel. Store @commit, then a full barrier, and call
 *	WEIR_IOC_COMMIT if it is at least this: the kernel is not looking, or a
 *	producer is waiting.
 * @limit: written by the kernel. Read nothing from here on, and poll() says nothing
 *	of it: the high watermark with WEIR_READ_REPLICATED, or else WEIR_FOREVER. A
 *	worker has no limit, since it is given only what it may read. If poll() says
 *	that there is more and this has not moved, fetch.
 * @armed: written by the kernel. While this is one more than an offset, the wake-up
 *	is armed, and a fetch from that offset would find nothing. It may always be 0.
 * @readers: written by the kernel: the partition's, at the last fetch or sleep; or 0
 * @reserved: leave it zero
 * @trimmed: written by the kernel, before &weir_control.changes rises: the offset of the
 *	latest trim, or 0. A reader that is below it must drop its extent, and fetch.
 * @reserved_end: leave it zero
 *
 * A poll() that finds nothing arms the wake-up, for edge-triggered epoll too.
 */
struct weir_position {
	__aligned_u64 next;
	__aligned_u64 commit;
	__aligned_u64 ring_at;
	__aligned_u64 limit;
	__aligned_u64 armed;
	__u32 readers;
	__u32 reserved;
	__aligned_u64 trimmed;
	__aligned_u64 reserved_end;
};

/*
 * The tail word of a segment, in the host's byte order.
 *
 * Readers load it with acquire and may read that many bytes. A direct producer:
 *  1. claims: swaps in its holder number, if there is no holder and neither
 *     SEALED nor KERNEL_WANTS is set. Otherwise it spins briefly, and then calls
 *     WEIR_IOC_ROLL, as it does when its batch does not fit.
 *  2. writes a batch at the published length, with offset base + count. From
 *     WEIR_ABI_VERSION 2 on it may be a short one: see struct weir_short_header.
 *  3. publishes: swaps in the new length and count with no holder (release),
 *     keeping KERNEL_WANTS. If WAITERS is set it calls WEIR_IOC_PUBLISH instead,
 *     which publishes and wakes in one step, so that no death can fall between
 *     the two. If SEALED is set it was fenced: it saves its bytes and starts over.
 * To abort is to publish nothing. Only the kernel changes the flags.
 */
#define WEIR_TAIL_COUNT_SHIFT 25
#define WEIR_TAIL_COUNT_MAX 0x3fffffU
#define WEIR_TAIL_HOLDER_SHIFT 47
#define WEIR_TAIL_HOLDER_MAX 0x3fffU
#define WEIR_TAIL_KERNEL_WANTS (1ULL << 61)
#define WEIR_TAIL_WAITERS (1ULL << 62)
#define WEIR_TAIL_SEALED (1ULL << 63)

#define WEIR_TAIL(length, count, holder)                                    \
	(((__u64)(length) >> 3) | (__u64)(count) << WEIR_TAIL_COUNT_SHIFT | \
	 (__u64)(holder) << WEIR_TAIL_HOLDER_SHIFT)
#define WEIR_TAIL_LENGTH(word) ((0x1ffffffU & (__u32)(word)) << 3)
#define WEIR_TAIL_COUNT(word) ((__u32)((word) >> WEIR_TAIL_COUNT_SHIFT) & WEIR_TAIL_COUNT_MAX)
#define WEIR_TAIL_HOLDER(word) ((__u32)((word) >> WEIR_TAIL_HOLDER_SHIFT) & WEIR_TAIL_HOLDER_MAX)

/* The cursor holds a lease, and WEIR_MAP_SEGMENT maps it. */
#define WEIR_EXTENT_LEASED (1U << 0)
/* The segment can still grow, and WEIR_MAP_TAIL maps its tail word. */
#define WEIR_EXTENT_OPEN (1U << 1)
/* The caller's buffer has batches that read as if they lay from @position up to @length. */
#define WEIR_EXTENT_COPIED (1U << 2)

/**
 * struct weir_extent - part of a segment
 * @flags: WEIR_EXTENT_*; 0 if there is nothing to read yet
 * @epoch: of every record in the segment
 * @segment_id: seeds the CRCs
 * @file_id: a memory segment that is reused keeps this, and with it any old
 *	mappings of its bytes and its tail word; never 0
 * @base_offset: of the segment's first record
 * @size: how much to map
 * @length: how much is published
 * @position: where a batch starts, or @length
 * @holder: a direct producer's number in the tail word
 * @batch_offset: the offset of the first record at @position
 */
struct weir_extent {
	__u32 flags;
	__u32 epoch;
	__aligned_u64 segment_id;
	__aligned_u64 file_id;
	__aligned_u64 base_offset;
	__u32 size;
	__u32 length;
	__u32 position;
	__u32 holder;
	__aligned_u64 batch_offset;
};

/* Copy, even where a lease could be had. */
#define WEIR_FETCH_COPY (1U << 0)

/**
 * struct weir_fetch - WEIR_IOC_FETCH: move a consumer's cursor, and find its bytes
 * @cursor: its old lease ends, whatever the outcome
 * @flags: WEIR_FETCH_*
 * @offset: the next record wanted; ERANGE past the end
 * @buffer: where to copy, if the segment is compressed or partly trimmed, the user's leases
 *	are spent, or the batch is a short one and the handle's format is 1
 * @buffer_size: if the first batch does not fit, the call gives EMSGSIZE and
 *	sets this to what would. A copy may end in the middle of a later batch.
 * @reserved: 0
 * @gap: out: records lost from @offset on. @extent is then empty; fetch again
 *	past them. A reader that meets a bad batch learns its extent this way. From
 *	format 2 on, a count with no cause is of offsets that are gone, but no loss.
 * @extent: out: starts at the batch that holds @offset
 *
 * Never waits for records. An attached reader holds the ring from @offset on.
 * On a disk topic, a leased extent is as much as the kernel has read in and keeps
 * cached. That too may end in the middle of a later batch, and is then not open.
 */
struct weir_fetch {
	__u32 cursor;
	__u32 flags;
	__aligned_u64 offset;
	__aligned_u64 buffer;
	__u32 buffer_size;
	__u32 reserved;
	struct weir_gap gap;
	struct weir_extent extent;
};

/**
 * struct weir_pin - WEIR_IOC_PIN: read in more of a leased segment, and keep it cached
 * @cursor: a consumer's; ENXIO if it has no lease
 * @keep: the bytes before this position are no longer in use
 * @position: where the reader is; at least @keep
 * @limit: out: bytes below this stay cached until the cursor's next pin, fetch or seek.
 *	It may be past the published length.
 * @extent: out: as from a fetch, but with no position or batch offset
 *
 * A page that is not cached gives SIGBUS if the disk cannot read it. So on a disk
 * topic, follow the tail word only up to @limit, or at first the fetched length.
 * If this call gives no more, fetch. Memory topics need none of this.
 */
struct weir_pin {
	__u32 cursor;
	__u32 keep;
	__u32 position;
	__u32 limit;
	struct weir_extent extent;
};

/**
 * struct weir_roll - WEIR_IOC_ROLL: lease a segment that a batch can be claimed in
 * @cursor: a producer's; its old lease ends, whatever the outcome
 * @length: of the batch
 * @count: its records
 * @reserved: 0
 * @deadline: for room, or for another's claim to end. A holder that outstays
 *	the topic's stall limit is fenced. After EAGAIN or ETIMEDOUT, poll() gives
 *	EPOLLOUT when the same call would succeed or fail for good.
 * @extent: out; may name the same segment as before
 *
 * EDQUOT means that the user's leases are spent: stage instead.
 */
struct weir_roll {
	__u32 cursor;
	__u32 length;
	__u32 count;
	__u32 reserved;
	__aligned_u64 deadline;
	struct weir_extent extent;
};

/**
 * struct weir_publish - WEIR_IOC_PUBLISH: end a claim and wake the waiters
 * @cursor: the holder
 * @length: of the batch, or 0 to abort
 * @count: its records
 * @reserved: 0
 *
 * ESTALE if the holder was fenced.
 */
struct weir_publish {
	__u32 cursor;
	__u32 length;
	__u32 count;
	__u32 reserved;
};

/**
 * struct weir_sync - WEIR_IOC_SYNC: wait until a partition is on stable storage
 * @topic: index in the producer's handle
 * @partition: everything appended to it so far is flushed
 * @first: the caller's oldest offset; EIO if a flush failed at or after it
 * @deadline: for the wait
 * @end: one past the caller's newest offset, or 0 for the partition's end
 *
 * A producer with WEIR_ACKS_REPLICATED waits instead for the followers to confirm
 * all from @first to before @end. No other may give @end.
 */
struct weir_sync {
	__u32 topic;
	__u32 partition;
	__aligned_u64 first;
	__aligned_u64 deadline;
	__aligned_u64 end;
};

/**
 * struct weir_anonymous - WEIR_IOC_ANONYMOUS, on /dev/weir-control
 * @flags: WEIR_TOPIC_*; WEIR_TOPIC_MEMORY is implied
 * @when_full: enum weir_when_full
 * @partitions: 0 for one
 * @max_record: 0 for an eighth of a partition's budget, up to 1 MiB
 * @size: the budget, which is charged to the user; 0 for 8 MiB, or what
 *	@max_record needs
 * @fds: points to two ints, which get close-on-exec descriptors as from pipe()
 *
 * Both work as an open node does. The first is for reading, and the second for
 * writing, and also for reading if the topic is direct. An end lasts while its
 * descriptor is open anywhere, or a handle that does its job. Once the writing
 * end has gone and all is read, read() gives 0, WEIR_IOC_FETCH gives ENOTCONN
 * and poll() gives EPOLLHUP. Once the reading end has gone, everything gives
 * EPIPE, with no signal. Readers hold the ring even before the first attaches.
 */
struct weir_anonymous {
	__u32 flags;
	__u32 when_full;
	__u32 partitions;
	__u32 max_record;
	__aligned_u64 size;
	__aligned_u64 fds;
};

#define WEIR_IOC_MAGIC 0xD7

#define WEIR_IOC_INFO _IOWR(WEIR_IOC_MAGIC, 0x01, struct weir_topic_info)
#define WEIR_IOC_STREAM _IOW(WEIR_IOC_MAGIC, 0x02, struct weir_stream_args)
#define WEIR_IOC_SEEK _IOWR(WEIR_IOC_MAGIC, 0x03, struct weir_seek)
#define WEIR_IOC_GAP _IOR(WEIR_IOC_MAGIC, 0x04, struct weir_gap)
#define WEIR_IOC_PRODUCER _IOW(WEIR_IOC_MAGIC, 0x05, struct weir_producer_args)
#define WEIR_IOC_CONSUMER _IOW(WEIR_IOC_MAGIC, 0x06, struct weir_consumer_args)
#define WEIR_IOC_RESET _IOW(WEIR_IOC_MAGIC, 0x07, struct weir_reset)
#define WEIR_IOC_ANONYMOUS _IOW(WEIR_IOC_MAGIC, 0x08, struct weir_anonymous)
#define WEIR_IOC_RELAY _IOW(WEIR_IOC_MAGIC, 0x09, struct weir_relay)
#define WEIR_IOC_JOBS _IOWR(WEIR_IOC_MAGIC, 0x0a, struct weir_jobs)
#define WEIR_IOC_GET _IOWR(WEIR_IOC_MAGIC, 0x0b, struct weir_get)
#define WEIR_IOC_COMPACT _IOW(WEIR_IOC_MAGIC, 0x0c, struct weir_compact)
#define WEIR_IOC_COMMITTED _IOWR(WEIR_IOC_MAGIC, 0x0f, struct weir_committed)

#define WEIR_IOC_JOIN _IOWR(WEIR_IOC_MAGIC, 0x10, struct weir_join)
#define WEIR_IOC_ATTACH _IOWR(WEIR_IOC_MAGIC, 0x11, struct weir_attach)
#define WEIR_IOC_DETACH _IOW(WEIR_IOC_MAGIC, 0x12, struct weir_attach)

#define WEIR_IOC_STAGE _IOW(WEIR_IOC_MAGIC, 0x20, struct weir_stage)
#define WEIR_IOC_DRAIN _IOW(WEIR_IOC_MAGIC, 0x21, struct weir_drain)
#define WEIR_IOC_ROLL _IOWR(WEIR_IOC_MAGIC, 0x22, struct weir_roll)
#define WEIR_IOC_PUBLISH _IOW(WEIR_IOC_MAGIC, 0x23, struct weir_publish)
#define WEIR_IOC_SYNC _IOW(WEIR_IOC_MAGIC, 0x24, struct weir_sync)
#define WEIR_IOC_NAME _IOWR(WEIR_IOC_MAGIC, 0x25, struct weir_name_args)
#define WEIR_IOC_TRANSACT _IOW(WEIR_IOC_MAGIC, 0x26, struct weir_transact)
#define WEIR_IOC_TICK _IO(WEIR_IOC_MAGIC, 0x27)
#define WEIR_IOC_APPEND _IOWR(WEIR_IOC_MAGIC, 0x28, struct weir_append_args)
#define WEIR_IOC_APPEND_RESULTS _IOW(WEIR_IOC_MAGIC, 0x29, struct weir_append_results)
#define WEIR_IOC_OPEN_TRANSACTION _IOW(WEIR_IOC_MAGIC, 0x2a, struct weir_open_args)

#define WEIR_IOC_FETCH _IOWR(WEIR_IOC_MAGIC, 0x30, struct weir_fetch)
#define WEIR_IOC_ASSIGNMENT _IOR(WEIR_IOC_MAGIC, 0x31, struct weir_assignment)
#define WEIR_IOC_COMMIT _IOW(WEIR_IOC_MAGIC, 0x32, struct weir_commit)
#define WEIR_IOC_TAKE _IOWR(WEIR_IOC_MAGIC, 0x33, struct weir_take)
#define WEIR_IOC_SETTLE _IOW(WEIR_IOC_MAGIC, 0x34, struct weir_settle)
#define WEIR_IOC_PIN _IOWR(WEIR_IOC_MAGIC, 0x38, struct weir_pin)
#define WEIR_IOC_BOUNDS _IOWR(WEIR_IOC_MAGIC, 0x39, struct weir_bounds)
#define WEIR_IOC_ZONE _IOWR(WEIR_IOC_MAGIC, 0x3a, struct weir_zone)
#define WEIR_IOC_SKIP _IOW(WEIR_IOC_MAGIC, 0x3c, struct weir_skip)
#define WEIR_IOC_SET_OFFSET _IOW(WEIR_IOC_MAGIC, 0x3d, struct weir_set_offset)

#endif /* _UAPI_LINUX_WEIR_H */
