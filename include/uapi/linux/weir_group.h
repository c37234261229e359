/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* A group's assignments and offsets. <linux/weir.h> has their commands and the rules for all. */
#ifndef _UAPI_LINUX_WEIR_GROUP_H
#define _UAPI_LINUX_WEIR_GROUP_H

#include <linux/types.h>
#include <linux/weir_loss.h>

enum weir_assignment_type {
	WEIR_GAINED, /* a new cursor */
	WEIR_REVOKED, /* commit, then WEIR_IOC_DETACH: the next owner waits for that */
	WEIR_LOST, /* taken already, so its commits no longer count; detach it */
};

/**
 * struct weir_assignment - WEIR_IOC_ASSIGNMENT: the next change for a member
 * @type: enum weir_assignment_type
 * @cursor: which
 * @topic: index in the handle
 * @partition: of that topic
 * @offset: gained: the group's offset, or WEIR_NO_OFFSET
 * @start: gained: the partition's oldest offset
 * @gap: gained: WEIR_LOSS_REWOUND, once, if the group's offset was pulled back
 *
 * EAGAIN when there is none. A member gets its cursors only this way
 * (WEIR_IOC_ATTACH gives EINVAL), and one that was expelled rejoins by it.
 */
struct weir_assignment {
	__u32 type;
	__u32 cursor;
	__u32 topic;
	__u32 partition;
	__aligned_u64 offset;
	__aligned_u64 start;
	struct weir_gap gap;
};

/* Wait until the group's offsets, or its finished work, are on stable storage. */
#define WEIR_COMMIT_SYNC (1U << 0)

/**
 * struct weir_commit - WEIR_IOC_COMMIT: collect every cursor's commit now
 * @flags: WEIR_COMMIT_*
 * @reserved: 0
 * @deadline: for the sync
 *
 * ESTALE while the handle has a cursor that was lost, and ERANGE for a commit
 * past its partition's end. The other cursors' commits count even so.
 */
struct weir_commit {
	__u32 flags;
	__u32 reserved;
	__aligned_u64 deadline;
};

/**
 * struct weir_skip - WEIR_IOC_SKIP: records that a follower has not stored
 * @cursor: a member's or a worker's; ESTALE if it has lost its partition
 * @reserved: 0
 * @first: their first offset
 * @count: how many; ERANGE if they pass the partition's end
 *
 * Call it before the commit that passes them. Their producers then get ENOLINK, and
 * no others do. It does nothing for a group that is no follower.
 */
struct weir_skip {
	__u32 cursor;
	__u32 reserved;
	__aligned_u64 first;
	__aligned_u64 count;
};

/* Forget the group's offsets in this topic. Needs WEIR_ALL_PARTITIONS, and no whence or value. */
#define WEIR_RESET_DELETE (1U << 0)

/**
 * struct weir_reset - WEIR_IOC_RESET, on a readable node: move a group's offsets
 * @flags: WEIR_RESET_*
 * @uid: the group's user, or ~0 for the caller. Another's needs CAP_SYS_ADMIN.
 * @partition: or WEIR_ALL_PARTITIONS
 * @whence: enum weir_whence
 * @value: goes with @whence
 * @group: its name
 *
 * Durable on return. EBUSY while the group has a member on this topic, or for
 * deleting one that is declared; ENOENT for deleting one that is not there.
 */
struct weir_reset {
	__u32 flags;
	__u32 uid;
	__u32 partition;
	__u32 whence;
	__aligned_u64 value;
	char group[256];
};

/**
 * struct weir_set_offset - WEIR_IOC_SET_OFFSET, on a coordinator: commit an offset
 * @topic: index in the handle
 * @partition: of that topic
 * @offset: ERANGE past the end. WEIR_NO_OFFSET forgets it; EBUSY if the group is declared.
 * @tag: any number. It is saved with the offset, and becomes 0 when anything else moves that.
 *
 * A coordinator is a member with WEIR_READ_COORDINATE, and no sharing, poll interval, filter or
 * other flag. It stands for consumers that divide the partitions among themselves, so it gets no
 * cursors and is never expelled. WEIR_IOC_CONSUMER on /dev/weir-control makes one with no topic.
 *
 * While a group has one, only further coordinators of the same process can join (EBUSY). None can
 * join a group that has other members (EPROTOTYPE).
 *
 * EAGAIN while a former member's transaction may yet move the offset. WEIR_IOC_COMMIT syncs.
 */
struct weir_set_offset {
	__u32 topic;
	__u32 partition;
	__aligned_u64 offset;
	__aligned_u64 tag;
};

/*
 * A coordinator began the group in this topic, and it has had no other kind of member. Such a group
 * has no offset in a partition that is added, until it commits one.
 */
#define WEIR_COMMITTED_COORDINATED (1U << 0)

/**
 * struct weir_committed - WEIR_IOC_COMMITTED, on a readable node: ask for a group's offset
 * @partition: ENXIO if the topic has no such partition
 * @flags: out: WEIR_COMMITTED_*
 * @offset: out: or WEIR_NO_OFFSET, also if there is no such group
 * @tag: out: as in struct weir_set_offset
 * @end: out: the offset that the partition's next record will get
 * @group: the name of one of the caller's groups
 */
struct weir_committed {
	__u32 partition;
	__u32 flags;
	__aligned_u64 offset;
	__aligned_u64 tag;
	__aligned_u64 end;
	char group[256];
};

#endif /* _UAPI_LINUX_WEIR_GROUP_H */
