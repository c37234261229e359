/* SPDX-License-Identifier: MIT */
/*
 * The kernel's side of a Kafka group: its membership there, and the offsets that it has stored.
 *
 * Groups go by their Kafka ids, and errors are Kafka's codes. A callback comes exactly once, from
 * the loop and never from within the call. No call keeps a pointer to its arguments.
 */
#ifndef WEIR_SERVE_OFFSETS_H
#define WEIR_SERVE_OFFSETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../base/map.h"

/* Begin to expire idle groups' offsets. Call it after state_start(). */
void offsets_start(void);

/*
 * A member that subscribes to these topics, or to none, wants to join. Until offsets_leave() this
 * worker is the kernel group's only member. Topics that are missing or unreadable are passed over.
 * After an error, all is as it was:
 *
 * INCONSISTENT_GROUP_PROTOCOL: the group has native members, or is a queue or filtered.
 * COORDINATOR_NOT_AVAILABLE: another gateway has the group.
 * GROUP_AUTHORIZATION_FAILED: a topic is held for its owner's groups alone.
 * GROUP_MAX_SIZE_REACHED: the user has too many groups.
 */
int16_t offsets_join(struct bytes group_id, const struct bytes *topics, size_t count);
/* After a rebalance: the members subscribe to no topics but these. The others' offsets stay. */
void offsets_keep_topics(struct bytes group_id, const struct bytes *topics, size_t count);
/* The group has no members any more. This does nothing for one that has not joined. */
void offsets_leave(struct bytes group_id);

struct owned_partition {
	struct bytes topic;
	int32_t partition;
};

/* A member of a kernel group that is outside this worker. */
struct other_member {
	uint64_t id;
	uint32_t pid;
	struct owned_partition *partitions; /* those of a topic together */
	size_t partition_count;
};

/* A group that has committed offsets, or members outside this worker. */
struct stored_group {
	struct bytes id;
	bool has_other_members; /* native ones, or another gateway's */
	struct map other_members; /* a struct other_member for each of those */
	struct bytes *topics; /* in which it has offsets, by name */
	size_t topic_count;
};

struct stored_groups {
	struct stored_group *items;
	size_t count;
};

/* All of the user's, native ones too. @groups lasts until @done returns, and is empty on error. */
void offsets_list(void (*done)(int16_t error, const struct stored_groups *groups, void *context),
		  void *context);
/* A binary search. NULL if there is none. */
const struct stored_group *stored_group_find(const struct stored_groups *groups,
					     struct bytes group_id);

/*
 * Durably forget all the offsets of a group from offsets_list(). NON_EMPTY_GROUP if it has members,
 * here or elsewhere, or if a topic declares it.
 */
void offsets_delete_group(const struct stored_group *group,
			  void (*done)(int16_t error, void *context), void *context);

#endif /* WEIR_SERVE_OFFSETS_H */
