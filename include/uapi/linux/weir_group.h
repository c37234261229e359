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

#endif /* _UAPI_LINUX_WEIR_GROUP_H */
