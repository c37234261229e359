/* SPDX-License-Identifier: GPL-2.0 */
/* A snapshot of all that netlink shows the caller: topics, partitions, groups and senders. */
#ifndef WEIR_ADMIN_SNAPSHOT_H
#define WEIR_ADMIN_SNAPSHOT_H

#include "quotas.h"
#include "status.h"

enum {
	SNAPSHOT_PARTITIONS = 1 << 0,
	SNAPSHOT_GROUPS = 1 << 1,
	SNAPSHOT_SENDERS = 1 << 2,
	SNAPSHOT_ALL = SNAPSHOT_PARTITIONS | SNAPSHOT_GROUPS | SNAPSHOT_SENDERS,
	SNAPSHOT_QUOTAS = 1 << 3, /* these belong to no topic */
};

struct sender {
	struct weir_sender_status status;
	/*
	 * Its cgroup, uid:N or "others", as valid UTF-8 with no control characters.
	 * No two of a topic's senders share it.
	 */
	char *key;
	/* For people: its unit, or else its cgroup or its user. Escaped likewise. */
	char *name;
};

/* Each array is sorted, and has no duplicates. Partitions come without their epochs. */
struct topic_snapshot {
	struct topic topic;
	struct weir_partition_status *partitions;
	size_t partition_count;
	/* Each group's status in each partition, by group, user and partition. */
	struct weir_group_status *group_parts;
	size_t group_part_count;
	/* The members are not sorted. */
	struct weir_member_status *members;
	size_t member_count;
	/* By key. */
	struct sender *senders;
	size_t sender_count;
};

struct snapshot {
	struct weir_store_status store;
	struct topic_snapshot *topics;
	size_t count;
	struct quotas quotas;
};

/* A group's partitions in one topic, added up. */
struct group_sum {
	const struct weir_group_status *parts;
	size_t count;
	uint64_t lag;
	uint64_t lost;
	uint64_t trimmed;
	uint64_t failed;
	uint64_t delayed;
	uint32_t members;
	bool has_offsets;
};

/* Every topic, or @only. Returns a negative errno; either way, snapshot_free() follows. */
int snapshot_take(struct snapshot *snapshot, struct weir_admin *admin, const char *only,
		  unsigned int what);
void snapshot_free(struct snapshot *snapshot);
/* NULL if there is none. */
struct topic_snapshot *snapshot_find(const struct snapshot *snapshot, const char *topic);
/* Steps to the topic's next group. *@sum starts zeroed. */
bool snapshot_next_group(const struct topic_snapshot *topic, struct group_sum *sum);
json_t *sender_json(const struct sender *sender);

#endif /* WEIR_ADMIN_SNAPSHOT_H */
